"""How a call of an array function finds the kind of array that it is for.

In CPython there are two kinds. NumPy's arrays stand for a kernel's values, on the host and on the
"python" device. All else is a `wz.Array`, or is made one. The front end has kinds of its own.
"""

from __future__ import annotations

import enum
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

import numpy as np

from wootz.dtypes import DType
from wootz.language.generic import FunctionTable, Generic, functions_of
from wootz.language.matrices import MatrixValue
from wootz.language.threads import running
from wootz.operands import Result
from wootz.subclasses import require_plain

Implementation: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Implementation)
P = ParamSpec("P")

DTypeLike: TypeAlias = DType | np.dtype[Any] | type | str | None
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int]


class _Call(threading.local):
    is_on_values = False


_call = _Call()


class Takes(enum.IntEnum):
    """Which of NumPy's arrays a function takes as they are, and not as a `wz.Array`."""

    NONE = 0
    MATRICES = 1
    ARRAYS = 2
    SUBCLASSES = 3
    """Those too that have a meaning of their own, as a masked array has."""


class ArrayFunction(Generic):
    """A function that a kind of array may implement itself. For any other, `body` runs."""

    def __init__(self, body: Implementation, name: str | None, takes: Takes) -> None:
        super().__init__(name or body.__name__)
        functools.update_wrapper(self, body)
        self.body: Callable[..., Result] = body
        self.takes = takes

    def __call__(self, /, *arguments: object, **keywords: object) -> Result:
        if not (self.takes or _call.is_on_values or running.thread):
            return _of_arrays()[self](*arguments, **keywords)
        functions = getattr(arguments[0], "_wootz_functions", None) if arguments else None
        if functions is None:
            functions = functions_of([*arguments, *keywords.values()])
        function = self.on_host if functions is None else functions[self]
        return function(*arguments, **keywords)

    def on_host(self, /, *arguments: object, **keywords: object) -> Result:
        if _call.is_on_values:
            return self.body(*arguments, **keywords)
        takes = self.takes
        if not (takes >= Takes.ARRAYS or running.thread or (takes and _are_values(arguments))):
            return _of_arrays()[self](*arguments, **keywords)
        if takes is not Takes.SUBCLASSES:
            require_plain(*arguments, *keywords.values())
        _call.is_on_values = True
        try:
            with np.errstate(all="ignore"):
                return self.body(*arguments, **keywords)
        finally:
            _call.is_on_values = False


@functools.cache
def _of_arrays() -> FunctionTable:
    """The functions of `wz.Array`, which is built on this layer."""
    from wootz.array.namespace import functions

    return functions


def _are_values(arguments: Iterable[object]) -> bool | None:
    """Whether all the arrays among them are vectors or matrices; `None` if there are none."""
    found = None
    for given in arguments:
        if isinstance(given, tuple | list):
            own = _are_values(given)
        else:
            own = isinstance(given, MatrixValue) if hasattr(given, "__dlpack__") else None
        if own is False:
            return False
        found = found or own
    return found


class _Decorator(Protocol):
    def __call__(self, body: Callable[P, object], /) -> Callable[P, Result]: ...


@overload
def array_function(body: Callable[P, object], /) -> Callable[P, Result]: ...
@overload
def array_function(*, name: str | None = None, takes: Takes = Takes.MATRICES) -> _Decorator: ...
def array_function(
    body: Implementation | None = None, /, *, name: str | None = None, takes: Takes = Takes.MATRICES
) -> object:
    """Make an `ArrayFunction`. `name` is its path from `wootz`, if that is not its own."""
    make = functools.partial(ArrayFunction, name=name, takes=takes)
    return make(body) if body else make


def body_of(function: Implementation) -> Implementation:
    assert isinstance(function, ArrayFunction)
    return function.body


COMPILE_TIME: dict[Implementation, str] = {}


def compile_time(what: str) -> Callable[[F], F]:
    """Mark a function that the front end calls and does not inline, so that it may be any Python.

    `what` names the arguments, for the error when they are known only at run time.
    """

    def register(function: F) -> F:
        COMPILE_TIME[function] = what
        return function

    return register
