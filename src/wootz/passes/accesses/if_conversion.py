"""If-conversion of branches that only read: each load is predicated, and the rest always runs.

A GPU waits for the loads in one branch before it enters the next. At the edge of a stencil's
reverse there is a branch for each neighbour, and one such thread holds up its whole group.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Op, Region, Value, constant
from wootz.ir.rewriter import Rewriter

_MOST_WORK = 200


def convert_reads(function: Function) -> Function:
    """Requires: no lanes. Ensures: a short branch that only loads and computes holds one load."""
    return _Converter().function(function)


def _only_reads(op: Op) -> bool:
    if op.kind is ops.if_:
        return all(_only_reads(inner) for region in op.regions for inner in region.ops)
    return op.kind is ops.load or (op.kind.elementwise and op.kind not in (ops.floordiv, ops.mod))


class _Converter(Rewriter):
    """`predicate` says whether the code that is being copied would have run."""

    predicate: Value = TRUE

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, outer = self.b, self.predicate
        if op.kind is ops.load:
            operands, zero = self.all(op.operands), constant(op.result.type, 0)
            return b.if_(outer, lambda: self.copy(op, operands), lambda: [zero])
        if (
            not (op.kind is ops.if_ and _only_reads(op))
            or sum(map(cost_of, op.regions)) > _MOST_WORK
        ):
            return super().rewrite(op)
        condition = self[op.operands[0]]

        def arm(region: Region, is_taken: Value) -> list[Value]:
            self.predicate = b(ops.and_, outer, is_taken)
            return self.region(region)

        arms = arm(op.regions[0], condition), arm(op.regions[1], b(ops.not_, condition))
        self.predicate = outer
        return [b(ops.select, condition, *pair) for pair in zip(*arms, strict=True)]
