"""Matrix multiply-accumulate (MMA): in plain arithmetic, and on tensor cores."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from wootz.dtypes import DType, float32, int32, uint32
from wootz.integers import cdiv, ceil_log2, floor_power, lowest_bit
from wootz.ir import mma, ops
from wootz.ir.builder import TRUE
from wootz.ir.core import Value, constant, literal
from wootz.ir.types import dtype_of
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.hardware import Hardware
from wootz.passes.tiles.gpu.layouts import LANE_BITS, Axis, Fragment, Key, Layout, keys
from wootz.passes.tiles.gpu.swizzling import Staged

Elements: TypeAlias = dict[Key, Value]
Operand: TypeAlias = Fragment | Staged
"""The left matrix, or the right one transposed: either way, its second axis is summed over."""


class Mma:
    """A product of `m` by `n` that sums `length` terms, in a group with `bits`.

    `total` is the result's layout. `steps` has that of each operand for `depth` terms of the sum.
    This base class is plain arithmetic.
    """

    depth = 4
    takes_registers: ClassVar[tuple[bool, bool]] = False, False
    reads_in_background: ClassVar[bool] = False
    total: Layout
    steps: tuple[Layout, Layout]

    def __init__(
        self, dtype: DType, shape: Key, bits: int, hardware: Hardware, *, by_rows: bool
    ) -> None:
        """With `by_rows`, a row should stay in one SIMD-group, for a reduction or next product."""
        self.dtype = dtype
        self.hardware = hardware
        m, n, self.length = shape
        self.arrange(m, n, bits, by_rows=by_rows)

    def arrange(self, m: int, n: int, bits: int, *, by_rows: bool) -> None:
        run = min(lowest_bit(n), 4, floor_power(max(m * n >> bits, 1)))
        row_bits = _share(bits, m, n // run, row_cost=1, column_cost=run)
        column_bits = min(bits - row_bits, ceil_log2(n // run))
        columns = Axis((), tuple(range(run))).tiled(range(column_bits), n)
        rows = Axis().tiled(range(column_bits, column_bits + row_bits), m)
        terms = Axis((), tuple(range(self.depth)))
        self.total, self.steps = (rows, columns), ((rows, terms), (columns, terms))

    def keeps_in_registers(self, side: int) -> bool:
        """Whether an operand that a loop does not change stays there, or else in group memory."""
        return side == 0 and self.takes_registers[0] and not self.reads_in_background

    def loads_directly(self, side: int) -> bool:
        """Whether an operand in device memory is best loaded by the threads that multiply it."""
        return False

    def whole(self, side: int, length: int) -> Layout:
        """The layout of an operand that is held in registers."""
        outer, terms = self.steps[side]
        return outer, terms.tiled((), length)

    def multiply(
        self, group: Group, total: Elements, operands: Sequence[Operand], firsts: Key, count: int
    ) -> Elements:
        """Add `count` terms of the sum. `firsts` says where they start in each operand."""
        b = group.b

        def step(done: Value, total: Elements) -> Elements:
            factors = [
                self.fetch(group, operand, layout, b(ops.add, done, first))
                if isinstance(operand, Staged)
                else _terms(operand, layout, first + literal(done))
                for operand, layout, first in zip(operands, self.steps, firsts, strict=True)
            ]
            return self.step(group, total, *factors)

        def iteration(n: Value, *carried: Value) -> list[Value]:
            following = step(b(ops.mul, n, self.depth), dict(zip(total, carried, strict=True)))
            return [TRUE, *(following[key] for key in total)]

        steps = range(0, count, self.depth)
        if self.is_rolled(len(steps)) and all(isinstance(each, Staged) for each in operands):
            bounds = [constant(int32, n) for n in (0, len(steps), 1)]
            return dict(zip(total, b.for_(bounds, [*total.values()], iteration), strict=True))
        for done in steps:
            total = step(constant(int32, done), total)
        return total

    def is_rolled(self, steps: int) -> bool:
        return steps > 2

    def finish(self, group: Group, total: Elements, *, lagging: bool = False) -> Elements:
        """Wait for what runs in the background; if `lagging`, for all but the last `multiply`."""
        return total

    def fetch(self, group: Group, staged: Staged, layout: Layout, done: Value) -> Elements:
        outer, terms = map(group.base, layout)
        return staged.read(group, layout, [outer, group.b(ops.add, terms, done)])

    def step(self, group: Group, total: Elements, left: Elements, right: Elements) -> Elements:
        b, total = group.b, dict(total)
        for k, (i, j) in itertools.product(range(self.depth), total):
            dtype = dtype_of(total[i, j].type)
            x, y = b.convert(left[i, k], dtype), b.convert(right[j, k], dtype)
            total[i, j] = b(ops.add, total[i, j], b(ops.mul, x, y))
        return total


class WarpMma(Mma):
    """NVIDIA's `mma.m16n8k16`, twice for a square block. Lanes lie `down` and `across` one."""

    down = Axis(((2, 1), (3, 2), (4, 4)), (0, 8))
    across = Axis(((0, 2), (1, 4)), (0, 1, 8, 9))
    depth = 16
    takes_registers: ClassVar[tuple[bool, bool]] = True, True
    _QUARTERS = ((0, 0), (8, 0), (0, 8), (8, 8))

    def arrange(self, m: int, n: int, bits: int, *, by_rows: bool) -> None:
        blocks = cdiv(m, self.depth), cdiv(n, self.depth)
        downwards, sideways = share_blocks(bits, blocks, by_rows=by_rows)
        rows = self.down.tiled(downwards, m)
        self.total = rows, self.across.tiled(sideways, n)
        self.steps = (rows, self.across), (self.down.tiled(sideways, n), self.across)

    def corners(self, axis: int) -> list[int]:
        """The offset of each of a thread's blocks along an axis of the result."""
        return [at for at in self.total[axis].offsets if at % self.depth == 0]

    def is_rolled(self, steps: int) -> bool:
        return steps > 8

    def multiply(
        self, group: Group, total: Elements, operands: Sequence[Operand], firsts: Key, count: int
    ) -> Elements:
        paired = [_paired(group, operand) for operand in operands]
        return super().multiply(group, total, paired, firsts, count)

    def fetch(self, group: Group, staged: Staged, layout: Layout, done: Value) -> Elements:
        """Each lane names one row in memory of one quarter, and gets two elements of them all."""
        b, in_row = group.b, ((0, 1), (1, 2), (2, 4))
        warps = tuple(pair for pair in layout[0].bits if pair[0] >= LANE_BITS)
        lanes = [[(3, 8), *warps], [(4, 8)]]
        lanes[1 - staged.swizzle.unit][:0] = in_row
        outer, terms = (group.base(Axis(tuple(bits))) for bits in lanes)
        terms, ahead = (
            (terms, literal(done)) if literal(done) is not None else (b(ops.add, terms, done), 0)
        )
        found: Elements = {}
        for at in layout[0].offsets[::2]:
            operands = [staged.memory, staged.place(group, [outer, terms], (at, ahead))]
            attributes = {"transposed": staged.swizzle.unit == 0}
            quarters = b.append(mma.ldmatrix, operands, [uint32] * 4, attributes).results
            found.update(zip(((at + i, k) for i, k in self._QUARTERS), quarters, strict=True))
        return found

    def step(self, group: Group, total: Elements, left: Elements, right: Elements) -> Elements:
        total = dict(total)
        for i, j in itertools.product(self.corners(0), self.steps[1][0].offsets):
            places = [(i + down, j + along) for down in (0, 8) for along in (0, 1)]
            operands = [
                *(left[i + down, k] for down, k in self._QUARTERS),
                right[j, 0],
                right[j, 8],
            ]
            operands += (total[key] for key in places)
            attributes = {"element": self.dtype.name}
            found = group.b.append(mma.warp_mma, operands, [float32] * 4, attributes).results
            total.update(zip(places, found, strict=True))
        return total


