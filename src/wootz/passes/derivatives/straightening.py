"""Simplifies a short derived kernel, so that its accesses can be analysed and are few.

A reverse sweep takes an element of a shadow, clears it and adds to it again, each time in memory,
and a GPU stalls on a load that follows a store. Register promotion leaves one load of each element
and one store, and those stores come last, so that all the loads are in flight together.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of
from wootz.ir.analyses.pointers import ACCESSES
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import (
    Function,
    Geometry,
    Op,
    Region,
    Value,
    constant,
    defined_in,
    is_undefined,
    literal,
    undefined,
)
from wootz.ir.tiles import has_tiles
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import heap, memory, tapes
from wootz.passes.derivatives.activity import is_float
from wootz.passes.derivatives.checkpoints import most_steps
from wootz.passes.derivatives.copying import Copier

_MAX_COST = 4000
_MOST_ELEMENTS = 16


class FinalStore(NamedTuple):
    """What `promote` made of an element: `op` stores it if the thread `has_changed` it."""

    has_changed: Value
    op: Op


def is_solitary(function: Function, geometry: Geometry) -> bool:
    """Whether its threads have nothing to do with one another."""
    return not (geometry.cooperative or has_tiles(function) or function.body.has(ops.fence))


def can_straighten(function: Function, geometry: Geometry) -> bool:
    return is_solitary(function, geometry) and cost_of(function.body) <= _MAX_COST


def straighten(function: Function) -> Function:
    """Ensures: no loop of constant length, and each offset is computed where it is used."""
    return remove_dead_code(_Straightener().function(function))


def promote(
    function: Function, arrays: Iterable[Value], unwanted: Collection[Value] = ()
) -> Function:
    """Keep in registers the few elements that a thread stores of each of `arrays`, where it can.

    Requires: no other pointer, and no other thread, reaches what one thread stores. Ensures: those
    elements are loaded only as they were at first, and then stored at the end, unless `unwanted`.
    """
    if not (accesses := [op for array in arrays for op in _elements(function, array)]):
        return function
    promoter = _Promoter(function, accesses)
    promoted, b = promoter.function(function), promoter.b
    for (array, offset), (has_changed, value) in promoter.held.items():
        store = functools.partial(b.effect, ops.store, array, offset, value, final=True)
        memory.when(b, FALSE if array in unwanted else has_changed, store)
    return remove_dead_code(promoted)


def final_stores(function: Function) -> dict[Op, FinalStore]:
    """By the operation of the body that is or holds each."""
    found = {}
    for op in function.body.ops:
        has_changed, inner = (op.operands[0], op.regions[0].ops) if op.regions else (TRUE, [op])
        if len(inner) == 1 and "final" in inner[0].attributes:
            found[op] = FinalStore(has_changed, inner[0])
    return found


class _Straightener(Copier):
    """Unrolls the loops of constant length, and computes each offset where it is used."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in ACCESSES:
            array, offset, *rest = op.operands
            return self.copy(op, [self[array], self.rematerialised(offset), *self.all(rest)])
        if not tapes.is_counted(op) or most_steps(op) is None:
            return super().rewrite(op)
        operands = self.all(op.operands)
        carried = operands[3:]
        for number in range(*map(literal, operands[:3])):
            _, *carried = self.region(op.regions[0], [constant(operands[0].type, number), *carried])
        return carried

    def rematerialised(self, offset: Value) -> Value:
        """The reverse of a branch gets its offsets from the first run's, which hides their form."""
        hidden: set[Value] = set()

        @functools.cache
        def again(value: Value) -> Value | None:
            op, found = value.op, None
            if op and op.kind is ops.if_ and any(map(is_undefined, arms := ops.arms(value))):
                hidden.update(*map(defined_in, op.regions))
                found = again(arms[is_undefined(arms[0])])
            elif op and op.kind.elementwise and not is_float(value):
                operands = [new for old in op.operands if (new := again(old))]
                if len(operands) == len(op.operands):
                    found = self.b(op.kind, *operands, type=value.type, **op.attributes)
            return found or (None if value in hidden else self[value])

        return again(offset) or self[offset]


