"""The derivatives of what threads do together."""

from __future__ import annotations

import math

from wootz.dtypes import int32, int64
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Geometry, Op, Value, constant
from wootz.ir.derivatives import widened
from wootz.passes.derivatives import rules
from wootz.passes.derivatives.terms import Term

_REDUCTIONS = (ops.group_reduce, ops.simd_reduce)
_SCANS = {ops.group_scan: ops.group_reduce, ops.simd_scan: ops.simd_reduce}
COLLECTIVES = (*_REDUCTIONS, *_SCANS, ops.group_broadcast, ops.simd_shuffle)

_LANE_BITS = 5


def push(b: Builder, op: Op, values: list[Value], tangent: Value) -> Value:
    """The tangent of the result. `values` are the operation's result and operands."""
    if op.kind in _REDUCTIONS:
        return b(op.kind, rules.times(b, tangent, _weight(b, op, values)), operator="add")
    return b(op.kind, tangent, *values[2:], **op.attributes)


def pull(b: Builder, op: Op, values: list[Value], cotangent: Value, geometry: Geometry) -> Value:
    """The cotangent of the first operand."""
    if op.kind in _REDUCTIONS:
        return rules.times(b, b(op.kind, cotangent, operator="add"), _weight(b, op, values))
    if op.kind in _SCANS:
        earlier = b(ops.sub, b(op.kind, cotangent, operator="add"), cotangent)
        return b(ops.sub, b(_SCANS[op.kind], cotangent, operator="add"), earlier)
    thread = b.convert(flat_thread(b, geometry), int32)
    if op.kind is ops.simd_shuffle:
        return _from_readers(b, cotangent, values[2], b(ops.and_, thread, (1 << _LANE_BITS) - 1))
    everyone = b(ops.group_reduce, cotangent, operator="add")
    return b(ops.select, b(ops.eq, thread, values[2]), everyone, rules.zero(everyone))


def flat_thread(b: Builder, geometry: Geometry) -> Value:
    return b(ops.thread_index, constant(int64, math.prod(geometry.group_shape)))


def _weight(b: Builder, op: Op, values: list[Value]) -> Value:
    """The derivative of a reduction by this thread's operand."""
    result, own = (Term(b, widened(b, value)) for value in values)
    if op.attributes["operator"] == "mul":
        return _product_of_others(b, own.value)
    if op.attributes["operator"] == "add":
        return own.like(1).value
    hit = own.where(own.equals(result), 1, 0).value
    return b(ops.div, hit, b(op.kind, hit, operator="add"))


def _product_of_others(b: Builder, own: Value) -> Value:
    """Dividing the whole product by this lane's factor would fail at zero."""
    before = b(ops.sub, b(ops.simd_scan, constant(int32, 1), operator="add"), 1)

    def fetch(left: Value, rank: Value, product: Value) -> list[Value]:
        factor = b(ops.simd_shuffle, own, b.convert(b(ops.ctz, left), int32))
        product = b(ops.select, b(ops.eq, rank, before), product, b(ops.mul, product, factor))
        left = b(ops.and_, left, b(ops.sub, left, 1))
        return [b(ops.ne, left, 0), left, b(ops.add, rank, 1), product]

    return b.loop([b(ops.simd_ballot, TRUE), constant(int32, 0), constant(own.type, 1)], fetch)[2]


def _from_readers(b: Builder, cotangent: Value, source: Value, lane: Value) -> Value:
    """The sum of `cotangent` over the lanes whose `source` is this one.

    One ballot for each bit of a lane's number finds them, and each round fetches from one.
    """
    readers = b(ops.simd_ballot, TRUE)
    for bit in range(_LANE_BITS):
        theirs, own = (b(ops.ne, b(ops.and_, number, 1 << bit), 0) for number in (source, lane))
        votes = b(ops.simd_ballot, theirs)
        readers = b(ops.and_, readers, b(ops.select, own, votes, b(ops.not_, votes)))

    def fetch(left: Value, total: Value) -> list[Value]:
        has_one = b(ops.ne, left, 0)
        reader = b(ops.select, has_one, b.convert(b(ops.ctz, left), int32), lane)
        added = b(ops.add, total, b(ops.simd_shuffle, cotangent, reader))
        left = b(ops.and_, left, b(ops.sub, left, 1))
        again = b(ops.ne, b(ops.simd_ballot, b(ops.ne, left, 0)), 0)
        return [again, left, b(ops.select, has_one, added, total)]

    return b.loop([readers, rules.zero(cotangent)], fetch)[1]
