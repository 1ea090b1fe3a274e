"""Reverse mode: run the code, then visit its operations last to first, passing cotangents back.

Outside loops, the values of the first run are still at hand. Each step of a loop is replayed from
its checkpoint just before it is reversed. Shadows mirror the memory accesses: a load becomes an
addition, a store a read that leaves zero, and an atomic addition a load. Barriers stay barriers, so
accesses that could not race going forwards cannot going backwards.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, Region, Value, constant, literal
from wootz.ir.types import Pointer, Space, dtype_of
from wootz.passes.derivatives import (
    batches,
    collectives,
    heap,
    lockstep,
    memory,
    rules,
    tile_algebra,
)
from wootz.passes.derivatives.activity import is_float, smooth_operands
from wootz.passes.derivatives.checkpoints import LoopState, Store
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.forward_sweep import ForwardSweep, Record
from wootz.passes.derivatives.loop_reversal import LoopReversal
from wootz.passes.derivatives.memory import ONE, ZERO, Shadow
from wootz.passes.derivatives.places import Element, is_take, place_of
from wootz.passes.derivatives.pointers import SOURCES
from wootz.passes.derivatives.primal import Primal
from wootz.passes.derivatives.scalar_promotion import promote_elements
from wootz.passes.derivatives.segments import strip_mine
from wootz.passes.derivatives.shadows import Shadows
from wootz.passes.derivatives.tapes import TapeMaker, own_tape
from wootz.passes.host import marker
from wootz.passes.host.reductions import reductions_of


class Reversal:
    """Runs `primal`, which yields `results`, and keeps what is needed to reverse it once.

    Arrays may be among `inputs`, and those are outputs as well; their cotangents are in `shadows`.
    On the host, a loop over time is cut into so many `levels` of segments.
    """

    def __init__(
        self,
        b: Builder,
        primal: Primal,
        arguments: Sequence[Value],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        shadows: Mapping[Value, Shadow] | None = None,
        make_tape: TapeMaker = own_tape,
        levels: int = 0,
    ) -> None:
        self.primal, self._outputs = primal, outputs
        arrays = [value for value in inputs if isinstance(value.type, Pointer)]
        self._numbers = [value for value in inputs if value not in arrays]
        if levels:
            strip_mine(b, primal, primal.active(inputs, [*outputs, *arrays]), levels)
        promote_elements(primal)
        active = primal.active(inputs, [*outputs, *arrays])
        batches.serialise(primal.body, active, backward=True)
        made = Shadows(b, primal, active, shadows or {}, backward=True)
        self._backward = _Backward(made)
        loops = list(filter(self._backward.matters, memory.loops(primal.body)))
        self._sweep = ForwardSweep(Record(b, made, loops, make_tape), keeps=True)
        self.results = self._sweep.region(primal.body, arguments)

    def pull_back(self, cotangents: Sequence[Value]) -> list[Value]:
        """From the cotangents of the outputs, those of the inputs that are not arrays."""
        primal, backward, record = self.primal, self._backward, self._sweep.record
        # Replays write local arrays, and the code around may go on to read its own.
        borrowed = [p for p in primal.outer_arrays if primal.is_own(p) and primal.is_written(p)]
        final = Store(
            record.b, primal.requirements, 1, LoopState(arrays=borrowed if record.loops else [])
        )
        final.save(ZERO, [])
        backward.add_all(zip(self._outputs, cotangents, strict=True))
        backward.region(primal.body, self._sweep)
        final.restore(ZERO)
        return backward.take_all(self._numbers)


def apply_rule(
    shadows: Shadows, op: Op, operands: list[Value], changes: list[Value], *, backward: bool
) -> list[Value]:
    """Carry `changes` through a `custom` operation. A rule for the other mode is transposed."""
    b, primal, arrays = shadows.b, shadows.primal, derivatives.arrays_of(op, operands)
    own = [
        Shadow(shadows[old.pointer].pointer, False, new.offset)
        for old, new in zip(derivatives.arrays_of(op), arrays, strict=True)
    ]
    if op.attributes["backward"] == backward:
        places = (value for shadow in own for value in (shadow.pointer, shadow.first))
        return Copier(b).region(primal.rule_of(b, op, [*operands, *places]).body, changes)
    zeros = [
        heap.new_array(b, memory.shadow_type(array.pointer), array.length, primal.site, zeroed=True)
        for array in arrays
    ]
    rule = primal.rule_of(b, op, [*operands, *(v for array in zeros for v in (array, ZERO))])
    linear, given = rule.body.arguments, dict(zip(zeros, own, strict=True))
    rule.require_linear([*linear, *zeros], [*rule.body.results, *zeros])
    origin = list(map(rules.zero, linear))
    return Reversal(b, rule, origin, [*linear, *zeros], rule.body.results, given).pull_back(changes)


class _Backward:
    """`cotangents` has the sum so far for each value of the primal; one that is absent is zero."""

    def __init__(self, shadows: Shadows) -> None:
        self.b, self.primal, self.active = shadows.b, shadows.primal, shadows.active
        self.shadows = shadows
        self.cotangents: dict[Value, Value] = {}
        exchanged = {p for p, s in shadows.items() if s.shared and self.primal.is_written(p)}
        self.needs_barriers = bool(exchanged) and not self.primal.geometry.block_level
        everything = list(self.primal.body.walk())
        fence = next((op for op in everything if op.kind is ops.fence), None)
        read = exchanged.intersection(memory.reads(everything))
        if fence and read:
            rules.refuse(fence)  # The group that wrote may have ended before the reader began.

    def add(self, value: Value, cotangent: Value) -> None:
        if value in self.active:
            self.cotangents[value] = rules.total(self.b, [self.take(value), cotangent], value)

    def add_all(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        for value, cotangent in pairs:
            self.add(value, cotangent)

    def take(self, value: Value) -> Value:
        return self.cotangents.pop(value, None) or rules.zero(value)

    def take_all(self, values: Iterable[Value]) -> list[Value]:
        return list(map(self.take, values))

    def matters(self, op: Op) -> bool:
        """Whether there is anything to do for `op` on the way back."""
        return (
            not self.active.isdisjoint(op.results)
            or (is_write(op) and op.operands[0] in self.active)
            or self.orders_memory(op)
            or any(self.matters(inner) for region in op.regions for inner in region.ops)
        )

    def orders_memory(self, op: Op) -> bool:
        """Whether `op` may be what parts two threads' uses of a shadow."""
        is_barrier = op.kind is ops.simd_barrier or op.kind.effects & Effect.SYNCHRONISES
        return self.needs_barriers and bool(is_barrier or op.kind in tiles.ACCESSES)

    def captured(self, op: Op) -> list[Value]:
        """The active numbers that the regions of `op` take from around it."""
        return [v for v in derivatives.free_values(*op.regions) if v in self.active and is_float(v)]

    def region(self, region: Region, sweep: ForwardSweep) -> None:
        for op in filter(self.matters, reversed(region.ops)):
            self.b.span = op.span or self.b.span
            if op.kind is ops.if_:
                self.branch(op, sweep)
            elif mark := marker(op):
                self.batch(op, mark, sweep)
            elif op.regions:
                self.loop(op, sweep)
            elif op.kind in memory.ACCESSES:
                self.access(op, sweep)
            elif op.kind not in (*SOURCES, ops.heap):
                self.operation(op, sweep)

    def access(self, op: Op, sweep: ForwardSweep) -> None:
        b, shadow, last = self.b, self.shadows.get(op.operands[0]), op.operands[-1]
        place = place_of(b, op, sweep.operands(op))
        if self.orders_memory(op):
            b.effect(ops.barrier)
        if is_write(op):
            if shadow and is_take(op):
                shadow.store(place, self.take(op.result))
            elif shadow:
                self.add(last, shadow.take(place) if memory.overwrites(op) else shadow.load(place))
        elif literal(cotangent := self.take(op.result)) != 0:
            if shadow:
                shadow.add(place, cotangent)
            if last in self.active and not isinstance(place, Element):
                outside = b(ops.select, place.inside, 0, cotangent)
                fill = tiles.reduced(b, outside, "add") if op.kind is tiles.load else outside
                self.add(last, lockstep.as_share(b, self.primal.geometry, fill))

    def on_tiles(self, op: Op, values: list[Value], cotangent: Value) -> None:
        b, geometry = self.b, self.primal.geometry
        whole = lockstep.as_whole(b, geometry, cotangent)
        for k in smooth_operands(op):
            if op.operands[k] in self.active:
                pulled = tile_algebra.pull(b, op, values, k, whole)
                self.add(op.operands[k], lockstep.as_share(b, geometry, pulled))

    def operation(self, op: Op, sweep: ForwardSweep) -> None:
        b, cotangents = self.b, self.take_all(op.results)
        if all(literal(cotangent) == 0 for cotangent in cotangents):
            if self.orders_memory(op):
                b.effect(ops.simd_barrier if op.kind is ops.simd_barrier else ops.barrier)
            return
        values = [*sweep.all(op.results), *sweep.operands(op)]
        if op.kind in tile_algebra.TILE_ALGEBRA:
            if op.kind is tiles.reduce:
                values[0] = sweep.uniform(op, op.result)
            self.on_tiles(op, values, cotangents[0])
        elif op.kind is derivatives.custom:
            if op.attributes["backward"]:
                lockstep.require_one_kind(op, self.primal.geometry, self.active)
            count = len(op.results)
            changes = apply_rule(self.shadows, op, values[count:], cotangents, backward=True)
            self.add_all(zip(op.operands[count:], changes, strict=False))
        elif op.kind in collectives.COLLECTIVES:
            pulled = collectives.pull(b, op, values, cotangents[0], self.primal.geometry)
            self.add(op.operands[0], pulled)
        elif op.kind in rules.LOCAL:
            for k in smooth_operands(op):
                if op.operands[k] in self.active:
                    self.add(op.operands[k], rules.along(b, op, values, k, cotangents[0]))
        else:
            rules.refuse(op)

    def branch(self, op: Op, sweep: ForwardSweep) -> None:
        wanted = [k for k, result in enumerate(op.results) if result in self.active]
        seeds, captured = self.take_all(op.results[k] for k in wanted), self.captured(op)
        before = self.take_all(captured)

        def arm(region: Region) -> list[Value]:
            self.add_all(zip(captured, before, strict=True))
            self.add_all(zip((region.results[k] for k in wanted), seeds, strict=True))
            self.region(region, sweep)
            return self.take_all(captured)

        condition, (then, otherwise) = sweep.uniform(op, op.operands[0]), op.regions
        after = self.b.if_(condition, lambda: arm(then), lambda: arm(otherwise))
        self.add_all(zip(captured, after, strict=True))

    def loop(self, op: Op, sweep: ForwardSweep) -> None:
        carried = [row for row in ops.carried(op) if row[1] in self.active or row[3] in self.active]
        initials, arguments, followings, results = ([row[k] for row in carried] for k in range(4))
        captured, kept = self.captured(op), sweep.record.loops[op]

        def undo(step: Value, *sums: Value) -> list[Value]:
            if kept.contents:
                kept.contents.copy(step, sweep.__getitem__, saves=False)
            replay = sweep.replay(op, step, kept.checkpoints.restore(step), keeps=True)
            self.add_all(zip([*followings, *captured], sums, strict=True))
            self.region(op.regions[0], replay)
            return self.take_all([*arguments, *captured])

        kept.entry.restore(ZERO)
        preserved = kept.contents and kept.contents.preserved(sweep[kept.steps], sweep.__getitem__)
        with preserved or contextlib.nullcontext():
            sums = LoopReversal(sweep, op).run(undo, self.take_all([*results, *captured]))
        self.add_all(zip([*initials, *captured], sums, strict=True))

    def batch(self, op: Op, mark: Op, sweep: ForwardSweep) -> None:
        """Each step of a parallel loop is reversed as if it were the only one."""
        b, record, (body,), outer = self.b, sweep.record, op.regions, dict(self.shadows)
        captured, steps = self.captured(op), sweep[record.loops[op].steps]
        ways = dict(zip(op.results, reductions_of(op), strict=True))
        state = [constant(v.type, way.neutral(dtype_of(v.type))) for v, way in ways.items()]

        def parts_of(position: int, result: Value) -> Callable[[Value | None], Value]:
            """Gives a step, or with `None` the initial value, its part of a result's cotangent."""
            cotangent, operator = self.take(result), ways[result].operator
            if operator not in batches.EXTREMES or literal(cotangent) == 0:
                return lambda _: cotangent
            # A replay may round unlike the first run, so only replays are compared.
            type, initial = Pointer(Space.DEVICE, result.type), sweep[op.operands[3 + position]]
            offers = heap.new_array(b, type, steps, self.primal.site)

            def offer(step: Value) -> list[Value]:
                record.make_arrays(body)
                replay = sweep.replay(op, step, state, keeps=False)
                b.effect(ops.store, offers, step, replay[body.results[1 + position]])
                return []

            heap.parallel(b, steps, [], offer)
            part = batches.share_out(b, operator, offers, steps, initial, cotangent)
            return lambda step: part(b(ops.load, offers, step) if step else initial)

        seeds = list(itertools.starmap(parts_of, enumerate(op.results)))

        def undo(step: Value, *sums: Value) -> list[Value]:
            b.effect(ops.batch, sweep[mark.operands[0]], **mark.attributes)
            for array in record.make_arrays(body):
                self.shadows.renew(array, array)
            record.make_room([inner for inner in body.walk() if inner in record.loops])
            replay = sweep.replay(op, step, state, keeps=True)
            self.add_all(zip(body.results[1:], (seed(step) for seed in seeds), strict=True))
            self.region(body, replay)
            self.take_all(body.arguments)
            parts = zip(sums, self.take_all(captured), strict=True)
            return [TRUE, *(rules.total(b, pair, pair[0]) for pair in parts)]

        for array in filter(outer.__contains__, derivatives.free_values(body)):
            self.shadows[array] = (
                outer[array].among_threads(b)
                if array in self.primal.aliases
                else batches.among_steps(b, op, array, outer[array], sweep.__getitem__)
            )
        sums = b.for_([ZERO, steps, ONE], self.take_all(captured), undo)
        self.shadows.update(outer)
        self.add_all(zip(captured, sums, strict=True))
        self.add_all(zip(op.operands[3:], (seed(None) for seed in seeds), strict=True))
