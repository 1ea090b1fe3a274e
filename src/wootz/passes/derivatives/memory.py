"""Shadows: the arrays that hold the derivatives of arrays, element for element."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from wootz.dtypes import DType, float32, int64, promote
from wootz.ir import ops, tiles
from wootz.ir.analyses import pointers
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Effect, Function, Geometry, Op, Region, Value, constant
from wootz.ir.types import Pointer, Space, Tile, Type, dtype_of, pointer_of
from wootz.passes.derivatives import places
from wootz.passes.derivatives.collectives import flat_thread
from wootz.passes.derivatives.places import Element, Place

ZERO, ONE = constant(int64, 0), constant(int64, 1)
ACCESSES = (*pointers.ACCESSES, *tiles.ACCESSES)
STORES = (ops.store, tiles.store, tiles.scatter)

_PIECE = 2048


@dataclass(frozen=True)
class Shadow:
    """If it is `shared`, several threads may use one element, `unless` that condition holds. Where
    `stores_apart` does, no two of them write one. Its element number `first` belongs to the array's
    number 0.
    """

    pointer: Value
    shared: bool
    first: Value = ZERO
    unless: Value = FALSE
    stores_apart: Value = FALSE

    def among_threads(
        self, b: Builder, unless: Value = FALSE, stores_apart: Value = FALSE
    ) -> Shadow:
        if self.shared:
            unless = b(ops.and_, unless, self.unless)
            stores_apart = b(ops.and_, stores_apart, self.stores_apart)
        return replace(self, shared=unless is not TRUE, unless=unless, stores_apart=stores_apart)

    def load(self, place: Place) -> Value:
        return self._moved(place).load(self.pointer)

    def store(self, place: Place, value: Value) -> None:
        self._moved(place).store(self.pointer, place.b.convert(value, element_of(self.pointer)))

    def add(self, place: Place, value: Value) -> None:
        b, add = place.b, self._moved(place).add
        update = functools.partial(add, self.pointer, b.convert(value, element_of(self.pointer)))
        when(b, self.unless, lambda: update(shared=False), lambda: update(shared=self.shared))

    def take(self, place: Place) -> Value:
        take = functools.partial(self._moved(place).take, self.pointer)
        arms = (lambda: [take(shared=False)]), (lambda: [take(shared=self.shared)])
        return place.b.if_(place.b(ops.or_, self.unless, self.stores_apart), *arms)[0]

    def _moved(self, place: Place) -> Place:
        if isinstance(place, Element) and self.first is not ZERO:
            return Element(place.b, place.b(ops.add, place.index, self.first))
        return place


class Column(NamedTuple):
    """Numbered slots for values of one `type`, which lie `stride` apart from `first` on."""

    pointer: Value
    type: Type
    first: Value = ZERO
    stride: Value = ONE

    def number(self, b: Builder, slot: Value) -> Value:
        return b(ops.add, b(ops.mul, slot, self.stride), self.first)

    def put(self, b: Builder, slot: Value, value: Value) -> None:
        places.packed(b, self.number(b, slot), self.type).store(self.pointer, value)

    def get(self, b: Builder, slot: Value) -> Value:
        return places.packed(b, self.number(b, slot), self.type).load(self.pointer)


def element_of(pointer: Value) -> DType:
    return dtype_of(pointer_of(pointer.type).element)


def space_of(pointer: Value) -> Space:
    return pointer_of(pointer.type).space


def shadow_type(pointer: Value) -> Pointer:
    """Sums of 16-bit floats lose too much, and have no atomics."""
    return Pointer(space_of(pointer), promote(element_of(pointer), float32))


def length_of(pointer: Value) -> int | None:
    """The number of elements in a local or group array."""
    is_allocated = pointer.op and pointer.op.kind is ops.allocate
    return pointer.op.attributes["count"] if pointer.op and is_allocated else None


def is_allocation(pointer: Value) -> bool:
    return pointer.op is not None and pointer.op.kind in (ops.allocate, ops.heap)


def local_array(b: Builder, dtype: DType, count: int, name: str) -> Value:
    pointer = b(ops.allocate, type=Pointer(Space.THREAD, dtype), count=count)
    pointer.name = name
    return pointer


def new_cursor(b: Builder) -> Value:
    cursor = local_array(b, int64, 1, "cursor")
    b.effect(ops.store, cursor, ZERO, ZERO)
    return cursor


def advance(b: Builder, cursor: Value, count: Value) -> Value:
    """Move a cursor on. Gives where it stood."""
    first = b(ops.load, cursor, ZERO)
    b.effect(ops.store, cursor, ZERO, b(ops.add, first, count))
    return first


def loops(region: Region) -> list[Op]:
    return [op for op in region.walk() if op.kind in (ops.loop, ops.for_)]


def each(b: Builder, count: int, do: Callable[[Value], None]) -> None:
    """Call `do` for each index below `count`."""

    def body(index: Value) -> list[Value]:
        do(index)
        return [TRUE]

    if count == 1:
        do(ZERO)
    else:
        b.for_([ZERO, constant(int64, count), ONE], [], body)


def when(b: Builder, condition: Value, *actions: Callable[[], None]) -> None:
    """A branch that gives nothing."""

    def arm(action: Callable[[], None]) -> list[Value]:
        action()
        return []

    b.if_(condition, *(functools.partial(arm, action) for action in actions))


def reads(operations: Iterable[Op]) -> Iterator[Value]:
    return (op.operands[0] for op in operations if is_read(op))


def arrays_read(function: Function) -> set[int]:
    """The positions of the parameters through which it may read."""
    origins = pointers.Origins(function)
    found = {array for pointer in reads(function.body.walk()) for array in origins[pointer]}
    return {position for position, p in enumerate(function.parameters) if p in found}


def writes(operations: Iterable[Op]) -> Iterator[Value]:
    return (op.operands[0] for op in operations if pointers.is_write(op))


def is_read(op: Op) -> bool:
    return op.kind in ACCESSES and bool(op.kind.effects & Effect.READS)


def overwrites(op: Op) -> bool:
    """Whether `op` is a plain store, of an element or a tile."""
    return op.kind in STORES and not op.attributes.get("adds")


def zeroed_shadow(b: Builder, array: Value, geometry: Geometry) -> Shadow:
    """A new shadow for a local or group array."""
    pointer = b(ops.allocate, type=shadow_type(array), count=length_of(array) or 0)
    pointer.name = f"d_{array.name}"
    clear(b, pointer, geometry)
    return Shadow(pointer, shared=space_of(array) is Space.GROUP)


def clear(b: Builder, array: Value, geometry: Geometry) -> None:
    """Zero a local or group array."""
    with between_barriers(b, [array]):  # In a loop, others may still use what the last turn left.
        each_piece(b, array, geometry, lambda _, place: place.clear(array))


def pieces_of(array: Value, geometry: Geometry) -> tuple[Type, int]:
    """The pieces in which a local or group array is copied, and how many fall to each thread."""
    length, threads = length_of(array) or 0, 1
    if space_of(array) is Space.GROUP and geometry.block_level:
        return Tile(element_of(array), (min(length, _PIECE),)), -(-length // _PIECE)
    if space_of(array) is Space.GROUP:
        threads = math.prod(geometry.group_shape)
    return element_of(array), -(-length // threads)


def each_piece(
    b: Builder, array: Value, geometry: Geometry, do: Callable[[Value, Place], None]
) -> None:
    """Call `do` with the number and the place of each of this thread's pieces of an array."""
    (type, count), length = pieces_of(array, geometry), constant(int64, length_of(array))

    def visit(number: Value) -> None:
        if isinstance(type, Tile):
            extent = tiles.Extent(b(ops.mul, number, _PIECE), length, ONE)
            do(number, places.TileWindow(b, ZERO, [extent], type.shape))
        elif space_of(array) is Space.GROUP:
            index = b(ops.mul, number, math.prod(geometry.group_shape))
            index = b(ops.add, index, flat_thread(b, geometry))
            when(b, b(ops.lt, index, length), lambda: do(number, Element(b, index)))
        else:
            do(number, Element(b, number))

    each(b, count, visit)


@contextlib.contextmanager
def between_barriers(b: Builder, arrays: Iterable[Value]) -> Iterator[None]:
    """Barriers, if any of `arrays` is the group's."""
    is_shared = any(space_of(array) is Space.GROUP for array in arrays)
    if is_shared:
        b.effect(ops.barrier)
    yield
    if is_shared:
        b.effect(ops.barrier)
