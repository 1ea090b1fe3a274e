"""What is known of integers once a condition has turned out true or false."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wootz.ir import ops
from wootz.ir.core import Value, constant, literal
from wootz.ir.types import is_integer


class Gap(NamedTuple):
    """`low + least <= high`, in exact arithmetic. With `least` of `None`, only `low != high`."""

    low: Value
    high: Value
    least: int | None


def implied(condition: Value, truth: bool = True) -> Iterator[Gap]:
    op = condition.op
    if op is None:
        return
    if op.kind in (ops.not_, ops.specialise_on):
        yield from implied(op.operands[0], truth == (op.kind is ops.specialise_on))
    elif op.kind is (ops.and_ if truth else ops.or_):
        for operand in op.operands:
            yield from implied(operand, truth)
    elif op.kind is ops.if_:
        # A short circuit: if one arm gives the opposite constant, the other arm was taken.
        arms = ops.arms(condition)
        for taken, (own, other) in ((True, arms), (False, arms[::-1])):
            if literal(other) is (not truth):
                yield from implied(op.operands[0], taken)
                yield from implied(own, truth)
    else:
        yield from compared(condition, truth) or ()


def compared(condition: Value, truth: bool = True) -> list[Gap] | None:
    """Gaps that together say the same as an integer comparison; `None` for anything else."""
    op = condition.op
    if (
        not op
        or op.kind not in (*ops.COMPARISONS, ops.within)
        or not is_integer(op.operands[0].type)
    ):
        return None
    a, b = op.operands
    if op.kind is ops.within:
        return [Gap(constant(a.type, 0), a, 0), Gap(a, b, 1)] if truth else None
    if op.kind in (ops.lt, ops.le):
        strict = op.kind is ops.lt
        return [Gap(a, b, int(strict)) if truth else Gap(b, a, int(not strict))]
    return [Gap(a, b, 0), Gap(b, a, 0)] if truth == (op.kind is ops.eq) else [Gap(a, b, None)]
