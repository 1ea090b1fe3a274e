"""Reassociates each index into a base plus a constant, so that neighbours are seen to be so.

`row + (j + 1)` and `2 * (j + 1)` hide their constants. Integers wrap, so to move one is exact.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of

_ACCESSES = (ops.load, ops.store)
_DEEPEST = 8


def separate_offsets(function: Function) -> Function:
    """Requires: no lanes. Ensures: the constant terms of an index are added last, if its region
    has another such access to that array.
    """
    kindred: set[Op] = set()
    for region in function.body.nested():
        kinds = {op: (op.kind, op.operands[0]) for op in region.ops if op.kind in _ACCESSES}
        counts = Counter(kinds.values())
        kindred.update(op for op, kind in kinds.items() if counts[kind] > 1)
    return _Separator(kindred).function(function) if kindred else function


class _Separator(Rewriter):
    def __init__(self, accesses: set[Op]) -> None:
        super().__init__()
        self.accesses = accesses

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.accesses:
            return super().rewrite(op)
        pointer, index, *stored = self.all(op.operands)
        return self.copy(op, [pointer, self.b(ops.add, *self.terms(index, _DEEPEST)), *stored])

    def terms(self, value: Value, depth: int) -> tuple[Value, int]:
        """A base and a constant whose sum is `value`."""
        b, op, known = self.b, value.op, literal(value)
        if known is not None:
            return constant(value.type, 0), known
        if not (op and depth):
            return value, 0
        if op.kind in (ops.add, ops.sub):
            (x, m), (y, n) = (self.terms(operand, depth - 1) for operand in op.operands)
            if m or n:
                return b(op.kind, x, y), m + n if op.kind is ops.add else m - n
        elif op.kind in (ops.mul, ops.shl) and (by := literal(op.operands[1])) is not None:
            x, m = self.terms(op.operands[0], depth - 1)
            if m and (op.kind is ops.mul or 0 <= by < dtype_of(value.type).bits):
                return b(op.kind, x, by), m * by if op.kind is ops.mul else m << by
        return value, 0
