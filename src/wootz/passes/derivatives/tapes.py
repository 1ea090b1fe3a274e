"""Finds the reads that a replay cannot make again, and gives each a tape.

A replay leaves out what others can see, and so cannot rely on memory that has changed since. What
a loop reads from such memory is written to a tape as the loop runs, and read from there in replays.
A tape grows with its loop, so it is the last resort: local arrays are part of a loop's checkpoints,
as are group arrays where the group runs the loop together, and `scalar_promotion.py` puts single
elements in local arrays.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, Region, Value, constant, literal
from wootz.ir.types import Pointer, Space, Tile, dtype_of, shape_of
from wootz.passes.derivatives import heap, memory
from wootz.passes.derivatives.checkpoints import most_steps
from wootz.passes.derivatives.copying import inserted_before
from wootz.passes.derivatives.memory import ONE, ZERO, Column
from wootz.passes.derivatives.primal import Primal, Segments
from wootz.passes.derivatives.requirements import Workspace
from wootz.passes.host import marker

_MOST_UNMEASURED = 4096
_MOST_LOCAL = 128


class Read(NamedTuple):
    """The replays of the loops `around` cannot repeat `op`. Those of `repeating` run it anew."""

    op: Op
    around: Sequence[Op]
    repeating: Sequence[Op]


class LoopTape(NamedTuple):
    """An entry's slot follows from the steps that made it, which may then run in any order.

    `extents` has the most steps of the innermost loops, whose entries begin at `start`. Those two
    may be values of the primal. Where the launch has guessed its size, `check` tests a slot.
    """

    column: Column
    extents: Mapping[Op, Value]
    start: Value = ZERO
    check: Callable[[Value], None] | None = None


TapeMaker: TypeAlias = Callable[[Builder, Primal, Read], LoopTape]


def unrepeatable(primal: Primal) -> Iterator[Read]:
    used, order = set(primal.body.uses()), list(primal.body.walk())
    is_fenced = any(op.kind is ops.fence for op in order)

    def is_overwritten(op: Op, loop: Op, scope: Region) -> bool:
        """Another thread's write would follow a barrier, and so also stand later in the text."""
        within = list(scope.walk())
        later = within if is_fenced else within[within.index(loop) :]
        return op.operands[0] in primal.changed_later or primal.writes_to(op.operands[0], later)

    def needs_tape(op: Op, loops: list[Op]) -> list[Op]:
        array = op.operands[0]
        if op.kind.effects & Effect.WRITES:
            return loops
        if primal.is_own(array) or not primal.is_written(array):
            return []
        if array not in primal.kept_by_group:
            return loops if is_overwritten(op, loops[0], primal.body) else []
        together = list(filter(primal.is_run_together, loops))
        alone, scope = loops[len(together) :], together[-1].regions[0] if together else primal.body
        if not (alone and is_overwritten(op, alone[0], scope)):
            return []
        return alone if is_short(alone) else loops

    def within(region: Region, loops: list[Op]) -> Iterator[Read]:
        for op in region.ops:
            for inner in op.regions:
                yield from within(inner, _inside(primal, op, loops))
            is_read = memory.is_read(op) and not used.isdisjoint(op.results)
            if loops and is_read and (around := needs_tape(op, loops)):
                once = primal.read_once.get(op)
                yield Read(op, around, around[: around.index(once)] if once in around else around)

    return within(primal.body, [])


def _inside(primal: Primal, op: Op, loops: list[Op]) -> list[Op]:
    """The loops whose replays need tapes within `op`, which is within `loops`."""
    return loops if op.kind is ops.if_ or op in primal.segments else [*loops, op]


def combinations(primal: Primal, reads: Sequence[Read]) -> Iterator[Read]:
    """The values whose one tape can take the place of those of several `reads`.

    They are the choices among arrays, and the sums that a product needs and whose terms nothing but
    a sum uses, as in a stencil. Pruning drops whichever tapes are not read in the end.
    """
    bent = {v for op in primal.body.walk() if not _is_linear(op) for v in op.operands}
    loads = (read for read in reads if read.op.kind is ops.load and read.repeating == read.around)
    loops = {read.op.result: read.around for read in loads}
    terms = {value: {value} for value in loops}

    def within(region: Region, around: list[Op]) -> Iterator[Read]:
        for op in region.ops:
            for inner in op.regions:
                yield from within(inner, _inside(primal, op, around))
            if op.kind is ops.if_ and len(op.results) == 1 and op.effects == Effect.READS:
                if any(loops.get(arm) == around for arm in ops.arms(op.result)):
                    loops[op.result], terms[op.result] = around, {op.result}
                    yield Read(op, around, around)
            elif op.results and _is_linear(op):
                parts = [v for v in op.operands if v not in bent and loops.get(v) == around]
                if found := set[Value]().union(*(terms[part] for part in parts)):
                    loops[op.result], terms[op.result] = around, found
                if len(found) > 1 and op.result in bent:
                    yield Read(op, around, around)

    return within(primal.body, [])


