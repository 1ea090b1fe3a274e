"""Checks the arithmetic on what is, or may be, a Python int.

A weak int is held in 64 bits. A join with a fixed-width integer gives it a type that
wraps: such a number is *narrowed*, and so is all that is computed from it. Its overflow is a fault
even if it has since met a fixed-width integer, as in `t = 0` and then `t += x[i]`.

Two things are too common on fixed-width integers for that: `~` of an unsigned one, and wrapping
in 64 bits. They are faults only while the number still `is_python`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.dtypes import DType, bool_, float32, int64
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers
from wootz.frontend.values import NumberType, Object, Scalar, TileValue, as_int, is_number, number
from wootz.integers import floor_log2
from wootz.ir import ops, overflow
from wootz.ir.analyses.intervals import Interval, exact_result, hull, is_whole
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Constant, Op, Value, constant, literal
from wootz.ir.types import dtype_of
from wootz.language import composite

_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "square": "square",
    "lcm": "lcm",
    "negative": "-",
    "absolute": "abs",
    "floor_divide": "//",
    "left_shift": "<<",
    "power": "**",
    "invert": "~",
}
_TESTS = {
    "add": overflow.add_fits,
    "subtract": overflow.sub_fits,
    "multiply": overflow.mul_fits,
    "square": overflow.mul_fits,
    "left_shift": overflow.shl_fits,
}
_LIKELIEST_MASKED = (ops.mul, ops.shl, ops.xor, ops.neg, ops.not_, ops.add, ops.sub)
_MAX_DEPTH = 8


# Narrowed numbers


def is_narrowed(value: Object) -> bool:
    return value.narrowed if isinstance(value, Scalar | TileValue) else False


def narrows(type: NumberType) -> bool:
    """Whether a Python int that takes `type` would no longer be checked as a weak one."""
    return type.dtype.is_integer and type != numbers.INT


def is_python_int(cx: Context, value: Object) -> bool:
    """Whether `value` is sure to be a Python int or bool."""
    return is_number(value) and numbers.type_of(cx, value) in (numbers.INT, numbers.BOOL)


def is_python(cx: Context, value: Object) -> Value:
    """Whether CPython would have an int of its own for `value`."""
    if isinstance(value, Scalar) and value.is_python:
        return value.is_python
    return TRUE if is_python_int(cx, value) else FALSE


def narrowed(cx: Context, value: Object, flag: Value = FALSE) -> Object:
    """`value` as a narrowed number, if its type is one that narrows."""
    type = numbers.type_of(cx, value)
    if not narrows(type) or (type.dtype is int64 and flag is FALSE):
        return value
    return Scalar(numbers.convert(cx, value, type.dtype), False, flag)


def chosen(cx: Context, result: Object, first: Object, second: Object) -> Object:
    """The `result` of Python's `min` or `max` of integers, which is a join of the two."""
    type, both = numbers.type_of(cx, result), (first, second)
    if not (narrows(type) and any(is_narrowed(v) or is_python_int(cx, v) for v in both)):
        return result
    is_first = cx.b(ops.eq, *(numbers.convert(cx, v, type.dtype) for v in (result, first)))
    return narrowed(cx, result, cx.b(ops.select, is_first, *(is_python(cx, v) for v in both)))


def fixed_width(value: Object) -> Object:
    """`value` as it meets an array, whose arithmetic wraps whatever it is."""
    return number(value.value, False) if isinstance(value, Scalar) and value.narrowed else value


def join_since(cx: Context, mark: int) -> None:
    """Narrow the Python ints that an iteration has given a type, as if its loop stayed a loop."""
    for slot, old in cx.state.replaced_since(mark).items():
        new = cx.state[slot]
        if isinstance(new, Scalar) and not new.narrowed and is_python_int(cx, old):
            cx.state[slot] = narrowed(cx, new)


# Checks


