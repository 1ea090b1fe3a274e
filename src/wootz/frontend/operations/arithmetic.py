"""Operators and NumPy's ufuncs on single numbers, under NumPy's names."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TypeAlias

from wootz import dtypes
from wootz.dtypes import bool_, float64, int64, uint64
from wootz.frontend import constants
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers
from wootz.frontend.operations.numbers import BOOL, INT, common_type, convert, meet, type_of
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import (
    Builtin,
    Complex,
    NumberType,
    Object,
    Scalar,
    T,
    as_int,
    describe,
    expect,
    number,
)
from wootz.ir import ops
from wootz.ir.core import OpKind, Value, constant, literal
from wootz.language import complex_maths, composite, jvp_rules
from wootz.language.composite import MAX_MULTIPLIED_POWER

OnNumbers: TypeAlias = Callable[..., Object]

# Python's own integers are unbounded, and constants stay so until they meet a run-time value.
_ON_PYTHON_INTS: dict[str, Callable[..., Object]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "divide": operator.truediv,
    "negative": operator.neg,
    "invert": lambda a: -1 - a,
    "absolute": abs,
    "minimum": min,
    "maximum": max,
}


def apply(cx: Context, name: str, *operands: Object) -> Object:
    """The function `name` of numbers."""
    if name in _ON_PYTHON_INTS and all(isinstance(operand, int) for operand in operands):
        folded = _fold_ints(cx, name, *(expect(operand, int) for operand in operands))
        if folded is not None:
            return folded
    operands = (*checks.masked(cx, name, operands),)
    return checks.checked(cx, name, operands, _wrapping(cx, name, *operands))


def _wrapping(cx: Context, name: str, *operands: Object) -> Object:
    type = common_type(cx, *operands)
    if type.dtype.kind == "c" and name not in _ON_ANY_NUMBER:
        return _on_complex(cx, name, type, *operands)
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](cx, *operands)
    function, kinds = composite.UFUNCS[name]
    if kinds == "f":
        type = numbers.inexact_type(cx, *operands)
    elif "b" not in kinds:
        type = _counting(type)
    _require(cx, name, type, kinds, *operands)
    return _call_typed(cx, function, type, *operands)


def arity(name: str) -> int | None:
    """How many operands `apply` takes with `name`, if it knows that name."""
    if name in composite.UFUNCS:
        return composite.UFUNCS[name][0].__code__.co_argcount
    return _ARITIES.get(name)


def _fold_ints(cx: Context, name: str, *operands: int) -> Object:
    a, b = operands[0], operands[-1]
    if a and name in ("power", "left_shift"):
        constants.require_bits(cx, b * (a.bit_length() - 1) if name == "power" else b)
    try:
        return constants.bounded(cx, _ON_PYTHON_INTS[name](*operands))
    except (ArithmeticError, ValueError):
        return None


def _require(cx: Context, name: str, type: NumberType, kinds: str, *operands: Object) -> None:
    if type.dtype.kind not in kinds:
        cx.fail(f"`{name}` is not defined for {' and '.join(map(describe, operands))}")


def _counting(type: NumberType) -> NumberType:
    """`type`, or for booleans the integer type that they count in."""
    return type if type.dtype is not bool_ else INT if type.weak else NumberType(dtypes.int8)


def _call_typed(cx: Context, function: OnNumbers, type: NumberType, *operands: Object) -> Object:
    """Call a function written in Wootz on operands of exactly `type`; weakness is kept."""
    typed = [number(meet(cx, operand, type.dtype), weak=False) for operand in operands]
    return weakened(cx, cx.call(function, *typed), type.weak)


def weakened(cx: Context, result: Object, weak: bool) -> Object:
    if isinstance(result, tuple):
        return tuple(weakened(cx, item, weak) for item in result)
    dtype = type_of(cx, result).dtype
    if not weak or type_of(cx, result).weak:
        return result
    return numbers.from_parts(numbers.parts(cx, result, int64 if dtype.is_integer else dtype), True)


def _on_complex(cx: Context, name: str, type: NumberType, *operands: Object) -> Object:
    if name not in complex_maths.UFUNCS:
        _require(cx, name, type, "", *operands)
    exponent = operands[-1]
    if name == "power" and isinstance(exponent, int) and 0 < exponent <= MAX_MULTIPLIED_POWER:
        return _by_squaring(functools.partial(apply, cx, "multiply"), operands[0], exponent)
    if type.weak and dtypes.real_part(type.dtype) is not cx.float:
        # A rule would round weak operands. The loop of a power is not for the host to run.
        is_looped = name == "power" and not numbers.are_weak_constants(*operands)
        is_single = is_looped and numbers.are_invariant(cx, *operands)
        dtype = dtypes.complex64 if is_single else type.dtype
        typed = [numbers.cast(cx, operand, dtype) for operand in operands]
        return weakened(cx, apply(cx, name, *typed), True)
    formula = Builtin(name, lambda cx, *given: _on_parts(cx, name, type, *given))
    if name in jvp_rules.PARTIALS:
        return cx.call(jvp_rules.with_jvp_rule, name, formula, *operands)
    return cx.call(formula, *operands)


def _on_parts(cx: Context, name: str, type: NumberType, *operands: Object) -> Object:
    split = [number(p, weak=False) for v in operands for p in numbers.parts(cx, v, type.dtype)]
    result = cx.call(complex_maths.UFUNCS[name], *split)
    if not isinstance(result, tuple):
        return weakened(cx, result, type.weak)
    part = dtypes.real_part(type.dtype)
    return numbers.from_parts([convert(cx, item, part) for item in result], type.weak)


_FUNCTIONS: dict[str, OnNumbers] = {}
_ARITIES: dict[str, int] = {}
_ON_ANY_NUMBER = ("where", "float_power", "logical_and", "logical_or", "logical_xor", "logical_not")


def _define(name: str, count: int, function: Callable[..., Object], *details: object) -> None:
    _FUNCTIONS[name] = lambda cx, *operands: function(cx, name, *details, *operands)
    _ARITIES[name] = count


def _emit(cx: Context, kind: OpKind, type: NumberType, *operands: Object) -> Object:
    return number(cx.b(kind, *(meet(cx, v, type.dtype) for v in operands)), type.weak)


def _ring(
    cx: Context, name: str, kind: OpKind, on_bools: OpKind | None, *operands: Object
) -> Object:
    type = common_type(cx, *operands)
    if type == BOOL and kind not in (ops.minimum, ops.maximum):
        type = INT
    elif type.dtype is bool_:
        if on_bools is None:
            cx.fail(f"`{name}` is not defined for NumPy's booleans", "convert them with `int()`")
        kind, operands = on_bools, (operands[0], operands[-1])
    return _emit(cx, kind, type, *operands)


def _bitwise(cx: Context, name: str, kind: OpKind, *operands: Object) -> Object:
    type = common_type(cx, *operands)
    if kind not in (ops.and_, ops.or_, ops.xor) and (type.weak or kind is not ops.not_):
        type = _counting(type)
    _require(cx, name, type, ops.BITS, *operands)
    return _emit(cx, kind, type, *operands)


def _shift(cx: Context, name: str, kind: OpKind, *operands: Object) -> Object:
    type = _counting(common_type(cx, *operands))
    _require(cx, name, type, ops.INTEGERS, *operands)
    b, bits = cx.b, type.dtype.bits
    value, count = (meet(cx, operand, type.dtype) for operand in operands)
    signed = type.dtype.kind == "i"
    emptied = b(ops.shr, value, bits - 1) if kind is ops.shr and signed else constant(type.dtype, 0)
    in_range = b(ops.within if signed else ops.lt, count, bits)
    return number(b(ops.select, in_range, b(kind, value, count), emptied), type.weak)


def _divide(cx: Context, name: str, *operands: Object) -> Object:
    type = common_type(cx, *operands)
    if not type.dtype.is_float:
        type = numbers.weak_float(cx, *operands) if type.weak else NumberType(cx.float)
        type = numbers.precise(cx, type, *operands)
    return _emit(cx, ops.div, type, *operands)


def _floored(cx: Context, name: str, kind: OpKind, *operands: Object) -> Object:
    type = _counting(common_type(cx, *operands))
    dividend, divisor = (meet(cx, operand, type.dtype) for operand in operands)
    if type.dtype.is_integer:
        what = "division" if kind is ops.floordiv else "modulo"
        cx.check(cx.b(ops.ne, divisor, 0), ZeroDivisionError, f"integer {what} by zero")
    return number(cx.b(kind, dividend, divisor), type.weak)


def _by_squaring(multiply: Callable[[T, T], T], base: T, exponent: int) -> T:
    if exponent == 1:
        return base
    half = _by_squaring(multiply, base, exponent // 2)
    square = multiply(half, half)
    return multiply(square, base) if exponent % 2 else square


def _power(cx: Context, name: str, base: Object, exponent: Object) -> Object:
    b, type = cx.b, _counting(common_type(cx, base, exponent))
    known = None if isinstance(exponent, Scalar) else literal(convert(cx, exponent, float64))
    if type == INT and known is not None and known < 0:
        type = numbers.weak_float(cx, base)
    dtype = type.dtype
    if dtype.is_integer and known and known in range(1, MAX_MULTIPLIED_POWER + 1):
        factor = numbers.as_type(cx, base, type)
        return _by_squaring(functools.partial(apply, cx, "multiply"), factor, int(known))
    x, y = meet(cx, base, dtype), meet(cx, exponent, dtype)
    if isinstance(base, Scalar) and known is not None and abs(known) <= MAX_MULTIPLIED_POWER:
        # A 16-bit float is rounded once, as it would be by `pow`.
        x = b.convert(x, dtypes.promote(dtype, dtypes.float32)) if dtype.is_float else x
        if known == 0.5:
            root = b(ops.select, b(ops.eq, x, -math.inf), math.inf, b(ops.abs_, b(ops.sqrt, x)))
            return number(b.convert(root, dtype), type.weak)
        if known.is_integer() and known and dtype.is_float:
            product = _by_squaring(functools.partial(b, ops.mul), x, int(abs(known)))
            return number(
                b.convert(product if known > 0 else b(ops.div, 1, product), dtype), type.weak
            )
        x = b.convert(x, dtype)
    if dtype.is_float:
        return number(b(ops.pow_, x, y), type.weak)
    message = "integers to negative integer powers are not allowed; make the base a float"
    cx.check(b(ops.le, 0, y), ValueError, message)
    return _call_typed(cx, composite.integer_power, type, base, exponent)


def _float_power(cx: Context, name: str, *operands: Object) -> Object:
    """A power in the type of Python's floats."""
    type = common_type(cx, *operands)
    type = numbers.precise(
        cx, numbers.promote(cx, type, NumberType(cx.float, type.weak)), *operands
    )
    result = apply(cx, "power", *(numbers.cast(cx, operand, type.dtype) for operand in operands))
    return weakened(cx, result, type.weak)


def _ldexp(cx: Context, name: str, x: Object, n: Object) -> Object:
    type = numbers.inexact_type(cx, x)
    if type.weak and isinstance(n, Scalar):
        type = numbers.weak_float(cx, x, n)
    exponent = number(numbers.as_index(cx, n, "the exponent"), weak=True)
    operands = numbers.cast(cx, x, type.dtype), exponent
    result = cx.call(jvp_rules.with_jvp_rule, name, composite.ldexp, *operands)
    return weakened(cx, result, type.weak)


def limited(cx: Context, value: Object, other: Object, name: str) -> Object:
    """`value` as an operand of `minimum` or `maximum` with `other`.

    A weak int is cut to `other`'s type on the side where it would lose anyway.
    """
    if type_of(cx, value) != INT or type_of(cx, other).weak:
        return value
    dtype = type_of(cx, other).dtype
    if not dtype.is_integer:
        return value
    limit = dtype.limits[name == "minimum"]
    is_needed = isinstance(value, int) or abs(limit) < int64.limits[1]
    return apply(cx, name, value, limit) if is_needed else value


def _inexact(cx: Context, name: str, kind: OpKind, *operands: Object) -> Object:
    return _emit(cx, kind, numbers.inexact_type(cx, *operands), *operands)


def _rounding(cx: Context, name: str, kind: OpKind, operand: Object) -> Object:
    return _inexact(cx, name, kind, operand) if type_of(cx, operand).dtype.is_float else operand


