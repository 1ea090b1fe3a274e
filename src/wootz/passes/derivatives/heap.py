"""Arrays on the heap, which only host functions have.

Shadows and tapes must outlive both runs, and so must the arrays that they stand for. So those that
are made in a branch or loop are made once, beforehand, if their size is known by then. All else
goes into pools: a pool takes address space at once, but memory only as it fills.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence

from wootz.dtypes import int64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.builder import TRUE, Body, Builder
from wootz.ir.core import Function, Op, Region, Value, constant, defined_in, literal
from wootz.ir.types import Pointer
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.memory import ONE, ZERO, Shadow
from wootz.passes.derivatives.places import Element
from wootz.passes.host import marker

_LARGEST_POOL = 1 << 38


def is_on_heap(pointer: Value) -> bool:
    return pointer.made_by(ops.heap) is not None


def is_pool(pointer: Value) -> bool:
    return pointer.made_by(ops.heap) == [constant(int64, pool_length())]


def early(
    b: Builder,
    body: Region,
    values: Sequence[Value],
    current: Callable[[Value], Value] = lambda value: value,
    given: Collection[Value] = (),
) -> list[Value] | None:
    """`values` of `body`, computed before it runs; or `None` if they cannot be.

    They follow from the `current` forms of the values around it, and of those that are `given`.
    """
    inner = defined_in(body).difference(given)
    found: dict[Value, Value] = {}

    def computed(value: Value) -> bool:
        op = value.op
        if value not in inner:
            found[value] = current(value)
        elif value not in found and op and _is_harmless(op) and all(map(computed, op.operands)):
            operands = (found[operand] for operand in op.operands)
            found[value] = b(op.kind, *operands, type=value.type, **op.attributes)
        return value in found

    return [found[value] for value in values] if all(map(computed, values)) else None


def _is_harmless(op: Op) -> bool:
    """Whether `op` may run even where the checks before it would have failed."""
    if op.kind in (ops.floordiv, ops.mod):
        return bool(literal(op.operands[1]))
    return op.kind.elementwise or op.kind in (ops.specialise_on, ops.workers, ops.index)


def inner_arrays(body: Region) -> list[Op]:
    """The `heap` operations within branches and loops."""
    inner = (op for outer in body.ops for region in outer.regions for op in region.walk())
    return [op for op in inner if op.kind is ops.heap]


def read_by_rules(body: Region) -> set[Op | None]:
    """What makes the arrays that custom rules read on the way back, when later turns have run."""
    customs = [op for op in body.walk() if op.kind is derivatives.custom]
    origins = Origins(Function("", body))
    pointers = (v for op in customs for v in op.operands if isinstance(v.type, Pointer))
    return {origin.op for pointer in pointers for origin in origins[pointer]}


def hoist_arrays(b: Builder, body: Region) -> Region:
    """A copy of `body` that first makes the inner arrays which one allocation can stand for."""
    if not (inner := inner_arrays(body)):
        return body
    lasting = read_by_rules(body)
    for loop in memory.loops(body):
        own = [op for op in loop.regions[0].walk() if op.kind is ops.heap]
        if own and (mark := marker(loop)):
            loop.regions[0].ops.remove(mark)
        if any(isinstance(result.type, Pointer) for result in loop.results):
            lasting.update(own)  # They may live on into the loop's next turn.
    return _Hoister(b, body, [op for op in inner if op not in lasting]).apart(body)


class _Hoister(Copier):
    def __init__(self, b: Builder, body: Region, arrays: list[Op]) -> None:
        super().__init__(b)
        self.body = body
        self.arrays = arrays

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        b = self.b
        for op in self.arrays if region is self.body else ():
            b.span = op.span
            if count := early(b, region, op.operands):
                self.values[op.result] = self.copy(op, [b(ops.maximum, *count, 0)])[0]
        return super().region(region, arguments)

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_made = op.kind is ops.heap and op.result in self.values
        return self.all(op.results) if is_made else super().rewrite(op)


def new_array(b: Builder, type: Pointer, count: Value, site: int, **attributes: bool) -> Value:
    """If there is no room for it, the function faults at `site`."""
    pointer = b(ops.heap, count, type=type, **attributes)
    b.effect(ops.check, b(ops.ne, b(ops.address, pointer), 0), site=site)
    return pointer


@functools.cache
def pool_length() -> int:
    """Elements. That many doubles take half of the machine's memory, or some of what is allowed."""
    import resource

    room = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2, _LARGEST_POOL)
    allowed, _ = resource.getrlimit(resource.RLIMIT_AS)
    return (room if allowed == resource.RLIM_INFINITY else min(room, allowed // 64)) // 8


def new_pool(b: Builder, type: Pointer, site: int) -> Value:
    return new_array(b, type, constant(int64, pool_length()), site, zeroed=True)


def take_from_pool(b: Builder, pool: Value, cursor: Value, count: Value, site: int) -> Value:
    """Where the next `count` elements of a pool start."""
    first = memory.advance(b, cursor, count)
    check_room(b, pool, b(ops.le, count, b(ops.sub, pool_length(), first)), site)
    return first


def check_room(b: Builder, pool: Value, fits: Value, site: int) -> None:
    """The check is pruned with the pool."""
    b.effect(ops.check, b(ops.ne, b(ops.select, fits, b(ops.address, pool), 0), 0), site=site)


def parallel(b: Builder, count: Value, initial: Sequence[Value], step: Body) -> list[Value]:
    """A parallel loop. `step` takes its counter and its reductions, and gives those."""

    def body(*arguments: Value) -> list[Value]:
        b.effect(ops.batch, ZERO, axis=0, per="core", stride=False)
        return [TRUE, *step(*arguments)]

    return b.for_([ZERO, count, ONE], initial, body)


def zeroed_shadow(b: Builder, array: Value, site: int) -> Shadow:
    assert array.op, "the array is on the heap"
    (count,), type = array.op.operands, memory.shadow_type(array)
    if array.op.attributes.get("zeroed"):
        return Shadow(new_array(b, type, count, site, zeroed=True), shared=False)
    shadow = Shadow(new_array(b, type, count, site), shared=False)

    def clear(index: Value) -> list[Value]:
        Element(b, index).clear(shadow.pointer)
        return []

    parallel(b, count, [], clear)
    return shadow


def argument_shadows(
    b: Builder, arrays: Mapping[Value, tuple[Sequence[Value], Sequence[Value]]], site: int
) -> list[Shadow]:
    """Shadows in one piece of memory, for arguments of these sizes and strides that may share one.

    Each reaches as far as its array does, each way, even if that is complex.
    """
    first, *others = arrays
    distances = (b(ops.sub, b(ops.address, other), b(ops.address, first)) for other in others)
    starts = [ZERO, *(b(ops.floordiv, d, memory.element_of(first).itemsize) for d in distances)]
    low = high = ZERO
    for start, (sizes, strides) in zip(starts, arrays.values(), strict=True):
        below = above = start
        for size, stride in zip(sizes, [*strides, ONE], strict=False):
            reach = b(ops.mul, b(ops.mul, b(ops.maximum, b(ops.sub, size, 1), 0), stride), 2)
            below = b(ops.add, below, b(ops.minimum, reach, 0))
            above = b(ops.add, above, b(ops.maximum, reach, 0))
        low, high = b(ops.minimum, low, below), b(ops.maximum, high, above)
    count = b(ops.add, b(ops.sub, high, low), 2)
    pointer = new_array(b, memory.shadow_type(first), count, site, zeroed=True)
    return [Shadow(pointer, shared=False, first=b(ops.sub, start, low)) for start in starts]
