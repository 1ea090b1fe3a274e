"""Calls the functions that users give as `groups=`, `grid=` and `key=`, however they are spelt."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple


class Settings(dict[str, Any]):
    """Values by name, as items and as attributes. Those in `others` are found, but not listed."""

    __slots__ = ("_others",)

    def __init__(self, listed: Mapping[str, Any], others: Mapping[str, Any]) -> None:
        super().__init__(listed)
        self._others = others

    def __missing__(self, name: str) -> Any:
        return self._others[name]

    def __getattr__(self, name: str) -> Any:
        if name == "_others" or name.startswith("__"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the launch has no argument `{name}`") from None

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, self._others.get(name, default))


class _Form(NamedTuple):
    """A function's parameters, and whether it has a `*` and a `**` one."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    takes_rest: bool
    takes_keywords: bool


def sizes(function: Callable[..., Any], consts: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """`function` of the compile-time arguments: those that it names, or all as one mapping.

    Either way it can also reach the other arguments, which are `given`. But a lone parameter is
    the mapping unless it is one of `consts`, for `c` is a good name for that and for a matrix.
    """
    form = _form(function)
    if len(form.required) == 1 and form.required[0] not in consts and not form.takes_keywords:
        return function(Settings(consts, given))
    return _by_name(function, form, consts, given)


def is_of_config(function: Any, tuned: Collection[str], arguments: int) -> Sequence[str] | None:
    """For an operator's `grid=` or `groups=` that is no function of its so many `arguments`: the
    names that it takes of a configuration, or none if it takes a mapping.
    """
    code = getattr(function, "__code__", None)
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return None
    names = code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
    if any(name in tuned for name in names):
        return tuple(names)
    return () if len(names) == 1 < arguments else None


def key(function: Callable[..., Any], arguments: Sequence[Any], given: Mapping[str, Any]) -> Any:
    """`function` of the arguments: by their names, or else by position, or else as one mapping."""
    form = _form(function)
    if given.keys() >= set(form.required) and not form.takes_rest:
        return _by_name(function, form, given, {})
    if len(form.required) == 1 < len(arguments) and not form.takes_rest:
        return function(Settings(given, {}))
    if not (form.takes_rest or len(form.required) == len(arguments)):
        raise _unknown(form.required, given)
    return function(*arguments)


def _by_name(
    function: Callable[..., Any], form: _Form, listed: Mapping[str, Any], others: Mapping[str, Any]
) -> Any:
    try:
        named = {name: listed[name] if name in listed else others[name] for name in form.required}
    except KeyError:
        raise _unknown(form.required, {**others, **listed}) from None
    for name in listed if form.takes_keywords else form.optional:
        if name in listed:
            named[name] = listed[name]
    return function(**named)


def _unknown(names: Sequence[str], known: Collection[str]) -> TypeError:
    name = next(name for name in names if name not in known)
    return TypeError(f"a function asks for `{name}`, but the launch has only {', '.join(known)}")


def _form(function: Callable[..., Any]) -> _Form:
    """A launch is often given a new lambda, whose code is the same as the last one's."""
    if type(function) is FunctionType and not function.__dict__ and not function.__kwdefaults__:
        return _form_of_code(function.__code__, len(function.__defaults__ or ()))
    return _read_form(function)


@functools.lru_cache(256)
def _form_of_code(code: CodeType, defaults: int) -> _Form:
    cells = tuple(CellType() for _ in code.co_freevars)
    return _read_form(FunctionType(code, {}, None, (None,) * defaults, cells))


def _read_form(function: Callable[..., Any]) -> _Form:
    parameters = inspect.signature(function).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return _Form(
        tuple(p.name for p in named if p.default is p.empty),
        tuple(p.name for p in named if p.default is not p.empty),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )
