"""Broadcasting of shapes that are known only at run time.

A broadcast size is named by the set of sizes that met in it. The same set gives the same IR value,
so a long expression on a few arrays has a few checks, and nodes that are seen to have one shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.frontend.context import Context
from wootz.frontend.operations.views import ZERO, agree
from wootz.ir import ops
from wootz.ir.core import Region, Value

_MISMATCH = "operands could not be broadcast together: an axis of {} meets one of {}"


class Broadcaster:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self._members: dict[Value, frozenset[Value]] = {}
        self._unions: dict[tuple[Region, frozenset[Value]], Value] = {}

    def require_fit(self, a: Value, b: Value, is_stretched: Value) -> None:
        fits = self.cx.b(ops.or_, agree(self.cx, a, b), is_stretched)
        self.cx.check(fits, ValueError, _MISMATCH, a, b)

    def broadcast(self, shapes: Sequence[Sequence[Value]]) -> list[Value]:
        longest = max(shapes, key=len)
        common = list(longest)
        for shape in shapes:
            for axis in range(-len(shape), 0):
                common[axis] = self._union(common[axis], shape[axis])
        return common

    def position_in(
        self, own: Sequence[Value], shape: Sequence[Value], position: Sequence[Value]
    ) -> list[Value]:
        """Where an array of the shape `own`, broadcast to `shape`, has what is at `position`."""
        found: list[Value] = [ZERO] * len(own)
        for axis in range(-min(len(own), len(shape)), 0):
            is_full = agree(self.cx, own[axis], shape[axis])
            found[axis] = self.cx.b(ops.select, is_full, position[axis], ZERO)
        return found

    def generality(self, shape: Sequence[Value]) -> int:
        """A number that does not fall when `shape` is broadcast with another."""
        return sum(len(self._members_of(size)) for size in shape)

    def _members_of(self, size: Value) -> frozenset[Value]:
        return self._members.get(size) or frozenset([size])

    def _union(self, old: Value, new: Value) -> Value:
        b, members = self.cx.b, self._members_of(old) | self._members_of(new)
        for size in (old, new):
            if members == self._members_of(size):
                return size
        if (b.region, members) not in self._unions:
            self.require_fit(old, new, b(ops.or_, b(ops.eq, old, 1), b(ops.eq, new, 1)))
            stands = b(ops.or_, agree(self.cx, old, new), b(ops.ne, old, 1))
            size = self._unions[b.region, members] = b(ops.select, stands, old, new)
            if size not in (old, new):  # Those exist also where the check has not been made.
                self._members[size] = members
        return self._unions[b.region, members]
