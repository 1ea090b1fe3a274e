"""Layout conversion: moves a tile's elements between threads, to another layout, shape or place."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.dtypes import int32
from wootz.ir import ops
from wootz.ir.builder import TRUE
from wootz.ir.core import Value, constant, literal
from wootz.ir.types import dtype_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu.group import Group, Slots
from wootz.passes.tiles.gpu.layouts import (
    Fragment,
    Layout,
    after_concat,
    after_reshape,
    flat_index,
    keys,
    strides_of,
)

_BANKS = 128
"""Bytes. Rows that lie a multiple of this apart fall in the same banks of group memory."""


def converted(group: Group, source: Fragment, layout: Layout) -> Fragment:
    return joined(group, [source], 0, source.shape, layout)


def joined(
    group: Group, parts: Sequence[Fragment], axis: int, shape: tuple[int, ...], layout: Layout
) -> Fragment:
    own, shapes = parts[0].layout, [part.shape for part in parts]
    if all(part.layout == own for part in parts) and after_concat(own, shapes, axis) == layout:
        values = {
            (*key[:axis], key[axis] + n * own[axis].extent, *key[axis + 1 :]): value
            for n, part in enumerate(parts)
            for key, value in part.values.items()
        }
        return _fragment(shape, layout, [values[key] for key in keys(layout)])
    strides, given, start = _strides(shape, parts[0]), [], 0
    for part in parts:
        given.append(_given(group, part, strides, start * strides[axis]))
        start += part.shape[axis]
    wanted = _slots(group, shape, layout, strides)
    return _fragment(shape, layout, group.exchange(shape[0] * strides[0], given, wanted))


def reshaped(group: Group, source: Fragment, shape: tuple[int, ...], layout: Layout) -> Fragment:
    if after_reshape(source.layout, source.shape, shape) == layout:
        flat = {flat_index(key, source.shape): value for key, value in source.values.items()}
        return _fragment(shape, layout, [flat[flat_index(key, shape)] for key in keys(layout)])
    given = _given(group, source, _strides(source.shape))
    wanted = _slots(group, shape, layout, _strides(shape))
    return _fragment(shape, layout, group.exchange(math.prod(shape), [given], wanted))


def sliced(
    group: Group,
    source: Fragment,
    starts: Sequence[Value],
    steps: Sequence[int],
    shape: tuple[int, ...],
    layout: Layout,
) -> Fragment:
    b, strides = group.b, _strides(source.shape)
    base, (low, high), places = _slots(
        group, shape, layout, [stride * step for stride, step in zip(strides, steps, strict=True)]
    )
    for start, size, stride in zip(starts, source.shape, strides, strict=True):
        base = b(ops.add, base, b(ops.mul, b.convert(start, int32), stride))
        least, most = (0, size - 1) if literal(start) is None else (literal(start),) * 2
        low, high = low + least * stride, high + most * stride
    wanted = Slots(base, (low, high), places)
    found = group.exchange(math.prod(source.shape), [_given(group, source, strides)], wanted)
    return _fragment(shape, layout, found)


def element(group: Group, source: Fragment, position: Sequence[Value]) -> Value:
    """One element, in every thread. Its holder picks it out, so only that one is exchanged."""
    b = group.b
    offsets = [
        b(ops.sub, b.convert(at, int32), group.base(axis))
        for at, axis in zip(position, source.layout, strict=True)
    ]
    picked, holds = next(iter(source.values.values())), constant(TRUE.type, False)
    for key, value in source.values.items():
        steps = zip(position, source.layout, offsets, key, strict=True)
        is_it = b.all(
            b(ops.eq, offset, own)
            if literal(at) is None or literal(at) & ~axis.reach == own
            else b(ops.not_, TRUE)
            for at, axis, offset, own in steps
        )
        picked, holds = b(ops.select, is_it, value, picked), b(ops.or_, holds, is_it)
    zero, gives = constant(int32, 0), b(ops.and_, holds, group.owns(source.layout))
    given = Slots(zero, (0, 0), [(0, gives)])
    return group.exchange(1, [(given, [picked])], Slots(zero, (0, 0), [(0, TRUE)]))[0]


def _strides(shape: Sequence[int], padded_for: Fragment | None = None) -> list[int]:
    lengths = list(shape)
    if padded_for and math.prod(shape) > shape[-1]:
        itemsize = dtype_of(next(iter(padded_for.values.values())).type).itemsize
        lengths[-1] += 0 if shape[-1] * itemsize % (_BANKS // 2) else WIDEST // itemsize
    return strides_of(lengths)


def _slots(
    group: Group, shape: Sequence[int], layout: Layout, strides: Sequence[int], start: int = 0
) -> Slots:
    b, base, low, high = group.b, constant(int32, 0), 0, 0
    for axis, stride in zip(layout, strides, strict=True):
        base = b(ops.add, base, b(ops.mul, group.base(axis), stride))
        low, high = low + min(axis.reach * stride, 0), high + max(axis.reach * stride, 0)
    places = [
        (start + sum(map(int.__mul__, key, strides)), group.is_real(shape, layout, key))
        for key in keys(layout)
    ]
    return Slots(base, (low, high), places)


def _given(
    group: Group, source: Fragment, strides: Sequence[int], start: int = 0
) -> tuple[Slots, list[Value]]:
    slots, owns = (
        _slots(group, source.shape, source.layout, strides, start),
        group.owns(source.layout),
    )
    places = [(place, group.b(ops.and_, owns, is_real)) for place, is_real in slots.places]
    return slots._replace(places=places), [source.values[key] for key in keys(source.layout)]


def _fragment(shape: tuple[int, ...], layout: Layout, values: Sequence[Value]) -> Fragment:
    return Fragment(shape, layout, dict(zip(keys(layout), values, strict=True)))
