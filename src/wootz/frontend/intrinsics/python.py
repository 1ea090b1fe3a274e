"""Python's built-in functions of numbers, objects and text."""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
import typing
from collections.abc import Callable
from types import FunctionType, GeneratorType, MethodType, UnionType
from typing import cast, get_args

import numpy as np

from wootz import dtypes
from wootz.frontend import constants
from wootz.frontend.captures import MISSING
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import (
    arithmetic,
    containers,
    control,
    matrices,
    names,
    numbers,
    objects,
    operators,
    text,
    views,
)
from wootz.frontend.operations.operators import OPERATORS
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import (
    Builtin,
    Closure,
    Instance,
    Items,
    Matrix,
    Method,
    NumberType,
    Object,
    OneShotIterator,
    Range,
    Scalar,
    Super,
    Text,
    View,
    complex_dtype,
    describe,
    expect,
    is_number,
    is_static,
    number,
)
from wootz.ir import ops
from wootz.ir.core import Value
from wootz.language import composite, datatypes, iterables


def on_host(
    function: Callable[..., object], cx: Context, /, *arguments: Object, **keywords: Object
) -> Object:
    """A function without effects, called now on compile-time values."""
    if not is_static((arguments, keywords)):
        cx.require_constant(f"the arguments of `{function.__name__}`")
    try:
        return cx.captures.adopt(function(*arguments, **keywords))
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        cx.fail(f"`{function.__name__}` fails: {error}")


for _function in (
    *(np.dtype, np.finfo, np.iinfo, np.issubdtype, ord, chr),
    *(datatypes.finfo, datatypes.iinfo, datatypes.isdtype),
):
    implements(_function)(functools.partial(on_host, _function))
implements(typing.cast)(lambda cx, _, value, /: value)
implements(dataclasses.replace)(objects.with_changes)
implements(object.__setattr__)(objects.store_attribute)
implements(operator.getitem)(containers.get)


def _operator(op: operators.Operator, is_unary: bool) -> Callable[..., Object]:
    if is_unary:
        return lambda cx, a, /: operators.unary(cx, op, a)
    return lambda cx, a, b, /: operators.binary(cx, op, a, b)


for _node, _op in OPERATORS.items():
    implements(getattr(operator, f"__{_op.method}__"))(
        _operator(_op, issubclass(_node, ast.unaryop))
    )


# Numbers


@implements(bool)
def _bool(cx: Context, x: Object = False, /) -> Object:
    return number(operators.truth(cx, x), weak=True)


@implements(int)
def _int(cx: Context, x: Object = 0, /) -> Object:
    if isinstance(x, str):
        return on_host(int, cx, x)
    return numbers.to_python_int(cx, _as_number(cx, x, "__int__"))


@implements(float)
def to_python_float(cx: Context, x: Object = 0.0, /) -> Object:
    if isinstance(x, str):
        return on_host(float, cx, x)
    x = _as_number(cx, x, "__float__")
    return number(numbers.convert(cx, x, numbers.weak_float(cx, x).dtype), weak=True)


def _as_number(cx: Context, x: Object, conversion: str) -> Object:
    method = objects.special_method(cx, x, conversion)
    return cx.call(method) if method else views.as_operand(cx, x)


@implements(complex)
def _complex(cx: Context, real: Object = 0.0, imag: Object = None) -> Object:
    given = [real] if imag is None else [real, imag]
    part = numbers.weak_float(cx, *given).dtype
    if imag is None:
        return numbers.from_parts(numbers.parts(cx, real, complex_dtype(part)), weak=True)
    return numbers.from_parts([numbers.convert(cx, value, part) for value in given], weak=True)


@implements(abs, operator.abs)
def _abs(cx: Context, x: Object, /) -> Object:
    method = objects.special_method(cx, x, "__abs__")
    return cx.call(method) if method else matrices.apply(cx, "absolute", x)


