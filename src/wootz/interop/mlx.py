"""Kernels as differentiable operations of MLX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from wootz.array.creation import from_dlpack
from wootz.interop.operation import Application, CustomOperator, Outputs
from wootz.launch.kernel import Kernel

__all__ = ["function"]


def function(kernel: Kernel, outputs: Outputs, **launch: Any) -> Callable[..., Any]:
    """`kernel` as a function of MLX's arrays, which returns its outputs and has a gradient.

    The parameters are those of `wz.torch.function`. A call evaluates its arguments, so it cannot
    be part of `mx.compile` or `mx.vmap`.
    """
    operation = CustomOperator(kernel, outputs, launch, lambda value: isinstance(value, mx.array))

    def call(*arguments: Any, **keywords: Any) -> Any:
        application = Application(operation, arguments, keywords)

        def forward(*arrays: mx.array) -> tuple[mx.array, ...]:
            return _theirs(application.forward(_ours(arrays)))

        def backward(primals: Any, cotangents: Any, _: Any) -> Any:
            arrays = _several(primals)
            found = application.backward(
                _ours(arrays), _ours(_several(cotangents)), range(len(arrays))
            )
            return _first_order(_theirs(found), (*arrays, *_several(cotangents)))

        def push(primals: Any, tangents: Any) -> Any:
            arrays, changes = _several(primals), _several(tangents)
            found = application.tangents(_ours(arrays), _ours(changes))
            return _first_order(_theirs(found), (*arrays, *(t for t in changes if t is not None)))

        differentiable = mx.custom_function(forward)
        differentiable.vjp(backward)
        differentiable.jvp(push)
        results: Any = differentiable(*application.theirs.values())
        return results[0] if len(results) == 1 else results

    return call


def _first_order(results: tuple[mx.array, ...], sources: Sequence[mx.array]) -> Any:
    """`results`, tied to their sources by a rule that raises, lest they pass for constants."""

    def refuse(*_: Any) -> None:
        raise RuntimeError("a kernel's derivative cannot be differentiated again by MLX")

    tied = mx.custom_function(lambda *_: results)
    tied.vjp(refuse)
    tied.jvp(refuse)
    return tied(*sources)


def _several(arrays: Any) -> tuple[Any, ...]:
    return (arrays,) if isinstance(arrays, mx.array) else tuple(arrays)


def _ours(arrays: Sequence[mx.array | None]) -> list[Any]:
    return [None if array is None else from_dlpack(array) for array in arrays]


def _theirs(arrays: Sequence[Any]) -> tuple[mx.array, ...]:
    return tuple(mx.from_dlpack(array) for array in arrays)
