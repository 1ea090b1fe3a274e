"""Software pipelining: asynchronous copies fill a ring of buffers ahead of the loop that reads it.

The copies are `cp.async`, or on Hopper those of the tensor memory accelerator (TMA).
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from wootz.dtypes import DType, int32, uint64
from wootz.ir import mma, ops, tiles
from wootz.ir.core import Value, constant
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu import memory
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.layouts import LANE_BITS, Axis, Fragment, Key, blocked
from wootz.passes.tiles.gpu.pipeline_planning import Load, PipelinePlan
from wootz.passes.tiles.gpu.swizzling import ALIGNMENT, Staged

_ZERO = constant(int32, 0)


class SoftwarePipeline(ABC):
    """The loop carries the `state` that `open` and `release` give. `values` maps those of the
    kernel that the loop does not change.
    """

    def __init__(
        self,
        group: Group,
        plan: PipelinePlan,
        bounds: Sequence[Value],
        values: dict[Value, Value],
        integer: DType,
    ) -> None:
        self.group, self.b = group, group.b
        self.plan = plan
        self.start, self.stop, self.step = bounds
        self.values = values
        self.integer = integer
        *self.starts, self.size = itertools.accumulate(
            (load.swizzle.size for load in plan.loads), initial=0
        )
        self.memory = group.reserve(self.size * plan.stages, "a pipeline's tiles", ALIGNMENT)

    @abstractmethod
    def open(self) -> list[Value]:
        """Start the first copies. The loop runs at least once."""

    @abstractmethod
    def acquire(self, counter: Value, state: Sequence[Value]) -> dict[Value, Staged]:
        """Wait for an iteration's tiles."""

    @abstractmethod
    def release(self, counter: Value, state: Sequence[Value]) -> list[Value]: ...

    @abstractmethod
    def close(self) -> None: ...

    def buffers(self, slot: Value) -> dict[Value, Staged]:
        b, found = self.b, {}
        for (op, _, swizzle, *_), start in zip(self.plan.loads, self.starts, strict=True):
            first = b(ops.mul, slot, self.size // swizzle.dtype.itemsize)
            origin = b(ops.add, first, start // swizzle.dtype.itemsize)
            found[op.result] = Staged(swizzle, self.group.typed(self.memory, swizzle.dtype), origin)
        return found

    def placed(self, counter: Value, slot: Value) -> Iterator[tuple[Load, Rewriter, Staged]]:
        """Each load, with the values of the iteration for `counter` and the buffer in `slot`."""
        for load, staged in zip(self.plan.loads, self.buffers(slot).values(), strict=True):
            later = Rewriter(self.b)
            later.values = self.values | {self.plan.counter: counter}
            later.run(load.steps)
            yield load, later, staged

    def ahead(self, counter: Value, iterations: Value | int) -> tuple[Value, Value]:
        """A later iteration's counter, and whether it will run."""
        if isinstance(iterations, Value):
            iterations = self.b.convert(iterations, dtype_of(counter.type))
        later = self.b(ops.add, counter, self.b(ops.mul, self.step, iterations))
        return later, self.b(ops.lt, later, self.stop)

    def following(self, slot: Value) -> tuple[Value, Value]:
        """The next slot, and whether it is the first again."""
        wraps = self.b(ops.eq, slot, self.plan.stages - 1)
        return self.b(ops.select, wraps, _ZERO, self.b(ops.add, slot, 1)), wraps


class _AsyncCopies(SoftwarePipeline):
    """Every thread copies its own pieces, and a barrier in each iteration keeps all in step."""

    @property
    def lead(self) -> int:
        """How far ahead it copies. The slot before this one is in use if a product is in flight."""
        return self.plan.stages - 1 - bool(self.plan.in_flight)

    def open(self) -> list[Value]:
        last = constant(int32, self.lead)
        self.b.count(_ZERO, last, 1, lambda slot: self.fill(*self.ahead(self.start, slot), slot))
        return [_ZERO, last]

    def acquire(self, counter: Value, state: Sequence[Value]) -> dict[Value, Staged]:
        slot, free = state
        self.b.effect(mma.async_wait, pending=self.lead - 1)
        if self.plan.reads_in_background:
            self.b.effect(mma.proxy_fence)
        self.b.effect(ops.barrier)
        self.fill(*self.ahead(counter, self.lead), free)
        return self.buffers(slot)

    def release(self, counter: Value, state: Sequence[Value]) -> list[Value]:
        return [self.following(slot)[0] for slot in state]

    def close(self) -> None:
        self.b.effect(ops.barrier)

    def fill(self, counter: Value, runs: Value, slot: Value) -> None:
        def start() -> None:
            for each in self.placed(counter, slot):
                self.copy(*each)

        self.group.when(runs, start)
        self.b.effect(mma.async_commit)

    def copy(self, load: Load, values: Rewriter, staged: Staged) -> None:
        b, group, swizzle = self.b, self.group, load.swizzle
        own = blocked(swizzle.shape, group.bits, swizzle.unit, swizzle.piece, exactly=True)
        rank = len(shape_of(load.op.result.type))
        shape = tuple(
            swizzle.shape[load.axes.index(n)] if n in load.axes else 1 for n in range(rank)
        )
        layout = tuple(own[load.axes.index(n)] if n in load.axes else Axis() for n in range(rank))
        operands = values.all(load.op.operands)
        access = memory.Access(group, tiles.Window.of(operands), shape, layout, self.integer)
        unit, bases = load.axes[swizzle.unit], [group.base(axis) for axis in own]

        def flat(key: Key) -> Key:
            return tuple(key[n] for n in load.axes)

        def piece(key: Key, is_interior: bool) -> None:
            index, size = access.index(key), constant(int32, WIDEST)
            if not is_interior:
                rest = b(ops.sub, access.extents[unit].size, access.coordinate(unit, key[unit]))
                some = b(
                    ops.mul,
                    b.convert(b(ops.minimum, rest, swizzle.piece), int32),
                    swizzle.dtype.itemsize,
                )
                index, size = (b(ops.select, access.is_inside(key), v, 0) for v in (index, some))
            target = staged.place(group, bases, flat(key))
            b.effect(mma.async_copy, staged.memory, target, access.pointer, index, size)

        def in_pieces(is_interior: bool) -> list[Value]:
            heads = (
                e for e in access.elements(memory.Masks.NONE) if e[0][unit] % swizzle.piece == 0
            )
            group.when(
                group.owns(own),
                lambda: group.each_where(heads, lambda key: piece(key, is_interior)),
            )
            return []

        def at_once() -> list[Value]:
            found = access.read(operands[-1], memory.Masks.ELEMENTS)
            staged.write(
                group, Fragment(swizzle.shape, own, {flat(k): v for k, v in found.items()})
            )
            return []

        # A piece must not straddle the array's first column, or it could not be cut short.
        is_whole = b(ops.eq, b(ops.and_, access.extents[unit].start, swizzle.piece - 1), 0)
        b.if_(
            b(ops.and_, access.is_aligned, is_whole),
            lambda: b.if_(access.is_interior, lambda: in_pieces(True), lambda: in_pieces(False)),
            at_once,
        )


class _TensorCopies(SoftwarePipeline):
    """One warp has the copy engine fill each slot. A `full` mbarrier tells all when it has, and
    an `empty` one tells that warp when every warp has done with it. No barrier is needed, so while
    some warps multiply, others can do the arithmetic between products.
    """

    def open(self) -> list[Value]:
        b, group, stages = self.b, self.group, self.plan.stages
        self.mbarriers = group.typed(
            group.allocate(16 * stages, "a pipeline's mbarriers").result, uint64
        )

        def initialise() -> None:
            for n in range(2 * stages):
                count = 1 if n < stages else group.size >> LANE_BITS
                b.effect(mma.mbarrier_init, self.mbarriers, constant(int32, n), count=count)

        group.when(group.owns(()), initialise)
        b.effect(mma.proxy_fence)
        b.effect(mma.proxy_fence, device=True)  # The kernel may have written what it now loads.
        b.effect(ops.barrier)
        every = _ZERO, constant(int32, stages), 1
        b.count(*every, lambda slot: self.fill(*self.ahead(self.start, slot), slot))
        return [_ZERO, _ZERO, constant(int32, -1), _ZERO]

    def acquire(self, counter: Value, state: Sequence[Value]) -> dict[Value, Staged]:
        self.b.effect(mma.mbarrier_wait, self.mbarriers, *state[:2])
        return self.buffers(state[0])

    def release(self, counter: Value, state: Sequence[Value]) -> list[Value]:
        """The first warp refills the slot before this one if it can, so that it seldom waits."""
        b, group, stages = self.b, self.group, self.plan.stages
        (slot, phase), previous = state[:2], state[2:]
        done = previous[0] if self.plan.in_flight else slot
        lags = stages > 2
        free, parity = previous if lags else (slot, phase)

        def refill() -> None:
            b.effect(mma.mbarrier_wait, self.mbarriers, b(ops.add, free, stages), parity)
            self.fill(later, runs, free)

        if self.plan.threads_read:
            b.effect(mma.proxy_fence)
        b.effect(ops.simd_barrier)
        group.when(
            b(ops.le, 0, done),
            lambda: b.effect(
                mma.mbarrier_arrive, self.mbarriers, b(ops.add, done, stages), bytes=0
            ),
        )
        later, runs = self.ahead(counter, stages - lags)
        group.when(b.all([b(ops.eq, group.warp, 0), runs, b(ops.le, 0, free)]), refill)
        following, wraps = self.following(slot)
        return [following, b(ops.xor, phase, b.convert(wraps, int32)), slot, phase]

    def close(self) -> None:
        b = self.b

        def retire() -> None:
            for n in range(2 * self.plan.stages):
                b.effect(mma.mbarrier_invalidate, self.mbarriers, constant(int32, n))

        b.effect(ops.barrier)
        self.group.when(self.group.owns(()), retire)

    def fill(self, counter: Value, runs: Value, slot: Value) -> None:
        b, swizzles = self.b, [load.swizzle for load in self.plan.loads]

        def start() -> None:
            total = sum(swizzle.elements * swizzle.dtype.itemsize for swizzle in swizzles)
            b.effect(mma.mbarrier_arrive, self.mbarriers, slot, bytes=total)
            for load, values, (swizzle, buffer, origin) in self.placed(counter, slot):
                assert load.bulk
                near = (
                    memory.near(self.group, v, int32) for v in values.all(load.bulk.coordinates)
                )
                column, *others = (b.convert(value, int32) for value in near)
                for first in range(0, swizzle.columns, swizzle.width):
                    target = buffer, b(ops.add, origin, first * swizzle.rows), self.mbarriers, slot
                    place = b(ops.add, column, first), *others
                    b.effect(mma.bulk_copy, *target, *place, map=tuple(load.bulk.map))

        self.group.when(b(ops.eq, self.group.warp, 0), lambda: self.group.when(runs, start))


def pipeline_for(
    group: Group,
    plan: PipelinePlan,
    bounds: Sequence[Value],
    values: dict[Value, Value],
    integer: DType,
) -> SoftwarePipeline:
    is_bulk = all(load.bulk for load in plan.loads)
    return (_TensorCopies if is_bulk else _AsyncCopies)(group, plan, bounds, values, integer)
