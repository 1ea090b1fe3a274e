"""Writes reports into the status buffer, whose layout is in `native/status.py`."""

from __future__ import annotations

from collections.abc import Sequence

from wootz import dtypes
from wootz.dtypes import int32, int64, uint32
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Role, Value, constant
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space, dtype_of
from wootz.native import status


def has_reports(function: Function) -> bool:
    return function.body.has(ops.report, ops.has_faulted)


def lower_reports(function: Function, has_alarm: bool = False) -> Function:
    """Requires: no `check`, and threads are placed. Ensures: no `report` or `has_faulted`. If there
    was one, it takes the `STATUS`; and if that `has_alarm`, a fault sets it.
    """
    if not has_reports(function):
        return function
    lowering = _Lowering(has_alarm)
    lowered = lowering.function(function)
    lowered.add_parameters(Role.STATUS, [lowering.buffer, lowering.first_site])
    return lowered


def to_words(b: Builder, value: Value) -> list[Value]:
    """The bits of a number as one or two uint32s, low word first."""
    dtype = dtype_of(value.type)
    unsigned = dtypes.integer(dtype.bits, signed=False)
    bits = b.bitcast(value, unsigned) if dtype.is_float else b.convert(value, unsigned)
    return [b.convert(b(ops.shr, bits, shift), uint32) for shift in range(0, dtype.bits, 32)]


def from_words(b: Builder, words: Sequence[Value], dtype: dtypes.DType) -> Value:
    if dtype is dtypes.bool_:
        return b(ops.ne, words[0], 0)
    unsigned = dtypes.integer(dtype.bits, signed=False)
    bits = b.convert(words[0], unsigned)
    for high in words[1:]:
        bits = b(ops.or_, bits, b(ops.shl, b.convert(high, unsigned), 32))
    return b.bitcast(bits, dtype) if dtype.is_float else b.convert(bits, dtype)


class _Lowering(Rewriter):
    def __init__(self, has_alarm: bool) -> None:
        super().__init__()
        self.has_alarm = has_alarm
        self.buffer = Value(Pointer(Space.DEVICE, uint32), "status")
        self.first_site = Value(uint32, "first_site")

    def atomic(self, operator: str, word: int, *values: Value) -> Value:
        return self.b(
            ops.atomic, self.buffer, constant(int32, word), *values, type=uint32, operator=operator
        )

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.has_faulted:
            return [self.b(ops.eq, self.atomic("load", status.FAULTED), self.first_site)]
        return self.report(op) if op.kind is ops.report else super().rewrite(op)

    def report(self, op: Op) -> Sequence[Value]:
        b = self.b
        record = [b(ops.add, self.first_site, op.attributes["site"])]
        record += [word for value in self.all(op.operands) for word in to_words(b, value)]

        def write(start: Value) -> list[Value]:
            for position, word in enumerate(record):
                b.effect(ops.store, self.buffer, b(ops.add, start, position), word)
            return []

        def drop() -> list[Value]:
            self.atomic("add", status.DROPPED, constant(uint32, 1))
            return []

        def claim() -> Sequence[Value]:
            start = self.atomic("add", status.PRINTED, constant(uint32, len(record)))
            place = b(ops.add, b.convert(start, int32), status.PRINT_RECORDS)
            return b.if_(
                b(ops.le, start, status.PRINT_CAPACITY - len(record)), lambda: write(place), drop
            )

        def fault() -> Sequence[Value]:
            write(constant(int32, status.FAULT_RECORD))
            if self.has_alarm:
                places = [constant(int32, status.ALARM + k) for k in (0, 1)]
                distance = from_words(b, [b(ops.load, self.buffer, at) for at in places], int64)
                alarm = b(ops.alias, self.buffer, distance, type=self.buffer.type, offset=0)
                b.effect(ops.store, alarm, constant(int32, 0), self.first_site)
            return ()

        if op.attributes["fault"]:
            is_first = b(ops.eq, self.atomic("exchange", status.FAULTED, self.first_site), 0)
            return b.if_(is_first, fault)
        # Looking first keeps the count from wrapping round, however much is printed.
        return b.if_(
            b(ops.lt, self.atomic("load", status.PRINTED), status.PRINT_CAPACITY), claim, drop
        )
