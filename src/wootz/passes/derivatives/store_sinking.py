"""Store sinking: moves the stores to a thread's own gradients below the loads that follow them.

No back end knows that shadows are apart. It would wait for each `dx[i] += ...` to come back from
memory before it asked for the next, and a GPU's long loop would spend its time in that queue.
"""

from __future__ import annotations

from collections.abc import Collection

from wootz.ir import ops
from wootz.ir.core import Op, Region, Value

_MOST_WAITING = 8
"""Each takes a register."""


def sink_stores(region: Region, private: Collection[Value]) -> None:
    """In place. No other pointer and no other thread reaches what one of `private` does."""
    operations, region.ops = region.ops, []
    waiting: dict[Value, Op] = {}
    for op in operations:
        is_access = op.kind in (ops.load, ops.store, ops.atomic)
        if op.regions or len(waiting) == _MOST_WAITING or (op.kind.effects and not is_access):
            region.ops += waiting.values()
            waiting.clear()
        elif is_access and op.operands[0] in waiting:
            region.ops.append(waiting.pop(op.operands[0]))
        if op.kind is ops.store and op.operands[0] in private:
            waiting[op.operands[0]] = op
        else:
            region.ops.append(op)
        for inner in op.regions:
            sink_stores(inner, private)
    region.ops += waiting.values()
