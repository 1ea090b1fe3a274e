"""Walks over relations between values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from wootz.ir.core import Value


def reached(edges: Mapping[Value, list[Value]], starts: Iterable[Value]) -> set[Value]:
    """`starts`, and all that `edges` lead to from them."""
    pending, found = list(starts), set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found
