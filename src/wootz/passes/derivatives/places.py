"""Where an access goes in its array, be it to one element or to a tile's.

A place serves for the array and for its shadow alike.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wootz.dtypes import int64
from wootz.ir import ops, tiles
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Op, Value, constant, literal
from wootz.ir.types import Space, Tile, Type, dtype_of, like, pointer_of, shape_of
from wootz.passes.derivatives.tile_algebra import coordinates


def _zero(pointer: Value, model: Type) -> Value:
    return constant(like(model, dtype_of(pointer_of(pointer.type).element)), 0)


@dataclass(frozen=True)
class Element:
    """`add` and `take` are told whether other threads may be using the same memory meanwhile.

    Their atomics have the attributes `sums` and `takes`, which tell them from the author's.
    """

    b: Builder
    index: Value

    def load(self, pointer: Value) -> Value:
        return self.b(ops.load, pointer, self.index)

    def store(self, pointer: Value, value: Value) -> None:
        self.b.effect(ops.store, pointer, self.index, value)

    def clear(self, pointer: Value) -> None:
        self.store(pointer, _zero(pointer, int64))

    def add(self, pointer: Value, value: Value, *, shared: bool) -> None:
        if shared:
            self.b(
                ops.atomic, pointer, self.index, value, type=value.type, operator="add", sums=True
            )
        else:
            self.store(pointer, self.b(ops.add, self.load(pointer), value))

    def take(self, pointer: Value, *, shared: bool) -> Value:
        """Read it and zero it. Of threads that stored one same value, only one gets anything."""
        zero = _zero(pointer, int64)
        if shared:
            swap = functools.partial(self.b, ops.atomic, operator="exchange", takes=True)
            return swap(pointer, self.index, zero, type=zero.type)
        old = self.load(pointer)
        self.clear(pointer)
        return old


@dataclass(frozen=True)
class Scattered:
    """The elements at `indices` where `inside` holds. Several may be the same."""

    b: Builder
    indices: Value
    inside: Value

    def load(self, pointer: Value) -> Value:
        return self.b(tiles.gather, pointer, self.indices, self.inside, self._zeros(pointer))

    def store(self, pointer: Value, value: Value, *, adds: bool = False) -> None:
        self.b.effect(tiles.scatter, pointer, self.indices, self.inside, value, adds=adds)

    def clear(self, pointer: Value) -> None:
        self.store(pointer, self._zeros(pointer))

    def add(self, pointer: Value, value: Value, *, shared: bool) -> None:
        self.store(pointer, value, adds=True)

    def take(self, pointer: Value, *, shared: bool) -> Value:
        return self.b(tiles.exchange, pointer, self.indices, self.inside, self._zeros(pointer))

    def _zeros(self, pointer: Value) -> Value:
        return _zero(pointer, self.indices.type)


@dataclass(frozen=True)
class TileWindow:
    """A tile of `shape` in a window."""

    b: Builder
    offset: Value
    extents: Sequence[tiles.Extent]
    shape: tuple[int, ...]

    def load(self, pointer: Value) -> Value:
        zero = _zero(pointer, int64)
        type = Tile(dtype_of(zero.type), self.shape)
        return self.b(tiles.load, *self._window(pointer), zero, type=type)

    def store(self, pointer: Value, value: Value, *, adds: bool = False) -> None:
        self.b.effect(tiles.store, *self._window(pointer), value, adds=adds)

    def clear(self, pointer: Value) -> None:
        self.store(pointer, _zero(pointer, Tile(int64, self.shape)))

    def add(self, pointer: Value, value: Value, *, shared: bool) -> None:
        if self._may_collide(pointer, shared):
            self.store(pointer, value, adds=True)
        else:
            self.store(pointer, self.b(ops.add, self.load(pointer), value))

    def take(self, pointer: Value, *, shared: bool) -> Value:
        if self._may_collide(pointer, shared):
            return Scattered(self.b, self.indices, self.inside).take(pointer, shared=True)
        old = self.load(pointer)
        self.clear(pointer)
        return old

    @property
    def indices(self) -> Value:
        b, whole = self.b, self._whole
        terms = (b(ops.mul, self._at(n), whole(e.stride)) for n, e in enumerate(self.extents))
        return functools.reduce(functools.partial(b, ops.add), terms, whole(self.offset))

    @property
    def inside(self) -> Value:
        b, whole = self.b, self._whole
        fits = (b(ops.within, self._at(n), whole(e.size)) for n, e in enumerate(self.extents))
        return functools.reduce(functools.partial(b, ops.and_), fits, whole(TRUE))

    def _at(self, axis: int) -> Value:
        start = self._whole(self.extents[axis].start)
        return self.b(ops.add, coordinates(self.b, self.shape, axis), start)

    def _whole(self, number: Value) -> Value:
        return tiles.broadcast_to(self.b, number, self.shape)

    def _window(self, pointer: Value) -> list[Value]:
        return tiles.Window(pointer, self.offset, tuple(self.extents)).operands

    def _may_collide(self, pointer: Value, shared: bool) -> bool:
        """A tile's accesses are in order with all the others of its own group."""
        pairs = zip(self.extents, self.shape, strict=True)
        repeats = any(literal(extent.stride) == 0 and length > 1 for extent, length in pairs)
        return repeats or (shared and pointer_of(pointer.type).space is Space.DEVICE)


Place: TypeAlias = Element | Scattered | TileWindow


def is_take(op: Op) -> bool:
    """Whether `op` is a shared `take`. Its rivals all stored one function of the same inputs, so
    unlike with other exchanges, no further derivative depends on which of them came first.
    """
    return op.kind is tiles.exchange or "takes" in op.attributes


def place_of(b: Builder, op: Op, operands: Sequence[Value]) -> Place:
    """That of an access, given what its operands now are."""
    if op.kind in (tiles.load, tiles.store):
        _, offset, extents = tiles.Window.of(operands)
        return TileWindow(b, offset, extents, shape_of((op.results or op.operands)[-1].type))
    return Scattered(b, *operands[1:3]) if op.kind in tiles.ACCESSES else Element(b, operands[1])


def packed(b: Builder, number: Value, type: Type) -> Place:
    """The place of the value with that `number`, in an array of values of one `type`."""
    shape, stride, extents = shape_of(type), 1, []
    for length in reversed(shape):
        extents.append(tiles.Extent(*(constant(int64, n) for n in (0, length, stride))))
        stride *= length
    return (
        TileWindow(b, b(ops.mul, number, stride), extents[::-1], shape)
        if shape
        else Element(b, number)
    )
