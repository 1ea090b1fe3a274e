"""Keeps a root's infinite slope from meeting a zero that would hide it.

The chain rule's product is zero if either factor is. That is right for a mask, but would give 0 for
`sqrt(x) ** 2` at 0. So as in `passes/derivatives/roots.py`, a function that is flat in a *steep*
value, one made from a root, has a slope far below any rounding error instead of none. That is
for what `corners.py` cannot see whole. An infinite gradient gets none, lest it spoil a distance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.core import Array
from wootz.array.elementwise import Ufunc
from wootz.autodiff.operations import Pullback, Pure
from wootz.autodiff.trace import Trace
from wootz.language.elementwise import where

_ROOTS = {"sqrt", "cbrt", "log", "log2", "log10", "asin", "acos", "acosh"}
_ROOTS |= {"arcsin", "arccos", "arccosh"}
_MASKS = {"maximum", "minimum", "fmax", "fmin", "clip", "where", "abs", "absolute", "copysign"}
_STEPS = {"floor", "ceil", "rint", "round", "trunc", "sign", "floor_divide", "heaviside"}


def steep_operands(trace: Trace, ufunc: Ufunc, operands: Sequence[object]) -> tuple[int, ...]:
    """Those that would make the result steep. A divisor that is a root at 0 hides nothing."""
    passed = () if ufunc.name in _STEPS else operands[:1] if ufunc.name == "divide" else operands
    return tuple([k for k, x in enumerate(passed) if trace.is_steep(x)])


def is_root(ufunc: Ufunc, operands: Sequence[Any]) -> bool:
    if ufunc.name != "pow":
        return ufunc.name in _ROOTS
    exponent = (*operands, *ufunc.constants)[1]
    return isinstance(exponent, float | np.floating) and bool(0 < exponent < 1)


def may_be_flat(ufunc: Ufunc) -> bool:
    """Whether a slope of zero may be that of a smooth function, and not of a mask."""
    return ufunc.name not in _MASKS and ufunc.name not in _STEPS


def never_flat(ufunc: Ufunc, pull: Pullback, steep: tuple[int, ...]) -> Pullback:
    """`pull`, for a function that is not linear."""
    if not steep or ufunc.name in _MASKS or (ufunc.name == "multiply" and len(steep) < 2):
        return pull

    def pulled(wanted: list[int], gradient: Array, *values: Any) -> list[Array | None]:
        terms = zip(wanted, pull(wanted, gradient, *values), strict=True)
        return [_or_trace(term, gradient) if k in steep else term for k, term in terms]

    return pulled


def never_without_slope(trace: Trace, x: Array) -> Any:
    """`x`, for an operation that may be flat in it and has no masks."""

    def pull(wanted: list[int], gradient: Array, *_: Any) -> list[Array]:
        return [_or_trace(gradient, gradient.dtype.type(1))]

    return trace.passed_on(x, trace.apply(Pure(Array.copy, pull), x))


def _traced(term: Any, gradient: Any) -> Any:
    small = 2.0**-900 if gradient.dtype == dtypes.float64 else 2.0**-100
    return where((term == 0) & (abs(gradient) < math.inf), gradient * small, term)


_or_trace = Ufunc("trace", _traced).call
