"""Ways of adding up that Wootz's own kernel code shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from wootz.operands import Number

T = TypeVar("T")
Real = TypeVar("Real", float, Number)


def exact_sum(a: Real, b: Real) -> tuple[Real, Real]:
    """Knuth's two-sum: a + b rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def in_pairs(combine: Callable[[T, T], T], items: tuple[T, ...]) -> T:
    """The items combined in order, as a balanced tree."""
    half = len(items) // 2
    if not half:
        return items[0]
    return combine(in_pairs(combine, items[:half]), in_pairs(combine, items[half:]))
