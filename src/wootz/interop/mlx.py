"""Kernels as differentiable operations of MLX.

Python cannot add a primitive to MLX's graph. So a call evaluates its arguments and runs at once,
and `mx.custom_function` ties the results to rules, each of which is another such call.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from wootz import dtypes
from wootz.array.core import Array
from wootz.dtypes import DType
from wootz.interop.applications import Application, OwnArrays
from wootz.interop.operators import Backward, Definition, Outputs, one_or_all
from wootz.interop.trees import ARRAY
from wootz.launch.kernel import Kernel
from wootz.runtime import dlpack, dlpack_metal, sharing
from wootz.runtime.registry import DeviceLike

__all__ = ["function"]

_MOST_FRAMES = 256


def function(
    kernel: Kernel, outputs: Outputs, *, backward: Backward | None = None, **launch: Any
) -> Callable[..., Any]:
    """`kernel` as a function of MLX's arrays, for `mx.grad`, `mx.jvp` and `mx.vmap`.

    The parameters are those of `wz.torch.function`. A call evaluates its arguments, so it cannot
    be part of `mx.compile`.
    """
    definition = Definition(kernel, outputs, backward, launch, _kind_of)

    def call(*arguments: Any, **keywords: Any) -> Any:
        application, arrays = definition.apply(arguments, keywords)
        return one_or_all(_Operation(definition, application)(*arrays))

    vars(call)["__signature__"] = definition.inputs
    call.__name__ = kernel.__name__
    return call


def _kind_of(value: Any) -> str | None:
    return ARRAY if isinstance(value, mx.array) else None


class _Operation:
    """An application, as a function of MLX's arrays that gives a tuple of them."""

    def __init__(self, definition: Definition, application: Application) -> None:
        self._definition, self._application = definition, application

    def __call__(self, *arrays: Any) -> Any:
        custom = mx.custom_function(self._forward)
        custom.vjp(self._vjp)
        custom.jvp(self._jvp)
        custom.vmap(self._vmap)
        return custom(*arrays)

    def _forward(self, *arrays: Any) -> tuple[Any, ...]:
        application, device = self._application, self._application.form.device
        if not _evaluate(arrays):
            if not _is_within_vmap():
                raise RuntimeError(
                    f"`{self._definition.kernel.__name__}` needs the values of its arguments, so "
                    "MLX cannot compile or export it; compile the parts before and after it"
                )
            return tuple(_placeholder(*result) for result in self._results(arrays))
        before = dlpack_metal.mlx_is_only_read.set(True)
        try:
            ours = [_borrowed(array, device) for array in arrays]
            return tuple(map(_given_away, application.evaluate(OwnArrays(), ours)))
        finally:
            dlpack_metal.mlx_is_only_read.reset(before)

    def _results(self, arrays: Sequence[Any]) -> list[tuple[tuple[int, ...], Any]]:
        found = self._application.results([array.shape for array in arrays])
        return [(shape, _their_dtype(dtype)) for shape, dtype in found]

    def _vjp(self, *given: Any) -> tuple[Any, ...]:
        primals, cotangents, results = map(_several, given)
        if self._definition.backward and not self._application.derivatives:
            pull_back = self._pull_back
            for _ in range(self._application.batch):
                pull_back = mx.vmap(pull_back)
            return pull_back(primals, results, cotangents)
        inputs, outputs = _inexact(primals), _inexact(results)
        found = self._derivative(True, inputs, outputs, primals, cotangents)
        return tuple(found.get(k, mx.zeros_like(x)) for k, x in enumerate(primals))

    def _pull_back(self, primals: Any, results: Any, cotangents: Any) -> tuple[Any, ...]:
        found = self._definition.pull_back(self._application, primals, results, cotangents)
        return tuple(
            mx.zeros_like(x) if gradient is None else gradient.astype(x.dtype)
            for x, gradient in zip(primals, found, strict=True)
        )

    def _jvp(self, *given: Any) -> tuple[Any, ...]:
        primals, tangents = map(_several, given)
        zeros = [mx.zeros(*result) for result in self._results(primals)]
        inputs = [k for k in _inexact(primals) if tangents[k] is not None]
        found = self._derivative(False, inputs, _inexact(zeros), primals, tangents)
        return tuple(found.get(k, zero) for k, zero in enumerate(zeros))

    def _derivative(
        self, is_reverse: bool, inputs: list[int], outputs: list[int], primals: Any, seeds: Any
    ) -> dict[int, Any]:
        if not (inputs and outputs):
            return {}
        seeded, wanted = (outputs, inputs) if is_reverse else (inputs, outputs)
        derived = _Operation(
            self._definition, self._application.derived(is_reverse, inputs, outputs)
        )
        return dict(zip(wanted, derived(*primals, *[seeds[k] for k in seeded]), strict=True))

    def _vmap(self, *given: Any) -> tuple[Any, ...]:
        pairs = list(zip(*map(_several, given), strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        stacked = [
            mx.broadcast_to(x, (size, *x.shape)) if axis is None else mx.moveaxis(x, axis, 0)
            for x, axis in pairs
        ]
        batched = self._application._replace(batch=self._application.batch + 1)
        results = _Operation(self._definition, batched)(*stacked)
        return results, (0,) * len(results)


def _several(given: Any) -> tuple[Any, ...]:
    """MLX unwraps a single argument."""
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _inexact(arrays: Sequence[Any]) -> list[int]:
    return [k for k, array in enumerate(arrays) if mx.issubdtype(array.dtype, mx.inexact)]


def _their_dtype(dtype: DType) -> Any:
    if (found := getattr(mx, "bool_" if dtype.kind == "b" else dtype.name, None)) is None:
        raise TypeError(f"MLX has no {dtype}")
    return found


def _borrowed(array: Any, device: DeviceLike | None) -> Array:
    ours = dlpack.borrow(array, Array, device)
    sharing.share(ours._buffer)
    return ours.to_device(device) if device else ours


def _given_away(result: Array) -> Any:
    """Nothing else holds `result`, so MLX may have its memory. Its GPU takes no doubles."""
    stays = dlpack_metal.is_metal(result.device) and dlpack_metal.is_mlx_on_metal()
    place = dlpack.METAL if stays and result.dtype is not dtypes.float64 else dlpack.CPU
    capsule: Any = result.__dlpack__(dl_device=(place, 0))
    return mx.asarray(capsule, dtype=_their_dtype(result.dtype))


# Within `mx.vmap` and `mx.compile`, arrays have no values. The first then calls our rule for the
# real ones, and the second would keep whatever the call gave.


def _evaluate(arrays: Sequence[Any]) -> bool:
    """Whether they have values.

    To evaluate an array drops its graph unless it is marked as traced, and an inner derivative
    clears an outer one's marks. Only while it runs a rule for `vjp` does MLX keep every graph.
    """
    if not _is_tracing():
        mx.eval(arrays)
        return True

    def rule(_: Any, cotangent: Any, __: Any) -> Any:
        mx.eval(arrays)
        return cotangent

    identity, one = mx.custom_function(lambda x: x), [mx.array(1.0)]
    identity.vjp(rule)
    try:
        mx.vjp(identity, one, one)
    except ValueError as error:
        if "function transformations" not in str(error):
            raise
        return False
    return True


def _is_tracing() -> bool:
    """MLX refuses to evaluate a tracer with one error within a transformation, and another not."""
    try:
        mx.eval(_any_placeholder())
    except RuntimeError:
        return False
    except ValueError:
        pass
    return True


def _is_within_vmap() -> bool:
    """MLX does not say which transformation is tracing, but the native stack does."""
    libc, frames = _libc(), (ctypes.c_void_p * _MOST_FRAMES)()
    count = libc.backtrace(frames, _MOST_FRAMES)
    names = libc.backtrace_symbols(frames, count)
    try:
        return any(b"vmap_trace" in name for name in names[:count])
    finally:
        libc.free(names)


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.backtrace_symbols.restype = ctypes.POINTER(ctypes.c_char_p)
    return libc


class _Escape(Exception):
    """Carries a tracer out of its trace."""


def _placeholder(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that MLX will never evaluate: one of its own tracers."""

    def escape(tracer: Any) -> None:
        raise _Escape(tracer)

    try:
        mx.vmap(escape)(mx.zeros((1, *shape), dtype))
    except _Escape as escaped:
        return escaped.args[0]


_any_placeholder = functools.cache(lambda: _placeholder((), mx.float32))
