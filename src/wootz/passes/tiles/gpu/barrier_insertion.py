"""Barrier insertion: makes a tile's accesses happen in the order of the program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.ir import ops, tiles
from wootz.ir.analyses.pointers import ACCESSES, Origins, is_write
from wootz.ir.core import Effect, Function, Geometry, Op, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, pointer_of


class _Touch(NamedTuple):
    """`memory` is an array, or `None` for all device memory, where arguments may overlap.

    Two that are both `own` need no barrier of ours: they are the author's care, or one thread's.
    """

    memory: Value | None
    writes: bool
    own: bool

    def clashes(self, other: _Touch) -> bool:
        is_hazard = self.memory is other.memory and (self.writes or other.writes)
        return is_hazard and not (self.own and other.own)


def insert_barriers_between_accesses(
    function: Function, geometry: Geometry, may_overlap: bool
) -> Function:
    """Requires: tiles under uniform control. Ensures: a barrier lies between any two accesses to
    one memory, if one writes and one is a tile's. In a block-level kernel one thread will make the
    other writes, so those count against reads. A barrier between earlier work and a loop is outside
    the loop, whose loads may start early.
    """
    orderer = _Orderer(function, block_level=geometry.block_level, may_overlap=may_overlap)
    orderer.plan(function.body, frozenset())
    return orderer.function(function)


class _Orderer(Rewriter):
    def __init__(self, function: Function, *, block_level: bool, may_overlap: bool) -> None:
        super().__init__()
        self.origins = Origins(function)
        self.block_level = block_level
        self.may_overlap = may_overlap
        self.after_barrier: set[Op] = set()

    def touches(self, step: Op) -> frozenset[_Touch]:
        found = set()
        for op in (step, *(inner for region in step.regions for inner in region.walk())):
            if op.kind in ACCESSES or op.kind in tiles.ACCESSES:
                space, writes = pointer_of(op.operands[0].type).space, is_write(op)
                own = op.kind in ACCESSES and not (self.block_level and op.kind is ops.load)
                if space is Space.GROUP or (space is Space.DEVICE and not self.may_overlap):
                    found |= {_Touch(array, writes, own) for array in self.origins[op.operands[0]]}
                elif space is Space.DEVICE:
                    found.add(_Touch(None, writes, own))
        return frozenset(found)

    def is_uniform(self, op: Op) -> bool:
        """Whether a barrier may stand within a branch or loop."""
        inner = (each for region in op.regions for each in region.walk())
        needs_all = op.effects & Effect.SYNCHRONISES or any(map(tiles.involves_tiles, inner))
        return bool(op.regions) and bool(self.block_level or needs_all)

    def plan(self, region: Region, recent: frozenset[_Touch]) -> frozenset[_Touch]:
        """`recent` has what may have been touched since the last barrier, as does the result."""
        for op in region.ops:
            if op.kind is ops.barrier:
                recent = frozenset()
            elif op.kind is ops.if_ and self.is_uniform(op):
                recent = self.plan(op.regions[0], recent) | self.plan(op.regions[1], recent)
            else:
                new = self.touches(op)
                if op in self.after_barrier or any(a.clashes(b) for a in new for b in recent):
                    self.after_barrier.add(op)
                    recent = frozenset()
                recent = self.repeated(op, recent) if self.is_uniform(op) else recent | new
        return recent

    def repeated(self, loop: Op, recent: frozenset[_Touch]) -> frozenset[_Touch]:
        while not (following := self.plan(loop.regions[0], recent)) <= recent:
            recent |= following
        return recent

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.after_barrier:
            self.b.effect(ops.barrier)
        return super().rewrite(op)
