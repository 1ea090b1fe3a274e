"""IEEE 754 doubles in software. Each routine takes and gives a double as the uint64 of its bits.

Results are rounded to nearest with ties to even, and keep subnormals, infinities and the sign of
zero. Arithmetic gives one NaN, the positive quiet one. Nothing depends on float32's subnormals.

The algorithms suit a GPU, where sums, comparisons and selections are cheap, a product of 32 by 32
bits or a shift by a variable costs eight of them, and integer division is slow. So quotients and
roots take their digits from float32 estimates, which an exact remainder corrects; and only rare
operands branch. Bits that are shifted out are "jammed" into the lowest one that is kept, as in
Hauser's SoftFloat, which is all that rounding needs to know of them.
"""

from __future__ import annotations

from typing import Any

from wootz.dtypes import float32, int32, int64, uint32, uint64
from wootz.language import elementwise
from wootz.language.elementwise import bitcast, clz, maximum, minimum, where
from wootz.library.maths.floats import FORMATS, Format, rounded_off

_DOUBLE, _SINGLE = FORMATS["float64"], FORMATS["float32"]
_SIGN, _INFINITY, _BIAS = _DOUBLE.sign_bit, _DOUBLE.infinity_bits, _DOUBLE.bias
_UNIT = 1 << 52
"""A significand's leading bit, which is implicit in a normal number."""
_NAN = _INFINITY | _UNIT >> 1
_ONE = _BIAS * _UNIT
_LOWER = 0xFFFFFFFF


# Taking apart and putting together


def _is_special(x: Any) -> Any:
    """Whether it is zero, infinite or NaN."""
    return (_exponent(x) == 0x7FF) | (abs(x) == 0)


def _exponent(x: Any) -> Any:
    return int32(x >> 52) & 0x7FF


def _fields(x: Any) -> tuple[Any, Any]:
    """The biased exponent and the significand. A subnormal has the exponent 1 and no `_UNIT`."""
    exponent = maximum(_exponent(x), 1)
    return exponent, abs(x) - (uint64(exponent - 1) << 52)


def _normalised(x: Any) -> tuple[Any, Any]:
    """As `_fields`, with the leading bit at `_UNIT` unless `x` is zero."""
    exponent, significand = _exponent(x), x & _UNIT - 1 | _UNIT
    if exponent == 0:
        places = int32(clz(abs(x))) - 11
        exponent, significand = 1 - places, _left(abs(x), places)
    return exponent, significand


def _left(x: Any, places: Any) -> Any:
    return x << uint64(places & 63)


def _right(x: Any, places: Any) -> Any:
    return x >> uint64(places & 63)


def _jammed(x: Any, places: Any) -> Any:
    """`x`, which is below 2**63, shifted right by any number of places."""
    places = minimum(places, 63)
    kept = _right(x, places)
    return kept | uint64(_left(kept, places) != x)


def _packed(exponent: Any, significand: Any, format: Format = _DOUBLE) -> Any:
    """The magnitude whose leading bit is bit 62 of `significand`. That bit, and any carry from
    rounding, add themselves to the exponent. Only with an exponent of 1 may it be missing.
    """
    rounded = rounded_off(significand, 62 - format.fraction)
    return minimum((uint64(exponent - 1) << format.fraction) + rounded, format.infinity_bits)


def _rounded(exponent: Any, significand: Any, format: Format = _DOUBLE) -> Any:
    """As `_packed`, for an exponent that may be out of range."""
    if exponent < 1:
        significand = _jammed(significand, 1 - exponent)
    return _packed(minimum(maximum(exponent, 1), 2 * format.bias + 1), significand, format)


# Signs and comparisons


def abs(x: Any) -> Any:
    return x & _SIGN - 1


def neg(x: Any) -> Any:
    return x ^ _SIGN


def copysign(x: Any, y: Any) -> Any:
    return abs(x) | y & _SIGN


def is_nan(x: Any) -> Any:
    return abs(x) > _INFINITY


def _are_ordered(x: Any, y: Any) -> Any:
    return ~is_nan(x) & ~is_nan(y)


def _rank(x: Any) -> Any:
    """An integer that sorts as `x` does, and is the same for both zeros."""
    return int64(where(x < _SIGN, x, _SIGN - x))


def eq(x: Any, y: Any) -> Any:
    return (x == y) & ~is_nan(x) | (abs(x | y) == 0)


def ne(x: Any, y: Any) -> Any:
    return ~eq(x, y)


def lt(x: Any, y: Any) -> Any:
    return _are_ordered(x, y) & (_rank(x) < _rank(y))


def le(x: Any, y: Any) -> Any:
    return _are_ordered(x, y) & (_rank(x) <= _rank(y))


# Arithmetic


