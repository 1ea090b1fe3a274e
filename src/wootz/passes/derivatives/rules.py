"""The JVP rules: the partial derivatives of each operation on one thread's numbers.

Every value is a scalar, so each partial derivative is a number, and multiplying by a number is its
own transpose. One table therefore serves both modes.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import NoReturn, TypeAlias

from wootz.errors import CompileError
from wootz.ir import derivatives, ops
from wootz.ir.builder import Builder
from wootz.ir.core import Op, OpKind, Value, constant, literal
from wootz.ir.derivatives import widened
from wootz.ir.types import dtype_of, like
from wootz.passes.derivatives.terms import Operand, Term

Partial: TypeAlias = Callable[..., Operand]
"""Takes the result and then the operands."""

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _share(wins: Term, a: Term, b: Term) -> Term:
    """The part of a minimum or maximum that is `a`'s. As in JAX, a tie is split evenly."""
    return a.where(wins, 1, a.where(a.equals(b), 0.5, 0))


def _over_square(top: Term, a: Term, b: Term) -> Term:
    """top / (a² + b²), without overflow."""
    length = a.apply(ops.hypot, b)
    return top / length / length


def _quotient(y: Term, a: Term, b: Term) -> Term:
    """How many times `b` was taken from `a` to leave the remainder `y`."""
    return ((a - y) / b).apply(ops.rint)


def _sign(x: Term) -> Term:
    return x.like(1).apply(ops.copysign, x)


def _sech_squared(x: Term) -> Term:
    """Unlike 1 - tanh², this keeps its precision where tanh is nearly 1."""
    small = (-2 * x.where(x < 0, -x, x)).apply(ops.exp)
    return 4 * small / ((1 + small) * (1 + small))


