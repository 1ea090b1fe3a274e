"""Python's operators, on every kind of value."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import operator
from collections.abc import Hashable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from wootz.dtypes import DType, bool_
from wootz.frontend import constants
from wootz.frontend.context import Context
from wootz.frontend.operations import containers, control, matrices, numbers, objects, text, views
from wootz.frontend.values import (
    Builtin,
    Instance,
    Items,
    LazyArray,
    Matrix,
    Object,
    Range,
    Scalar,
    Text,
    TileValue,
    View,
    describe,
    expect,
    is_list,
    is_number,
    is_static,
    number,
)
from wootz.ir import ops
from wootz.ir.core import Value, constant
from wootz.language import iterables
from wootz.numpy import elements, products


class Operator(NamedTuple):
    """`method` is the stem of the special method, and `reflected` that of the other operand's."""

    symbol: str
    method: str
    ufunc: str
    reflected: str = ""


OPERATORS: dict[type, Operator] = {
    ast.Add: Operator("+", "add", "add"),
    ast.Sub: Operator("-", "sub", "subtract"),
    ast.Mult: Operator("*", "mul", "multiply"),
    ast.Div: Operator("/", "truediv", "divide"),
    ast.FloorDiv: Operator("//", "floordiv", "floor_divide"),
    ast.Mod: Operator("%", "mod", "remainder"),
    ast.Pow: Operator("**", "pow", "power"),
    ast.MatMult: Operator("@", "matmul", "matmul"),
    ast.LShift: Operator("<<", "lshift", "left_shift"),
    ast.RShift: Operator(">>", "rshift", "right_shift"),
    ast.BitAnd: Operator("&", "and", "bitwise_and"),
    ast.BitOr: Operator("|", "or", "bitwise_or"),
    ast.BitXor: Operator("^", "xor", "bitwise_xor"),
    ast.Eq: Operator("==", "eq", "equal", "eq"),
    ast.NotEq: Operator("!=", "ne", "not_equal", "ne"),
    ast.Lt: Operator("<", "lt", "less", "gt"),
    ast.LtE: Operator("<=", "le", "less_equal", "ge"),
    ast.Gt: Operator(">", "gt", "greater", "lt"),
    ast.GtE: Operator(">=", "ge", "greater_equal", "le"),
    ast.USub: Operator("-", "neg", "negative"),
    ast.UAdd: Operator("+", "pos", "positive"),
    ast.Invert: Operator("~", "invert", "invert"),
}


def truth(cx: Context, value: Object) -> Value:
    """What `bool(value)` is."""
    if is_number(value := views.as_operand(cx, value)):
        return numbers.nonzero(cx, value)
    for name in ("__bool__", "__len__"):
        if method := objects.special_method(cx, value, name):
            return truth(cx, cx.call(method))
    if isinstance(value, TileValue):
        cx.fail(f"{describe(value)} is neither true nor false", "use `wz.where` or `wz.any`")
    if isinstance(value, View | LazyArray | Matrix | np.ndarray):
        cx.fail(
            f"{describe(value)} is neither true nor false", "use `wz.any`, `wz.all` or an index"
        )
    if isinstance(value, Range) or is_list(value):
        return truth(cx, containers.sequence(cx, value).length)
    if isinstance(value, Text) or (hasattr(value, "__len__") and not _is_guarded(value)):
        cx.fail(f"a kernel cannot tell whether {describe(value)} is empty")
    return constant(bool_, bool(value))


def _is_guarded(value: Object) -> bool:
    """Whether the host cannot change `value` unnoticed."""
    return isinstance(value, Hashable | dict | set)


def negation(cx: Context, value: Object) -> Object:
    return number(cx.b(ops.not_, truth(cx, value)), weak=True)


def unary(cx: Context, op: Operator, operand: Object) -> Object:
    if method := objects.special_method(cx, operand, f"__{op.method}__"):
        return cx.call(method)
    if not _is_numeric(cx, operand := views.as_operand(cx, operand)):
        cx.fail(f"`{op.symbol}` is not defined for {describe(operand)}", _hint(operand))
    return matrices.apply(cx, op.ufunc, operand)


