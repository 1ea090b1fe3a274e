"""New arrays, of one value or of values that follow from their positions.

On the host each takes `device=`, and on Metal `storage="shared"` or `"private"`. Python's floats
become float64, but float32 on Metal, where float64 is slow.
"""

from __future__ import annotations

import math
import operator

from wootz.dtypes import as_dtype, int64
from wootz.language.elementwise import floor, where
from wootz.numpy import primitives
from wootz.numpy.axes import read_shape
from wootz.numpy.dispatch import Axes, DTypeLike, Shape, Takes, Tensor, array_function
from wootz.numpy.primitives import as_array, as_arrays, iota, named_type
from wootz.numpy.shapes import ravel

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


@array_function(takes=Takes.NONE)
def full(
    shape: Axes,
    fill_value: Tensor,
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
    x: Tensor,
    /,
    fill_value: Tensor,
    dtype: DTypeLike = None,
    *,
    device: object = None,
    storage: str | None = None,
) -> Tensor:
    """`full` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, fill_value, dtype, device, storage)


@array_function
def empty_like(
    x: Tensor, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`empty` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, None, dtype, device, storage)


@array_function
def zeros_like(
    x: Tensor, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`zeros` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, 0, dtype, device, storage)


@array_function
def ones_like(
    x: Tensor, /, dtype: DTypeLike = None, *, device: object = None, storage: str | None = None
) -> Tensor:
    """`ones` with the shape, and by default the type and device, of `x`."""
    return primitives.full(x, None, 1, dtype, device, storage)


@array_function
def arange(
    start: Tensor,
    /,
    stop: Tensor = None,
    step: Tensor = 1,
    dtype: DTypeLike = None,
    *,
    device: object = None,
) -> Tensor:
    """The numbers from `start`, or 0, up to but without `stop`."""
    first, end = (0, start) if stop is None else (start, stop)
    if all(as_array(n).dtype.kind in "biu" for n in (first, end, step)):
        first, step, size = int(first), int(step), len(range(first, end, step))
    elif step == 0:
        raise ZeroDivisionError("the step of `arange` cannot be zero")
    else:
        first, size = float(first), max(math.ceil((float(end) - float(first)) / float(step)), 0)
        step = first + float(step) - first
    k = int64(iota(None, size, device))
    element = named_type(k, type(first) if dtype is None else dtype)
    if element.is_integer:
        first, step = int(first), int(first + step) - int(first)
        for end in (first, first + (size - 1) * step):
            if size and not element.limits[0] <= end <= min(element.limits[1], int64.limits[1]):
                raise OverflowError(f"Python integer {end} out of bounds for {element}")
    return element(stepped(k, first, step))


def stepped(k: Tensor, start: Tensor, step: Tensor) -> Tensor:
    # The choice keeps the product from fusing with the sum, so that NumPy's zeros are exact.
    return start + where(k == 0, 0, k * step)


@array_function
def linspace(
    start: Tensor,
    stop: Tensor,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: object = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, or without the `endpoint` towards it."""
    size = operator.index(num)
    if size < 0:
        raise ValueError(f"the number of samples, {size}, cannot be negative")
    k, step = iota(None, size, device), (stop * 1.0 - start) / max(size - int(endpoint), 1)
    found = where(k == (size - 1 if endpoint and size > 1 else -1), stop, stepped(k, start, step))
    element = named_type(k, type(start * 1.0 + stop) if dtype is None else dtype)
    return element(floor(found) if element.is_integer else found)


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
    return named_type(rows, dtype)(columns - rows[:, None] == k)


@array_function
def tril(x: Tensor, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros above the diagonal `k`."""
    return triangle(_with_diagonals(x), operator.index(k), True)


@array_function
def triu(x: Tensor, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros below the diagonal `k`."""
    return triangle(_with_diagonals(x), operator.index(k), False)


def _with_diagonals(x: Tensor) -> Tensor:
    x = as_array(x)
    if x.ndim == 0:
        raise ValueError("a 0-d array has no triangle")
    return x if x.ndim > 1 else primitives.view(x, (1,), x.shape * 2)


@array_function
def triangle(x: Tensor, k: int, is_lower: bool, /) -> Tensor:
    above = iota(x, x.shape[-1]) - iota(x, x.shape[-2])[:, None]
    return where(above <= k if is_lower else above >= k, x, as_dtype(x.dtype)(0))


@array_function
def meshgrid(*arrays: Tensor, indexing: str = "xy") -> list[Tensor]:
    """Each vector's value at every point of their grid. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}")
    vectors, axes = [ravel(x) for x in as_arrays(*arrays)], tuple(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes = (1, 0, *axes[2:])
    shape = tuple([len(vectors[axis]) for axis in axes])
    return [primitives.view(x, (k,), shape).copy() for x, k in zip(vectors, axes, strict=True)]
