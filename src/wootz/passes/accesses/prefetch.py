"""Software prefetching of a CPU's consecutive accesses, so that memory works as lanes compute.

The hardware does so only within a page, and only during the loop that reads it. That is enough for
one straight pass, which more fetches would slow, but a group makes several passes over its row.
And a pass under AVX-512's masks needs them too: without, Zen 5 takes up to three times as long.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import CACHE_LINE, Lanes, Space, dtype_of, pointer_of


class PrefetchDistance(NamedTuple):
    """How many bytes ahead to fetch, and into which level of the cache."""

    distance: int
    level: int


ONE_PASS, SEVERAL_PASSES = PrefetchDistance(2048, 1), PrefetchDistance(8192, 2)


def insert_prefetches(function: Function, reach: PrefetchDistance) -> Function:
    """Requires: threads are placed on lanes. Ensures: a `prefetch` for each line of the cache
    stands before each consecutive access of lanes to device memory.
    """
    return _Fetcher(reach).function(function)


class _Fetcher(Rewriter):
    def __init__(self, reach: PrefetchDistance) -> None:
        super().__init__()
        self.reach = reach

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in (ops.load_lanes, ops.store_lanes):
            pointer, index, mask = self.all(op.operands[:3])
            space, element = pointer_of(pointer.type)
            assert isinstance(mask.type, Lanes)
            size, (first, level) = dtype_of(element).itemsize, self.reach
            lines = range(first, first + mask.type.width * size, CACHE_LINE)
            for distance in lines if space is Space.DEVICE else ():
                place = self.b(ops.add, self.b.convert(index, int64), distance // size)
                self.b.effect(ops.prefetch, pointer, place, level=level)
        return super().rewrite(op)
