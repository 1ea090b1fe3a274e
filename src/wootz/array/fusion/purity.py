"""Whether running a function's Python again, on the same values, is sure to do the same.

It is read from the bytecode, and errs towards "no": all that the function can name must be a
constant, an array or a function of which the same is true.
"""

from __future__ import annotations

import builtins
import dis
import math
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from wootz.array import creation, inspection
from wootz.array.core import Array
from wootz.dtypes import DType
from wootz.frontend.captures import MISSING, Captures, HostRead
from wootz.language import datatypes, derivatives, loops, matrices, threads
from wootz.language.generic import Generic
from wootz.launch.guarded import Guarded
from wootz.numpy import axes
from wootz.numpy.catalogue import FUNCTIONS
from wootz.operands import ScalarFunction
from wootz.provenance import HOST_ONLY, is_foreign, is_ours
from wootz.runtime.base import Device

_PURE = {
    *np.sctypeDict.values(),
    *(abs, all, any, bool, complex, divmod, enumerate, float, int, isinstance, len, list, max, min),
    *(dict, map, pow, range, reversed, round, slice, sorted, sum, tuple, zip),
    *(getattr(np, name) for name in FUNCTIONS if hasattr(np, name)),
    *(np.tri, np.where, np.clip),
    *(function for function in vars(math).values() if callable(function)),
    *(creation.asarray, creation.from_dlpack, inspection.can_cast, inspection.result_type),
    axes.broadcast_shapes,
    *(
        datatypes.finfo,
        datatypes.iinfo,
        datatypes.isdtype,
        matrices.load,
        matrices.mat,
        matrices.vec,
    ),
    *(threads.cdiv, threads.grid_size, threads.index, threads.local_array, loops.batch),
    *(derivatives.grad, derivatives.hessian, derivatives.jacobian, derivatives.jvp),
    *(derivatives.stop_gradient, derivatives.value_and_grad, derivatives.vjp),
}
_EFFECTS = (
    "STORE_GLOBAL",
    "STORE_ATTR",
    "DELETE_GLOBAL",
    "DELETE_ATTR",
    "IMPORT_NAME",
    "LOAD_BUILD_CLASS",
)
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CELLS = ("STORE_DEREF", "DELETE_DEREF")


class Transparent:
    """A wrapper that is as pure as what it wraps."""

    __wrapped__: Callable[..., Any]


class _Impure(Exception):
    pass


def key_of(value: object) -> object:
    """What tells an argument from any other that the function could; `None` if nothing does."""
    if type(value) in (int, bool, str, type(None), DType):
        return type(value), value
    if type(value) in (float, complex):
        return type(value), repr(value)
    if isinstance(value, np.number | np.bool):
        return type(value), value.tobytes()
    if type(value) is tuple:
        keys = tuple(map(key_of, value))
        return None if None in keys else keys
    return None


class Purity:
    """Whether a function `is_pure`, and the `arrays` that it can name."""

    def __init__(self, function: ScalarFunction) -> None:
        self.arrays: list[Array] = []
        self._captures = Captures()
        self._seen: set[int] = set()
        try:
            self._value(function)
            self.is_pure = True
        except _Impure:
            self.is_pure, self.arrays = False, []
        guards = self._captures.guards if self.is_pure else ()
        self.is_current = Guarded(function, guards, None).is_current

    def _value(self, thing: object) -> None:
        if (
            id(thing) in self._seen
            or key_of(thing)
            or isinstance(thing, Generic | np.ufunc | Device)
        ):
            return
        self._seen.add(id(thing))
        if type(thing) is Array:
            self.arrays.append(thing)
        elif type(thing) is tuple:
            for item in thing:
                self._value(item)
        elif isinstance(thing, FunctionType):
            self._function(thing)
        elif isinstance(thing, Transparent):
            self._value(thing.__wrapped__)
        elif not any(thing is pure for pure in _PURE):
            raise _Impure

    def _function(self, function: FunctionType) -> None:
        if function in _PURE:
            return
        if function in HOST_ONLY or is_foreign(function) or vars(function).keys() - {"__wrapped__"}:
            raise _Impure
        watch = self._captures.watch
        self._value(watch(HostRead.ATTRIBUTE, function, "__defaults__"))
        for name in (defaults := watch(HostRead.ATTRIBUTE, function, "__kwdefaults__")) or ():
            self._value(watch(HostRead.ENTRY, defaults, name))
        code = watch(HostRead.ATTRIBUTE, function, "__code__")
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        free = {name: watch(HostRead.ATTRIBUTE, cell, "cell_contents") for name, cell in cells}
        self._code(code, function.__globals__, free)

    def _code(self, code: CodeType, scope: dict[str, object], free: dict[str, object]) -> None:
        module: Any = None
        watch = self._captures.watch
        for step in dis.get_instructions(code):
            name, found = step.argval, None
            if step.opname in _EFFECTS or (step.opname in _CELLS and name in free):
                raise _Impure
            if step.opname in _ATTRIBUTES and name.startswith("_"):
                raise _Impure
            if step.opname == "EXTENDED_ARG":
                continue
            if module:  # A module may be named only to take something from it.
                if step.opname not in _ATTRIBUTES:
                    raise _Impure
                is_fixed = is_ours(module)
                found = (
                    getattr(module, name, MISSING)
                    if is_fixed
                    else watch(HostRead.ATTRIBUTE, module, name)
                )
            elif step.opname == "LOAD_GLOBAL":
                found = watch(HostRead.ENTRY, scope, name)
                found = vars(builtins).get(name, MISSING) if found is MISSING else found
            elif step.opname == "LOAD_DEREF":
                found = free.get(name)
            module = found if isinstance(found, ModuleType) else None
            self._value(None if module else found)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self._code(inner, scope, {k: free[k] for k in inner.co_freevars if k in free})
