"""A rough count of the operations that code runs, for deciding whether to share it out."""

from __future__ import annotations

import math

from wootz.integers import cdiv
from wootz.ir import ops, tiles
from wootz.ir.core import Op, Region, literal
from wootz.ir.types import shape_of
from wootz.native import polling

UNKNOWN = polling.UNBOUNDED
"""The cost of a loop whose length is not known, and the most that any code is said to cost."""

_MATHS = 20
_LIBRARY = 200_000
_LANES = 16
"""The elements of a tile that count as one operation."""


def trips_of(loop: Op) -> int | None:
    """How often a loop runs at most, if its bounds are constants."""
    if loop.kind is not ops.for_:
        return None
    start, stop, step = map(literal, loop.operands[:3])
    if start is None or stop is None or not step:
        return None
    return max(0, -int((start - stop) // step))


def cost_of_one(op: Op) -> int:
    """The cost of `op` itself, without its regions."""
    if op.kind is ops.library:
        return _LIBRARY
    each = _MATHS if op.kind.name in ops.MATHS else 1
    if not tiles.involves_tiles(op):
        return each
    if op.kind is tiles.dot:
        each = shape_of(op.operands[0].type)[1]
    elements = max(math.prod(shape_of(value.type)) for value in (*op.operands[-1:], *op.results))
    return each * cdiv(elements, _LANES)


def cost_of(region: Region) -> int:
    total = 1
    for op in region.ops:
        if op.kind is ops.if_:
            total += sum(map(cost_of, op.regions))
        elif op.regions:
            trips = trips_of(op)
            total += UNKNOWN if trips is None else trips * cost_of(op.regions[0])
        else:
            total += cost_of_one(op)
    return min(total, UNKNOWN)
