"""Names the lanes that take part in each SIMD-group operation.

Since Volta, NVIDIA's lanes that took the same branch need not run together, so asking the hardware
which are active gives no reliable answer. A ballot before each divergent branch does.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int32, uint32
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import TRUE
from wootz.ir.core import Effect, Function, Op, Region, Value, constant
from wootz.ir.rewriter import Rewriter

WARP = 32


def add_member_masks(function: Function, group_size: int) -> Function:
    """Requires: no `for`, SIMD reductions or scans. Ensures: warp operations for SIMD ones."""
    if not function.effects & Effect.CONVERGES:
        return function
    return _Namer(function, group_size).function(function)


class _Namer(Rewriter):
    def __init__(self, function: Function, size: int) -> None:
        super().__init__()
        self.uniformity = Uniformity.across_threads(function.body, WARP)
        self.members: Value = constant(uint32, -1)
        if size % WARP:
            thread = self.b(ops.thread_index, constant(int32, size))
            in_last = self.b(ops.le, size - size % WARP, thread)
            self.members = self.b(ops.select, in_last, (1 << size % WARP) - 1, self.members)

    def among(self, members: Value, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        outer, self.members = self.members, members
        results = self.region(region, arguments)
        self.members = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands, members = self.b, self.all(op.operands), self.members
        if op.kind is ops.simd_ballot:
            return [members if operands[0] is TRUE else b(ops.warp_ballot, members, *operands)]
        if op.kind is ops.simd_shuffle:
            return [b(ops.warp_shuffle, members, *operands)]
        if op.kind is ops.simd_barrier:
            b.effect(ops.warp_barrier, members)
            return []
        if not (op.regions and op.effects & Effect.CONVERGES and self.uniformity.diverges(op)):
            return self.copy(op, operands)
        if op.kind is ops.if_:
            taken = b(ops.warp_ballot, members, operands[0])
            return b.if_(
                operands[0],
                lambda: self.among(taken, op.regions[0]),
                lambda: self.among(b(ops.xor, members, taken), op.regions[1]),
            )

        def body(looping: Value, *arguments: Value) -> list[Value]:
            again, *carried = self.among(looping, op.regions[0], arguments)
            return [again, b(ops.warp_ballot, looping, again), *carried]

        return b.loop([members, *operands], body)[1:]
