"""Scalar promotion of the elements that a long loop updates in place, as in `x[i] += dt * v[i]`.

They go into a local array, so they are part of the loop's checkpoints, and need no tape. The stores
stay as they are, and each element is still loaded where it was first needed, so no thread touches
anything that it did not. Between barriers, no other thread can change what this one reads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wootz.dtypes import bool_, int64
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Op, Region, Value, constant, literal
from wootz.passes.derivatives import heap, memory, tapes
from wootz.passes.derivatives.checkpoints import most_steps
from wootz.passes.derivatives.copying import Copier, inserted_before, replace
from wootz.passes.derivatives.lockstep import is_collective
from wootz.passes.derivatives.memory import ACCESSES
from wootz.passes.derivatives.primal import Primal

_MOST_ELEMENTS = 16


def promote_elements(primal: Primal) -> None:
    """In place."""
    tried: set[Op] = set()
    while read := next((r for r in tapes.unrepeatable(primal) if r.op not in tried), None):
        tried.add(read.op)
        array = read.op.operands[0]
        loops = () if primal.is_own(array) or tapes.is_short(read.repeating) else read.repeating
        if loop := next((loop for loop in loops if _can_hold(primal, loop, array)), None):
            for inner in reversed(_short_loops(primal, loop, array)):
                _unroll(primal.body, inner)
            _hold(primal, loop, _accesses(primal, loop, array))


def _accesses(primal: Primal, loop: Op, array: Value) -> list[Op]:
    everything = (op for op in loop.regions[0].walk() if op.kind in ACCESSES)
    return [op for op in everything if primal.may_share(op.operands[0], array)]


def _short_loops(primal: Primal, loop: Op, array: Value) -> list[Op]:
    """Those within `loop` that may walk along a few elements, as along a vector's."""
    counted = filter(tapes.is_counted, memory.loops(loop.regions[0]))
    short = (inner for inner in counted if 0 < (most_steps(inner) or 0) <= _MOST_ELEMENTS)
    return [inner for inner in short if _accesses(primal, inner, array)]


def _can_hold(primal: Primal, loop: Op, array: Value) -> bool:
    """Whether `loop` loads and stores the same few elements of `array` at every step."""
    (body,), accesses = loop.regions, _accesses(primal, loop, array)
    short = _short_loops(primal, loop, array)
    counters = [inner.regions[0].arguments[0] for inner in short]
    indices = heap.early(
        Builder(Region()), body, [op.operands[1] for op in accesses], given=counters
    )
    turns = (
        math.prod(most_steps(inner) or 0 for inner in short if op in inner.regions[0].walk())
        for op in accesses
    )
    return (
        (primal.geometry.block_level or not is_collective(loop))
        and all(op.kind not in (ops.simd_barrier, ops.fence, ops.batch) for op in body.walk())
        and all(op.kind in (ops.load, ops.store) and op.operands[0] is array for op in accesses)
        and indices is not None
        and sum(dict(zip(indices, turns, strict=True)).values()) <= _MOST_ELEMENTS
    )


def _unroll(body: Region, loop: Op) -> None:
    with inserted_before(body, loop) as b:
        copier, (start, stop, step), carried = Copier(b), loop.operands[:3], loop.operands[3:]
        for number in range(literal(start), literal(stop), literal(step)):
            _, *carried = copier.region(loop.regions[0], [constant(start.type, number), *carried])
    replace(body, loop, carried)


def _are_same(b: Builder, *indices: Value) -> Value:
    """Those that differ by a constant, as a vector's do, are compared at once."""

    def split(index: Value) -> Sequence[Value]:
        terms = index.made_by(ops.add)
        return terms if terms and literal(terms[1]) is not None else (index, memory.ZERO)

    bases, steps = zip(*map(split, indices), strict=True)
    return b(ops.eq, *(steps if bases[0] is bases[1] else indices))


def _hold(primal: Primal, loop: Op, accesses: list[Op]) -> None:
    array = accesses[0].operands[0]
    with inserted_before(primal.body, loop) as b:
        indices = heap.early(b, loop.regions[0], [op.operands[1] for op in accesses]) or []
        slots = {index: constant(int64, k) for k, index in enumerate(dict.fromkeys(indices))}
        cells = memory.local_array(b, memory.element_of(array), len(slots), array.name)
        are_held = memory.local_array(b, bool_, len(slots), "held")
        for slot in slots.values():
            b.effect(ops.store, cells, slot, constant(memory.element_of(array), 0))
            b.effect(ops.store, are_held, slot, FALSE)

    def put(b: Builder, slot: Value, value: Value) -> None:
        b.effect(ops.store, cells, slot, value)
        b.effect(ops.store, are_held, slot, TRUE)

    def fetch(b: Builder, slot: Value, index: Value) -> None:
        put(b, slot, b(ops.load, array, index))
        primal.read_once[b.region.ops[0]] = loop

    for op, index in zip(accesses, indices, strict=True):
        with inserted_before(primal.body, op) as b:
            if op.kind is ops.store:
                for other, slot in slots.items():
                    is_same = _are_same(b, other, index)
                    memory.when(b, is_same, functools.partial(put, b, slot, op.operands[2]))
            else:
                is_new = b(ops.not_, b(ops.load, are_held, slots[index]))
                memory.when(b, is_new, functools.partial(fetch, b, slots[index], op.operands[1]))
                op.operands = [cells, slots[index]]
