"""Parallel loops, for `@wz.jit` functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, Literal, cast

from wootz.language.threads import outside_kernel
from wootz.operands import Index


def batch(
    *bounds: Index,
    minbatch: int | None = None,
    per: Literal["core", "thread"] = "core",
    stride: bool = False,
) -> Iterable[Any]:
    """Like `range`, or given a shape like `numpy.ndindex`, but the iterations run in parallel.

    No worker gets fewer than `minbatch` iterations. `per="thread"` uses every hardware thread of
    each core. With `stride`, workers take iterations in turn and not in blocks. Outside a
    compiled function the loop is an ordinary one.
    """
    if len(bounds) == 1 and isinstance(bounds[0], tuple):
        return itertools.product(*map(range, bounds[0]))
    return range(*cast(tuple[int, ...], bounds))


def worker() -> int:
    """Which of the `wz.workers()` workers runs this iteration; 0 outside a loop."""
    return 0


def workers() -> int:
    """What compiled code calls for `wz.workers`, which on the host asks the CPU's pool."""
    outside_kernel("workers")
