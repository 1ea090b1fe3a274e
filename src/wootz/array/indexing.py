"""Indexing by masks and index arrays: gathers and scatters.

A selection is a view, and an index array for some of its axes. Each thread finds its element in
the flat memory of the view, from an `Iota` over the other axes and its entry of each index array.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from wootz import dtypes
from wootz.array import layouts
from wootz.array.copying import stored_as
from wootz.array.core import Array, Template, allocate
from wootz.array.creation import asarray, plain
from wootz.array.deferral import fusions
from wootz.array.engine.operands import Ref
from wootz.array.layouts import Iota, StridedLayout
from wootz.array.mapping import apply
from wootz.array.memo import remember
from wootz.language import atomic
from wootz.language.elementwise import minimum, where
from wootz.language.tracing import primitive
from wootz.numpy.axes import broadcast_shapes
from wootz.numpy.dispatch import Shape
from wootz.numpy.indexing import Selection, require_fit, select
from wootz.numpy.primitives import Places
from wootz.operands import Number, Tensor
from wootz.places import moved_from
from wootz.runtime import view, watching
from wootz.runtime.threads import threads

__all__ = ["gather", "scatter"]

Picks = Sequence[tuple[int, int, int]]
"""The name, size and stride of each axis that an index array picks along."""

_LAST_INDEX = dtypes.int64.limits[1]


class IndexedAccess(NamedTuple):
    """A `Selection` whose `indices` pick along `axes`."""

    source: Array
    shape: tuple[int, ...]
    indices: Sequence[Array]
    axes: Shape
    names: Shape
    places: Places
    may_repeat: bool

    @staticmethod
    def of(selection: Selection) -> IndexedAccess:
        source, shape, places, indices, names, may_repeat = selection
        axes = tuple([axis for axis, place in enumerate(places) if place is None])
        arrays = cast(Sequence[Array], indices)
        return IndexedAccess(cast(Array, source), shape, arrays, axes, names, places, may_repeat)

    def operands(self, part: Array) -> list[object]:
        """What `_address` needs for `part`, which has the shape of `source`; its memory first."""
        layout = part._shape, part._strides, part._dtype.itemsize
        low, flat, *rest = _addressing(*layout, self.shape, self.axes, self.names, self.places)
        return [Ref(part._viewed(StridedLayout(part._offset + low, *flat))), *rest, *self.indices]

    @primitive
    def read(self) -> Array:
        source = self.source
        result = allocate(self.shape, source.dtype, source.device, source.storage)
        apply(_load, self.operands(source), result)
        self._raise_early()
        return result

    @primitive
    def write(self, value: Array) -> None:
        """Where indices repeat, the last one's value stays, as in NumPy."""
        source = self.source
        value = value.copy() if view.overlap(value, source) else value
        value = value._viewed(layouts.broadcast(value._layout, self.shape))
        indices = [x.copy() if view.overlap(x, source) else x for x in self.indices]
        safe = self._replace(indices=indices)
        picked = broadcast_shapes(*(x.shape for x in indices))
        steps = zip(picked[::-1], value.strides[::-1], strict=False)
        may_collide = self.may_repeat and any(size > 1 and step for size, step in steps)
        # One worker stores in order, and sooner than all could agree. A replay would use them all.
        in_order = may_collide and source.device.is_host and not watching.watchers
        is_last = safe.last_writers() if may_collide and value.size and not in_order else True
        with threads(1) if in_order else contextlib.nullcontext():
            apply(_store, [is_last, value, *safe.operands(source)])
        self._raise_early()

    @primitive
    def add(self, value: Array) -> None:
        """The transpose of `read`. Where indices repeat, all their values are added."""
        source, value = self.source, value._viewed(layouts.broadcast(value._layout, self.shape))
        if source.itemsize == 2:  # There is no such atomic, and the sums would stall.
            totals = source.astype(dtypes.float32)
            self._replace(source=totals).add(value.astype(dtypes.float32))
            source[...] = totals
            return
        pairs = [(source.real, value.real)]
        if source.dtype.kind == "c":
            pairs.append((source.imag, value.imag))
        for part, terms in pairs:
            apply(_add, [terms, *self.operands(part)])

    def last_writers(self) -> Array:
        """For each entry of the indices, whether no later one picks the same element."""
        picked = broadcast_shapes(*(x.shape for x in self.indices))
        sizes = tuple(self.source.shape[axis] for axis in self.axes)
        dtype = dtypes.uint32 if math.prod(picked) <= 1 << 32 else dtypes.uint64
        latest = Ref(allocate((math.prod(sizes),), dtype, self.source.device))
        turn = Iota(picked, view.row_major(picked, 1))
        picks = tuple(zip(self.names, sizes, view.row_major(sizes, 1), strict=True))
        operands = [latest, turn, picks, *self.indices]
        apply(_clear, operands)
        apply(_bid, operands)
        is_last: Array = apply(_has_won, operands)
        return is_last

    def _raise_early(self) -> None:
        """A CPU has finished, so a bad index need not wait for the next read."""
        if self.source.device.is_host and self.may_repeat and not watching.is_recording():
            self.source.device.synchronize_implicitly()


