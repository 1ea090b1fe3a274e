"""Refuses a barrier that only some of a group's threads might reach."""

from __future__ import annotations

from wootz.errors import CompileError, Note, Span
from wootz.ir import ops
from wootz.ir.analyses.liveness import controls
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.core import Effect, Function, Op, Region, Value
from wootz.ir.tiles import has_tiles, involves_tiles

_LOGICAL = (ops.not_, ops.and_, ops.or_, ops.select)


def check_barriers(function: Function) -> Function:
    """Requires: no dead code. Ensures: every barrier, group collective and operation on tiles is
    under group-uniform control, and the last take only uniform values.
    """
    if function.effects & Effect.SYNCHRONISES or has_tiles(function):
        _check(function.body, Uniformity.across_group(function.body), None)
    return function


def _check(region: Region, uniformity: Uniformity, divergent: Op | None) -> None:
    for op in region.ops:
        on_tiles = involves_tiles(op)
        if (on_tiles or op.kind.effects & Effect.SYNCHRONISES) and divergent:
            what = "barrier" if op.kind is ops.barrier else "group operation"
            what = "tile operation" if on_tiles else what
            cause = _cause(divergent, uniformity)
            raise CompileError(
                f"some threads of a group may skip this {what}",
                op.span,
                notes=[Note(cause, "this differs between threads")] if cause else [],
                hint="let every thread reach it, and put only the work under the condition",
            )
        if op.kind is ops.group_broadcast and not uniformity.is_uniform(op.operands[1]):
            raise CompileError(
                "the threads of a group may name different threads here",
                op.span,
                hint="exchange the values through `wz.group.array`",
            )
        for inner in op.regions:
            _check(inner, uniformity, divergent or (op if uniformity.diverges(op) else None))
        if on_tiles and not uniformity.is_uniform(*(controls(op) if op.regions else op.operands)):
            raise CompileError(
                "a tile belongs to the whole group, but this depends on a number that differs "
                "between its threads",
                op.span,
                hint="put the threads' numbers in a `wz.group.array`, and load a tile from that",
            )


def _cause(op: Op, uniformity: Uniformity) -> Span | None:
    """Where the user wrote the condition, which after an early exit is not where it is tested."""
    value: Value = next(v for v in controls(op) if not uniformity.is_uniform(v))
    span = op.span
    while (source := value.op) and (source.regions or source.kind in _LOGICAL):
        if source.regions and uniformity.diverges(source):
            parts, span = controls(source), source.span
        elif source.regions:
            position = source.results.index(value) - len(source.results)
            parts = [region.results[position] for region in source.regions]
        else:
            parts = source.operands
        varying = [part for part in parts if not uniformity.is_uniform(part)]
        if not varying:
            break
        value = varying[0]
    is_comparison = value.op and value.op.kind in ops.COMPARISONS
    return value.op.span if value.op and is_comparison else span
