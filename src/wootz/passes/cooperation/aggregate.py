"""Warp-aggregated atomics: sums what the lanes add to one element, and makes one atomic of it.

A GPU takes the atomics on one address one at a time, and the gradient of a number that all threads
share would otherwise wait in that queue. The CPU's vectorizer does the same for its lanes.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int32
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Geometry, Op, Value, constant, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of
from wootz.passes.cooperation.member_masks import WARP


def aggregate_atomics(function: Function, geometry: Geometry, group_size: int) -> Function:
    """Requires: threads that are not yet placed. Ensures: no lane adds a float, for nothing but the
    sum, where it is plain that all do.

    A fence vouches for its own thread's atomics, so a kernel with one is left alone.
    """
    atomics = [op for op in function.body.walk() if op.kind is ops.atomic]
    sums = [op for op in atomics if op.attributes["operator"] == "add"]
    sums = [op for op in sums if dtype_of(op.result.type).is_float]
    if not sums or function.body.has(ops.fence):
        return function
    used = set(function.body.uses())

    def stride(op: Op) -> int | None:
        return None if op.kind is ops.thread_index or op.attributes["axis"] == last else 0

    last = geometry.rank - 1
    in_row = Uniformity(function.body, stride)
    chosen = {op for op in sums if op.result not in used and in_row.is_uniform(*op.operands[:2])}
    if not chosen:
        return function
    reads_back = any(not used.isdisjoint(op.results) for op in atomics)
    return _Aggregator(function, chosen, group_size, reads_back).function(function)


class _Aggregator(Rewriter):
    def __init__(
        self, function: Function, chosen: set[Op], group_size: int, reads_back: bool
    ) -> None:
        super().__init__()
        self.everywhere = Uniformity.across_group(function.body)
        self.chosen, self.group_size, self.reads_back = chosen, group_size, reads_back

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.chosen or not self.everywhere.is_uniform(op.operands[0]):
            return super().rewrite(op)
        b, (pointer, index, value) = self.b, self.all(op.operands)
        first = b.convert(b(ops.ctz, b(ops.simd_ballot, TRUE)), int32)
        lane = b(ops.and_, b(ops.thread_index, constant(int32, self.group_size)), WARP - 1)

        def add(amount: Value) -> Sequence[Value]:
            return self.copy(op, [pointer, index, amount])[:0]

        def together() -> Sequence[Value]:
            total = b(ops.simd_reduce, value, operator="add")
            return b.if_(b(ops.eq, lane, first), lambda: add(total))

        if self.everywhere.is_uniform(op.operands[1]):
            together()
        else:  # A SIMD-group may hold the end of one row and the start of the next.
            strays = b(ops.simd_ballot, b(ops.ne, index, b(ops.simd_shuffle, index, first)))
            b.if_(b(ops.eq, strays, 0), together, lambda: add(value))
        if self.reads_back:
            b.effect(ops.simd_barrier)
        return [undefined(op.result.type)]
