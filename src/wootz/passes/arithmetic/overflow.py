"""Tests for integer overflow in plain arithmetic, as no GPU has a flag for it.

Those of sums are from Warren's "Hacker's Delight". That of a product needs no division.
"""

from __future__ import annotations

from wootz import dtypes
from wootz.dtypes import float32
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import OpKind, Value, literal
from wootz.ir.types import dtype_of


def is_exact(b: Builder, kind: OpKind, x: Value, y: Value) -> Value:
    """Whether `kind`, one of the operations in `overflow.TESTED`, does not wrap."""
    dtype = dtype_of(x.type)
    if (known := literal(y)) is not None and (kind is not ops.shl or 0 <= known < dtype.bits):
        return _with_constant(b, kind, x, known)
    result = b(kind, x, y)
    if kind is ops.mul:
        return b.is_near(result, b(ops.mul, b.convert(x, float32), b.convert(y, float32)))
    if kind is ops.shl:
        is_short = b(ops.lt, b.convert(y, dtypes.integer(dtype.bits, signed=False)), dtype.bits)
        return b(ops.select, is_short, b(ops.eq, b(ops.shr, result, y), x), b(ops.eq, x, 0))
    if dtype.kind == "u":
        return b(ops.le, x, result) if kind is ops.add else b(ops.le, y, x)
    other = b(ops.xor, result, y) if kind is ops.add else b(ops.xor, x, y)
    return b(ops.le, 0, b(ops.and_, b(ops.xor, result, x), other))


def _with_constant(b: Builder, kind: OpKind, x: Value, y: int) -> Value:
    """A test of `x` against the ends of the range in which it may lie."""
    least, most = dtype_of(x.type).limits
    if kind in (ops.add, ops.sub):
        step = y if kind is ops.add else -y
        low, high = least - step, most - step
    elif factor := 1 << y if kind is ops.shl else y:
        first, last = (least, most) if factor > 0 else (most, least)
        low, high = -(-first // factor), last // factor
    else:
        return TRUE
    above = b(ops.le, low, x) if low > least else TRUE
    return b(ops.and_, above, b(ops.le, x, high) if high < most else TRUE)
