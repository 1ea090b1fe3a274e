"""Threads, or iterations of a parallel loop, that write the same memory.

A *team* is the instances of one region that may run at once: a kernel's threads, or the
iterations of one `wz.batch`.
"""

from __future__ import annotations

from collections.abc import Iterator

from wootz.ir import ops
from wootz.ir.core import Function, Geometry, Region
from wootz.passes.host import marker


def teams(function: Function, geometry: Geometry) -> Iterator[Region]:
    """The region of each team, the outer ones first."""
    if geometry.rank:
        yield function.body
    else:
        yield from dict.fromkeys(op.regions[0] for op in function.body.walk() if marker(op))


def serialise(loop_body: Region) -> None:
    """Make a parallel loop an ordinary one, in place."""
    loop_body.ops[:] = [op for op in loop_body.ops if op.kind is not ops.batch]