def _digamma(x: Term) -> Term:
    """By reflection to x > 0, ten steps of the recurrence, and Stirling's series."""
    is_reflected = x < 0
    start = x.where(is_reflected, 1 - x, x)
    far, series = start + 10, x.like(0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (far * far)
    steps = functools.reduce(operator.add, (1 / (start + k) for k in range(10)))
    value = far.apply(ops.log) - 0.5 / far - series - steps
    cotangent = 1 / (math.pi * (x - x.apply(ops.rint))).apply(ops.tan)
    return x.where(is_reflected, value - math.pi * cotangent, value)


def _one(*_: Term) -> float:
    return 1


_PRODUCT: tuple[Partial, ...] = (lambda y, a, b, *_: b, lambda y, a, b, *_: a)
_REMAINDER: tuple[Partial, ...] = (_one, lambda y, a, b: -_quotient(y, a, b))

PARTIALS: dict[OpKind, tuple[Partial, ...]] = {
    ops.add: (_one, _one),
    ops.sub: (_one, lambda y, a, b: -1),
    ops.neg: (lambda y, x: -1,),
    ops.mul: _PRODUCT,
    derivatives.chain: _PRODUCT,
    ops.fma: (*_PRODUCT, _one),
    ops.div: (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    ops.mod: _REMAINDER,
    ops.fmod: _REMAINDER,
    ops.remainder: _REMAINDER,
    ops.abs_: (lambda y, x: x.where(x.equals(0), 0, _sign(x)),),
    ops.copysign: (lambda y, a, b: _sign(a) * _sign(b),),
    ops.nextafter: (_one,),
    ops.minimum: (lambda y, a, b: _share(a < b, a, b), lambda y, a, b: _share(b < a, a, b)),
    ops.maximum: (lambda y, a, b: _share(a > b, a, b), lambda y, a, b: _share(b > a, a, b)),
    ops.sqrt: (lambda y, x: 0.5 / y,),
    ops.rsqrt: (lambda y, x: -0.5 * y / x,),
    ops.cbrt: (lambda y, x: 1 / (3 * y * y),),
    ops.hypot: (
        lambda y, a, b: a.apply(derivatives.chain, 1 / y),
        lambda y, a, b: b.apply(derivatives.chain, 1 / y),
    ),
    ops.pow_: (
        lambda y, a, b: b.apply(derivatives.chain, a.apply(ops.pow_, b - 1)),
        lambda y, a, b: y.apply(derivatives.chain, a.apply(ops.log)),
    ),
    ops.exp: (lambda y, x: y,),
    ops.exp2: (lambda y, x: _LN2 * y,),
    ops.expm1: (lambda y, x: x.apply(ops.exp),),
    ops.log: (lambda y, x: 1 / x,),
    ops.log2: (lambda y, x: 1 / _LN2 / x,),
    ops.log10: (lambda y, x: 1 / _LN10 / x,),
    ops.log1p: (lambda y, x: 1 / (1 + x),),
    ops.logaddexp: (
        lambda y, a, b: (-(b - a).apply(ops.logaddexp, 0)).apply(ops.exp),
        lambda y, a, b: (-(a - b).apply(ops.logaddexp, 0)).apply(ops.exp),
    ),
    ops.sin: (lambda y, x: x.apply(ops.cos),),
    ops.cos: (lambda y, x: -x.apply(ops.sin),),
    ops.tan: (lambda y, x: 1 + y * y,),
    ops.asin: (lambda y, x: ((1 - x) * (1 + x)).apply(ops.rsqrt),),
    ops.acos: (lambda y, x: -((1 - x) * (1 + x)).apply(ops.rsqrt),),
    ops.atan: (lambda y, x: 1 / (1 + x * x),),
    ops.atan2: (lambda y, a, b: _over_square(b, a, b), lambda y, a, b: _over_square(-a, a, b)),
    ops.sinh: (lambda y, x: x.apply(ops.cosh),),
    ops.cosh: (lambda y, x: x.apply(ops.sinh),),
    ops.tanh: (lambda y, x: _sech_squared(x),),
    ops.asinh: (lambda y, x: 1 / x.apply(ops.hypot, 1),),
    ops.acosh: (lambda y, x: (x - 1).apply(ops.rsqrt) * (x + 1).apply(ops.rsqrt),),
    ops.atanh: (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    ops.erf: (lambda y, x: _ERF * (-x * x).apply(ops.exp),),
    ops.erfc: (lambda y, x: -_ERF * (-x * x).apply(ops.exp),),
    ops.gamma: (lambda y, x: y * _digamma(x),),
    ops.lgamma: (lambda y, x: _digamma(x),),
}
"""By each operand in turn. The result does not change smoothly with those that are left out."""

STEPS = (ops.floor, ops.ceil, ops.trunc, ops.rint, ops.floordiv, derivatives.stop_gradient)
"""Operations whose derivative is zero."""

LOCAL = (*PARTIALS, ops.select, ops.convert, ops.reduce, derivatives.graft)
"""What `along` knows."""


def along(b: Builder, op: Op, values: list[Value], position: int, change: Value) -> Value:
    """`change` times the derivative of `op` by the operand at `position`, in the type of `change`.

    `values` are the operation's result and operands.
    """
    if op.kind in (ops.convert, derivatives.graft):
        return change
    if op.kind is ops.select:
        chosen = b(ops.select, values[1], *((change, 0) if position == 1 else (0, change)))
        if not is_extreme(op):
            return chosen
        return b(ops.select, b(ops.eq, *values[2:]), b(ops.mul, change, 0.5), chosen)
    result, *operands = (Term(b, widened(b, value)) for value in values)
    if op.kind in PARTIALS and result.value is not values[0]:
        result = operands[0].apply(op.kind, *operands[1:])  # As it was before it was rounded.
    if op.kind is ops.reduce:
        partial = _of_reduction(op.attributes["operator"], result, operands, position)
    else:
        partial = PARTIALS[op.kind][position](result, *operands)
    return times(b, change, result.like(partial).value)


def is_extreme(op: Op) -> bool:
    """Whether `op` is the choice that Python's `min` or `max` makes, which splits a tie too."""
    return "extreme" in op.attributes


def _of_reduction(name: str, result: Term, items: list[Term], position: int) -> Operand:
    if name == "add":
        return 1
    if name == "mul":
        others = items[:position] + items[position + 1 :]
        return functools.reduce(operator.mul, others, result.like(1))
    hits = [item.where(item.equals(result), 1, 0) for item in items]
    return hits[position] / functools.reduce(operator.add, hits)


def times(b: Builder, x: Value, y: Value) -> Value:
    """`chain`, or something cheaper where a factor is known."""
    for known, other in ((x, y), (y, x)):
        factor = literal(known)
        if factor == 0:
            return known
        if factor is not None and math.isfinite(factor):
            return b(ops.neg, other) if factor == -1 else b(ops.mul, other, known)
    return b(derivatives.chain, x, y)


def total(b: Builder, terms: Iterable[Value], value: Value) -> Value:
    """The sum of `terms`, as a derivative of `value`."""
    nothing = zero(value)
    kept = [b.convert(term, dtype_of(nothing.type)) for term in terms if literal(term) != 0]
    return functools.reduce(functools.partial(b, ops.add), kept) if kept else nothing


def zero(value: Value) -> Value:
    """The derivative of a `value` that does not change."""
    return constant(like(value.type, dtype_of(value.type).computes_in), 0)


def refuse(op: Op) -> NoReturn:
    """Say why `op` has no derivative."""
    name = op.attributes.get("operator")
    if op.kind is ops.bitcast:
        what, hint = "a float that is rebuilt from its bits", "give it a rule with `wz.custom_jvp`"
    elif op.kind is ops.atomic and name == "add":
        what, hint = "the old value that an atomic gives", "read the total in a later launch"
    elif op.kind is ops.atomic:
        what, hint = f"an atomic `{name}`", "of the atomics, only `add` and `sub` have derivatives"
    elif op.kind is ops.fence:
        what = "backwards what groups hand to each other behind a fence"
        hint = "split it into two launches"
    elif op.kind is derivatives.custom:
        what = "a function with a custom rule by a value that it captures, or in a kernel loads"
        hint = "pass that value itself as an argument"
    else:
        what = f"`{op.kind}`"
        hint = "use `wz.stop_gradient`, or give it a rule with `wz.custom_jvp`"
    raise CompileError(f"cannot differentiate {what}", op.span, hint=hint)
