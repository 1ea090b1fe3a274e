"""NumPy's functions of real numbers that are written in terms of simpler ones.

The front end inlines these like any other Python function, so every target has them. They are
for kernels only: there, every number has a `dtype`, and calling one converts.
"""

from __future__ import annotations

from collections.abc import Callable
from math import e, inf, log2, pi
from operator import index
from typing import TypeVar

from wootz.dtypes import DType, float16, float32, float64, int32, int64, uint8, uint64
from wootz.language.elementwise import (
    bitcast,
    clip,
    copysign,
    exp2,
    fma,
    isfinite,
    isinf,
    isnan,
    log1p,
    maximum,
    minimum,
    nextafter,
    popcount,
    rint,
    trunc,
    where,
)
from wootz.language.jvp_rules import widened, with_exponent, with_jvp_rule
from wootz.operands import Number, Result, ScalarFunction

MAX_MULTIPLIED_POWER = 8
"""A power with a constant exponent up to this is a few products."""

Integer = TypeVar("Integer", int, Number)

_LOG2_E = log2(e)
_POWERS_OF_TEN = tuple(float(10**k) for k in range(309))


# Integers


def integer_power(base: Number, exponent: Number) -> Number:
    result = base.dtype(1)
    while exponent > 0:
        result = where(exponent & 1, result * base, result)
        base, exponent = base * base, exponent >> 1
    return result


def integer_fmod(a: Number, b: Number) -> Number:
    remainder = a % b
    return where((remainder != 0) & ((a < 0) != (b < 0)), remainder - b, remainder)


def gcd(a: Integer, b: Integer) -> Integer:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def _lcm(a: Number, b: Number) -> Number:
    divisor = gcd(a, b)
    return abs(a) // where(divisor == 0, 1, divisor) * abs(b)


