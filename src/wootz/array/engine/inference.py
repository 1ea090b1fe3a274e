"""Asks the front end what a scalar function returns, so that its results can be allocated."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from wootz import dtypes
from wootz.array.core import Array
from wootz.array.engine.operands import Ref
from wootz.array.layouts import Iota
from wootz.compiler.concurrency import translating
from wootz.frontend.captures import Guard
from wootz.frontend.context import Context, GridFacts, Unreachable
from wootz.frontend.kernel import call_with_arguments
from wootz.frontend.operations import numbers, objects, views
from wootz.frontend.signature import (
    ArgumentType,
    CallSignature,
    CompoundType,
    ScalarType,
    StaticType,
    holds_doubles,
)
from wootz.frontend.syntax.calls import Interpreter
from wootz.frontend.values import Instance, Matrix, Object, describe, expect, is_number
from wootz.ir.core import Region
from wootz.launch import renaming
from wootz.launch.arguments import Flattener, find_arrays
from wootz.launch.guarded import Guarded, GuardedCache
from wootz.launch.parameters import Bound
from wootz.operands import ScalarFunction
from wootz.runtime.base import Device

Path = tuple[Hashable, ...]
"""The keys that lead to a number in a compound."""

_known = GuardedCache[ArgumentType](max_keys=1024)


def element_type(operand: object) -> ArgumentType:
    """The type of what a scalar function is given for `operand`."""
    if isinstance(operand, Array):
        return ScalarType(operand.dtype, weak=False)
    if isinstance(operand, Iota):
        return ScalarType(dtypes.int64, weak=True)
    value = operand.value if isinstance(operand, Ref) else operand
    arrays = find_arrays([Bound("operand", value, 0, is_const=False)])
    flattener = Flattener((), {k: array.view for k, array in arrays.items()}, wants_alignment=False)
    return flattener.add("operand", value)


def result_of(f: ScalarFunction, types: Sequence[ArgumentType], device: Device) -> ArgumentType:
    """The type of `f`'s result: a number, a compound of them, or `StaticType(None)`."""
    return infer(f, types, device).value


def infer(
    f: ScalarFunction, types: Sequence[ArgumentType], device: Device | None
) -> Guarded[ArgumentType]:
    """The result as an array on `device` holds it. Unless `f` is given a double, the floats that it
    makes of integers or of Python's are then the device's default.
    """
    has_doubles = any(map(holds_doubles, types))
    weak_float = device.default_float if device and not has_doubles else dtypes.float64
    key = renaming.outline(f), weak_float, *types
    return _known.lookup(key, f, lambda: _translate(f, types, weak_float))


def _call(f: ScalarFunction, *arguments: object) -> object:
    return f(*arguments)


def _translate(
    f: ScalarFunction, types: Sequence[ArgumentType], weak_float: dtypes.DType
) -> tuple[tuple[Guard, ...], ArgumentType]:
    entry: Any = _call
    cx = Interpreter(entry, Region(), weak_float, boundscheck=True)
    cx.grid = GridFacts([], None)
    arguments = tuple(("operand", type) for type in (StaticType(f), *types))
    type: ArgumentType = ScalarType(dtypes.bool_, weak=False)  # For a function that always raises.
    with translating(), contextlib.suppress(Unreachable):
        result = call_with_arguments(
            cx, entry, CallSignature(arguments, len(arguments), 1, True, None)
        )
        type = StaticType(None) if result is None else _type_of(cx, result)
    return cx.captures.guards, type


def _type_of(cx: Context, value: Object) -> ArgumentType:
    value = views.as_operand(cx, value)
    if is_number(value):
        return ScalarType(*numbers.type_of(cx, value))
    cls: Any = objects.class_of(value) or tuple
    members: list[tuple[Hashable, Object]]
    if isinstance(value, Matrix):
        cls, members = value.shape, list(enumerate(value.items))
    elif isinstance(value, tuple):
        members = list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    elif isinstance(value, Instance):
        members = [(key, objects.field(cx, value, key)) for key in value.fields]
    else:
        cx.fail(
            f"the function returns {describe(value)}, which an array cannot hold",
            "return a number, or a tuple, dataclass or vector of numbers",
        )
    return CompoundType(cls, tuple((key, _type_of(cx, member)) for key, member in members))


def numbers_in(type: ArgumentType, path: Path = ()) -> Iterator[tuple[Path, dtypes.DType]]:
    """For each number in a value of `type`, its path for `member` and its element type."""
    if isinstance(type, ScalarType):
        yield path, type.dtype
    elif isinstance(type, CompoundType):
        for key, inner in type.members:
            if isinstance(type.cls, tuple) and len(type.cls) == 2:
                key = divmod(expect(key, int), type.cls[1])
            yield from numbers_in(inner, (*path, key))


def member(value: Any, path: Path) -> Any:
    """In a kernel, the part of `value` at the end of `path`."""
    for key in path:
        value = getattr(value, key) if isinstance(key, str) else value[key]
    return value
