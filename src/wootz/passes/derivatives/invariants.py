"""Differentiates launch-invariant doubles apart from the threads' work.

The derivative by a Python float would otherwise take each thread's cotangent back through the
float64 arithmetic that was done on it. But the partials of that arithmetic are invariant too. So
the host works them out, and a thread only multiplies by them, in float32.

A partial may be infinite, as that of `sqrt(t)` is at 0, and the threads' work flat there. So that
`roots` can settle this, such a value also gets a root of its own, which is zero at just that point.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

from wootz.dtypes import DType, bool_, float32, float64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.invariance import Invariants, inputs_of
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant
from wootz.ir.rewriter import substitute
from wootz.ir.types import dtype_of
from wootz.passes.derivatives import roots
from wootz.passes.derivatives.terms import Term
from wootz.passes.doubles.hoist import frontier, recompute


def linearise_invariants(function: Function, duals: Sequence[Value]) -> list[Value]:
    """`duals` are parameters. Gives the doubles among them that no thread uses as one.

    Ensures, in place: the derivatives by those pass through nothing but a conversion to float32.
    """
    if not (numbers := [dual for dual in duals if isinstance(dual.type, DType)]):
        return []
    b, wide, new = Builder(Region()), set[Value](), dict[Value, Value]()
    sources, curved, tests = {x: frozenset([x]) for x in numbers}, [], []
    for value in frontier(function, Invariants(set(function.parameters))):
        own = _sources_of(value, sources)
        if value.type is float64:
            wide |= own
        elif value.type is float32 and value.made_by(ops.convert) == [*own]:
            new[value] = b.convert(next(iter(own)), float32)
        elif own and dtype_of(value.type).is_float:
            curved.append(value)
        elif own and value.type is bool_:
            tests.append(value)
    inputs = [x for x in numbers if any(x in sources[value] for value in curved)]
    for value, (result, *row) in zip(curved, _with_slopes(b, curved, tests, inputs), strict=True):
        partials = {
            x: partial for x, partial in zip(inputs, row, strict=True) if x in sources[value]
        }
        new[value] = _linear(b, result, partials)
        if steep := _steep_in(value, sources):
            is_square = len(steep) == 1 and roots.is_square_root(steep[0])
            squares = _square_slopes(b, value, tests, [*partials]) if is_square else None
            new[value] = _with_root(b, new[value], partials, squares)
    substitute(function.body, new)
    function.body.ops[:0] = b.region.ops
    return [x for x in numbers if x.type is float64 and x not in wide]


def _sources_of(invariant: Value, known: dict[Value, frozenset[Value]]) -> frozenset[Value]:
    """The duals by which it may have a derivative."""
    pending = [invariant]
    while invariant not in known:
        inputs = () if pending[-1].made_by(derivatives.stop_gradient) else inputs_of(pending[-1])
        if missing := [value for value in inputs if value not in known]:
            pending += missing
        else:
            known[pending.pop()] = frozenset().union(*(known[value] for value in inputs))
    return known[invariant]


def _steep_in(invariant: Value, sources: Mapping[Value, frozenset[Value]]) -> list[Op]:
    """The roots and logarithms through which it has a derivative."""
    found, pending = {invariant}, [invariant]
    while pending:
        inputs = {value for value in inputs_of(pending.pop()) if sources.get(value)} - found
        found |= inputs
        pending += inputs
    return [value.op for value in found if value.op and roots.may_be_steep(value.op)]


def _square_slopes(
    b: Builder, value: Value, tests: Sequence[Value], inputs: Sequence[Value]
) -> list[Value]:
    """The partials of the square of the change in `value`, which a square root leaves finite."""
    apart = Builder(Region())
    change = apart(ops.sub, value, apart(derivatives.stop_gradient, value))
    return _with_slopes(b, [apart(ops.mul, change, change)], tests, inputs)[0][1:]


def _with_root(
    b: Builder, value: Value, partials: Mapping[Value, Value], squares: Sequence[Value] | None
) -> Value:
    """`value`, which where a partial is infinite also moves as a root does: as the square root of
    what has the partials `squares`, or else as a cube root, which stands for any other.
    """
    slopes = [Term(b, partial) for partial in partials.values()]
    infinite = [slope.apply(ops.abs_).equals(math.inf) for slope in slopes]
    inner = (
        [Term(b, v) for v in squares] if squares else [s.at_most(1).at_least(-1) for s in slopes]
    )
    inner = [v.where(is_infinite, v, 0) for v, is_infinite in zip(inner, infinite, strict=True)]
    is_steep = functools.reduce(functools.partial(b, ops.or_), (test.value for test in infinite))
    start = b(ops.select, is_steep, constant(float32, 0), 1)
    radicand = _linear(b, start, {x: v.value for x, v in zip(partials, inner, strict=True)})
    is_rising = b.all(b(ops.not_, (s * v < 0).value) for s, v in zip(slopes, inner, strict=True))
    root = b(ops.sqrt if squares else ops.cbrt, radicand)
    signed = b(ops.select, is_rising, root, b(ops.neg, root))
    return b(derivatives.graft, value, b(ops.add, b.convert(value, float32), signed))


def _with_slopes(
    b: Builder, values: Sequence[Value], tests: Sequence[Value], inputs: Sequence[Value]
) -> list[list[Value]]:
    """Each of `values` and then its partials by `inputs`, all as constants.

    At a tie, they take the side that the threads' `tests` do.
    """
    if not values:
        return []
    formula = Region([Value(x.type) for x in inputs])
    with b.inside(formula):
        formula.results = recompute(
            b, [*values, *tests], dict(zip(inputs, formula.arguments, strict=True))
        )
    point, count = [b(derivatives.stop_gradient, x) for x in inputs], len(values)
    types = [value.type for value in (*values, *tests, *[*inputs] * count)]
    found = iter(
        b.append(derivatives.jacobian, point, types, {"outputs": count}, [formula]).results
    )
    results = [next(found) for _ in formula.results][:count]
    return [[result, *(next(found) for _ in inputs)] for result in results]


def _linear(b: Builder, value: Value, partials: Mapping[Value, Value]) -> Value:
    """`value`, with a rule that gives it these partials by these inputs."""
    count = len(partials)
    rule = Region([Value(float32) for _ in range(3 * count)])
    with b.inside(rule):
        factors = rule.arguments[count:-count], rule.arguments[-count:]
        terms = map(functools.partial(b, derivatives.chain), *factors)
        rule.results = [functools.reduce(functools.partial(b, ops.add), terms)]
    operands = [value, *(b.convert(v, float32) for v in (*partials, *partials.values()))]
    attributes = {"rule": rule, "inputs": count, "backward": False}
    return b.append(derivatives.custom, operands, [value.type], attributes).result