def binary(cx: Context, op: Operator, a: Object, b: Object) -> Object:
    a, b = views.as_operand(cx, a), views.as_operand(cx, b)
    matrices.require_room(cx, a, b)
    a, b = _read_beside(cx, a, b), _read_beside(cx, b, a)
    if not (_is_numeric(cx, a) and _is_numeric(cx, b)):
        tries = [(a, op.method, b), (b, op.reflected or f"r{op.method}", a)]
        for receiver, name, other in tries:
            if (result := _special(cx, receiver, name, other)) is not NotImplemented:
                return result
        is_product = op.symbol == "@" and hasattr(a, "shape") and hasattr(b, "shape")
        pairs = ((a, b), (b, a))
        spreads = any(_is_array(cx, v) and _is_sequence(w) for v, w in pairs)
        if not (is_product or spreads):
            return _on_others(cx, op, a, b)
    return (
        cx.call(products.matmul, a, b) if op.symbol == "@" else matrices.apply(cx, op.ufunc, a, b)
    )


def _special(cx: Context, receiver: Object, name: str, other: Object) -> Object:
    method = objects.special_method(cx, receiver, f"__{name}__")
    return cx.call(method, other) if method else NotImplemented


def augmented(cx: Context, op: Operator, a: Object, b: Object) -> Object:
    if (result := _special(cx, a, f"i{op.method}", b)) is not NotImplemented:
        return result
    if isinstance(a, View) and not a.shape:
        views.store(cx, a, binary(cx, op, a, b))
        return a
    if is_list(a):
        cx.fail("a container cannot grow or shrink in a kernel", "use `wz.local_array`")
    if (host := cx.host_for(a := cx.in_memory(a))) and isinstance(a, View):
        result = binary(cx, op, a, b)
        dtype = expect(objects.attribute(cx, result, "dtype"), DType)
        if not elements.is_castable(dtype, a.dtype):
            cx.fail(
                f"`{op.symbol}=` would put {dtype} in {describe(a)}", "assign to `[:]` to convert"
            )
        if cx.is_in_batch:
            host.update(a, functools.partial(binary, cx, op), b)
        else:
            host.assign(a, result)
        return a
    if isinstance(a, View) and views.is_writable(a):
        if is_number(b):
            combine = Builtin(op.symbol, lambda cx, item: binary(cx, op, item, b))
            cx.call(iterables.update_each, combine, a)
        else:
            views.store(cx, a, binary(cx, op, a, b))
        return a
    return binary(cx, op, a, b)


def compare(cx: Context, node: ast.cmpop, a: Object, b: Object) -> Object:
    if isinstance(node, ast.Is | ast.IsNot):
        return _is(cx, a, b) == isinstance(node, ast.Is)
    if isinstance(node, ast.In | ast.NotIn):
        found = _contains(cx, b, a)
        return found if isinstance(node, ast.In) else negation(cx, found)
    return binary(cx, OPERATORS[type(node)], a, b)


def _is_numeric(cx: Context, value: Object) -> bool:
    is_value = is_number(value) or isinstance(value, Matrix | TileValue | np.ndarray)
    return is_value or bool(cx.host_for(value) or matrices.fixed_shape(value))


def _is_array(cx: Context, value: Object) -> bool:
    return matrices.is_matrix(value) or isinstance(value, TileValue) or bool(cx.host_for(value))


def _read_beside(cx: Context, operand: Object, other: Object) -> Object:
    """`operand`, or if it is a view of unknown size beside a vector, a vector of that length."""
    if _is_numeric(cx, operand) or not isinstance(operand, View):
        return operand
    shape = other.shape if matrices.is_matrix(other) else matrices.fixed_shape(other)
    if not (shape and len(shape) == len(operand.shape) == 1):
        return operand
    message = f"a vector of {shape[0]} cannot be combined with an array of {{}}"
    cx.check(cx.b(ops.eq, operand.shape[0], shape[0]), ValueError, message, operand.shape[0])
    return views.load_matrix(cx, operand, shape)


def _is_sequence(value: Object) -> bool:
    return isinstance(value, tuple) or is_list(value)


def _hint(*operands: Object) -> str | None:
    if {type(operand) for operand in operands} == {TileValue, View}:
        return "read the array with `wz.tile.load`"
    if any(isinstance(operand, View) for operand in operands):
        return "index the array, or read a few elements with `wz.load`"
    if any(isinstance(operand, Text) for operand in operands):
        return "such a string can only be printed or raised; work with its numbers"
    return None


