"""Fetches ahead of a CPU's consecutive accesses, so that memory works while the lanes compute.

The hardware does so only within a page, and only during the loop that reads it. That is enough for
one straight pass, which more fetches would slow, but a group makes several passes over its row.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Space, dtype_of, pointer_of

_CACHE_LINE, _DISTANCE = 64, 8192


def fetch_ahead(function: Function) -> Function:
    return _Fetcher().function(function)


class _Fetcher(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in (ops.load_lanes, ops.store_lanes):
            pointer, index, mask = self.all(op.operands[:3])
            space, element = pointer_of(pointer.type)
            assert isinstance(mask.type, Lanes)
            size = dtype_of(element).itemsize
            lines = range(_DISTANCE, _DISTANCE + mask.type.width * size, _CACHE_LINE)
            for distance in lines if space is Space.DEVICE else ():
                place = self.b(ops.add, self.b.convert(index, int64), distance // size)
                self.b.effect(ops.prefetch, pointer, place)
        return super().rewrite(op)
