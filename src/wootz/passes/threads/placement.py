"""Lays a kernel's threads out on the hardware.

Every launch is a flat run of work items. For a plain kernel an item is up to `lanes` threads that
are consecutive along the grid's last axis; for a cooperative one it is a group. A CPU worker
runs a range of items, and a GPU gives each a thread or a group.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import DType, int32, int64, uint32, uint64
from wootz.integers import floor_log2
from wootz.ir import ops
from wootz.ir.analyses.intervals import SMALL
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Function, Geometry, Op, Region, Role, Value, constant
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import CACHE_LINE, dtype_of, pointer_of
from wootz.passes.threads.coarsening import within_edges
from wootz.passes.threads.fission import GroupCopier, run_group
from wootz.passes.vectorize import Vectorizer
from wootz.properties import cached_property

_WORTH_ALIGNING = 8
"""Vectors. Aligning costs one more."""


class LanePlan(NamedTuple):
    """How a CPU runs a row of threads: `lanes` at a time, and the rest under a mask if it
    `has_masks`. If not, masked accesses are slow, so the rest go `fewer` at a time and then singly.
    """

    lanes: int
    has_masks: bool
    fewer: int = 1


def item_of(geometry: Geometry, lanes: int) -> tuple[int, ...]:
    """The threads of one work item, along each axis."""
    return geometry.group_shape if geometry.cooperative else (*[1] * (geometry.rank - 1), lanes)


def place_on_workers(function: Function, geometry: Geometry, vectors: LanePlan) -> Function:
    """Requires: legal IR, but for tiles. Ensures: the function takes a `RANGE` of items, and runs
    those.
    """
    lanes = vectors.lanes
    work = WorkItems(function, geometry, lanes)
    b, limits = work.b, [Value(int64, "begin"), Value(int64, "end")]
    placed = function.with_body(b.region)
    placed.add_parameters(Role.RANGE, limits)
    begin, end = (b.convert(limit, work.integer) for limit in limits)

    def group(item: Value) -> None:
        run_group(b, work.body, math.prod(geometry.group_shape), lanes, work.position_of(item))

    if geometry.block_level:
        work.body.ops = GroupCopier().function(Function(function.name, work.body)).body.ops
        b.count(begin, end, 1, lambda item: work.alone(work.position_of(item)))
    elif geometry.cooperative:
        b.count(begin, end, 1, group)
    else:
        work.run_items(begin, end, vectors)
    return placed


def place_on_gpu(
    function: Function,
    geometry: Geometry,
    lanes: int,
    group_size: int,
    packs: bool = False,
    keeps_for: bool = False,
) -> Function:
    """Requires: legal IR. Ensures: the only positions are `launched_group` and `thread_index`.

    If the target `packs` its accesses, threads run as lanes only where all are within their edges.
    """
    work = WorkItems(function, geometry, lanes)
    b = work.b

    def at_most(value: Value, threads: int) -> Value:
        """It counts units of so many of the launch's threads."""
        if geometry.small:
            b.effect(ops.assume, value, low=0, high=SMALL[1] // threads, multiple=1)
        return value

    item = b(ops.launched_group, type=work.integer)
    for descends in function.having(Role.DESCENDS):
        last = work.divide(b(ops.sub, work.count, 1), constant(work.integer, group_size))
        item = b(ops.select, descends, b(ops.sub, last, item), item)
    if geometry.cooperative:
        at_most(item, math.prod(geometry.group_shape))
    else:
        at_most(item, group_size * (lanes if geometry.rank == 1 else 1))
        thread = b(ops.thread_index, constant(work.integer, group_size))
        item = b(ops.add, b(ops.mul, item, group_size), thread)

    def run() -> Sequence[Value]:
        *outer, last = work.position_of(item)
        first = b(ops.mul, last, lanes)
        if lanes == 1:
            return work.alone([*outer, first])
        is_whole, body = b(ops.le, b(ops.add, first, lanes), work.grid[-1]), work.body
        if packs:
            body, test = within_edges(body, geometry.rank)
            for lane in range(lanes):
                (is_inside,) = _Placer(b, [*outer, b(ops.add, first, lane)]).region(test)
                is_whole = b(ops.and_, is_whole, is_inside)

        def straggler(at: Value) -> list[Value]:
            b.effect(ops.no_unroll)  # Unrolling it would take a third of the driver's time.
            return work.alone([*outer, at])

        def stragglers() -> Sequence[Value]:
            stop = work.grid[-1]
            if body is not work.body:
                stop = b(ops.minimum, b(ops.add, first, lanes), stop)
            if not keeps_for:
                return b.count(first, stop, 1, straggler)
            bounds = first, stop, constant(work.integer, 1)
            return b.for_(bounds, (), lambda at: [TRUE, *straggler(at)])

        return b.if_(is_whole, lambda: work.together([*outer, first], lanes, body=body), stragglers)

    if (geometry.cooperative and geometry.small) or (packs and lanes > 1 and geometry.rank == 1):
        run()
    else:
        b.if_(b(ops.lt, item, work.count), run)
    return function.with_body(b.region)


def _pure_steps(body: Region, values: Sequence[Value]) -> list[Op] | None:
    """The operations that give `values`, if none has effects or depends on control."""
    wanted, steps = set(values), []
    for op in reversed(list(body.walk())):
        defined = (*op.results, *(v for region in op.regions for v in region.arguments))
        if not wanted.isdisjoint(defined):
            if op.regions or op.kind.effects:
                return None
            steps.append(op)
            wanted.update(op.operands)
    return steps[::-1]


class WorkItems:
    """Starts the new function. `items` is the shape of the launch's work items.

    `memory` stands for thread memory of the body that has been allocated outside it.
    """

    def __init__(self, function: Function, geometry: Geometry, lanes: int) -> None:
        self.b = b = Builder(Region(function.parameters))
        self.geometry = geometry
        self.lanes = lanes
        self.integer: DType = int32 if geometry.small else int64
        self.body = Region()
        self.memory: dict[Value, Value] = {}
        for op in function.body.ops:
            (b.region if op.kind is ops.assume else self.body).ops.append(op)
        self.grid = [b.convert(size, self.integer) for size in function.having(Role.GRID)]
        pairs = zip(self.grid, item_of(geometry, lanes), strict=True)
        self.items = [
            self.divide(b(ops.add, size, n - 1), constant(self.integer, n)) for size, n in pairs
        ]

    @cached_property
    def unsigned(self) -> DType:
        return uint32 if self.geometry.small else uint64

    def divide(self, x: Value, y: Value) -> Value:
        b = self.b
        return b.convert(
            b(ops.floordiv, *(b.convert(v, self.unsigned) for v in (x, y))), self.integer
        )

    def unflatten(self, flat: Value, shape: Sequence[Value]) -> list[Value]:
        b = self.b
        flat, *shape = (b.convert(value, self.unsigned) for value in (flat, *shape))
        return [b.convert(value, self.integer) for value in b.unflatten(flat, shape)]

    def position_of(self, item: Value) -> list[Value]:
        return self.unflatten(item, self.items)

    @property
    def count(self) -> Value:
        return functools.reduce(functools.partial(self.b, ops.mul), self.items)

    def run_items(self, begin: Value, end: Value, vectors: LanePlan) -> None:
        """Run a plain kernel's items from `begin` up to `end`, a row at a time."""
        b, lanes, per_row = self.b, self.lanes, self.items[-1]

        def row(number: Value) -> None:
            outer = self.unflatten(number, self.items[:-1]) if self.geometry.rank > 1 else []
            passed = b(ops.mul, number, per_row)
            first = b(ops.mul, b(ops.maximum, b(ops.sub, begin, passed), 0), lanes)
            last = b(ops.mul, b(ops.minimum, b(ops.sub, end, passed), per_row), lanes)
            stop = b(ops.minimum, last, self.grid[-1])
            if lanes > 1 and vectors.has_masks:
                b.if_(b(ops.lt, first, stop), lambda: self.run_masked(outer, first, stop))
                return
            for width in sorted({lanes, vectors.fewer, 1}, reverse=True):
                first = self.run_whole(outer, first, stop, width)

        if self.geometry.rank == 1:
            row(constant(self.integer, 0))
        else:
            first_row, last_row = (
                self.divide(item, per_row) for item in (begin, b(ops.sub, end, 1))
            )
            b.count(first_row, b(ops.add, last_row, 1), 1, row)

    def run_whole(self, outer: Sequence[Value], first: Value, stop: Value, lanes: int) -> Value:
        """Run as much of part of a row as fills vectors of `lanes`, and give where that ends."""
        run = self.alone if lanes == 1 else functools.partial(self.together, lanes=lanes)
        whole = self.b(ops.and_, stop, -lanes)
        self.b.count(first, whole, lanes, lambda at: run([*outer, at]))
        return whole

    def run_masked(self, outer: Sequence[Value], first: Value, stop: Value) -> list[Value]:
        """Run part of a row. The first vector of a long part is cut short, so that the others
        store whole cache lines. NumPy's arrays seldom start on one, and straddling is slow.
        """
        b, full = self.b, constant(self.integer, self.lanes)
        is_long = b(ops.le, _WORTH_ALIGNING * self.lanes, b(ops.sub, stop, first))
        lead = b(ops.select, is_long, b(ops.sub, full, self.misalignment([*outer, first])), full)

        def vector(at: Value, length: Value) -> list[Value]:
            self.together([*outer, at], self.lanes, b(ops.minimum, length, b(ops.sub, stop, at)))
            following = b(ops.add, at, length)
            return [b(ops.lt, following, stop), following, full]

        return b.loop([first, lead], vector)[:0]

    def misalignment(self, position: Sequence[Value]) -> Value:
        """By how many elements the thread at `position` stores past the start of a vector's line.

        It is 0 where that is not plain, and where the lanes hold parts of a reduction, whose
        rounding must not depend on an address.
        """
        b, strides = self.b, Uniformity.along_last_axis(self.body, self.geometry.rank, self.lanes)
        stores = (
            op for op in self.body.walk() if op.kind is ops.store and strides[op.operands[1]] == 1
        )
        store = next(stores, None)
        steps = _pure_steps(self.body, store.operands[:2]) if store else None
        if self.memory or not store or steps is None:
            return constant(self.integer, 0)
        placer = _Placer(b, position)
        placer.run(steps)
        pointer, index = placer.all(store.operands[:2])
        size = dtype_of(pointer_of(pointer.type).element).itemsize
        start = b.convert(b(ops.shr, b(ops.address, pointer), floor_log2(size)), self.integer)
        period = min(CACHE_LINE // size, self.lanes)
        return b(ops.and_, b(ops.add, start, b.convert(index, self.integer)), period - 1)

    def alone(self, position: Sequence[Value]) -> list[Value]:
        """Run the one thread, or the one group, at `position`."""
        placer = _Placer(self.b, position)
        placer.values.update(self.memory)
        return placer.region(self.body)

    def together(
        self,
        position: Sequence[Value],
        lanes: int,
        count: Value | None = None,
        body: Region | None = None,
    ) -> list[Value]:
        """Run the threads from `position` on as lanes: all of them, or the first `count`."""
        body = body or self.body
        strides = Uniformity.along_last_axis(body, self.geometry.rank, lanes)
        vectorizer = Vectorizer(
            self.b,
            lanes,
            strides,
            set(body.uses()),
            lambda op: position[op.attributes["axis"]],
        )
        vectorizer.values.update(self.memory)
        if count:
            vectorizer.limit_to(self.b.convert(count, int32))
        return vectorizer.region(body)


class _Placer(Rewriter):
    def __init__(self, b: Builder, position: Sequence[Value]) -> None:
        super().__init__(b)
        self.position = position

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in (ops.index, ops.group_index):
            return [self.b.convert(self.position[op.attributes["axis"]], dtype_of(op.result.type))]
        return self.all(op.operands) if op.kind is ops.coherent else super().rewrite(op)
