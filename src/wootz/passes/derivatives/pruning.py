"""Drops what was saved and is never read.

The transformations save every state and shadow every array, which keeps them simple. This then
follows liveness through memory, and leaves only what the derivatives really use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from wootz.ir import ops
from wootz.ir.analyses.liveness import needed
from wootz.ir.analyses.pointers import Origins
from wootz.ir.core import Effect, Function, Op, Region, Value
from wootz.ir.types import Space
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import heap, memory
from wootz.passes.host import marker


def prune(
    function: Function, scratch: Collection[Value] = (), checks: Mapping[Op, Value] | None = None
) -> Function:
    """Drop, in place, the stores to its own arrays and to `scratch` that nothing live can load.

    With them go the checks that there is room in such an array, of which `checks` has some.
    """
    serving = {op: array for op in function.body.walk() if (array := _served(op))} | {
        **(checks or {})
    }
    origins = Origins(function)
    waiting: defaultdict[Value, list[Op]] = defaultdict(list)
    roots: list[Op | Value] = list(function.body.results)
    returned = {origin for value in function.body.results for origin in origins[value]}

    def is_unseen(array: Value) -> bool:
        is_own = memory.space_of(array) is Space.THREAD or heap.is_on_heap(array)
        return array in scratch or (is_own and array not in returned)

    for op in function.body.walk():
        targets = origins[serving[op]] if op in serving else []
        if targets and all(map(is_unseen, targets)):
            for target in targets:
                waiting[target].append(op)
        elif op.kind.effects & Effect.WRITES and op.kind is not ops.batch:
            roots.append(op)
    while True:
        live = needed(function, roots)
        running = [item for item in live if isinstance(item, Op)]
        loaded = [
            *memory.reads(running),
            *(op.operands[0] for op in running if op.kind is ops.lend),
        ]
        woken = [op for pointer in loaded for p in origins[pointer] for op in waiting.pop(p, ())]
        if not woken:
            break
        roots += woken
    _keep(function.body, live, serving)
    return remove_dead_code(function)


def _served(op: Op) -> Value | None:
    """The array that `op` stores to, or checks that there was room for."""
    if op.kind is ops.check:
        address, _ = op.operands[0].made_by(ops.ne) or (None, None)
        return next(iter(address.made_by(ops.address) or ()), None) if address else None
    return op.operands[0] if op.kind in memory.STORES else None


def _keep(region: Region, live: set[Op | Value], serving: Collection[Op]) -> None:
    """Drop the other stores, and the loops that have nothing left in them but being parallel."""
    region.ops = [op for op in region.ops if op in live or not (op in serving or marker(op))]
    for op in region.ops:
        for inner in op.regions:
            _keep(inner, live, serving)
