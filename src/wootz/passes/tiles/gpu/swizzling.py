"""Swizzled layouts: a matrix in group memory, as tensor cores and copy engines take it.

Its rows are cut into panels of up to 128 bytes. Within a panel, each row's 16-byte pieces are
permuted by the row's number, so that neither a row nor a column falls twice in one bank. Where
threads do the reading, rows are padded instead, which keeps each address a base and a constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import DType, int32
from wootz.integers import cdiv, floor_log2, lowest_bit, round_up
from wootz.ir import ops
from wootz.ir.builder import FALSE
from wootz.ir.core import Value, constant, undefined
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.layouts import Fragment, Key, Layout, keys

_PANEL = 128
ALIGNMENT = 8 * _PANEL
"""The hardware takes the permutation from an address, and it repeats after eight rows."""


class SwizzledLayout(NamedTuple):
    """`unit` is the axis of `shape` that runs along the rows in memory."""

    dtype: DType
    shape: tuple[int, ...]
    unit: int
    is_padded: bool = False

    @property
    def rows(self) -> int:
        return self.shape[1 - self.unit]

    @property
    def piece(self) -> int:
        return WIDEST // self.dtype.itemsize

    @property
    def columns(self) -> int:
        pieces = cdiv(self.shape[self.unit], self.piece)
        return (pieces + (self.is_padded and pieces % 4 == 0)) * self.piece

    @property
    def width(self) -> int:
        """The elements in a row of one panel."""
        most = min(lowest_bit(self.columns), _PANEL // self.dtype.itemsize)
        return self.columns if self.is_padded else most

    @property
    def elements(self) -> int:
        return self.rows * self.columns

    @property
    def size(self) -> int:
        """In bytes, up to where another may start."""
        return round_up(
            self.elements * self.dtype.itemsize, WIDEST if self.is_padded else ALIGNMENT
        )

    def plain_index(self, key: Sequence[int]) -> int:
        """Where an element would be if no piece were permuted."""
        panel, column = divmod(key[self.unit], self.width)
        return (panel * self.rows + key[1 - self.unit]) * self.width + column


class Staged(NamedTuple):
    """A matrix that starts at element `origin` of `memory`."""

    swizzle: SwizzledLayout
    memory: Value
    origin: Value

    @property
    def transposed(self) -> Staged:
        dtype, shape, unit, is_padded = self.swizzle
        return self._replace(swizzle=SwizzledLayout(dtype, shape[::-1], 1 - unit, is_padded))

    def place(self, group: Group, bases: Sequence[Value], key: Sequence[int]) -> Value:
        """The element at `bases` plus `key`. The two have no bit in common, so each is permuted
        by itself, and most of what `key` gives stays a constant.
        """
        b, swizzle = group.b, self.swizzle
        width, piece, pieces = swizzle.width, swizzle.piece, swizzle.width // swizzle.piece

        def turn(row: Value) -> Value:
            rows_alike = _PANEL // (width * swizzle.dtype.itemsize)
            pattern = b(ops.and_, b(ops.shr, row, floor_log2(rows_alike)), pieces - 1)
            return b(ops.mul, pattern, piece)

        row, column = bases[1 - swizzle.unit], bases[swizzle.unit]
        if swizzle.is_padded:
            start = b(ops.add, b(ops.mul, row, width), column)
            return b(ops.add, b(ops.add, start, self.origin), swizzle.plain_index(key))
        panel = b(ops.shr, column, floor_log2(width))
        line = b(ops.mul, b(ops.add, b(ops.mul, panel, swizzle.rows), row), width)
        own = key[swizzle.unit] % width // piece * piece
        turned = b(ops.xor, b(ops.and_, column, width - 1), turn(row))
        turned = b(ops.xor, turned, b(ops.xor, turn(constant(int32, key[1 - swizzle.unit])), own))
        start = b(ops.add, self.origin, b(ops.add, line, turned))
        return b(ops.add, start, swizzle.plain_index(key) - own)

    def in_order(self, layout: Layout) -> list[Key]:
        """Neighbours in memory follow one another."""
        return sorted(keys(layout), key=lambda key: key[1 - self.swizzle.unit])

    def read(self, group: Group, layout: Layout, bases: Sequence[Value]) -> dict[Key, Value]:
        return {
            key: group.b(ops.load, self.memory, self.place(group, bases, key))
            for key in self.in_order(layout)
        }

    def fragment(self, group: Group, shape: tuple[int, ...], layout: Layout) -> Fragment:
        """The matrix as a tile of `shape`, which may have more axes of length 1."""
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        flat = tuple(layout[axis] for axis in axes)
        bases = [group.base(axis) for axis in flat]
        found = dict.fromkeys(self.in_order(flat), undefined(self.swizzle.dtype))
        group.read_where(
            [(key, group.is_real(self.swizzle.shape, flat, key)) for key in found],
            lambda key: group.b(ops.load, self.memory, self.place(group, bases, key)),
            found,
        )
        values = {key: found[tuple(key[axis] for axis in axes)] for key in keys(layout)}
        return Fragment(shape, layout, values)

    def write(
        self, group: Group, source: Fragment, axis: int = 0, part: range | None = None
    ) -> None:
        """Write `source`, or one `part` of its `axis`. The parts' length is a power of two."""
        b, layout = group.b, source.layout
        bases, owns = [group.base(each) for each in layout], group.owns(layout)
        low = len(part) - 1 if part else -1
        high, bases[axis] = b(ops.and_, bases[axis], ~low), b(ops.and_, bases[axis], low)

        def is_in_part(at: int) -> Value:
            wanted = part.start - (at & ~low) if part else 0
            is_possible = wanted & ~layout[axis].reach == 0
            return (
                b(ops.eq, high if layout[axis].reach & ~low else constant(int32, 0), wanted)
                if is_possible
                else FALSE
            )

        def one(key: Key) -> None:
            local = [at & low if n == axis else at for n, at in enumerate(key)]
            b.effect(ops.store, self.memory, self.place(group, bases, local), source.values[key])

        conditions = (
            (
                key,
                b.all([owns, is_in_part(key[axis]), group.is_real(source.shape, layout, key)]),
            )
            for key in self.in_order(layout)
        )
        group.each_where(conditions, one)

    def clear(self, group: Group) -> None:
        b, zero = group.b, constant(self.swizzle.dtype, 0)

        def one(at: Value) -> None:
            b.effect(ops.store, self.memory, b(ops.add, self.origin, at), zero)

        b.count(group.thread, constant(int32, self.swizzle.elements), group.size, one)
