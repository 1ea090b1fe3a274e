"""Kernels as operations of JAX: one primitive, which XLA runs by calling back with its buffers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from wootz.array.core import Array
from wootz.dtypes import DType
from wootz.interop import faults
from wootz.interop.applications import Application, Work
from wootz.interop.forms import Form
from wootz.interop.operators import Backward, Definition, Outputs, one_or_all
from wootz.interop.trees import ARRAY
from wootz.launch.kernel import Kernel
from wootz.runtime import dlpack
from wootz.runtime.view import Strided

__all__ = ["function"]


def function(
    kernel: Kernel, outputs: Outputs, *, backward: Backward | None = None, **launch: Any
) -> Callable[..., Any]:
    """`kernel` as a function of JAX's arrays, for `jit`, `grad`, `jvp`, `vmap` and `scan`.

    The parameters are those of `wz.torch.function`.
    """
    definition = Definition(kernel, outputs, backward, launch, _kind_of)

    def call(*arguments: Any, **keywords: Any) -> Any:
        application, arrays = definition.apply(arguments, keywords)
        numbers = tuple(map(int, application.ints)), _Floats(application.floats)
        application = Application(application.form, *numbers)
        run = (
            _with_backward(definition, application)
            if backward
            else functools.partial(_bind, application)
        )
        return one_or_all(run(*map(jnp.asarray, arrays)))

    vars(call)["__signature__"] = definition.inputs
    call.__name__ = kernel.__name__
    return call


def _kind_of(value: Any) -> str | None:
    """JAX takes NumPy's arrays for its own."""
    return ARRAY if isinstance(value, jax.Array) or type(value) is np.ndarray else None


class _Floats(tuple[float, ...]):
    """Equal only bit for bit, since JAX keeps compiled code by them."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def _bind(application: Application, *arrays: Any) -> Any:
    return _call.bind(*arrays, application=application)


def _with_backward(definition: Definition, application: Application) -> Any:
    def forward(*arrays: Any) -> Any:
        results = _bind(application, *arrays)
        return results, (arrays, results)

    def backward(saved: Any, cotangents: Any) -> Any:
        found = definition.pull_back(application, saved[0], saved[1], cotangents)
        return tuple(
            g if g is None else g.astype(x.dtype) for g, x in zip(found, saved[0], strict=True)
        )

    custom = jax.custom_vjp(lambda *arrays: _bind(application, *arrays))
    custom.defvjp(forward, backward)
    return custom


class _Jax:
    """The `Library`. What a kernel writes is an operand whose buffer XLA gives to the result."""

    def new(self, shape: Sequence[Any], dtype: DType, like: Any, is_zero: bool) -> Any:
        return (jnp.zeros if is_zero else jnp.empty)(shape, dtype.dtype)

    def zeros_like(self, array: Any, dtype: DType) -> Any:
        return jnp.zeros(array.shape, dtype.dtype)

    def convert(self, array: Any, dtype: DType) -> Any:
        return array.astype(dtype.dtype)

    copy = convert

    def perform(self, form: Form, work: Work, read: list[Any], written: list[Any]) -> list[Any]:
        types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in written]
        aliases = {len(read) + k: k for k in range(len(written))}
        callback = functools.partial(_called_back, work, len(read))
        return list(buffer_callback(callback, types, input_output_aliases=aliases)(*read, *written))


def _called_back(work: Work, count: int, context: Any, results: Any, *operands: Any) -> None:
    device: Any = dlpack.device_at(*results[0].__dlpack_device__())
    stream = context.stream if device.is_cuda else None

    def ours(buffer: Any) -> Array:
        view = dlpack.borrow(buffer, Strided, stream=stream)
        return Array(view._buffer, view._offset, view._dtype, view._shape, view._strides)

    read, written = [*map(ours, operands[:count])], [*map(ours, results)]
    if stream is None:
        work(*read, *written)
        device.synchronize()
    else:
        with device.working_on([stream]):
            faults.watch(device).run(work, read, written)


def _lowered(*arrays: Any, application: Application) -> Any:
    return application.evaluate(_Jax(), arrays)


def _abstract(*arrays: Any, application: Application) -> Any:
    found = application.results([array.shape for array in arrays])
    for _, dtype in found:
        if jax.dtypes.canonicalize_dtype(dtype.dtype) != dtype.dtype:
            raise TypeError(f"JAX has no {dtype} unless `jax_enable_x64` is set")
    return [jax.core.ShapedArray(shape, dtype.dtype) for shape, dtype in found]


def _jvp(arrays: Any, tangents: Any, *, application: Application) -> Any:
    results = _bind(application, *arrays)
    inputs = [
        k for k, t in enumerate(tangents) if type(t) is not ad.Zero and _is_inexact(arrays[k])
    ]
    outputs = [k for k, result in enumerate(results) if inputs and _is_inexact(result)]
    derived = application.derived(False, inputs, outputs)
    found = _bind(derived, *arrays, *[tangents[k] for k in inputs]) if outputs else ()
    known = dict(zip(outputs, found, strict=True))
    return results, [
        known.get(k, ad.Zero(jax.typeof(result).to_tangent_aval()))
        for k, result in enumerate(results)
    ]


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _transpose(cotangents: Any, *arrays: Any, application: Application) -> Any:
    """A derivative is linear in its seeds, and its transpose is that of the other mode."""
    last = application.derivatives[-1] if application.derivatives else None
    count = len(arrays) - (last.seeds if last else 0)
    if not last or any(map(ad.is_undefined_primal, arrays[:count])):
        raise TypeError(f"`{application.form.source.__name__}` is not known to be linear")
    taken, given = (last.outputs, last.inputs) if last.is_reverse else (last.inputs, last.outputs)
    seeds = {k: x for k, x in zip(given, cotangents, strict=True) if type(x) is not ad.Zero}
    wanted = [k for k, x in zip(taken, arrays[count:], strict=True) if ad.is_undefined_primal(x)]
    sides = (seeds, wanted) if last.is_reverse else (wanted, seeds)
    other = application.underived.derived(not last.is_reverse, *map(list, sides))
    found = _bind(other, *arrays[:count], *seeds.values()) if seeds else ()
    results = dict(zip(wanted, found, strict=False))
    return [None] * count + [results.get(k) for k in taken]


def _batch(arrays: Any, axes: Any, *, application: Application) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    stacked = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]
    results = _bind(application._replace(batch=application.batch + 1), *stacked)
    return results, [0] * len(results)


_call = Primitive("wootz")
_call.multiple_results = True
_jitted = jax.jit(_lowered, static_argnames="application")
_call.def_impl(_jitted)
_call.def_abstract_eval(_abstract)
mlir.register_lowering(_call, mlir.lower_fun(_lowered, multiple_results=True))
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch
