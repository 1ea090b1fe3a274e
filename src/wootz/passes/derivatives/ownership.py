"""Disjoint access: whether the threads or groups of a launch keep to their parts of an array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wootz.ir import ops, tiles
from wootz.ir.core import Op, OpKind, Value, literal
from wootz.ir.types import shape_of
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.primal import Primal


class _Band(NamedTuple):
    """Along the array's axis of that `size`, each position along the grid's `axis` has `width`
    indices to itself.
    """

    axis: int
    size: Value
    width: int = 1


def is_private(primal: Primal, array: Value) -> bool:
    """Whether each axis of the grid has one of the array along which all accesses keep to a band.

    Tiles need only keep to their group's, as need all the accesses of a block-level kernel.
    """
    accesses = [op for op in primal.body.walk() if op.kind in memory.ACCESSES]
    accesses = [op for op in accesses if op.operands[0] is array]
    by_groups = primal.geometry.block_level or all(op.kind in tiles.ACCESSES for op in accesses)
    finder = _Finder(primal, array, ops.group_index if by_groups else ops.index)
    bands = [set(finder.of_access(op)) for op in accesses]
    common = set.intersection(*bands) if bands else set()
    return len({band.axis for band in common}) == primal.geometry.rank


class _Finder:
    def __init__(self, primal: Primal, array: Value, position: OpKind) -> None:
        sizes, strides = primal.requirements.axes(array)
        self.strides = dict(zip(sizes, [*strides, memory.ONE], strict=False))
        self.position = position

    def of_access(self, op: Op) -> Iterator[_Band]:
        if op.kind not in tiles.ACCESSES:
            yield from self.of_offset(op.operands[1])
        elif op.kind in (tiles.load, tiles.store) and self.position is ops.group_index:
            _, offset, extents = tiles.Window.of(op.operands)
            yield from self.of_offset(offset)
            shape = shape_of((op.results or op.operands)[-1].type)
            for (start, size, stride), length in zip(extents, shape, strict=True):
                block, width = start.made_by(ops.mul) or (start, memory.ONE)
                if (literal(width) or 0) >= length:
                    yield from self.band(block, size, stride, literal(width))

    def of_offset(self, offset: Value) -> Iterator[_Band]:
        """A subscript's axis is told by the size with which it is wrapped."""
        for term in offset.made_by(ops.add) or ():
            yield from self.of_offset(term)
        subscript, stride = offset.made_by(ops.mul) or (offset, memory.ONE)
        if wrapped := subscript.made_by(ops.wrap):
            yield from self.band(wrapped[0], wrapped[1], stride)

    def band(self, block: Value, size: Value, stride: Value, width: int = 1) -> Iterator[_Band]:
        if block.op and block.op.kind is self.position and self.strides.get(size) is stride:
            yield _Band(block.op.attributes["axis"], size, width)
