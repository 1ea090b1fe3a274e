"""Compiles Metal kernels for this processor and runs them, checking all that they do.

MSL --clang--> AIR text <--LLVM's reader-- metallib
                  |  signature    what the kernel takes
                  |  reach        what it calls
                  |  flatten      one function, with everything inlined
                  |  instrument   each access, loop and intrinsic calls the runtime
                  v
             machine code  +  include/runtime.c: scheduler, bounds checks, race search
"""

from wootz.air.metallib import FunctionConstant
from wootz.emulator.executor.kernel import HostRegion, LoadedKernel, TouchedRegions
from wootz.emulator.executor.library import KernelLibrary, compile_source, open_metallib
from wootz.emulator.executor.reports import ExecutionError
from wootz.emulator.executor.signature import BufferArgument
from wootz.emulator.msl.clang import BuildError

__all__ = [
    "BufferArgument",
    "BuildError",
    "ExecutionError",
    "FunctionConstant",
    "HostRegion",
    "KernelLibrary",
    "LoadedKernel",
    "TouchedRegions",
    "compile_source",
    "open_metallib",
]
