"""Overrules the calculus: `stop_gradient`, and functions with derivatives of their own."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from wootz.errors import CompileError
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.traces import at_order, outer_writes
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.overflow.pruning import prune_checks
from wootz.frontend.values import Formula, Object, View, describe
from wootz.ir import derivatives
from wootz.ir.core import Constant, Function, Op, Region, Value
from wootz.language import derivatives as language


def _are_known(values: Sequence[Value]) -> bool:
    return all(isinstance(value, Constant) for value in values)


def _detached(cx: Context, tree: Object) -> Object:
    def detach(leaf: Object) -> Object:
        if _are_known(values := trees.floats(cx, leaf)):
            return leaf
        return trees.refilled(cx, leaf, (cx.b(derivatives.detach, value) for value in values))

    return trees.mapped(cx, detach, tree)


@implements(language.stop_gradient)
def _stop_gradient(cx: Context, x: Object) -> Object:
    def held(leaf: Object) -> Object:
        if not isinstance(leaf, View | Formula):
            return _detached(cx, leaf)
        if not cx.host:
            cx.fail("in a kernel, `wz.stop_gradient` takes no arrays", "apply it to what you load")
        return cx.host.elementwise(functools.partial(_detached, cx), leaf)

    return trees.mapped(cx, held, x)


@implements(language.with_rule)
def _with_rule(cx: Context, function: Object, rule: Object, arguments: Object) -> Object:
    if any(part is None for part in rule):
        cx.fail("this function has no rule yet", "give it one with `defjvp` or `defvjp`")
    if not cx.order:
        return cx.call(function, *arguments)
    point, start = trees.floats(cx, arguments), len(cx.b.region.ops)
    result = cx.call(function, *_detached(cx, arguments))
    _require_no_writes(cx.b.region.ops[start:])
    if any(isinstance(leaf, View | Formula) for leaf in trees.leaves(cx, result)):
        cx.fail("a function with a custom rule cannot return an array", "apply it to each element")
    outputs = trees.floats(cx, result)
    if _are_known([*point, *outputs]):
        return result
    region = _traced(cx, rule, arguments, result)
    _require_no_writes(region.ops)
    captured = [v for v in derivatives.free_values(region) if not isinstance(v, Constant)]
    region.arguments[len(point) : len(point)] = captured
    prune_checks(Function("rule", region))
    attributes = {"rule": region, "inputs": len(point), "backward": len(rule) == 2}
    types = [value.type for value in outputs]
    op = cx.b.append(derivatives.custom, [*outputs, *point, *captured], types, attributes)
    return trees.refilled(cx, result, iter(op.results))


def _traced(cx: Context, rule: Object, arguments: Object, result: Object) -> Region:
    """The rule as a region that takes the function's inputs, and then what it is linear in."""
    source, target = (result, arguments) if len(rule) == 2 else (arguments, result)
    inputs = [Value(v.type) for v in trees.floats(cx, arguments)]
    linear = [Value(v.type) for v in trees.floats(cx, None, like=source)]
    region, mark = Region([*inputs, *linear]), cx.state.mark()
    # A rule usually calls its own function, and so itself. The falling order ends that recursion.
    afresh = dataclasses.replace(cx.frame, calls=(None,) * len(cx.frame.calls))
    try:
        with cx.b.inside(region), at_order(cx, cx.order - 1), cx.visiting(afresh):
            primals = trees.refilled(cx, arguments, iter(inputs))
            changes = trees.refilled(cx, source, iter(linear), trees.no_derivative)
            if len(rule) == 2:
                saved = _second(cx, cx.call(rule[0], *primals), "what it saves")
                found = cx.call(rule[1], saved, changes)
            else:
                found = _second(cx, cx.call(rule[0], primals, changes), "its tangent")
            region.results = trees.floats(cx, found, like=target)
    except Unreachable:  # The rule raises, which must not stop the function itself.
        region.results = trees.floats(cx, None, like=target)
    cx.state.undo(mark)
    return region


def _second(cx: Context, pair: Object, what: str) -> Object:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        cx.fail(f"the rule must return the function's result and {what}, not {describe(pair)}")
    return pair[1]


def _require_no_writes(operations: list[Op]) -> None:
    for op in outer_writes(operations):
        raise CompileError(
            "a function with a custom rule, and that rule, can write only their own arrays",
            op.span,
            mend="return the value, and store it afterwards",
        )
