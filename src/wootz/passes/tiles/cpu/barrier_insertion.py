"""Barrier insertion: shows later passes that an operation on tiles is the whole group's."""

from __future__ import annotations

from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op, Region


def insert_barriers_at_tiles(function: Function) -> Function:
    """Requires: tiles under uniform control. Ensures: a barrier stands before each operation on
    tiles, and in each region that gives one.

    So a thread's fault stops the whole group before the next of them. Works in place.
    """
    _insert(function.body)
    return function


def _insert(region: Region) -> None:
    operations, region.ops = region.ops, []
    for op in operations:
        has_tiles = tiles.involves_tiles(op)
        region.ops += [_barrier(op), op] if has_tiles else [op]
        for inner in op.regions:
            _insert(inner)
            inner.ops += [_barrier(op)] if has_tiles else []


def _barrier(near: Op) -> Op:
    return Op(ops.barrier, [], [], {}, span=near.span)
