"""Reductions, running totals and statistics."""

from __future__ import annotations

import builtins
import math

from wootz.dtypes import DType, as_dtype, complex64, int64, promote, real_part
from wootz.language import elementwise
from wootz.numpy import primitives
from wootz.numpy.axes import other_axes, read_axes, resized, sizes_of
from wootz.numpy.dispatch import Axes, DTypeLike, Shape, Takes, array_function
from wootz.numpy.elements import cast, inexact_type, squared_magnitude, stored
from wootz.numpy.primitives import as_array, named_type, reduce
from wootz.numpy.reducers import monoid, widened
from wootz.numpy.shapes import flat_unless, permuted, placed
from wootz.operands import ArrayLike, Operand, Output, Tensor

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
    "median",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


@array_function(takes=Takes.SUBCLASSES)
def sum(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Tensor:
    """The sum. Integers are added in 64 bits, and 16-bit floats in float32."""
    return _reduced(x, "sum", axis, dtype, out, keepdims, initial)


@array_function(takes=Takes.SUBCLASSES)
def prod(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Tensor:
    """The product, in the type of `sum`."""
    return _reduced(x, "prod", axis, dtype, out, keepdims, initial)


@array_function(takes=Takes.SUBCLASSES)
def min(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    out: Output = None,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Tensor:
    """The least element, or NaN if there is one."""
    return _reduced(x, "min", axis, None, out, keepdims, initial)


@array_function(takes=Takes.SUBCLASSES)
def max(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    out: Output = None,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Tensor:
    """The greatest element, or NaN if there is one."""
    return _reduced(x, "max", axis, None, out, keepdims, initial)


@array_function(takes=Takes.SUBCLASSES)
def any(
    x: ArrayLike, /, axis: Axes | None = None, out: Output = None, keepdims: bool = False
) -> Tensor:
    """Whether some element is true."""
    return _reduced(x, "any", axis, None, out, keepdims, None)


@array_function(takes=Takes.SUBCLASSES)
def all(
    x: ArrayLike, /, axis: Axes | None = None, out: Output = None, keepdims: bool = False
) -> Tensor:
    """Whether every element is true."""
    return _reduced(x, "all", axis, None, out, keepdims, None)


def _reduced(
    x: ArrayLike,
    name: str,
    axis: Axes | None,
    dtype: DTypeLike,
    out: Output,
    keepdims: bool,
    initial: Operand | None,
) -> Tensor:
    x = as_array(x)
    axes = read_axes(axis, x.ndim)
    if name in ("min", "max") and initial is None and _count(x, axes) == 0:
        raise ValueError(f"zero-size array to reduction operation {name}imum which has no identity")
    total = reduce(x, name, axes, keepdims, None if dtype is None else named_type(x, dtype))
    if initial is not None:
        element = as_dtype(as_array(total).dtype)
        total = primitives.map(monoid(name, element)[0], total, element.type(initial))
    return total if out is None else stored(total, out)


def _count(x: Tensor, axes: Shape) -> int:
    return math.prod(sizes_of(x.shape, axes))


@array_function
def count_nonzero(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are true."""
    x = as_array(x)
    return count_true(x, read_axes(axis, x.ndim), keepdims)


@array_function
def count_true(x: Tensor, axes: Shape, keepdims: bool, /) -> Tensor:
    return reduce(as_array(x != 0), "sum", axes, keepdims, int64)


# Statistics


@array_function
def mean(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    keepdims: bool = False,
) -> Tensor:
    """The arithmetic mean; of no elements, NaN."""
    x = as_array(x)
    axes = read_axes(axis, x.ndim)
    return stored(average(x, axes, keepdims, inexact_type(x, dtype), _count(x, axes)), out)


@array_function
def average(x: Tensor, axes: Shape, keepdims: bool, dtype: DType, count: int, /) -> Tensor:
    wide = widened(dtype)
    total = reduce(x, "sum", axes, keepdims, None if wide == x.dtype and wide.is_float else wide)
    return cast(total / count, dtype)


@array_function
def var(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The squared distances from the mean, summed and divided by their number less `correction`."""
    return stored(_variance(as_array(x), axis, dtype, ddof, correction, keepdims, False), out)


@array_function
def std(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    return stored(_variance(as_array(x), axis, dtype, ddof, correction, keepdims, True), out)


def _variance(
    x: Tensor,
    axis: Axes | None,
    dtype: DTypeLike,
    ddof: float,
    correction: float | None,
    keepdims: bool,
    is_root: bool,
) -> Tensor:
    """Two passes, as in NumPy, so that a large mean cancels nothing."""
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` are one thing, and cannot both be given")
    axes, result = read_axes(axis, x.ndim), inexact_type(x, dtype)
    result = result if result.kind in "fc" else named_type(x, float)
    wide = widened(promote(result, complex64) if x.dtype.kind == "c" else result)
    count = _count(x, axes)
    centre = average(x, axes, True, wide, count)
    freedom = builtins.max(count - float(ddof if correction is None else correction), 0.0)
    return spread(x, centre, axes, keepdims, real_part(result), freedom, is_root)


@array_function
def spread(
    x: Tensor,
    centre: Tensor,
    axes: Shape,
    keepdims: bool,
    dtype: DType,
    freedom: float,
    is_root: bool,
    /,
) -> Tensor:
    squares = squared_magnitude(as_array(cast(x, as_dtype(as_array(centre).dtype)) - centre))
    found = reduce(as_array(squares), "sum", axes, keepdims, None) / freedom
    return cast(elementwise.sqrt(found) if is_root else found, dtype)


@array_function
def median(
    a: ArrayLike,
    axis: Axes | None = None,
    out: Output = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle element in order, or the mean of the middle two; NaN if there is one, or none.

    `a` is never overwritten.
    """
    x = as_array(a)
    axes = read_axes(axis, x.ndim)
    kept, count = other_axes(axes, x.ndim), _count(x, axes)
    rows = primitives.reshape(permuted(x, kept + axes), (*sizes_of(x.shape, kept), count), True)
    ordered = primitives.sort(rows, False, False)[0]
    middle = mean(ordered[..., (count - 1) // 2 : count // 2 + 1], -1)
    if as_dtype(x.dtype).kind in "fc":
        last = ordered[..., -1:]
        middle = elementwise.where(any(last != last, -1), math.nan, middle)
    return stored(placed(as_array(middle), kept, x.ndim) if keepdims else middle, out)


# Running totals


@array_function
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sums along `axis`, in the type of `sum`. `include_initial` puts 0 first."""
    return stored(_running(_lined(x, axis), "sum", axis, dtype, include_initial), out)


@array_function
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Output = None,
    include_initial: bool = False,
) -> Tensor:
    """The running products along `axis`. `include_initial` puts 1 first."""
    return stored(_running(_lined(x, axis), "prod", axis, dtype, include_initial), out)


@array_function
def cumsum(
    x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, out: Output = None
) -> Tensor:
    """`cumulative_sum`, by default of the flattened array."""
    return stored(_running(as_array(x), "sum", axis, dtype, False), out)


@array_function
def cumprod(
    x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, out: Output = None
) -> Tensor:
    """`cumulative_prod`, by default of the flattened array."""
    return stored(_running(as_array(x), "prod", axis, dtype, False), out)


def _lined(x: ArrayLike, axis: int | None) -> Tensor:
    x = as_array(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} has several axes, so `axis` must be given")
    return x


def _running(
    x: Tensor, name: str, axis: int | None, dtype: DTypeLike, include_initial: bool
) -> Tensor:
    x, along = flat_unless(axis, x)
    totals = primitives.scan(x, name, along, None if dtype is None else named_type(x, dtype))
    if not include_initial:
        return totals
    element, shape = as_dtype(totals.dtype), resized(x.shape, along, x.shape[along] + 1)
    first = primitives.full(totals, resized(x.shape, along, 1), monoid(name, element)[1], element)
    return primitives.concat((first, totals), along, shape, element)
