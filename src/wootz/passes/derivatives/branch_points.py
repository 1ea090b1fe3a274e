"""Shows `roots` the branch points of complex functions, and the points at which they are flat.

These functions have rules of their own, into which no analysis looks. So each result is given the
derivative of a real expression that adds nothing elsewhere: a root that is zero at just the branch
point, or a trace of slope where the function has none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from wootz.ir import derivatives, ops
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Region, Value, literal
from wootz.ir.derivatives import widened
from wootz.ir.rewriter import substitute
from wootz.passes.derivatives.activity import Flow
from wootz.passes.derivatives.expressions import own_operations
from wootz.passes.derivatives.roots import lost_roots, trace_for
from wootz.passes.derivatives.terms import Term


def _at_zero(x: Term, y: Term, *_: Term) -> Term:
    return x.equals(0) & y.equals(0)


def _at_one(x: Term, y: Term) -> Term:
    return x.apply(ops.abs_).equals(1) & y.equals(0)


_IS_STEEP: dict[str, Callable[..., Term]] = {
    **dict.fromkeys(("sqrt", "log", "log2", "log10"), _at_zero),
    **dict.fromkeys(("arcsin", "arccos", "arccosh"), _at_one),
    "arcsinh": lambda x, y: _at_one(y, x),
    "log1p": lambda x, y: _at_zero(x + 1, y),
    "power": lambda x, y, p, *_: _at_zero(x, y) & (p > 0) & (p < 1),
}
"""By NumPy's name, from the parts of the operands."""
_IS_FLAT: dict[str, Callable[..., Term]] = {
    **dict.fromkeys(("power", "cos", "cosh"), _at_zero),
    **dict.fromkeys(("exp", "exp2", "expm1"), lambda x, y: x.equals(-math.inf)),
}


def expose_branch_points(body: Region, inputs: Collection[Value]) -> None:
    """Ensures, in place: what the module says, of all that varies with `inputs`."""
    if steep := [op for op in own_operations(body) if _may_be_steep(op)]:
        varying = Flow(body, {}).after(inputs)
        _amend(body, {op for op in steep if not varying.isdisjoint(_base(op))}, _root)
    if flat := [op for op in own_operations(body) if op.attributes.get("function") in _IS_FLAT]:
        tainted = Flow(body, {}).after(lost_roots(body, inputs))
        _amend(body, {op for op in flat if not tainted.isdisjoint(_base(op))}, _trace)


def _given(op: Op) -> list[Value]:
    return op.operands[len(op.results) :][: op.attributes["inputs"]]


def _base(op: Op) -> list[Value]:
    return _given(op)[:2]


def _may_be_steep(op: Op) -> bool:
    if (name := op.attributes.get("function")) != "power":
        return name in _IS_STEEP
    exponent = _given(op)[2:3]  # One that is an integer is not among the inputs.
    return any(0 < (literal(p) or 0.5) < 1 for p in exponent)


def _root(op: Op, x: Term, y: Term, *others: Term) -> Term:
    offset = (x + y) - (x + y).apply(derivatives.stop_gradient)
    return x.where(_IS_STEEP[op.attributes["function"]](x, y, *others), offset, 1).apply(ops.cbrt)


def _trace(op: Op, x: Term, y: Term, *_: Term) -> Term:
    is_flat = _IS_FLAT[op.attributes["function"]](x, y)
    return x.where(is_flat, trace_for([x.value]), 0).apply(derivatives.chain, x + y)


def _amend(body: Region, calls: Collection[Op], addition: Callable[..., Term]) -> None:
    """Give the results of `calls` the derivative of an `addition`, besides their own."""
    new: dict[Value, Value] = {}
    for region in dict.fromkeys(body.nested()):
        operations, region.ops, b = region.ops, [], Builder(region)
        for op in operations:
            if op not in calls:
                region.ops.append(op)
                continue
            b.span = op.span
            types = [result.type for result in op.results]
            results = b.append(op.kind, op.operands, types, op.attributes).results
            added = addition(op, *(Term(b, widened(b, value)) for value in _given(op)))
            for old, result in zip(op.results, results, strict=True):
                model = Term(b, widened(b, result)) + added
                new[old] = b(derivatives.graft, result, model.value)
    substitute(body, new)