@implements(round)
def _round(cx: Context, number: Object, ndigits: Object = None) -> Object:
    if numbers.are_weak_constants(number) and is_static(ndigits) and number == number:
        if isinstance(ndigits, int | np.integer):  # Python would work out the power of ten.
            ndigits = max(ndigits, -constants.MAX_BITS)
        return on_host(round, cx, number, ndigits)
    if ndigits is None:
        return numbers.to_python_int(cx, arithmetic.apply(cx, "round", number))
    return cx.call(composite.round_to_digits, number, ndigits)


@implements(divmod, np.divmod)
def _divmod(cx: Context, a: Object, b: Object, /) -> Object:
    return matrices.apply(cx, "floor_divide", a, b), matrices.apply(cx, "remainder", a, b)


@implements(pow)
def _pow(cx: Context, base: Object, exp: Object, mod: Object = None) -> Object:
    if mod is None:
        return operators.binary(cx, OPERATORS[ast.Pow], base, exp)
    if is_static((base, exp, mod)):
        return on_host(pow, cx, *(cx.static_int(v, "each operand") for v in (base, exp, mod)))
    whole = [number(numbers.as_index(cx, v, "each operand"), weak=True) for v in (base, exp, mod)]
    return cx.call(composite.modular_power, *whole)


def _extreme(better: Callable[..., object], ufunc: str) -> Callable[..., Object]:
    """`min` or `max`. For integers that is `ufunc`, which range analysis understands. For floats
    it is a choice that names `ufunc`, whose derivative it shares.
    """

    def choose(cx: Context, best: Object, other: Object) -> Object:
        best, other = views.as_operand(cx, best), views.as_operand(cx, other)
        are_numbers = is_number(best) and is_number(other) and not is_static((best, other))
        if are_numbers and numbers.common_type(cx, best, other).dtype.is_integer:
            pairs = (best, other), (other, best)
            limited = [arithmetic.limited(cx, a, b, ufunc) for a, b in pairs]
            return checks.chosen(cx, arithmetic.apply(cx, ufunc, *limited), best, other)
        if are_numbers:  # Checked outside the branch, so that it can still be a reduction.
            type = numbers.common_type(cx, best, other)
            best, other = (checks.joined_to_floats(cx, v, type) for v in (best, other))
        wins = operators.truth(cx, cx.call(better, other, best))
        found = control.branch(cx, wins, lambda: other, lambda: best)
        choice = found.value.made_by(ops.select) if isinstance(found, Scalar) else None
        if choice and choice[0] is wins:
            return dataclasses.replace(
                expect(found, Scalar), value=cx.b(ops.select, *choice, extreme=ufunc)
            )
        return found

    def extreme(
        cx: Context,
        first: Object,
        /,
        *others: Object,
        key: Object = None,
        default: Object = MISSING,
    ) -> Object:
        items = containers.take(cx, (first, *others) if others else first)
        fallback = () if default is MISSING else (default,)
        if key is None and isinstance(items, Items) and items.length == items.unrolled != 0:
            return functools.reduce(functools.partial(choose, cx), containers.listed(cx, items))
        return cx.call(iterables.best_of, OneShotIterator(items), better, key, *fallback)

    return extreme


implements(min)(_extreme(operator.lt, "minimum"))
implements(max)(_extreme(operator.gt, "maximum"))


# Objects

_STANDS_FOR: dict[type, type] = {
    View: np.ndarray,
    Matrix: np.ndarray,
    Range: range,
    Text: str,
    Closure: FunctionType,
    Builtin: FunctionType,
    Method: MethodType,
    OneShotIterator: GeneratorType,
}


@implements(type)
def _type(cx: Context, x: Object, /) -> type:
    if is_number(x) and not is_static(x):
        return _class_of_number(numbers.type_of(cx, x))
    if isinstance(x, Instance):
        return x.cls
    return _STANDS_FOR.get(type(x), type(x))


