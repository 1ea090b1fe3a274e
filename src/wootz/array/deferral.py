"""Tells array functions whether their thread is inside a `@wz.fuse` function."""

from __future__ import annotations

from threading import get_ident
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wootz.array.fusion.pending import Fusion

fusions: dict[int, Fusion] = {}
"""By thread. Where time matters, a caller first tests whether there is any."""


def open_fusion() -> Fusion | None:
    return fusions.get(get_ident())
