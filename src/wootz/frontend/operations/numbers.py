"""The types of numbers: promotion, and conversion to IR values."""

from __future__ import annotations

import functools
import typing
from collections.abc import Iterator
from typing import SupportsFloat

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, bool_, float64, int32, int64, uint64
from wootz.frontend.context import Context
from wootz.frontend.values import (
    PYTHON_NUMBERS,
    Complex,
    NumberType,
    Object,
    Scalar,
    as_int,
    complex_dtype,
    complex_number,
    describe,
    is_number,
    is_static,
    number,
)
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Value, constant
from wootz.ir.types import dtype_of

BOOL, INT = NumberType(bool_, weak=True), NumberType(int64, weak=True)
_OUT_OF_BOUNDS = "Python integer {} out of bounds for "
_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def type_of(cx: Context, value: Object) -> NumberType:
    """A weak float that the host works out has the type that it takes once a thread uses it."""
    if isinstance(value, Scalar | Complex):
        part = dtype_of((value.value if isinstance(value, Scalar) else value.real).type)
        if part is float64 and value.weak and cx.float is not part and are_invariant(cx, value):
            part = cx.float
        return NumberType(part if isinstance(value, Scalar) else complex_dtype(part), value.weak)
    if not is_number(value):
        cx.fail(f"a number is needed here, not {describe(value)}")
    if isinstance(value, np.generic):
        return NumberType(dtypes.as_dtype(value.dtype))
    if isinstance(value, int):
        return BOOL if isinstance(value, bool) else INT
    return NumberType(cx.float if isinstance(value, float) else complex_dtype(cx.float), weak=True)


def promote(cx: Context, a: NumberType, b: NumberType) -> NumberType:
    """The type in which `a` and `b` meet, by NumPy 2's rules."""
    if a == b:
        return a
    low, high = sorted((a, b), key=lambda type: (_RANK[type.dtype.kind], not type.weak))
    if a.weak and b.weak:
        floats = low.dtype.kind in "fc"
        return NumberType(dtypes.promote(a.dtype, b.dtype), weak=True) if floats else high
    if low.weak:
        return high
    if high.weak:
        return NumberType(complex_dtype(low.dtype) if low.dtype.is_float else high.dtype)
    result = dtypes.promote(a.dtype, b.dtype)
    if _is_double(result) and not (_is_double(a.dtype) or _is_double(b.dtype)):
        result = cx.float if result.is_float else complex_dtype(cx.float)
    return NumberType(result)


def _is_double(dtype: DType) -> bool:
    return dtypes.real_part(dtype) is float64


def common_type(cx: Context, *values: Object) -> NumberType:
    """The type to compute with `values` in."""
    type = functools.reduce(functools.partial(promote, cx), [type_of(cx, v) for v in values])
    return precise(cx, type, *values)


def precise(cx: Context, type: NumberType, *values: Object) -> NumberType:
    """`type`, or Python's own if it is a thread's stand-in for a double and the host can work out
    the result from `values` instead.
    """
    if type.dtype.kind not in "fc" or _is_double(type.dtype) or cx.float is float64:
        return type
    if not type.weak:
        types = [type_of(cx, value) for value in values]
        is_own = any(own.dtype.kind in "fc" and not own.weak for own in types)
        if is_own or not any(isinstance(value, Scalar) for value in values):
            return type
    return in_double(type) if are_invariant(cx, *values) else type


def are_invariant(cx: Context, *values: Object) -> bool:
    """Whether these numbers are the same for the whole launch."""
    parts = [v.value for v in values if isinstance(v, Scalar)]
    parts += [part for v in values if isinstance(v, Complex) for part in (v.real, v.imag)]
    return all(part in cx.invariants for part in parts)


def inexact_type(cx: Context, *values: Object) -> NumberType:
    """The type in which NumPy would take the sine, say, of `values`."""
    type = common_type(cx, *values)
    if type.dtype.kind in "fc":
        return type
    if type.weak:
        return weak_float(cx, *values)
    # Each operand finds its own float: int8 with uint8 gives float16, though they meet in int16.
    own = [type_of(cx, value) for value in values]
    types = own if type.dtype is not int64 else [type]
    found = functools.reduce(functools.partial(promote, cx), types, NumberType(dtypes.float16))
    return precise(cx, found, *values) if max(t.dtype.bits for t in types) >= 32 else found


