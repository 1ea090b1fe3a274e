"""New arrays put together from the parts of others."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from wootz.dtypes import int64
from wootz.language.elementwise import where
from wootz.numpy import primitives, reductions
from wootz.numpy.axes import along_axis, has_items, read_axis, read_shape, resized
from wootz.numpy.dispatch import Axes, DTypeLike, array_function
from wootz.numpy.elements import cast, stored
from wootz.numpy.indexing import take
from wootz.numpy.primitives import as_array, as_arrays, iota, is_known, steps, view
from wootz.numpy.shapes import broadcast_to, expand_dims, flat_unless, ravel, with_axes
from wootz.numpy.sorting import bisect
from wootz.operands import ArrayLike, Output, T, Tensor

__all__ = ["concat", "concatenate", "diff", "hstack", "repeat", "roll", "stack", "tile", "vstack"]


def _some(arrays: Sequence[ArrayLike]) -> Sequence[Tensor]:
    if len(arrays) == 0:
        raise ValueError("need at least one array to join")
    return as_arrays(*arrays)


@array_function
def concat(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Output = None,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The arrays one after another along `axis`, or with `None` flattened."""
    parts = tuple([ravel(x) if axis is None else x for x in _some(arrays)])
    first = parts[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    along = read_axis(0 if axis is None else axis, first.ndim)
    for x in parts:
        if x.ndim != first.ndim or resized(x.shape, along) != resized(first.shape, along):
            raise ValueError(
                f"arrays of shapes {first.shape} and {x.shape} cannot be joined along axis {along}"
            )
    shape = resized(first.shape, along, sum([x.shape[along] for x in parts]))
    element = (
        primitives.common_type(*parts) if dtype is None else primitives.named_type(first, dtype)
    )
    return stored(primitives.concat(parts, along, shape, element), out)


concatenate = concat


def concat_into(result: T, parts: Sequence[T], axis: int) -> T:
    """The primitive, for the kinds that have memory."""
    start = 0
    for x in parts:
        along_axis(result, axis, slice(start, start + x.shape[axis]))[...] = x
        start += x.shape[axis]
    return result


@array_function
def stack(
    arrays: Sequence[ArrayLike],
    /,
    axis: int = 0,
    out: Output = None,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """Arrays of one shape, side by side along a new `axis`."""
    parts = _some(arrays)
    for x in parts:
        if x.shape != parts[0].shape:
            raise ValueError(f"arrays of shapes {parts[0].shape} and {x.shape} cannot be stacked")
    return concat([expand_dims(x, axis) for x in parts], axis, out, dtype=dtype)


@array_function
def vstack(arrays: Sequence[ArrayLike], /, *, dtype: DTypeLike = None) -> Tensor:
    """The arrays' rows, one after another."""
    return concat([with_axes(x, 2) for x in _some(arrays)], dtype=dtype)


@array_function
def hstack(arrays: Sequence[ArrayLike], /, *, dtype: DTypeLike = None) -> Tensor:
    """The arrays' columns, one after another; vectors are joined end to end."""
    parts = [with_axes(x, 1) for x in _some(arrays)]
    return concat(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@array_function
def roll(x: ArrayLike, /, shift: Axes, axis: Axes | None = None) -> Tensor:
    """The elements moved along `axis`, those that pass the end coming back at the start."""
    x = as_array(x)
    if axis is None:
        return primitives.reshape(roll(ravel(x), shift, 0), x.shape, True)
    shifts, axes = read_shape(shift), read_shape(axis)
    if len(shifts) != len(axes) and len(shifts) != 1 and len(axes) != 1:
        raise ValueError(f"the shifts {shifts} and the axes {axes} must have one length")
    count = len(axes) if len(shifts) == 1 else len(shifts)
    for k in tuple(range(count)):
        x = _rolled(x, shifts[k % len(shifts)], read_axis(axes[k % len(axes)], x.ndim))
    return x if count else x.copy()


def _rolled(x: Tensor, shift: int, axis: int) -> Tensor:
    size = x.shape[axis]
    cut = -shift % max(size, 1)
    if is_known(size) and not is_known(cut):
        places = iota(x, size) + cut
        return take(x, where(places < size, places, places - size), axis)
    if is_known(cut) and cut == 0:
        return x.copy()
    return concat((along_axis(x, axis, slice(cut, None)), along_axis(x, axis, slice(cut))), axis)


def _repeated(x: Tensor, axis: int, count: int, is_inner: bool) -> Tensor:
    """`count` copies along `axis`: of each element if `is_inner`, and else of the whole."""
    size, new = x.shape[axis], axis + int(is_inner)
    shape = resized(x.shape, axis, *((size, count) if is_inner else (count, size)))
    spread = view(x, tuple([k + int(k >= new) for k in range(x.ndim)]), shape)
    return primitives.reshape(spread.copy(), resized(x.shape, axis, size * count), True)


@array_function
def tile(x: ArrayLike, repetitions: Axes, /) -> Tensor:
    """The whole array repeated along each axis."""
    counts = read_shape(repetitions)
    if min((0, *counts)) < 0:
        raise ValueError(f"the repetitions {counts} cannot be negative")
    x = with_axes(as_array(x), len(counts))
    for k, count in enumerate(counts):
        x = _repeated(x, x.ndim - len(counts) + k, count, False)
    return x if counts else x.copy()


@array_function
def repeat(x: ArrayLike, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element repeated along `axis`: one number of times, or each its own."""
    x, along = flat_unless(axis, as_array(x))
    if not has_items(repeats):
        if operator.index(repeats) < 0:
            raise ValueError(f"an element cannot be repeated {repeats} times")
        return _repeated(x, along, operator.index(repeats), True)
    counts = as_arrays(x, repeats)[1]
    if counts.dtype.kind not in "biu" and counts.size:
        raise TypeError(f"the repeats must be integers, not {counts.dtype}")
    counts = broadcast_to(cast(counts, int64), (x.shape[along],))
    if reductions.any(counts < 0):
        raise ValueError("an element cannot be repeated a negative number of times")
    is_listed = isinstance(repeats, (tuple, list)) and len(repeats) > 1
    places = iota(x, int(sum(repeats) if is_listed else reductions.sum(counts)))
    return take(x, bisect(reductions.cumsum(counts), places, "right"), along)


@array_function
def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """Each element less the one before it along `axis`, `n` times over; of booleans, `!=`.

    `prepend` and `append`, which are numbers or arrays, first extend `x` along that axis.
    """
    x = as_array(x)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, but it is {n}")
    along = read_axis(axis, x.ndim)
    if not (prepend is None and append is None) and n > 0:
        parts = as_arrays(*[part for part in (prepend, x, append) if part is not None])
        slab = resized(x.shape, along, 1)
        x = concat([part if part.ndim else broadcast_to(part, slab) for part in parts], along)
    count = min(n, x.shape[along]) if is_known(x.shape[along]) else n
    for _ in steps(count):
        later, earlier = along_axis(x, along, slice(1, None)), along_axis(x, along, slice(-1))
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x
