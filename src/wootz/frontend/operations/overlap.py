"""Whether two arrays share memory, as a test at run time."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from wootz.frontend.values import View
from wootz.ir import ops
from wootz.ir.builder import FALSE, Builder
from wootz.ir.core import Value
from wootz.ir.types import Space, pointer_of

_ADDRESS_BITS = 48


def space_of(view: View) -> Space:
    return pointer_of(view.pointer.type).space


def may_clobber(b: Builder, target: View, reads: Iterable[View]) -> Value:
    """Whether writing one element of `target` may change what is read for another."""
    return any_of(b, (_overlap(b, target, read) for read in reads))


def _overlap(b: Builder, target: View, read: View) -> Value:
    if read == target or not may_share(target, read):
        return FALSE
    ours, theirs = extent_of(b, target), extent_of(b, read)
    meet = b(ops.and_, b(ops.lt, ours.low, theirs.high), b(ops.lt, theirs.low, ours.high))
    if len(read.shape) != len(target.shape) or read.dtype.itemsize != target.dtype.itemsize:
        return meet
    our_layout = ours.start, *target.shape, *target.strides
    their_layout = theirs.start, *read.shape, *read.strides
    differ = any_of(b, map(functools.partial(b, ops.ne), our_layout, their_layout))
    return b(ops.and_, meet, differ)


def may_share(a: View, b: View) -> bool:
    """Not if they are in two spaces, or are two allocations."""
    are_fresh = all(v.pointer.op and v.pointer.op.kind in (ops.heap, ops.allocate) for v in (a, b))
    return space_of(a) is space_of(b) and not (are_fresh and a.pointer is not b.pointer)


def any_of(b: Builder, conditions: Iterable[Value]) -> Value:
    found: Value = FALSE
    for condition in conditions:
        found = b(ops.or_, found, condition)
    return found


class AddressRange(NamedTuple):
    """The address of an array's first element, and those between which all its elements lie."""

    start: Value
    low: Value
    high: Value


def extent_of(b: Builder, view: View) -> AddressRange:
    size = view.dtype.itemsize
    base = b(ops.address, view.pointer)
    if space_of(view) is Space.DEVICE:  # The top of such a pointer may be a tag.
        base = b(ops.and_, base, (1 << _ADDRESS_BITS) - 1)
    start = b(ops.add, base, b(ops.mul, view.offset, size))
    low, high = start, b(ops.add, start, size)
    for length, stride in zip(view.shape, view.strides, strict=True):
        reach = b(ops.mul, b(ops.mul, b(ops.sub, length, 1), stride), size)
        low = b(ops.add, low, b(ops.minimum, reach, 0))
        high = b(ops.add, high, b(ops.maximum, reach, 0))
    return AddressRange(start, low, high)
