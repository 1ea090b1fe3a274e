"""Warns of code that is far slower than its source suggests."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from wootz.dtypes import float64
from wootz.errors import PerformanceWarning, Span
from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op
from wootz.ir.types import scalar_of

_ARITHMETIC = (
    *(ops.add, ops.sub, ops.mul, ops.div, ops.fma, ops.sqrt, ops.floordiv, ops.mod, ops.reduce),
    *(*ops.MATHS.values(), tiles.reduce, tiles.scan, tiles.dot),
)
_warned: set[tuple[str, int, str]] = set()


def warn(span: Span, cause: str, remedy: str) -> None:
    """Give a `PerformanceWarning` at the user's line, unless that line has had this one."""
    if (key := (span.file, span.line, cause)) not in _warned:
        warnings.warn_explicit(f"{cause}; {remedy}", PerformanceWarning, span.file, span.line)
        _warned.add(key)


def warn_of_doubles(function: Function, *, in_software: bool) -> None:
    """For a kernel that never asks for float64, on a GPU where that is slow.

    `in_software`, even one maths function is as long as a loop: thousands of instructions.
    """
    maths = [op for op in function.body.walk() if in_software and op.kind.name in ops.MATHS]
    for op in (*_in_loops(function), *maths):
        if op.span and op.kind in _ARITHMETIC and scalar_of(op.result.type) is float64:
            warn(
                op.span,
                "this line works in float64, which is many times slower than float32 on this "
                "GPU: Python's floats are doubles, and NumPy makes them of integers",
                "convert an operand with `wz.float32(...)`, or pass `fastmath=True`",
            )


def _in_loops(function: Function) -> Iterator[Op]:
    pending = function.body.ops[::-1]
    while pending:
        op = pending.pop()
        for region in op.regions:
            if op.kind in ops.LOOPS:
                yield from region.walk()
            else:
                pending += region.ops[::-1]
