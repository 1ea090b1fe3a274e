"""Drops what was saved and is never read.

The transformations save every state and shadow every array, which keeps them simple. This then
follows liveness through memory, and leaves only what the derivatives really use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from wootz.ir import ops
from wootz.ir.analyses.liveness import needed
from wootz.ir.analyses.pointers import Origins, is_write
from wootz.ir.core import Effect, Function, Op, Region, Value
from wootz.ir.types import Space
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import heap, memory
from wootz.passes.host import marker


def prune(
    function: Function,
    scratch: Collection[Value] = (),
    checks: Mapping[Op, Value] | None = None,
    unwanted: Mapping[Value, Value] | None = None,
) -> Function:
    """Drop, in place, the stores to its own arrays and to `scratch` that nothing live can load.

    With them go the checks that there is room in such an array, of which `checks` has some. So do
    the writes to `unwanted` arrays that no live read may follow. Each of those maps to one that
    stands for all that it may share memory with.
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

    optional = _OptionalWrites(function.body, origins, unwanted or {})
    for op in function.body.walk():
        targets = origins[serving[op]] if op in serving else []
        if targets and all(map(is_unseen, targets)):
            for target in targets:
                waiting[target].append(op)
        elif op.kind.effects & Effect.WRITES and op.kind is not ops.batch and op not in optional:
            roots.append(op)
    while True:
        live = needed(function, roots)
        running = [item for item in live if isinstance(item, Op)]
        loaded = [
            *memory.reads(running),
            *(op.operands[0] for op in running if op.kind is ops.lend),
        ]
        woken = [op for pointer in loaded for p in origins[pointer] for op in waiting.pop(p, ())]
        woken += optional.seen_by(running)
        if not woken:
            break
        roots += woken
    _keep(function.body, live, {*serving, *optional})
    return remove_dead_code(function)


class _OptionalWrites(dict[Op, set[Value]]):
    """The writes that only a later read could want, each with the arrays that it may change.

    Another thread's read would follow a barrier, and so also stand later in the text. A fence or an
    atomic read gives no such order. An update stays until its threads are proved apart.
    """

    def __init__(self, body: Region, origins: Origins, arrays: Mapping[Value, Value]) -> None:
        self.origins, self.arrays = origins, arrays
        self.is_fenced = body.has(ops.fence)
        self.place = {op: number for number, op in enumerate(body.walk())}
        self.first = dict(self.place)
        for loop in reversed(memory.loops(body) if arrays else []):
            self.first.update(dict.fromkeys(loop.regions[0].walk(), self.place[loop]))
        for op in filter(is_write, self.place if arrays else ()):
            is_undecided = op.kind is ops.store and "update" in op.attributes
            if not is_undecided and all(array in arrays for array in origins[op.operands[0]]):
                self[op] = self.reached_by(op)

    def reached_by(self, op: Op) -> set[Value]:
        return {self.arrays.get(array, array) for array in self.origins[op.operands[0]]}

    def seen_by(self, running: Iterable[Op]) -> list[Op]:
        """Take out those whose values one of these operations may read."""
        last: dict[Value, int] = {}
        for op in filter(memory.is_read, running if self else ()):
            place = len(self.place) if self.is_fenced or op.kind is ops.atomic else self.place[op]
            last |= {array: max(place, last.get(array, 0)) for array in self.reached_by(op)}
        seen = [op for op in self if any(self.first[op] < last.get(a, 0) for a in self[op])]
        for op in seen:
            del self[op]
        return seen


def _served(op: Op) -> Value | None:
    """The array that `op` stores to, or checks that there was room for."""
    if op.kind is ops.check:
        address, _ = op.operands[0].made_by(ops.ne) or (None, None)
        if address and address.made_by(ops.select):
            address = ops.arms(address)[0]
        return next(iter(address.made_by(ops.address) or ()), None) if address else None
    return op.operands[0] if op.kind in memory.STORES else None


def _keep(region: Region, live: set[Op | Value], serving: Collection[Op]) -> None:
    """Drop the other stores, and the loops that have nothing left in them but being parallel."""
    region.ops = [op for op in region.ops if op in live or not (op in serving or marker(op))]
    for op in region.ops:
        for inner in op.regions:
            _keep(inner, live, serving)
