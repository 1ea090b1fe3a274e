"""Passes take a function and give a simpler one. `compiler/pipeline.py` puts them in order."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Protocol

from wootz.ir.core import Function


class RoutineLookup(Hashable, Protocol):
    """Gives the IR of a routine written in Wootz.

    Each type among `arguments` stands for a parameter; the others are compile-time values.
    """

    def __call__(self, name: str, *arguments: Any, group_size: int | None = None) -> Function: ...
