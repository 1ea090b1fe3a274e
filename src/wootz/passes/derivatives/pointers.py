"""Makes every access name its array.

A pointer that is chosen at run time, as when two buffers swap roles, becomes the number of its
origin, and each access through it a branch on that. A number can be saved in a checkpoint, and an
origin has one shadow. The arrays that one inner `heap` makes lie side by side in a pool, and the
number of each also says where it starts. Where it can, that is a slot that no live pointer names,
so a loop that makes an array in each step needs only a ring of a few.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import int32, int64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant, is_undefined, literal, undefined
from wootz.ir.types import Pointer, Space, pointer_of
from wootz.passes.derivatives import heap, memory
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.memory import ACCESSES, ZERO

SOURCES = (ops.allocate, ops.table)

_ORIGIN_BITS = 20
_SLOT_ALIGNMENT = 64


class Ring(NamedTuple):
    """The places in a pool where an array may start. `lengths` has each one's at that place."""

    starts: Sequence[Value]
    lengths: Value


def name_arrays(b: Builder, body: Region, site: int) -> tuple[Region, dict[Value, Ring]]:
    """Ensures: no `heap` in a branch or loop, and no access through what one or a `select` gives.

    Also gives the pools that are rings. A pool that overflows faults at `site`.
    """
    body = heap.hoist_arrays(b, body)
    chooses = (op for op in body.walk() if op.kind not in (*SOURCES, ops.heap))
    is_plain = not any(isinstance(v.type, Pointer) for op in chooses for v in op.results)
    if is_plain and not heap.inner_arrays(body):
        return body, {}
    namer = _Namer(b, body, site)
    return namer.apart(body), namer.rings


def start_in_pool(index: Value) -> Value:
    """Where the array starts that an index on a pool is into, or zero if that is not plain."""
    first, _ = index.made_by(ops.add) or (index, None)
    shifted = first.made_by(ops.shr)
    return first if shifted and literal(shifted[1]) == _ORIGIN_BITS else ZERO


class _Pool(NamedTuple):
    """`lengths` has each array's at the place where it starts."""

    cursor: Value
    lengths: Value


