"""The functions of `math` and `cmath` that are more than a ufunc on Python's numbers.

Like those of `composite`, these are for kernels only. Where CPython raises a domain error they
give the IEEE result; functions of integers have none, and raise.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from operator import index

from wootz.dtypes import float32, int64, uint64
from wootz.language import composite
from wootz.language.elementwise import (
    atan2,
    clz,
    cos,
    hypot,
    isinf,
    ldexp,
    log,
    nextafter,
    popcount,
    sin,
    sqrt,
    where,
)
from wootz.language.summation import exact_sum
from wootz.operands import Number, ScalarFunction

_MAX_INT = int64.limits[1]


# Floats


def _log(x: float, base: float | None = None, /) -> float:
    return log(float(x)) if base is None else log(float(x)) / log(float(base))


def _hypot(*coordinates: float) -> float:
    length = abs(float(coordinates[0])) if coordinates else 0.0
    for x in coordinates[1:]:
        length = hypot(length, float(x))
    return length


def _dist(p: Iterable[float], q: Iterable[float], /) -> float:
    length = 0.0
    for x, y in zip(p, q, strict=True):
        length = hypot(length, float(x) - float(y))
    return length


def _are_close(a: complex, b: complex, rel_tol: float, abs_tol: float) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    is_near = abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
    return (a == b) | (is_near & (not isinf(a)) & (not isinf(b)))


def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return _are_close(float(a), float(b), rel_tol, abs_tol)


def _fsum(values: Iterable[float], /) -> float:
    """The sum as if in three times the precision; an exact one would need memory to grow."""
    high = middle = low = lost = 0.0
    for value in values:
        high, error = exact_sum(high, float(value))
        middle, error = exact_sum(middle, error)
        low, error = exact_sum(low, error)
        lost += abs(error)
    total, error = exact_sum(high, middle)
    total += error + low
    if abs(total) + lost > abs(total):
        raise ValueError("the terms of `fsum` cancel by more than three floats can follow")
    return where(abs(high) < inf, total, high)


def _sumprod(p: Iterable[float], q: Iterable[float], /) -> float:
    total: float = 0
    for x, y in zip(p, q, strict=True):
        total += x * y
    return total


def _ulp(x: float, /) -> float:
    size = abs(float(x))
    above = nextafter(size, inf)
    return where(isinf(above), size - nextafter(size, 0.0), above - size)


# Integers


def bit_length(n: int) -> int:
    return 64 - int(clz(_unsigned_abs(n)))


def bit_count(n: int) -> int:
    return int(popcount(_unsigned_abs(n)))


def _unsigned_abs(n: int) -> Number:
    return -uint64(n) if n < 0 else uint64(n)


def _natural(n: int) -> int:
    if index(n) < 0:
        raise ValueError(f"a non-negative integer is needed here, not {n}")
    return index(n)


def _product(a: int, b: int) -> int:
    if b != 0 and a > _MAX_INT // b:
        raise OverflowError("the result does not fit in a 64-bit int")
    return a * b


def _perm(n: int, k: int | None = None, /) -> int:
    n, k = _natural(n), _natural(n if k is None else k)
    if k > n:
        return 0
    result = 1
    for taken in range(k):
        result = _product(result, n - taken)
    return result


def _comb(n: int, k: int, /) -> int:
    """Cancels before it multiplies, so that no step overflows unless the result does."""
    n, k = _natural(n), _natural(k)
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        common = composite.gcd(result, taken + 1)
        result = _product(result // common, (n - taken) // ((taken + 1) // common))
    return result


def _isqrt(n: int, /) -> int:
    """One step of Newton's method takes a float32 estimate to the root or to one above it."""
    square = uint64(_natural(n))
    estimate = uint64(sqrt(float32(square))) + 1
    root = (estimate + square // estimate) >> 1
    return int(root - (root * root > square))


def _gcd(*integers: int) -> int:
    result = 0
    for n in integers:
        result = composite.gcd(index(n), result)
    return result


def _lcm(*integers: int) -> int:
    result = 1
    for n in integers:
        size = abs(index(n))
        result = _product(result // max(composite.gcd(size, result), 1), size)
    return result


MATH: dict[str, ScalarFunction] = {
    "log": _log,
    "hypot": _hypot,
    "dist": _dist,
    "isclose": _isclose,
    "fsum": _fsum,
    "sumprod": _sumprod,
    "ulp": _ulp,
    "ldexp": lambda x, n, /: ldexp(float(x), index(n)),
    "factorial": lambda n, /: _perm(n),
    "perm": _perm,
    "comb": _comb,
    "isqrt": _isqrt,
    "gcd": _gcd,
    "lcm": _lcm,
}


# Complex numbers


def _complex_log(z: complex, base: complex | None = None, /) -> complex:
    return log(complex(z)) if base is None else log(complex(z)) / log(complex(base))


def _complex_isclose(
    a: complex, b: complex, *, rel_tol: float = 1e-9, abs_tol: float = 0.0
) -> bool:
    return _are_close(complex(a), complex(b), rel_tol, abs_tol)


def _phase(z: complex, /) -> float:
    return atan2(float(z.imag), float(z.real))


def _rect(r: float, phi: float, /) -> complex:
    length, angle = float(r), float(phi)
    return complex(length * cos(angle), length * sin(angle))


CMATH: dict[str, ScalarFunction] = {
    "log": _complex_log,
    "isclose": _complex_isclose,
    "phase": _phase,
    "polar": lambda z, /: (abs(complex(z)), _phase(z)),
    "rect": _rect,
}
