"""Float narrowing: does in float16 what was widened to float32 only to be rounded again.

A float32 has more than twice the bits of a float16, so a sum or product that is rounded to both in
turn is as if rounded once (Figueroa, "When is double rounding innocuous?", 1995).
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import float16, float32, int8, int32, uint8, uint32
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, constant, literal
from wootz.ir.rewriter import Rewriter

_LARGEST = 65504


def narrow_to_halves(function: Function) -> Function:
    """Requires: multiply-adds are fused, since these must not be. Ensures: no 32-bit integer goes
    to float16 by way of float32, nor a sum, difference or product of two float16s.
    """
    is_wanted = any(
        op.kind is ops.convert and op.result.type is float16 for op in function.body.walk()
    )
    return _Narrower().function(function) if is_wanted else function


def _is_half(value: Value) -> bool:
    """Whether a float16 can hold the float32 `value`."""
    if (number := literal(value)) is not None:
        return abs(number) <= _LARGEST and literal(constant(float16, number)) == number
    source = value.made_by(ops.convert)
    return source is not None and source[0].type in (float16, int8, uint8)


class _Narrower(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.convert and op.result.type is float16:
            wide = self[op.operands[0]]
            if wide.op and wide.type is float32:
                kind, operands = wide.op.kind, wide.op.operands
                # An integer that a float32 must round is past the largest float16.
                if kind is ops.convert and operands[0].type in (int32, uint32):
                    return [self.b.convert(operands[0], float16)]
                if kind in (ops.add, ops.sub, ops.mul) and all(map(_is_half, operands)):
                    sources = ((x.made_by(ops.convert) or [x])[0] for x in operands)
                    return [self.b(kind, *(self.b.convert(x, float16) for x in sources))]
        return super().rewrite(op)
