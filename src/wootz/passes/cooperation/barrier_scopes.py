"""Gives each barrier only the memory that needs it. To order device memory costs far more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.core import Effect, Function, Op, Region
from wootz.ir.types import Pointer, Space
from wootz.passes.cooperation.arena import allocations

_BARRIERS = (ops.barrier, ops.simd_barrier)
_ONE_SIMD_GROUP = 32
"""MoltenVK found a barrier for group memory alone wrong on an M2, in pipelines so small."""


def scope_barriers(function: Function, group_size: int, overlapping: bool) -> Function:
    """Requires: no arrays overlap, unless they may all be `overlapping`. Ensures, in place: a
    barrier orders `device` memory only if an array is accessed on both sides and written on one,
    and `group` memory only if there is some.
    """
    body = function.body
    # What a fence publishes must include the writes that a barrier has shown to its thread.
    if group_size <= _ONE_SIMD_GROUP or body.has(ops.fence) or not body.has(*_BARRIERS):
        return function
    origins, places = Origins(function), {op: place for place, op in enumerate(body.walk())}
    touches: defaultdict[object, list[int]] = defaultdict(list)
    writes: defaultdict[object, list[int]] = defaultdict(list)
    for op, span in _spans(body, places):
        for pointer in op.operands if op.kind.effects and op.kind is not ops.assume else ():
            if isinstance(pointer.type, Pointer) and pointer.type.space is Space.DEVICE:
                for array in [None] if overlapping else origins[pointer]:
                    touches[array] += span
                    writes[array] += span if op.kind.effects & Effect.WRITES else ()
    hazards = [
        range(min(before), max(after))
        for array, written in writes.items()
        for before, after in ((written, touches[array]), (touches[array], written))
        if written
    ]
    has_group_memory = bool(allocations(function, Space.GROUP))
    for op, place in places.items():
        if op.kind in _BARRIERS:
            is_between = any(place in hazard for hazard in hazards)
            op.attributes = op.attributes | {"device": is_between, "group": has_group_memory}
    return function


def _spans(region: Region, places: dict[Op, int]) -> Iterator[tuple[Op, tuple[int, int]]]:
    """Each operation, with the first and last place at which it may run: those of its loop."""
    for op in region.ops:
        if op.kind in ops.LOOPS:
            inside = list(op.regions[0].walk())
            yield from ((inner, (places[op], places[op] + len(inside) + 1)) for inner in inside)
        elif op.regions:
            for arm in op.regions:
                yield from _spans(arm, places)
        else:
            yield op, (places[op], places[op])
