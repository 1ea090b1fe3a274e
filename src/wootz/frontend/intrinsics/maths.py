"""Conversions, the `math` and `cmath` modules, NumPy's ufuncs, and vectors and matrices."""

from __future__ import annotations

import cmath
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import cast

import numpy as np

from wootz import dtypes
from wootz.frontend.array_errors import refuse
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.python import to_python_float
from wootz.frontend.intrinsics.table import implements, inlining
from wootz.frontend.operations import arithmetic, containers, matrices, numbers, views
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import Builtin, Object, View, describe, expect, is_number, number
from wootz.ir.builder import FALSE
from wootz.language import composite, elementwise, math_module
from wootz.language import matrices as matrix_values
from wootz.numpy import indexing

_MAX_FOLDED_FACTORS = 1000
_NUMPY_NAMES = {
    **{name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2")},
    **{name: "arc" + name[1:] for name in ("asinh", "acosh", "atanh")},
    "abs": "absolute",
    "pow": "power",
    "conj": "conjugate",
    "bitwise_count": "count_ones",
}


def convert(cx: Context, spec: Object, value: Object) -> Object:
    dtype = numbers.as_dtype(cx, spec)
    if isinstance(value, str):
        value = to_python_float(cx, value)

    def cast(item: Object) -> Object:
        wrapped = checks.low_bits(cx, item, dtype.bits) if dtype.is_integer else item
        return numbers.cast(cx, wrapped, dtype)

    return matrices.elementwise(cx, cast, value)


def _name_of(spelling: str) -> str:
    return _NUMPY_NAMES.get(spelling, spelling)


def _apply(cx: Context, spelling: str, name: str, operands: Sequence[Object]) -> Object:
    count = arithmetic.arity(name)
    if len(operands) != count:
        wanted = f"{count} argument{'s' * (count != 1)}"
        cx.fail(f"`{spelling}` takes {wanted} but is given {len(operands)}")
    return matrices.apply(cx, name, *operands)


@functools.cache
def ufunc(spelling: str) -> Builtin | None:
    """NumPy's function. Unlike an operator, it takes and gives NumPy's booleans."""
    name = _name_of(spelling)

    def call(cx: Context, *operands: Object) -> Object:
        if all(is_number(v) and numbers.type_of(cx, v) == numbers.BOOL for v in operands):
            operands = tuple(matrices.as_mask(cx, operand) for operand in operands)
        return matrices.as_mask(cx, _apply(cx, spelling, name, operands))

    return Builtin(spelling, call) if arithmetic.arity(name) else None


def as_in_numpy(function: Callable[..., Object]) -> Callable[..., Object]:
    """`function`, but that it gives an int64 for a Python int, which a narrower type would wrap."""

    @functools.wraps(function)
    def call(cx: Context, /, *arguments: Object, **keywords: Object) -> Object:
        return numbers.as_numpy_int(cx, function(cx, *arguments, **keywords))

    return call


def _ufunc(spelling: str) -> Callable[..., Object]:
    return expect(ufunc(spelling), Builtin).implementation


implements(np.real)(_ufunc("real"))
implements(np.imag)(_ufunc("imag"))
implements(elementwise.pow)(_ufunc("pow"))


def _where(cx: Context, condition: Object, /, *choices: Object) -> Object:
    if not choices:
        return cx.call(indexing.nonzero, condition)
    return _ufunc("where")(cx, condition, *choices)


implements(np.where)(as_in_numpy(_where))
implements(elementwise.where)(_where)


@implements(elementwise.clip)
def _clip(cx: Context, x: Object, /, min: Object = None, max: Object = None) -> Object:
    def bound(name: str, item: Object, limit: Object) -> Object:
        return arithmetic.apply(cx, name, item, arithmetic.limited(cx, limit, item, name))

    if min is None and max is None:
        return matrices.elementwise(cx, lambda item: item, x)
    for name, limit in (("maximum", min), ("minimum", max)):
        if limit is not None:
            x = matrices.elementwise(cx, functools.partial(bound, name), x, limit)
    return x


@implements(np.clip)
@as_in_numpy
def _numpy_clip(
    cx: Context, a: Object, a_min: Object = None, a_max: Object = None, **bounds: Object
) -> Object:
    if bounds and not (a_min is None and a_max is None):
        cx.check(FALSE, ValueError, "give the bounds of `clip` by position or by name, not both")
    return cx.call(elementwise.clip, a, **{"min": a_min, "max": a_max} | bounds)


@implements(elementwise.round)
def _round(cx: Context, x: Object, /, decimals: Object = 0) -> Object:
    if decimals == 0:
        return matrices.apply(cx, "round", x)
    return matrices.elementwise(
        cx, lambda item: cx.call(composite.round_to_digits, item, decimals), x
    )


implements(np.round, np.around)(as_in_numpy(_round))


@implements(operator.index)
def _index(cx: Context, x: Object, /) -> Object:
    if not is_number(x) or numbers.type_of(cx, x).dtype.kind not in "biu":
        error = TypeError(f"an integer is needed here, not {describe(x)}")
        refuse(cx, error, "convert it with `int()`")
    return numbers.to_python_int(cx, x)


@implements(elementwise.bitcast)
def _bitcast(cx: Context, x: Object, dtype: Object) -> Object:
    target = numbers.as_dtype(cx, dtype)

    def reinterpret(item: Object) -> Object:
        source, weak = numbers.type_of(cx, item)
        if weak and source.is_float and target.bits in (32, 64):
            source = dtypes.BY_NAME[f"float{target.bits}"]
        if source.bits != target.bits or {source.kind, target.kind} & {"b", "c"}:
            cx.fail(
                f"{describe(item)} cannot be bitcast to {target}",
                "both must be real and of one size",
            )
        return number(cx.b.bitcast(numbers.meet(cx, item, source), target), weak=False)

    return matrices.elementwise(cx, reinterpret, x)


# The `math` module works on Python's floats, so its results are weak.


def _on_floats(
    spelling: str, name: str, coerce: Callable[[Context, Object], Object]
) -> Callable[..., Object]:
    return lambda cx, *operands: _apply(cx, spelling, name, [coerce(cx, v) for v in operands])


def _to_integer(name: str) -> Callable[[Context, Object], Object]:
    return lambda cx, x, /: numbers.to_python_int(cx, arithmetic.apply(cx, name, x))


def _to_python_complex(cx: Context, z: Object) -> Object:
    return cx.call(complex, z)


def _folding(
    function: Callable[..., Object], compiled: Callable[..., Object]
) -> Callable[..., Object]:
    """`compiled`, but for constants that CPython has an answer to."""

    @functools.wraps(compiled)
    def call(cx: Context, /, *arguments: Object, **keywords: Object) -> Object:
        given = (*arguments, *keywords.values())
        if numbers.are_weak_constants(*given) and not _is_costly(function, given):
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                return function(*arguments, **keywords)
        return compiled(cx, *arguments, **keywords)

    return call


def _is_costly(function: Callable[..., Object], constants: tuple[Object, ...]) -> bool:
    grows = function in (math.factorial, math.perm, math.comb)
    return (
        grows and min((abs(cast(complex, c)) for c in constants), default=0) > _MAX_FOLDED_FACTORS
    )


def _define_module(
    module: ModuleType,
    written: dict[str, Callable[..., Object]],
    coerce: Callable[[Context, Object], Object],
) -> None:
    for spelling, function in vars(module).items():
        name = "ieee_remainder" if spelling == "remainder" else _name_of(spelling)
        if spelling in written:
            compiled = inlining(written[spelling])
        elif spelling in ("floor", "ceil", "trunc"):
            compiled = _to_integer(spelling)
        elif callable(function) and arithmetic.arity(name):
            compiled = _on_floats(spelling, name, coerce)
        else:
            continue
        implements(function)(_folding(function, compiled))


_define_module(math, math_module.MATH, to_python_float)
_define_module(cmath, math_module.CMATH, _to_python_complex)


# Vectors and matrices


def _matrix_shape(cx: Context, shape: tuple[int, ...]) -> tuple[int, ...]:
    try:
        matrix_values.require_matrix_shape(shape)
    except ValueError as error:
        refuse(cx, error)
    return shape


@implements(matrix_values.vec)
def _vec(cx: Context, *items: Object) -> Object:
    flat = [
        n for item in items for n in ([item] if is_number(item) else containers.listed(cx, item))
    ]
    return matrices.make(cx, _matrix_shape(cx, (len(flat),)), flat)


@implements(matrix_values.mat)
def _mat(cx: Context, *rows: Object) -> Object:
    if any(map(is_number, rows)):
        cx.fail("each row of a matrix must be a vector or a tuple")
    _matrix_shape(cx, (len(rows), *(matrices.as_matrix(cx, rows[0]).shape if rows else ())))
    return matrices.as_matrix(cx, rows)


@implements(matrix_values.load)
def _load(cx: Context, array: Object, shape: Object) -> Object:
    if not isinstance(array, View | np.ndarray):
        cx.fail(f"`wz.load` reads from an array, not from {describe(array)}")
    return views.load_matrix(cx, views.as_view(cx, array), containers.static_shape(cx, shape))
