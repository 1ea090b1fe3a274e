"""Kernels as differentiable operations of PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from wootz.array.core import Array
from wootz.array.creation import from_dlpack
from wootz.interop.operation import Application, CustomOperator, Outputs
from wootz.launch.kernel import Kernel

__all__ = ["function"]

_SHARED = ("cpu", "cuda", "mps")


def function(kernel: Kernel, outputs: Outputs, **launch: Any) -> Callable[..., Any]:
    """`kernel` as a function of tensors, which returns its outputs and has derivatives.

    `outputs` names the parameters that the kernel writes; any other is read-only. Given as names or
    positions, the caller passes a tensor for each, which is copied and left as it was. Given as a
    dict, the caller leaves them out: each value is a function of the remaining arguments, and
    returns the tensor to start from, or a shape for zeros.

    The launch's keywords may be given here or at the call, and may be such functions too. The
    default grid is the first output's shape.
    """
    operation = CustomOperator(kernel, outputs, launch, torch.is_tensor)

    def call(*arguments: Any, **keywords: Any) -> Any:
        application = Application(operation, arguments, keywords)
        results = _Function.apply(application, *application.theirs.values())
        return results[0] if len(results) == 1 else results

    return call


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, application: Application, *tensors: torch.Tensor) -> Any:
        ctx.application = application
        ctx.save_for_backward(*tensors)  # PyTorch then refuses a gradient once one has changed.
        ctx.save_for_forward(*tensors)
        return _theirs(application.forward(_ours(tensors)), tensors[0])

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        wanted = [k for k, is_wanted in enumerate(ctx.needs_input_grad[1:]) if is_wanted]
        return None, *_Gradient.apply(ctx.application, wanted, *ctx.saved_tensors, *cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> Any:
        tensors = ctx.saved_tensors
        found = _theirs(ctx.application.tangents(_ours(tensors), _ours(tangents)), tensors[0])
        return tuple(t if t.is_floating_point() or t.is_complex() else None for t in found)


class _Gradient(torch.autograd.Function):  # type: ignore[misc]
    """An operation of its own, so that PyTorch does not take a gradient for a constant."""

    @staticmethod
    def forward(_: Any, application: Application, wanted: list[int], *tensors: torch.Tensor) -> Any:
        arrays, count = _ours(tensors), len(application.theirs)
        return _theirs(application.backward(arrays[:count], arrays[count:], wanted), tensors[0])

    @staticmethod
    def backward(*_: Any) -> Any:
        raise RuntimeError("a kernel's derivative cannot be differentiated again by PyTorch")


def _ours(tensors: Sequence[torch.Tensor | None]) -> list[Any]:
    """Tensors on a device whose memory Wootz cannot share go by way of the host."""

    def shared(tensor: torch.Tensor) -> Array:
        plain = tensor.detach().resolve_conj().resolve_neg()
        if plain._is_zerotensor():  # It has no memory.
            plain = torch.zeros(plain.shape, dtype=plain.dtype, device=plain.device)
        return from_dlpack(plain if plain.device.type in _SHARED else plain.cpu())

    return [None if tensor is None else shared(tensor) for tensor in tensors]


def _theirs(arrays: Sequence[Array | None], model: torch.Tensor) -> tuple[Any, ...]:
    return tuple(None if a is None else torch.from_dlpack(a).to(model.device) for a in arrays)
