"""Load and store vectorization: makes one wide access of a thread's aligned neighbours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wootz.dtypes import bool_, int32
from wootz.integers import floor_power
from wootz.ir import ops
from wootz.ir.core import Function, Op, Region, Value, constant, literal, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Space, dtype_of, like, pointer_of

WIDEST = 16
"""Bytes that one access can move."""


def widen_accesses(function: Function) -> Function:
    """Requires: `align` is set. Ensures: aligned neighbours that follow one another, with no effect
    between, are one access of lanes.
    """
    runs = {op: run for region in function.body.nested() for run in _runs(region) for op in run}
    return _Widener(runs).function(function) if runs else function


def _place(op: Op) -> tuple[object, int]:
    """What an access has in common with its neighbours, and the constant that it does not."""
    pointer, index = op.operands[:2]
    base, offset = index.made_by(ops.add) or (None, index)
    if literal(offset) is None:
        return (op.kind, pointer, index), 0
    return (op.kind, pointer, base), literal(offset)


def _runs(region: Region) -> Iterator[list[Op]]:
    effects, at = [op for op in region.ops if op.regions or op.kind.effects], 0
    while at < len(effects):
        first, count = effects[at], 1
        if first.kind in (ops.load, ops.store):
            space, element = pointer_of(first.operands[0].type)
            if (
                space is not Space.THREAD
                and element is not bool_
                and not isinstance(element, Lanes)
            ):
                most, (common, start) = WIDEST // dtype_of(element).itemsize, _place(first)
                for op in effects[at + 1 : at + min(first.attributes["align"] or most, most)]:
                    if op.kind is not first.kind or _place(op) != (common, start + count):
                        break
                    count += 1
        count = floor_power(count)
        if count > 1:
            yield effects[at : at + count]
        at += count


class _Widener(Rewriter):
    def __init__(self, runs: dict[Op, list[Op]]) -> None:
        super().__init__()
        self.runs = runs
        self.loaded: dict[Op, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (run := self.runs.get(op)):
            return super().rewrite(op)
        b, address = self.b, self.all(run[0].operands[:2])
        type = Lanes(dtype_of(pointer_of(address[0].type).element), len(run))
        everyone = constant(like(type, bool_), True)
        if op.kind is ops.load:
            if op is run[0]:
                self.loaded[op] = b(ops.load_lanes, *address, everyone, type=type, align=len(run))
            return [b(ops.extract, self.loaded[run[0]], constant(int32, run.index(op)))]
        if op is run[-1]:
            values = undefined(type)
            for lane, store in enumerate(run):
                values = b(ops.insert, values, constant(int32, lane), self[store.operands[2]])
            b.effect(ops.store_lanes, *address, everyone, values, align=len(run))
        return []
