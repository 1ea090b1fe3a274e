"""Lowers float64 to uint64, and its arithmetic to the routines of `library/softfloat.py`.

It runs after derivatives, collectives and maths functions, which so need to know nothing of it; and
after multiply-adds are fused, so that each operation rounds as on a device that has doubles.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence

from wootz.dtypes import DType, float32, float64, int32, uint32, uint64
from wootz.ir import ops
from wootz.ir.core import Constant, Function, Op, Value, constant, undefined
from wootz.ir.module import callee_of, size_of
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Type, dtype_of
from wootz.passes import RoutineLookup
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.dead_code import remove_dead_code

_INLINED = 24
"""The operations of a routine that is no larger than its call, once constants have been folded."""


def lower_doubles(function: Function, library: RoutineLookup) -> Function:
    """Requires: `legalize` and `inline_calls`, and no atomic on a float64. Ensures: no value, in it
    or in what it calls, is or points to a float64; and it is still legal.
    """
    if not any(map(_holds_doubles, (*function.parameters, *function.body.uses()))):
        return function
    lowering = _Lowering(library)
    new = {p: Value(_as_bits(p.type), p.name) for p in function.parameters if _holds_doubles(p)}
    lowered = function.with_body(lowering.b.region)
    lowered.body.arguments = function.parameters
    lowered.replace_parameters(new)
    lowered.body.results = lowering.region(function.body, lowered.parameters)
    return remove_dead_code(lowered)


_lowered_callee = functools.lru_cache(256)(lower_doubles)


@functools.cache
def _routine(library: RoutineLookup, name: str, *types: Type) -> Function:
    legal = remove_dead_code(legalize(library(f"softfloat.{name}", *types), library, ()))
    legal.name = f"soft.{name}"
    return legal


def _as_bits(type: Type) -> Type:
    if isinstance(type, Pointer):
        return Pointer(type.space, _as_bits(type.element))
    return uint64 if type is float64 else type


def _holds_doubles(value: Value) -> bool:
    return _as_bits(value.type) != value.type


class _Lowering(Rewriter):
    def __init__(self, library: RoutineLookup) -> None:
        super().__init__()
        self.library = library

    def __getitem__(self, old: Value) -> Value:
        if not (isinstance(old, Constant) and _holds_doubles(old)):
            return super().__getitem__(old)
        if old.value is None:
            return undefined(_as_bits(old.type))
        return constant(uint64, *struct.unpack("Q", struct.pack("d", old.value)))

    def all(self, olds: Iterable[Value]) -> list[Value]:
        return [self[old] for old in olds]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.regions or not any(map(_holds_doubles, (*op.operands, *op.results))):
            return super().rewrite(op)
        kind, operands, attributes = op.kind, self.all(op.operands), op.attributes
        if kind is ops.convert:
            source, target = dtype_of(op.operands[0].type), dtype_of(op.result.type)
            return [self.convert(operands[0], source, target)]
        if kind is ops.sub:
            return [self.call("add", operands[0], self.call("neg", operands[1]))]
        if kind in (ops.eq, ops.ne) and operands[0] is operands[1]:
            is_nan = self.call("is_nan", operands[0])
            return [is_nan if kind is ops.ne else self.b(ops.not_, is_nan)]
        if kind.reference:
            return [self.call(kind.name, *operands)]
        if kind is ops.call:
            attributes = attributes | {"callee": _lowered_callee(callee_of(op), self.library)}
        types = [_as_bits(result.type) for result in op.results]
        if len(types) == 1:
            return [self.b(kind, *operands, type=types[0], **attributes)]
        return self.b.append(kind, operands, types, attributes).results

    def convert(self, value: Value, source: DType, target: DType) -> Value:
        if float32 in (source, target):
            return self.call("to_float32" if target is float32 else "from_float32", value)
        if source is float64:
            return self.b.convert(self.call("to_integer", value), target)
        if source.bits < 32:
            value = self.b.convert(value, int32 if source.kind == "i" else uint32)
        return self.call("from_integer", value)

    def call(self, name: str, *operands: Value) -> Value:
        routine = _routine(self.library, name, *(operand.type for operand in operands))
        if size_of(routine) <= _INLINED:
            return Rewriter(self.b).region(routine.body, operands)[0]
        type = routine.body.results[0].type
        return self.b(ops.call, *operands, type=type, callee=routine, outlined=True)
