"""Polynomials with integer coefficients, in numbered unknowns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""The unknowns that are multiplied, in order."""


class Polynomial:
    """`last_unknown` is the highest number among its unknowns, or -1 for a constant."""

    __slots__ = ("last_unknown", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        self.terms: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            if total := self.terms.pop(monomial, 0) + coefficient:
                self.terms[monomial] = total
        self.last_unknown = -1
        for monomial in self.terms:
            if monomial and monomial[-1] > self.last_unknown:
                self.last_unknown = monomial[-1]

    @classmethod
    def of(cls, number: int) -> Polynomial:
        return cls([((), number)])

    @classmethod
    def unknown(cls, number: int) -> Polynomial:
        return cls([((number,), 1)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        more = [((), other)] if isinstance(other, int) else other.terms.items()
        return Polynomial([*self.terms.items(), *more])

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        left = self.terms.items()
        if isinstance(other, Polynomial) and other.last_unknown >= 0:
            right = other.terms.items()
            return Polynomial([(tuple(sorted(m + n)), a * b) for m, a in left for n, b in right])
        factor = other if isinstance(other, int) else other.terms.get((), 0)
        return self if factor == 1 else Polynomial([(m, a * factor) for m, a in left])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        terms = sorted(self.terms.items())
        return " + ".join("*".join([str(c), *(f"x{n}" for n in m)]) for m, c in terms) or "0"

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def unknowns(self) -> set[int]:
        return {number for monomial in self.terms for number in monomial}

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    def coefficient(self, number: int) -> Polynomial:
        """The terms that have an unknown, each divided by it."""
        return Polynomial(
            (m[: m.index(number)] + m[m.index(number) + 1 :], c)
            for m, c in self.terms.items()
            if number in m
        )

    def is_multiple_of(self, other: Polynomial) -> bool:
        """Only zero is known to be a multiple of a sum."""
        if len(other.terms) != 1:
            return not self.terms
        ((factors, divisor),) = other.terms.items()
        return all(
            Counter(m) >= Counter(factors) and not c % divisor for m, c in self.terms.items()
        )

    def linear_coefficient(self) -> Polynomial | None:
        """What the last unknown is multiplied by, if it is never multiplied by itself."""
        leading = self.coefficient(self.last_unknown)
        return None if 0 <= leading.last_unknown == self.last_unknown else leading

    def at(self, values: Sequence[int]) -> int:
        return sum(c * math.prod([values[n] for n in m]) for m, c in self.terms.items())

    def bounds(self, interval: Callable[[int], tuple[int, int]]) -> tuple[int, int]:
        low = high = 0
        for monomial, coefficient in self.terms.items():
            least = most = coefficient
            for number in monomial:
                a, b = interval(number)
                corners = least * a, least * b, most * a, most * b
                least, most = min(corners), max(corners)
            low, high = low + least, high + most
        return low, high


class Divisibility(Polynomial):
    """A question for an oracle: whether each unknown is a multiple of its coefficient, which is a
    power of two. Its value is 0 if so, and else negative.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Divisibility) and self.terms == other.terms

    __hash__ = Polynomial.__hash__

    def at(self, values: Sequence[int]) -> int:
        return -any(values[number] % divisor for (number,), divisor in self.terms.items())
