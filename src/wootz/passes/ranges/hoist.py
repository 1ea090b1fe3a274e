"""Range-check hoisting: tests once, before a loop, the indices that move with its counter.

The bounds of a sparse matrix's row come from memory, so nothing about the launch decides them.
The test only chooses between two copies of the loop, and so cannot change what the kernel does.
It is for the prover to find that one copy needs no checks.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.ir import ops
from wootz.ir.builder import FALSE
from wootz.ir.core import Effect, Function, Op, Value
from wootz.ir.rewriter import Rewriter

_MAX_COPIED = 120
_UNCOPYABLE = Effect.ALLOCATES | Effect.CONVERGES

Access = tuple[Value, Value]
"""An index, and the length that it is checked against."""


def hoist_checks(function: Function) -> Function | None:
    """Requires: `sign` is set on loops. Gives `None` if no loop would gain."""
    if function.effects & Effect.SYNCHRONISES:
        return None  # A test that differs between threads would hide that results are uniform.
    loops = (op for op in function.body.walk() if op.kind is ops.for_)
    accesses = {loop: found for loop in loops if (found := _moving_accesses(loop))}
    return _Hoister(accesses).function(function) if accesses else None


def _moving_accesses(loop: Op) -> list[Access]:
    """The checked indices of a short innermost loop that are linear in its counter."""
    (body,), found = loop.regions, []
    if not loop.attributes["sign"]:
        return []
    # A degree for each value of the loop: 1 if linear in the counter, 0 if invariant, else more.
    degrees = dict.fromkeys(body.arguments, 2) | {body.arguments[0]: 1}
    for count, op in enumerate(body.walk()):
        if count > _MAX_COPIED or op.kind in ops.LOOPS or op.kind.effects & _UNCOPYABLE:
            return []
        own = [degrees.get(operand, 0) for operand in op.operands]
        is_sum = op.kind is ops.add or op.kind is ops.sub
        degree = max(own) if is_sum else sum(own) if op.kind is ops.mul else 2
        degrees.update(dict.fromkeys(op.results, degree))
        if op.kind is ops.check and (tested := op.operands[0].made_by(ops.within)):
            index, length = tested[0].made_by(ops.wrap) or tested
            if degrees.get(index) == 1 and length not in degrees and length is tested[1]:
                found.append((index, length))
    return found


class _Hoister(Rewriter):
    def __init__(self, accesses: dict[Op, list[Access]]) -> None:
        super().__init__()
        self.accesses = accesses

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.accesses:
            return super().rewrite(op)
        b, operands, sign = self.b, self.all(op.operands), op.attributes["sign"]
        start, stop, _ = operands[:3]

        def ends_are_within() -> list[Value]:
            ends = start, b(ops.add, stop, -sign)
            tests = [
                b(ops.within, self.at(op, index, end), self[length])
                for index, length in self.accesses[op]
                for end in ends
            ]
            return [b.all(tests)]

        def copy() -> Sequence[Value]:
            return self.copy(op, operands)

        runs = b(ops.lt, start, stop) if sign > 0 else b(ops.lt, stop, start)
        (is_safe,) = b.if_(runs, ends_are_within, lambda: [FALSE])
        return b.if_(is_safe, copy, copy)

    def at(self, loop: Op, value: Value, counter: Value) -> Value:
        """What `value` comes to in the iteration for `counter`."""
        (body,) = loop.regions
        wanted, steps = {value}, []
        for op in reversed(list(body.walk())):
            if not wanted.isdisjoint(op.results):
                wanted.update(op.operands)
                steps.append(op)
        early = {old: self[old] for old in wanted} | {body.arguments[0]: counter}
        for op in reversed(steps):
            # `small` was proved only of the iterations that run.
            early[op.result] = self.b(op.kind, *(early[old] for old in op.operands))
        return early[value]
