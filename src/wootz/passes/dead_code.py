"""Dead code elimination: removes what has no effect on the kernel's outcome."""

from __future__ import annotations

from wootz.ir import ops
from wootz.ir.analyses.liveness import needed
from wootz.ir.core import Effect, Function, Op, Region, Value, literal, undefined


def remove_dead_code(function: Function) -> Function:
    """Drop unused operations, results and carried values, in place.

    Requires: no request for a derivative. Ensures: a write or a result needs all that is left.
    """
    effects = [
        op for op in function.body.walk() if op.kind.effects and op.kind.effects & Effect.WRITES
    ]
    _remove_unneeded(function.body, needed(function, [*effects, *function.body.results]))
    return function


def _remove_unneeded(region: Region, live: set[Op | Value]) -> None:
    region.ops = [op for op in region.ops if op in live]
    for op in region.ops:
        if op.kind is ops.if_:
            kept = [result in live for result in op.results]
            for values in (op.results, *(inner.results for inner in op.regions)):
                _keep_last(values, kept)
        elif op.regions:
            kept = [
                argument in live or result in live for _, argument, _, result in ops.carried(op)
            ]
            for values in (op.results, op.operands, op.regions[0].arguments, op.regions[0].results):
                _keep_last(values, kept)
        for inner in op.regions:
            _remove_unneeded(inner, live)
        if op.regions and op.kind is not ops.if_:
            _forget_on_exit(op, live)


def _keep_last(values: list[Value], kept: list[bool]) -> None:
    first = len(values) - len(kept)
    values[first:] = [value for value, keep in zip(values[first:], kept, strict=True) if keep]


def _forget_on_exit(loop: Op, live: set[Op | Value]) -> None:
    """What an arm that leaves the loop yields for the next iteration does not matter.

    Saying so spares the vectorizer a blend, and lets a counter stay uniform.
    """
    (body,) = loop.regions
    branch = next((op for op in reversed(body.ops) if op.kind is ops.if_), None)
    if not branch:
        return
    later = Region()
    later.ops = body.ops[body.ops.index(branch) + 1 :]
    later.results = [
        body.results[0],
        *(value for _, _, value, result in ops.carried(loop) if result in live),
    ]
    used = set(later.uses())
    for arm in branch.regions:
        if _decided(body.results[0], branch, arm) is False:
            for position, result in enumerate(branch.results):
                if result not in used:
                    arm.results[position] = undefined(result.type)


def _decided(value: Value, branch: Op, arm: Region) -> bool | None:
    """The value of a condition once `arm` of `branch` has run, if that decides it."""
    if value is branch.operands[0]:
        return arm is branch.regions[0]
    if value.op is branch:
        known: bool | None = literal(arm.results[branch.results.index(value)])
        return known
    if inner := value.made_by(ops.not_):
        opposite = _decided(inner[0], branch, arm)
        return None if opposite is None else not opposite
    for kind, decisive in ((ops.and_, False), (ops.or_, True)):
        if any(_decided(part, branch, arm) is decisive for part in value.made_by(kind) or ()):
            return decisive
    return None
