"""Stored pickles name the module that a function had when they were made."""

from __future__ import annotations

from collections.abc import Callable


def moved(names: str, namespace: str = "wootz:") -> Callable[[str], object]:
    """A module's `__getattr__`, which finds these public `names` in `namespace`."""

    def find(name: str) -> object:
        if name not in names.split():
            raise AttributeError(name)
        import pkgutil

        return pkgutil.resolve_name(namespace + name)

    return find