@functools.lru_cache(1024)
def _addressing(
    sizes: Shape,
    strides: Shape,
    itemsize: int,
    shape: Shape,
    axes: Shape,
    names: Shape,
    places: Places,
) -> tuple[int, tuple[Shape, Shape], Iota, int, Picks]:
    """Where a view's memory starts and its layout, and then the operands that follow that."""
    (low, high), along = view.extent(sizes, strides, itemsize), [0] * len(shape)
    for place, size, stride in zip(places, sizes, strides, strict=True):
        if place is not None:
            along[place] = stride // itemsize * (size > 1)
    picks = [(name, sizes[k], strides[k] // itemsize) for name, k in zip(names, axes, strict=True)]
    flat = ((high - low) // itemsize,), (itemsize,)
    return low, flat, Iota(shape, tuple(along)), -low // itemsize, tuple(picks)


def _address(axes: Picks, indices: Sequence[Number]) -> int:
    at = 0
    for (axis, size, step), given in zip(axes, indices, strict=True):
        index = int(minimum(given, _LAST_INDEX) if given.dtype == dtypes.uint64 else given)
        if not -size <= index < size:
            raise IndexError(f"index {given} is out of bounds for axis {axis} with size {size}")
        at += where(index < 0, index + size, index) * step
    return at


def _load(flat: Tensor, along: int, start: int, axes: Picks, *indices: Number) -> Number:
    return flat[start + _address(axes, indices) + along]


def _store(
    is_last: bool,
    value: Number,
    flat: Tensor,
    along: int,
    start: int,
    axes: Picks,
    *indices: Number,
) -> None:
    if is_last:
        flat[start + _address(axes, indices) + along] = value


def _add(
    value: Number, flat: Tensor, along: int, start: int, axes: Picks, *indices: Number
) -> None:
    atomic.add(flat, start + _address(axes, indices) + along, value)


def _clear(latest: Tensor, turn: int, axes: Picks, *indices: Number) -> None:
    latest[_address(axes, indices)] = 0


def _bid(latest: Tensor, turn: int, axes: Picks, *indices: Number) -> None:
    atomic.max(latest, _address(axes, indices), latest.dtype(turn))


def _has_won(latest: Tensor, turn: int, axes: Picks, *indices: Number) -> Number:
    return latest[_address(axes, indices)] == turn


def as_index(x: Array, item: Any) -> Array:
    """A mask or index array on the device of `x`."""
    if isinstance(item, Array):
        if item.device is x.device and item._dtype.kind in "biu":
            return item
        if item.device is not x.device and not item.device.is_host:
            raise ValueError(f"the array is on {x.device}, but its index is on {item.device}")
    elif not hasattr(type(item), "__dlpack__") or isinstance(item, np.ndarray):
        is_empty_list = isinstance(item, Sequence) and not np.size(item)
        item = plain(item, dtypes.int64 if is_empty_list else None)
    kind = getattr(item.dtype, "kind", "i")
    if kind not in "biu" or (array := asarray(item, device=x.device)).dtype.kind not in "biu":
        raise IndexError(f"arrays used as indices must hold integers or booleans, not {item.dtype}")
    return array


def check_early(x: Array, item: object, axis: int) -> None:
    """Raise at once for a bad index that the host can see."""
    if type(item) is not Array and isinstance(item, Sequence | np.ndarray) and np.size(item):
        for index in ((data := np.asarray(item)).min(), data.max()):
            layouts.require_within(index, axis, x.shape[axis])


def _is_mask(item: object) -> bool:
    return isinstance(item, Array) and item.dtype is dtypes.bool_


def read(source: Array, selection: Selection) -> Array:
    return IndexedAccess.of(selection).read()


def _select(x: Array, key: object) -> Selection:
    keys = key if isinstance(key, tuple) else (key,)
    return select(x, keys, tuple(map(layouts.is_advanced, keys)))


def gather(x: Array, key: object) -> Array:
    """`x[key]`, where the key has a mask or an index array."""
    keys = key if isinstance(key, tuple) else (key,)
    if not fusions and all(map(_is_fixed, keys)):
        return _like_earlier(x, keys).read()
    selection = _select(x, key)
    if watching.is_recording():
        _refuse_view(keys, selection.shape)
    return IndexedAccess.of(selection).read()


def _is_fixed(item: object) -> bool:
    """Whether the form of this item of a key is all that decides the views that are taken."""
    if isinstance(item, Array) or type(item) is np.ndarray:
        return item.dtype.kind in "iu" and item.ndim > 0
    if type(item) is slice:
        return item.start is item.stop is item.step is None
    return item is None or item is ...


_accesses: dict[Hashable, tuple[list[Template], Shape, Shape, Shape, Places]] = {}


def _like_earlier(x: Array, keys: tuple[object, ...]) -> IndexedAccess:
    given = [item for item in keys if hasattr(item, "shape")]
    arrays = [x, *[as_index(x, item) for item in given]]
    key = *[own._form for own in arrays], *map(type, keys)
    if not (known := _accesses.get(key)):
        lined = iter(arrays[1:])
        first = IndexedAccess.of(
            _select(x, tuple([next(lined) if hasattr(k, "shape") else k for k in keys]))
        )
        templates = [own._template() for own in (first.source, *first.indices)]
        remember(
            _accesses, key, known := (templates, first.shape, first.axes, first.names, first.places)
        )
    templates, shape, axes, names, places = known
    for item, axis in zip(given, names, strict=True):
        check_early(x, item, axis)
    source, *indices = [
        v._seen(own, v._offset, True) for v, own in zip(arrays, templates, strict=True)
    ]
    return IndexedAccess(source, shape, indices, axes, names, places, True)


def _refuse_view(keys: tuple[object, ...], shape: tuple[int, ...]) -> None:
    """Outside a recording, 0-d indices would give a view, for which a copy cannot stand."""
    with watching.hidden():
        is_basic = not any(map(layouts.is_advanced, keys))
    if is_basic and (shape or any(item is ... for item in keys)):
        what = "take a view at an index that is in an array"
        watching.refuse_to_repeat(what, "index with `i[None]`, which gives a copy")


def scatter(x: Array, key: Any, value: object) -> None:
    """`x[key] = value`, where the key has a mask or an index array."""
    new = stored_as(value, x)
    if new.size == 1 and new.ndim <= 1 and not isinstance(key, tuple):
        key = as_index(x, key) if getattr(key, "dtype", None) == dtypes.bool_ else key
        if _is_mask(key):  # There is no need to find its elements, nor so to wait.
            require_fit(key, x, 0)
            mask = key[(..., *[None] * (x.ndim - key.ndim))]
            apply(where, [mask, new.reshape(()), x], x)
            return
    IndexedAccess.of(_select(x, key)).write(new)


__getattr__ = moved_from(__name__)
