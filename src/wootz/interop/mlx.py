"""Kernels as differentiable operations of MLX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from wootz.array.creation import from_dlpack
from wootz.interop.applications import Application, OwnArrays
from wootz.interop.operators import Backward, Definition, Outputs, one_or_all
from wootz.interop.trees import ARRAY
from wootz.launch.kernel import Kernel

__all__ = ["function"]


def function(
    kernel: Kernel, outputs: Outputs, *, backward: Backward | None = None, **launch: Any
) -> Callable[..., Any]:
    """`kernel` as a function of MLX's arrays, which returns its outputs and has derivatives.

    The parameters are those of `wz.torch.function`. A call evaluates its arguments, so it cannot
    be part of `mx.compile` or `mx.vmap`.
    """
    definition = Definition(kernel, outputs, backward, launch, _kind_of)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return one_or_all(_call(definition, *definition.apply(arguments, keywords)))

    return call


def _kind_of(value: Any) -> str | None:
    return ARRAY if isinstance(value, mx.array) else None


def _call(definition: Definition, application: Application, arrays: Sequence[Any]) -> Any:
    def forward(*given: mx.array) -> tuple[mx.array, ...]:
        ours = [from_dlpack(array, device=application.form.device) for array in given]
        results = application.evaluate(OwnArrays(), ours)
        return tuple(mx.from_dlpack(result.to_device("cpu")) for result in results)

    def backward(primals: Any, cotangents: Any, results: Any) -> Any:
        primals, cotangents, results = map(_several, (primals, cotangents, results))
        if definition.backward and not application.derivatives:
            found = dict(enumerate(definition.pull_back(application, primals, results, cotangents)))
        else:
            inputs, outputs = _inexact(primals), _inexact(results)
            seeds = [cotangents[k] for k in outputs]
            derived = application.derived(True, inputs, outputs)
            found = dict(zip(inputs, _call(definition, derived, [*primals, *seeds]), strict=True))
        return _or_zeros(found, primals)

    def push(primals: Any, tangents: Any) -> Any:
        primals, tangents = _several(primals), _several(tangents)
        types = application.results([array.shape for array in primals])
        results = [mx.zeros(shape, getattr(mx, dtype.name, mx.bool_)) for shape, dtype in types]
        inputs, outputs = _inexact(tangents), _inexact(results)
        derived = application.derived(False, inputs, outputs)
        found = _call(definition, derived, [*primals, *[tangents[k] for k in inputs]])
        return _or_zeros(dict(zip(outputs, found, strict=True)), results)

    differentiable = mx.custom_function(forward)
    differentiable.vjp(backward)
    differentiable.jvp(push)
    return differentiable(*arrays)


def _inexact(arrays: Sequence[Any]) -> list[int]:
    return [k for k, x in enumerate(arrays) if x is not None and mx.issubdtype(x.dtype, mx.inexact)]


def _or_zeros(found: dict[int, Any], models: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        mx.zeros_like(x) if found.get(k) is None else found[k] for k, x in enumerate(models)
    )


def _several(arrays: Any) -> tuple[Any, ...]:
    return (arrays,) if isinstance(arrays, mx.array) else tuple(arrays)
