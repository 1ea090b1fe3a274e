"""The passes that only host functions need."""

from __future__ import annotations

from collections.abc import Iterator

from wootz.ir import ops
from wootz.ir.core import Op, Region


def marker(op: Op) -> Op | None:
    """The `batch` that makes `op` a parallel loop, if it is one."""
    inside = op.regions[0].ops if op.kind is ops.for_ else ()
    return next((inner for inner in inside if inner.kind is ops.batch), None)


def outermost_batches(region: Region) -> Iterator[Op]:
    for op in region.ops:
        if marker(op):
            yield op
        else:
            for inner in op.regions:
                yield from outermost_batches(inner)
