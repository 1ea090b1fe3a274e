"""Which parallel loops stay parallel in a derivative, and which of their shadows need atomics."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

from wootz.dtypes import float64, int64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.pointers import ACCESSES
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Op, OpKind, Region, Value, literal
from wootz.ir.types import Pointer, Space, dtype_of
from wootz.passes.derivatives import heap
from wootz.passes.derivatives.memory import ONE, ZERO, Shadow
from wootz.passes.derivatives.places import is_take
from wootz.passes.derivatives.pointers import start_in_pool
from wootz.passes.host import marker
from wootz.passes.host.reductions import reductions_of

EXTREMES = (ops.minimum, ops.maximum)


def serialise(body: Region, active: Collection[Value], *, backward: bool) -> None:
    """Ensures, in place: the derivative of each parallel loop can take its steps in any order.

    That takes a loop whose steps share no scratch memory, and whose active reductions are sums, or
    going backwards also extremes.
    """
    operators = (ops.add, *EXTREMES) if backward else (ops.add,)
    has_workers = any(op.kind is ops.worker for op in body.walk())
    for op in body.walk():
        if mark := marker(op):
            pairs = zip(op.results, reductions_of(op), strict=True)
            is_simple = all(way.operator in operators for value, way in pairs if value in active)
            if has_workers or not is_simple or _shares_scratch(op.regions[0]):
                op.regions[0].ops.remove(mark)


def _shares_scratch(body: Region) -> bool:
    types = (value.type for value in derivatives.free_values(body))
    return any(isinstance(type, Pointer) and type.space is Space.THREAD for type in types)


def share_out(
    b: Builder, operator: OpKind, offers: Value, count: Value, initial: Value, cotangent: Value
) -> Callable[[Value], Value]:
    """How the `cotangent` of an extreme is split among those that tie for it.

    They are `count` steps, whose values lie in `offers`, and the `initial` value. The function
    gives the part for one of those values.
    """

    def offer(step: Value) -> Value:
        return b(ops.load, offers, step)

    def wins(value: Value) -> Value:
        return b.convert(b(ops.eq, value, best), int64)

    (best,) = heap.parallel(b, count, [initial], lambda k, so_far: [b(operator, so_far, offer(k))])
    (ties,) = heap.parallel(b, count, [wins(initial)], lambda k, n: [b(ops.add, n, wins(offer(k)))])
    part = b(ops.div, b.convert(cotangent, float64), b.convert(ties, float64))
    part = b.convert(part, dtype_of(cotangent.type))
    return lambda value: b(ops.select, b(ops.eq, value, best), part, 0)


def among_steps(
    b: Builder, loop: Op, array: Value, shadow: Shadow, current: Callable[[Value], Value]
) -> Shadow:
    """`shadow`, as the steps of a parallel loop may use it.

    What one step stores, no other reads. So the stores may be apart even where the reads
    are not. `current` gives the values from around the loop.
    """
    own = [op for op in loop.regions[0].walk() if op.kind in ACCESSES and op.operands[0] is array]
    stores = [op for op in own if op.kind is ops.store or is_take(op)]
    return shadow.among_threads(b, *(_are_apart(b, loop, each, current) for each in (own, stores)))


def _are_apart(
    b: Builder, loop: Op, accesses: Sequence[Op], current: Callable[[Value], Value]
) -> Value:
    """Whether no two steps of a parallel loop reach one element by these accesses to one array.

    They cannot if all accesses to one array, of those in a pool, have one offset, with a subscript
    that is the loop's own counter.
    """
    (body,), (start, _, step) = loop.regions, map(literal, loop.operands[:3])
    offsets = list(dict.fromkeys(op.operands[1] for op in accesses))
    if start is None or step is None or min(start, step) < 0:
        return FALSE  # A negative index names the same element as another.

    def all_of(values: Sequence[Value]) -> list[Value] | None:
        return heap.early(b, body, values, current)

    def is_own(offset: Value) -> Value:
        if terms := offset.made_by(ops.add):
            return b(ops.or_, *map(is_own, terms))
        subscript, stride = offset.made_by(ops.mul) or (offset, ONE)
        is_full, subscript, _ = subscript.made_by(ops.select) or (TRUE, subscript, None)
        position, length = subscript.made_by(ops.wrap) or (subscript, ONE)
        steady = all_of([is_full, stride, length]) if position is body.arguments[0] else None
        return steady[0] if steady else FALSE

    conditions = list(map(is_own, offsets))
    for pair in itertools.combinations(map(start_in_pool, offsets), 2):
        starts = (
            all_of(pair) if heap.is_pool(accesses[0].operands[0]) and ZERO not in pair else None
        )
        conditions.append(b(ops.ne, *starts) if starts else FALSE)
    return functools.reduce(functools.partial(b, ops.and_), conditions, TRUE)
