"""Software pipelining of a scatter: updates wait in a ring while their lines are fetched.

An update that misses the cache holds up the lanes behind it, and taking each lane out of a vector
costs as much as the update. Vectors that are stored whole, and read back by element a few turns
later, avoid both. That is sound where nothing reads the array meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from wootz.dtypes import bool_, int64
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Value, constant
from wootz.ir.types import Lanes, Pointer, Space, dtype_of, pointer_of

_DEPTH = 8
"""Vectors in the ring: enough to cover the latency of main memory. A power of two."""
_ZERO = constant(int64, 0)


class UpdateQueue:
    """`update` combines a value into the element at an index of `array`. Elements are fetched ahead
    only if the array `is_large`.
    """

    def __init__(
        self,
        b: Builder,
        array: Value,
        types: Sequence[Lanes],
        is_large: Value,
        update: Callable[[Value, Value], object],
    ) -> None:
        self.b, self.array, self.is_large, self.update = b, array, is_large, update
        self.width = types[0].width
        self.rings = [
            b(ops.allocate, type=Pointer(Space.THREAD, lanes.element), count=_DEPTH * self.width)
            for lanes in types
        ]
        self.pushed = b(ops.allocate, type=Pointer(Space.THREAD, int64), count=1)
        b.effect(ops.store, self.pushed, _ZERO, _ZERO)

    def push(self, indices: Value, values: Value) -> Sequence[Value]:
        """Take the updates of all lanes, in the place of the oldest, which are made."""
        b = self.b
        turn = b(ops.load, self.pushed, _ZERO)

        def make_room() -> Sequence[Value]:
            b.if_(self.is_large, lambda: self._fetch(b(ops.sub, turn, 1)))
            return self._apply(turn)

        b.if_(b(ops.likely, b(ops.le, _DEPTH, turn)), make_room)
        everyone = constant(Lanes(bool_, self.width), True)
        for slot, vector in zip(self._slots(turn), (indices, values), strict=True):
            b.effect(ops.store_lanes, slot, _ZERO, everyone, vector)
        b.effect(ops.store, self.pushed, _ZERO, b(ops.add, turn, 1))
        return ()

    def drain(self) -> None:
        b = self.b
        turns = b(ops.load, self.pushed, _ZERO)
        b.count(b(ops.maximum, b(ops.sub, turns, _DEPTH), 0), turns, 1, self._apply)

    def _slots(self, turn: Value) -> list[Value]:
        """Where the indices and the values of a turn lie."""
        b, slots = self.b, []
        for ring in self.rings:
            size = self.width * dtype_of(pointer_of(ring.type).element).itemsize
            start = b(ops.mul, b(ops.and_, turn, _DEPTH - 1), size)
            slots.append(b(ops.alias, ring, start, type=ring.type, offset=0))
        return slots

    def _lanes(self, slot: Value) -> Iterator[Value]:
        return (self.b(ops.load, slot, constant(int64, lane)) for lane in range(self.width))

    def _fetch(self, turn: Value) -> Sequence[Value]:
        for index in self._lanes(self._slots(turn)[0]):
            self.b.effect(ops.prefetch, self.array, index, level=1)
        return ()

    def _apply(self, turn: Value) -> Sequence[Value]:
        for index, value in zip(*map(self._lanes, self._slots(turn)), strict=True):
            self.update(index, value)
        return ()
