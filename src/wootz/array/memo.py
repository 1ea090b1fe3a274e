"""Tables of what has been worked out for a form of array."""

from __future__ import annotations

from typing import Any

_MAX_REMEMBERED = 4096


def remember(known: dict[Any, Any], key: object, value: object) -> None:
    """Add to a table, which must not grow for ever."""
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    known[key] = value
