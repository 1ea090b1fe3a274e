"""Derivatives of elementwise operations, which the compiler finds from their scalar functions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wootz.array import copying, creation
from wootz.array.core import Array
from wootz.array.elementwise import Ufunc, as_held, gathered
from wootz.array.engine import inference
from wootz.array.engine.operands import on_one_device
from wootz.array.fusion.rows import is_maths
from wootz.array.layouts import Iota
from wootz.array.mapping import apply, is_number, itself
from wootz.autodiff import corners, roots
from wootz.autodiff.lazy import Deferrable
from wootz.autodiff.operations import Assign, Pullback, Pure
from wootz.autodiff.trace import Trace, handles
from wootz.dtypes import DType, real_part
from wootz.frontend.signature import ScalarType
from wootz.language.derivatives import grad
from wootz.language.elementwise import where
from wootz.numpy.axes import broadcast_shapes
from wootz.operands import ScalarFunction


def _chained(a: Any, b: Any) -> Any:
    """The chain rule's product, which is zero if either factor is."""
    product = a * b.conjugate()
    return where((product != product) & ((a == 0) | (b == 0)), 0, product)


times = Ufunc("chained", _chained).call


def _unchanged(wanted: list[int], gradient: Array, *_: Any) -> list[Array]:
    return [gradient] * len(wanted)


def _of_difference(wanted: list[int], gradient: Array, *_: Any) -> list[Array]:
    return [-gradient if k else gradient for k in wanted]


def _of_negative(wanted: list[int], gradient: Array, *_: Any) -> list[Array]:
    return [-gradient]


def _of_exp(wanted: list[int], gradient: Array, _: Any, result: Array) -> list[Array]:
    return [times(gradient, result)]


def _of_product(wanted: list[int], gradient: Array, *factors: Any) -> list[Array]:
    return [times(gradient, factors[1 - k]) for k in wanted]


def _of_chained(wanted: list[int], gradient: Array, a: Any, b: Any, _: Any) -> list[Array]:
    return [times(a, gradient) if k else times(gradient, conjugate(b)) for k in wanted]


def conjugate(x: Any) -> Any:
    return x if isinstance(x, Array) and x.dtype.kind != "c" else x.conjugate()


_BILINEAR: dict[str, Pullback] = {"multiply": _of_product, "chained": _of_chained}


def _of_choice(wanted: list[int], gradient: Array, condition: Any, *_: Any) -> list[Array | None]:
    sides: dict[int, tuple[Array | int, Array | int]] = {1: (gradient, 0), 2: (0, gradient)}
    return [where(condition, *sides[k]) if k else None for k in wanted]


_LINEAR: dict[str, tuple[Callable[..., Any], Sequence[int]]] = {
    **dict.fromkeys(("add", "positive", "copy", "astype"), (_unchanged, ())),
    "subtract": (_of_difference, ()),
    "negative": (_of_negative, ()),
    "where": (_of_choice, (0,)),
}
"""These have rules of their own only so that their operands need not be kept."""


@functools.lru_cache(1024)
def _partial(f: ScalarFunction, k: int, is_complex: bool) -> ScalarFunction:
    """The gradient of `f`'s argument `k`, from that of its result and all its arguments."""

    def pulled(gradient: Any, *items: Any) -> Any:
        def weighed(x: Any) -> Any:
            return (f(*items[:k], x, *items[k + 1 :]) * gradient.conjugate()).real

        x = items[k]
        if not is_complex:
            return grad(weighed)(x)
        by_parts = grad(lambda real, imag: weighed(x.dtype(complex(real, imag))), (0, 1))
        return x.dtype(complex(*by_parts(x.real, x.imag)))

    return pulled


def _pull(f: ScalarFunction, wanted: list[int], gradient: Array, *values: Any) -> list[Array]:
    operands = [gradient, *values[:-1]]
    return [apply(_partial(f, k, values[k].dtype.kind == "c"), operands) for k in wanted]


@functools.lru_cache(1024)
def _slope(f: ScalarFunction, k: int, is_complex: bool) -> Callable[..., Any]:
    return Ufunc("slope", _partial(f, k, is_complex)).call


def _of_ufunc(f: ScalarFunction, wanted: list[int], gradient: Array, *values: Any) -> list[Array]:
    return [_slope(f, k, values[k].dtype.kind == "c")(gradient, *values[:-1]) for k in wanted]


