"""An array's elements in another shape or order. Where a kind has memory, these are views."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from wootz.numpy import primitives
from wootz.numpy.axes import (
    along_axis,
    broadcast_shapes,
    has_items,
    other_axes,
    read_axes,
    read_axis,
    read_shape,
    sizes_of,
)
from wootz.numpy.dispatch import Axes, Shape, array_function, compile_time
from wootz.numpy.primitives import as_array, as_arrays, view
from wootz.operands import ArrayLike, T, Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "diagonal",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "ravel",
    "reshape",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
]


@array_function
def reshape(x: ArrayLike, /, shape: Axes, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The elements in row-major order in `shape`: a view if one can reach them, else a copy."""
    if order != "C":
        raise ValueError("an array is reshaped only in row-major order, 'C'")
    x = as_array(x)
    sizes = _resolved(read_shape(shape), x.size)
    return primitives.reshape(x.copy() if copy else x, sizes, copy is None or bool(copy))


def _resolved(shape: Shape, size: int) -> Shape:
    """`shape` for `size` elements, with its one -1 worked out."""
    known, unknown, is_sound = 1, 0, True
    for n in shape:
        known *= 1 if n == -1 else n
        unknown += int(n == -1)
        is_sound = is_sound and n >= -1
    rest = size // max(known, 1)
    fits = known == size if unknown == 0 else unknown == 1 and known > 0 and known * rest == size
    if not (is_sound and fits):
        raise ValueError(f"cannot reshape an array of size {size} into shape {shape}")
    return tuple([rest if n == -1 else n for n in shape])


@array_function
def ravel(x: ArrayLike, /) -> Tensor:
    """The elements along one axis."""
    x = as_array(x)
    return primitives.reshape(x, (x.size,), True)


def flat_unless(axis: int | None, x: T) -> tuple[T, int]:
    """An array and an axis of it, where `None` means that of the flattened array."""
    lined = ravel(x) if (axis is None and x.ndim != 1) or x.ndim == 0 else x
    return lined, read_axis(0 if axis is None else axis, lined.ndim)


@array_function
def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Tensor:
    """The view whose axis `k` is the axis `axes[k]` of `x`."""
    x = as_array(x)
    if len(axes) != x.ndim:
        raise ValueError(f"the axes {tuple(axes)} don't match an array of shape {x.shape}")
    return permuted(x, read_axes(axes, x.ndim))


def permuted(x: T, order: Shape) -> T:
    return view(x, _inverse(order), sizes_of(x.shape, order))


@compile_time("an axis")
def _inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


@array_function
def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Tensor:
    """`permute_dims`, which by default reverses the axes."""
    x = as_array(x)
    return permuted(x, tuple(range(x.ndim))[::-1]) if axes is None else permute_dims(x, axes)


@array_function
def moveaxis(x: ArrayLike, /, source: Axes, destination: Axes) -> Tensor:
    """The view with some axes moved, and the others in their old order."""
    x = as_array(x)
    return permuted(x, _moved(source, destination, x.ndim))


@compile_time("an axis")
def _moved(source: Axes, destination: Axes, ndim: int) -> Shape:
    moved, places = read_axes(source, ndim), read_axes(destination, ndim)
    if len(moved) != len(places):
        raise ValueError(f"the source {moved} and destination {places} must have one length")
    order = list(other_axes(moved, ndim))
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return tuple(order)


@array_function
def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Tensor:
    """The view with two axes exchanged."""
    x = as_array(x)
    a, b = read_axis(axis1, x.ndim), read_axis(axis2, x.ndim)
    return permuted(x, tuple([b if k == a else a if k == b else k for k in range(x.ndim)]))


