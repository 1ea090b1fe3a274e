"""Guesses whether a CPU runs threads faster as the lanes of vectors, and of how many.

Lanes make arithmetic nearly free, and turn any access that is not side by side into a gather. A
thread that walks a row of its own is better off alone, where LLVM can vectorize the walk instead.
Costs are a thread's, in scalar instructions, and were fitted on AVX2.
"""

from __future__ import annotations

from typing import NamedTuple

from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of_one, trips_of
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.core import Op, Region, Value, literal
from wootz.ir.types import Pointer, Space, dtype_of, is_integer, pointer_of

_USUAL_TRIPS = 16
_IN_A_VECTOR = 0.15
_GATHER, _SCATTER, _ATOMIC = 2, 4, 6
_IDLE_LANES = 1.5
"""What a loop's lanes lose by waiting for the last of them."""
_LATENCY = 8
"""The least that an iteration costs alone, if it waits for a float from the one before."""
_MARGIN = 1.2
"""Lanes are the safer guess."""
_CHAIN_STEPS, _CHAIN_WIDTH = range(20, 200), 6
"""A wider chain would spill its registers, and a longer one take too long to compile."""


class _Cost(NamedTuple):
    alone: float
    together: float


def lanes_pay(body: Region, rank: int) -> bool:
    """For threads that are consecutive along the last of `rank` axes. Loops must still be `for`."""
    alone, together = _of_region(body, Uniformity.along_last_axis(body, rank))
    return together <= _MARGIN * alone


def is_one_chain(body: Region, rank: int) -> bool:
    """Whether a thread does a long run of steps on a few values of at most 32 bits, as `exp` does.

    Each step then waits for the last, so a core idles unless it has more vectors in flight.
    """
    strides = Uniformity.along_last_axis(body, rank)
    if not _is_straight(body, strides):
        return False
    live: set[Value] = set()
    steps = 0
    for op in reversed(body.ops):
        varying = [value for value in op.operands if strides[value] is None]
        live = live.difference(op.results).union(varying)
        is_wide = any(isinstance(v.type, Pointer) or dtype_of(v.type).itemsize > 4 for v in varying)
        if len(live) > _CHAIN_WIDTH or is_wide:
            return False
        steps += bool(varying)
    return steps in _CHAIN_STEPS


def works_on_bytes(body: Region) -> bool:
    """Whether a thread does integer work on consecutive bytes, so that a register holds four times
    as many threads as usual.
    """
    strides = Uniformity.along_last_axis(body, 1)
    return (
        _is_straight(body, strides)
        and all(
            dtype_of(pointer_of(op.operands[0].type).element).itemsize == 1
            for op in _varying_accesses(body, strides)
        )
        and not any(getattr(v.type, "is_float", False) for op in body.ops for v in op.results)
    )


def _is_straight(body: Region, strides: Uniformity) -> bool:
    """Whether there is only arithmetic, on elements that are shared or lie side by side."""
    return not any(
        op.regions or op.kind in (ops.atomic, ops.report, ops.allocate) for op in body.ops
    ) and all(strides[op.operands[1]] == 1 for op in _varying_accesses(body, strides))


def _varying_accesses(body: Region, strides: Uniformity) -> list[Op]:
    accesses = (op for op in body.ops if op.kind in (ops.load, ops.store))
    return [op for op in accesses if not strides.is_uniform(*op.operands[:2])]


def _of_region(region: Region, strides: Uniformity) -> _Cost:
    costs = [_of_op(op, strides) for op in region.ops]
    return _Cost(sum(cost.alone for cost in costs), sum(cost.together for cost in costs))


def _of_op(op: Op, strides: Uniformity) -> _Cost:
    if op.kind is ops.if_:
        first, second = (_of_region(region, strides) for region in op.regions)
        if strides.diverges(op):
            return _Cost(max(first.alone, second.alone) + 2, first.together + second.together)
        return _Cost(*map(max, first, second))
    if op.regions:
        return _of_loop(op, strides)
    if "privatise" in op.attributes:
        return _Cost(2, _IN_A_VECTOR if strides[op.operands[1]] in (0, 1) else 2)
    if op.kind is ops.atomic:
        return _Cost(_ATOMIC, _ATOMIC * (_IN_A_VECTOR if _is_shared(op, strides) else 1.5))
    if op.kind in (ops.load, ops.store):
        is_private = pointer_of(op.operands[0].type).space is Space.THREAD
        stride = strides.usual(op.operands[1])
        if stride == 0 or (stride in (1, -1) and not is_private):
            return _Cost(1, _IN_A_VECTOR)
        return _Cost(1, _SCATTER if op.kind is ops.store else 1 if stride == 2 else _GATHER)
    if all(strides[value] is not None for value in op.results or op.operands):
        return _Cost(0, 0)
    is_address = op.kind in (ops.add, ops.mul, ops.convert) and is_integer(op.result.type)
    return _Cost(0.25 if is_address else cost_of_one(op), _IN_A_VECTOR * cost_of_one(op))


def _is_shared(atomic: Op, strides: Uniformity) -> bool:
    return atomic.attributes["operator"] == "add" and strides.is_uniform(*atomic.operands[:2])


def _of_loop(loop: Op, strides: Uniformity) -> _Cost:
    alone, together = _of_region(loop.regions[0], strides)
    if not all(is_integer(value.type) for value in loop.results):
        alone = max(alone + 1, _LATENCY)
    elif _streams(loop):
        alone *= 2 * _IN_A_VECTOR
    trips = trips_of(loop) or _USUAL_TRIPS
    return _Cost(trips * alone, trips * together * (_IDLE_LANES if strides.diverges(loop) else 1))


def _streams(loop: Op) -> bool:
    """Whether a loop is a straight run through consecutive elements."""
    (body,) = loop.regions
    if loop.kind is not ops.for_ or literal(loop.operands[2]) != 1:
        return False
    along = Uniformity(body, lambda op: 0, 1, {body.arguments[0]: 1})
    return all(
        along[op.operands[1]] in (0, 1)
        if op.kind in (ops.load, ops.store)
        else not (op.regions or op.kind.effects)
        for op in body.ops
    )