def weak_float(cx: Context, *values: Object) -> NumberType:
    """The type of a Python float made from `values`: float64 if one of them is."""
    is_double = (
        cx.float is float64
        or any(_is_double(type_of(cx, value).dtype) for value in values)
        or are_invariant(cx, *values)
    )
    return NumberType(float64 if is_double else cx.float, weak=True)


def as_dtype(cx: Context, spec: Object) -> DType:
    if spec is float or spec is complex:
        return type_of(cx, spec()).dtype
    try:
        if spec is not None and is_static(spec) and not is_number(spec):
            dtype = dtypes.as_dtype(spec)
            cx.names_doubles |= _is_double(dtype) and not cx.frame.in_library
            return dtype
    except TypeError:
        pass
    cx.fail(f"an element type such as `wz.float32` is needed here, not {describe(spec)}")


def as_numpy_int(cx: Context, value: Object) -> Object:
    """`value`, but an int64 for a Python int, which a narrower type would wrap."""
    is_weak_int = is_number(value) and type_of(cx, value) == INT
    return as_type(cx, value, NumberType(int64)) if is_weak_int else value


def are_weak_constants(*values: Object) -> bool:
    return all(isinstance(v, PYTHON_NUMBERS) and not isinstance(v, np.generic) for v in values)


def in_double(type: NumberType) -> NumberType:
    """Python's float or complex, whichever is of the kind of `type`."""
    return NumberType(float64 if type.dtype.is_float else dtypes.complex128, weak=True)


def convert(cx: Context, value: Object, dtype: DType) -> Value:
    """A real number as `dtype`, wrapping integers."""
    if isinstance(value, Scalar):
        return cx.b.convert(value.value, dtype)
    if type_of(cx, value).dtype.kind == "c":
        cx.fail(f"{describe(value)} cannot become {dtype}", "take its `.real`, `.imag` or `abs`")
    try:
        return constant(dtype, dtype(value))
    except OverflowError:
        cx.fail(f"this integer is too large to become {dtype}")


def meet(cx: Context, value: Object, dtype: DType, *, if_used: bool = False) -> Value:
    """A real number as `dtype`, which a weak int must fit. See `ops.fit` for `if_used`."""
    if dtype.is_integer and isinstance(value, Scalar) and value.is_python and cx.boundscheck:
        _check_while_python(cx, value.value, value.is_python, dtype)
    if not dtype.is_integer or type_of(cx, value) != INT:
        return convert(cx, value, dtype)
    low, high = dtype.limits
    if isinstance(value, int) and low <= value <= high:
        return constant(dtype, value)
    if isinstance(value, int) and not int64.limits[0] <= value <= int64.limits[1]:
        shown = f"Python integer {value}" if value.bit_length() < 256 else "Python integer"
        cx.check(FALSE, OverflowError, f"{shown} out of bounds for {dtype}")
        return constant(dtype, 0)
    wide = convert(cx, value, int64)
    if dtype is int64 or not (cx.boundscheck or isinstance(value, int)):
        return cx.b.convert(wide, dtype)
    message = _OUT_OF_BOUNDS + str(dtype)
    if if_used:
        message += f"; {advice_on_join(dtype)}"
        site = cx.site(lambda numbers: OverflowError(message.format(*numbers)), wide)
        return cx.b(ops.fit, wide, type=dtype, site=site)
    cx.check(cx.b.fits(wide, dtype), OverflowError, message, wide)
    return cx.b.convert(wide, dtype)


def _check_while_python(cx: Context, value: Value, is_python: Value, dtype: DType) -> None:
    """A narrowed number that is still a Python int must fit `dtype`, like any other."""
    if is_python is not FALSE and dtypes.promote(dtype_of(value.type), dtype) is not dtype:
        b, wide = cx.b, cx.b.convert(value, int64)
        fits = b(ops.or_, b(ops.not_, is_python), b.fits(wide, dtype))
        cx.check(fits, OverflowError, _OUT_OF_BOUNDS + str(dtype), wide)


