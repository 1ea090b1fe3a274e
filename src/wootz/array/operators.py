"""The operators and methods of `wz.Array` that stand for functions of the namespace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from wootz.array.namespace import functions
from wootz.runtime.view import Strided

S = TypeVar("S")

_OPERANDS = (Strided, float, int, complex, np.generic, np.ndarray, list, tuple)


def _unary(name: str) -> Callable[[S], S]:
    return lambda self: functions[name](self)


def _binary(name: str) -> Callable[[S, object], S]:
    def operate(self: Any, other: object) -> Any:
        return functions[name](self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return operate


def _family(name: str) -> tuple[Callable[[S, object], S], ...]:
    """An operator, its reflection and its form in place."""

    def reflected(self: Any, other: object) -> Any:
        return functions[name](other, self) if isinstance(other, _OPERANDS) else NotImplemented

    def in_place(self: Any, other: object) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return functions[name](self, other, out=self)

    return _binary(name), reflected, in_place


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *arguments: object, **keywords: object) -> Any:
        return functions[name](self, *arguments, **keywords)

    method.__name__, method.__doc__ = name, f"`wz.{name}` of this array."
    return method


class Operators:
    __slots__ = ()

    _wootz_functions = functions

    __add__, __radd__, __iadd__ = _family("add")
    __sub__, __rsub__, __isub__ = _family("subtract")
    __mul__, __rmul__, __imul__ = _family("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _family("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family("floor_divide")
    __mod__, __rmod__, __imod__ = _family("remainder")
    __pow__, __rpow__, __ipow__ = _family("pow")
    __and__, __rand__, __iand__ = _family("bitwise_and")
    __or__, __ror__, __ior__ = _family("bitwise_or")
    __xor__, __rxor__, __ixor__ = _family("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _family("left_shift")
    __rshift__, __rrshift__, __irshift__ = _family("right_shift")
    __matmul__, __rmatmul__ = _family("matmul")[:2]
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("invert")
    __hash__ = None  # type: ignore[assignment]

    def __imatmul__(self: Any, other: object) -> Any:
        product = self @ other
        if product.shape != self.shape:
            raise ValueError(f"a product of shape {product.shape} cannot be stored in {self.shape}")
        return functions["positive"](product, out=self)

    def __divmod__(self, other: object) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Self, Self]:
        return other // self, other % self

    def __contains__(self: Any, value: object) -> bool:
        return isinstance(value, _OPERANDS) and bool((self == value).any())

    all, any = _method("all"), _method("any")
    argmax, argmin, argsort = _method("argmax"), _method("argmin"), _method("argsort")
    clip, round = _method("clip"), _method("round")
    conj = conjugate = _method("conj")
    cumprod, cumsum = _method("cumprod"), _method("cumsum")
    diagonal, dot = _method("diagonal"), _method("dot")
    max, mean, min = _method("max"), _method("mean"), _method("min")
    nonzero, searchsorted = _method("nonzero"), _method("searchsorted")
    prod, sum = _method("prod"), _method("sum")
    ravel, squeeze, swapaxes = _method("ravel"), _method("squeeze"), _method("swapaxes")
    repeat, take, trace = _method("repeat"), _method("take"), _method("trace")
    std, var = _method("std"), _method("var")
