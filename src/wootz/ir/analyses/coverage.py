"""Finds the arrays of which a launch writes every element, so that they need not be cleared first.

That is so for a store that nothing can skip, if along each axis its subscript counts up from zero
with a coordinate of its own: a thread's, a group's or a loop's. The axis must then be no longer
than the reach of that coordinate, which is for the launch to see to.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wootz.ir import ops, tiles
from wootz.ir.core import Axes, Function, Op, Region, Value, literal
from wootz.ir.types import shape_of

_ARITHMETIC = {
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.floordiv: operator.floordiv,
}


class Reach(NamedTuple):
    """The subscripts below `steps` times `width` are all written, and there are `size`."""

    size: Value
    steps: Value | None
    width: int

    def suffices(self, known: Mapping[Value, int]) -> bool:
        count = 1 if self.steps is None else _evaluated(self.steps, known)
        return count is not None and count > 0 and known[self.size] <= count * self.width


def covers(function: Function) -> dict[Value, list[Reach]]:
    """For some arrays, by their pointers: what all their axes must meet to be written whole."""
    found = {}
    for store, loops in _stores(function.body, {}):
        layout = function.signature.arrays.get(store.operands[0])
        if layout and layout.parts == 1 and (reaches := _reaches(store, layout, loops)) is not None:
            found[store.operands[0]] = reaches
    return found


def _stores(region: Region, loops: dict[Value, Op]) -> Iterator[tuple[Op, dict[Value, Op]]]:
    """Those under no branch, each with the loops around it, by their counters."""
    for op in region.ops:
        if op.kind is ops.store or (op.kind is tiles.store and not op.attributes["adds"]):
            yield op, loops
        elif op.kind is ops.for_ and literal(op.operands[0]) == 0:
            (body,) = op.regions
            if literal(body.results[0]):  # It has no `break`.
                yield from _stores(body, loops | {body.arguments[0]: op})


def _reaches(store: Op, layout: Axes, loops: dict[Value, Op]) -> list[Reach] | None:
    subscripts = [(subscript, stride, 1) for subscript, stride in _terms(store.operands[1])]
    if store.kind is tiles.store:
        window, widths = store.operands[2:-1], shape_of(store.operands[-1].type)
        for start, size, stride, width in zip(
            *(window[k::3] for k in range(3)), widths, strict=True
        ):
            if not any(size is own and _same(stride, step) for own, step in layout.axes):
                return None
            subscripts.append((start, stride, width))
    reaches, coordinates = [], set[object]()
    for size, stride in layout.axes:
        own = [term for term in subscripts if _same(term[1], stride)]
        if len(own) != 1 or not (found := _counting(own[0][0], own[0][2], loops)):
            return None
        coordinate, count, width = found
        if coordinate in coordinates:
            return None
        coordinates |= {coordinate} - {None}
        reaches.append(Reach(size, count, width))
    is_whole = len(subscripts) == len(reaches) and coordinates.issuperset(loops)
    return reaches if is_whole else None


def _terms(offset: Value) -> Iterator[tuple[Value, Value | None]]:
    """The subscripts in an offset, each with its stride, or `None` for a stride of 1."""
    if parts := offset.made_by(ops.add):
        for part in parts:
            yield from _terms(part)
    elif literal(offset) != 0:
        subscript, stride = offset.made_by(ops.mul) or (offset, None)
        yield (subscript.made_by(ops.wrap) or [subscript])[0], stride


def _same(stride: Value | None, other: Value) -> bool:
    return stride is other or (literal(other) == 1 and (stride is None or literal(stride) == 1))


def _counting(
    start: Value, width: int, loops: Mapping[Value, Op]
) -> tuple[object, Value | None, int] | None:
    """If steps of `width` from `start` leave no gap: what counts them, how far, in what unit."""
    if literal(start) == 0:
        return None, None, width
    if start in loops:
        _, stop, step = loops[start].operands[:3]
        return (start, stop, 1) if literal(step) == width else None
    factors: Sequence[Value] = start.made_by(ops.mul) or [start]
    op, unit = factors[0].op, literal(factors[1]) if len(factors) > 1 else 1
    if op and op.kind in (ops.index, ops.group_index) and unit == width:
        return op.attributes["axis"], op.operands[0], width
    return None


def _evaluated(value: Value, known: Mapping[Value, int]) -> int | None:
    if not (value.op and value.op.kind in _ARITHMETIC):
        return known.get(value, literal(value))
    a, b = (_evaluated(operand, known) for operand in value.op.operands)
    is_known = a is not None and b is not None and (b or value.op.kind is not ops.floordiv)
    return _ARITHMETIC[value.op.kind](a, b) if is_known else None