def _on_others(cx: Context, op: Operator, a: Object, b: Object) -> Object:
    if op.symbol == "%" and isinstance(a, str):
        return text.computed(cx, operator.mod, a, b)
    if op.symbol == "+" and isinstance(a, str | Text) and isinstance(b, str | Text):
        return text.concatenate(cx, [a, b])
    if op.symbol == "*" and _is_sequence(b):
        a, b = b, a
    alike = _is_sequence(a) and _is_sequence(b) and isinstance(a, tuple) == isinstance(b, tuple)
    if (op.symbol == "+" and alike) or (op.symbol == "*" and _is_sequence(a)):
        items = containers.listed(cx, a)
        if op.symbol == "+":
            items += containers.listed(cx, b)
        else:
            count = len(items) * max(cx.static_int(b, "the number of repeats"), 0)
            items = containers.listed(cx, Items(count, lambda k: items[k % len(items)]))
        return tuple(items) if isinstance(a, tuple) else containers.new_list(items)
    if op.symbol == "!=" and (alike or objects.class_of(a)):
        return negation(cx, binary(cx, OPERATORS[ast.Eq], a, b))
    if op.reflected and alike:
        return _in_order(cx, op, containers.listed(cx, a), containers.listed(cx, b))
    if op.reflected and _compare_by_fields(op, a, b):
        compared = [
            field.name for field in dataclasses.fields(expect(a, Instance).cls) if field.compare
        ]
        fields = (
            [objects.field(cx, expect(v, Instance), name) for name in compared] for v in (a, b)
        )
        return _in_order(cx, op, *fields)
    for string, times in (a, b), (b, a):
        if op.symbol == "*" and isinstance(string, str | bytes) and isinstance(times, Integral):
            constants.require_characters(cx, len(string) * int(times))
    if all(is_static(v) and _is_guarded(v) for v in (a, b)):
        with contextlib.suppress(TypeError, ValueError, ArithmeticError):
            return cx.captures.adopt(getattr(operator, f"__{op.method}__")(a, b))
    elif op.symbol in ("==", "!=") and (_is_unlike(a, b) or _is_unlike(b, a)):
        return op.symbol == "!="
    cx.fail(f"`{op.symbol}` is not defined for {describe(a)} and {describe(b)}", _hint(a, b))


def _is_unlike(a: Object, b: Object) -> bool:
    """Whether `b`, which is known only at run time, is sure to differ from `a`."""
    return a is None or (isinstance(a, str) and not isinstance(b, Text))


def _compare_by_fields(op: Operator, a: Object, b: Object) -> bool:
    if not (isinstance(a, Instance) and isinstance(b, Instance) and a.cls is b.cls):
        return False
    options = getattr(a.cls, "__dataclass_params__", None)
    return bool(options and (options.eq if op.symbol == "==" else options.order))


def _in_order(cx: Context, op: Operator, left: list[Object], right: list[Object]) -> Object:
    """Compare sequences as Python does: by their first items that differ."""
    if not (left and right):
        return getattr(operator, op.method)(len(left), len(right))
    a, b = left[0], right[0]
    return control.branch(
        cx,
        truth(cx, binary(cx, OPERATORS[ast.Eq], a, b)),
        lambda: _in_order(cx, op, left[1:], right[1:]),
        lambda: op.symbol != "==" and binary(cx, op, a, b),
    )


def _is(cx: Context, a: Object, b: Object) -> bool:
    if isinstance(a, Instance) and isinstance(b, Instance):
        decided = b not in a.aliases()
    else:
        same_kind = (is_number(a) and is_number(b)) or type(a) is type(b)
        decided = not same_kind or a is b or (is_static(a) and is_static(b))
    if not decided:
        cx.fail("`is` cannot tell run-time values apart", "use `==`")
    return a is b


def _contains(cx: Context, container: Object, item: Object) -> Object:
    if method := objects.special_method(cx, container, "__contains__"):
        return cx.call(method, item)
    if isinstance(container, str):
        if not isinstance(item, str):
            cx.fail(f"`in` cannot look for {describe(item)} in a string")
        return item in container
    if isinstance(container, Range) and isinstance(item, Scalar) and container.step == 1:
        index = numbers.as_index(cx, item, "an item of `range`")
        start, stop, _ = containers.bounds(cx, container)
        return number(cx.b(ops.and_, cx.b(ops.le, start, index), cx.b(ops.lt, index, stop)), True)
    return cx.call(iterables.contains, container, item)