def add(x: Any, y: Any) -> Any:
    is_first = abs(x) >= abs(y)
    large, small = where(is_first, x, y), where(is_first, y, x)
    if abs(large) >= _INFINITY:
        return _special_sum(large, small)
    (exponent, a), (lesser, b) = _fields(large), _fields(small)
    a, b = a << 9, _jammed(b << 9, exponent - lesser)
    total = a + where(x ^ y < _SIGN, b, -b)
    places = minimum(int32(clz(total)) - 1, exponent)  # A subnormal sum is exact as it stands.
    magnitude = _packed(exponent + 1 - places, _left(total, places))
    return where(total == 0, x & y & _SIGN, magnitude | large & _SIGN)


def _special_sum(large: Any, small: Any) -> Any:
    """Where the term of the larger magnitude is infinite or NaN."""
    return where(is_nan(large) | (small == neg(large)), _NAN, large)


def _special_product(x: Any, y: Any) -> Any:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    is_invalid = (large > _INFINITY) | (large == _INFINITY) & (small == 0)
    return where(is_invalid, _NAN, where(small == 0, small, _INFINITY) | (x ^ y) & _SIGN)


def _product(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """The exact product's high and low words, and the exponent of bit 61 of the high one. That or
    the next below is the leading bit.
    """
    (first, a), (second, b) = _normalised(x), _normalised(y)
    a_high, a_low, b_high, b_low = (uint64(uint32(v)) for v in (a >> 22, a << 10, b >> 22, b << 10))
    low = a_low * b_low
    middle = a_high * b_low + a_low * b_high + (low >> 32)
    return a_high * b_high + (middle >> 32), middle << 32 | low & _LOWER, first + second - _BIAS + 1


def mul(x: Any, y: Any) -> Any:
    if _is_special(x) | _is_special(y):
        return _special_product(x, y)
    high, low, exponent = _product(x, y)
    is_short = high < 1 << 61
    significand = where(is_short, high << 2, high << 1) | uint64(low != 0)
    return _rounded(exponent - int32(is_short), significand) | (x ^ y) & _SIGN


def fma(x: Any, y: Any, z: Any) -> Any:
    """The sum has two words. Bits fall off them only if the terms are too far apart to cancel."""
    if _is_special(x) | _is_special(y) | (abs(z) >= _INFINITY):
        product = where(_is_special(x) | _is_special(y), _special_product(x, y), 0)
        is_first = abs(product) >= abs(z)
        total = _special_sum(where(is_first, product, z), where(is_first, z, product))
        return where(abs(product | z) == 0, product & z, total)
    high, low, own = _product(x, y)
    other, addend = _normalised(z)
    other, addend = where(abs(z) == 0, own, other), addend << 9
    leads = own >= other
    exponent, sign = maximum(own, other), where(leads, x ^ y, z) & _SIGN
    upper, lower = _jammed_pair(
        where(leads, addend, high), where(leads, 0, low), exponent - minimum(own, other)
    )
    upper, lower = _negated_if(x ^ y ^ z >= _SIGN, upper, lower)
    low = where(leads, low, 0) + lower
    high = where(leads, high, addend) + upper + uint64(low < lower)
    if int64(high) <= 0:
        sign ^= high & _SIGN
        high, low = _negated_if(high >= _SIGN, high, low)
        if high | low == 0:
            return low
        if high == 0:
            high, low, exponent = low >> 1, low << 63, exponent - 63
    places = int32(clz(high)) - 1
    significand = _left(high, places) | _right(low >> 1, 63 - places)
    return _rounded(exponent + 1 - places, significand | uint64(_left(low, places) != 0)) | sign


def _negated_if(condition: Any, high: Any, low: Any) -> tuple[Any, Any]:
    return where(condition, ~high + uint64(low == 0), high), where(condition, -low, low)


def _jammed_pair(high: Any, low: Any, places: Any) -> tuple[Any, Any]:
    """As `_jammed`, of two words."""
    is_far, places = places >= 64, minimum(places, 127)
    is_lost = is_far & (low != 0)
    high, low = where(is_far, 0, high), where(is_far, high, low)
    is_lost |= _left(low << 1, ~places) != 0
    return _right(high, places), _left(high << 1, ~places) | _right(low, places) | uint64(is_lost)


def div(x: Any, y: Any) -> Any:
    """Long division, 18 bits at a time. No digit is too large, and none too small by 2 or more."""
    if _is_special(x) | _is_special(y):
        inverse = where(abs(y) == 0, y | _INFINITY, where(abs(y) == _INFINITY, y & _SIGN, y))
        return _special_product(x, inverse)
    (first, rest), (second, divisor) = _normalised(x), _normalised(y)
    is_short = rest < divisor
    rest, quotient = where(is_short, rest << 1, rest), uint64(0)
    scale = (2.0**18 - 0.25) / float32(uint32(divisor >> 24))
    for _ in (1, 2, 3):
        digit = uint32(_small_integer(float32(uint32(rest >> 24)) * scale - 0.5))
        rest, quotient = (rest << 18) - digit * divisor, (quotient << 18) + digit
    quotient += uint64(rest >= divisor)
    significand = quotient << 8 | uint64((rest != 0) & (rest != divisor))
    return _rounded(first - second + _BIAS - int32(is_short), significand) | (x ^ y) & _SIGN


def _small_integer(x: Any) -> Any:
    """The int32 nearest to a float32 below 2**22. The sum pushes out the fraction."""
    return bitcast(x + 1.5 * 2**23, int32) - bitcast(float32(1.5 * 2**23), int32)


def sqrt(x: Any) -> Any:
    """A root of 27 bits gains 14 twice, by Newton's steps, and ends within 0.6 of the true one."""
    if (x == 0) | (x >= _INFINITY):
        return where((abs(x) == 0) | (x == _INFINITY), x, _NAN)
    exponent, square = _normalised(x)
    square = where(exponent & 1 == 0, square << 1, square)
    estimate = elementwise.sqrt(float32(uint32(square >> 24)))
    root, scale = int64(_small_integer(estimate * 2.0**6) << 6), 2.0**9 / estimate
    rest = int64(square) - root * root
    for dropped in (8, 22):
        digit = int64(_small_integer(float32(int32(rest >> dropped)) * scale))
        rest, root = (rest << 28) - digit * ((root << 15) + digit), (root << 14) + digit
    significand = uint64(root - int64(rest < 0)) << 8 | uint64(rest != 0)
    return _packed(exponent + _BIAS >> 1, significand)


# Whole numbers


def _below_point(x: Any) -> Any:
    """A mask of the bits that hold the fraction of a number of magnitude 1 or more."""
    return _right(uint64(_UNIT - 1), minimum(_exponent(x) - _BIAS, 52))


def _whole(x: Any, increment: Any, becomes_one: Any) -> Any:
    """`x` truncated, after its fraction has gained `increment`; but for a magnitude below 1."""
    small = x & _SIGN | where(becomes_one, uint64(_ONE), 0)
    return where(abs(x) < _ONE, small, x + (increment & _below_point(x)) & ~_below_point(x))


def trunc(x: Any) -> Any:
    return _whole(x, 0, False)


def floor(x: Any) -> Any:
    return _whole(x, uint64(int64(x) >> 63), x > _SIGN)


def ceil(x: Any) -> Any:
    return neg(floor(neg(x)))


def rint(x: Any) -> Any:
    is_odd = x & _below_point(x) + 1 != 0
    return _whole(x, (_below_point(x) >> 1) + uint64(is_odd), abs(x) > _ONE - _UNIT)


# Conversions


def to_integer(x: Any) -> Any:
    """The low bits of `x` truncated, whose magnitude must be below 2**64."""
    magnitude = where(abs(x) < _ONE, 0, _right(x << 11 | _SIGN, _BIAS + 63 - _exponent(x)))
    return where(x < _SIGN, magnitude, -magnitude)


def from_integer(n: Any) -> Any:
    """Of 32 or 64 bits, signed or not."""
    magnitude = uint64(where(n < 0, -int64(n), int64(n)))
    zeros = int32(clz(magnitude if n.dtype.bits == 64 else uint32(magnitude)))
    exponent = _BIAS + n.dtype.bits - 1 - zeros
    if n.dtype.bits == 64:
        top = _left(magnitude, zeros)
        bits = _packed(exponent, top >> 1 | top & 1)
    else:
        bits = (uint64(exponent - 1) << 52) + _left(magnitude, zeros + 21)
    return where(n == 0, 0, bits) | uint64(n < 0) << 63


def to_float32(x: Any) -> Any:
    significand = (x & _UNIT - 1 | _UNIT) << 10  # A subnormal rounds to zero in any case.
    bits = uint32(_rounded(_exponent(x) - _BIAS + _SINGLE.bias, significand, _SINGLE))
    bits |= where(is_nan(x), uint32(x >> 29) & 0x7FFFFF | 0x400000, 0)
    return bitcast(bits | uint32(x >> 32) & _SINGLE.sign_bit, float32)


def from_float32(x: Any) -> Any:
    bits = bitcast(x, uint32)
    magnitude = bits & _SINGLE.sign_bit - 1
    wide = (uint64(magnitude) << 29) + (_BIAS - _SINGLE.bias << 52)
    if magnitude < 1 << 23:
        wide = where(magnitude == 0, 0, from_integer(magnitude) - (149 << 52))
    special = where(magnitude > _SINGLE.infinity_bits, uint64(_NAN), _INFINITY)
    wide = where(magnitude < _SINGLE.infinity_bits, wide, wide | special)
    return wide | uint64(bits & _SINGLE.sign_bit) << 32
