"""Fourier transforms of a few numbers that one thread holds, and the roots of unity."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence

from wootz.dtypes import DType, complex64, complex128, float64
from wootz.language.elementwise import rint, where
from wootz.operands import Number

_TERMS = {32: 5, 64: 9}
"""Of the series for sine and cosine, up to an eighth of a turn."""


def from_parts(real: Number, imag: Number) -> Number:
    """A complex number of the precision of its parts, where Python's own would be a double."""
    return (complex128 if real.dtype is float64 else complex64)(complex(real, imag))


def root(k: int, n: int, real: DType) -> Number:
    """`exp(-2πik / n)`. Quarter turns are taken off in integers, so the angle loses nothing."""
    quarters = int(rint(real(k) * (4 / real(n))))
    angle = real(4 * k - quarters * n) * (-math.pi / 2 / real(n))
    sine = cosine = real(0)
    for term in tuple(range(_TERMS[real.bits]))[::-1]:
        sine = sine * (angle * angle) + (-1) ** term / math.factorial(2 * term + 1)
        cosine = cosine * (angle * angle) + (-1) ** term / math.factorial(2 * term)
    z = from_parts(cosine, sine * angle)
    z = where(quarters & 1, times_minus_i(z), z)
    return where(quarters & 2, -z, z)


def times_minus_i(z: Number) -> Number:
    return from_parts(z.imag, -z.real)


def _turned(z: Number, k: int, n: int) -> Number:
    """`z * exp(-2πik / n)` for constants."""
    if k == 0:
        return z
    return times_minus_i(z) if 4 * k == n else z * cmath.exp(-2j * math.pi * k / n)


def butterfly(values: Sequence[Number]) -> Sequence[Number]:
    """The transform of a few values, whose number is a prime or a power of two."""
    n = len(values)
    if n % 2:
        return _odd_butterfly(values) if n > 1 else values
    evens = butterfly(values[::2])
    odds = [_turned(odd, k, n) for k, odd in enumerate(butterfly(values[1::2]))]
    pairs = tuple(zip(evens, odds, strict=True))
    return (*[even + odd for even, odd in pairs], *[even - odd for even, odd in pairs])


def _odd_butterfly(values: Sequence[Number]) -> tuple[Number, ...]:
    """Terms j and n - j share a cosine and a sine, and so do results k and n - k."""
    n, half = len(values), tuple(range(1, len(values) // 2 + 1))
    sums = [values[j] + values[n - j] for j in half]
    differences = [times_minus_i(values[j] - values[n - j]) for j in half]

    def weighed(terms: Sequence[Number], wave: Callable[[float], float], k: int) -> Number:
        parts = [_scaled(terms[j - 1], wave(2 * math.pi * (j * k % n) / n)) for j in half]
        return sum(parts[1:], parts[0])

    pairs = [
        (values[0] + weighed(sums, math.cos, k), weighed(differences, math.sin, k)) for k in half
    ]
    return (sum(sums, values[0]), *[a + b for a, b in pairs], *[a - b for a, b in pairs[::-1]])


def _scaled(z: Number, factor: float) -> Number:
    return from_parts(z.real * factor, z.imag * factor)


def twiddled(values: Sequence[Number], k: int, n: int, real: DType) -> tuple[Number, ...]:
    """Each `values[r]` times `root(k * r, n)`, which is a product of at most two exact roots."""
    fine = [root(k * r, n, real) if r else 1 for r in range(min(len(values), 4))]
    coarse = [root(k * r, n, real) if r else 1 for r in range(0, len(values), 4)]
    partly = [value * fine[r % 4] if r % 4 else value for r, value in enumerate(values)]
    return tuple(value * coarse[r // 4] if r // 4 else value for r, value in enumerate(partly))
