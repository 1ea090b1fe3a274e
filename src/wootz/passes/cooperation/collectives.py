"""Builds what groups and SIMD-groups do together out of what the target has."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.dtypes import bool_
from wootz.ir import ops
from wootz.ir.core import Effect, Function, Geometry, Op, Value, constant
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of
from wootz.passes import RoutineLookup
from wootz.passes.faults.reports import from_words, to_words

_GROUP = (ops.group_reduce, ops.group_scan, ops.group_broadcast)


def lower_group_operations(
    function: Function, geometry: Geometry, library: RoutineLookup, has_reductions: bool
) -> Function:
    """Requires: `lower_faults`. Ensures, of a cooperative kernel: no `index`, and no group
    operation but `barrier`.
    """
    if not geometry.cooperative:
        return function
    return _GroupLowering(geometry.group_shape, library, has_reductions).function(function)


def lower_simd_operations(
    function: Function, group_size: int, library: RoutineLookup, has_reductions: bool
) -> Function:
    """Requires: no group operation but `barrier`. Ensures: shuffles move uint32s. Reductions and
    scans are left only with `has_reductions`, and only on 32-bit numbers among which there is no
    NaN to keep.
    """
    if not function.effects & Effect.CONVERGES:
        return function
    return _SimdLowering((group_size,), library, has_reductions).function(function)


class _Lowering(Rewriter):
    def __init__(
        self, shape: tuple[int, ...], library: RoutineLookup, has_reductions: bool
    ) -> None:
        super().__init__()
        self.shape = shape
        self.library = library
        self.has_reductions = has_reductions

    def call(self, op: Op, *options: object) -> list[Value]:
        """The library's routine of the same name as `op`."""
        operands = self.all(op.operands)
        arguments = [*(operand.type for operand in operands), *op.attributes.values(), *options]
        routine = self.library(op.kind.name, *arguments, group_size=math.prod(self.shape))
        return self.region(routine.body, operands)


class _GroupLowering(_Lowering):
    loops = 0

    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind in _GROUP:
            is_native = self.has_reductions and dtype_of(op.result.type).bits == 32
            results = self.call(op, *[4 if is_native else 8] * (op.kind is ops.group_reduce))
            if self.loops:  # The next iteration must not write the scratch while this one reads it.
                b.effect(ops.barrier)
            return results
        if op.kind is ops.index:
            axis, type = op.attributes["axis"], op.result.type
            sizes = [constant(type, size) for size in self.shape]
            count = b(ops.floordiv, self[op.operands[0]], sizes[axis], natural=True)
            thread = b.unflatten(b(ops.thread_index, constant(type, math.prod(self.shape))), sizes)
            first = b(ops.mul, b(ops.group_index, count, axis=axis), sizes[axis])
            return [b(ops.add, first, thread[axis])]
        is_loop = op.kind in ops.LOOPS
        self.loops += is_loop
        copied = super().rewrite(op)
        self.loops -= is_loop
        return copied


class _SimdLowering(_Lowering):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind not in (ops.simd_shuffle, ops.simd_reduce, ops.simd_scan):
            return super().rewrite(op)
        b, value, dtype = self.b, self[op.operands[0]], dtype_of(op.result.type)
        if op.kind is ops.simd_shuffle:
            moved = [b(op.kind, word, self[op.operands[1]]) for word in to_words(b, value)]
            return [from_words(b, moved, dtype)]
        if dtype is bool_:
            is_any = op.attributes["operator"] == "or"
            votes = b(ops.simd_ballot, value if is_any else b(ops.not_, value))
            return [b(ops.ne if is_any else ops.eq, votes, 0)]
        if not (self.has_reductions and dtype.bits == 32):
            return self.call(op)
        (result,) = super().rewrite(op)
        if dtype.is_float and op.attributes["operator"] in ("minimum", "maximum"):
            has_nan = b(ops.ne, b(ops.simd_ballot, b(ops.ne, value, value)), 0)
            result = b(ops.select, has_nan, math.nan, result)
        return [result]
