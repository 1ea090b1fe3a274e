"""Moves the body of each parallel loop into a task: a kernel whose threads are its iterations.

The iterations are split into chunks by a rule that looks only at their number and at the thread
count, whichever threads then run the chunks. Each chunk leaves its part of a reduction in a slot
of its own, and the slots are combined in order, so the result is the same from run to run.

A long loop has many chunks for each thread, so that quick cores take over from a slow or busy one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import DType, int32, int64, uint32
from wootz.ir import ops
from wootz.ir.analyses.intervals import Intervals
from wootz.ir.analyses.lanes import lanes_pay
from wootz.ir.analyses.pointers import Origins, layouts
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import (
    Axes,
    Constant,
    Function,
    Op,
    Role,
    Signature,
    Value,
    constant,
    defined_in,
    literal,
)
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space
from wootz.native import activation, status
from wootz.passes.host import marker
from wootz.passes.host.reductions import Reduction, combine, reductions_of
from wootz.passes.host.work import work_of_iteration

WORTH_A_WORKER = 10_000
"""Operations. Fewer take less time than handing them over."""
_WORTH_A_CHUNK, _MOST_CHUNKS_EACH = 16 * WORTH_A_WORKER, 16

_SERIAL = (ops.worker, ops.heap, ops.batch, ops.report)


class Task(NamedTuple):
    """The function has a grid of `rank` axes, and its arguments are what the body captured. Its
    first allocations are the reductions' accumulators.
    """

    function: Function
    rank: int
    reductions: Sequence[Reduction]
    is_strided: bool
    on_lanes: bool


def outline_batches(function: Function, site: int, lanes: int) -> tuple[Function, list[Task]]:
    """Requires: `check_batches`, and `scope_allocations`. Ensures: no `batch`, `worker` or
    `workers`; each `parallel` names a task by its position.

    A loop whose chunks could not all finish faults at `site`.
    """
    tasks: list[Task] = []
    (record,) = function.having(Role.ACTIVATION)
    outliner = _Outliner(function, _Place(record), tasks, site, lanes)
    return outliner.function(function), tasks


def _nest(loop: Op) -> list[Op]:
    """`loop`, and the loops over the further axes of its shape, as far as nothing is between."""
    (body,) = loop.regions
    _, *others = [op for op in body.ops if op.kind.effects or op.regions]
    if len(others) != 1 or not ((mark := marker(others[0])) and mark.attributes["axis"]):
        return [loop]
    (inner,) = others
    passes_through = inner.operands[3:] == body.arguments[1:] and body.results[1:] == inner.results
    is_rectangle = defined_in(body).isdisjoint(inner.operands[:3])
    return [loop, *_nest(inner)] if passes_through and is_rectangle else [loop]


def _privatised(loop: Op) -> list[Value]:
    return [op.operands[0] for op in loop.regions[0].walk() if "privatise" in op.attributes]


def _has_state_for_each_worker(loop: Op) -> bool:
    return bool(_privatised(loop)) or loop.regions[0].has(ops.worker)


def _free_values(loop: Op) -> list[Value]:
    (body,), (start, _, step) = loop.regions, loop.operands[:3]
    own, used = defined_in(body), dict.fromkeys((start, step, *body.uses()))
    return [value for value in used if value not in own and not isinstance(value, Constant)]


class _Place(NamedTuple):
    """What a function knows of the call that it is part of. `worker` is the chunk that it runs."""

    record: Value
    worker: Value | None = None


class _Outliner(Rewriter):
    """Loops within a chunk become tasks too, for their lanes, but are not shared out again."""

    def __init__(
        self, function: Function, place: _Place, tasks: list[Task], site: int, lanes: int
    ) -> None:
        super().__init__()
        self.intervals = Intervals(function)
        self.origins, self.layouts = Origins(function), layouts(function)
        self.large = {
            op.result if op.kind is ops.heap else op.operands[0]
            for op in function.body.walk()
            if op.kind in (ops.assume, ops.heap) and op.attributes.get("small") is False
        }
        self.place, self.tasks, self.site, self.lanes = place, tasks, site, lanes

    def field(self, position: int) -> Value:
        return self.b(ops.load, self.place.record, constant(int64, position))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.worker:
            return [self.place.worker or constant(int64, 0)]
        if op.kind is ops.workers:
            return [self.field(activation.THREADS)]
        if op.kind is ops.batch:
            return []
        mark = marker(op)
        # What a chunk has privatised, its inner loops must update where it does.
        if not mark or (self.place.worker and _privatised(op)):
            return super().rewrite(op)
        return self.launch(op, mark)

    # The caller's side

    def launch(self, loop: Op, mark: Op) -> Sequence[Value]:
        b, nest = self.b, _nest(loop)
        axes = {p: self.layouts[p] for p in _privatised(loop) if p in self.layouts}
        sizes = [value for layout in axes.values() for axis in layout.axes for value in axis]
        wanted = dict.fromkeys((*_free_values(loop), *sizes))
        captured = [v for v in wanted if v not in self.place and not isinstance(v, Constant)]
        task = self.task(nest, captured, axes, mark)
        self.tasks.append(task)
        number, b.span = len(self.tasks) - 1, loop.span
        sizes = [b.range_length(*self.all(level.operands[:3])) for level in nest]
        total, initial = sizes[0], self.all(loop.operands[3:])
        for size in sizes[1:]:
            total = b(ops.mul, total, size)

        def run() -> Sequence[Value]:
            worker = [self.place.worker] if self.place.worker else []
            chunks = constant(int64, 1) if worker else self.chunks(total, nest, mark, task)
            count = 1 if worker else activation.MAX_THREADS
            slots = [
                b(ops.allocate, type=Pointer(Space.THREAD, v.type), count=count) for v in initial
            ]
            self.call(number, chunks, [*sizes, *self.all(captured), *worker, *slots])

            def gather(chunk: Value, *totals: Value) -> list[Value]:
                parts = [b(ops.load, slot, chunk) for slot in slots]
                return [TRUE, *combine(b, task.reductions, totals, parts)]

            return b.for_([constant(int64, 0), chunks, constant(int64, 1)], initial, gather)

        return b.if_(b(ops.eq, total, 0), lambda: initial, run)

    def chunks(self, total: Value, nest: Sequence[Op], mark: Op, task: Task) -> Value:
        b, least = self.b, self[mark.operands[0]]
        lanes, work = self.lanes if task.on_lanes else 1, work_of_iteration(self, nest[0], nest[-1])

        def iterations_worth(operations: int) -> Value:
            return b(ops.add, b.convert(b(ops.div, operations * lanes, work), int64), 1)

        def parts(least: Value, most: Value) -> Value:
            wanted = b(ops.floordiv, total, least, natural=True)
            return b(ops.maximum, b(ops.minimum, wanted, most), 1)

        least = iterations_worth(WORTH_A_WORKER) if literal(least) == 0 else least
        limit = activation.CORES if mark.attributes["per"] == "core" else activation.THREADS
        team = parts(least, self.field(limit))
        b.effect(ops.store, self.place.record, constant(int64, activation.TEAM), team)
        if task.is_strided or _has_state_for_each_worker(nest[0]):
            return team

        def several_each() -> list[Value]:
            length = b(ops.maximum, least, iterations_worth(_WORTH_A_CHUNK))
            most = b(ops.minimum, b(ops.mul, team, _MOST_CHUNKS_EACH), activation.MAX_THREADS)
            wanted = b(ops.maximum, parts(length, most), team)
            return [b(ops.sub, wanted, b(ops.mod, wanted, team, natural=True))]

        return b.if_(b(ops.eq, team, 1), lambda: [team], several_each)[0]

    def call(self, task: int, chunks: Value, arguments: Sequence[Value]) -> None:
        """Run every chunk, and fault if any of them stopped early."""
        b, record = self.b, self.place.record
        words = Pointer(Space.DEVICE, uint32)
        reports = b(ops.alias, record, type=words, offset=8 * activation.STATUS)
        first_site = b.convert(self.field(activation.FIRST_SITE), uint32)
        arguments = [*arguments, record, reports, first_site]
        failed = b(ops.parallel, record, chunks, *arguments, type=int64, task=task)
        # If a chunk faulted or a signal's handler raised, that error stands and this is dropped.
        is_sound = b(ops.eq, b(ops.load, reports, constant(int32, status.FAULTED)), 0)
        b.effect(ops.check, b(ops.and_, is_sound, b(ops.eq, failed, 0)), site=self.site)

    # The task's side

    def task(
        self, nest: Sequence[Op], captured: Sequence[Value], axes: dict[Value, Axes], mark: Op
    ) -> Task:
        copier, loop = Rewriter(), nest[0]
        b = copier.b
        b.span = loop.span
        sizes = [Value(int64, "size") for _ in nest]
        copies = [Value(value.type, value.name) for value in captured]
        worker = [Value(int64, "worker")] if self.place.worker else []
        slots = [Value(Pointer(Space.THREAD, result.type), "slots") for result in loop.results]
        record = Value(self.place.record.type)
        chunk, chunks = Value(int64, "chunk"), Value(int64, "chunks")
        copier.bind([*captured, self.place.record], [*copies, record])
        arrays = {copier[array]: layout.mapped(copier.values) for array, layout in axes.items()}
        b.region.arguments = list(copies)
        function = Function("task", b.region, Signature(arrays=arrays))
        function.add_parameters(Role.GRID, sizes)
        function.add_parameters(Role.WORKER, worker)
        function.add_parameters(Role.SLOTS, slots)
        function.add_parameters(Role.ACTIVATION, [record])
        function.add_parameters(Role.CHUNK, [chunk, chunks])
        for size, level in zip(sizes, nest, strict=True):
            b.effect(ops.assume, size, low=1, high=self.longest(level), multiple=1)
        for old, new in zip(captured, copies, strict=True):
            self.pass_on_facts(b, old, new)
        _copy_iteration(copier, nest, sizes)

        reductions = reductions_of(loop)
        on_lanes = _suits_lanes(function, len(nest)) and not (
            any(reduction.is_imaginary for reduction in reductions)
            or any(
                isinstance(result.type, DType) and result.type.is_short for result in loop.results
            )
            or any(_is_private(value) for value in captured)
        )
        place = _Place(record, worker[0] if worker else chunk)
        outlined = _Outliner(function, place, self.tasks, self.site, self.lanes).function(function)
        return Task(outlined, len(nest), reductions, mark.attributes["stride"], on_lanes)

    def longest(self, loop: Op) -> int:
        (start_low, start_high), (stop_low, stop_high) = (
            self.intervals[bound] for bound in loop.operands[:2]
        )
        return min(max(stop_high - start_low, start_high - stop_low, 1), int64.limits[1])

    def is_small(self, array: Value) -> bool:
        return self.large.isdisjoint(self.origins[array])

    def pass_on_facts(self, b: Builder, old: Value, new: Value) -> None:
        if isinstance(old.type, Pointer):
            b.effect(ops.assume, new, small=self.is_small(old), multiple=1)
        elif old.type is int64:
            low, high = self.intervals[old]
            b.effect(ops.assume, new, low=low, high=high, multiple=1)


def _copy_iteration(copier: Rewriter, nest: Sequence[Op], sizes: Sequence[Value]) -> None:
    """The body of `nest` as one thread of a grid, with what it carries kept in memory."""
    b, first = copier.b, constant(int32, 0)
    accumulators = [
        b(ops.allocate, type=Pointer(Space.THREAD, v.type), count=1) for v in nest[0].results
    ]
    carried = [b(ops.load, accumulator, first) for accumulator in accumulators]
    for axis, (size, level) in enumerate(zip(sizes, nest, strict=True)):
        (body,), (start, _, step) = level.regions, copier.all(level.operands[:3])
        counter = b(ops.add, start, b(ops.mul, b(ops.index, size, axis=axis), step))
        copier.bind(body.arguments, [counter, *carried])
        copier.run(op for op in body.ops if op.kind is not ops.batch and op not in nest)
    for accumulator, following in zip(accumulators, copier.all(body.results[1:]), strict=True):
        b.effect(ops.store, accumulator, first, following)


def _is_private(value: Value) -> bool:
    """Whether lanes would each expect a copy of what `value` points to."""
    return isinstance(value.type, Pointer) and value.type.space is Space.THREAD


def _suits_lanes(function: Function, rank: int) -> bool:
    """Lanes would share one worker's scratch, and interleave what they print."""
    is_serial = any(op.kind in _SERIAL for op in function.body.walk())
    return not is_serial and lanes_pay(function.body, rank)
