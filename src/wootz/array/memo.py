"""Tables of what has been worked out for a form of array."""

from __future__ import annotations

from typing import Any


def remember(known: dict[Any, Any], key: object, value: object, most: int = 4096) -> None:
    """Add to a table, which must not grow for ever."""
    if len(known) >= most:
        known.clear()
    known[key] = value
