"""Strip-mining of a host function's loop over time, so that its tapes hold only one segment.

The first run tapes nothing. It keeps the arrays that the loop changes at the start of each segment,
and the way back runs each segment again from there. With `n` levels of segments, the memory goes as
the `n + 1`th root of the steps. A short tape also stays in the cache, and takes few page faults.

The first segment is one step, which measures how fast the tapes fill.
"""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from wootz.dtypes import float64, int64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.graphs import reached
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, Value, constant, literal
from wootz.ir.types import Pointer, Space
from wootz.passes.derivatives import heap, memory, tapes
from wootz.passes.derivatives.checkpoints import most_steps
from wootz.passes.derivatives.copying import Copier, inserted_before, replace
from wootz.passes.derivatives.expressions import bends
from wootz.passes.derivatives.memory import ONE, ZERO
from wootz.passes.derivatives.primal import Primal, Segments
from wootz.passes.derivatives.terms import Term
from wootz.passes.host import marker

MOST_SEGMENTS = 1024
_FEW_STEPS = 16
_SHORT_TAPE = 1 << 20
"""Entries that are not worth splitting, unless memory is bounded."""
_ROOTS = {1: ops.sqrt, 2: ops.cbrt}


def strip_mine(b: Builder, primal: Primal, active: Collection[Value], levels: int) -> None:
    """Ensures, in place: the loops that gain by it are in `segments`. `b` makes their cells."""
    by_loop = defaultdict[Op, list[tapes.Read]](list)
    for read in tapes.unrepeatable(primal):
        by_loop[read.around[0]].append(read)
    for loop, reads in by_loop.items():
        if _is_over_time(loop, reads, active) and (arrays := _state(primal, loop)):
            splitter = _Splitter(primal, loop, arrays, memory.new_cursor(b), levels)
            with inserted_before(primal.body, loop) as inner:
                steps = inner.range_length(*loop.operands[:3])
                _, *results = splitter.split(inner, levels, ZERO, steps, ZERO, *loop.operands[3:])
            replace(primal.body, loop, results)


def _is_over_time(loop: Op, reads: Sequence[tapes.Read], active: Collection[Value]) -> bool:
    """Whether its steps sweep the same elements again and again, and their reverse needs those."""
    if not tapes.is_counted(loop) or marker(loop) or 0 < (most_steps(loop) or 0) <= _FEW_STEPS:
        return False
    body = list(loop.regions[0].walk())
    users = defaultdict[Value, list[Value]](list)
    for op in body:
        if op.kind.elementwise and not (op.kind in (ops.mod, ops.and_) and literal(op.operands[1])):
            for operand in op.operands:
                users[operand].append(op.result)
    moving = reached(users, loop.regions[0].arguments[:1])
    sweeps = [read.op.operands[1] for read in reads if len(read.around) > 1]
    is_curved = any(bends(op, active.__contains__) for op in body)
    return is_curved and bool(sweeps) and moving.isdisjoint(sweeps)


def _state(primal: Primal, loop: Op) -> list[Value]:
    """The arrays that must be put back for a segment to run again; or none, if that cannot be."""
    body, everything = list(loop.regions[0].walk()), list(primal.body.walk())
    if any(op.kind in (ops.lend, ops.library, derivatives.custom, ops.worker) for op in body):
        return []
    used, later = set(primal.body.uses()), everything[everything.index(loop) :]
    if any(op.kind.effects & Effect.WRITES and not used.isdisjoint(op.results) for op in body):
        return []  # The old value of an atomic may not come again.
    read = dict.fromkeys(memory.reads(body))
    arrays = [x for x in read if not primal.is_own(x) and primal.writes_to(x, later)]

    def has_extent(x: Value) -> bool:
        is_made = heap.is_on_heap(x) and not heap.is_pool(x)
        return x not in primal.aliases and bool(
            x in primal.rings or is_made or primal.requirements.layout(x).axes
        )

    if primal.changed_later or not all(map(has_extent, arrays)):
        return []
    return arrays


class _Piece(NamedTuple):
    """So many elements of an array, whose offsets the function gives by their numbers."""

    pointer: Value
    length: Value
    offset_of: Callable[[Value], Value]


def _pieces(
    b: Builder, primal: Primal, arrays: Sequence[Value], current: Callable[[Value], Value]
) -> Iterator[_Piece]:
    """That of a slot in a ring comes after that of its length, which is loaded only then."""

    def along(axes: Sequence[tuple[Value, Value]], number: Value) -> Value:
        sizes, strides = zip(*axes, strict=True)
        terms = map(functools.partial(b, ops.mul), b.unflatten(number, sizes), strides)
        return functools.reduce(functools.partial(b, ops.add), terms)

    for array in arrays:
        if ring := primal.rings.get(array):
            for start in ring.starts:
                onwards = functools.partial(b, ops.add, start)
                yield _Piece(current(ring.lengths), ONE, onwards)
                yield _Piece(current(array), b(ops.load, current(ring.lengths), start), onwards)
        elif made := array.made_by(ops.heap):
            yield _Piece(current(array), current(made[0]), lambda number: number)
        else:
            items, parts = primal.requirements.layout(array)
            axes = [
                *((n, b(ops.mul, step, parts)) for n, step in items),
                (constant(int64, parts), ONE),
            ]
            length = functools.reduce(functools.partial(b, ops.mul), (n for n, _ in axes))
            yield _Piece(array, length, functools.partial(along, axes))


