"""Work partitioning: makes a task run one chunk of its iterations, by a static schedule.

It takes them in stretches. After each it looks for another chunk's fault, and it
moves its float32 sums into float64, which keeps a long sum accurate at almost no cost.
"""

from __future__ import annotations

from wootz.dtypes import DType, bool_, float32, float64, int32, int64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Geometry, Op, Role, Value, constant
from wootz.ir.types import Lanes, Pointer, dtype_of, pointer_of
from wootz.native import activation, status
from wootz.passes.host.gil import LONG
from wootz.passes.host.outline import Task
from wootz.passes.host.reductions import Reduction
from wootz.passes.threads.placement import LanePlan, WorkItems

_SHORTEST_STRETCH, _LONGEST_STRETCH = 16, 1024
_FIRST = constant(int32, 0)


def partition_work(function: Function, task: Task, vectors: LanePlan) -> Function:
    """Requires: the function of `task`, made legal. Ensures: it runs the iterations of its `CHUNK`,
    and leaves its part of each reduction in that chunk's slot.
    """
    work = WorkItems(function, Geometry(task.rank, small=False), vectors.lanes)
    b, count = work.b, len(task.reductions)
    (record,), slots = function.having(Role.ACTIVATION), function.having(Role.SLOTS)
    chunk, chunks = function.having(Role.CHUNK)
    allocations = [op for op in work.body.ops if op.kind is ops.allocate][:count]
    accumulators = [
        _Accumulator(work, op, reduction)
        for op, reduction in zip(allocations, task.reductions, strict=True)
    ]

    length: Value
    if task.is_strided:
        begin, end, length, step = chunk, work.count, constant(int64, 1), chunks
    else:
        begin, end = (_boundary(work, n, chunks) for n in (chunk, b(ops.add, chunk, 1)))
        items = min(max(LONG // cost_of(work.body), _SHORTEST_STRETCH), _LONGEST_STRETCH)
        length = step = constant(int64, items)

    def stretch(start: Value) -> list[Value]:
        work.run_items(start, b(ops.minimum, b(ops.add, start, length), end), vectors)
        for accumulator in accumulators:
            accumulator.carry()
        following = b(ops.add, start, step)
        return [b(ops.and_, b(ops.lt, following, end), _is_sound(b, record)), following]

    b.if_(b(ops.lt, begin, end), lambda: b.loop([begin], stretch)[:0])
    for accumulator, slot in zip(accumulators, slots, strict=True):
        b.effect(ops.store, slot, chunk, accumulator.total())
    return function.with_body(b.region)


def _boundary(work: WorkItems, chunk: Value, chunks: Value) -> Value:
    """The first item of a chunk. The earlier chunks take one each of those left over."""
    b, each = work.b, work.divide(work.count, chunks)
    left_over = b(ops.sub, work.count, b(ops.mul, each, chunks))
    return b(ops.add, b(ops.mul, each, chunk), b(ops.minimum, chunk, left_over))


def _is_sound(b: Builder, record: Value) -> Value:
    faulted = b(ops.volatile_load, record, constant(int64, activation.STATUS + status.FAULTED))
    return b(ops.eq, b.convert(faulted, int32), 0)


class _Accumulator:
    """Takes the place of the body's `allocation`: it lasts for the chunk, and has every lane."""

    def __init__(self, work: WorkItems, allocation: Op, reduction: Reduction) -> None:
        self.b, self.lanes, self.reduction = work.b, work.lanes, reduction
        self.pointer = pointer_of(allocation.result.type)
        self.dtype = dtype_of(self.pointer.element)
        work.body.ops.remove(allocation)
        self.memory = work.memory[allocation.result] = self.allocate(self.dtype)
        is_long_sum = reduction.operator is ops.add and self.dtype is float32
        self.precise = self.allocate(float64) if is_long_sum else None

    def allocate(self, dtype: DType) -> Value:
        memory = self.b(ops.allocate, type=Pointer(self.pointer.space, dtype), count=self.lanes)
        self.clear(memory)
        return memory

    def type_in(self, memory: Value) -> Lanes:
        return Lanes(dtype_of(pointer_of(memory.type).element), self.lanes)

    def load(self, memory: Value) -> Value:
        everyone = constant(Lanes(bool_, self.lanes), True)
        return self.b(ops.load_lanes, memory, _FIRST, everyone, type=self.type_in(memory))

    def store(self, memory: Value, value: Value) -> None:
        everyone = constant(Lanes(bool_, self.lanes), True)
        self.b.effect(ops.store_lanes, memory, _FIRST, everyone, value)

    def clear(self, memory: Value) -> None:
        type = self.type_in(memory)
        self.store(memory, constant(type, self.reduction.neutral(dtype_of(type))))

    def carry(self) -> None:
        if self.precise:
            recent = self.b.convert(self.load(self.memory), float64)
            self.store(self.precise, self.b(ops.add, self.load(self.precise), recent))
            self.clear(self.memory)

    def total(self) -> Value:
        lanes = self.load(self.precise or self.memory)
        across = self.b(ops.reduce_lanes, lanes, operator=self.reduction.operator.name)
        return self.b.convert(across, self.dtype)
