"""Overrules the calculus: `stop_gradient`, and functions with derivatives of their own."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from wootz.dtypes import DType, float32, int64
from wootz.errors import CompileError
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.traces import (
    at_order,
    change_in,
    copy_of,
    outer_writes,
    require_shape,
)
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import matrices, views
from wootz.frontend.operations.overflow.pruning import prune_checks
from wootz.frontend.values import (
    Builtin,
    Complex,
    LazyArray,
    Object,
    View,
    describe,
    expect,
    is_number,
    number,
)
from wootz.ir import derivatives, ops
from wootz.ir.core import Constant, Function, Op, Region, Value, constant
from wootz.ir.types import Pointer, Space
from wootz.language import derivatives as language


def _are_known(values: Sequence[Value]) -> bool:
    return all(isinstance(value, Constant) for value in values)


def _detached(cx: Context, tree: Object) -> Object:
    def detach(leaf: Object) -> Object:
        if _are_known(values := trees.floats(cx, leaf)):
            return leaf
        return trees.refilled(
            cx, leaf, (cx.b(derivatives.stop_gradient, value) for value in values)
        )

    return trees.mapped(cx, detach, tree)


@implements(language.stop_gradient)
def _stop_gradient(cx: Context, x: Object) -> Object:
    def held(leaf: Object) -> Object:
        if not isinstance(leaf, View | LazyArray):
            return _detached(cx, leaf)
        if not cx.host:
            cx.fail("in a kernel, `wz.stop_gradient` takes no arrays", "apply it to what you load")
        return cx.host.elementwise(functools.partial(_detached, cx), leaf)

    return trees.mapped(cx, held, x)


@implements(language.with_rule)
def _with_rule(
    cx: Context, function: Object, rule: tuple[Object, ...], arguments: Object
) -> Object:
    if any(part is None for part in rule):
        cx.fail("this function has no rule yet", "give it one with `defjvp` or `defvjp`")
    if not cx.order:
        return cx.call(function, *expect(arguments, tuple))
    arguments, given = _with_copies(cx, arguments, _may_vary)
    point, held = trees.floats(cx, arguments), _held(cx, arguments, given)
    if cx.host:  # What it has yet to store is no write of the function's.
        cx.host.flush()
    start = len(cx.b.region.ops)
    result = cx.call(function, *expect(held, tuple))
    _require_no_writes(cx.b.region.ops[start:])
    if not cx.host and any(isinstance(leaf, View) for leaf in trees.leaves(cx, result)):
        cx.fail(
            "in a kernel, a function with a custom rule cannot return an array",
            "apply it to each element",
        )
    result, made = _with_copies(cx, result, lambda cx, array: True)
    outputs = [*trees.floats(cx, result), *[constant(float32, 0)] * bool(given or made)]
    if _are_known([*point, *outputs]) and not given:
        return result
    packed = [value for array in (*given, *made) for value in _packed(cx, array)]
    region = _traced(cx, rule, _Side(arguments, given), _Side(result, made))
    captured = [v for v in derivatives.free_values(region) if not isinstance(v, Constant)]
    region.arguments[len(point) + len(packed) : len(point) + len(packed)] = captured
    prune_checks(Function("rule", region))
    attributes = {"rule": region, "inputs": len(point), "backward": len(rule) == 2}
    attributes |= {"arrays": (len(given), len(made))} if packed else {}
    if isinstance(function, Builtin) and isinstance(expect(arguments, tuple)[0], Complex):
        attributes["function"] = function.name
    operands, types = [*outputs, *point, *packed, *captured], [value.type for value in outputs]
    found = cx.b.append(derivatives.custom, operands, types, attributes).results
    tied = {array: _tied_to(cx, found[-1], array) for array in made}
    return _replaced(cx, trees.refilled(cx, result, iter(found)), tied)


class _Side(NamedTuple):
    """A function's arguments or its result, and the arrays in that which have derivatives."""

    tree: Object
    arrays: list[View]


def _may_vary(cx: Context, array: View | LazyArray) -> bool:
    """One that is only read does not, and may be too large to copy for each call."""
    if isinstance(array, LazyArray) or array.pointer in cx.varying_arrays:
        return True
    is_made = array.pointer.op and array.pointer.op.kind in (ops.heap, ops.allocate, ops.table)
    return not (is_made or array.pointer in cx.parameters)


def _with_copies(cx: Context, tree: Object, is_wanted: Callable[..., bool]) -> _Side:
    """On the host, each array of real floats that `is_wanted` becomes one that nothing else has."""
    copies: list[View] = []

    def copied(leaf: Object) -> Object:
        if not (cx.host and isinstance(leaf, View | LazyArray)):
            return leaf
        if not (leaf.dtype.is_float and is_wanted(cx, leaf)):
            return leaf
        copies.append(copy_of(cx, leaf))
        return copies[-1]

    changed = trees.mapped(cx, copied, tree)
    return _Side(changed if copies else tree, copies)