class _Splitter(NamedTuple):
    primal: Primal
    loop: Op
    arrays: list[Value]
    entries: Value
    levels: int

    def split(
        self, b: Builder, level: int, first: Value, stop: Value, *state: Value
    ) -> Sequence[Value]:
        """Run the steps of those numbers. `state` is the tapes' entries for a step, or 0 until that
        is known, and then what the loop carries.
        """
        ends: list[Op] = []

        def segment(start: Value, *state: Value) -> list[Value]:
            length = self.length(b, level, b(ops.sub, stop, first), state[0])
            end = b(ops.add, start, b(ops.minimum, length, b(ops.sub, stop, start)))
            if level > 1:
                return [b(ops.lt, end, stop), end, *self.split(b, level - 1, start, end, *state)]
            return [b(ops.lt, end, stop), end, *self.steps(b, start, end, ends, *state)]

        _, *results = b.loop([first, *state], segment)
        rings = (ring.lengths for x in self.arrays if (ring := self.primal.rings.get(x)))
        self.primal.segments[b.region.ops[-1]] = Segments(
            self.arrays, {*self.arrays, *rings}, level == self.levels, self.entries, ends
        )
        return results

    def length(self, b: Builder, level: int, count: Value, rate: Value) -> Value:
        """That at which a segment's tape and each level of checkpoints take about the same."""
        lengths = (piece.length for piece in _pieces(b, self.primal, self.arrays, lambda x: x))
        size = functools.reduce(functools.partial(b, ops.add), lengths, ONE)
        steps, entries, state = (Term(b, b.convert(x, float64)) for x in (count, rate, size))
        length = steps / (steps * entries / state).apply(_ROOTS[level]).at_least(1).at_most(
            MOST_SEGMENTS
        )
        if self.levels == 1:
            length = length.at_least(_SHORT_TAPE / entries.at_least(1))
        return b(ops.select, b(ops.eq, rate, 0), 1, b(ops.add, b.convert(length.value, int64), 1))

    def steps(
        self, b: Builder, first: Value, stop: Value, ends: list[Op], rate: Value, *carried: Value
    ) -> list[Value]:
        start, _, stride = self.loop.operands[:3]
        bounds = (b(ops.add, start, b(ops.mul, number, stride)) for number in (first, stop))
        b.effect(ops.store, self.entries, ZERO, ZERO)
        ends.append(b.region.ops[-1])
        results = Copier(b).copy(self.loop, [*bounds, stride, *carried])
        entries = b(ops.load, self.entries, ZERO)
        ends.append(b.region.ops[-1])
        each = b(ops.floordiv, entries, b(ops.maximum, b(ops.sub, stop, first), 1))
        return [b(ops.maximum, b(ops.maximum, rate, each), 1), *results]


class ArrayCheckpoints:
    """The arrays' contents at the start of each segment, one after another in pools."""

    def __init__(self, b: Builder, primal: Primal, segments: Segments) -> None:
        self._b, self._primal, self._segments = b, primal, segments
        types = dict.fromkeys([int64, *map(memory.element_of, segments.arrays)])
        self._pools = {t: heap.new_pool(b, Pointer(Space.DEVICE, t), primal.site) for t in types}
        count, type = constant(int64, MOST_SEGMENTS + 4), Pointer(Space.DEVICE, int64)
        self._starts = heap.new_array(b, type, count, primal.site, zeroed=True)
        self._cursor = memory.new_cursor(b)

    def copy(self, number: Value, current: Callable[[Value], Value], *, saves: bool) -> None:
        """Save or restore them. They are saved in the order of their `number`."""
        b, primal = self._b, self._primal
        b.effect(ops.store, self._cursor, ZERO, b(ops.load, self._starts, number))

        def move(piece: _Piece) -> None:
            pool = self._pools[memory.element_of(piece.pointer)]
            first = heap.take_from_pool(b, pool, self._cursor, piece.length, primal.site)

            def element(k: Value) -> list[Value]:
                places = (piece.pointer, piece.offset_of(k)), (pool, b(ops.add, first, k))
                source, target = places if saves else places[::-1]
                b.effect(ops.store, *target, b(ops.load, *source))
                return [TRUE]

            b.for_([ZERO, piece.length, ONE], [], element)

        for piece in _pieces(b, primal, self._segments.arrays, current):
            move(piece)
        if saves:
            end = b(ops.load, self._cursor, ZERO)
            b.effect(ops.store, self._starts, b(ops.add, number, 1), end)

    @contextlib.contextmanager
    def preserved(self, count: Value, current: Callable[[Value], Value]) -> Iterator[None]:
        """Around the reverse of all `count` segments, so that the arrays end as they began it."""
        if self._segments.is_outermost:
            self.copy(count, current, saves=True)
        yield
        if self._segments.is_outermost:
            self.copy(count, current, saves=False)