@array_function
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """The view with the last two axes exchanged."""
    x = as_array(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix has two axes, but this array has the shape {x.shape}")
    return swapaxes(x, -1, -2)


@array_function
def broadcast_to(x: ArrayLike, /, shape: Axes) -> Tensor:
    """A read-only view that repeats `x` to fill `shape`."""
    x, sizes = as_array(x), read_shape(shape)
    added = len(sizes) - x.ndim
    if added < 0 or not _stretches((1,) * added + x.shape, sizes):
        raise ValueError(f"could not broadcast an array of shape {x.shape} into shape {sizes}")
    return read_only(view(x, tuple(range(added, len(sizes))), sizes))


def _stretches(shape: Shape, wanted: Shape) -> bool:
    fits = True
    for own, size in zip(shape, wanted):  # noqa: B905
        fits = fits and size >= 0 and (own == size or own == 1)
    return fits


@array_function
def read_only(x: Tensor, /) -> Tensor:
    """`x`, which a kind that has such a flag protects from writes."""
    return x


@array_function
def broadcast_arrays(*arrays: ArrayLike) -> list[Tensor]:
    """Views of the arrays, all of one shape."""
    given = as_arrays(*arrays)
    shape = broadcast_shapes(*[x.shape for x in given])
    return [view(x, tuple(range(len(shape) - x.ndim, len(shape))), shape) for x in given]


@array_function
def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Tensor:
    """The view with a new axis of size 1 at each place in `axis`."""
    x = as_array(x)
    ndim = x.ndim + len(read_shape(axis))
    return placed(x, other_axes(read_axes(axis, ndim), ndim), ndim)


def placed(x: T, places: Shape, ndim: int) -> T:
    """The view of `ndim` axes that has those of `x` in `places`, and size 1 in the others."""
    return view(x, places, tuple([1 if k is None else x.shape[k] for k in _sources(places, ndim)]))


@compile_time("an axis")
def _sources(places: Shape, ndim: int) -> primitives.Places:
    return tuple([places.index(k) if k in places else None for k in range(ndim)])


@array_function
def squeeze(x: ArrayLike, /, axis: Axes | None = None) -> Tensor:
    """The view without some axes of size 1; by default, without all."""
    x = as_array(x)
    dropped = _unit_axes(x.shape) if axis is None else read_axes(axis, x.ndim)
    if math.prod(sizes_of(x.shape, dropped)) != 1:
        raise ValueError(f"cannot squeeze axis {axis} out of shape {x.shape}: it is not 1")
    kept = other_axes(dropped, x.ndim)
    return view(x, _sources(kept, x.ndim), sizes_of(x.shape, kept))


@compile_time("without `axis=`, the shape to squeeze")
def _unit_axes(shape: Shape) -> Shape:
    return tuple([axis for axis, size in enumerate(shape) if size == 1])


@array_function
def atleast_1d(x: ArrayLike, /) -> Tensor:
    """The view with at least one axis."""
    return with_axes(as_array(x), 1)


@array_function
def atleast_2d(x: ArrayLike, /) -> Tensor:
    """The view with at least two axes, the new ones in front."""
    return with_axes(as_array(x), 2)


def with_axes(x: T, ndim: int) -> T:
    return x if x.ndim >= ndim else placed(x, tuple(range(ndim - x.ndim, ndim)), ndim)


@array_function
def flip(x: ArrayLike, /, axis: Axes | None = None) -> Tensor:
    """The view with some axes reversed; by default, all."""
    x = as_array(x)
    turned = read_axes(axis, x.ndim)
    key = [slice(None, None, -1 if k in turned else 1) for k in range(x.ndim)]
    return x[(*key, ...)] if x.ndim else x


@array_function
def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The view whose last axis runs along a diagonal of two axes of `x`."""
    x = as_array(x)
    if x.ndim < 2:
        raise ValueError(f"an array of shape {x.shape} has no diagonal")
    moved, last = moveaxis(x, (axis1, axis2), (-2, -1)), x.ndim - 2
    row, column = max(-offset, 0), max(offset, 0)
    size = max(min(moved.shape[-2] - row, moved.shape[-1] - column), 0)
    square = moved[..., row : row + size, column : column + size]
    return view(square, (*range(last), last, last), (*square.shape[:-2], size))


@array_function
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each index along `axis`."""
    return tuple(moveaxis(x, axis, 0))


@array_function
def split(x: ArrayLike, /, indices_or_sections: Axes, axis: int = 0) -> list[Tensor]:
    """Views of `x` cut along `axis`: into that many equal parts, or at those indices."""
    x = as_array(x)
    along = read_axis(axis, x.ndim)
    size, cuts = x.shape[along], read_shape(indices_or_sections)
    if not has_items(indices_or_sections):
        count = operator.index(cuts[0])
        if count <= 0 or size % count:
            raise ValueError(f"an axis of size {size} cannot be split into {count} equal parts")
        cuts = tuple([size // count * k for k in range(1, count)])
    ends = zip((0, *cuts), (*cuts, size), strict=True)
    return [along_axis(x, along, slice(start, stop)) for start, stop in ends]
