"""Marks the loads and stores of `a[k] += v`, for `passes/collisions` to make one step of."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from wootz.frontend.context import Context
from wootz.frontend.values import Object, View
from wootz.ir import ops
from wootz.ir.core import Op, Region, Value


class AugmentedAssignment:
    """One augmented assignment. Its right side is evaluated between its accesses to the target."""

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self._loads: dict[tuple[Value, Value], Op] = {}

    @contextlib.contextmanager
    def accessing(self, target: Object) -> Iterator[None]:
        """Pair each store that is made meanwhile with the latest load of the same element."""
        cx, made = self._cx, Region()
        region, start = cx.b.region, len(cx.b.region.ops)
        yield
        if isinstance(target, View) and (cx.grid or cx.is_in_batch):
            made.ops = region.ops[start:]
        for op in made.walk():
            if op.kind is ops.load:
                self._loads[op.operands[0], op.operands[1]] = op
            elif op.kind is ops.store and (load := self._loads.get((*op.operands[:2],))):  # type: ignore[arg-type]
                load.attributes = op.attributes = {"update": next(cx.updates)}
