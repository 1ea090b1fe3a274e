"""Routines written in Wootz itself, which passes inline where a target lacks an operation."""

from __future__ import annotations

import importlib
from types import FunctionType

_MODULES = ("collectives", "maths")


def find(name: str) -> FunctionType:
    """The routine called `name`, which may start with that of its module and a dot."""
    *own, name = name.split(".")
    for module in own or _MODULES:
        routine: FunctionType | None = getattr(
            importlib.import_module(f"{__name__}.{module}"), name, None
        )
        if routine:
            return routine
    raise LookupError(f"the library has no routine `{name}`")