def advice_on_join(dtype: DType) -> str:
    widen = "" if dtype.bits == 64 else "`wz.int64(0)` to widen it, or "
    return (
        f"a Python int became {dtype} where paths meet, "
        f"so in place of `0` write {widen}`wz.{dtype}(0)` to wrap"
    )


def parts(cx: Context, value: Object, dtype: DType, **options: bool) -> list[Value]:
    """The one IR value that holds a number as `dtype`, or the two that hold a complex one."""
    if dtype.kind != "c":
        return [meet(cx, value, dtype, **options)]
    part = dtypes.real_part(dtype)
    if isinstance(value, Complex):
        return [cx.b.convert(value.real, part), cx.b.convert(value.imag, part)]
    if isinstance(value, complex | np.complexfloating):
        return [constant(part, value.real), constant(part, value.imag)]
    return [convert(cx, value, part), constant(part, 0)]


def from_parts(values: list[Value], weak: bool) -> Object:
    return (
        number(values[0], weak) if len(values) == 1 else complex_number(values[0], values[1], weak)
    )


def as_type(cx: Context, value: Object, type: NumberType) -> Object:
    """`value` once it has met `type`. An invariant keeps its precision while it stays weak."""
    if type_of(cx, value) == type:
        return value
    dtype = precise(cx, type, value).dtype if type.weak else type.dtype
    return from_parts(parts(cx, value, dtype), type.weak)


def cast(cx: Context, value: Object, dtype: DType) -> Object:
    """What calling `dtype` on a number gives."""
    if dtype is bool_:
        return number(nonzero(cx, value), weak=False)
    converted = parts(cx, value, dtype) if dtype.kind == "c" else [convert(cx, value, dtype)]
    return from_parts(converted, weak=False)


def nonzero(cx: Context, value: Object) -> Value:
    if isinstance(value, Complex):
        return cx.b(ops.or_, cx.b(ops.ne, value.real, 0), cx.b(ops.ne, value.imag, 0))
    if isinstance(value, Scalar):
        return value.value if value.value.type is bool_ else cx.b(ops.ne, value.value, 0)
    if type(value) is not bool:
        type_of(cx, value)
    return TRUE if value else FALSE


def as_index(cx: Context, value: Object, what: str) -> Value:
    """An integer as an int64. One that is too large stays too large for any array."""
    kind = type_of(cx, value).dtype.kind if is_number(value) else None
    if kind not in ("i", "u"):
        hint = "use `//` for division, or convert it with `int()`" if kind else None
        cx.fail(f"{what} must be an integer, not {describe(value)}", hint)
    low, high = int64.limits
    if not isinstance(value, Scalar):
        return constant(int64, max(low, min(high, as_int(value))))
    limited = cx.b(ops.minimum, value.value, high) if value.value.type is uint64 else value.value
    return cx.b.convert(limited, int64)


def to_python_int(cx: Context, value: Object) -> Object:
    """What `int` gives: a weak int, or Python's error if there is none that 64 bits hold."""
    dtype = common_type(cx, value).dtype
    is_real_constant = not isinstance(value, Scalar) and dtype.kind != "c"
    if is_real_constant and (
        dtype.is_integer or np.isfinite(float(typing.cast(SupportsFloat, value)))
    ):
        return as_int(value)
    b, source = cx.b, convert(cx, value, dtypes.real_part(dtype))
    if dtype is uint64 and cx.boundscheck:
        fits = b(ops.le, source, int64.limits[1])
        cx.check(fits, OverflowError, "{} does not fit in a 64-bit int", source)
    if dtype.is_float and cx.boundscheck:
        source = b.convert(source, dtypes.promote(dtype, dtypes.float32))
        fits = b(ops.and_, b(ops.le, -(2.0**63), source), b(ops.lt, source, 2.0**63))
        b.effect(ops.check, fits, source, site=cx.site(_no_integer, source))
    return number(b.convert(source, int64), weak=True)


def _no_integer(numbers: Iterator[np.generic]) -> Exception:
    value = next(numbers)
    if np.isnan(value):
        return ValueError("cannot convert float NaN to integer")
    return OverflowError(f"cannot convert float {value} to a 64-bit integer")


def as_int32(cx: Context, value: Object, what: str) -> Value:
    return cx.b.convert(as_index(cx, value, what), int32)
