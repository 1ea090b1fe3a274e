"""Scalarisation: one operation for each lane, for a GPU whose threads have no vector arithmetic.

With the vectorizer before it, this is unroll-and-jam across threads. What the lanes share is still
done once, and their accesses stand side by side for `widen_accesses`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from wootz.ir import ops
from wootz.ir.core import Constant, Function, Op, Region, Value, constant, literal, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, scalar_of

_ACCESSES = (ops.load_lanes, ops.store_lanes, ops.gather, ops.scatter)


def scalarise(function: Function) -> Function:
    """Requires: no atomic, report or SIMD-group operation on lanes. Ensures: no lanes."""
    return _Scalariser().function(function)


def _width(value: Value) -> int:
    return value.type.width if isinstance(value.type, Lanes) else 1


class _Scalariser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.lanes: dict[Value, Sequence[Value]] = {}

    def parts(self, old: Value) -> Sequence[Value]:
        if not isinstance(old.type, Lanes):
            return [self[old]]
        if isinstance(old, Constant):
            return [constant(old.type.element, old.value)] * old.type.width
        return self.lanes[old]

    def flat(self, olds: Sequence[Value]) -> list[Value]:
        return [part for old in olds for part in self.parts(old)]

    def bind(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        """`news` has a value for each lane."""
        start = 0
        for old in olds:
            self.lanes[old] = news[start : start + _width(old)]
            super().bind([old] * _width(old), self.lanes[old])
            start += _width(old)

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        super().region(region, arguments)
        return self.flat(region.results)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, kind, width = self.b, op.kind, max(map(_width, [*op.operands, *op.results]), default=1)
        if op.regions or width == 1:
            return self.copy(op, self.flat(op.operands))
        parts = list(map(self.parts, op.operands))
        match kind:
            case ops.splat:
                return [*parts[0]] * width
            case ops.lane_numbers:
                return [constant(scalar_of(op.result.type), lane) for lane in range(width)]
            case ops.extract:
                return [parts[0][literal(op.operands[1])]]
            case ops.shuffle:
                return [[*parts[0], *parts[1]][lane] for lane in op.attributes["lanes"]]
            case ops.reduce_lanes:
                combine = functools.partial(b, ops.REDUCERS[op.attributes["operator"]])
                return [functools.reduce(combine, parts[0])]
        if kind in (ops.load_lanes, ops.store_lanes):
            parts[1] = [b(ops.add, parts[1][0], lane) for lane in range(width)]
        each = [[own[lane % len(own)] for own in parts] for lane in range(width)]
        if kind in _ACCESSES:
            return [value for operands in each for value in self.access(op, *operands)]
        attributes = dict(op.attributes)
        if kind is ops.call:
            attributes["callee"] = attributes.pop("scalar")
        return [b(kind, *own, type=scalar_of(op.result.type), **attributes) for own in each]

    def access(
        self, op: Op, pointer: Value, index: Value, is_on: Value, *stored: Value
    ) -> Sequence[Value]:
        def plain() -> list[Value]:
            if not stored:
                return [self.b(ops.load, pointer, index)]
            self.b.effect(ops.store, pointer, index, *stored)
            return []

        return self.b.if_(is_on, plain, lambda: [undefined(scalar_of(v.type)) for v in op.results])
