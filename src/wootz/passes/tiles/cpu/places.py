"""Where a tile's elements lie. Axes of length 1 play no part, so positions leave them out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import DType, bool_, int64, uint8
from wootz.integers import round_up
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Value, constant
from wootz.ir.types import (
    CACHE_LINE,
    Lanes,
    Pointer,
    Space,
    Type,
    dtype_of,
    like,
    pointer_of,
    shape_of,
)

Position: TypeAlias = Sequence[Value]
LazyTile: TypeAlias = Callable[[Builder, Position], Value]
"""Writes scalar code for a tile's element."""


def number(value: int) -> Value:
    return constant(int64, value)


def long_axes(type: Type) -> list[int]:
    return [axis for axis, size in enumerate(shape_of(type)) if size > 1]


def lengths(type: Type) -> tuple[int, ...]:
    return tuple(size for size in shape_of(type) if size > 1)


def row_major(shape: Sequence[int]) -> tuple[Value, ...]:
    return tuple(number(math.prod(shape[axis + 1 :])) for axis in range(len(shape)))


class Place(NamedTuple):
    """The element at a position is at `offset + sum(position * strides)`."""

    pointer: Value
    offset: Value
    strides: tuple[Value, ...]

    @property
    def dtype(self) -> DType:
        return dtype_of(pointer_of(self.pointer.type).element)

    def locate(self, b: Builder, at: Position) -> Value:
        index = self.offset
        for coordinate, stride in zip(at, self.strides, strict=True):
            index = b(ops.add, index, b(ops.mul, coordinate, stride))
        return index

    def read(self, b: Builder, at: Position) -> Value:
        return b(ops.load, self.pointer, self.locate(b, at))

    def write(self, b: Builder, at: Position, value: Value) -> None:
        b.effect(ops.store, self.pointer, self.locate(b, at), value)

    def read_lanes(self, b: Builder, at: Position, width: int) -> Value:
        """The element at `at`, and those that follow it in memory."""
        type = Lanes(self.dtype, width)
        return b(ops.load_lanes, self.pointer, self.locate(b, at), _all_on(type), type=type)

    def write_lanes(self, b: Builder, at: Position, value: Value) -> None:
        b.effect(ops.store_lanes, self.pointer, self.locate(b, at), _all_on(value.type), value)

    def or_else(self, b: Builder, condition: Value, other: Place) -> Place:
        """This place if `condition` holds at run time, and otherwise `other`."""
        pairs = zip(
            (self.pointer, self.offset, *self.strides),
            (other.pointer, other.offset, *other.strides),
            strict=True,
        )
        pointer, offset, *strides = (b(ops.select, condition, *pair) for pair in pairs)
        return Place(pointer, offset, tuple(strides))


def _all_on(type: Type) -> Value:
    return constant(like(type, bool_), True)


class Slot(NamedTuple):
    """A row-major tile in the `span` of the scratch's bytes."""

    place: Place
    span: range

    def overlaps(self, other: Slot) -> bool:
        return self.span.start < other.span.stop and other.span.start < self.span.stop


class Scratch:
    """One block of memory for all tiles, which grows as slots are asked for."""

    def __init__(self, b: Builder) -> None:
        self.block = b.append(ops.scratch, [], [Pointer(Space.DEVICE, uint8)], {"count": 0})
        self.pointers: dict[tuple[DType, int], Value] = {}
        self.entry = b.region

    def take(self, dtype: DType, shape: Sequence[int], busy: Iterable[Slot]) -> Slot:
        """The lowest slot that starts a cache line and overlaps none that is `busy`."""
        size, start = round_up(math.prod(shape) * dtype.itemsize, CACHE_LINE), 0
        for span in sorted((slot.span for slot in busy), key=lambda span: span.start):
            if span.start < start + size:
                start = max(start, span.stop)
        self.block.attributes["count"] = max(self.block.attributes["count"], start + size)
        place = Place(self.pointer(dtype, start), number(0), row_major(shape))
        return Slot(place, range(start, start + size))

    def pointer(self, dtype: DType, offset: int) -> Value:
        """It is made at the kernel's entry, since a slot may outlast the region that took it."""
        if (dtype, offset) not in self.pointers:
            alias = Op(
                ops.alias, self.block.results, [Pointer(Space.DEVICE, dtype)], {"offset": offset}
            )
            self.entry.ops.insert(self.entry.ops.index(self.block) + 1, alias)
            self.pointers[dtype, offset] = alias.result
        return self.pointers[dtype, offset]