def checked(cx: Context, name: str, operands: Sequence[Object], result: Object) -> Object:
    """`result`, which the function `name` has made of `operands` by wrapping."""
    if not (cx.boundscheck and is_number(result)):
        return result
    type = numbers.type_of(cx, result)
    if type != numbers.INT and not (narrows(type) and any(map(is_narrowed, operands))):
        return result
    b, dtype = cx.b, type.dtype
    if name in ("left_shift", "right_shift") and type.weak:
        count = numbers.convert(cx, operands[1], dtype)
        if (known_range(cx, count) or dtype.limits)[0] < 0:
            cx.check(b(ops.le, 0, count), ValueError, "negative shift count")
    flag = b.all(is_python(cx, operand) for operand in operands)
    if name in _SYMBOLS and not (dtype.bits == 64 and flag is FALSE and not type.weak):
        wrapped, *values = (numbers.convert(cx, v, dtype) for v in (result, *operands))
        fits = _fits(cx, name, wrapped, values[0], values[-1])
        if (dtype.bits == 64 and not type.weak) or name == "invert":
            fits = b(ops.or_, b(ops.not_, flag), fits)
        require(cx, _SYMBOLS[name], fits, wrapped)
    return narrowed(cx, result, flag)


def require(cx: Context, symbol: str, fits: Value, result: Value) -> None:
    """Fault unless the `result` of the operation `symbol` `fits`, if that turns out to matter."""
    if fits is not TRUE and known_range(cx, fits) != (1, 1):
        site = cx.site(lambda sent: _error(symbol, dtype_of(result.type), next(sent)), result)
        # The builder must not learn from a check that may yet be dropped.
        cx.b.append(ops.check, [fits, result], (), {"site": site, "overflow": site})


def joined_to_floats(cx: Context, value: Object, type: NumberType) -> Object:
    """`value` as it enters a join of `type`. An integer that is rounded there, as it may be by
    `max(-math.inf, x[i])`, must not become an integer again.
    """
    own = numbers.type_of(cx, value).dtype
    if not (cx.boundscheck and type.dtype.is_float and own.is_integer):
        return value
    if isinstance(value, int) and int64.wrap(value) != value:
        return value
    whole = numbers.convert(cx, value, own)
    if max(map(abs, known_range(cx, whole) or own.limits)) <= 2 << type.dtype.mantissa_bits:
        return value
    rounded = cx.b.convert(whole, type.dtype)
    require(cx, "", cx.b(ops.eq, cx.b.convert(rounded, own), whole), rounded)
    return number(rounded, type.weak)


def _fits(cx: Context, name: str, result: Value, x: Value, y: Value) -> Value:
    """Whether `result` is what `name` makes of `x` and `y` in exact arithmetic."""
    b, dtype = cx.b, dtype_of(result.type)
    is_unsigned = dtype.kind == "u"
    match name:
        case "invert":
            return FALSE if is_unsigned else TRUE
        case "absolute" | "floor_divide" if is_unsigned:
            return TRUE
        case "negative" | "absolute":
            return b(overflow.sub_fits, 0, x)
        case "floor_divide":
            return b(ops.or_, b(ops.ne, y, -1), b(overflow.sub_fits, 0, x))
        case "power" if literal(y) in range(composite.MAX_MULTIPLIED_POWER + 1):
            return TRUE  # Its products have been checked.
        case "power" if literal(x) is not None and literal(x) > 1:
            most = sum(literal(x) ** n <= dtype.limits[1] for n in range(1, dtype.bits))
            return b(ops.le, y, most)
        case "power" | "lcm":
            estimate = composite.ESTIMATES[name]
            typed = (number(value, weak=False) for value in (x, y))
            return b.is_near(result, numbers.convert(cx, cx.call(estimate, *typed), float32))
    return b(_TESTS[name], x, y)


