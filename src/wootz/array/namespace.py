"""Finds what a `wz.Array` does for a function, and loads the module that has it on first use."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from wootz.language.generic import Generic
from wootz.numpy.dispatch import ArrayFunction

MODULES = (
    "elementwise",
    "copying",
    "indexing",
    "mapping",
    "inspection",
    "protocols",
    "fusion",
)
"""Each offers the names in its `__all__`, which only a `wz.Array` has or which act on elements."""


def find(name: str) -> Any:
    """What `wootz.<name>` is for arrays."""
    for candidate in MODULES:
        module = import_module(f"wootz.array.{candidate}")
        if name in module.__all__:
            return getattr(module, name)
        if candidate == "elementwise" and (found := module.ufunc(name) or _of_numpy(name)):
            return found
    raise LookupError(f"arrays have no function `{name}`")


def _of_numpy(name: str) -> Callable[..., Any] | None:
    from wootz.numpy.catalogue import FUNCTIONS

    found = FUNCTIONS.get(name)
    return functions[found] if isinstance(found, ArrayFunction) else found


class _Functions(dict[str | Generic, Callable[..., Any]]):
    def __missing__(self, key: str | Generic) -> Any:
        if isinstance(key, str):
            return self.setdefault(key, find(key))
        return self.setdefault(key, import_module("wootz.array.eager").implementation(key))


functions = _Functions()
"""By name, or for one of `wootz.numpy` by the function itself."""
