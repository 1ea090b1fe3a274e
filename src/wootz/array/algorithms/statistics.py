"""The reductions that have names, and the running sums and products."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from wootz import dtypes
from wootz.array.algorithms.folding import Fold, fold, plan
from wootz.array.algorithms.keys import exceeds
from wootz.array.algorithms.scanning import accumulate
from wootz.array.core import Array, allocate
from wootz.array.engine import inference, layouts
from wootz.array.engine.deferral import open_fusion
from wootz.array.engine.memo import remember
from wootz.array.engine.operands import as_array
from wootz.array.engine.precision import held, read_dtype, require_supported
from wootz.array.manipulation import along_axis
from wootz.array.mapping import itself, stored
from wootz.array.tiles import of_tiles_too
from wootz.dtypes import DType, bool_, float32, real_part
from wootz.frontend.signature import ScalarType
from wootz.language.elementwise import maximum, minimum, sqrt
from wootz.language.whole import degrees_lost
from wootz.runtime.base import Device

__all__ = [
    "all",
    "any",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]

_OPERATORS = {
    "sum": (operator.add, 0),
    "mean": (operator.add, 0),
    "prod": (operator.mul, 1),
    "any": (operator.or_, False),
    "all": (operator.and_, True),
    "min": (minimum, None),
    "max": (maximum, None),
}
_ON_COMPLEX = {
    "min": lambda a, b: b if b != b or exceeds(a, b) else a,
    "max": lambda a, b: b if b != b or exceeds(b, a) else a,
}


def widened(dtype: DType) -> DType:
    """The type to work in: totals of 16-bit floats would stall."""
    return float32 if dtype.is_float and dtype.bits == 16 else dtype


def inexact(dtype: DType, device: Device) -> DType:
    """The type of a mean or a norm of `dtype`."""
    return dtype if dtype.kind in "fc" else held(dtypes.float64, device)


class Rule(NamedTuple):
    """`op` combines elements that `lift` has converted, and gives a result of type `dtype`."""

    lift: Any
    op: Any
    identity: Any
    dtype: DType


@functools.cache
def rule(name: str, source: DType, wanted: DType | None, device: Device) -> Rule:
    """How NumPy reduces `source` by `name`, when its `dtype=` is `wanted`."""
    dtype = wanted or source
    if name in ("any", "all"):
        dtype = bool_
    elif name == "mean" and not wanted:
        dtype = inexact(source, device)
    elif name in ("sum", "prod") and not wanted and source.kind in "biu":
        dtype = dtypes.uint64 if source.kind == "u" else dtypes.int64
    require_supported(dtype, device)
    wide = widened(dtype)

    def lift(value: Any) -> Any:
        return wide(dtype(value.real if dtype.kind not in "bc" else value))

    op, identity = _OPERATORS[name]
    return Rule(lift, _ON_COMPLEX.get(name, op) if dtype.kind == "c" else op, identity, dtype)


@functools.lru_cache(1024)
def _after(f: Any, lift: Any) -> Any:
    return lambda *items: lift(f(*items))


@functools.cache
def _quotient(dtype: DType) -> Any:
    return lambda total, count: dtype(total / count)


def _count(shape: Sequence[int], axis: Any) -> int:
    return math.prod(shape[k] for k in layouts.read_axes(axis, len(shape)))


class _Known(NamedTuple):
    recipe: Fold
    initial: Any
    extras: list[int]


_PLAIN_AXES = (type(None), int, tuple)
_known: dict[Any, _Known] = {}
"""The short way to the reduction of one array."""


def reduced(
    name: str,
    f: Any,
    operands: Sequence[Any],
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    initial: Any = None,
) -> Any:
    """The reduction `name` of `f` of the `operands`, whose arrays are `wz.Array`s on one device."""
    fusion, key = open_fusion(), None
    if f is itself and initial is None and not fusion and type(axis) in _PLAIN_AXES:
        key = name, operands[0]._form, axis, keepdims, dtype
        if known := _known.get(key):
            return known.recipe.run([known.initial, operands[0], *known.extras])
    arrays = [x for x in operands if isinstance(x, Array)]
    device, shape, source = arrays[0].device, arrays[0].shape, arrays[0].dtype
    if f is not itself:
        shape = layouts.broadcast_shapes(*(x.shape for x in arrays))
        type_ = inference.result_of(f, [*map(inference.element_type, operands)], device)
        assert isinstance(type_, ScalarType), "only numbers have named reductions"
        source = type_.dtype
    wanted = None if dtype is None else read_dtype(dtype, device)
    if fusion and f is itself and initial is None and shape and 0 not in shape:
        return fusion.reduced(name, arrays[0], axis, keepdims, wanted)
    lift, op, identity, result = rule(name, source, wanted, device)
    if name == "sum" and source is bool_ and not (wanted or initial) and math.prod(shape) < 1 << 31:
        lift = dtypes.int32  # It has twice the lanes of the result's type.
    if initial is None and 0 in shape and not _count(shape, axis):
        if identity is None:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        initial = identity
    if initial is not None:
        initial = widened(result)(result.type(initial))
    finish, extras = (_quotient(result), [_count(shape, axis)]) if name == "mean" else (result, [])
    if key:
        given = [initial, *operands, *extras]
        recipe = plan((lift, op, finish), given, 1, axis, keepdims, True, False)
        remember(_known, key, _Known(recipe, initial, extras))
        return recipe.run(given)
    options = {"axis": axis, "keepdims": keepdims, "initial": initial, "extras": extras}
    term = lift if f is itself else _after(f, lift)
    return fold(term, op, operands, finish=finish, commutative=True, **options)


def sum(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    """The sum. Integers are added in 64 bits and 16-bit floats in float32, and in pairs."""
    return stored(reduced("sum", itself, [as_array(x)], axis, keepdims, dtype, initial), out)


def prod(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    """The product, in the type of `sum`."""
    return stored(reduced("prod", itself, [as_array(x)], axis, keepdims, dtype, initial), out)


def min(
    x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    """The least element, or NaN if there is one."""
    return stored(reduced("min", itself, [as_array(x)], axis, keepdims, None, initial), out)


def max(
    x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    """The greatest element, or NaN if there is one."""
    return stored(reduced("max", itself, [as_array(x)], axis, keepdims, None, initial), out)


def any(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Whether some element is true."""
    return stored(reduced("any", itself, [as_array(x)], axis, keepdims), out)


