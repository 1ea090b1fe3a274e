"""Reductions and scans. Along the last axis they work across lanes; along others, within each."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int32
from wootz.integers import floor_power, powers_below
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Value, constant
from wootz.ir.types import Lanes
from wootz.passes.tiles.cpu.loops import Loops
from wootz.passes.tiles.cpu.places import LazyTile, Place, Position, number
from wootz.passes.vectorize import identity


class TileReduction:
    """Combines the elements of `source`, which has `shape`, and writes the results to `target`."""

    def __init__(
        self, loops: Loops, operator: str, shape: Sequence[int], source: LazyTile, target: Place
    ) -> None:
        self.loops = loops
        self.operator = operator
        self.combiner = ops.REDUCERS[operator]
        self.shape = shape
        self.source = source
        self.target = target
        self.neutral = identity(operator, target.dtype)
        # Each step waits for the one before, so more registers must be under way than elsewhere.
        self.width = 2 * loops.core.lanes

    def reduce(self, axis: int) -> None:
        if axis == len(self.shape) - 1:
            self.reduce_rows()
        else:
            self.down_columns(axis, keeps_all=False)

    def scan(self, axis: int) -> None:
        if axis == len(self.shape) - 1:
            self.loops.nest(self.shape[:-1], self.scan_row)
        else:
            self.down_columns(axis, keeps_all=True)

    def down_columns(self, axis: int, *, keeps_all: bool) -> None:
        def column(b: Builder, at: Position) -> None:
            def step(i: Value, so_far: Value) -> list[Value]:
                position = [*at[:axis], i, *at[axis:]]
                total = b(self.combiner, so_far, self.source(b, position))
                if keeps_all:
                    self.target.write(b, position, total)
                return [TRUE, total]

            bounds = list(map(number, (0, self.shape[axis], 1)))
            (total,) = b.for_(bounds, [constant(self.target.dtype, self.neutral)], step)
            if not keeps_all:
                self.target.write(b, at, total)

        self.loops.for_each([*self.shape[:axis], *self.shape[axis + 1 :]], column, self.width)

    def neutrals(self, width: int) -> Value:
        return constant(Lanes(self.target.dtype, width), self.neutral)

    def elements(self, outer: Position, first: Value, width: int) -> Value:
        return self.loops.together(first, width, lambda b, i: [self.source(b, [*outer, i])])[0]

    def combined(self, x: Value, y: Value, width: int) -> Value:
        return self.loops.together(
            number(0), width, lambda b, _, *pair: [b(self.combiner, *pair)], x, y
        )[0]

    def reduce_rows(self) -> None:
        loops, length = self.loops, self.shape[-1]
        width, schedule = min(self.width, floor_power(length)), loops.take_schedule()

        def row(outer: Position) -> None:
            def accumulate(b: Builder, i: Value, so_far: Value) -> list[Value]:
                return [b(self.combiner, so_far, self.source(b, [*outer, i]))]

            def vector(first: Value, count: int, so_far: Value) -> list[Value]:
                schedule.run(*loops.progress(self.shape, [*outer, first], width))
                if count == width:
                    return loops.together(first, width, accumulate, so_far)
                lanes = [min(lane, count) for lane in range(width)]
                rest = loops.shuffle(
                    self.elements(outer, first, count), self.neutrals(count), lanes
                )
                return [self.combined(so_far, rest, width)]

            (parts,) = loops.along(length, width, vector, [self.neutrals(width)])
            self.target.write(
                loops.b, outer, loops.b(ops.reduce_lanes, parts, operator=self.operator)
            )

        loops.nest(self.shape[:-1], row)

    def scan_row(self, outer: Position) -> None:
        loops, b, dtype = self.loops, self.loops.b, self.target.dtype

        def vector(first: Value, width: int, before: Value) -> list[Value]:
            totals = self.elements(outer, first, width)
            for distance in powers_below(width):
                lanes = [lane - distance if lane >= distance else width for lane in range(width)]
                earlier = loops.shuffle(totals, self.neutrals(width), lanes)
                totals = self.combined(earlier, totals, width)
            totals = self.combined(b(ops.splat, before, type=totals.type), totals, width)
            self.target.write_lanes(b, [*outer, first], totals)
            return [b(ops.extract, totals, constant(int32, width - 1))]

        width = loops.core.register_size // max(dtype.itemsize, 4)
        loops.along(self.shape[-1], width, vector, [constant(dtype, self.neutral)])
