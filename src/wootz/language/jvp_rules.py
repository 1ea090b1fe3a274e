"""The derivatives of those functions whose formulas have the right values but the wrong slopes.

A formula that treats a special point apart, as complex `exp` does the real axis, would have the
derivative of that special case there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import log as _constant_log

from wootz.language.derivatives import with_rule
from wootz.language.elementwise import cos, cosh, exp, exp2, log, sin, sinh
from wootz.operands import N, Number, Operand, ScalarFunction

_LN_2, _LN_10 = _constant_log(2), _constant_log(10)

PARTIALS: dict[str, Callable[..., tuple[Operand, ...]]] = {
    "sqrt": lambda w, z: (0.5 / w,),
    "exp": lambda w, z: (w,),
    "exp2": lambda w, z: (_LN_2 * w,),
    "expm1": lambda w, z: (exp(z),),
    "log": lambda w, z: (1 / z,),
    "log2": lambda w, z: (1 / _LN_2 / z,),
    "log10": lambda w, z: (1 / _LN_10 / z,),
    "log1p": lambda w, z: (1 / (1 + z),),
    "power": lambda w, z, k: (k * z ** (k - 1), w * log(z + 0j) if w != 0 else w),
    "sin": lambda w, z: (cos(z),),
    "cos": lambda w, z: (-sin(z),),
    "tan": lambda w, z: (1 + w * w,),
    "sinh": lambda w, z: (cosh(z),),
    "cosh": lambda w, z: (sinh(z),),
    "tanh": lambda w, z: (1 - w * w,),
    "arcsin": lambda w, z: (1 / cos(w),),
    "arccos": lambda w, z: (-1 / sin(w),),
    "arctan": lambda w, z: (1 / (1 + z * z),),
    "arcsinh": lambda w, z: (1 / cosh(w),),
    "arccosh": lambda w, z: (1 / sinh(w),),
    "arctanh": lambda w, z: (1 / (1 - z * z),),
    "ldexp": lambda w, x, n: (exp2(x.dtype(n)), 0),
    "logaddexp2": lambda w, a, b: (exp2(a - w), exp2(b - w)),
}
"""By NumPy's name: from the result and the operands, the derivative by each operand."""


def widened(x: Number) -> Number:
    """A number of at least 32 bits, so that a 16-bit result is rounded only once."""
    return x.dtype.computes_in(x) if x.dtype.is_short else x


def with_jvp_rule(name: str, formula: ScalarFunction, *operands: Number) -> Number:
    """`formula(*operands)`, with the derivatives of the function `name`."""

    def rule(primals: Sequence[Number], tangents: Sequence[Number]) -> tuple[object, object]:
        result = with_jvp_rule(name, formula, *primals)
        slopes = PARTIALS[name](widened(result), *[widened(x) for x in primals])
        return result, sum([slope * tangents[k] for k, slope in enumerate(slopes)])

    return with_rule(formula, (rule,), operands)


def with_exponent(frexp: ScalarFunction, x: Number) -> tuple[Number, Number]:
    """`frexp(x)`, whose fraction is `x` over a power of two."""

    def rule(primals: Sequence[Number], tangents: Sequence[Number]) -> tuple[object, object]:
        fraction, exponent = with_exponent(frexp, *primals)
        return (fraction, exponent), (tangents[0] * exp2(-widened(x).dtype(exponent)), None)

    return with_rule(frexp, (rule,), (x,))


def smooth_if(condition: object, x: N, problem: str) -> N:
    """`x`, whose derivative raises `ValueError(problem)` unless `condition` holds."""

    def rule(primals: Sequence[Number], tangents: Sequence[Number]) -> tuple[object, object]:
        if not condition:
            raise ValueError(problem)
        return primals[0], tangents[0]

    return with_rule(lambda value: value, (rule,), (x,))
