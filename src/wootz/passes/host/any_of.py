"""Any-of and all-of reductions: `found = found or ...`, `ok = ok and ...`, and their like.

These branch on the flag that they accumulate, so no chain of operators shows what they are. But a
step that keeps a true flag true can only be an `or` with something, and one that keeps a false flag
false an `and`. So the body is evaluated with the flag at that absorbing value, by constant
propagation. Nothing but the flag's next value may depend on it.
"""

from __future__ import annotations

from typing import NamedTuple

from wootz.dtypes import bool_
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Constant, Effect, Function, Op, OpKind, Region, Value, is_undefined
from wootz.passes.host import marker


class AnyOf(NamedTuple):
    """With `skips_faults`, the flag short-circuits code that may fault."""

    operator: OpKind
    skips_faults: bool


def any_of(loop: Op, position: int) -> AnyOf | None:
    """What the carried value at `position` is, if it is such a flag."""
    _, flag, following, _ = ops.carried(loop)[position]
    if flag.type is not bool_:
        return None
    (body,) = loop.regions
    for operator, absorbing in ((ops.or_, TRUE), (ops.and_, FALSE)):
        absorbed = _Absorbed(flag, absorbing)
        absorbed.visit(body)
        readers = sum(result in absorbed.dependent for result in body.results)
        if absorbed[following] is absorbing and readers == 1 and not absorbed.is_observed:
            return AnyOf(operator, absorbed.skips_faults)
    return None


def serialise_short_circuits(function: Function) -> Function:
    """Requires: the checks that can be proved are gone. Ensures, in place: a loop whose flag skips
    a fault runs in order. A chunk does not know the flags of earlier ones, and would meet it.
    """
    for op in function.body.walk():
        if mark := marker(op):
            flags = (any_of(op, position) for position in range(len(op.results)))
            if any(flag and flag.skips_faults for flag in flags):
                op.regions[0].ops.remove(mark)
    return function


class _Absorbed:
    """`dependent` has each value that depends on the flag, with the constant that it is, if any."""

    def __init__(self, flag: Value, absorbing: Value) -> None:
        self.dependent = {flag: absorbing}
        self.is_observed = self.skips_faults = False
        self.folder = Builder(Region())

    def __getitem__(self, value: Value) -> Value:
        return self.dependent.get(value, value)

    def visit(self, region: Region) -> None:
        for op in region.ops:
            if op.kind is ops.if_:
                self.branch(op)
            elif op.regions:
                self.loop(op)
            elif any(operand in self.dependent for operand in op.operands):
                self.step(op)

    def step(self, op: Op) -> None:
        if op.kind.elementwise:
            operands = [self[operand] for operand in op.operands]
            self.meet(op.result, self.folder(op.kind, *operands, type=op.result.type))
        else:
            self.is_observed = True

    def meet(self, result: Value, *sources: Value) -> None:
        values = {self[source] for source in sources if not is_undefined(source)}
        only = values.pop() if len(values) == 1 else None
        self.dependent[result] = only if isinstance(only, Constant) else result

    def branch(self, op: Op) -> None:
        (condition,) = op.operands
        if condition not in self.dependent:
            for arm in op.regions:
                self.visit(arm)
            for result, *yields in ops.merged(op):
                if any(value in self.dependent for value in yields):
                    self.meet(result, *yields)
            return
        taken, skipped = op.regions if self[condition] is TRUE else op.regions[::-1]
        self.is_observed |= self[condition] not in (TRUE, FALSE) or bool(_acts(taken))
        self.visit(taken)
        self.skip(skipped)
        for result, value in zip(op.results, taken.results, strict=True):
            self.meet(result, value)

    def loop(self, op: Op) -> None:
        (body,), carried = op.regions, ops.carried(op)
        bounds = op.operands[: len(op.operands) - len(carried)]
        self.is_observed |= any(bound in self.dependent for bound in bounds)
        assumed = {argument: self[start] for start, argument, _, _ in carried}
        entering = [row for row in carried if row[0] in self.dependent]
        self.dependent |= {argument: assumed[argument] for _, argument, _, _ in entering}
        self.visit(body)
        if stops_early := body.results[0] in self.dependent:
            self.is_observed |= self[body.results[0]] is not FALSE
            self.skip(body)
        for start, argument, following, result in carried:
            if stops_early or start in self.dependent or following in self.dependent:
                is_steady = start in self.dependent and self[following] is assumed[argument]
                self.is_observed |= not (is_steady or stops_early)
                self.meet(result, start, following)

    def skip(self, region: Region) -> None:
        """`region` may run in a chunk although the serial loop would have left it out."""
        acts = _acts(region)
        self.skips_faults |= bool(acts)
        self.is_observed |= not acts <= {ops.check, ops.fit}


def _acts(region: Region) -> set[OpKind]:
    """The kinds of operation within that write or may fault."""
    kinds = {op.kind for op in region.walk()} - {ops.batch}
    return {kind for kind in kinds if kind.effects & Effect.WRITES or kind is ops.fit}
