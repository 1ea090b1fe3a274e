"""New arrays, of one value or of values that follow from their positions.

On the host each takes `device=`, and on Metal `storage="shared"` or `"private"`. Python's floats
become float64, but float32 on Metal, where float64 is slow.
"""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz.dtypes import DType, as_dtype, int64
from wootz.language.elementwise import floor, where
from wootz.numpy import primitives
from wootz.numpy.axes import read_shape
from wootz.numpy.dispatch import Axes, DTypeLike, Shape, Takes, array_function
from wootz.numpy.primitives import as_array, as_arrays, iota, named_type
from wootz.numpy.shapes import ravel
from wootz.operands import ArrayLike, ScalarFunction, Tensor

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]

_LAST_EXACT_DOUBLE = 1 << 53


@array_function(takes=Takes.NONE)
def full(
    shape: Axes,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    device: object = None,
    storage: str | None = None,
) -> Tensor:
    """An array with `fill_value` in every element."""
    return primitives.full(None, read_shape(shape), fill_value, dtype, device, storage)


@array_function(takes=Takes.NONE)
def empty(
    shape: Axes, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """An array whose elements are not set."""
    element = float if dtype is None else dtype
    return primitives.full(None, read_shape(shape), None, element, device, storage)


@array_function(takes=Takes.NONE)
def zeros(
    shape: Axes, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """An array of zeros."""
    element = float if dtype is None else dtype
    return primitives.full(None, read_shape(shape), 0, element, device, storage)


@array_function(takes=Takes.NONE)
def ones(
    shape: Axes, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """An array of ones."""
    element = float if dtype is None else dtype
    return primitives.full(None, read_shape(shape), 1, element, device, storage)


@array_function
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    device: object = None,
    storage: str | None = None,
) -> Tensor:
    """`full` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, fill_value, dtype, device, storage)


@array_function
def empty_like(
    x: ArrayLike, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`empty` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, None, dtype, device, storage)


@array_function
def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`zeros` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, 0, dtype, device, storage)


@array_function
def ones_like(
    x: ArrayLike, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`ones` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, 1, dtype, device, storage)


@array_function
def arange(
    start: ArrayLike,
    /,
    stop: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike = None,
    *,
    device: object = None,
) -> Tensor:
    """The numbers from `start`, or 0, up to but without `stop`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = [_number(n) for n in given]
    if stride == 0:
        raise ZeroDivisionError("the step of `arange` cannot be zero")
    is_whole = all(isinstance(n, int) for n in (first, end, stride))
    element = (int if is_whole else float) if dtype is None else dtype
    span = -((first - end) // stride) if is_whole else (end - first) / stride
    if not span < 2.0**63:
        raise ValueError(f"the range from {first} to {end} by {stride} is too long for an array")
    size = max(math.ceil(max(span, 0)), int(first < end if stride > 0 else first > end))
    if (named := as_dtype(element)).is_integer:
        first, stride = int(first), int(first + stride) - int(first)
        _require_within((first, first + (size - 1) * stride), size, named)
        first, stride = _wrapped(first), _wrapped(stride)
    elif not (is_whole and max(abs(first), abs(end), abs(stride)) < 1 << 62):
        return tabulated(
            stepped, (float(first), float(first + stride - first)), size, element, device, given
        )
    return tabulated(stepped, (first, stride), size, element, device, given)


def _number(value: ArrayLike) -> Any:
    """Python's own, from one of any kind."""
    if type(value) is int or type(value) is float:
        return value
    own = as_array(value) if isinstance(value, np.ndarray) else value
    return own.item() if hasattr(own, "item") else own


def _wrapped(n: int) -> int:
    """A uint64's bits, as those of an int64."""
    return n if n >> 63 in (0, -1) else int(int64(n))


def _require_within(ends: tuple[int, int], size: int, dtype: DType) -> None:
    low, high = dtype.limits
    for end in ends:
        if size and (end < low or end >> 1 > high >> 1):
            raise OverflowError(f"Python integer {end} out of bounds for {dtype}")


@array_function(takes=Takes.NONE)
def tabulated(
    f: ScalarFunction,
    numbers: Sequence[complex],
    size: int,
    dtype: DTypeLike,
    device: object,
    bounds: Sequence[object],
    /,
) -> Tensor:
    """`f(k, *numbers)` for each `k` below `size`: on `device`, or else beside the `bounds`."""
    k = int64(iota(None, size, device))
    element: DType = named_type(k, dtype)
    return element(f(k, *numbers))


def stepped(k: Tensor, start: complex, step: complex) -> Tensor:
    # The choice keeps the product from fusing with the sum, so that NumPy's zeros are exact.
    return start + where(k == 0, 0, k * step)


@array_function
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: object = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, or without the `endpoint` towards it."""
    first, last, size = _number(start), _number(stop), operator.index(num)
    if size < 0:
        raise ValueError(f"the number of samples, {size}, cannot be negative")
    element = type(first * 1.0 + last) if dtype is None else dtype
    steps, is_integer = max(size - int(endpoint), 1), as_dtype(element).is_integer
    rest = size, element, device, (start, stop)
    are_whole = is_integer and isinstance(first, int) and isinstance(last, int)
    if are_whole and max(abs(first), abs(last)) > _LAST_EXACT_DOUBLE:
        step, left = divmod(last - first, steps)
        end = first + (size - 1) * step + (size - 1) * left // steps
        _require_within((first, end), size, as_dtype(element))
        return tabulated(_spaced_exactly, (_wrapped(first), _wrapped(step), left, steps), *rest)
    # From halves, where the distance between the bounds is more than a double holds.
    scale = 2.0 if not is_integer and cmath.isinf(last * 1.0 - first) else 1.0
    low, high = (first * 1.0, last * 1.0) if scale == 1 else (first / 2, last / 2)
    numbers = low, (high - low) / steps, size - 1 if endpoint and size > 1 else -1, high, scale
    return tabulated(_spaced_down if is_integer else _spaced, numbers, *rest)


def _spaced(
    k: Tensor, start: complex, step: complex, last: int, stop: complex, scale: float
) -> Tensor:
    return where(k == last, stop, stepped(k, start, step)) * scale


def _spaced_down(
    k: Tensor, start: float, step: float, last: int, stop: float, scale: float
) -> Tensor:
    return floor(_spaced(k, start, step, last, stop, scale))


def _spaced_exactly(k: Tensor, start: int, step: int, rest: int, steps: int) -> Tensor:
    return start + k * step + k * rest // steps


@array_function
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike = None,
    *,
    device: object = None,
) -> Tensor:
    """A matrix with ones on the diagonal `k`, counted upwards, and zeros elsewhere."""
    shape = read_shape((n_rows, n_rows if n_cols is None else n_cols))
    return ones_on_diagonal(shape, operator.index(k), float if dtype is None else dtype, device)


@array_function
def ones_on_diagonal(shape: Shape, k: int, dtype: DTypeLike, device: object, /) -> Tensor:
    if min(shape) < 0:
        raise ValueError("negative dimensions are not allowed")
    rows, columns = iota(None, shape[0], device), iota(None, shape[1], device)
    element: DType = named_type(rows, dtype)
    return element(columns - rows[:, None] == k)


@array_function
def tril(x: ArrayLike, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros above the diagonal `k`."""
    return triangle(_with_diagonals(x), operator.index(k), True)


@array_function
def triu(x: ArrayLike, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros below the diagonal `k`."""
    return triangle(_with_diagonals(x), operator.index(k), False)


def _with_diagonals(x: ArrayLike) -> Tensor:
    x = as_array(x)
    if x.ndim == 0:
        raise ValueError("a 0-d array has no triangle")
    return x if x.ndim > 1 else primitives.view(x, (1,), x.shape * 2)


@array_function
def triangle(x: Tensor, k: int, is_lower: bool, /) -> Tensor:
    above = iota(x, x.shape[-1]) - iota(x, x.shape[-2])[:, None]
    return where(above <= k if is_lower else above >= k, x, as_dtype(x.dtype)(0))


@array_function
def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> list[Tensor]:
    """Each vector's value at every point of their grid. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}")
    vectors, axes = [ravel(x) for x in as_arrays(*arrays)], tuple(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes = (1, 0, *axes[2:])
    shape = tuple([len(vectors[axis]) for axis in axes])
    return [primitives.view(x, (k,), shape).copy() for x, k in zip(vectors, axes, strict=True)]