class WarpgroupMma(WarpMma):
    """Hopper's `wgmma`: four warps, laid out by rows as for `mma`, take 64 whole rows at once.

    Its left operand must be in registers only if each iteration makes it anew. `ptxas` 13.0 takes
    the registers of one that lasts for other uses, and the next iteration multiplies garbage.
    """

    takes_registers = True, False
    reads_in_background = True
    ROWS, _MOST_COLUMNS = 64, 256

    @property
    def products(self) -> int:
        """How many one `multiply` starts."""
        return len(self.corners(0)) * cdiv(self.total[1].extent, self._MOST_COLUMNS)

    def multiply(
        self, group: Group, total: Elements, operands: Sequence[Operand], firsts: Key, count: int
    ) -> Elements:
        b, left, right, total = group.b, _paired(group, operands[0]), operands[1], dict(total)
        assert isinstance(right, Staged)
        steps, width = range(0, count, self.depth), self.total[1].extent
        teams = self.total[0].reach // self.ROWS + 1
        team = b(ops.and_, b(ops.shr, group.warp, 2), teams - 1)

        def described(
            staged: Staged, corner: Key, nth: Value
        ) -> tuple[list[Value], mma.MatrixDescriptor]:
            swizzle, size = staged.swizzle, staged.swizzle.dtype.itemsize
            apart = swizzle.plain_index((self.ROWS, 0))
            origin = b(ops.add, staged.origin, b(ops.mul, nth, apart))
            offsets = tuple(swizzle.plain_index((corner[0], corner[1] + k)) * size for k in steps)
            layout = swizzle.width * size, swizzle.rows * swizzle.width * size, swizzle.unit == 0
            return [staged.memory, origin], mma.MatrixDescriptor(*layout, offsets)

        for i, j in itertools.product(self.corners(0), range(0, width, self._MOST_COLUMNS)):
            starts = range(j, min(j + self._MOST_COLUMNS, width), 8)
            places = [(i + down, at + n) for at in starts for down in (0, 8) for n in (0, 1)]
            given, matrix = described(right, (j, firsts[1]), constant(int32, 0))
            attributes = {"element": right.swizzle.dtype.name, "right": tuple(matrix), "left": None}
            if isinstance(left, Staged):
                address, matrix = described(left, (i, firsts[0]), team)
                given, attributes["left"] = given + address, tuple(matrix)
            else:
                quarters = itertools.product(steps, self._QUARTERS)
                given += (left.values[i + down, firsts[0] + k + n] for k, (down, n) in quarters)
            given += (total[key] for key in places)
            op = b.append(mma.warpgroup_mma, given, [float32] * len(places), attributes)
            total.update(zip(places, op.results, strict=True))
        return total

    def finish(self, group: Group, total: Elements, *, lagging: bool = False) -> Elements:
        values, pending = [*total.values()], self.products if lagging else 0
        op = group.b.append(
            mma.warpgroup_wait, values, [float32] * len(values), {"pending": pending}
        )
        return dict(zip(total, op.results, strict=True))


