"""Loop reversal: visits the steps from last to first, recomputing states from checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, Value, constant, literal
from wootz.passes.derivatives import lockstep
from wootz.passes.derivatives.forward_sweep import ForwardSweep
from wootz.passes.derivatives.memory import ONE, ZERO

Step = Callable[..., Sequence[Value]]
"""Takes a step's number and some values, and gives new ones."""


class LoopReversal:
    """Each step is undone while its state is in the buffer."""

    def __init__(self, sweep: ForwardSweep, loop: Op) -> None:
        kept = sweep.record.loops[loop]
        self.b, self.sweep, self.loop, self.checkpoints = sweep.b, sweep, loop, kept.checkpoints
        self.own_steps = self.steps = sweep.uniform(loop, kept.steps)
        # Lanes that met in a step must meet in it again, so all go through the longest's steps.
        meets = loop.effects & Effect.CONVERGES and not lockstep.is_collective(loop)
        if meets and literal(self.steps) is None:
            self.steps = self.b(ops.simd_reduce, self.steps, operator="maximum")

    def run(self, undo: Step, sums: Sequence[Value]) -> Sequence[Value]:
        b, radix = self.b, self.checkpoints.radix
        if self.checkpoints.is_one_block:
            return _downwards(b, ZERO, self.steps, self.if_taken(undo), sums)

        def undo_block(block: Value, *sums: Value) -> Sequence[Value]:
            first = b(ops.mul, block, radix)
            stop = b(ops.add, first, radix)
            b.if_(b(ops.lt, stop, self.steps), lambda: self.refill(block, stop))
            return _downwards(b, first, b(ops.minimum, stop, self.steps), self.if_taken(undo), sums)

        blocks = b(ops.floordiv, b(ops.add, self.steps, radix - 1), radix)
        return _downwards(b, ZERO, blocks, undo_block, sums)

    def refill(self, block: Value, stop: Value) -> list[Value]:
        """Put the states of `block` in the buffer.

        The inner loop has no branch of ours, so a back end can fetch for several steps at once.
        """
        b, radix = self.b, constant(int64, self.checkpoints.radix)

        def advance(step: Value, *state: Value) -> list[Value]:
            self.checkpoints.save_on_tape(step, state)
            replay = self.sweep.replay(self.loop, step, state, keeps=False)
            return replay.all(self.loop.regions[0].results[1:])

        def run_block(first: Value, *state: Value) -> list[Value]:
            self.checkpoints.save_block(first, state)
            steps = [first, b(ops.minimum, b(ops.add, first, radix), stop), ONE]
            return b.for_(steps, state, lambda *own: [TRUE, *self.if_taken(advance)(*own)])

        start, state = self.checkpoints.resume(block)
        b.for_([start, stop, radix], state, lambda *own: [TRUE, *run_block(*own)])
        return []

    def if_taken(self, do: Step) -> Step:
        """`do`, for the steps that this thread took."""
        if self.steps is self.own_steps:
            return do
        return lambda step, *values: self.b.if_(
            self.b(ops.lt, step, self.own_steps), lambda: do(step, *values), lambda: values
        )


def _downwards(
    b: Builder, low: Value, stop: Value, do: Step, values: Sequence[Value]
) -> list[Value]:
    bounds = [b(ops.sub, stop, 1), b(ops.sub, low, 1), b(ops.neg, ONE)]
    return b.for_(bounds, values, lambda *own: [TRUE, *do(*own)])
