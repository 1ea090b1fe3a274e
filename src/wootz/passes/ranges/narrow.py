"""Does in 32 bits the 64-bit arithmetic that does not need more.

A GPU takes several instructions for each 64-bit operation, and a CPU fits half as many lanes.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import bool_, int32, int64
from wootz.ir import ops, overflow
from wootz.ir.analyses.intervals import Interval, Intervals
from wootz.ir.analyses.pointers import ACCESSES
from wootz.ir.core import Constant, Function, Op, Region, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of

# These need the whole of each operand.
ORDERED = (
    *(ops.floordiv, ops.mod, ops.minimum, ops.maximum, ops.abs_, ops.wrap, ops.within),
    *(ops.index, ops.group_index, ops.thread_index, *ops.COMPARISONS),
)


def narrow_integers(function: Function) -> Function:
    """Requires: checks are not yet lowered. Ensures: an int64 that fits, or whose high half is not
    needed, is worked out in 32 bits.

    Each value is offered in both widths, so dead code must be removed afterwards. An index that is
    in bounds fits in 32 bits however it was computed. If some array is too large for that, nothing
    is narrowed: mixed widths would hide which accesses are consecutive.
    """
    if any(
        op.kind is ops.assume and op.attributes.get("small") is False for op in function.body.ops
    ):
        return function
    return _Narrower(Intervals(function)).function(function)


def _is_narrow(interval: Interval) -> bool:
    least, most = int32.limits
    return least <= interval[0] and interval[1] <= most


class _Narrower(Rewriter):
    def __init__(self, intervals: Intervals) -> None:
        super().__init__()
        self.intervals = intervals
        self.low_halves: dict[Value, Value] = {}

    def fits(self, *values: Value) -> bool:
        """Whether the int64s among `values` all fit in 32 bits."""
        return all(_is_narrow(self.intervals[value]) for value in values if value.type is int64)

    def low(self, value: Value) -> Value:
        if value.type is not int64:
            return self[value]
        return self.low_halves.get(value) or self.b.convert(self[value], int32)

    def widened(self, value: Value, model: Value) -> Value:
        if not (value.name or isinstance(value, Constant)):
            value.name = model.name
        return self.b.convert(value, int64) if model.type is int64 else value

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, kind, operands = self.b, op.kind, op.operands
        if op.regions:
            return self.control(op)
        if kind in ACCESSES:
            return self.copy(
                op, [self[operands[0]], self.low(operands[1]), *self.all(operands[2:])]
            )
        if len(op.results) != 1 or not any(operand.type is int64 for operand in operands):
            return super().rewrite(op)
        result = op.result
        if result.type is bool_ and len(set(known := self.intervals[result])) == 1:
            return [constant(bool_, known[0])]
        is_short_shift = kind in (ops.shl, ops.shr) and literal(operands[1]) in range(32)
        if kind in overflow.MODULAR or (is_short_shift and kind is ops.shl):
            self.low_halves[result] = b(kind, *map(self.low, operands))
            if self.fits(result):
                return [self.widened(self.low_halves[result], result)]
        elif (kind in ORDERED or is_short_shift) and self.fits(result, *operands):
            return [self.widened(b(kind, *map(self.low, operands), **op.attributes), result)]
        elif kind is ops.convert:
            target = dtype_of(result.type)
            if self.fits(*operands) or (target.is_integer and target.bits <= 32):
                return [b.convert(self.low(operands[0]), target)]
        return super().rewrite(op)

    def control(self, op: Op) -> Sequence[Value]:
        """A branch or loop that passes in 32 bits each value that fits."""
        b, narrow = self.b, [self.fits(result) for result in op.results]

        def passed(values: Sequence[Value]) -> list[Value]:
            flags = [False] * (len(values) - len(narrow)) + narrow
            return [self.low(v) if flag else self[v] for v, flag in zip(values, flags, strict=True)]

        def run(region: Region, *arguments: Value) -> list[Value]:
            self.region(region, list(map(self.widened, arguments, region.arguments)))
            return passed(region.results)

        def body(*arguments: Value) -> list[Value]:
            return run(op.regions[0], *arguments)

        if op.kind is ops.if_:
            results = b.if_(self[op.operands[0]], body, lambda: run(op.regions[1]))
        elif op.kind is ops.loop:
            results = b.loop(passed(op.operands), body)
        else:
            bounds = op.operands[:3]
            _, stop, step = known = self.intervals.bounds[op]
            is_narrow = all(map(_is_narrow, known))
            new = list(map(self.low, bounds)) if is_narrow else self.all(bounds)
            reach = max(map(abs, stop)) + max(map(abs, step))
            bounded = reach <= dtype_of(new[0].type).limits[1]
            results = b.for_(
                new, passed(op.operands[3:]), body, **op.attributes | {"bounded": bounded}
            )
        return list(map(self.widened, results, op.results))