def _fmod(cx: Context, name: str, *operands: Object) -> Object:
    type = _counting(common_type(cx, *operands))
    if type.dtype.is_float:
        return _emit(cx, ops.fmod, type, *operands)
    return _call_typed(cx, composite.integer_fmod, type, *operands)


def _compare(cx: Context, name: str, kind: OpKind, swap: bool, a: Object, b: Object) -> Object:
    a, b = (b, a) if swap else (a, b)
    types = type_of(cx, a), type_of(cx, b)
    weak = types[0].weak and types[1].weak
    if numbers.are_weak_constants(a, b):
        return getattr(operator, kind.name)(a, b)
    if any(type.dtype.is_float for type in types):
        dtype = common_type(cx, a, b).dtype
        return number(cx.b(kind, convert(cx, a, dtype), convert(cx, b, dtype)), weak)
    return number(_compare_integers(cx, kind, a, b), weak)


def _compare_integers(cx: Context, kind: OpKind, a: Object, b: Object) -> Value:
    """An exact comparison, in the narrowest type that holds both sides."""
    exact = getattr(operator, kind.name)
    limits = [
        type_of(cx, v).dtype.limits if isinstance(v, Scalar) else (as_int(v),) * 2 for v in (a, b)
    ]
    (a_low, a_high), (b_low, b_high) = limits
    if a_high < b_low or b_high < a_low or a_low == a_high == b_low == b_high:
        return constant(bool_, exact(a_low, b_low))
    own = [type_of(cx, v).dtype for v in (a, b) if isinstance(v, Scalar)]
    for dtype in (*(dtype for dtype in own if dtype.is_integer), dtypes.int32, int64):
        if dtype.limits[0] <= min(a_low, b_low) and max(a_high, b_high) <= dtype.limits[1]:
            return cx.b(kind, convert(cx, a, dtype), convert(cx, b, dtype))
    negative = cx.b(ops.lt, convert(cx, a if a_low < 0 else b, int64), 0)
    unsigned = cx.b(kind, convert(cx, a, uint64), convert(cx, b, uint64))
    return cx.b(ops.select, negative, exact(a_low, b_low), unsigned)


