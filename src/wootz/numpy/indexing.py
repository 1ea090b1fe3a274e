"""Indexing by masks and arrays of integers, and finding the true elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from wootz.dtypes import int64
from wootz.language.elementwise import where
from wootz.numpy import primitives
from wootz.numpy.axes import broadcast_pair, has_items, resized
from wootz.numpy.dispatch import Shape, array_function, compile_time
from wootz.numpy.primitives import Places, as_array, iota, view
from wootz.numpy.shapes import broadcast_to, flat_unless, placed, ravel
from wootz.operands import ArrayLike, Tensor

__all__ = ["argwhere", "flatnonzero", "nonzero", "take", "take_along_axis"]


class Selection(NamedTuple):
    """Elements of `source`, in `shape`.

    Each axis of `source` runs along its one of `places`, or if that is `None` is picked along by
    the next of `indices`, which broadcast to `shape`. Errors call those axes `names`.
    """

    source: Tensor
    shape: Shape
    places: Places
    indices: Sequence[Tensor]
    names: Shape
    may_repeat: bool


def _positions(selection: Selection) -> list[Tensor]:
    source, shape, places, indices, _, _ = selection
    return [
        indices[places[:axis].count(None)]
        if place is None
        else placed(iota(source, source.shape[axis]), (place,), len(shape))
        for axis, place in enumerate(places)
    ]


@array_function
def read(source: Tensor, selection: Selection, /) -> Tensor:
    return primitives.gather(source, _positions(selection))


@array_function
def as_index(x: Tensor, item: ArrayLike, /) -> Tensor:
    """A mask or an array of integers that can index `x`."""
    index = as_array(item)
    if index.dtype.kind not in "biu":
        raise IndexError(
            f"arrays used as indices must hold integers or booleans, not {index.dtype}"
        )
    return index


@array_function
def check_early(x: Tensor, item: ArrayLike, axis: int, /) -> None:
    """A kind whose faults wait may raise at once for an `item` that is out of bounds."""


def _integers(x: Tensor, indices: ArrayLike, axis: int) -> Tensor:
    index = as_index(x, indices)
    if index.dtype.kind == "b":
        raise IndexError("these indices must be integers, not booleans")
    check_early(x, indices, axis)
    return index


@array_function
def take(x: ArrayLike, /, indices: ArrayLike, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`; by default, of the flattened array."""
    x, along = flat_unless(axis, as_array(x))
    index, after = _integers(x, indices, along), x.ndim - along - 1
    shape = resized(x.shape, along, *index.shape)
    places = (*range(along), None, *range(len(shape) - after, len(shape)))
    lined = placed(index, tuple(range(index.ndim)), index.ndim + after)
    return read(x, Selection(x, shape, places, (lined,), (along,), True))


@array_function
def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """For each line of `x` along `axis`, the elements at the matching line of `indices`."""
    x, along = flat_unless(axis, as_array(x))
    index = _integers(x, indices, along)
    if index.ndim != x.ndim:
        raise ValueError(
            f"indices of shape {index.shape} need as many axes as the array of shape {x.shape}"
        )
    shape = _picked_shape(resized(x.shape, along, 1), index.shape)
    places = (*range(along), None, *range(along + 1, x.ndim))
    return read(x, Selection(x, shape, places, (index,), (along,), True))


def _picked_shape(*shapes: Shape) -> Shape:
    common: Shape = ()
    for shape in shapes:
        both, fits = broadcast_pair(common, shape)
        if not fits:
            raise IndexError(
                "shape mismatch: indexing arrays could not be broadcast together with shapes "
                f"{common} {shape}"
            )
        common = both
    return common


# Keys


class _Plan(NamedTuple):
    """How a key is read. `basic` is the key of a view, with the number of an item of the whole key
    where that item stands. The arrays start at the axes `starts`, and give the result's axes from
    `cut` on; `picked` has the axes of the view that they pick along.
    """

    basic: tuple[int | slice | None, ...]
    starts: Shape
    picked: Shape
    names: Shape
    cut: int


@compile_time("the kinds of a key's items")
def _plan(kinds: tuple[str | int, ...], ndim: int) -> _Plan:
    """An item is "int", "slice", "new", "...", "array", or for a mask the number of its axes."""
    used = sum(k if isinstance(k, int) else k in ("int", "slice", "array") for k in kinds)
    if used > ndim:
        raise IndexError(f"too many indices: the array has {ndim} axes, but {used} were indexed")
    if kinds.count("...") > 1:
        raise IndexError("an index can have only one `...`")
    basic: list[int | slice | None] = []
    starts: list[int] = []
    picked: list[int] = []
    names: list[int] = []
    axis, kept, picking = 0, 0, {}
    for at, kind in enumerate(kinds):
        starts.append(axis)
        if kind not in ("slice", "new", "..."):
            picking[at] = kept
        if kind in ("int", "slice", "new"):
            basic.append(at)
            axis, kept = axis + (kind != "new"), kept + (kind != "int")
            continue
        taken = kind if isinstance(kind, int) else ndim - used if kind == "..." else 1
        added = [None] if kind == 0 else [slice(None)] * taken
        if kind != "...":
            picked += range(kept, kept + len(added))
            names += range(axis, axis + len(added))
        basic += added
        axis, kept = axis + taken, kept + len(added)
    are_together = max(picking) - min(picking) < len(picking)
    cut = picking[min(picking)] * are_together
    return _Plan(tuple(basic), tuple(starts), tuple(picked), tuple(names), cut)


