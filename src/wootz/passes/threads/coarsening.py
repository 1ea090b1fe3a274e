"""Thread coarsening: how many of a kernel's threads one GPU thread runs, for wider accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wootz.dtypes import float64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of
from wootz.ir.analyses.pointers import ACCESSES
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.core import Function, Geometry, Op, Region, Role, Value
from wootz.ir.types import Space, dtype_of, is_integer, pointer_of
from wootz.passes.accesses.widen import PACKED, WIDEST, place_of
from wootz.passes.threads.interior import Interior, interior_of

_SERIAL = (ops.loop, ops.for_, ops.atomic, ops.report, ops.allocate)
_MOST_WORK = 160
"""Beyond this cost, what lanes share is too little to pay for their registers and their code."""


def lanes_for_wide_access(function: Function, geometry: Geometry) -> int:
    """So many that a thread moves 16 aligned bytes at a time.

    That pays where a kernel is bound by memory and every access is consecutive or uniform. A
    stencil's reverse has loads enough in flight, and would lose by the masks at its edges.
    """
    if (
        geometry.group_size
        or function.having(Role.PHASE)
        or not _may_coarsen(function.body, geometry)
    ):
        return 1
    strides, sizes = Uniformity.along_last_axis(function.body, geometry.rank), []
    assumed = {op.operands[0]: op.attributes for op in function.body.ops if op.kind is ops.assume}
    for op in _varying_accesses(function.body, strides):
        pointer, index = op.operands[:2]
        is_aligned = assumed.get(pointer, {}).get("multiple", 1) * _size(op) >= WIDEST
        if strides[index] != 1 or not is_aligned:
            return 1
        sizes.append(_size(op))
    return min(WIDEST // min(sizes), 8) if sizes else 1


def lanes_for_packed_access(function: Function, geometry: Geometry) -> int:
    """So many that a thread moves a packed vector at a time, within the edges of the grid.

    Its lanes are done one by one, so a strided access costs nothing more; but a masked one does.
    """
    body = within_edges(function.body, geometry.rank).body
    if not _may_coarsen(body, geometry) or cost_of(body) > _MOST_WORK:
        return 1
    strides = Uniformity.along_last_axis(body, geometry.rank, PACKED)
    for op in body.walk():
        is_masked = op.regions and strides.diverges(op) and _has_accesses(op)
        if is_masked or (op.kind.reference and op.operands[0].type is float64):
            return 1
    indices = {op.operands[1]: _size(op) for op in _varying_accesses(body, strides)}
    if any(strides[index] is None and strides.usual(index) == 1 for index in indices):
        return 1
    if _may_race(body, strides):  # The emulator would not see it, if both threads became one.
        return 1
    sizes = [size * step for index, size in indices.items() if (step := strides[index] or 0) > 0]
    return PACKED if sizes and min(sizes) <= WIDEST // 2 else 1


def within_edges(body: Region, rank: int) -> Interior:
    """The interior, where an edge is a test of the position that guards an access."""
    strides = Uniformity.along_last_axis(body, rank, PACKED)

    def is_edge(condition: Value) -> bool:
        op = condition.op
        if op and op.kind in (ops.and_, ops.or_, ops.not_):
            return all(map(is_edge, op.operands))
        sides = op.operands if op and op.kind in (*ops.COMPARISONS, ops.within) else [condition]
        return all(strides[v] == 0 or (is_integer(v.type) and strides[v]) for v in sides)

    return interior_of(
        body, lambda op: strides.diverges(op) and _has_accesses(op) and is_edge(op.operands[0])
    )


def _may_coarsen(body: Region, geometry: Geometry) -> bool:
    is_free = not geometry.cooperative
    return is_free and not any(
        op.kind in _SERIAL or op.attributes.get("outlined") for op in body.walk()
    )


def _may_race(body: Region, strides: Uniformity) -> bool:
    """Whether a store may reach an element that a neighbouring thread accesses."""
    accesses = [op for op in body.walk() if op.kind in (ops.load, ops.store)]
    offsets, steps = defaultdict(list), defaultdict(set)
    for op in accesses:
        base, offset = place_of(op)
        offsets[op.operands[0], base].append(offset)
        steps[op.operands[0]].add(strides[op.operands[1]])
    stores = [op for op in accesses if op.kind is ops.store]
    if any(len(steps[op.operands[0]]) > 1 for op in stores):
        return True
    spans = ((offsets[op.operands[0], place_of(op)[0]], strides[op.operands[1]]) for op in stores)
    return any(max(own) - min(own) >= abs(stride or 0) for own, stride in spans)


def _has_accesses(branch: Op) -> bool:
    return any(arm.has(*ACCESSES, ops.report) for arm in branch.regions)


def _varying_accesses(body: Region, strides: Uniformity) -> Iterator[Op]:
    for op in body.walk():
        varies = op.kind in (ops.load, ops.store) and not strides.is_uniform(*op.operands[:2])
        if varies and pointer_of(op.operands[0].type).space is Space.DEVICE:
            yield op


def _size(access: Op) -> int:
    return dtype_of(pointer_of(access.operands[0].type).element).itemsize
