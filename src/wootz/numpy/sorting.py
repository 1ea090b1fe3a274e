"""Sorting and searching, and the distinct elements that a sort finds."""

from __future__ import annotations

from typing import NamedTuple

from wootz.dtypes import bool_, int64
from wootz.language.elementwise import isnan, minimum, where
from wootz.numpy import primitives
from wootz.numpy.axes import read_axes, read_axis, sizes_of
from wootz.numpy.dispatch import Shape, array_function
from wootz.numpy.elements import cast, stored
from wootz.numpy.indexing import flatnonzero, take
from wootz.numpy.primitives import as_array, as_arrays, iota, reduce
from wootz.numpy.shapes import flat_unless, moveaxis, placed, ravel
from wootz.operands import ArrayLike, N, Output, Tensor

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "searchsorted",
    "sort",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

_KINDS = (None, "stable", "mergesort", "quicksort", "heapsort")


def precedes(a: N, b: N, descending: bool = False) -> N:
    """Whether `a` sorts before `b`. NaN is last either way."""
    if a.dtype.kind != "c":
        return (b < a if descending else a < b) | ((b != b) & (a == a))
    ours, theirs = 2 * isnan(a.real) + isnan(a.imag), 2 * isnan(b.real) + isnan(b.imag)
    by_imag = ~precedes(b.real, a.real, descending) & precedes(a.imag, b.imag, descending)
    return (ours < theirs) | ((ours == theirs) & (precedes(a.real, b.real, descending) | by_imag))


@array_function
def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The elements in order along `axis`, with NaN last in either direction. Always stable."""
    x = as_array(x)
    return _sorted(x, axis if axis is None else read_axis(axis, x.ndim), kind, descending, False)


@array_function
def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that `sort` would take the elements from. Equal ones keep their order."""
    return _sorted(as_array(x), axis, kind, descending, True)


def _sorted(
    x: Tensor, axis: int | None, kind: str | None, descending: bool, with_order: bool
) -> Tensor:
    if kind not in _KINDS:
        raise ValueError(f"there is no kind of sort called {kind!r}")
    x, along = flat_unless(axis, x)
    values, order = primitives.sort(moveaxis(x, along, -1), bool(descending), with_order)
    return moveaxis(order if with_order else values, -1, along)


# Searching


@array_function
def argmax(
    x: ArrayLike, /, axis: int | None = None, out: Output = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first greatest element, or of the first NaN; by default a flat index."""
    return stored(_extreme(as_array(x), "max", axis, keepdims), out)


@array_function
def argmin(
    x: ArrayLike, /, axis: int | None = None, out: Output = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first least element, or of the first NaN; by default a flat index."""
    return stored(_extreme(as_array(x), "min", axis, keepdims), out)


def _extreme(x: Tensor, name: str, axis: int | None, keepdims: bool) -> Tensor:
    axes = read_axes(None if axis is None else read_axis(axis, max(x.ndim, 1)), max(x.ndim, 1))
    if 0 in sizes_of(x.shape, axes[: x.ndim]):
        raise ValueError(f"attempt to get arg{name} of an empty sequence")
    return first_extreme(x, name, axes[: x.ndim], keepdims)


@array_function
def first_extreme(x: Tensor, name: str, axes: Shape, keepdims: bool, /) -> Tensor:
    """`axes` are one, or all."""
    wins = (x == reduce(x, name, axes, True, None)) | (x != x)
    places: Tensor | int = 0
    count = 1
    for axis in axes[::-1]:
        places = places + placed(iota(x, x.shape[axis]), (axis,), x.ndim) * count
        count *= x.shape[axis]
    found = reduce(as_array(where(wins, places, count)), "min", axes, keepdims, None)
    return int64(found)


@array_function
def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Tensor:
    """Where each of `x2` would go in the sorted `x1`: before its equals, or on the right after."""
    if side not in ("left", "right"):
        raise ValueError(f'`side` must be "left" or "right", not {side!r}')
    table, wanted, *order = as_arrays(x1, x2, *(() if sorter is None else (sorter,)))
    if table.ndim != 1:
        raise ValueError(f"the sorted array must have one axis, but its shape is {table.shape}")
    if order:
        if order[0].dtype.kind not in "iu":
            raise TypeError(f"`sorter` must hold integers, not {order[0].dtype}")
        if order[0].shape != table.shape:
            raise ValueError(f"`sorter` has shape {order[0].shape}, and the array {table.shape}")
        table = take(table, order[0])
    return bisect(table, wanted, side)


@array_function
def bisect(table: Tensor, wanted: Tensor, side: str, /) -> Tensor:
    """Every element takes the same number of steps."""
    dtype = primitives.common_type(table, wanted)
    are_integers = table.dtype.kind in "iu" and wanted.dtype.kind in "iu"
    keys = wanted if are_integers else cast(wanted, dtype)
    low, count = int64(wanted != wanted) * 0, len(table)
    while count > 0:
        half = count // 2
        found = primitives.gather(table, (minimum(low + half, len(table) - 1),))
        found = as_array(found if are_integers else cast(found, dtype))
        is_low = precedes(found, keys) if side == "left" else ~precedes(keys, found)
        low, count = low + where(is_low, count - half, 0), half
    return low


# Sets


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@array_function
def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    """NumPy's spelling of `unique_all`, in which the NaNs count as one."""
    x = as_array(x)
    ordered, order = primitives.sort(ravel(x), False, bool(return_index or return_inverse))
    later, earlier = ordered[1:], ordered[:-1]
    differs = (later != earlier) & (earlier == earlier) if equal_nan else later != earlier
    first = primitives.full(x, (min(x.size, 1),), True, bool_)
    is_first = primitives.concat((first, differs), 0, (x.size,), bool_)
    starts = flatnonzero(is_first)
    found: tuple[Tensor, ...] = (take(ordered, starts),)
    if return_index:
        found += (take(order, starts),)
    if return_inverse:
        inverse = primitives.full(x, (x.size,), None, int64)
        primitives.scatter(inverse, (order,), primitives.scan(is_first, "sum", 0, None) - 1)
        found += (primitives.reshape(inverse, x.shape, True),)
    if return_counts:
        last = primitives.full(x, (min(x.size, 1),), x.size, int64)
        found += (primitives.concat((starts[1:], last), 0, starts.shape, int64) - starts,)
    return found if len(found) > 1 else found[0]


@array_function
def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct elements, sorted. Every NaN is distinct. It waits to learn their number."""
    return unique(x, equal_nan=False)


@array_function
def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@array_function
def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """`unique_values`, and for each element of `x` its index among them."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@array_function
def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """`unique_values` with where each first occurs in the flat `x`, the inverse and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))
