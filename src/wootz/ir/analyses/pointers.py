"""Which memory each pointer may point into."""

from __future__ import annotations

from collections.abc import Iterator

from wootz.dtypes import int64
from wootz.ir import ops, tiles
from wootz.ir.core import Axes, Constant, Function, Op, Value, constant
from wootz.ir.types import Pointer


class Origins:
    """An origin is a parameter, or the result of `allocate` or `table`."""

    def __init__(self, function: Function) -> None:
        self._sources: dict[Value, list[Value]] = {}
        for op in function.body.walk():
            if op.regions:
                self._sources |= ops.sources(op)
            elif op.kind is ops.select or op.kind is ops.alias:
                self._sources[op.result] = [v for v in op.operands if isinstance(v.type, Pointer)]

    def __getitem__(self, pointer: Value) -> list[Value]:
        reached = [pointer]
        for value in reached:
            reached += (v for v in self._sources.get(value, ()) if v not in reached)
        return [v for v in reached if v not in self._sources and not isinstance(v, Constant)]


def layouts(function: Function) -> dict[Value, Axes]:
    """How the arrays lie that are parameters, or on the heap."""
    found = dict(function.signature.arrays)
    for op in function.body.walk():
        if op.kind is ops.heap:
            found[op.result] = Axes([(op.operands[0], constant(int64, 1))])
    return found


ACCESSES = (ops.load, ops.store, ops.atomic)
"""The operations that take a pointer and then an index."""


def writes(function: Function) -> Iterator[tuple[Value, Op]]:
    """Each origin that may be written, with an operation that may write it."""
    origins = Origins(function)
    for op in function.body.walk():
        if is_write(op):
            for origin in origins[op.operands[0]]:
                yield origin, op


def is_write(op: Op) -> bool:
    """Whether `op` changes the memory that its first operand points to."""
    if op.kind is ops.atomic:
        return bool(op.attributes["operator"] != "load")
    if op.kind is ops.lend:
        return bool(op.attributes["writes"])
    return op.kind in (ops.store, tiles.exchange, *tiles.WRITES)
