"""Differentiates launch-invariant doubles apart from the threads' work.

The derivative by a Python float would otherwise take each thread's cotangent back through the
float64 arithmetic that was done on it. But the slopes of that arithmetic are invariant too. So the
host works them out, and a thread only multiplies by them, in float32.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from wootz.dtypes import DType, float32, float64
from wootz.ir import derivatives, ops
from wootz.ir.analyses.invariance import Invariants, inputs_of
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Region, Value
from wootz.ir.rewriter import substitute
from wootz.ir.types import dtype_of
from wootz.passes.doubles.hoist import frontier, recompute


def linearise_invariants(function: Function, duals: Sequence[Value]) -> list[Value]:
    """`duals` are parameters. Gives the doubles among them that no thread uses as one.

    Ensures, in place: the derivatives by those pass through nothing but a conversion to float32.
    """
    if not (numbers := [dual for dual in duals if isinstance(dual.type, DType)]):
        return []
    b, wide, new = Builder(Region()), set[Value](), {}
    for value in frontier(function, Invariants(set(function.parameters))):
        ancestors = _ancestors(value)
        inputs = [x for x in numbers if x in ancestors]
        if value.type is float64:
            wide.update(inputs)
        elif value.type is float32 and value.made_by(ops.convert) == inputs:
            new[value] = b.convert(inputs[0], float32)
        elif inputs and dtype_of(value.type).is_float:
            new[value] = _linearised(b, value, inputs)
    substitute(function.body, new)
    function.body.ops[:0] = b.region.ops
    return [x for x in numbers if x.type is float64 and x not in wide]


def _ancestors(invariant: Value) -> set[Value]:
    """It, and all that its derivatives may come from."""
    found: set[Value] = set()
    pending = [invariant]
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += () if value.made_by(derivatives.detach) else inputs_of(value)
    return found


def _linearised(b: Builder, value: Value, inputs: Sequence[Value]) -> Value:
    """`value`, with a rule that has its slopes by `inputs` as constants."""
    formula = Region([Value(x.type) for x in inputs])
    with b.inside(formula):
        formula.results = recompute(b, [value], dict(zip(inputs, formula.arguments, strict=True)))
    point, types = [b(derivatives.detach, x) for x in inputs], [v.type for v in (value, *inputs)]
    result, *slopes = b.append(
        derivatives.jacobian, point, types, {"outputs": 1}, [formula]
    ).results

    rule = Region([Value(float32) for _ in range(3 * len(inputs))])
    captured, tangents = rule.arguments[len(inputs) : -len(inputs)], rule.arguments[-len(inputs) :]
    with b.inside(rule):
        terms = map(functools.partial(b, derivatives.chain), captured, tangents)
        rule.results = [functools.reduce(functools.partial(b, ops.add), terms)]
    operands = [result, *(b.convert(v, float32) for v in (*inputs, *slopes))]
    attributes = {"rule": rule, "inputs": len(inputs), "backward": False}
    return b.append(derivatives.custom, operands, [value.type], attributes).result
