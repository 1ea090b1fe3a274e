"""Maths functions for float32 and float64, each under the name of its operation in the IR.

One text serves both widths, and every target: SIMD lanes on a CPU as well as threads on a GPU. So
the common path has no branch and no table. A float32 routine never uses float64, and none depends
on denormals or on whether multiply-add is fused. `docs/maths.md` has the measured errors.
"""

from wootz.library.maths.angles import acos, asin, atan, atan2
from wootz.library.maths.conversions import (
    from_short_float,
    nextafter,
    to_odd_float32,
    to_short_float,
)
from wootz.library.maths.error_functions import erf, erfc
from wootz.library.maths.exponentials import exp, exp2, expm1
from wootz.library.maths.gamma_functions import gamma, lgamma
from wootz.library.maths.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from wootz.library.maths.logarithms import log, log1p, log2, log10, logaddexp
from wootz.library.maths.powers import cbrt, hypot, pow, rsqrt
from wootz.library.maths.remainders import floordiv, fmod, mod, remainder
from wootz.library.maths.trigonometry import cos, sin, tan

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floordiv",
    "fmod",
    "from_short_float",
    "gamma",
    "hypot",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "mod",
    "nextafter",
    "pow",
    "remainder",
    "rsqrt",
    "sin",
    "sinh",
    "tan",
    "tanh",
    "to_odd_float32",
    "to_short_float",
]
