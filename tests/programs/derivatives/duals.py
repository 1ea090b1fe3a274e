"""Dual numbers, which nest: the calculus that random programs are held against."""

import itertools
import math
import operator

clock = itertools.count()


class Meaningless(Exception):
    """A program has no one answer: it races, runs too long, or decides on a near tie."""


class Dual:
    """A `value`, and its slopes by the inputs of the derivative that is `depth` deep.

    Both may be duals of a lesser depth.
    """

    __slots__ = ("depth", "slopes", "value")
    __array_ufunc__ = None

    def __init__(self, depth, value, slopes):
        self.depth, self.value, self.slopes = depth, value, slopes

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + other * -1

    def __rsub__(self, other):
        return other + self * -1

    def __truediv__(self, other):
        return self * reciprocal(other)

    def __rtruediv__(self, other):
        return other * reciprocal(self)


def value_at(depth, x):
    return x.value if isinstance(x, Dual) and x.depth == depth else x


def slopes_at(depth, x):
    return x.slopes if isinstance(x, Dual) and x.depth == depth else {}


def plain(x):
    return plain(x.value) if isinstance(x, Dual) else x


def _differentiable(function, *partials):
    """`function` on duals, given its derivative by each operand."""

    def apply(*operands):
        depths = [x.depth for x in operands if isinstance(x, Dual)]
        if not depths:
            return function(*operands)
        next(clock)
        depth, slopes = max(depths), {}
        values = [value_at(depth, x) for x in operands]
        for x, partial in zip(operands, partials, strict=True):
            if own := slopes_at(depth, x):
                factor = partial(*values)
                for key, slope in own.items():
                    slopes[key] = slopes.get(key, 0.0) + factor * slope
        return Dual(depth, apply(*values), slopes)

    return apply


Dual.__add__ = Dual.__radd__ = _differentiable(operator.add, lambda x, y: 1.0, lambda x, y: 1.0)
Dual.__mul__ = Dual.__rmul__ = _differentiable(operator.mul, lambda x, y: y, lambda x, y: x)
reciprocal = _differentiable(lambda x: 1 / x, lambda x: -1 / (x * x))
sqrt = _differentiable(math.sqrt, lambda x: 0.5 / sqrt(x))


def is_less(x, y):
    """Rounding must not be what decides."""
    if abs(plain(x) - plain(y)) < 2e-5:
        raise Meaningless
    return plain(x) < plain(y)


Dual.__lt__, Dual.__gt__ = is_less, lambda x, y: is_less(y, x)


def maximum(x, y):
    return y if is_less(x, y) else x