ESTIMATES: dict[str, Callable[[Number, Number], Number]] = {
    "power": lambda base, exponent: integer_power(float32(base), exponent),
    "lcm": lambda a, b: abs(float32(a // where(b == 0, 1, gcd(a, b))) * float32(b)),
}
"""For functions of integers that may wrap: the exact result, roughly, as a float."""


def _count_ones(x: Number) -> Number:
    return uint8(popcount(abs(x)))


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """Python's `pow` of three ints."""
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = uint64(abs(modulus))
    factor: Number = uint64(base % modulus) + where(base % modulus < 0, size, 0)
    if exponent < 0:
        factor = _modular_inverse(factor, size)
    result: Number = 1 % size
    bits = uint64(abs(exponent))
    while bits != 0:
        if bits & 1:
            result = _modular_product(result, factor, size)
        factor, bits = _modular_product(factor, factor, size), bits >> 1
    return int(int64(result)) % modulus


def _modular_product(a: Number, b: Number, modulus: Number) -> Number:
    if modulus <= 1 << 32:
        return a * b % modulus
    total = uint64(0)
    while b != 0:
        total = (total + a * (b & 1)) % modulus
        a, b = 2 * a % modulus, b >> 1
    return total


def _modular_inverse(a: Number, modulus: Number) -> Number:
    """Euclid's algorithm. The coefficients of `a` wrap when they are negative."""
    remainder, next_remainder = modulus, a
    coefficient, next_coefficient = uint64(0), uint64(1)
    while next_remainder != 0:
        quotient = remainder // next_remainder
        remainder, next_remainder = next_remainder, remainder - quotient * next_remainder
        coefficient, next_coefficient = next_coefficient, coefficient - quotient * next_coefficient
    if remainder != 1:
        raise ValueError("base is not invertible for the given modulus")
    return where(int64(coefficient) < 0, coefficient + modulus, coefficient)


# The parts of a float


def _layout(x: Number) -> tuple[DType, int, int]:
    """The integer type of a float's bits, the number of its fraction bits, and its bias."""
    return (int64, 52, 1023) if x.dtype == float64 else (int32, 23, 127)


def _frexp(x: Number) -> tuple[Number, Number]:
    wide = widened(x)
    integer, digits, bias = _layout(wide)
    is_denormal = abs(wide) < 2.0 ** (1 - bias)
    bits = bitcast(where(is_denormal, wide * 2.0**digits, wide), integer)
    field = (bits >> digits) & (2 * bias + 1)
    excess = where((field == 0) | (field == 2 * bias + 1), 0, field - (bias - 1))
    fraction = bitcast(bits - (excess << digits), wide.dtype)
    return x.dtype(fraction), int32(excess - where(is_denormal & (field != 0), digits, 0))


def ldexp(x: Number, n: Number) -> Number:
    """Scales in two steps, of which only the second can round."""
    fraction, exponent = _frexp(widened(x))
    integer, digits, bias = _layout(fraction)
    total = clip(exponent + int32(clip(n, -4 * bias, 4 * bias)), 4 - 2 * bias, 2 * bias)
    for step in (total >> 1, total - (total >> 1)):
        fraction *= bitcast(integer(step + bias) << digits, fraction.dtype)
    return x.dtype(fraction)


def _modf(x: Number) -> tuple[Number, Number]:
    whole = trunc(x)
    return copysign(where(isinf(x), 0, x - whole), x), whole


def _spacing(x: Number) -> Number:
    """Away from zero; but NumPy steps upwards from a float16."""
    is_downwards = isinf(x) & (x < 0) if x.dtype == float16 else x < 0
    return nextafter(x, where(is_downwards, -inf, inf)) - x


# Rounding to decimal places


def round_to_digits(x: Result, digits: int) -> Number:
    """`round(x, digits)`: Python's for its own floats, and NumPy's for typed ones."""
    places = index(digits)
    if x.dtype.kind == "c":
        return type(x)(complex(_round_float(x.real, places), _round_float(x.imag, places)))
    if x.dtype.is_float:
        return _round_float(x, places)
    return x if places >= 0 else type(x)(_round_integer(x, -places))


def _round_float(x: Result, digits: int) -> Number:
    scale = _POWERS_OF_TEN[min(abs(digits), len(_POWERS_OF_TEN) - 1)]
    if digits < 0:
        whole = rint(x / scale)
        return where(whole == 0, whole, where(isfinite(x), whole * scale, x))
    scaled = x * scale
    whole = rint(scaled)
    if type(x) is float:
        # The product may have been rounded onto a tie that the exact one is not on.
        error = fma(x, scale, -scaled)
        is_false_tie = (abs(scaled - whole) == 0.5) & (error != 0)
        whole = where(is_false_tie, copysign(scaled + copysign(0.5, error), x), whole)
    return where(isfinite(scaled), whole / scale, x)


def _round_integer(x: Number, zeros: int) -> Number:
    """The multiple of `10**zeros` that is nearest to `x`; of two, the even one."""
    unit = uint64(10) ** uint64(min(zeros, 19))
    whole, rest = divmod(uint64(abs(int64(x))) if x < 0 else uint64(x), unit)
    size = 0 if zeros > 19 else (whole + (rest + (whole & 1) > unit // 2)) * unit
    return x.dtype(-size if x < 0 else size)


# The rest


def _sign(x: Number) -> Number:
    return where(isnan(x), x, x.dtype(x > 0) - x.dtype(x < 0))


def _reciprocal(x: Number) -> Number:
    return 1 / x if x.dtype.is_float else x.dtype(1 // x * (abs(x) == 1))


def _logaddexp2(a: Number, b: Number) -> Number:
    x, y = widened(a), widened(b)
    excess = where(x == y, 1, log1p(exp2(-abs(x - y))) * _LOG2_E)  # Equal, they may be infinite.
    return a.dtype(maximum(x, y) + excess)


def _degrees(x: Number) -> Number:
    return x.dtype(widened(x) * (180 / pi))


def _radians(x: Number) -> Number:
    return x.dtype(widened(x) * (pi / 180))


UFUNCS: dict[str, tuple[ScalarFunction, str]] = {
    "positive": (lambda x: x, "iuf"),
    "conjugate": (lambda x: x, "iuf"),
    "real": (lambda x: x, "biuf"),
    "imag": (lambda x: x.dtype(0), "biuf"),
    "square": (lambda x: x * x, "iuf"),
    "reciprocal": (_reciprocal, "iuf"),
    "sign": (_sign, "iuf"),
    "fmax": (lambda a, b: where(isnan(a), b, where(isnan(b), a, maximum(a, b))), "biuf"),
    "fmin": (lambda a, b: where(isnan(a), b, where(isnan(b), a, minimum(a, b))), "biuf"),
    "gcd": (gcd, "iu"),
    "lcm": (_lcm, "iu"),
    "count_ones": (_count_ones, "iu"),
    "isnan": (lambda x: x != x, "biuf"),
    "isinf": (lambda x: abs(x) == inf, "f"),
    "isfinite": (lambda x: abs(x) < inf, "f"),
    "signbit": (lambda x: copysign(1.0, x) < 0, "f"),
    "heaviside": (lambda x, at_zero: where(x == 0, at_zero, maximum(_sign(x), 0)), "f"),
    "degrees": (_degrees, "f"),
    "rad2deg": (_degrees, "f"),
    "radians": (_radians, "f"),
    "deg2rad": (_radians, "f"),
    "frexp": (lambda x: with_exponent(_frexp, x), "f"),
    "modf": (_modf, "f"),
    "spacing": (_spacing, "f"),
    "logaddexp2": (lambda a, b: with_jvp_rule("logaddexp2", _logaddexp2, a, b), "f"),
}
"""NumPy's name for each function, and the kinds of number that it takes.

All operands arrive in one type. With "f" alone, integers have become floats; without "b",
booleans have become integers.
"""
