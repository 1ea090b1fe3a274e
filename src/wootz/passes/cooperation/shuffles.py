"""Finds the shuffles that follow a fixed pattern, which cost Apple's GPUs far less than others."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int32
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.core import Function, Op, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import is_integer

_LANES = 32


def select_shuffles(function: Function) -> Function:
    """Requires: `within` is not yet lowered. Ensures: a `simd_shuffle` that reads the lane at one
    distance for all has the `pattern` "xor", "up" or "down", and that distance for its operand.
    """
    return (
        _Selector(function).function(function) if function.body.has(ops.simd_shuffle) else function
    )


def _low_bits(value: Value) -> Value:
    """What has the same bits as `value` in a lane's number."""
    while op := value.op:
        is_cast = (
            op.kind is ops.convert and is_integer(op.operands[0].type) and is_integer(value.type)
        )
        if not (is_cast or (op.kind is ops.and_ and literal(op.operands[1]) == _LANES - 1)):
            break
        value = op.operands[0]
    return value


def _is_thread(value: Value) -> bool:
    return _low_bits(value).made_by(ops.thread_index) is not None


class _Selector(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.uniformity = Uniformity.across_threads(function.body, _LANES)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.simd_shuffle and (found := self.pattern(_low_bits(op.operands[1]))):
            return [self.b(op.kind, self[op.operands[0]], found[1], pattern=found[0])]
        return super().rewrite(op)

    def pattern(self, source: Value) -> tuple[str, Value] | None:
        if terms := source.made_by(ops.xor):
            for lane, mask in (terms, terms[::-1]):
                if _is_thread(lane) and self.uniformity.is_uniform(mask):
                    return "xor", self.b(ops.and_, self.b.convert(self[mask], int32), _LANES - 1)
        # The lane at a distance if there is one, and otherwise the thread's own.
        exists, other, own = source.made_by(ops.select) or (source, source, source)
        bounds, terms = exists.made_by(ops.within), other.made_by(ops.add)
        if not (bounds and terms and bounds[0] is other and literal(bounds[1]) == _LANES):
            return None
        masked, distance = own.made_by(ops.and_), literal(terms[1]) or _LANES
        is_lane = masked and literal(masked[1]) == _LANES - 1 and _is_thread(own)
        if terms[0] is own and is_lane and abs(distance) < _LANES:
            return "down" if distance > 0 else "up", constant(int32, abs(distance))
        return None