def _class_of_number(kind: NumberType) -> type:
    python: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
    return python[kind.dtype.kind] if kind.weak else kind.dtype.dtype.type


@implements(isinstance)
def _isinstance(cx: Context, x: Object, classes: Object, /) -> Object:
    if isinstance(classes, tuple | UnionType):
        return any(_isinstance(cx, x, cls) for cls in get_args(classes) or classes)  # type: ignore[union-attr]
    if isinstance(classes, dtypes.DType):
        classes = classes.dtype.type
    # In a kernel, an array is also a `wz.Array`.
    if isinstance(x, View) and hasattr(classes, "_wootz_functions"):
        return True
    try:
        return issubclass(_type(cx, x), cast(type, classes))
    except TypeError:
        cx.fail(f"`isinstance` needs classes, not {describe(classes)}")


@implements(str.format)
def _formatted(cx: Context, template: str, /, *arguments: Object, **keywords: Object) -> Object:
    return text.computed(
        cx, lambda given, named: template.format(*given, **named), arguments, keywords
    )


@implements(callable)
def _callable(cx: Context, x: Object, /) -> Object:
    return issubclass(_type(cx, x), Callable)  # type: ignore[arg-type]


def _name(cx: Context, name: Object) -> str:
    return name if isinstance(name, str) else cx.require_constant("a name")


@implements(getattr)
def _getattr(cx: Context, owner: Object, name: Object, default: Object = MISSING, /) -> Object:
    if default is MISSING:
        return objects.attribute(cx, owner, _name(cx, name))
    found = objects.find_attribute(cx, owner, _name(cx, name))
    return default if found is MISSING else found


@implements(hasattr)
def _hasattr(cx: Context, owner: Object, name: Object, /) -> Object:
    return objects.find_attribute(cx, owner, _name(cx, name)) is not MISSING


@implements(setattr)
def _setattr(cx: Context, owner: Object, name: Object, value: Object, /) -> None:
    objects.set_attribute(cx, owner, _name(cx, name), value)


@implements(super)
def _super(cx: Context, cls: Object = None, receiver: Object = None, /) -> Object:
    code = cx.frame.function.__code__
    if cls is None and "__class__" in code.co_freevars and code.co_argcount:
        cls, receiver = names.read(cx, "__class__"), names.read(cx, code.co_varnames[0])
    own = receiver if isinstance(receiver, type) else _type(cx, receiver)
    if not (isinstance(cls, type) and cls in own.__mro__):
        cx.fail("`super` needs a class and an instance of it", "write `super(Class, self)`")
    return Super(cls, own, receiver)


@implements(functools.partial)
def _partial(cx: Context, function: Object, /, *first: Object, **given: Object) -> Object:
    return cx.call(iterables.partial, function, first, given)


@implements(functools.wraps)
def _wraps(cx: Context, wrapped: Object) -> Object:
    return Builtin("wraps", lambda cx, wrapper: wrapper)


# Text


@implements(str)
def _str(cx: Context, x: Object = "", /) -> Object:
    return text.field(cx, x, "s")


@implements(repr)
def _repr(cx: Context, x: Object, /) -> Object:
    return text.field(cx, x, "r")


@implements(format)
def _format(cx: Context, x: Object, spec: Object = "", /) -> Object:
    return text.field(cx, x, "", spec)


@implements(print)
def _print(
    cx: Context, *values: Object, sep: Object = " ", end: Object = "\n", flush: Object = False
) -> None:
    sep, end = " " if sep is None else sep, "\n" if end is None else end
    if not (isinstance(sep, str) and isinstance(end, str)):
        cx.fail("`sep` and `end` must be strings that are known at compile time")
    line = text.computed(cx, lambda *shown: sep.join(map(str, shown)) + end, *values)
    sent: list[Value] = []
    render = text.decoder(cx, line, sent)
    cx.b.effect(ops.report, *sent, site=cx.site(render, *sent), fault=False)
