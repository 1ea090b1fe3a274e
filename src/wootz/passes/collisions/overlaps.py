"""Answers the front end's question of whether two arrays may share memory."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import bool_
from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.core import Function, Op, Value, constant
from wootz.passes.collisions.updates import IsApart
from wootz.passes.derivatives.copying import Copier


def decide_overlaps(function: Function, is_apart: IsApart) -> Function:
    """Requires: the front end's own IR. Ensures, in place: no `may_overlap`, nor the code for an
    overlap that cannot be.
    """
    if function.body.has(ops.may_overlap):
        function.body = _Decider(Origins(function), is_apart).function(function).body
    return function


class _Decider(Copier):
    def __init__(self, origins: Origins, is_apart: IsApart) -> None:
        super().__init__()
        self.origins, self.is_apart = origins, is_apart

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is not ops.may_overlap:
            return super().rewrite(op)
        ours, theirs = (self.origins[pointer] for pointer in op.operands)
        are_apart = all(array not in theirs and self.is_apart(array, theirs) for array in ours)
        return [constant(bool_, not are_apart)]
