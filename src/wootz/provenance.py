"""Whose code a thing is: Wootz's, a library's for the host, or the user's.

Wootz's needs no guards and no place in a message, and a library's insides would only confuse. This
is the one module that looks at where a thing was defined. It never tells one part of Wootz from
another: a part that must be known to another says so itself, as with `host_only`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_FOREIGN = {*sys.stdlib_module_names, "numpy", "scipy", "torch", "jax", "cupy", "mlx", "numba"}

HOST_ONLY: dict[object, object] = {}
"""Wootz's functions that cannot be inlined, each with what compiled code calls instead, if any."""


def host_only(function: F, *, instead: object = None) -> F:
    HOST_ONLY[function] = instead
    return function


def package_of(thing: object) -> str:
    """For a frame, function, class or module, or else for the object's class."""
    if isinstance(thing, FunctionType):  # `functools.wraps` hides its home from `__module__`.
        name = thing.__globals__.get("__name__")
    elif isinstance(thing, FrameType):
        name = thing.f_globals.get("__name__")
    elif isinstance(thing, ModuleType):
        name = thing.__name__
    else:
        name = getattr(thing, "__module__", None) or type(thing).__module__
    return str(name).partition(".")[0]


def is_ours(thing: object) -> bool:
    return package_of(thing) == "wootz"


def is_foreign(thing: object) -> bool:
    if (package := package_of(thing)) not in _FOREIGN:
        return False
    home = getattr(sys.modules.get(package), "__file__", None) or sys.prefix
    return home.startswith((sys.base_prefix, sys.prefix)) or "site-packages" in home


def is_users(thing: object) -> bool:
    return not (is_ours(thing) or is_foreign(thing))
