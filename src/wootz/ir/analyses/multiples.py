"""The greatest power of two that is sure to divide each integer, which wrapping cannot spoil."""

from __future__ import annotations

import math

from wootz.integers import lowest_bit
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.types import Space, dtype_of, is_integer, pointer_of

_ALLOCATED = 16
"""The bytes to which group memory is aligned."""
_KEEPING = (ops.add, ops.sub, ops.neg, ops.convert, ops.xor, ops.or_, ops.minimum, ops.maximum)


class Multiples:
    """That of zero is 0, and that of a pointer is its alignment in elements."""

    def __init__(self, function: Function) -> None:
        self._found: dict[Value, int] = {}
        for op in function.body.walk():
            if op.kind is ops.assume:
                self._found[op.operands[0]] = op.attributes["multiple"]
            elif op.kind is ops.for_:
                start, _, step = op.operands[:3]
                self._found[op.regions[0].arguments[0]] = math.gcd(self[start], self[step])
            elif op.kind is ops.alias:
                space, element = pointer_of(op.result.type)
                if space is Space.GROUP:
                    aligned = math.gcd(_ALLOCATED, op.attributes["offset"])
                    self._found[op.result] = aligned // dtype_of(element).itemsize
            elif op.kind.elementwise and is_integer(op.result.type):
                self._found[op.result] = self._of(op)

    def __getitem__(self, value: Value) -> int:
        known = literal(value)
        return lowest_bit(known) if isinstance(known, int) else self._found.get(value, 1)

    def divides(self, divisor: int, value: Value) -> bool:
        return self[value] % divisor == 0

    def _of(self, op: Op) -> int:
        operands = op.operands[op.kind is ops.select :]
        if not is_integer(operands[0].type):
            return 1
        if op.kind in _KEEPING or op.kind is ops.select:
            return math.gcd(*map(self.__getitem__, operands))
        if op.kind is ops.floordiv and (divisor := literal(operands[1])):
            return abs(self[operands[0]] // divisor) if self.divides(divisor, operands[0]) else 1
        if op.kind is ops.and_:
            return math.lcm(*map(self.__getitem__, operands))
        return math.prod(map(self.__getitem__, operands)) if op.kind is ops.mul else 1