def _paired(group: Group, operand: Operand) -> Operand:
    """Registers as NVIDIA takes them: two neighbours in one, under the key of the first."""
    if isinstance(operand, Staged):
        return operand
    old = operand.values
    new: Elements = {
        (i, k): group.b(mma.pair, old[i, k], old[i, k + 1]) for i, k in old if k % 2 == 0
    }
    return operand._replace(values=new)


def _terms(operand: Fragment, layout: Layout, first: int) -> Elements:
    found = ((key, operand.values.get((key[0], first + key[1]))) for key in keys(layout))
    return {key: value for key, value in found if value}


def share_blocks(bits: int, blocks: tuple[int, int], *, by_rows: bool) -> tuple[range, range]:
    """The bits of the SIMD-groups that lie down a matrix of `blocks`, and of those across it."""
    spare = bits - LANE_BITS
    row_bits = min(spare, ceil_log2(blocks[0])) if by_rows else _share(spare, *blocks)
    middle = LANE_BITS + row_bits
    column_bits = min(spare - row_bits, ceil_log2(blocks[1]))
    return range(LANE_BITS, middle), range(middle, middle + column_bits)


def _share(bits: int, rows: int, columns: int, row_cost: int = 1, column_cost: int = 1) -> int:
    """How many of `bits` should go to the rows, so that a thread has least to do and to read."""

    def cost(taken: int) -> tuple[int, int]:
        own = -(-rows >> taken), -(-columns >> (bits - taken))
        return own[0] * own[1], own[0] * row_cost + own[1] * column_cost

    return min(range(min(bits, ceil_log2(rows)) + 1), key=cost)
