"""Matrix products (Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication").

A block of the result, a few rows by a few vectors, stays in registers for the whole inner axis.
The right operand is first packed into panels one block wide, which are then read in order. The
left one is read where it lies: its few rows stay in the first cache while all panels go by.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Value, constant
from wootz.ir.types import Lanes
from wootz.passes.tiles.cpu.loops import Loops, PrefetchSchedule
from wootz.passes.tiles.cpu.places import LazyTile, Place, number

_ROWS = 6
"""With 2 vectors of 16 registers, or 4 of 32, this leaves just enough for the operands. A product
that is not fused into its sum takes one more."""
_PER_ITERATION = 24
"""Multiply-adds. These hide the loop's own work, and with more LLVM runs out of registers."""
_BURST = 12
"""Fetches. More at once would hold up the multipliers."""
_MAX_PAUSES = 8


class _RegisterBlock(NamedTuple):
    """Some `rows` of the result, and `width` columns from `column` on."""

    rows: Sequence[Value]
    column: Value
    width: int

    def vectors(self, lanes: int) -> list[tuple[int, int]]:
        """Where each of a row's vectors starts in the block, and its width."""
        return [(j, min(lanes, self.width - j)) for j in range(0, self.width, lanes)]


class Product:
    """An `m` by `k` matrix times a `k` by `n` one, which is packed in the memory of `panels`."""

    def __init__(self, loops: Loops, m: int, k: int, n: int, panels: Place) -> None:
        self.loops = loops
        self.m, self.k, self.n = m, k, n
        self.panels = panels
        self.lanes = loops.core.register_size // panels.dtype.itemsize
        self.width = self.lanes * loops.core.registers // 8

    def panel(self, column: Value, width: int) -> Place:
        offset = self.loops.b(ops.mul, column, self.k)
        return self.panels._replace(offset=offset, strides=(number(width), number(1)))

    def pack(self, right: LazyTile) -> None:
        def row(k: Value) -> None:
            def piece(column: Value, width: int) -> None:
                def element(b: Builder, j: Value) -> None:
                    panel.write(b, [k, j], right(b, [k, b(ops.add, column, j)]))

                panel = self.panel(column, width)
                self.loops.together(number(0), width, element)

            self.loops.along(self.n, self.width, piece)

        self.loops.count(0, self.k, 1, row)

    def multiply(
        self, left: Place, target: Place, initial: float | None, schedule: PrefetchSchedule
    ) -> None:
        """Write the product to `target`, added to `initial` or else to what is there."""
        loops, b = self.loops, self.loops.b
        # Bands differ in height by 1 at most, since a low one would leave the multipliers waiting.
        bands = cdiv(self.m, _ROWS if loops.core.has_fma else _ROWS - 1)
        low, higher = divmod(self.m, bands)

        def band(index: Value, height: int, skipped: int) -> None:
            rows = [b(ops.add, b(ops.mul, index, height), skipped + n) for n in range(height)]

            def each(column: Value, width: int) -> None:
                block = _RegisterBlock(rows, column, width)
                cells = [
                    ([row, b(ops.add, column, j)], lanes)
                    for row in rows
                    for j, lanes in block.vectors(self.lanes)
                ]
                before = [
                    target.read_lanes(b, at, lanes)
                    if initial is None
                    else constant(Lanes(target.dtype, lanes), initial)
                    for at, lanes in cells
                ]
                share = schedule.share(
                    b, *loops.progress((bands, self.n), (index, column), self.width)
                )
                after = self.accumulate(left, block, before, share)
                for (at, _), total in zip(cells, after, strict=True):
                    target.write_lanes(b, at, total)

            loops.along(self.n, self.width, each)

        loops.count(0, higher, 1, lambda index: band(index, low + 1, 0))
        loops.count(higher, bands, 1, lambda index: band(index, low, higher))

    def accumulate(
        self,
        left: Place,
        block: _RegisterBlock,
        before: Sequence[Value],
        schedule: PrefetchSchedule,
    ) -> Sequence[Value]:
        """Go along the inner axis, in as many equal parts as `schedule` needs pauses."""
        loops, b, panel = self.loops, self.loops.b, self.panel(block.column, block.width)
        bursts = 1 << max((schedule.fetches - 1) // _BURST, 0).bit_length()
        parts = math.gcd(bursts, self.k, _MAX_PAUSES)
        length, unrolled = self.k // parts, 2 if 2 * len(before) <= _PER_ITERATION else 1

        def step(k: Value, totals: Sequence[Value]) -> list[Value]:
            ys = [panel.read_lanes(b, [k, number(j)], n) for j, n in block.vectors(self.lanes)]
            xs, old = (left.read(b, [row, k]) for row in block.rows), iter(totals)
            return [self.add_product(next(old), x, y) for x in xs for y in ys]

        def part(index: Value, *entering: Value) -> Sequence[Value]:
            def steps(first: Value, count: int, *carried: Value) -> Sequence[Value]:
                totals: Sequence[Value] = carried
                for n in range(count):
                    totals = step(b(ops.add, b(ops.add, start, first), n), totals)
                return totals

            schedule.run(index, parts)
            start = b(ops.mul, index, length)
            return loops.along(length, unrolled, steps, entering)

        return loops.count(0, parts, 1, part, before)

    def add_product(self, total: Value, scalar: Value, vector: Value) -> Value:
        b = self.loops.b
        factors = b(ops.splat, scalar, type=vector.type), vector
        if self.loops.core.has_fma and self.panels.dtype.is_float:
            return b(ops.fma, *factors, total)
        return b(ops.add, b(ops.mul, *factors), total)