def all(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Whether every element is true."""
    return stored(reduced("all", itself, [as_array(x)], axis, keepdims), out)


def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements are true."""
    x = as_array(x)
    return reduced("sum", itself if x.dtype is bool_ else bool_, [x], axis, keepdims)


@of_tiles_too
def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """The arithmetic mean; of no elements, NaN."""
    return stored(reduced("mean", itself, [as_array(x)], axis, keepdims, dtype), out)


def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    """The squared distances from the mean, summed and divided by their number less `correction`."""
    return stored(_variance(as_array(x), axis, dtype, ddof, correction, keepdims, itself), out)


def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    """The square root of `var`."""
    return stored(_variance(as_array(x), axis, dtype, ddof, correction, keepdims, sqrt), out)


def _variance(
    x: Array, axis: Any, dtype: Any, ddof: float, correction: Any, keepdims: bool, last: Any
) -> Any:
    """Two passes, as in NumPy, so that a large mean cancels nothing."""
    lost = degrees_lost(ddof, correction)
    result = inexact(x.dtype if dtype is None else read_dtype(dtype, x.device), x.device)
    wide = widened(dtypes.promote(result, dtypes.complex64) if x.dtype.kind == "c" else result)
    count = _count(x.shape, axis)
    operands, finish = [x, mean(x, axis, wide, keepdims=True)], _spread(last, real_part(result))
    freedom = builtins.max(count - lost, 0.0)
    if fusion := open_fusion():
        squares = fusion.elementwise(_squared_distance, operands, real_part(wide))
        total = sum(squares, axis, keepdims=keepdims)
        return fusion.elementwise(finish, [total, freedom], real_part(result))
    return fold(
        _squared_distance,
        operator.add,
        operands,
        axis=axis,
        keepdims=keepdims,
        initial=None if count else 0,
        finish=finish,
        extras=[freedom],
        commutative=True,
    )


def _squared_distance(value: Any, centre: Any) -> Any:
    return squared_magnitude(centre.dtype(value) - centre)


def squared_magnitude(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag if z.dtype.kind == "c" else z * z


@functools.cache
def _spread(last: Any, dtype: DType) -> Any:
    return lambda total, freedom: dtype(last(total / freedom))


@of_tiles_too
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running sums along `axis`, in the type of `sum`. `include_initial` puts 0 first."""
    return stored(_running("sum", as_array(x), axis, dtype, include_initial), out)


@of_tiles_too
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running products along `axis`. `include_initial` puts 1 first."""
    return stored(_running("prod", as_array(x), axis, dtype, include_initial), out)


@of_tiles_too
def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumulative_sum`, by default of the flattened array."""
    return stored(_running("sum", flat_unless(axis, as_array(x)), axis, dtype, False), out)


@of_tiles_too
def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumulative_prod`, by default of the flattened array."""
    return stored(_running("prod", flat_unless(axis, as_array(x)), axis, dtype, False), out)


def flat_unless(axis: int | None, x: Array) -> Array:
    """`x` with one axis, if it has none or no `axis` is named."""
    return x.reshape(-1) if (axis is None and x.ndim != 1) or not x.ndim else x


def _running(name: str, x: Array, axis: int | None, dtype: Any, include_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} has several axes, so `axis` must be given")
    x, axis = flat_unless(axis, x), axis or 0
    wanted = None if dtype is None else read_dtype(dtype, x.device)
    lift, op, identity, dtype = rule(name, x.dtype, wanted, x.device)
    if not include_initial:
        rest = result = allocate(x.shape, dtype, x.device, x.storage)
    else:
        axis = layouts.read_axis(axis, x.ndim)
        shape = *x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]
        result = allocate(shape, dtype, x.device, x.storage)
        along_axis(result, axis, 0)[...] = identity
        rest = along_axis(result, axis, slice(1, None))
    accumulate(lift, op, [x], axis, rest, plain=True)
    return result
