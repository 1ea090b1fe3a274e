"""Division by invariant integers, for a GPU that has no instruction to divide.

The launch passes a 32-bit reciprocal of the divisor, rounded down. The high half of its product
with the dividend is the quotient or one less, and the remainder shows which.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import int32, uint32
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.analyses.intervals import narrow_parameters
from wootz.ir.core import Function, Op, Role, Value, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of, is_integer


class Divisor(NamedTuple):
    """The parameter at `position`, in units of `each`, rounded up."""

    position: int
    each: int = 1

    def reciprocal(self, word: int) -> int:
        """The dispatcher's step `RECIPROCAL` must agree with this."""
        return 0xFFFFFFFF // max(cdiv(word, self.each), 1)


def divide_by_reciprocals(function: Function) -> tuple[Function, tuple[Divisor, ...]]:
    """Requires: `legalize` has run, and threads are placed. Ensures: no `natural` 32-bit division
    is by a parameter, or by the items along an axis. Those have `RECIPROCAL` parameters.
    """
    reducer = _Reducer(function)
    if not any(map(reducer.divisor, function.body.walk())):
        return function, ()
    reduced = reducer.function(function)
    reduced.add_parameters(Role.RECIPROCAL, list(reducer.reciprocals.values()))
    return reduced, tuple(reducer.reciprocals)


def _uncast(value: Value) -> Value:
    while (inner := value.made_by(ops.convert)) and is_integer(inner[0].type):
        if dtype_of(value.type).bits < 32:
            break
        value = inner[0]
    return value


class _Reducer(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        fitting = set(narrow_parameters(function))
        self.parameters = list(function.parameters)
        self.positions = {
            p: position
            for position, p in enumerate(self.parameters)
            if p in fitting or p.type is int32
        }
        self.grid = function.having(Role.GRID)
        self.reciprocals: dict[Divisor, Value] = {}

    def divisor(self, op: Op) -> Divisor | None:
        if op.kind not in (ops.floordiv, ops.mod) or op.result.type is not uint32:
            return None
        value, each = _uncast(op.operands[1]), 1
        if (terms := value.made_by(ops.maximum)) and literal(terms[1]) == 1 and value.type is int32:
            value = _uncast(terms[0])
        elif (terms := value.made_by(ops.floordiv)) and (known := literal(terms[1])):
            parts = _uncast(terms[0]).made_by(ops.add)
            if parts and literal(parts[1]) == known - 1 and _uncast(parts[0]) in self.grid:
                value, each = _uncast(parts[0]), known
        is_known = op.attributes.get("natural") and value in self.positions
        return Divisor(self.positions[value], each) if is_known else None

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (divisor := self.divisor(op)):
            return super().rewrite(op)
        b, (x, y) = self.b, self.all(op.operands)
        name = f"{self.parameters[divisor.position].name}_reciprocal"
        quotient = b(ops.mul_high, x, self.reciprocals.setdefault(divisor, Value(uint32, name)))
        remainder = b(ops.sub, x, b(ops.mul, quotient, y))
        is_short = b(ops.le, y, remainder)
        if op.kind is ops.mod:
            return [b(ops.select, is_short, b(ops.sub, remainder, y), remainder)]
        return [b(ops.add, quotient, b.convert(is_short, uint32))]