def _operation(
    ufunc: Ufunc, steep: tuple[int, ...], operands: Sequence[object], actives: Sequence[bool]
) -> Pure:
    if linear := _LINEAR.get(ufunc.name):
        return Pure(ufunc.call, *linear)
    reads: Sequence[int]
    if pull := _BILINEAR.get(ufunc.name):
        reads = [1 - k for k, is_active in enumerate(actives) if is_active]
    elif ufunc.name == "exp":
        pull, reads = _of_exp, ()
    else:
        pull = functools.partial(_of_ufunc, as_held(ufunc.function, operands))
        reads = range(len(operands))
    return Pure(ufunc.call, roots.never_flat(ufunc, pull, steep), reads, ufunc.name == "exp")


@functools.lru_cache(1024)
def _rounded(f: ScalarFunction) -> ScalarFunction:
    """Its product is not fused into a later sum. So a value has the same bits in every kernel that
    computes it, as a comparison with its maximum needs.
    """
    return lambda *items: f(*items) + -0.0


def _elementwise(ufunc: Ufunc, steep: tuple[int, ...], *operands: Any) -> Deferrable | None:
    arrays = [x for x in operands if isinstance(x, Array)]
    if not all(isinstance(x, Array) or (is_number(x) and np.isrealobj(x)) for x in operands):
        return None
    device, brought = gathered(operands, None)
    dtype, conversions = ufunc.fused_typing(brought, device)
    if not (dtype and all(map(operator.is_, operands, brought))):
        return None
    shape, operation = (
        broadcast_shapes(*[x.shape for x in arrays]),
        _operation(ufunc, steep, operands, ()),
    )
    function = as_held(ufunc.function, operands)
    if dtype.is_float and ufunc.name not in _LINEAR and not is_maths(function):
        function = _rounded(function)
    return Deferrable(operation, arrays[0], shape, dtype, function, conversions=conversions)


@handles(Ufunc.call)
def _ufunc(trace: Trace, ufunc: Ufunc, *operands: Any, out: Any = None) -> Any:
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is not None:
        trace.chains.clear()
    chain, is_whole = corners.chain_of(trace, ufunc, operands) if out is None else (None, False)
    steep = roots.steep_operands(trace, ufunc, operands) if trace.has_roots else ()
    is_steep = steep or (roots.is_root(ufunc, operands) and trace.is_active(*operands))
    if chain and is_whole:
        result = corners.whole(chain.steps).call(*chain.operands)
    elif (result := trace.defer(_elementwise, (ufunc, steep), operands, out)) is None:
        result = _at_once(trace, ufunc, steep, operands, out)
    if chain and isinstance(result, Array):
        corners.remember(trace, chain, result)
    if is_steep and isinstance(result, Array) and result.dtype.is_float:
        trace.mark_steep(result)
    return result


def _at_once(
    trace: Trace, ufunc: Ufunc, steep: tuple[int, ...], operands: tuple[Any, ...], out: Any
) -> Any:
    if not all(isinstance(x, Array) or is_number(x) for x in operands):
        operands = tuple(gathered(operands, out)[1])
        if (lazy := trace.defer(_elementwise, (ufunc, steep), operands, out)) is not None:
            return lazy
    is_plain = out is None and ufunc.name not in ("frexp", "modf")
    if not is_plain and not trace.is_tracked(*operands, out):
        written = [x for x in (out if isinstance(out, tuple) else [out]) if isinstance(x, Array)]
        if not isinstance(out, tuple) or not trace.is_tracked(*written):
            return trace.untraced(written, functools.partial(ufunc.call, out=out), *operands)
    if ufunc.name in ("frexp", "modf"):
        return apply(ufunc.function, operands, out)
    are_numbers = False
    if trace.has_numbers:
        operands, are_numbers = _weakened(trace, operands)
    operation = _operation(ufunc, steep, operands, [trace.is_active(x) for x in operands])
    if out is not None and not any(isinstance(x, Array) for x in operands):
        return apply(ufunc.function, operands, out)
    result = trace.apply(operation, *operands)
    if are_numbers and (cell := trace.cell_of(result)):
        cell.is_number = ufunc.name != "astype"
    return result if out is None else apply(itself, [result], out)