def _replaced(cx: Context, tree: Object, new: Mapping[View, Object]) -> Object:
    return trees.mapped(cx, lambda x: new.get(x, x) if isinstance(x, View) else x, tree)


def _held(cx: Context, arguments: Object, arrays: list[View]) -> Object:
    constants = {array: _like(cx, array, _stop_gradient(cx, array)) for array in arrays}
    return _replaced(cx, _detached(cx, arguments), constants)


def _packed(cx: Context, array: View) -> derivatives.Packed:
    length = functools.reduce(functools.partial(cx.b, ops.mul), array.shape, views.ONE)
    return derivatives.Packed(array.pointer, array.offset, length)


def _tied_to(cx: Context, token: Value, array: View) -> View:
    """A copy of `array` that depends on `token`, so that what gives that is never left out."""

    def element(item: Object) -> Object:
        (value,) = trees.floats(cx, item)
        model = cx.b(ops.add, value, cx.b.convert(token, array.dtype))
        return number(cx.b(derivatives.graft, value, model), weak=False)

    assert cx.host
    return _like(cx, array, cx.host.elementwise(element, array))


def _like(cx: Context, array: View, elements: Object) -> View:
    assert cx.host
    return cx.host.full(array.shape, array.dtype, elements)


def _traced(cx: Context, rule: tuple[Object, ...], inputs: _Side, outputs: _Side) -> Region:
    """The rule as a region, which takes what `ir/derivatives.py` says but for its captures."""
    is_backward, arrays = len(rule) == 2, [*inputs.arrays, *outputs.arrays]
    source, target = (outputs, inputs) if is_backward else (inputs, outputs)
    point = [Value(v.type) for v in trees.floats(cx, inputs.tree)]
    linear = [Value(v.type) for v in trees.floats(cx, None, like=source.tree)]
    own = {array: _stand_in(array, array.dtype) for array in arrays}
    shadows = {array: _stand_in(array, array.dtype.computes_in) for array in arrays}
    region = Region(point)
    region.arguments += [v for a in own.values() for v in (a.pointer, a.offset, Value(int64))]
    region.arguments += [v for a in shadows.values() for v in (a.pointer, a.offset)]
    region.arguments += [*linear, *[Value(float32)] * bool(arrays and is_backward)]

    def add_to_shadow(leaf: Object, change: Object) -> None:
        if cx.host and isinstance(leaf, View) and leaf in shadows and change is not None:
            change = change if is_number(change) else cx.host.elementwise(lambda x: x, change)
            if not is_number(change):
                require_shape(cx, leaf, change)
            cx.host.assign(shadows[leaf], matrices.apply(cx, "add", shadows[leaf], change))

    # A rule usually calls its own function, and so itself. The falling order ends that recursion.
    afresh = dataclasses.replace(cx.frame, calls=(None,) * len(cx.frame.calls))
    mark = cx.state.mark()
    try:
        with (
            cx.b.inside(region),
            at_order(cx, cx.order - 1),
            cx.visiting(afresh),
            cx.in_modes(None),
        ):
            primals = _replaced(cx, trees.refilled(cx, inputs.tree, iter(point)), own)
            changes = trees.refilled(cx, source.tree, iter(linear), change_in(shadows))
            if is_backward:
                saved = _second(cx, cx.call(rule[0], *expect(primals, tuple)), "what it saves")
                found = cx.call(rule[1], saved, changes)
            else:
                found = _second(cx, cx.call(rule[0], primals, changes), "its tangent")
            _require_no_writes(region.ops)
            region.results = trees.floats(cx, found, like=target.tree)
            trees.mapped(cx, add_to_shadow, target.tree, found)
    except Unreachable:  # The rule raises, which must not stop the function itself.
        region.results = trees.floats(cx, None, like=target.tree)
    region.results += [constant(float32, 0)] * bool(arrays and not is_backward)
    cx.state.undo(mark)
    return region


def _stand_in(array: View, dtype: DType) -> View:
    return View(
        dtype, Value(Pointer(Space.DEVICE, dtype)), Value(int64), array.shape, array.strides
    )


def _second(cx: Context, pair: Object, what: str) -> Object:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        cx.fail(f"the rule must return the function's result and {what}, not {describe(pair)}")
    return pair[1]


def _require_no_writes(operations: list[Op]) -> None:
    for op in outer_writes(operations):
        raise CompileError(
            "a function with a custom rule, and that rule, can write only their own arrays",
            op.span,
            hint="return the value, and store it afterwards",
        )
