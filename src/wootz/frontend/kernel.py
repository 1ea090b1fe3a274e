"""Translates a whole kernel, or one routine of the library."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import NamedTuple

from wootz import dtypes
from wootz.dtypes import DType, float32, float64, int64
from wootz.errors import CompileError, Span
from wootz.frontend.captures import Guard, Observations
from wootz.frontend.context import Context, GridFacts, NeedsConstant, Unreachable
from wootz.frontend.operations import numbers, views
from wootz.frontend.operations.overflow.pruning import prune_checks
from wootz.frontend.signature import (
    ALIGNMENT,
    SMALL,
    ArgumentType,
    ArrayType,
    CallSignature,
    CompoundType,
    ScalarType,
    compound,
    holds_doubles,
    leaves,
    member_name,
)
from wootz.frontend.syntax.calls import Interpreter
from wootz.frontend.values import Object, Scalar, View, describe
from wootz.ir import core, ops
from wootz.ir.analyses.invariance import Invariants
from wootz.ir.core import Axes, Function, Geometry, Region, Role, Value
from wootz.ir.types import Pointer, Space, Type
from wootz.native.status import Site

_LARGE = 1 << 62


class Translation(NamedTuple):
    """A kernel's IR, right for as long as `guards` hold. `span` is its definition.

    With `hides_doubles`, neither source nor arguments show that threads may work in float64.
    `checked` has the places of the arithmetic that may raise `OverflowError`.
    """

    function: Function
    geometry: Geometry
    sites: Sequence[Site]
    guards: tuple[Guard, ...]
    span: Span | None
    hides_doubles: bool = False
    checked: frozenset[Span | None] = frozenset()


def translate_kernel(
    kernel: FunctionType,
    signature: CallSignature,
    *,
    boundscheck: bool,
    fastmath: bool = False,
    seen: Observations | None = None,
) -> Translation:
    """With `fastmath`, threads hold weak floats in float32, unless some argument is a double.

    The host's objects that have been `seen` are taken to be as they were then.
    """
    doubles = any(holds_doubles(type) for _, type in signature.arguments)
    body = Region()
    held = float32 if fastmath and not doubles else float64
    cx = Interpreter(kernel, body, held, boundscheck=boundscheck)
    cx.invariants = Invariants(body.arguments)
    if seen:
        cx.captures.assume(seen)
    limit, group_size = SMALL if signature.small_grid else _LARGE, signature.group_size
    threads = [_integer(cx, f"grid{axis}", 1, limit) for axis in range(signature.rank)]
    cx.grid = grid = GridFacts(threads, group_size)
    with contextlib.suppress(Unreachable):
        result = call_with_arguments(cx, kernel, signature)
        if result is not None:
            cx.fail(
                f"a kernel returns nothing, but this one returns {describe(result)}",
                "store it in an array",
            )
    function = with_signature(kernel.__name__, body, signature)
    geometry = _geometry(grid, body, signature)
    checked = prune_checks(function)
    hidden = not (doubles or cx.names_doubles)
    return Translation(function, geometry, cx.sites, cx.captures.guards, cx.b.span, hidden, checked)


def with_signature(name: str, body: Region, signature: CallSignature) -> Function:
    """The function of `body`, which has the parameters for `signature`."""
    parameters = iter(body.arguments)
    roles, arrays = dict.fromkeys(itertools.islice(parameters, signature.rank), Role.GRID), {}
    for _, type in (leaf for argument in signature.arguments for leaf in leaves(*argument)):
        parts = 1 + (type.dtype.kind == "c")
        if isinstance(type, ArrayType):
            pointer, *sizes = itertools.islice(parameters, 1 + type.ndim)
            strides = [*itertools.islice(parameters, type.ndim - type.unit_stride), views.ONE]
            arrays[pointer] = Axes([*zip(sizes, strides, strict=False)], parts)
        else:
            own = list(itertools.islice(parameters, parts))
            if type.weak and type.dtype.kind in "fc":
                roles |= dict.fromkeys(own, Role.PYTHON_FLOAT)
    return Function(name, body, core.Signature(roles, arrays))


def _geometry(grid: GridFacts, body: Region, signature: CallSignature) -> Geometry:
    if grid.missing and not grid.has_tiles:
        raise grid.missing
    block_level = grid.has_tiles and not grid.sees_threads
    if block_level and not grid.missing:  # Each of the threads that were asked for must do these.
        block_level = not any(op.kind in (ops.atomic, ops.report) for op in body.walk())
    any_size = block_level and bool(grid.missing)
    return Geometry(
        signature.rank,
        grid.group_size,
        grid.cooperative,
        signature.small_grid,
        block_level,
        any_size,
    )


def call_with_arguments(cx: Context, function: FunctionType, signature: CallSignature) -> Object:
    """Add parameters for the arguments, and compile the call."""
    values = [(name, _argument(cx, name, type)) for name, type in signature.arguments]
    positional = [value for _, value in values[: signature.positional]]
    with _plain_errors(cx.b.span):
        return cx.call(function, *positional, **dict(values[signature.positional :]))


@contextlib.contextmanager
def _plain_errors(span: Span | None) -> Iterator[None]:
    """Whatever stops the interpreter reaches the user as a `CompileError`."""
    try:
        yield
    except NeedsConstant as error:
        raise CompileError(error.cause, error.span, hint=error.hint, notes=error.notes) from None
    except RecursionError:
        cause = "an expression in this kernel is nested too deeply, or an object holds itself"
        raise CompileError(cause, span, hint="break it into statements") from None


def translate_routine(
    routine: FunctionType, arguments: Sequence[Object], group_size: int | None = None
) -> Function:
    """A function of the library. Each `DType` in `arguments` becomes a parameter, and the others
    are compile-time values.
    """
    body = Region()
    cx = Interpreter(routine, body, float64 if float64 in arguments else float32, boundscheck=False)
    cx.grid = GridFacts([], (group_size,) if group_size else None)
    values = [
        Scalar(_parameter(cx, v, ""), False) if isinstance(v, DType) else v for v in arguments
    ]
    result = cx.call(routine, *values)
    for item in () if result is None else result if isinstance(result, tuple) else [result]:
        body.results += numbers.parts(cx, item, numbers.type_of(cx, item).dtype)
    return Function(routine.__name__, body)


def _parameter(cx: Context, type: Type, name: str) -> Value:
    cx.b.region.arguments.append(Value(type, name))
    return cx.b.region.arguments[-1]


def _integer(cx: Context, name: str, low: int, limit: int, multiple: int = 1) -> Value:
    value = _parameter(cx, int64, name)
    cx.b.effect(ops.assume, value, low=low, high=limit - 1, multiple=multiple)
    cx.ranges[value] = low, limit - 1
    return value


def _argument(cx: Context, name: str, type: ArgumentType) -> Object:
    if isinstance(type, ArrayType):
        return _array(cx, name, type)
    if isinstance(type, ScalarType):
        if type.small:
            return Scalar(_integer(cx, name, 1 - SMALL, SMALL), weak=True)
        part, count = dtypes.real_part(type.dtype), 1 + (type.dtype.kind == "c")
        parts = [_parameter(cx, part, name) for _ in range(count)]
        if type.weak and part.is_float and parts[0] not in cx.invariants:
            parts = [cx.b.convert(value, cx.float) for value in parts]
        return numbers.from_parts(parts, type.weak)
    if not isinstance(type, CompoundType):
        return cx.captures.adopt(type.value)
    members = {key: _argument(cx, member_name(name, key), member) for key, member in type.members}
    return compound(type, members, read_only=True)


def _array(cx: Context, name: str, type: ArrayType) -> View:
    part, limit = dtypes.real_part(type.dtype), SMALL if type.small else _LARGE
    pointer = _parameter(cx, Pointer(Space.DEVICE, part), name)
    alignment = ALIGNMENT if type.aligned else 1
    shape = [_integer(cx, f"{name}.shape{axis}", 0, limit) for axis in range(type.ndim)]
    multiple = math.ceil(alignment / type.dtype.itemsize)
    strides = [
        _integer(cx, f"{name}.stride{axis}", 1 - limit, limit, multiple)
        for axis in range(type.ndim - type.unit_stride)
    ]
    strides += [views.ONE] * type.unit_stride
    aligned_to = math.ceil(alignment / part.itemsize)
    cx.b.effect(ops.assume, pointer, small=type.small, multiple=aligned_to)
    return View(type.dtype, pointer, views.ZERO, tuple(shape), tuple(strides))
