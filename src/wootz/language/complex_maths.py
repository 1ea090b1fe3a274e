"""Complex arithmetic, on the real and imaginary parts of each operand.

The formulas avoid needless overflow and cancellation, and the sign of a zero chooses the side of
a branch cut. Most are from Kahan, "Branch cuts for complex elementary functions" (1987).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, nan, pi
from math import log as _constant_log
from typing import TypeAlias

from wootz.language.elementwise import (
    asinh,
    atan2,
    copysign,
    cos,
    cosh,
    exp,
    expm1,
    hypot,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    rint,
    sin,
    sinh,
    sqrt,
    tan,
    where,
)
from wootz.operands import Number, Operand

Pair: TypeAlias = tuple[Number, Number]

_LN_2, _LN_10 = _constant_log(2), _constant_log(10)
_LARGE = 2.0**30
"""Beyond this, 1 is lost beside a square, even in double precision."""
_MAX_MULTIPLIED_POWER = 100


def _choose(condition: Operand, z: Sequence[Operand], w: Sequence[Operand]) -> Pair:
    return where(condition, z[0], w[0]), where(condition, z[1], w[1])


def _size(x: Number, y: Number) -> Number:
    return maximum(abs(x), abs(y))


def _times(factor: Number, x: Number) -> Number:
    """A product in which a zero `x` stays zero, though `factor` has overflowed."""
    return where(x == 0, x * copysign(1.0, factor), factor * x)


def _scaled(z: Pair, factor: Operand) -> Pair:
    return z[0] * factor, z[1] * factor


def _multiply(a: Number, b: Number, c: Number, d: Number) -> Pair:
    return a * c - b * d, a * d + b * c


def _divide(a: Number | int, b: Number | int, c: Number, d: Number) -> Pair:
    """Smith's method, which divides through by the divisor's larger part."""
    is_flat = abs(c) >= abs(d)
    a, b = _choose(is_flat, (a, b), (b, -a))
    c, d = _choose(is_flat, (c, d), (d, -c))
    is_zero = (c == 0) & (d == 0)
    ratio = where(is_zero, d, d / c)
    size = where(is_zero, 0, c + d * ratio)
    x = where(is_zero, a, a + b * ratio)
    y = where(is_zero, b, b - a * ratio)
    return x / size, y / size


def _sign(x: Number, y: Number) -> Pair:
    x, y = _choose(_size(x, y) > _LARGE, (x / 2, y / 2), (x, y))
    size = hypot(x, y)
    along_x, along_y = (copysign(1.0, x), 0), (0, copysign(1.0, y))
    at_infinity = _choose(isinf(x), _choose(isinf(y), (nan, nan), along_x), along_y)
    direction = _choose(size == 0, (0, 0), (x / size, y / size))
    return _choose(isinf(x) | isinf(y), at_infinity, direction)


def _sqrt(x: Number, y: Number) -> Pair:
    size = _size(x, y)
    scale = x.dtype(where(size > _LARGE, 0.5, where(size < 1 / _LARGE, _LARGE, 1.0)))
    a, b = _scaled((x, y), scale * scale)
    major = sqrt((abs(a) + hypot(a, b)) / 2) / scale
    minor = where(size == 0, 0, abs(y) / (2 * major))
    real, imag = _choose(isinf(y), (inf, inf), _choose(x < 0, (minor, major), (major, minor)))
    return real, copysign(imag, y)


# Exponentials and logarithms


def _is_steep(x: Number, y: Number) -> Number:
    """Whether `exp(x)` may overflow, though its product with the sine or cosine of `y` does not."""
    return (x > (709 if x.dtype.bits == 64 else 88)) & isfinite(y)


def _steep_exp(x: Number, y: Number, factor: float = 1.0) -> Pair:
    root = exp(x / 4)
    real, imag = _times(root, cos(y)) * factor, _times(root, sin(y)) * factor
    for _ in tuple(range(3)):  # Unrolled, it can be worked out on the host.
        real, imag = _times(root, real), _times(root, imag)
    return real, imag


def _exp(x: Number, y: Number) -> Pair:
    if _is_steep(x, y):
        return _steep_exp(x, y)
    size = exp(x)
    at_infinity = size, where(x < 0, copysign(0.0, y), nan)
    return _choose(isinf(x) & ~isfinite(y), at_infinity, (size * cos(y), _times(size, sin(y))))


def _expm1(x: Number, y: Number) -> Pair:
    real, imag = _exp(x, y)
    return where(
        isinf(x) | _is_steep(x, y), real - 1, expm1(x) * cos(y) - 2 * sin(y / 2) ** 2
    ), imag


def _log_size(x: Number, y: Number) -> Number:
    """`log(hypot(x, y))`, also where the length overflows."""
    is_large = _size(x, y) > _LARGE
    return log(hypot(*_choose(is_large, (x / 2, y / 2), (x, y)))) + where(is_large, _LN_2, 0.0)


def _log(x: Number, y: Number) -> Pair:
    large, small = _size(x, y), minimum(abs(x), abs(y))
    near_one = log1p((large - 1) * (large + 1) + small * small) / 2
    return where((large > 0.5) & (large < 2), near_one, _log_size(x, y)), atan2(y, x)


def _log1p(x: Number, y: Number) -> Pair:
    near_zero = log1p(x * (2 + x) + y * y) / 2
    return where(_size(x, y) < 0.5, near_zero, _log_size(1 + x, y)), atan2(y, 1 + x)


def _power(a: Number, b: Number, c: Number, d: Number) -> Pair:
    """Small whole powers are multiplied out, as in NumPy, which keeps `1j ** 2` exact."""
    if d == 0 and c == rint(c) and abs(c) < _MAX_MULTIPLIED_POWER:
        result: Pair = a.dtype(1), a.dtype(0)
        square, bits = (a, b), int(abs(c))
        while bits:
            result = _choose(bits & 1, _multiply(*result, *square), result)
            square, bits = _multiply(*square, *square), bits >> 1
        return _choose(c < 0, _divide(1, 0, *result), result)
    of_zero = _choose(c > 0, (0.0, 0.0), (nan, nan))
    return _choose(_size(a, b) == 0, of_zero, _exp(*_multiply(*_log(a, b), c, d)))


# Hyperbolic functions. The circular ones are these, a quarter turn away.


def _sinh(x: Number, y: Number) -> Pair:
    if _is_steep(abs(x), y):
        real, imag = _steep_exp(abs(x), y, 0.5)
        return copysign(1.0, x) * real, imag
    is_kept = ~isfinite(y) & (isinf(x) | (x == 0))
    return where(is_kept, x, sinh(x) * cos(y)), _times(cosh(x), sin(y))


def _cosh(x: Number, y: Number) -> Pair:
    if _is_steep(abs(x), y):
        real, imag = _steep_exp(abs(x), y, 0.5)
        return real, copysign(1.0, x) * imag
    edge = where(isinf(x), inf, nan), where(x == 0, 0.0, nan)
    return _choose(isfinite(y), (cosh(x) * cos(y), _times(sinh(x), sin(y))), edge)


def _tanh(x: Number, y: Number) -> Pair:
    tangent, s = tan(y), sinh(x)
    secant_squared = 1 + tangent * tangent
    size = 1 + secant_squared * s * s
    far = copysign(1.0, x), 4 * tangent / secant_squared * exp(-2 * abs(x))
    near = secant_squared * sqrt(1 + s * s) * s / size, where(y == 0, y, tangent / size)
    edge = _choose(isinf(x), (far[0], copysign(0.0, y)), (where(x == 0, x, nan), nan))
    return _choose(isfinite(y), _choose(abs(x) > 20, far, near), edge)


def _is_large(x: Number, y: Number) -> Number:
    return (abs(x) > _LARGE) | (abs(y) > _LARGE)


def _asinh(x: Number, y: Number) -> Pair:
    if _is_large(x, y):
        return copysign(_log_size(x, y) + _LN_2, x), atan2(y, abs(x))
    (a, b), (c, d) = _sqrt(1 + y, -x), _sqrt(1 - y, x)
    return copysign(asinh(a * d - c * b), x), where(y == 0, y, atan2(y, a * c - b * d))


def _acosh(x: Number, y: Number) -> Pair:
    if _is_large(x, y):
        return _log_size(x, y) + _LN_2, atan2(y, x)
    (a, b), (c, d) = _sqrt(x - 1, y), _sqrt(x + 1, y)
    return asinh(a * c + b * d), where((x == 0) & isnan(y), pi / 2, 2 * atan2(b, c))


def _acos(x: Number, y: Number) -> Pair:
    size, angle = _acosh(x, y)
    return abs(angle), copysign(size, -y)


def _atanh(x: Number, y: Number) -> Pair:
    a = abs(x)
    gap = hypot(1 - a, y)  # The distance to the nearer pole.
    near_pole = (log(hypot(1 + a, y)) - log(gap)) / 2
    real = where(gap < 0.5, near_pole, where(isinf(gap), 0, log1p(a / gap / gap * 4) / 4))
    imag = where(gap > _LARGE, pi / 2, atan2(2 * abs(y), (1 - a) * (1 + a) - y * y) / 2)
    return where(x == 0, x, copysign(real, x)), where(isnan(y), y, copysign(imag, y))


def _turned(function: Callable[[Number, Number], Pair]) -> Callable[[Number, Number], Pair]:
    """`-i function(i z)`."""

    def circular(x: Number, y: Number) -> Pair:
        real, imag = function(-y, x)
        return imag, -real

    return circular


UFUNCS: dict[str, Callable[..., Pair | Number]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "positive": lambda x, y: (x, y),
    "negative": lambda x, y: (-x, -y),
    "conjugate": lambda x, y: (x, -y),
    "real": lambda x, y: x,
    "imag": lambda x, y: y,
    "absolute": hypot,
    "sign": _sign,
    "square": lambda x, y: _multiply(x, y, x, y),
    "reciprocal": lambda x, y: _divide(1, 0, x, y),
    "rint": lambda x, y: (rint(x), rint(y)),
    "round": lambda x, y: (rint(x), rint(y)),
    "isnan": lambda x, y: isnan(x) | isnan(y),
    "isinf": lambda x, y: isinf(x) | isinf(y),
    "isfinite": lambda x, y: isfinite(x) & isfinite(y),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda x, y: _exp(x * _LN_2, y * _LN_2),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda x, y: _scaled(_log(x, y), 1 / _LN_2),
    "log10": lambda x, y: _scaled(_log(x, y), 1 / _LN_10),
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "arcsinh": _asinh,
    "arccosh": _acosh,
    "arctanh": _atanh,
    "sin": _turned(_sinh),
    "cos": lambda x, y: _cosh(-y, x),
    "tan": _turned(_tanh),
    "arcsin": _turned(_asinh),
    "arccos": _acos,
    "arctan": _turned(_atanh),
}
"""NumPy's name for each function. A pair is a complex result."""
