"""Local simplifications, which the builder tries on every operation that it is asked for.

Each is exact for every input, NaN and signed zeros included, as far as `docs/ir.md` defines them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from wootz.dtypes import DType
from wootz.ir import ops
from wootz.ir.core import Constant, OpKind, Value, constant, is_undefined, literal, undefined
from wootz.ir.types import Lanes, Type, dtype_of

if TYPE_CHECKING:
    from wootz.ir.builder import Builder

Rule: TypeAlias = Callable[..., Value | None]
_RULES: dict[OpKind, Rule] = {}


def fold(b: Builder, kind: OpKind, operands: Sequence[Value], type: Type) -> Value | None:
    """A simpler value equal to `kind` of `operands`, if there is one."""
    may_be_known = kind.elementwise and isinstance(operands[0], Constant)  # Most stop here.
    known = may_be_known and all(isinstance(operand, Constant) for operand in operands)
    if known and (result := _evaluate(kind, operands, type)):
        return result
    rule = _RULES.get(kind)
    return rule(b, type, *operands) if rule else None


def _evaluate(kind: OpKind, operands: Sequence[Value], type: Type) -> Value | None:
    if kind is ops.select:
        return None
    if any(map(is_undefined, operands)):
        return undefined(type) if len(operands) == 1 else None
    source, target = dtype_of(operands[0].type), dtype_of(type)
    with np.errstate(all="ignore"):
        numbers = [source.dtype.type(literal(operand)) for operand in operands]
        if kind is ops.convert:
            return constant(type, target(literal(operands[0])))
        if kind is ops.bitcast:
            # A Python float cannot be trusted to keep a NaN's bits.
            result = np.asarray(numbers[0]).view(target.dtype)[()]
            return None if result != result or numbers[0] != numbers[0] else constant(type, result)
        assert kind.reference
        if kind.name in ops.MATHS and kind is not ops.nextafter:
            numbers = [np.float64(number) for number in numbers]
        return constant(type, kind.reference(*numbers))


def _rule(*kinds: OpKind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _is_exact(type: Type) -> bool:
    return not dtype_of(type).is_float


def _is_all_ones(value: Value) -> bool:
    return isinstance(value, Constant) and value is constant(value.type, -1)


@_rule(ops.add)
def _add(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if not _is_exact(type) or literal(y) is None:
        return None
    if (inner := x.made_by(ops.add)) and literal(inner[1]) is not None:
        return b(ops.add, inner[0], literal(inner[1]) + literal(y))
    return x if literal(y) == 0 else None


@_rule(ops.sub)
def _sub(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if not _is_exact(type):
        return None
    if (inner := x.made_by(ops.add)) and y in inner:
        return inner[inner[0] is y]
    if literal(y) is not None and dtype_of(type).kind == "i":
        return b(ops.add, x, -literal(y))
    return constant(type, 0) if x is y else x if literal(y) == 0 else None


@_rule(ops.mul)
def _mul(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if literal(y) == 1 else y if literal(y) == 0 and _is_exact(type) else None


@_rule(ops.div)
def _div(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    divisor = literal(y)
    is_power_of_two = divisor and abs(math.frexp(divisor)[0]) == 0.5
    return (
        b(ops.mul, x, 1 / divisor) if is_power_of_two and 2**-14 <= abs(divisor) <= 2**14 else None
    )


@_rule(ops.floordiv)
def _floordiv(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if literal(y) == 1 and _is_exact(type) else None


@_rule(ops.mod)
def _mod(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return constant(type, 0) if literal(y) == 1 and _is_exact(type) else None


@_rule(ops.shl, ops.shr)
def _shift(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if literal(y) == 0 else None


@_rule(ops.minimum, ops.maximum)
def _extreme(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if x is y else None


@_rule(ops.and_)
def _and(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if x is y or _is_all_ones(y) or y in (x.made_by(ops.and_) or ()):
        return x
    return y if literal(y) == 0 or x in (y.made_by(ops.and_) or ()) else None


@_rule(ops.or_)
def _or(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if x is y or literal(y) == 0 else y if _is_all_ones(y) else None


@_rule(ops.xor)
def _xor(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if literal(y) == 0 else None


@_rule(ops.not_)
def _not(b: Builder, type: Type, x: Value) -> Value | None:
    return inner[0] if (inner := x.made_by(ops.not_)) else None


@_rule(ops.eq, ops.le)
def _reflexive(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return constant(type, True) if x is y and _is_exact(x.type) else None


@_rule(ops.ne, ops.lt)
def _irreflexive(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return constant(type, False) if x is y and _is_exact(x.type) else None


@_rule(ops.wrap)
def _wrap(b: Builder, type: Type, i: Value, n: Value) -> Value | None:
    if literal(i) is None:
        return None
    return b(ops.add, n, i) if literal(i) < 0 else i


@_rule(ops.select)
def _select(b: Builder, type: Type, condition: Value, x: Value, y: Value) -> Value | None:
    if isinstance(condition, Constant):
        return x if condition.value else y
    if x is y or is_undefined(y):
        return x
    if is_undefined(x):
        return y
    if inner := condition.made_by(ops.not_):
        return b(ops.select, inner[0], y, x)
    if condition.type == type:
        if literal(x) is not None:
            return (
                b(ops.or_, condition, y) if literal(x) else b(ops.and_, b(ops.not_, condition), y)
            )
        if literal(y) is not None:
            return (
                b(ops.or_, b(ops.not_, condition), x) if literal(y) else b(ops.and_, condition, x)
            )
    # A blend of what a narrower mask has already blended with the same old value.
    inner = x.made_by(ops.select)
    if inner and inner[2] is y and condition in (inner[0], *(inner[0].made_by(ops.and_) or ())):
        return x
    return None


@_rule(ops.convert)
def _convert(b: Builder, type: Type, x: Value) -> Value | None:
    if x.type == type:
        return x
    if not (inner := x.made_by(ops.convert)):
        return None
    source, middle, target = dtype_of(inner[0].type), dtype_of(x.type), dtype_of(type)
    drops_bits = source.is_integer and middle.is_integer and target.is_integer
    if _contains(middle, source) or (drops_bits and target.bits <= middle.bits):
        return b.convert(inner[0], target)
    return None


def _contains(wide: DType, narrow: DType) -> bool:
    """Whether converting from `narrow` to `wide` changes neither the value nor its kind."""
    if wide.is_float or narrow.is_float:
        return wide.kind == narrow.kind and wide.bits > narrow.bits >= 32
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


@_rule(ops.bitcast)
def _bitcast(b: Builder, type: Type, x: Value) -> Value | None:
    if inner := x.made_by(ops.bitcast):
        return b.bitcast(inner[0], dtype_of(type))
    return x if x.type == type else None


@_rule(ops.splat)
def _splat(b: Builder, type: Lanes, x: Value) -> Value | None:
    return constant(type, x.value) if isinstance(x, Constant) else None


@_rule(ops.extract)
def _extract(b: Builder, type: Type, x: Value, lane: Value) -> Value | None:
    if isinstance(x, Constant):
        return constant(type, x.value)
    return inner[0] if (inner := x.made_by(ops.splat)) else None
