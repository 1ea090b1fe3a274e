"""From one float to another by their bits, so that flushing denormals changes nothing."""

from __future__ import annotations

import math
from typing import Any

from wootz.dtypes import BY_NAME, float32, float64, int32, uint32
from wootz.language.elementwise import bitcast, where
from wootz.library.maths.floats import FORMATS, bits_of, format_of, rounded_off

_INFINITY = 0x7F800000


def from_short_float(x: Any) -> Any:
    """The float32 that `x` equals."""
    short = format_of(x)
    if x.dtype.exponent_bits == float32.exponent_bits:
        return bitcast(uint32(bits_of(x)) << 32 - x.dtype.bits, float32)
    gap, rebias = 23 - short.fraction, 127 - short.bias << 23
    bits = uint32(bits_of(x))
    magnitude = bits & short.sign_bit - 1
    wide = where(
        magnitude < short.infinity_bits, (magnitude << gap) + rebias, magnitude << gap | _INFINITY
    )
    denormal = bits_of(float32(int32(magnitude)) * (short.tiny * short.epsilon))
    return bitcast(
        where(magnitude < 1 << short.fraction, denormal, wide)
        | (bits & short.sign_bit) << 32 - x.dtype.bits,
        float32,
    )


def to_short_float(x: Any, name: str) -> Any:
    """A float32, rounded to the type of that name."""
    dtype, short = BY_NAME[name], FORMATS[name]
    gap, quiet_bit = 23 - short.fraction, 1 << short.fraction - 1
    if dtype.exponent_bits == float32.exponent_bits:
        bits = bits_of(x)
        return bitcast(
            short.unsigned(where(x != x, bits >> gap | quiet_bit, rounded_off(bits, gap))), dtype
        )
    magnitude, rebias = bits_of(abs(x)), 127 - short.bias << 23
    normal = min(rounded_off(magnitude - rebias, gap), short.infinity_bits)
    # Above this, float32 has the spacing of the short type's denormals, so a sum rounds to them.
    base = short.tiny * 2.0**gap
    denormal = bits_of(abs(x) + base) - bits_of(float32(base))
    finite = where(magnitude < (1 << 23) + rebias, denormal, normal)
    narrow = where(magnitude > _INFINITY, magnitude >> gap & short.sign_bit - 1 | quiet_bit, finite)
    return bitcast(short.unsigned(narrow | bits_of(x) >> 32 - dtype.bits & short.sign_bit), dtype)


def to_odd_float32(x: Any) -> Any:
    """Rounds towards zero and sets the last bit if that lost anything.

    Rounding the result to a narrower type is then the same as rounding `x` to it directly.
    """
    single = float32(x)
    truncated = bits_of(single) - uint32(abs(float64(single)) > abs(x))
    return bitcast(truncated | uint32(float64(single) != x), float32)


def nextafter(x: Any, y: Any) -> Any:
    sign_bit, infinity = format_of(x).sign_bit, bits_of(x.dtype(math.inf))
    start, goal = bits_of(x), bits_of(y)
    here, there = start & sign_bit - 1, goal & sign_bit - 1
    grows = ((start ^ goal) < sign_bit) & (here < there)
    bits = where(here == 0, goal & sign_bit | 1, where(grows, start + 1, start - 1))
    is_goal = (start == goal) | (here | there == 0) | (there > infinity)
    return bitcast(where(here > infinity, start, where(is_goal, goal, bits)), x.dtype)
