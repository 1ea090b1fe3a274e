"""The elementwise functions on arrays. Each runs the scalar function that kernels know."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.core import Array
from wootz.array.creation import plain
from wootz.array.deferral import OpenFusion, fusions, open_fusion
from wootz.array.engine import inference
from wootz.array.engine.operands import as_array, on_one_device
from wootz.array.mapping import MapPlan, apply, form_of, is_number, itself
from wootz.array.memo import remember
from wootz.array.precision import DOUBLES, is_double
from wootz.dtypes import DType, as_dtype
from wootz.errors import CompileError
from wootz.frontend.intrinsics import maths
from wootz.frontend.signature import ScalarType
from wootz.language import elementwise as scalar
from wootz.language.elementwise import Elementwise
from wootz.language.tracing import open_tracer, tracers
from wootz.numpy.dispatch import DTypeLike
from wootz.operands import Number, ScalarFunction
from wootz.runtime.base import Device
from wootz.runtime.registry import DeviceLike

__all__ = ["astype", "bitcast", "clip", "imag", "pow", "real", "round", "where"]

Conversions = list[tuple[int, Callable[[Any], Any]]]

_MULTIPLIED_POWERS = frozenset([*range(-8, 9), 0.5])
_LOWEST, _HIGHEST = dtypes.int64.limits


class Ufunc:
    """`function` over broadcast arrays. Operands like earlier ones go straight to their plan."""

    constants: tuple[object, ...] = ()
    """The last arguments of the function of that name, where they are part of `function`."""

    def __init__(self, name: str, function: ScalarFunction) -> None:
        self.name = name
        self.function = function
        self._plans: dict[object, tuple[MapPlan, Conversions]] = {}
        self._typings: dict[object, tuple[DType | None, Conversions, ScalarFunction]] = {}

    def call(self, *operands: object, out: object = None) -> Any:
        if tracers and (tracer := open_tracer()):  # As `primitive` does, without a second call.
            return tracer.handle(Ufunc.call, (self, *operands), {"out": out})
        if fusions and (fusion := open_fusion()):
            return self._defer(fusion, operands, out)
        key: tuple[Any, ...] = ()
        for x in operands:
            key += (x._form if type(x) is Array else type(x),)
        if out is not None:
            key += (None, form_of(out))
        if not (known := self._plans.get(key)):
            return self._first_call(operands, out, key)
        plan, conversions = known
        if conversions:
            operands = _converted(operands, conversions)
        return plan.new(*operands) if out is None else plan.into(out, operands)

    def _first_call(self, given: Sequence[object], out: object, key: tuple[object, ...]) -> Any:
        if isinstance(out, tuple) and len(out) == 1:  # As NumPy passes it.
            return self.call(*given, out=out[0])
        device, operands = gathered(given, out)
        _, conversions = self._typing(operands, device)
        converted = _converted(operands, conversions)
        function = as_held(self.function, [*operands, out])
        is_as_given = all(map(operator.is_, given, operands))
        if not is_as_given or not (out is None or isinstance(out, Array)):
            return apply(function, converted, out, device=device)
        plan = MapPlan(function, device, converted, out, checked=False)
        is_told = all(
            isinstance(form, bytes) or is_number(x) for form, x in zip(key, given, strict=False)
        )
        if is_told and Array in map(type, (*given, out)):
            remember(self._plans, key, (plan, conversions))
        return plan.new(*converted) if out is None else plan.into(out, converted)

    def _defer(self, fusion: OpenFusion[Array], given: Sequence[object], out: object) -> Any:
        key = tuple([(x._dtype, id(x.device)) if isinstance(x, Array) else type(x) for x in given])
        out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
        operands, device = given, None
        if not (known := self._typings.get(key)):
            device, operands = gathered(given, out)
            dtype, conversions = self.fused_typing(operands, device)
            dtype = dtype if any(isinstance(x, Array) for x in operands) else None
            known = dtype, conversions, as_held(self.function, operands)
            if all(map(operator.is_, given, operands)):
                self._typings[key] = known
        dtype, conversions, function = known
        operands = _converted(operands, conversions)
        if dtype and out is None:
            return fusion.elementwise(function, operands, dtype)
        function = as_held(self.function, [*operands, out])
        if dtype and fusion.replace(out, function, operands, dtype):
            return out
        return apply(function, operands, out, device=device)

    def fused_typing(
        self, operands: Sequence[object], device: Device
    ) -> tuple[DType | None, Conversions]:
        """`_typing`, for a step of a fused kernel."""
        dtype, conversions = self._typing(operands, device)
        if dtype is dtypes.float32:  # Else every thread would narrow each float for itself.
            conversions += [(k, np.float32) for k, x in enumerate(operands) if type(x) is float]
        return dtype, conversions

    def _typing(
        self, operands: Sequence[object], device: Device
    ) -> tuple[DType | None, Conversions]:
        """The type of the result, if it is one number; and what to make of Python's ints, so that
        one that does not fit raises at once.
        """
        for operand in operands:
            if not (isinstance(operand, Array) or is_number(operand)):
                raise TypeError(f"`{self.name}` cannot take a {type(operand).__name__}")
        types = [inference.element_type(0 if type(x) is int else x) for x in operands]
        try:
            result = inference.result_of(self.function, types, device)
        except CompileError as error:
            names = " and ".join(str(getattr(x, "dtype", type(x).__name__)) for x in operands)
            raise TypeError(f"`{self.name}` cannot take {names}: {error.cause}") from None
        dtype = result.dtype if isinstance(result, ScalarType) else None
        convert: Callable[[int], Any] = _fitted
        if dtype and dtype.is_integer:
            convert = dtype.type
        elif all(type.dtype.kind in "biu" for type in types if isinstance(type, ScalarType)):
            convert = _fitted_exactly
        return dtype, [(k, convert) for k, operand in enumerate(operands) if type(operand) is int]


def as_held(function: ScalarFunction, operands: Sequence[object]) -> ScalarFunction:
    """One of Wootz's own functions, working in the type in which its result will be held."""
    device = next((x.device for x in operands if isinstance(x, Array)), None)
    if not device or device.has_doubles or any(map(is_double, operands)):
        return function
    has_integers = any(x.dtype.kind in "biu" for x in operands if isinstance(x, Array | np.generic))
    return _in_single(function) if has_integers else function


