"""Reads a thread's number in the whole launch from the hardware, where that has it ready."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int32
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.rewriter import Rewriter


def use_launched_threads(function: Function, group_size: int) -> Function:
    """Requires: threads are placed. Ensures: `launched_thread` in place of each 32-bit
    `launched_group * group_size + thread_index`.
    """

    def is_number(first: Value, thread: Value) -> bool:
        group, size = first.made_by(ops.mul) or (first, first)
        is_first = group.made_by(ops.launched_group) is not None and literal(size) == group_size
        return is_first and thread.type is int32 and bool(thread.made_by(ops.thread_index))

    sums = (op for op in function.body.walk() if op.kind is ops.add)
    found = {op for op in sums if is_number(*op.operands) or is_number(*op.operands[::-1])}
    return _Numberer(found, group_size).function(function) if found else function


class _Numberer(Rewriter):
    def __init__(self, sums: set[Op], group_size: int) -> None:
        super().__init__()
        self.sums = sums
        self.group_size = group_size
        self.number = self.b(ops.launched_thread, type=int32)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.assume and op.operands[0].made_by(ops.launched_group) is not None:
            most = (op.attributes["high"] + 1) * self.group_size - 1
            if most < int32.limits[1]:
                self.b.effect(ops.assume, self.number, low=0, high=most, multiple=1)
        return [self.number] if op in self.sums else super().rewrite(op)
