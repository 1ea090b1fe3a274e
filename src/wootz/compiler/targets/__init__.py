"""What code is compiled for. A target is a value, and all of it is part of the cache's key."""

from wootz.compiler.targets.base import Lowered, Target
from wootz.compiler.targets.cpu import Cpu
from wootz.compiler.targets.cuda import Cuda
from wootz.compiler.targets.metal import Metal

__all__ = ["Cpu", "Cuda", "Lowered", "Metal", "Target"]
