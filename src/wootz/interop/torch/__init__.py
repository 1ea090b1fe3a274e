"""Kernels as operators of PyTorch."""

from __future__ import annotations

from typing import Any

from wootz.interop.operators import Backward, Outputs
from wootz.interop.torch.operators import Operator
from wootz.launch.kernel import Kernel

__all__ = ["function"]


def function(
    kernel: Kernel, outputs: Outputs, *, backward: Backward | None = None, **launch: Any
) -> Operator:
    """`kernel` as a custom operator, which returns its outputs and has derivatives.

    `outputs` names the parameters that the kernel writes; any other is read-only. Given as names or
    positions, the caller passes a tensor for each, which is copied and left as it was. Given as a
    dict, the caller leaves them out: each value is a function of the remaining arguments, and
    returns the tensor to start from, or a shape or `wz.ShapeDtype` for zeros.

    The launch's keywords may be given here or at the call, and may be such functions too. The
    default grid is the first output's shape. `backward(arguments, outputs, cotangents)` replaces
    the generated backward pass, and gives a gradient or `None` for each argument.
    """
    return Operator(kernel, outputs, backward, launch)
