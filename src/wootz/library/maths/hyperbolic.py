"""Hyperbolic functions and their inverses, by way of `expm1` and `log1p`, which do not cancel."""

from __future__ import annotations

import math
from typing import Any

from wootz.language.elementwise import bitcast, copysign, sqrt, where
from wootz.library.maths.coefficients import EXP
from wootz.library.maths.exponentials import LOG_2, reduce, small_exp, small_expm1, within_reach
from wootz.library.maths.floats import (
    bits_of,
    flip_sign,
    format_of,
    nearest,
    polynomial,
    power_of_two,
    scale,
)
from wootz.library.maths.logarithms import log1p

_ONE_SIDED = 20.0
"""Beyond this, exp(-x) is nothing beside exp(x)."""
_HALF_EXP = {
    bits: tuple(term * 2 ** (len(terms) - k) for k, term in enumerate(terms))
    for bits, terms in EXP.items()
}
"""As `EXP`, for expm1(2r) / 2."""


def tanh(x: Any) -> Any:
    """expm1(2x) / (expm1(2x) + 2), with both parts halved, so that x need not be doubled."""
    format, a = format_of(x), min(abs(x), _ONE_SIDED)
    whole, exponent = nearest(a * (2 / LOG_2), format.bias)
    octaves = bitcast(exponent << format.fraction, x.dtype)
    # One piece of log(2) is enough: the curve flattens faster than the error grows.
    r = a - whole * (LOG_2 / 2)
    half = octaves * (r + r * r * polynomial(r, _HALF_EXP)) + (0.5 * octaves - 0.5)
    return flip_sign(half / (half + 1), bits_of(x))


def sinh(x: Any) -> Any:
    k, r = reduce(within_reach(abs(x)))
    octaves = power_of_two(k, r)
    grown = octaves * small_expm1(r) + (octaves - 1)
    both_sides = 0.5 * (grown + grown / (grown + 1))
    return copysign(where(abs(x) < _ONE_SIDED, both_sides, scale(1 + small_expm1(r), k - 1)), x)


def cosh(x: Any) -> Any:
    k, r = reduce(within_reach(abs(x)))
    half = scale(small_exp(r), k - 1)
    return half + 0.25 / half


def _log1p_or_log_twice(argument: Any, x: Any) -> Any:
    """log1p(argument); or log(2 * x), which is the same, where x * x might overflow."""
    is_large = x > 1 / format_of(x).epsilon
    return log1p(where(is_large, x, argument)) + where(is_large, LOG_2, 0.0)


def asinh(x: Any) -> Any:
    a = abs(x)
    return copysign(_log1p_or_log_twice(a + a * a / (1 + sqrt(1 + a * a)), a), x)


def acosh(x: Any) -> Any:
    t = x - 1
    return where(x < 1, math.nan, _log1p_or_log_twice(t + sqrt(t * t + 2 * t), x))


def atanh(x: Any) -> Any:
    a = abs(x)
    return copysign(0.5 * log1p(2 * a / (1 - a)), x)
