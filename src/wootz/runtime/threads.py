"""How many of the CPU's workers take part."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

from wootz.language import loops
from wootz.provenance import host_only
from wootz.runtime import registry


def _pool() -> Any:
    cpu: Any = registry.device("cpu")
    return cpu.pool


@functools.partial(host_only, instead=loops.workers)
def workers() -> int:
    """How many workers a parallel loop may have, and so how much per-worker scratch it needs."""
    return int(_pool().size())


@host_only
def threads(n: int) -> contextlib.AbstractContextManager[None]:
    """Within `with wz.threads(n):`, this thread's loops and CPU kernels use at most `n` workers."""
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be positive, not {n}")
    limit: contextlib.AbstractContextManager[None] = _pool().limited(
        min(operator.index(n), 1 << 30)
    )
    return limit
