"""MMA for hardware whose lanes load their own elements, in whatever layout it has.

A product does not care in which order its terms or columns come, if its operands agree. So the
blocks that a SIMD-group multiplies are interleaved: with `w` of them, term `t` of block `n` is
term `t * w + n` of the tile, and likewise for columns. What a lane holds of all `w` then lies side
by side in memory, and one wide access moves what would take `w` narrow ones.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from wootz.dtypes import float32
from wootz.integers import cdiv, lowest_bit, round_up
from wootz.ir import mma, ops
from wootz.ir.core import Value
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.hardware import LaneLayout
from wootz.passes.tiles.gpu.layouts import Axis, Key, Layout
from wootz.passes.tiles.gpu.mma import Elements, Mma, share_blocks
from wootz.passes.tiles.gpu.swizzling import Staged

_WORTH_A_LOOP = 32
"""Instructions in a step. With so many, unrolling further would only fill the instruction cache."""
_MOST_LOADED = 64
"""Elements of an operand that a thread may take straight from device memory."""


class _Interleaving:
    """How the hardware's `axes` along one dimension cover `size` of it, in SIMD-groups that differ
    in `bits`. A block reaches as far as lanes do, so an instruction may span several.
    """

    def __init__(self, axes: Sequence[Axis], size: int, bits: Sequence[int], most: int) -> None:
        self._bits = bits
        self._block = max((2 * weight for axis in axes for _, weight in axis.bits), default=1)
        self._span = axes[0].extent // self._block
        blocks = round_up(cdiv(size, self._block << len(bits)), self._span)
        self.width = min(most, lowest_bit(blocks))
        self.count = blocks // self._span
        self.in_panel = cdiv(self.width, self._span)

    def offset(self, at: int, instruction: int) -> int:
        block, at = divmod(at + instruction * self._span * self._block, self._block)
        panel, block = divmod(block, self.width)
        return (panel * self._block * self.width << len(self._bits)) + at * self.width + block

    def axis(self, own: Axis, instructions: int) -> Axis:
        bits = [(bit, weight * self.width) for bit, weight in own.bits]
        bits += ((bit, self._block * self.width << n) for n, bit in enumerate(self._bits))
        pairs = itertools.product(own.offsets, range(instructions))
        return Axis(tuple(bits), tuple(sorted(itertools.starmap(self.offset, pairs))))


class _OnDemand(dict[Key, Value]):
    """Elements that are read when first needed, so that few are live at once."""

    def __init__(self, read_around: Callable[[Key], Elements]) -> None:
        self._read_around = read_around

    def __missing__(self, key: Key) -> Value:
        self.update(self._read_around(key))
        return self[key]


class SimdGroupMma(Mma):
    """Metal's 8x8 matrices. Apple does not document their layout; MLX relies on this one."""

    takes_registers = True, True
    instruction = mma.simd_mma

    @property
    def lanes(self) -> Sequence[LaneLayout]:
        """The layouts of the left operand, the right one and the result."""
        return [LaneLayout(((0, 2), (1, 0), (2, 0), (0, 4), (4, 0)), ((0, 0), (0, 1)))] * 3

    def arrange(self, m: int, n: int, bits: int, *, by_rows: bool) -> None:
        (left_rows, left_terms), (right_terms, right_columns), (rows, columns) = (
            layout.axes for layout in self.lanes
        )
        blocks = cdiv(m, rows.extent), cdiv(n, columns.extent)
        downwards, sideways = share_blocks(bits, blocks, by_rows=by_rows)
        most = deepest = WIDEST // (2 * self.dtype.itemsize)
        # One step's operands must fit in group memory, with their padding.
        while deepest > 1 and (m + n) * WIDEST * (deepest + 1) > self.hardware.memory:
            deepest //= 2
        self.rows = down = _Interleaving([left_rows, rows], m, downwards, 1)
        self.columns = across = _Interleaving([right_columns, columns], n, sideways, most)
        self.terms = along = _Interleaving([left_terms, right_terms], self.length, (), deepest)
        self.depth = along.in_panel * left_terms.extent
        self.total = down.axis(rows, down.count), across.axis(columns, across.count)
        self.steps = (
            (down.axis(left_rows, down.count), along.axis(left_terms, along.in_panel)),
            (across.axis(right_columns, across.count), along.axis(right_terms, along.in_panel)),
        )

    def is_rolled(self, steps: int) -> bool:
        in_step = self.rows.count * self.columns.count * self.terms.in_panel
        return steps > 1 and steps * in_step > 2 * _WORTH_A_LOOP

    def fetch(self, group: Group, staged: Staged, layout: Layout, done: Value) -> Elements:
        outer, terms = map(group.base, layout)
        bases, unit = [outer, group.b(ops.add, terms, done)], staged.swizzle.unit

        def read_around(key: Key) -> Elements:
            run = [Axis((), (at,)) for at in key]
            first = key[unit] & -layout[unit].run
            run[unit] = Axis((), tuple(range(first, first + layout[unit].run)))
            return staged.read(group, tuple(run), bases)

        return _OnDemand(read_around)

    def step(self, group: Group, total: Elements, left: Elements, right: Elements) -> Elements:
        total, (rows, columns, terms) = dict(total), (self.rows, self.columns, self.terms)
        left_slots, right_slots, slots = (layout.slots for layout in self.lanes)
        panels = range(0, columns.count, columns.in_panel)
        counts = terms.in_panel, columns.in_panel, rows.count
        for panel, k, nth, i in itertools.product(panels, *map(range, counts)):
            j = panel + nth
            places = [(rows.offset(r, i), columns.offset(c, j)) for r, c in slots]
            operands = [left[rows.offset(r, i), terms.offset(c, k)] for r, c in left_slots]
            operands += (right[columns.offset(c, j), terms.offset(r, k)] for r, c in right_slots)
            operands += (total[key] for key in places)
            found = group.b.append(self.instruction, operands, [float32] * len(places), {}).results
            total.update(zip(places, found, strict=True))
        return total


class TensorMma(SimdGroupMma):
    """Metal 4's `matmul2d`, in the layouts that the device has reported. Its GPUs gain nothing from
    staging.
    """

    instruction = mma.tensor_mma

    @property
    def lanes(self) -> Sequence[LaneLayout]:
        return self.hardware.tensors

    def loads_directly(self, side: int) -> bool:
        outer, terms = self.whole(side, self.length)
        return len(outer.offsets) * len(terms.offsets) <= _MOST_LOADED
