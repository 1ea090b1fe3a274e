"""Reductions and scans: within a thread, then across lanes, then across SIMD-groups."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from wootz.integers import powers_below
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import OpKind, Value, constant
from wootz.ir.types import dtype_of
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.layouts import Axis, Fragment, Key, bits_of
from wootz.passes.vectorize import identity

T = TypeVar("T")

_BITS_AT_ONCE = 4


def reduced(group: Group, source: Fragment, axis: int, operator: str) -> Fragment:
    """Every thread that shared a row gets its total, with the same bits."""
    b, kind, along = group.b, ops.REDUCERS[operator], source.layout[axis]
    rows: dict[Key, list[Value]] = defaultdict(list)
    for key, value in source.values.items():
        is_real = group.is_real([source.shape[axis]], (along,), (key[axis],))
        neutral = constant(value.type, identity(operator, dtype_of(value.type)))
        rows[_without(key, axis)].append(b(ops.select, is_real, value, neutral))
    totals = [_tree(b, kind, row) for row in rows.values()]

    layout, bits = _without(source.layout, axis), sorted(bits_of([along]))
    while bits and bits[0] < group.lane_bits:
        bit = bits.pop(0)
        totals = [b(kind, total, group.partner(total, bit)) for total in totals]
    # A number is read from memory even if no bit is left, since that is seen to be uniform.
    for first in range(0, len(bits) or int(not layout), _BITS_AT_ONCE):
        now, later = bits[first : first + _BITS_AT_ONCE], bits[first + _BITS_AT_ONCE :]
        parts = group.across(totals, now, [*later, *bits_of(layout)])
        totals = [_tree(b, kind, row) for row in parts]
    return Fragment(_without(source.shape, axis), layout, dict(zip(rows, totals, strict=True)))


def scanned(group: Group, source: Fragment, axis: int, operator: str) -> Fragment:
    """Sklansky's scan: for each bit of the coordinate, the upper half of a block takes in the
    lower half's total. The garbage past the tile's edge reaches nothing before it.
    """
    b, kind, along = group.b, ops.REDUCERS[operator], source.layout[axis]
    values, totals = dict(source.values), dict(source.values)
    thread_bits = {weight: bit for bit, weight in along.bits}

    def moved(key: Key, offset: int) -> Key:
        return (*key[:axis], offset, *key[axis + 1 :])

    for weight in powers_below(source.shape[axis]):
        if weight in thread_bits:
            bit = thread_bits.pop(weight)
            is_upper = b(ops.ne, group.base(Axis(((bit, 1),))), 0)
            kept = [*thread_bits.values(), *bits_of(_without(source.layout, axis))]
            pairs = dict(zip(totals, _halves(group, [*totals.values()], bit, kept), strict=True))
            for key, value in values.items():
                lower = pairs[moved(key, key[axis] & -weight)][0]
                values[key] = b(ops.select, is_upper, b(kind, lower, value), value)
            totals = {key: b(kind, *pair) for key, pair in pairs.items()}
            continue
        for key, value in values.items():
            if key[axis] & weight:
                values[key] = b(kind, totals[moved(key, key[axis] & -2 * weight)], value)
        for key in [key for key in totals if key[axis] & weight]:
            lower_key = moved(key, key[axis] - weight)
            totals[lower_key] = b(kind, totals[lower_key], totals.pop(key))
    return source._replace(values=values)


def _halves(group: Group, totals: list[Value], bit: int, kept: list[int]) -> list[list[Value]]:
    """Each total in the two threads that differ in `bit`. Only the upper one gets them in order."""
    if bit < group.lane_bits:
        return [[group.partner(total, bit), total] for total in totals]
    return group.across(totals, [bit], kept)


def _tree(b: Builder, kind: OpKind, values: Sequence[Value]) -> Value:
    if len(values) <= 2:
        return functools.reduce(functools.partial(b, kind), values)
    half = len(values) // 2
    return b(kind, _tree(b, kind, values[:half]), _tree(b, kind, values[half:]))


def _without(items: tuple[T, ...], axis: int) -> tuple[T, ...]:
    return items[:axis] + items[axis + 1 :]