class _Namer(Copier):
    def __init__(self, b: Builder, body: Region, site: int) -> None:
        super().__init__(b)
        self.body = body
        self.site = site
        self.origins = Origins(Function("", body))
        self.pooled = heap.inner_arrays(body)
        self.type = int64 if self.pooled else int32
        self.numbers: dict[Value, Value] = {}
        self.arrays: dict[Value, Value] = {}
        self.pools: dict[Value, _Pool] = {}
        self.rings: dict[Value, Ring] = {}

    def numbered(self, values: Sequence[Value]) -> list[Value]:
        return [self.number(v) if isinstance(v.type, Pointer) else v for v in values]

    def number(self, pointer: Value) -> Value:
        if is_undefined(pointer):
            return constant(self.type, -1) if self.pooled else undefined(self.type)
        return self.numbers.setdefault(pointer, constant(self.type, len(self.numbers)))

    def candidates(self, pointer: Value) -> list[Value]:
        return [self.arrays.get(origin) or self[origin] for origin in self.origins[pointer]]

    def is_in(self, chosen: Value, array: Value) -> Value:
        (number,) = self.numbered([chosen])
        origin = self.b(ops.and_, number, (1 << _ORIGIN_BITS) - 1) if self.pooled else number
        return self.b(ops.eq, origin, self.number(array))

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        if region is not self.body:
            return self.numbered(super().region(region, arguments))
        b = self.b
        for op in region.walk():
            b.span = op.span
            if op in self.pooled:
                pool = self.arrays[op.result] = heap.new_pool(
                    b, pointer_of(op.result.type), self.site
                )
                lengths = heap.new_pool(b, Pointer(Space.DEVICE, int64), self.site)
                self.pools[pool] = _Pool(memory.new_cursor(b), lengths)
        # An array that leaves the branch that made it must be in scope.
        for op in self.sources():
            b.span = op.span
            self.bind(op.results, self.copy(op, []))
        super().region(region, arguments)
        pointers = dict.fromkeys(v for v in region.results if isinstance(v.type, Pointer))
        chosen = {pointer: self.chosen(pointer) for pointer in pointers}
        return [chosen.get(value) or self[value] for value in region.results]

    def sources(self) -> list[Op]:
        """Those that a pointer is chosen from."""
        everything = list(self.body.walk())
        results = (v for op in everything if op.kind not in SOURCES for v in op.results)
        passed = {p for v in results if isinstance(v.type, Pointer) for p in self.origins[v]}
        return [op for op in everything if op.kind in SOURCES and op.result in passed]

    def chosen(self, pointer: Value) -> Value:
        """The pointer itself again, for the code around."""
        found = undefined(pointer.type)
        for array in self.candidates(pointer):
            is_it = self.is_in(self[pointer], array)
            whole = self.copied_out(array, self[pointer], is_it) if array in self.pools else array
            found = self.b(ops.select, is_it, whole, found)
        return found

    def copied_out(self, pool: Value, chosen: Value, is_there: Value) -> Value:
        b, first = self.b, self.b(ops.shr, chosen, _ORIGIN_BITS)
        lengths = self.pools[pool].lengths
        (length,) = b.if_(is_there, lambda: [b(ops.load, lengths, first)], lambda: [ZERO])
        copy = heap.new_array(b, pointer_of(pool.type), length, self.site)

        def move(index: Value) -> list[Value]:
            b.effect(ops.store, copy, index, b(ops.load, pool, b(ops.add, first, index)))
            return []

        heap.parallel(b, length, [], move)
        return copy

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, self.all(op.operands)
        if op.kind in SOURCES and op.result in self.values:
            return self.all(op.results)
        if op in self.pooled:
            cursor, lengths = self.pools[pool := self.arrays[op.result]]
            if op.attributes.get("zeroed") or op in heap.read_by_rules(self.body):
                count = b(ops.maximum, operands[0], 1)
                first = heap.take_from_pool(b, pool, cursor, count, self.site)
            else:
                first = self.free_slot(op, pool, operands[0])
            b.effect(ops.store, lengths, first, operands[0])
            return [self.number_at(pool, first)]
        if op.kind in (*ACCESSES, ops.address, ops.lend):
            return self.access(op, self.candidates(op.operands[0]), *operands)
        if op.kind is derivatives.custom:
            return self.custom(op, operands)
        if op.kind is ops.select:
            return [b(ops.select, *self.numbered(operands))]
        return self.copy(op, self.numbered(operands) if op.regions else operands)

    def number_at(self, pool: Value, first: Value) -> Value:
        return self.b(ops.or_, self.b(ops.shl, first, _ORIGIN_BITS), self.number(pool))

    def free_slot(self, op: Op, pool: Value, count: Value) -> Value:
        """Only the loops around `op` can carry to it an array that it made before."""
        b = self.b
        around = (loop for loop in memory.loops(self.body) if op in loop.regions[0].walk())
        carried = (v for loop in around for v in loop.regions[0].arguments)
        live = [self[v] for v in carried if op.result in self.origins[v]]
        room = heap.pool_length() // (len(live) + 1) // _SLOT_ALIGNMENT * _SLOT_ALIGNMENT
        heap.check_room(b, pool, b(ops.le, count, room), self.site)
        starts = [constant(int64, slot * room) for slot in range(len(live) + 1)]
        self.rings[pool], first = Ring(starts, self.pools[pool].lengths), starts[-1]
        for start in reversed(starts[:-1]):
            is_free = b.all(b(ops.ne, number, self.number_at(pool, start)) for number in live)
            first = b(ops.select, is_free, start, first)
        return first

    def access(self, op: Op, arrays: list[Value], chosen: Value, *rest: Value) -> Sequence[Value]:
        first, *others = arrays
        if not others:
            return self.within(op, first, chosen, *rest)
        return self.b.if_(
            self.is_in(chosen, first),
            lambda: self.within(op, first, chosen, *rest),
            lambda: self.access(op, others, chosen, *rest),
        )

    def custom(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        """A rule that reads a chosen array is stated once for each that it may be."""
        numbers = (k for k, old in enumerate(op.operands) if old.type != operands[k].type)
        if (k := next(numbers, None)) is None:
            return self.copy(op, operands)

        def among(first: Value, *others: Value) -> Sequence[Value]:
            named = [*operands[:k], first, *operands[k + 1 :]]
            if first in self.pools and op.operands[k] in (
                a.pointer for a in derivatives.arrays_of(op)
            ):
                named[k + 1] = self.b(ops.shr, operands[k], _ORIGIN_BITS)
            stated = functools.partial(self.custom, op, named)
            if not others:
                return stated()
            return self.b.if_(self.is_in(operands[k], first), stated, lambda: among(*others))

        return among(*self.candidates(op.operands[k]))

    def within(self, op: Op, array: Value, chosen: Value, *rest: Value) -> Sequence[Value]:
        if array not in self.pools:
            return self.copy(op, [array, *rest])
        b, first = self.b, self.b(ops.shr, chosen, _ORIGIN_BITS)
        if op.kind is ops.address:
            skipped = b(ops.mul, first, memory.element_of(array).itemsize)
            return [b(ops.add, b(ops.address, array), skipped)]
        return self.copy(op, [array, b(ops.add, first, rest[0]), *rest[1:]])
