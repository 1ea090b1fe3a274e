"""Chooses an MMA instruction for each `dot`, and brings the operands to it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.dtypes import float32, int32
from wootz.integers import ceil_power, floor_log2, floor_power
from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op, Value, constant
from wootz.ir.mma import proxy_fence
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.cooperation.member_masks import WARP
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.hardware import Hardware, MmaKind
from wootz.passes.tiles.gpu.interleaving import SimdGroupMma, TensorMma
from wootz.passes.tiles.gpu.layouts import Fragment, fastest_axis
from wootz.passes.tiles.gpu.mma import Elements, Mma, Operand, WarpgroupMma, WarpMma
from wootz.passes.tiles.gpu.swizzling import ALIGNMENT, Staged, SwizzledLayout
from wootz.passes.tiles.gpu.thin_products import is_thin

_REGISTERS = 16 * 1024
"""The accumulators that a whole group should hold."""


def choose_group_size(function: Function, hardware: Hardware) -> int:
    """Enough threads that no tile spills from their registers, and few enough to keep them busy."""
    operations = list(function.body.walk())
    values = (value for op in operations for value in (*op.operands, *op.results))
    largest = max((math.prod(shape_of(value.type)) for value in values), default=1)
    if products := _products(function, hardware):
        most, held = 1, hardware.accumulators
        for op in products:  # A row of blocks is work for one SIMD-group.
            block = 8 if _kind_for(op, WARP, hardware) is SimdGroupMma else 16
            most = max(most, shape_of(op.result.type)[0] * WARP // block)
        # Where registers are few, two products share those that one would have.
        own = held // 2 if len(products) > 1 and held < 64 else held
        wanted = max(min(largest // own, most, _REGISTERS // held), largest // (2 * held), 128)
    elif function.body.has(tiles.dot):
        loaded = (op.result.type for op in operations if op.kind is tiles.load)
        size = max((math.prod(shape_of(t)) * dtype_of(t).itemsize for t in loaded), default=0)
        wanted = max(largest // 64, size // (4 * WIDEST), 64)
    else:
        each, least = (16, WARP) if hardware.unaligned else (8, 64)  # Each run tests its edges.
        wanted = max(min(largest // each, 256), largest // 32, least)
    return min(ceil_power(wanted), 1024)


def choose_mmas(function: Function, size: int, hardware: Hardware) -> dict[Op, Mma]:
    products, found = _products(function, hardware), {}
    chained = len(products) > 1 or function.body.has(tiles.reduce)
    for op in products:
        kind, left = _kind_for(op, size, hardware), op.operands[0].type
        shape = *shape_of(op.result.type), shape_of(left)[1]
        by_rows = chained or kind is WarpgroupMma
        found[op] = kind(dtype_of(left), shape, floor_log2(size), hardware, by_rows=by_rows)
    return found


def _products(function: Function, hardware: Hardware) -> list[Op]:
    dots = (op for op in function.body.walk() if op.kind is tiles.dot)
    return [op for op in dots if not is_thin(op, hardware.thin)]


def _kind_for(op: Op, size: int, hardware: Hardware) -> type[Mma]:
    m, dtype, matrices = (
        shape_of(op.result.type)[0],
        dtype_of(op.operands[0].type),
        hardware.matrices,
    )
    if size % WARP or not dtype.is_float or dtype_of(op.result.type) is not float32:
        return Mma
    if matrices is MmaKind.SIMD_GROUP:  # `matmul2d` is fast for float32 only if it drops bits.
        return TensorMma if hardware.tensors and dtype.bits == 16 and m > 8 else SimdGroupMma
    if matrices is MmaKind.NONE or dtype.bits != 16:
        return Mma
    is_tall = size.bit_count() == 1 and 4 * WARP <= size < 4 * m and m % 16 == 0
    return WarpgroupMma if matrices is MmaKind.WARPGROUP and is_tall else WarpMma


def swizzle_for(mma: Mma, side: int, length: int, fastest: int) -> SwizzledLayout:
    """The layout in group memory of `length` terms of an operand, padded to what the MMA reads."""
    shape = tuple(axis.extent for axis in mma.whole(side, length))
    return SwizzledLayout(mma.dtype, shape, fastest, not mma.hardware.swizzles)


def multiply(
    group: Group,
    mma: Mma,
    total: Elements,
    operands: Sequence[Operand],
    length: int,
    *,
    is_fresh: bool,
) -> Elements:
    """Add the product of `operands` to `total`; the caller must let the MMA `finish`.

    An operand that is not where the MMA wants it is staged, a part at a time if need be.
    `is_fresh` says that no loop could keep the left one from an earlier iteration.
    """
    ready, waiting = list(operands), {}
    for side, operand in enumerate(operands):
        if isinstance(operand, Staged):
            continue
        is_safe = is_fresh or not mma.reads_in_background
        if mma.takes_registers[side] and is_safe and operand.layout == mma.whole(side, length):
            ready[side] = _cleaned(group, operand)
        else:
            waiting[side] = operand

    def swizzles(count: int) -> dict[int, SwizzledLayout]:
        return {n: swizzle_for(mma, n, count, fastest_axis(f.layout)) for n, f in waiting.items()}

    def size(count: int) -> int:
        return sum(swizzle.size for swizzle in swizzles(count).values())

    count = length
    while group.fits(size(count)) < size(count) and count > mma.depth:
        count = floor_power(count - 1)
    for start in range(0, length, count):
        if start:
            total = mma.finish(group, total)
        if waiting:
            part = range(start, start + count) if count < length else None
            scratch = group.scratch(size(count), _alignment(mma))
            for side, staged in _stage(group, mma, scratch, waiting, swizzles(count), part).items():
                ready[side] = staged
        firsts = tuple(0 if side in waiting else start for side in range(2))
        total = mma.multiply(group, total, ready, firsts, min(count, length - start))
    return total


def resident(group: Group, mma: Mma, side: int, operand: Fragment, room: int) -> Staged | None:
    """An operand that a loop does not change, staged once before it, if it fits in `room`."""
    swizzle = swizzle_for(mma, side, operand.shape[1], fastest_axis(operand.layout))
    if swizzle.size > room:
        return None
    memory = group.reserve(swizzle.size, "a loop's fixed tile", _alignment(mma))
    group.b.effect(ops.barrier)
    return _stage(group, mma, memory, {side: operand}, {side: swizzle}, None)[side]


def _alignment(mma: Mma) -> int:
    return ALIGNMENT if mma.reads_in_background else WIDEST


def _cleaned(group: Group, operand: Fragment) -> Fragment:
    """With zeros for the terms past the end of the sum."""
    length, terms = operand.shape[1:], operand.layout[1:]
    values = {
        key: group.b(ops.select, group.is_real(length, terms, key[1:]), value, 0)
        for key, value in operand.values.items()
    }
    return operand._replace(values=values)


def _stage(
    group: Group,
    mma: Mma,
    scratch: Value,
    sources: dict[int, Fragment],
    swizzles: dict[int, SwizzledLayout],
    part: range | None,
) -> dict[int, Staged]:
    b, memory, staged, origin = group.b, group.typed(scratch, mma.dtype), {}, 0
    for side, swizzle in swizzles.items():
        staged[side] = Staged(swizzle, memory, constant(int32, origin))
        origin += swizzle.size // mma.dtype.itemsize

    def is_padded(side: int) -> bool:
        (rows, length), shape = sources[side].shape, swizzles[side].shape
        return rows < shape[0] or length < (part.stop if part else shape[1])

    if padded := list(filter(is_padded, staged)):
        for side in padded:
            staged[side].clear(group)
        b.effect(ops.barrier)
    for side, source in sources.items():
        staged[side].write(group, source, 1, part)
    if mma.reads_in_background:
        b.effect(proxy_fence)
    b.effect(ops.barrier)
    return staged