def _is_linear(op: Op) -> bool:
    """Whether its reverse needs the values of none of its operands that vary."""
    is_scaling = op.kind is ops.mul and literal(op.operands[1]) is not None
    return is_scaling or op.kind in (ops.add, ops.sub, ops.neg, ops.store)


def known_extents(loops: Sequence[Op]) -> tuple[dict[Op, Value], int] | tuple[None, None]:
    """The most steps of each loop and their product, if all are known and that is small.

    A long range is often left early, so it is better measured.
    """
    steps = {loop: count for loop in loops if (count := most_steps(loop)) is not None}
    entries = math.prod(steps.values())
    if len(steps) < len(loops) or entries > _MOST_UNMEASURED:
        return None, None
    return {loop: constant(int64, count) for loop, count in steps.items()}, entries


def is_short(loops: Sequence[Op]) -> bool:
    """Whether a thread's own memory is the place to tape what these loops read."""
    entries = known_extents(loops)[1]
    return entries is not None and entries <= _MOST_LOCAL and not any(map(marker, loops))


def own_tape(b: Builder, primal: Primal, read: Read) -> LoopTape:
    """A tape for a function: on the heap, or in a kernel a local array if its length is known."""
    type, (extents, entries) = read.op.result.type, known_extents(read.repeating)
    if not (primal.geometry.rank or is_short(read.repeating)):
        return _on_heap(b, primal, read)
    if extents is None or entries is None:
        return _growing(b, primal, read)
    return LoopTape(primal.requirements.column(b, type, max(entries, 1), "tape"), extents)


def counted(b: Builder, primal: Primal, op: Op) -> Value:
    """Make the primal count the runs of `op`. Gives the number of those before."""
    cursor = memory.new_cursor(b)
    with inserted_before(primal.body, op) as inner:
        return memory.advance(inner, cursor, ONE)


def _growing(b: Builder, primal: Primal, read: Read) -> LoopTape:
    """The launch guesses how much room this takes, and starts afresh if that was too little."""
    requirements, type = primal.requirements, read.op.result.type
    by_group = isinstance(type, Tile) or primal.geometry.block_level
    size = Workspace(math.prod(shape_of(type)), by_group, grows=True)
    pointer = requirements.workspace(dtype_of(type), size, "tape")
    column = Column(pointer, type, *requirements.flat_position(b, of_group=by_group))

    def check(slot: Value) -> None:
        b.effect(ops.check, b(ops.lt, slot, requirements.capacity), site=requirements.site)

    return LoopTape(column, {}, counted(b, primal, read.op), check)


def _on_heap(b: Builder, primal: Primal, read: Read) -> LoopTape:
    """Loops whose lengths cannot be told beforehand take their entries from a pool as they go."""
    loops, site, type = read.repeating, primal.site, Pointer(Space.DEVICE, read.op.result.type)
    if extents := _extents(b, primal.body, loops):
        array = heap.new_array(b, type, _product(b, extents), site)
        return LoopTape(Column(array, type.element), extents)
    pool, cursor = Column(heap.new_pool(b, type, site), type.element), memory.new_cursor(b)
    if around := primal.segments_around(read.around[0]):
        _restart(primal, primal.segments[around], cursor)
    can_tell = (
        k for k, v in enumerate(loops) if _extents(Builder(Region()), v.regions[0], loops[k:])
    )
    depth = next(can_tell, len(loops))
    for loop in loops[:depth]:
        if mark := marker(loop):
            loop.regions[0].ops.remove(mark)
    with inserted_before(primal.body, [*loops, read.op][depth]) as inner:
        extents = _extents(inner, loops[depth].regions[0], loops[depth:]) if loops[depth:] else {}
        return LoopTape(
            pool,
            extents,
            heap.take_from_pool(inner, pool.pointer, cursor, _product(inner, extents), site),
        )


def _restart(primal: Primal, segments: Segments, cursor: Value) -> None:
    with inserted_before(primal.body, segments.ends[0]) as b:
        b.effect(ops.store, cursor, ZERO, ZERO)
    with inserted_before(primal.body, segments.ends[1]) as b:
        most = b(ops.maximum, *(b(ops.load, cell, ZERO) for cell in (segments.entries, cursor)))
        b.effect(ops.store, segments.entries, ZERO, most)


def _extents(b: Builder, body: Region, loops: Sequence[Op]) -> dict[Op, Value]:
    """The lengths of `loops`, computed before `body` runs; or nothing if one cannot be."""
    ranges = {loop: heap.early(b, body, loop.operands[:3]) for loop in loops if is_counted(loop)}
    extents = {loop: b.range_length(*bounds) for loop, bounds in ranges.items() if bounds}
    return extents if len(extents) == len(loops) else {}


def _product(b: Builder, extents: Mapping[Op, Value]) -> Value:
    return functools.reduce(functools.partial(b, ops.mul), extents.values(), ONE)


def is_counted(loop: Op) -> bool:
    """Whether a loop runs through the whole of a range."""
    return loop.kind is ops.for_ and loop.regions[0].results[0] is TRUE
