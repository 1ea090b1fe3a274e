"""Rewrites the two forms of integer division that Apple's compiler is known to get wrong.

PyTorch found that `(x / 65536) % 6` comes out wrong, and Bend that a constant dividend just
under 2**32 does, since it rounds up on its way through a float.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import uint64
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of
from wootz.passes.dead_code import remove_dead_code

_ROUNDS_UP = range(2**32 - 128, 2**32)


def work_around_divisions(function: Function) -> Function:
    """Requires: `legalize` has run, so that divisions are unsigned, and by no power of two.
    Ensures: no division has either form.
    """
    if not any(map(_is_risky, function.body.walk())):
        return function
    return remove_dead_code(_Workaround().function(function))


def _is_risky(op: Op) -> bool:
    if op.kind not in (ops.floordiv, ops.mod):
        return False
    x, y = op.operands
    if literal(y):
        return dtype_of(x.type).bits <= 32 and _is_high_half(x)
    return (literal(x) or 0) in _ROUNDS_UP


def _is_high_half(value: Value) -> bool:
    """Whether it is a shift by 16, under conversions and masks that a compiler may see through."""
    while value.op and value.op.kind in (ops.convert, ops.and_, ops.xor):
        value = value.op.operands[0]
    shift = value.made_by(ops.shr)
    return shift is not None and literal(shift[1]) == 16


class _Workaround(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _is_risky(op):
            return super().rewrite(op)
        b, (x, y) = self.b, self.all(op.operands)
        quotient = self.by_reciprocal(x, literal(y)) if literal(y) else self.by_halves(x, y)
        return [b(ops.sub, x, b(ops.mul, quotient, y)) if op.kind is ops.mod else quotient]

    def by_reciprocal(self, x: Value, divisor: int) -> Value:
        """The reciprocal has 33 bits, of which the first is added rather than multiplied."""
        b, wide, shift = self.b, self.b.convert(x, uint64), divisor.bit_length()
        rest = (1 << 32 + shift) // divisor + 1 - (1 << 32)
        scaled = b(ops.add, b(ops.shr, b(ops.mul, wide, rest), 32), wide)
        return b.convert(b(ops.shr, scaled, shift), dtype_of(x.type))

    def by_halves(self, x: Value, y: Value) -> Value:
        b = self.b
        even = b(ops.shl, b(ops.floordiv, b(ops.shr, x, 1), y), 1)
        is_short = b(ops.le, y, b(ops.sub, x, b(ops.mul, even, y)))
        return b(ops.add, even, b.convert(is_short, dtype_of(x.type)))