def _kind(item: object) -> str:
    if item is None or item is ...:
        return "new" if item is None else "..."
    return "slice" if isinstance(item, slice) else "int"


def require_fit(mask: Tensor, x: Tensor, axis: int) -> None:
    if mask.shape != x.shape[axis : axis + mask.ndim]:
        raise IndexError(
            f"boolean index did not match indexed array: the mask has the shape {mask.shape}, "
            f"and from axis {axis} the array has {x.shape[axis : axis + mask.ndim]}"
        )


def select(x: Tensor, key: tuple[Any, ...], are_arrays: tuple[bool, ...]) -> Selection:
    """What `x[key]` names, where some of the key's items `are_arrays`."""
    numbers = tuple(range(len(key)))
    items = [as_index(x, key[k]) if are_arrays[k] else key[k] for k in numbers]
    are_masks = [are_arrays[k] and items[k].dtype.kind == "b" for k in numbers]
    kinds = [
        items[k].ndim if are_masks[k] else "array" if are_arrays[k] else _kind(key[k])
        for k in numbers
    ]
    basic, starts, picked, names, cut = _plan(tuple(kinds), x.ndim)
    indices: tuple[Tensor, ...] = ()
    for k in numbers:
        if are_masks[k]:
            require_fit(items[k], x, starts[k])
            indices += nonzero(items[k] if items[k].ndim else ravel(items[k]))
        elif are_arrays[k]:
            check_early(x, key[k], starts[k])
            indices += (items[k],)
    chosen = _picked_shape(*[index.shape for index in indices])
    source = x[(*[key[item] if isinstance(item, int) else item for item in basic], ...)]
    others = [axis for axis in range(source.ndim) if axis not in picked]
    sizes, after = [source.shape[axis] for axis in others], len(others) - cut
    places = [
        None if axis in picked else _place(len([k for k in others if k < axis]), cut, len(chosen))
        for axis in range(source.ndim)
    ]
    lined = [placed(index, tuple(range(index.ndim)), index.ndim + after) for index in indices]
    shape = (*sizes[:cut], *chosen, *sizes[cut:])
    return Selection(source, shape, tuple(places), lined, names, "array" in kinds)


def gathered(x: Tensor, key: tuple[Any, ...], are_arrays: tuple[bool, ...]) -> Tensor:
    """`x[key]`."""
    selection = select(as_array(x), key, are_arrays)
    return read(selection.source, selection)


def assign(x: Tensor, key: tuple[Any, ...], are_arrays: tuple[bool, ...], value: Tensor) -> None:
    """`x[key] = value`."""
    selection = select(x, key, are_arrays)
    values = broadcast_to(value, selection.shape) if has_items(value) else value
    values = primitives.full(x, selection.shape, values, None)
    primitives.scatter(selection.source, _positions(selection), values)


def _place(rank: int, cut: int, count: int) -> int:
    return rank if rank < cut else rank + count


# True elements


@array_function
def argwhere(x: ArrayLike, /) -> Tensor:
    """A row of indices for each true element. It waits to count them."""
    x = as_array(x)
    is_true = ravel(x) != 0
    count = int(primitives.reduce(is_true, "sum", (0,), False, None))
    flat = primitives.full(x, (count + 1,), None, int64)
    ranks = primitives.scan(is_true, "sum", 0, None) - 1
    primitives.scatter(flat, (where(is_true, ranks, count),), iota(x, x.size))
    found, rest = primitives.full(x, (x.ndim, count), None, int64), flat[:count]
    for axis in tuple(range(x.ndim))[::-1]:
        rest, found[axis] = divmod(rest, max(x.shape[axis], 1))
    return view(found, (1, 0), (count, x.ndim))


@array_function
def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the true elements in row-major order."""
    x = as_array(x)
    if x.ndim == 0:
        raise ValueError("a 0-d array has no indices for `nonzero` to give; use `atleast_1d`")
    found = argwhere(x)
    return tuple([found[:, axis] for axis in range(x.ndim)])


@array_function
def flatnonzero(x: ArrayLike, /) -> Tensor:
    """The indices of the true elements in the flattened array."""
    return nonzero(ravel(x))[0]
