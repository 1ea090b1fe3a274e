"""Checks a total once, after its loop, in place of each step.

A check of each step would tie the loop to one order, so that it could be neither vectorized nor
shared out. Wrapping arithmetic gets any total right that fits in the end. To tell whether it does,
the loop also carries an *estimate* that cannot wrap, and which is as much a reduction as the total.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from wootz.dtypes import float64, int64
from wootz.ir import ops, overflow
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, OpKind, Region, Value, is_undefined, undefined
from wootz.ir.types import dtype_of, is_integer


def check_afterwards(
    function: Function, kept: set[Op], used: Collection[Value]
) -> dict[Value, Value]:
    """Take the checks of totals out of `kept`, and add one after each of their loops.

    Gives the totals that are better had from their estimates, each with its replacement.
    """
    uses = _Uses(function, used)
    equal: dict[Value, Value] = {}
    for loop in [op for op in function.body.walk() if op.kind in ops.LOOPS]:
        is_parallel = any(op.kind is ops.batch for op in loop.regions[0].ops)
        for position, (initial, argument, following, result) in enumerate(ops.carried(loop)):
            if not (is_integer(result.type) and result in used):
                continue
            chain = _Chain(uses, loop, position)
            checks = [check for check in chain.steps.values() if check in kept]
            kinds = {_operator(check) is ops.mul for check in chain.steps.values()}
            # A serial product is better stopped at once, as it can only grow.
            if checks and chain.is_closed and kinds in ({False}, {is_parallel}):
                kept -= chain.checks
                total = _Estimate(uses, chain, is_product=True in kinds)
                equal |= total.add(initial, argument, following, result, checks[0])
    return equal


def _operator(check: Op) -> OpKind | None:
    test = check.operands[0].op
    return overflow.TESTED.get(test.kind) if test else None


class _Uses:
    """Where each operation stands, and what takes each value and is itself of use."""

    def __init__(self, function: Function, used: Collection[Value]) -> None:
        self.homes = {op: region for region in function.body.nested() for op in region.ops}
        self.ops: defaultdict[Value, list[Op]] = defaultdict(list)
        self.checks: defaultdict[Value, list[Op]] = defaultdict(list)
        self.joins: defaultdict[Value, list[tuple[Value, Op]]] = defaultdict(list)
        for op in function.body.walk():
            operands = op.operands
            if "overflow" in op.attributes:
                test = op.operands[0].op
                for operand in test.operands if test and _operator(op) else ():
                    self.checks[operand].append(op)
                continue
            if op.kind in (ops.if_, ops.select, *ops.LOOPS):
                operands = operands[: 3 * (op.kind is ops.for_)]
                for value, sources in _joins(op).items():
                    for source in sources if value in used else ():
                        self.joins[source].append((value, op))
            elif not op.kind.effects and not any(result in used for result in op.results):
                continue
            elif op.regions:
                operands = [*operands, *(v for region in op.regions for v in region.results)]
            for operand in operands:
                self.ops[operand].append(op)
        self.used = used


def _joins(op: Op) -> dict[Value, list[Value]]:
    return {op.result: op.operands[1:]} if op.kind is ops.select else ops.sources(op)


class _Chain:
    """What one carried value becomes on its way through a loop: by `steps`, which are checked sums
    or products, and by `joins`. It `is_closed` if nothing else reads it or comes into it.
    """

    def __init__(self, uses: _Uses, loop: Op, position: int) -> None:
        _, argument, following, result = ops.carried(loop)[position]
        self.loop = loop
        self.members = {argument}
        self.steps: dict[Value, Op] = {}
        self.checks: set[Op] = set()
        self.joins: dict[Value, Op] = {}
        pending, escapes = [argument], False
        while pending:
            value = pending.pop()
            for check in uses.checks[value]:
                if check.operands[1] in uses.used:
                    self.checks.add(check)
                    pending += self._add(self.steps, check.operands[1], check)
            for joined, op in uses.joins[value]:
                if op is loop:
                    escapes |= joined not in (argument, result)
                else:
                    pending += self._add(self.joins, joined, op)
        own = {check.operands[0].op for check in self.checks} | {v.op for v in self.steps}
        self.is_closed = (
            not escapes
            and following in self.members
            and all(op in own for member in self.members for op in uses.ops[member])
            and all(map(self._accumulates, self.checks))
            and all(
                source in self.members or is_undefined(source)
                for value, op in self.joins.items()
                for source in _joins(op)[value]
            )
        )

    def _add(self, makers: dict[Value, Op], value: Value, op: Op) -> list[Value]:
        if value in self.members:
            return []
        self.members.add(value)
        makers[value] = op
        return [value]

    def _accumulates(self, check: Op) -> bool:
        test = check.operands[0].op
        assert test
        own = [operand in self.members for operand in test.operands]
        if test.kind is overflow.sub_fits:
            return own == [True, False]
        return test.kind is not overflow.shl_fits and sum(own) == 1


class _Estimate:
    """For a product, it is the same in floats. For a sum of narrow integers, it is the same in 64
    bits, and so exact; for a sum of int64s, it counts units of 2**32.
    """

    def __init__(self, uses: _Uses, chain: _Chain, *, is_product: bool) -> None:
        self.uses, self.chain, self.is_product = uses, chain, is_product
        self.type = float64 if is_product else int64
        self.values: dict[Value, Value] = {}

    def add(
        self, initial: Value, argument: Value, following: Value, result: Value, check: Op
    ) -> dict[Value, Value]:
        """Carry it through the loop, and test it as `check` did each step."""
        loop, dtype = self.chain.loop, dtype_of(result.type)
        with self._beside(loop) as b:
            self.values[initial] = start = self._scaled(b, initial)
        self._carry(loop, start, argument, result)
        self._visit(loop.regions[0])
        loop.regions[0].results.append(self._of(following))
        estimate, total = self.values[result], result
        with self._beside(loop, after=True) as b:
            b.span = check.span
            if self.is_product:
                fits = b.is_near(result, estimate)
            elif dtype is int64:
                error = b(ops.sub, b(ops.shr, result, 32), estimate)
                fits = b(ops.le, b(ops.abs_, error), 1 << 31)
            else:
                fits, total = b.fits(estimate, dtype), b.convert(estimate, dtype)
            b.effect(ops.check, fits, total, site=check.attributes["overflow"])
        return {} if total is result else {result: total}

    def _scaled(self, b: Builder, value: Value) -> Value:
        if self.is_product or value.type is not int64:
            return b.convert(value, self.type)
        return b(ops.shr, b(ops.add, b(ops.shr, value, 31), 1), 1)

    def _of(self, value: Value) -> Value:
        return undefined(self.type) if is_undefined(value) else self.values[value]

    def _define(self, value: Value, op: Op | None = None) -> Value:
        self.values[value] = Value(self.type, value.name, op)
        return self.values[value]

    def _carry(self, loop: Op, start: Value, argument: Value, result: Value) -> None:
        loop.operands.append(start)
        loop.regions[0].arguments.append(self._define(argument))
        loop.results.append(self._define(result, loop))

    def _visit(self, region: Region) -> None:
        joins = self.chain.joins
        for op in list(region.ops):
            if op.kind in ops.LOOPS:
                own = [c for c in ops.carried(op) if c[1] in joins or c[3] in joins]
                for initial, argument, _, result in own:
                    self._carry(op, self._of(initial), argument, result)
                self._visit(op.regions[0])
                op.regions[0].results += [self._of(following) for _, _, following, _ in own]
            elif op.kind is ops.if_:
                for arm in op.regions:
                    self._visit(arm)
                for result, *yields in [m for m in ops.merged(op) if m[0] in joins]:
                    op.results.append(self._define(result, op))
                    for arm, value in zip(op.regions, yields, strict=True):
                        arm.results.append(self._of(value))
            elif op.kind is ops.select and op.result in joins:
                with self._beside(op) as b:
                    arms = map(self._of, op.operands[1:])
                    self.values[op.result] = b(ops.select, op.operands[0], *arms)
            elif op in self.chain.checks and op.operands[1] not in self.values:
                self._step(op)

    def _step(self, check: Op) -> None:
        test, members = check.operands[0].op, self.chain.members
        assert test
        with self._beside(check) as b:
            terms = [self._of(v) if v in members else self._scaled(b, v) for v in test.operands]
            self.values[check.operands[1]] = b(overflow.TESTED[test.kind], *terms)

    @contextmanager
    def _beside(self, op: Op, *, after: bool = False) -> Iterator[Builder]:
        b, home = Builder(Region()), self.uses.homes[op]
        b.span = op.span
        yield b
        place = home.ops.index(op) + after
        home.ops[place:place] = b.region.ops
