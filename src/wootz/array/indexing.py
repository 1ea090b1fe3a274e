"""Indexing by masks and index arrays: gathers and scatters.

A selection is a view, and an index array for some of its axes. Each thread finds its element in
the flat memory of the view, from an `Iota` over the other axes and its entry of each index array.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from wootz import dtypes
from wootz.array import layouts
from wootz.array.copying import stored_as
from wootz.array.core import Array, allocate
from wootz.array.creation import asarray, plain
from wootz.array.engine.operands import Ref
from wootz.array.layouts import Iota, StridedLayout
from wootz.array.mapping import apply
from wootz.language import atomic
from wootz.language.elementwise import minimum, where
from wootz.language.tracing import primitive
from wootz.numpy.axes import broadcast_shapes
from wootz.numpy.indexing import Selection, require_fit, select
from wootz.places import moved_from
from wootz.runtime import view, watching
from wootz.runtime.threads import threads

__all__ = ["gather", "scatter"]

_LAST_INDEX = dtypes.int64.limits[1]


class IndexedAccess(NamedTuple):
    """A `Selection` whose `indices` pick along `axes`. `places` has the other axes."""

    source: Array
    shape: tuple[int, ...]
    indices: Sequence[Array]
    axes: Sequence[int]
    names: Sequence[int]
    places: dict[int, int]
    may_repeat: bool

    @staticmethod
    def of(selection: Selection) -> IndexedAccess:
        source, shape, places, indices, names, may_repeat = selection
        axes = [axis for axis, place in enumerate(places) if place is None]
        others = {axis: place for axis, place in enumerate(places) if place is not None}
        arrays = cast(Sequence[Array], indices)
        return IndexedAccess(cast(Array, source), shape, arrays, axes, names, others, may_repeat)

    def operands(self, part: Array) -> list[Any]:
        """What `_address` needs for `part`, which has the shape of `source`; its memory first."""
        size, strides = part.itemsize, [0] * len(self.shape)
        low, high = view.extent(part.shape, part.strides, size)
        flat = part._viewed(StridedLayout(part._offset + low, ((high - low) // size,), (size,)))
        for axis, place in self.places.items():
            strides[place] = part.strides[axis] // size * (part.shape[axis] > 1)
        steps = [part.strides[axis] // size for axis in self.axes]
        return [Ref(flat), Iota(self.shape, tuple(strides)), -low // size, *self.picks(steps)]

    def picks(self, steps: Sequence[int]) -> list[Any]:
        sizes = [self.source.shape[axis] for axis in self.axes]
        return [tuple(zip(self.names, sizes, steps, strict=True)), *self.indices]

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
        is_contested = self.may_repeat and any(size > 1 and step for size, step in steps)
        # One worker stores in order, and sooner than all could agree. A replay would use them all.
        in_order = is_contested and source.device.is_host and not watching.watchers
        is_last = safe.last_writers() if is_contested and value.size and not in_order else True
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
        operands = [latest, turn, *self.picks(view.row_major(sizes, 1))]
        apply(_clear, operands)
        apply(_bid, operands)
        is_last: Array = apply(_has_won, operands)
        return is_last

    def _raise_early(self) -> None:
        """A CPU has finished, so a bad index need not wait for the next read."""
        if self.source.device.is_host and self.may_repeat and not watching.is_recording():
            self.source.device.synchronize_implicitly()


def _address(axes: Any, indices: Any) -> Any:
    at = 0
    for (axis, size, step), given in zip(axes, indices, strict=True):
        index = int(minimum(given, _LAST_INDEX) if given.dtype == dtypes.uint64 else given)
        if not -size <= index < size:
            raise IndexError(f"index {given} is out of bounds for axis {axis} with size {size}")
        at += where(index < 0, index + size, index) * step
    return at


def _load(flat: Any, along: Any, start: Any, axes: Any, *indices: Any) -> Any:
    return flat[start + _address(axes, indices) + along]


def _store(
    is_last: Any, value: Any, flat: Any, along: Any, start: Any, axes: Any, *indices: Any
) -> None:
    if is_last:
        flat[start + _address(axes, indices) + along] = value


def _add(value: Any, flat: Any, along: Any, start: Any, axes: Any, *indices: Any) -> None:
    atomic.add(flat, start + _address(axes, indices) + along, value)


def _clear(latest: Any, turn: Any, axes: Any, *indices: Any) -> None:
    latest[_address(axes, indices)] = 0


def _bid(latest: Any, turn: Any, axes: Any, *indices: Any) -> None:
    atomic.max(latest, _address(axes, indices), latest.dtype(turn))


def _has_won(latest: Any, turn: Any, axes: Any, *indices: Any) -> Any:
    return latest[_address(axes, indices)] == turn


def as_index(x: Array, item: Any) -> Array:
    """A mask or index array on the device of `x`."""
    if isinstance(item, Array):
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
    if isinstance(item, Sequence | np.ndarray) and np.size(item):
        for index in (np.min(item), np.max(item)):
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
    selection = _select(x, key)
    if watching.is_recording():
        _refuse_view(key if isinstance(key, tuple) else (key,), selection.shape)
    return IndexedAccess.of(selection).read()


def _refuse_view(keys: tuple[Any, ...], shape: tuple[int, ...]) -> None:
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