def _logical(cx: Context, name: str, kind: OpKind, *operands: Object) -> Object:
    weak = common_type(cx, *operands).weak
    return number(cx.b(kind, *(numbers.nonzero(cx, operand) for operand in operands)), weak)


def _where(cx: Context, name: str, condition: Object, a: Object, b: Object) -> Object:
    if not isinstance(condition, Scalar | Complex):
        return numbers.as_type(cx, a if condition else b, common_type(cx, a, b))
    type = numbers.promote(cx, type_of(cx, a), type_of(cx, b))
    type = numbers.precise(cx, type, a, b, condition) if type.weak else type
    truth = numbers.nonzero(cx, condition)
    pairs = zip(numbers.parts(cx, a, type.dtype), numbers.parts(cx, b, type.dtype), strict=True)
    return numbers.from_parts([cx.b(ops.select, truth, *pair) for pair in pairs], type.weak)


def _define_all() -> None:
    _define("add", 2, _ring, ops.add, ops.or_)
    _define("subtract", 2, _ring, ops.sub, None)
    _define("multiply", 2, _ring, ops.mul, ops.and_)
    _define("minimum", 2, _ring, ops.minimum, ops.and_)
    _define("maximum", 2, _ring, ops.maximum, ops.or_)
    _define("negative", 1, _ring, ops.neg, None)
    _define("absolute", 1, _ring, ops.abs_, ops.or_)
    _define("divide", 2, _divide)
    _define("floor_divide", 2, _floored, ops.floordiv)
    _define("remainder", 2, _floored, ops.mod)
    _define("fmod", 2, _fmod)
    _define("power", 2, _power)
    _define("float_power", 2, _float_power)
    _define("ldexp", 2, _ldexp)
    _define("left_shift", 2, _shift, ops.shl)
    _define("right_shift", 2, _shift, ops.shr)
    _define("where", 3, _where)
    _define("invert", 1, _bitwise, ops.not_)
    _define("logical_not", 1, _logical, ops.not_)
    for kind in (ops.and_, ops.or_, ops.xor):
        _define(f"bitwise_{kind}", 2, _bitwise, kind)
        _define(f"logical_{kind}", 2, _logical, kind)
    for kind in (ops.popcount, ops.clz, ops.ctz):
        _define(kind.name, 1, _bitwise, kind)
    for name, kind in {"equal": ops.eq, "not_equal": ops.ne}.items():
        _define(name, 2, _compare, kind, False)
    for suffix, kind in {"": ops.lt, "_equal": ops.le}.items():
        _define("less" + suffix, 2, _compare, kind, False)
        _define("greater" + suffix, 2, _compare, kind, True)
    for kind in (ops.floor, ops.ceil, ops.trunc):
        _define(kind.name, 1, _rounding, kind)
    _define("round", 1, _rounding, ops.rint)
    _define("fabs", 1, _inexact, ops.abs_)
    _define("fma", 3, _inexact, ops.fma)
    _define("ieee_remainder", 2, _inexact, ops.remainder)
    for kind in (*ops.MATHS.values(), ops.sqrt, ops.rint, ops.copysign):
        if kind not in (ops.pow_, ops.fmod, ops.remainder):
            inverse = kind.name.startswith(("asin", "acos", "atan"))
            name = "arc" + kind.name[1:] if inverse else kind.name
            _define(name, kind.arity, _inexact, kind)


_define_all()
