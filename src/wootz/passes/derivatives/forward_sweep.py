"""The forward sweep of reverse mode: the first run, and each replay from a checkpoint.

The first run does all that the code does. A replay only computes: it leaves out what others can
see, and takes from a tape what it cannot read again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wootz.dtypes import int64
from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import Builder
from wootz.ir.core import Effect, Op, Region, Value, undefined
from wootz.ir.types import Tile
from wootz.passes.derivatives import memory, tapes
from wootz.passes.derivatives.checkpoints import Checkpoints, LoopState, Spacing, Store, spacings
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.lockstep import agreed, is_collective
from wootz.passes.derivatives.memory import ZERO
from wootz.passes.derivatives.pointers import SOURCES
from wootz.passes.derivatives.segments import MOST_SEGMENTS, ArrayCheckpoints
from wootz.passes.derivatives.shadows import Shadows
from wootz.passes.derivatives.tapes import LoopTape, Read, TapeMaker
from wootz.passes.host import marker

_EVERY_SEGMENT = Spacing(0, 0, MOST_SEGMENTS + 2, is_one_block=True)


class Kept(NamedTuple):
    """What is kept of a loop that will be reversed.

    `steps` stands for the number of steps that it took. `entry` has the arrays that it only reads,
    but that are changed after it. Its replays write the arrays in `shared`, which are the group's,
    or those that a loop over segments has among its `contents`.
    """

    steps: Value
    checkpoints: Checkpoints
    entry: Store
    shared: set[Value]
    contents: ArrayCheckpoints | None


class Record:
    """The memory in which the first run leaves what the replays need."""

    def __init__(
        self, b: Builder, shadows: Shadows, loops: Sequence[Op], make_tape: TapeMaker
    ) -> None:
        self.b, self.shadows = b, shadows
        self.primal = primal = shadows.primal
        self.arrays: dict[Value, Value] = {}
        self.tapes: dict[Op, tuple[Read, LoopTape]] = {}
        self.loops: dict[Op, Kept] = {}
        reads = list(tapes.unrepeatable(primal))
        for read in reads if primal.geometry.rank else [*reads, *tapes.combinations(primal, reads)]:
            if not set(loops).isdisjoint(read.around):
                b.span = read.op.span
                maker = tapes.own_tape if tapes.is_short(read.repeating) else make_tape
                self.tapes[read.op] = read, maker(b, primal, read)
        self._operations = list(primal.body.walk())
        self._steady = dict.fromkeys(derivatives.free_values(primal.body), True)
        for op in filter(tapes.is_counted, self._operations):
            self._steady[op.regions[0].arguments[0]] = all(map(self.is_steady, op.operands[:3]))
        self.make_arrays(primal.body)
        self.make_room(loops)
        # A checkpoint copies all of an array, whatever the group has written so far.
        for array in filter(primal.kept_by_group.__contains__, self.arrays):
            if any(array in self._needed(loop) for loop in loops):
                memory.clear(b, self.arrays[array], primal.geometry)

    def make_arrays(self, region: Region) -> list[Value]:
        """Make the arrays of `region` anew where the builder stands, and give the old ones."""
        sources = [op for op in region.walk() if op.kind in SOURCES]
        for op in sources:
            self.b.span = op.span
            self.arrays[op.result] = self.b(op.kind, type=op.result.type, **op.attributes)
        return [op.result for op in sources]

    def make_room(self, loops: Iterable[Op]) -> None:
        """Give `loops` new checkpoints, which belong to where the builder stands."""
        b, primal, requirements = self.b, self.primal, self.primal.requirements

        def arrays(loop: Op, *, written: bool) -> list[Value]:
            changing = set(memory.writes(loop.regions[0].walk()))
            return [array for array in self._needed(loop) if (array in changing) is written]

        def state(values: Sequence[Value], arrays: list[Value]) -> LoopState:
            return LoopState(values, [self.arrays.get(array, array) for array in arrays])

        written = {loop: arrays(loop, written=True) for loop in loops}
        states = {op: state([] if marker(op) else op.results, written[op]) for op in written}
        local = {op: states[op] for op in states if op not in primal.segments}
        spaced = spacings(local, requirements.geometry)
        for loop in states:
            b.span, segments = loop.span, primal.segments.get(loop)
            where = (_EVERY_SEGMENT, primal.site) if segments else (spaced[loop], None)
            self.loops[loop] = Kept(
                Value(int64),
                Checkpoints(b, requirements, states[loop], *where),
                Store(b, requirements, 1, state([], arrays(loop, written=False))),
                segments.written if segments else primal.kept_by_group.intersection(written[loop]),
                ArrayCheckpoints(b, primal, segments) if segments else None,
            )

    def is_steady(self, value: Value) -> bool:
        """Whether a replay computes `value` from no checkpoint and no tape."""
        if value not in self._steady:
            op = value.op
            is_pure = op is not None and not (op.regions or op.kind.effects)
            self._steady[value] = bool(op and is_pure and all(map(self.is_steady, op.operands)))
        return self._steady[value]

    def _needed(self, loop: Op) -> list[Value]:
        """The arrays that replays of `loop` read, and that must first be put back as they were."""
        primal, inner = self.primal, list(loop.regions[0].walk())
        later = self._operations[self._operations.index(loop) :]
        changing = {*memory.writes(later), *primal.changed_later}
        born = {value for op in inner for value in op.results}
        shared = primal.kept_by_group if primal.is_run_together(loop) else ()
        return [
            array
            for array in dict.fromkeys(memory.reads(inner))
            if array in changing
            if array in shared or (primal.is_own(array) and array not in born)
        ]


class ForwardSweep(Copier):
    """One run of some code, which may be within a step that is `replayed` of a loop.

    One that `keeps` is the last before that code is reversed. `position` has each loop's step.
    """

    def __init__(self, record: Record, replayed: Op | None = None, *, keeps: bool) -> None:
        super().__init__(record.b)
        self.record = record
        self.replayed = replayed
        self.keeps = keeps
        self.position: dict[Op, Value] = {}

    def inner(self, loop: Op, step: Value, replayed: Op | None, *, keeps: bool) -> ForwardSweep:
        """A run of one step of a loop, which sees the values of this one."""
        sweep = ForwardSweep(self.record, replayed, keeps=keeps)
        sweep.values, sweep.position = dict(self.values), self.position | {loop: step}
        return sweep

    def rewrite(self, op: Op) -> Sequence[Value]:
        record = self.record
        if op.kind in SOURCES:
            return [record.arrays[op.result]]
        if op in record.tapes:
            return [self.taped(*record.tapes[op])]
        if op.regions:
            return self.branch(op) if op.kind is ops.if_ else self.loop(op)
        if self.replayed and self.is_seen(op, self.replayed):
            return [undefined(result.type) for result in op.results]
        operands = self.operands(op)
        results = self.copy(op, operands)
        if op.kind is ops.heap:
            record.shadows.renew(op.result, *results)
        elif is_write(op):
            record.shadows.forget(op, operands)
        return results

    def operands(self, op: Op) -> list[Value]:
        """Those of `op` in this run. Where they must be uniform, they are seen to be."""
        first = 1 if op.kind is ops.group_broadcast else 0 if tiles.involves_tiles(op) else None
        return [
            self[value] if first is None or k < first else self.uniform(op, value)
            for k, value in enumerate(op.operands)
        ]

    def is_seen(self, op: Op, loop: Op) -> bool:
        """Whether a replay of `loop` must leave `op` out."""
        shared = self.record.loops[loop].shared
        if op.kind in memory.ACCESSES and op.kind.effects & Effect.WRITES:
            return not (op.operands[0] in shared or self.record.primal.is_own(op.operands[0]))
        if op.kind in (ops.barrier, ops.simd_barrier):
            return not shared
        if op.kind is ops.check and loop in self.record.primal.segments:
            return False  # Rounding may take it to other elements.
        is_call = op.kind in (ops.lend, ops.library)
        return is_call or op.kind in (ops.check, ops.report, ops.fence) or op is marker(loop)

    def taped(self, read: Read, tape: LoopTape) -> Value:
        b, entry = self.b, ZERO
        for loop, extent in tape.extents.items():
            entry = b(ops.add, b(ops.mul, entry, self[extent]), self.position[loop])
        is_tile = (
            isinstance(read.op.result.type, Tile) and not self.record.primal.geometry.block_level
        )
        slot = b(ops.add, agreed(b, self[tape.start]) if is_tile else self[tape.start], entry)
        chosen = self.branch(read.op) if read.op.regions else ()  # Its reverse needs the indices.
        if self.replayed in read.around:
            return tape.column.get(b, slot)
        (value,) = chosen or self.copy(read.op, self.operands(read.op))
        if self.record.primal.segments_around(read.around[0]) not in (None, self.replayed):
            return value
        if tape.check:
            tape.check(slot)
        tape.column.put(b, slot, value)
        return value

    def uniform(self, op: Op, value: Value) -> Value:
        """The primal's `value`, which steers `op`, seen to be uniform if it has to be.

        It always is, but what comes out of a thread's own checkpoints does not look it.
        """
        if not self.replayed or self.record.primal.geometry.block_level or not is_collective(op):
            return self[value]
        return self[value] if self.record.is_steady(value) else agreed(self.b, self[value])

    def branch(self, op: Op) -> Sequence[Value]:
        """When it keeps, a branch also yields all that its arms compute."""
        kept = [list(self.defined(region)) if self.keeps else [] for region in op.regions]

        def arm(taken: int) -> list[Value]:
            results = self.region(op.regions[taken])
            for side, values in enumerate(kept):
                results += (self[v] if side == taken else undefined(v.type) for v in values)
            return results

        condition = self.uniform(op, op.operands[0])
        results = self.b.if_(condition, lambda: arm(0), lambda: arm(1))
        self.bind([*kept[0], *kept[1]], results[len(op.results) :])
        return results[: len(op.results)]

    def defined(self, region: Region) -> Iterator[Value]:
        for op in region.ops:
            if op.kind not in SOURCES:
                yield from op.results
            if op in self.record.loops:
                yield self.record.loops[op].steps
            for arm in op.regions if op.kind is ops.if_ else ():
                yield from self.defined(arm)

    def loop(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, self.all(op.operands)
        kept = self.record.loops.get(op) if self.keeps else None
        if op.kind is ops.for_:
            operands[:3] = [self.uniform(op, bound) for bound in op.operands[:3]]
        # Where the counter tells the step, range analysis can follow it.
        is_counted = tapes.is_counted(op)

        def body(*arguments: Value) -> list[Value]:
            *own, count = arguments
            step = (
                b(ops.floordiv, b(ops.sub, own[0], operands[0]), operands[2])
                if is_counted
                else count
            )
            if marker(op):
                self.record.make_arrays(op.regions[0])
            elif kept:
                kept.checkpoints.save(step, own[len(own) - len(op.results) :])
                if kept.contents:
                    kept.contents.copy(step, self.__getitem__, saves=True)
            sweep = self.inner(op, step, self.replayed, keeps=False)
            _, *carried = sweep.region(op.regions[0], own)
            return [sweep.uniform(op, op.regions[0].results[0]), *carried, b(ops.add, count, 1)]

        if kept:
            kept.entry.save(ZERO, [])
        *results, count = self.looped(op, [*operands, ZERO], body)
        if kept:
            self.values[kept.steps] = b.range_length(*operands[:3]) if is_counted else count
        return results

    def replay(self, loop: Op, step: Value, state: Sequence[Value], *, keeps: bool) -> ForwardSweep:
        """Run one step of `loop` again, from `state`."""
        sweep, counter = self.inner(loop, step, loop, keeps=keeps), []
        if loop.kind is ops.for_:
            start, _, stride = self.all(loop.operands[:3])
            counter = [self.b(ops.add, self.b(ops.mul, step, stride), start)]
        sweep.region(loop.regions[0], [*counter, *state])
        return sweep