@functools.lru_cache(1024)
def _in_single(function: ScalarFunction) -> ScalarFunction:
    """It converts no more operands than it must, since `ldexp`'s second has to stay an integer."""

    def single(*items: Number) -> object:
        result = function(*items)
        for k in tuple(range(len(items))):
            if (result[0] if isinstance(result, tuple) else result).dtype in DOUBLES:
                narrow = dtypes.complex64 if items[k].dtype.kind == "c" else dtypes.float32
                items = (*items[:k], narrow(items[k]), *items[k + 1 :])
                result = function(*items)
        return result

    return single


def gathered(given: Sequence[object], out: object) -> tuple[Device, list[Any]]:
    """As `on_one_device`, but here a tuple or a vector is an array too."""
    listed = [plain(x) if isinstance(x, np.ndarray) else _listed(x) for x in given]
    device, (*operands, _) = on_one_device([*listed, (out,)])
    return device, operands


def _listed(value: object) -> object:
    return list(value) if isinstance(value, tuple | range) else value


def _converted(operands: Sequence[object], conversions: Conversions) -> Any:
    values = list(operands)
    for k, convert in conversions:
        values[k] = convert(values[k])
    return values


def _fitted(n: int) -> object:
    return n if _LOWEST <= n <= _HIGHEST else float(n)


def _fitted_exactly(n: int) -> object:
    return np.uint64(n) if n >> 63 == 1 else _fitted(n)


def _by_nonzero(name: str) -> ScalarFunction:
    """A division that gives 0 for an integer divisor of 0, as NumPy's arrays do."""
    divide = Elementwise(name)

    def division(a: object, b: object) -> object:
        dtype = scalar.multiply(a, b).dtype
        if dtype.kind in "fc":
            return divide(a, b)
        divisor = dtype(b)
        return divide(a, divisor | (divisor == 0)) * (divisor != 0)

    return division


@functools.cache
def ufunc(name: str) -> Any:
    """The array function for what kernels and NumPy call `name`, or `None`."""
    if not maths.ufunc(name):
        return None
    is_division = name in ("floor_divide", "remainder", "fmod")
    return Ufunc(name, _by_nonzero(name) if is_division else Elementwise(name)).call


@functools.lru_cache(256, typed=True)
def _with_constant(function: ScalarFunction, constant: object) -> ScalarFunction:
    own = Ufunc(function.__name__, lambda x: function(x, constant))
    own.constants = (constant,)
    return own.call


def pow(x1: object, x2: object, /, *, out: object = None) -> object:
    if type(x2) is int and x2 < 0 and isinstance(x1, Array) and x1.dtype.kind in "biu":
        raise ValueError("integers to negative integer powers are not allowed")
    if type(x2) in (int, float) and x2 in _MULTIPLIED_POWERS:
        return _with_constant(scalar.pow, x2)(x1, out=out)
    return ufunc("pow")(x1, x2, out=out)


def round(x: object, /, decimals: int = 0, *, out: object = None) -> object:
    return _with_constant(scalar.round, operator.index(decimals))(x, out=out)


def where(condition: object, x1: object = None, x2: object = None, /) -> object:
    if x1 is None and x2 is None:
        return as_array(condition).nonzero()
    return ufunc("where")(bool(condition) if is_number(condition) else condition, x1, x2)


def clip(x: object, /, min: object = None, max: object = None, *, out: object = None) -> object:
    if isinstance(x, Array) and x.dtype.is_integer:
        low, high = x.dtype.limits
        min = None if type(min) is int and min <= low else min
        max = None if type(max) is int and max >= high else max
    if min is None and max is None:
        return same(x, out=out)
    if min is None or max is None:
        return ufunc("minimum" if min is None else "maximum")(
            x, max if min is None else min, out=out
        )
    return _clip(x, min, max, out=out)


same = Ufunc("copy", itself).call
_clip = Ufunc("clip", scalar.clip).call


def real(x: object, /) -> Array:
    return as_array(x).real


def imag(x: object, /) -> Array:
    return as_array(x).imag


def astype(
    x: object, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Array:
    return as_array(x).astype(dtype, copy=copy, device=device)


def bitcast(x: Array, dtype: DTypeLike) -> Array:
    target: DType = as_dtype(dtype)
    if x.itemsize != target.itemsize:
        raise TypeError(f"cannot bitcast {x.dtype} to {target}: their sizes differ")
    return x.view(target).copy()