def _error(symbol: str, dtype: DType, result: Object) -> OverflowError:
    if dtype.is_float:
        return OverflowError(
            f"an integer became the {dtype} {result} where paths meet, and lost its last digits; "
            "give it an integer on every path, or convert it with `float()` first"
        )
    outcome = f"and would wrap to {result}"
    if dtype is int64:
        return OverflowError(
            f"`{symbol}` overflows the 64 bits that hold a Python int, {outcome}; "
            "mask the result with `&`, use a float, or start from `wz.int64(0)` to wrap"
        )
    return OverflowError(
        f"`{symbol}` overflows {dtype}, {outcome}; {numbers.advice_on_join(dtype)}"
    )


def known_range(cx: Context, value: Value, depth: int = _MAX_DEPTH) -> Interval | None:
    """Bounds of a number that nothing can have made wrap, where a glance finds them.

    Most arithmetic is on indices and lengths, and so needs no check to be made and dropped again.
    """
    if isinstance(value, Constant):
        return (int(value.value or 0),) * 2
    op = value.op if depth and value not in cx.ranges else None
    if op and (found := _range_of_result(cx, value, op, depth - 1)):
        cx.ranges[value] = found
    return cx.ranges.get(value, (0, 1) if value.type is bool_ else None)


def _range_of_result(cx: Context, value: Value, op: Op, depth: int) -> Interval | None:
    if op.kind is ops.convert:
        source = dtype_of(op.operands[0].type)
        is_widened = value.type is int64 and source.bits < 64 and not source.is_float
        return source.limits if is_widened else None
    is_choice, known = op.kind in (ops.if_, ops.select), []
    for operand in ops.arms(value) if is_choice else op.operands:
        if not (is_whole(operand) and (found := known_range(cx, operand, depth))):
            return None
        known.append(found)
    return hull(*known) if is_choice else exact_result(op, known)


# Masks


def low_bits(cx: Context, value: Object, count: int, given: Value = TRUE) -> Object:
    """`value`, with a mark that its user looks at only `count` bits of it, if `given` holds."""
    if not (cx.boundscheck and isinstance(value, Scalar) and _may_have_wrapped(cx, value)):
        return value
    dtype = dtype_of(value.value.type)
    if count > dtype.bits:
        return value
    attributes = {"low_bits": count, "given": given}
    mark = cx.b.append(ops.and_, [value.value, constant(dtype, -1)], [dtype], attributes)
    return Scalar(mark.result, value.weak, value.is_python)


def _may_have_wrapped(cx: Context, value: Object) -> bool:
    if not isinstance(value, Scalar):
        return False
    is_weak_int = value.weak and value.value.type is int64
    return value.narrowed or (is_weak_int and not known_range(cx, value.value))


def masked(cx: Context, name: str, operands: Sequence[Object]) -> Sequence[Object]:
    """The `operands` of `name`, of which one is marked if the other masks it."""
    if name not in ("bitwise_and", "remainder") or not cx.boundscheck:
        return operands
    dtype = numbers.common_type(cx, *operands).dtype
    if not dtype.is_integer:
        return operands
    value, mask = operands
    if name == "remainder":
        is_period = (
            not isinstance(mask, Scalar) and as_int(mask) > 0 and as_int(mask).bit_count() == 1
        )
        return (low_bits(cx, value, floor_log2(as_int(mask))), mask) if is_period else operands
    value, mask = sorted(operands, key=lambda operand: _rank_as_mask(cx, operand))
    if not isinstance(mask, Scalar):
        return (
            (low_bits(cx, value, as_int(mask).bit_length()), mask)
            if as_int(mask) >= 0
            else operands
        )
    is_negated = mask.value.made_by(ops.neg) or mask.value.made_by(ops.not_)
    if not _may_have_wrapped(cx, value) or (is_negated and dtype.kind == "i"):
        return operands
    is_signed = dtype_of(mask.value.type).kind == "i"
    return low_bits(cx, value, dtype.bits, cx.b(ops.le, 0, mask.value) if is_signed else TRUE), mask


def _rank_as_mask(cx: Context, operand: Object) -> float:
    if not (isinstance(operand, Scalar) and _may_have_wrapped(cx, operand)):
        return math.inf
    kind = operand.value.op and operand.value.op.kind
    return (*_LIKELIEST_MASKED, kind).index(kind)
