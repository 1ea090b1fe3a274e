"""Float narrowing: does in float16 what was widened to float32 only to be rounded again.

A float32 has more than twice the bits of a float16, so a sum or product that is rounded to both in
turn is as if rounded once (Figueroa, "When is double rounding innocuous?", 1995). Metal's
specification would let subnormal halves flush, but Mesa's driver has Apple's GPUs keeping them.

Converting an integer is slow. But the float16s from 1024 to 2047 have their distance from 1024 as
their low bits, so a small one takes only an `or` and a subtraction, which absorbs a zero point.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import float16, float32, int32, uint8, uint16, uint32
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, constant, literal
from wootz.ir.rewriter import Rewriter

_LARGEST = 65504
_BIAS, _BIAS_BITS = 1024, 0x6400
_BOTH_HALVES = 0x1_0001


def narrow_to_halves(function: Function) -> Function:
    """Requires: multiply-adds are fused, since these must not be. Ensures: no byte or word goes
    to float16 by way of float32, nor a sum, difference or product of two float16s.
    """
    is_wanted = any(
        op.kind is ops.convert and op.result.type is float16 for op in function.body.walk()
    )
    return _Narrower().function(function) if is_wanted else function


def _is_half(value: Value) -> bool:
    """Whether a float16 can hold the float32 `value`."""
    if (number := literal(value)) is not None:
        return bool(abs(number) <= _LARGEST and literal(constant(float16, number)) == number)
    source = value.made_by(ops.convert)
    return source is not None and source[0].type is float16


class _Narrower(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[Value, Value] = {}
        """The biased form of each."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_rounding = op.kind is ops.convert and op.result.type is float16
        narrowed = is_rounding and self.narrowed(self[op.operands[0]])
        return [narrowed] if narrowed else super().rewrite(op)

    def narrowed(self, wide: Value) -> Value | None:
        if not wide.op or wide.type is not float32:
            return None
        kind, operands = wide.op.kind, wide.op.operands
        if kind is ops.convert and operands[0].type in (uint8, int32, uint32):
            # An integer that a float32 must round is past the largest float16.
            return self.field(operands[0]) or self.b.convert(operands[0], float16)
        if kind not in (ops.add, ops.sub, ops.mul) or not all(map(_is_half, operands)):
            return None
        x, y = ((value.made_by(ops.convert) or [value])[0] for value in operands)
        if kind is ops.sub and literal(y) in range(_BIAS + 1) and (biased := self.biased(x)):
            return self.b(ops.sub, biased, _BIAS + literal(y))
        return self.b(kind, self.b.convert(x, float16), self.b.convert(y, float16))

    def biased(self, value: Value) -> Value | None:
        """The float16 that is `_BIAS` more, if `value` is known to be a small whole number."""
        b, (source,) = self.b, value.made_by(ops.convert) or [value]
        if source.type is uint8:
            return b.bitcast(b(ops.or_, b.convert(source, uint16), _BIAS_BITS), float16)
        return self.fields.get(value)

    def field(self, value: Value) -> Value | None:
        """Some bits of a word as a float16. The field 16 bits away shares the work."""
        b, (shifted, mask) = self.b, value.made_by(ops.and_) or (value, value)
        word, count = shifted.made_by(ops.shr) or (shifted, constant(value.type, 0))
        bits, start = literal(mask), literal(count)
        if bits is None or start is None or not (0 <= bits < _BIAS and 0 <= start < 32):
            return None
        if value.type is uint8 or bits << start % 16 >= 1 << 16:
            return None
        both = b(ops.and_, b(ops.shr, word, start % 16), bits * _BOTH_HALVES)
        both = b(ops.or_, both, _BIAS_BITS * _BOTH_HALVES)
        biased = b.bitcast(b.convert(b(ops.shr, both, start & 16), uint16), float16)
        found = b(ops.sub, biased, _BIAS)
        self.fields[found] = biased
        return found