def _weakened(trace: Trace, operands: Sequence[Any]) -> tuple[tuple[Any, ...], bool]:
    """The operands, with the arrays that stand for Python's floats typed as those would be; and
    whether all are such.
    """
    numbers = [trace.is_number(x) for x in operands]
    others = [x for x, own in zip(operands, numbers, strict=True) if hasattr(x, "dtype") > own]
    if not (any(numbers) and others):
        return tuple(operands), not others
    floats = [real_part(x.dtype) for x in others if isinstance(x, Array) and x.dtype.kind in "fc"]
    device = next((x.device for x in others if isinstance(x, Array)), None)
    dtype = max(floats, key=lambda own: own.bits, default=device and device.default_float)
    return tuple(
        x.astype(dtype or x.dtype, copy=False).to_device(device or x.device) if own else x
        for x, own in zip(operands, numbers, strict=True)
    ), False


@handles(apply)
def _map(
    trace: Trace, f: ScalarFunction, operands: Sequence[Any], out: Any = None, **options: Any
) -> Any:
    """A function of numbers that gives one is a primitive. Any other is left to its launch."""
    general = functools.partial(apply.__wrapped__, f, operands, out, **options)  # type: ignore[attr-defined]
    if not (out is None or isinstance(out, Array)):
        return general()
    if all(type(x) in (Iota, int, float) for x in operands) and not trace.cell_of(out):
        return trace.outside(general)
    device, (*given, _) = on_one_device([*operands, (out,)], options.get("device"))
    if not all(isinstance(x, Array | Iota) or is_number(x) for x in given):
        return general()
    if f is itself and out is not None:
        trace.apply(Assign(lambda target, x: apply(f, [x], target, **options)), out, *given)
        return out
    if trace.has_numbers:
        given = list(_weakened(trace, given)[0])
    inferred = inference.infer(f, [*map(inference.element_type, given)], device)
    if not isinstance(inferred.value, ScalarType):
        return general()
    own: dict[str, Any] = options | {"device": device}
    operation = Pure(
        lambda *items: apply(f, items, **own), functools.partial(_pull, f), range(len(given))
    )
    result = trace.apply(operation, *given)
    if inferred.guards and trace.is_tracked(result):
        trace.guards[id(inferred.guards)] = getattr(f, "__name__", "f"), inferred.guards
    return result if out is None else apply(itself, [result], out, casts=own.get("casts", False))


@handles(copying.copy_into)
def _copy_into(trace: Trace, target: Array, source: Array) -> None:
    is_same = source._buffer is target._buffer and source._words[16:] == target._words[16:]
    if not (is_same and source.dtype is target.dtype):  # As `x[i] += y` ends.
        trace.apply(_ASSIGN, trace.passed_on(source, target), source)


_ASSIGN = Assign(copying.copy_into)


@handles(copying.converted)
def _converted(trace: Trace, x: Array, dtype: DType) -> Any:
    if (result := trace.defer(conversion, (dtype,), (x,))) is None:
        result = trace.apply(Pure(copying.converted, _unchanged), x, dtype)
    return trace.passed_on(x, result)


def conversion(dtype: DType, x: Array) -> Deferrable:
    operation = Pure(lambda x: copying.converted(x, dtype), _unchanged)
    return Deferrable(operation, x, x.shape, dtype, dtype)


@handles(Array._moved)
def _moved(trace: Trace, x: Array, *home: Any) -> Any:
    return trace.apply(Pure(Array._moved, _unchanged), x, *home)


@handles(creation.filled)
def _filled(
    trace: Trace,
    like: object,
    shape: Any,
    value: object,
    dtype: Any,
    device: Any = None,
    storage: str | None = None,
) -> Any:
    """A replay can fill an array again, so it need not be copied before it is first written."""
    if isinstance(value, Array):
        own = float if trace.is_number(value) else value.dtype
        dtype = own if dtype is None and like is None else dtype
        result = creation.filled(like, shape, None, dtype, device, storage)
        result[...] = value
        return result
    made = trace.outside(creation.filled, like, shape, value, dtype, device, storage)
    if value is None or is_number(value):
        parts = made.shape, value, made.dtype, made.device, made.storage
        trace.outside(trace.adopt, made, functools.partial(creation.filled, None, *parts))
    return made
