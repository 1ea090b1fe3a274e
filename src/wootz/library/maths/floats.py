"""How floats are laid out, and the few tricks on their bits that every routine shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from wootz import dtypes
from wootz.dtypes import DType, int32
from wootz.language.elementwise import bitcast, where

Table: TypeAlias = Mapping[int, Sequence[float]]
"""Constants for each width of float."""


class Format(NamedTuple):
    """`fraction` counts the bits below the exponent, and `half` those that `upper_half` keeps.

    `epsilon` is the gap above 1, and `tiny` the least normal number.
    """

    signed: DType
    unsigned: DType
    fraction: int
    half: int
    bias: int
    sign_bit: int
    infinity_bits: int
    epsilon: float
    tiny: float


def _format(dtype: DType) -> Format:
    bits, fraction, bias = dtype.bits, dtype.mantissa_bits, dtype.exponent_bias
    return Format(
        signed=dtypes.integer(bits, signed=True),
        unsigned=dtypes.integer(bits, signed=False),
        fraction=fraction,
        half=(fraction + 1) // 2,
        bias=bias,
        sign_bit=1 << bits - 1,
        infinity_bits=(1 << dtype.exponent_bits) - 1 << fraction,
        epsilon=2.0**-fraction,
        tiny=2.0 ** (1 - bias),
    )


FORMATS = {dtype.name: _format(dtype) for dtype in dtypes.ALL if dtype.is_float}


def format_of(x: Any) -> Format:
    return FORMATS[x.dtype.name]


def bits_of(x: Any) -> Any:
    return bitcast(x, format_of(x).unsigned)


def rounded_off(bits: Any, count: int) -> Any:
    """`bits` without its `count` lowest, rounded to nearest and ties to even."""
    return (bits + ((1 << count - 1) - 1) + (bits >> count & 1)) >> count


def polynomial(x: Any, table: Table) -> Any:
    coefficients = table[x.dtype.bits]
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def odd_polynomial(x: Any, square: Any, table: Table) -> Any:
    """x + x**3 * P(x * x). The first term is added last, so that little else rounds."""
    return x + x * square * polynomial(square, table)


def nearest(x: Any, offset: int = 0) -> tuple[Any, Any]:
    """The whole number nearest to a small `x`: as a float, and with `offset` added as the low
    bits of an integer.

    Adding a large number pushes the fraction out, at less cost than a conversion.
    """
    large = 1.5 / format_of(x).epsilon + offset
    shifted = x + large
    return shifted - large, bits_of(shifted)


def power_of_two(n: Any, like: Any) -> Any:
    """2**n, which must be normal, in the type of `like`. Only the low bits of `n` count."""
    format = format_of(like)
    return bitcast((format.unsigned(n) + format.bias) << format.fraction, like.dtype)


def scale(x: Any, n: Any) -> Any:
    """x * 2**n for x near 1. Two factors reach twice as far as one, and only the second rounds."""
    format = format_of(x)
    both = format.unsigned(n) + 2 * format.bias
    first = both >> 1 << format.fraction
    return x * bitcast(first, x.dtype) * bitcast((both << format.fraction) - first, x.dtype)


def decompose(x: Any, low: float) -> tuple[Any, Any]:
    """m and the int32 e such that a positive `x` is m * 2**e, with m from `low` to twice that."""
    format = format_of(x)
    is_denormal = x < format.tiny
    bits = bitcast(where(is_denormal, x * (1 / format.epsilon), x), format.signed)
    exponent = (bits - bitcast(x.dtype(low), format.signed)) >> format.fraction
    mantissa = bitcast(bits - (exponent << format.fraction), x.dtype)
    return mantissa, where(is_denormal, int32(exponent) - format.fraction, int32(exponent))


def upper_half(x: Any) -> Any:
    """`x` with half its significant bits, so that the product of two such numbers is exact."""
    format = format_of(x)
    dropped = format.fraction + 1 - format.half
    return bitcast(bits_of(x) >> dropped << dropped, x.dtype)


def flip_sign(x: Any, bits: Any) -> Any:
    """`x`, negated if the highest of `bits` is set."""
    return bitcast(bits_of(x) ^ (bits & format_of(x).sign_bit), x.dtype)