def _elements(function: Function, array: Value) -> list[Op]:
    """All the accesses to `array`, if they are outside loops, and reach a few elements that the
    thread knows from the start; and else none.
    """
    body = function.body
    own = [op for op in body.walk() if array in op.operands and op.kind is not ops.assume]
    kinds = {op.kind for op in own}
    is_passed = any(array in region.results for region in body.nested())
    if is_passed or ops.store not in kinds or not kinds <= {ops.load, ops.store}:
        return []
    repeated = {op for loop in memory.loops(body) for op in loop.regions[0].walk()}
    offsets = _offsets(Builder(Region()), body, own)
    return own if 0 < len({*offsets}) <= _MOST_ELEMENTS and repeated.isdisjoint(own) else []


def _offsets(b: Builder, body: Region, accesses: Sequence[Op]) -> list[Value]:
    """Theirs, computed from the parameters alone; or none."""
    offsets = [op.operands[1] for op in accesses]
    return heap.early(b, body, offsets, given=body.arguments) or []


def _are_apart(b: Builder, *offsets: Value) -> Value:
    """Range analysis answers this for the elements of one row."""
    if len({*map(_base, offsets)}) == 1:
        return FALSE if offsets[0] is offsets[1] else TRUE
    return b(ops.specialise_on, b(ops.or_, b(ops.lt, *offsets), b(ops.lt, *offsets[::-1])))


def _base(offset: Value) -> Value | None:
    base, step = offset.made_by(ops.add) or (None, offset)
    return offset if literal(step) is None else base


_Place: TypeAlias = tuple[Value, Value]
"""An array and an offset."""


class _Promoter(Copier):
    """`held` has, for each place, whether the thread has stored to it, and what."""

    def __init__(self, function: Function, accesses: Sequence[Op]) -> None:
        super().__init__()
        self.body, self.accesses = function.body, accesses
        self.offsets: list[Value] = []
        self.places: dict[Op, _Place] = {}
        self.held: dict[_Place, tuple[Value, Value]] = {}

    def run(self, operations: Iterable[Op]) -> None:
        if operations is self.body.ops:
            facts = [op for op in operations if op.kind is ops.assume]
            super().run(facts)
            operations = [op for op in operations if op.kind is not ops.assume]
            self.offsets = _offsets(self.b, self.body, self.accesses)
            for op, offset in zip(self.accesses, self.offsets, strict=True):
                self.places[op] = op.operands[0], offset
                self.held[self.places[op]] = FALSE, undefined(memory.element_of(op.operands[0]))
        super().run(operations)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.if_:
            return self.branch(op)
        if not (place := self.places.get(op)):
            return super().rewrite(op)
        if op.kind is ops.store:
            for other in [other for other in self.held if other[0] is place[0]]:
                is_apart = _are_apart(b, *sorted((other[1], place[1]), key=self.offsets.index))
                pairs = zip(self.held[other], (TRUE, self[op.operands[2]]), strict=True)
                has_changed, value = (b(ops.select, is_apart, *pair) for pair in pairs)
                self.held[other] = has_changed, value
            return []
        has_changed, value = self.held[place]
        return b.if_(has_changed, lambda: [value], lambda: [b(ops.load, *place)])

    def branch(self, op: Op) -> Sequence[Value]:
        before, count = self.held, len(op.results)

        def arm(region: Region) -> list[Value]:
            self.held = dict(before)
            return [*self.region(region), *itertools.chain(*self.held.values())]

        found = self.b.if_(self[op.operands[0]], *(functools.partial(arm, r) for r in op.regions))
        states = zip(found[count::2], found[count + 1 :: 2], strict=True)
        self.held = dict(zip(before, states, strict=True))
        return found[:count]
