"""Lets a CPU's worker gather its atomic updates of an array in a table of its own.

Workers that update the same few elements, as a histogram's do, spend nearly all their time taking
cache lines from each other. If nothing looks at the array meanwhile, each can keep a tally and
apply it at the end of its work.

The table mirrors the array's first elements. It starts empty and grows a little with each update
that it was too short for, so to clear and apply it never costs much more than those updates did.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from wootz import dtypes
from wootz.dtypes import int32, int64, uint64
from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant, defined_in, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space, dtype_of, pointer_of
from wootz.passes.vectorize import identity

_BYTES = 64 * 1024
"""For all of a function's tables."""
_GROWTH = 16
_MOST_TABLES = 8
_FIRST = constant(int32, 0)


def mark_tallies(
    function: Function, work: Region, is_apart: Callable[[Value, set[Value]], bool]
) -> None:
    """Give the attribute `tally` to the atomics in `work` that may wait until its end, in place.

    `is_apart` says whether an array shares memory with none of some others.
    """
    if not work.has(ops.atomic) or work.has(ops.fence):
        return
    origins, used = Origins(function), set(work.uses())
    local = defined_in(work).difference(function.parameters)
    updates: defaultdict[Value, list[Op]] = defaultdict(list)
    touched: set[Value] = set()
    for op in work.walk():
        if _is_update(op) and op.result not in used and op.operands[0] not in local:
            updates[op.operands[0]].append(op)
        elif op.kind is ops.atomic and pointer_of(op.operands[0].type).space is Space.DEVICE:
            return  # It may be how one thread waits for another.
        elif op.kind is not ops.assume:
            touched.update(*(origins[v] for v in op.operands if isinstance(v.type, Pointer)))
    once = set(_run_once(work))
    for array, sites in list(updates.items())[:_MOST_TABLES]:
        others = touched.union(*(origins[other] for other in updates if other is not array))
        operators = {op.attributes["operator"] for op in sites}
        # A thread's own additions of floats must round in their order.
        is_lone_sum = operators == {"add"} and len(sites) == 1 and sites[0] in once
        commute = is_lone_sum if dtype_of(sites[0].result.type).is_float else len(operators) == 1
        if commute and origins[array] == [array] and is_apart(array, others):
            for op in sites:
                op.attributes = op.attributes | {"tally": True}


def _is_update(op: Op) -> bool:
    return (
        op.kind is ops.atomic
        and op.attributes["operator"] in ops.ATOMIC_COMBINERS
        and pointer_of(op.operands[0].type).space is Space.DEVICE
    )


def _run_once(region: Region) -> Iterator[Op]:
    """The operations that a thread, or an iteration of a parallel loop, runs at most once."""
    for op in region.ops:
        yield op
        for inner in op.regions:
            if op.kind is ops.if_ or any(each.kind is ops.batch for each in inner.ops):
                yield from _run_once(inner)


def keep_tallies(function: Function) -> Function:
    """Requires: `function` is what one worker runs."""
    marked = (op for op in function.body.walk() if "tally" in op.attributes)
    operators = {op.operands[0]: op.attributes["operator"] for op in marked}
    arrays = [array for array in function.parameters if array in operators]
    if not arrays:
        return function
    keeper = _Keeper()
    for array in arrays:
        keeper.tables[array] = _Table(keeper.b, array, operators[array], _BYTES // len(arrays))
    kept = keeper.function(function)
    for table in keeper.tables.values():
        table.apply()
    return kept


class _Table:
    """`length` holds how many of its entries are in use."""

    def __init__(self, b: Builder, array: Value, operator: str, size: int) -> None:
        self.b, self.array, self.operator = b, array, operator
        self.dtype = dtype_of(pointer_of(array.type).element)
        self.combine = ops.ATOMIC_COMBINERS[operator]
        self.neutral = constant(self.dtype, identity(self.combine.name, self.dtype))
        self.room = size // self.dtype.itemsize // _GROWTH * _GROWTH
        self.entries = b(ops.allocate, type=Pointer(Space.THREAD, self.dtype), count=self.room)
        self.length = b(ops.allocate, type=Pointer(Space.THREAD, int64), count=1)
        b.effect(ops.store, self.length, _FIRST, constant(int64, 0))

    def update(self, index: Value, value: Value) -> None:
        b, length = self.b, self.b(ops.load, self.length, _FIRST)
        place = b.convert(b.convert(index, int64), uint64)  # One that is negative is far away.

        def count() -> Sequence[Value]:
            total = b(self.combine, b(ops.load, self.entries, index), value)
            b.effect(ops.store, self.entries, index, total)
            return ()

        def grow() -> Sequence[Value]:
            longer = b(ops.add, length, _GROWTH)
            b.count(length, longer, 1, lambda k: b.effect(ops.store, self.entries, k, self.neutral))
            b.effect(ops.store, self.length, _FIRST, longer)
            return ()

        def miss() -> Sequence[Value]:
            self.atomically(index, value)
            return b.if_(b(ops.lt, place, self.room), grow)

        b.if_(b(ops.lt, place, b.convert(length, uint64)), count, miss)

    def apply(self) -> None:
        """An entry that is still neutral may lie past the array's end."""
        b, bits = self.b, dtypes.integer(self.dtype.bits, signed=False)

        def entry(index: Value) -> None:
            total = b(ops.load, self.entries, index)
            has_changed = b(ops.ne, b.bitcast(total, bits), b.bitcast(self.neutral, bits))
            b.if_(has_changed, lambda: self.atomically(index, total))

        b.count(constant(int64, 0), b(ops.load, self.length, _FIRST), 1, entry)

    def atomically(self, index: Value, value: Value) -> Sequence[Value]:
        self.b(ops.atomic, self.array, index, value, type=self.dtype, operator=self.operator)
        return ()


class _Keeper(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.tables: dict[Value, _Table] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if "tally" not in op.attributes or op.operands[0] not in self.tables:
            return super().rewrite(op)
        self.tables[op.operands[0]].update(*self.all(op.operands[1:]))
        return [undefined(op.result.type)]
