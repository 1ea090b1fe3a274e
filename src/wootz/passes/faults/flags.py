"""Turns checks into a flag, because a trap or a thread that leaves early can hang a GPU.

A thread that fails a check reports it and is no longer `alive`. It goes on through the kernel,
but touches no memory and leaves its loops. What it computes is garbage, and what it would have
stored is missing, so threads that depend on it must stop before they use either:

- The lanes of a SIMD-group vote before each thing that they do together.
- A group shares a mailbox in group memory. A faulting thread sets it, all read it after the next
  barrier, and from then on the group is not `running`. Two mailboxes are used in turn, so that a
  fault just after a barrier is not seen by the threads that are still reading that barrier's.
  Where the kernel's own arrays leave no room for them, one element is borrowed at each barrier.

Until then the faulted thread must reach the same barriers as the others. It does where the way
there is computed without memory. Where it is not, a barrier is added before the choice is made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wootz.dtypes import int32
from wootz.ir import ops, tiles
from wootz.ir.analyses.liveness import needed
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import (
    Effect,
    Function,
    Geometry,
    Op,
    Region,
    Role,
    Value,
    constant,
    literal,
    undefined,
)
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space, pointer_of
from wootz.passes.cooperation.arena import allocations, arena_size, bytes_of
from wootz.passes.faults.waits import abandon_waits

_GUARDED = (
    ops.load,
    ops.store,
    ops.atomic,
    ops.report,
    ops.heap,
    ops.parallel,
    ops.library,
    *tiles.ACCESSES,
)


def lower_faults(
    function: Function, geometry: Geometry, group_memory: int | None = None
) -> Function:
    """Requires: barriers under uniform control. Ensures: no `check`."""
    if not function.effects & Effect.FAULTS:
        return function
    function = abandon_waits(function)
    is_full = group_memory is not None and arena_size(function) == group_memory
    lender = max(allocations(function, Space.GROUP), key=bytes_of) if is_full else None
    return _Lowering(function, geometry, lender).function(function)


class _Flags(NamedTuple):
    """`turn` counts the mailboxes read. It and `running` are the same throughout a group."""

    alive: Value
    running: Value
    turn: Value

    @property
    def are_known(self) -> bool:
        """Whether the whole group is sure to know of any fault so far."""
        return self.alive is self.running


class _Lowering(Rewriter):
    def __init__(self, function: Function, geometry: Geometry, lender: Op | None) -> None:
        super().__init__()
        self.source = function
        self.grid = function.having(Role.GRID) if geometry.rank else []  # A task has no threads.
        self.flags = _Flags(TRUE, TRUE, constant(int32, 0))
        self.voted = {TRUE, FALSE}
        self.mailboxes: Value | None = None
        self.lender: Op | None = None
        if not _may_fault_before_barrier(function.body):
            return
        if lender:
            self.lender = lender
            self.bind(lender.results, self.unchanged(lender))
            self.b.effect(ops.store, *self.borrowed_element(lender), _element(lender, 0))
        else:
            self.mailboxes = self.b(ops.allocate, type=Pointer(Space.GROUP, int32), count=2)
            self.mailboxes.name = "fault signals"
            for turn in range(2):
                self.b.effect(ops.store, self.mailboxes, constant(int32, turn), constant(int32, 0))
        self.b.effect(ops.barrier)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op is self.lender:
            return self.all(op.results)
        if op.kind is ops.check:
            self.check(op)
            return []
        if op.effects & Effect.SYNCHRONISES:
            return self.as_a_group(op)
        if op.effects & Effect.CONVERGES:
            self.vote()
        return self.while_alive(op) if _is_guarded(op) else super().rewrite(op)

    def check(self, op: Op) -> None:
        b, flags = self.b, self.flags
        holds, *values = self.all(op.operands)

        def report() -> list[Value]:
            if op.attributes["site"] is not None:
                position = [b(ops.index, size, axis=axis) for axis, size in enumerate(self.grid)]
                b.effect(ops.report, *values, *position, fault=True, **op.attributes)
            if self.mailboxes:
                b.effect(ops.store, *self.mailbox(), constant(int32, 1))
            return []

        b.if_(b(ops.and_, flags.alive, b(ops.not_, holds)), report)
        self.flags = flags._replace(alive=b(ops.and_, flags.alive, holds))

    # Work without barriers

    def vote(self) -> None:
        """Stop all the active lanes if one has stopped."""
        b, flags = self.b, self.flags
        if not (flags.alive in self.voted or flags.are_known):
            alive = b(ops.eq, b(ops.simd_ballot, b(ops.not_, flags.alive)), 0)
            self.voted.add(alive)
            self.flags = flags._replace(alive=alive)

    def while_alive(self, op: Op) -> Sequence[Value]:
        """`op` for the threads that are alive when they reach it."""
        outer = self.flags

        def run() -> list[Value]:
            self.flags = outer._replace(alive=TRUE)
            results = self.carrying_alive(op) if op.effects & Effect.FAULTS else self.unchanged(op)
            return [*results, self.flags.alive]

        *results, alive = self.b.if_(outer.alive, run, lambda: [*_garbage(op), FALSE])
        self.flags = outer._replace(alive=alive) if op.effects & Effect.FAULTS else outer
        return results

    def unchanged(self, op: Op) -> Sequence[Value]:
        return self.copy(op, self.all(op.operands))

    def carrying_alive(self, op: Op) -> Sequence[Value]:
        before = self.flags

        def arm(region: Region) -> list[Value]:
            self.flags = before
            return [*self.region(region), self.flags.alive]

        def iteration(*arguments: Value) -> list[Value]:
            again, *carried = self.region(op.regions[0], arguments[:-1])
            if op.effects & Effect.CONVERGES:
                self.vote()
            return [self.b(ops.and_, again, self.flags.alive), *carried, self.flags.alive]

        *results, alive = self.rebuild(op, [TRUE], arm, iteration)
        self.flags = before._replace(alive=alive)
        return results

    def rebuild(
        self,
        op: Op,
        extra: Sequence[Value],
        arm: Callable[[Region], Sequence[Value]],
        iteration: Callable[..., Sequence[Value]],
    ) -> Sequence[Value]:
        """A branch or loop like `op`, with more results after its own."""
        b, operands = self.b, self.all(op.operands)
        if op.kind is ops.if_:
            return b.if_(operands[0], lambda: arm(op.regions[0]), lambda: arm(op.regions[1]))
        if op.kind is ops.loop:
            return b.loop([*operands, *extra], iteration)
        return b.for_(operands[:3], [*operands[3:], *extra], iteration, **op.attributes)

    # Work with barriers

    def as_a_group(self, op: Op) -> Sequence[Value]:
        """`op` for all the group's threads, or for none."""
        # A broadcast from a thread that does not exist would read what nobody wrote.
        is_broadcast = op.kind is ops.group_broadcast
        if is_broadcast or self.needs_memory(_choices(op)):
            self.broadcast()
        if not (is_broadcast or op.regions):
            results = self.unchanged(op)
            self.read_mailbox()
            return results
        outer = self.flags

        def run() -> list[Value]:
            self.flags = _Flags(TRUE if outer.are_known else outer.alive, TRUE, outer.turn)
            is_safe = outer.are_known and not op.effects & Effect.FAULTS
            return [*(self.unchanged(op) if is_safe else self.carrying_flags(op)), *self.flags]

        *results, alive, running, turn = self.b.if_(
            outer.running, run, lambda: [*_garbage(op), FALSE, FALSE, outer.turn]
        )
        self.flags = _Flags(alive, running, turn)
        return results

    def carrying_flags(self, op: Op) -> Sequence[Value]:
        before = self.flags
        endings = [before] if op.kind is ops.for_ else []

        def arm(region: Region) -> list[Value]:
            self.flags = before
            results = self.region(region)
            endings.append(self.flags)
            return [*results, *self.flags]

        def iteration(*arguments: Value) -> list[Value]:
            (body,), (*own, alive, _, turn) = op.regions, arguments
            self.flags = _Flags(alive, TRUE, turn)
            again, *carried = self.region(body, own)
            if self.needs_memory(body.results[:1]):
                self.broadcast()
            elif not (self.flags.are_known or _always_waits(body)):
                # If no iteration passed a barrier, the group would never learn that it must leave.
                self.broadcast_if(self.b(ops.and_, again, self.b(ops.eq, self.flags.turn, turn)))
            endings.append(self.flags)
            return [self.b(ops.and_, again, self.flags.running), *carried, *self.flags]

        *results, alive, running, turn = self.rebuild(op, before, arm, iteration)
        is_known = all(flags.are_known for flags in endings)
        self.flags = _Flags(running if is_known else alive, running, turn)
        return results

    def needs_memory(self, values: Sequence[Value]) -> bool:
        """Whether a thread that has just faulted may have garbage in one of `values`."""
        if self.flags.are_known or not values:
            return False
        sources = needed(self.source, values)
        return any(isinstance(s, Op) and (s.kind in _GUARDED or _is_guarded(s)) for s in sources)

    def broadcast(self) -> None:
        if not self.flags.are_known:
            self.b.effect(ops.barrier)
            self.read_mailbox()

    def broadcast_if(self, condition: Value) -> None:
        before = self.flags

        def broadcast() -> _Flags:
            self.broadcast()
            return self.flags

        self.flags = _Flags(*self.b.if_(condition, broadcast, lambda: before))

    def mailbox(self) -> tuple[Value, Value]:
        """The address of the mailbox whose turn it is."""
        assert self.mailboxes
        return self.mailboxes, self.b(ops.and_, self.flags.turn, 1)

    def read_mailbox(self) -> None:
        """Learn, just after a barrier, of the faults before it."""
        b, flags = self.b, self.flags
        if not flags.are_known:
            if self.lender:
                is_quiet = self.poll(self.lender)
            else:
                is_quiet = b(ops.eq, b(ops.load, *self.mailbox()), 0)
            running = b(ops.and_, flags.running, is_quiet)
            self.flags = _Flags(running, running, b(ops.add, flags.turn, 1))

    def borrowed_element(self, lender: Op) -> tuple[Value, Value]:
        """The address of the borrowed element."""
        return self[lender.result], constant(int32, 0)

    def poll(self, lender: Op) -> Value:
        """Whether all are alive. One that is not spoils an element, which none will need again."""
        b, zero, one = self.b, _element(lender, 0), _element(lender, 1)

        def is_zero() -> Value:
            found = b(ops.eq, b(ops.load, *self.borrowed_element(lender)), zero)
            b.effect(ops.barrier)
            return found

        def spoil() -> list[Value]:
            b.effect(ops.store, *self.borrowed_element(lender), b(ops.select, was_zero, one, zero))
            return []

        was_zero = is_zero()
        b.if_(b(ops.not_, self.flags.alive), spoil)
        b.effect(ops.barrier)
        return b(ops.eq, is_zero(), was_zero)


def _element(allocation: Op, number: int) -> Value:
    return constant(pointer_of(allocation.result.type).element, number)


def _is_guarded(op: Op) -> bool:
    """Whether a thread that has faulted skips `op`."""
    if op.kind in _GUARDED:
        return not _is_own_element(op)
    return bool(op.regions) and not op.effects & Effect.SYNCHRONISES


def _is_own_element(op: Op) -> bool:
    """Whether `op` accesses a fixed element of the thread's memory, which can do no harm."""
    source = op.operands[0].op if op.kind in (ops.load, ops.store) else None
    if not source or source.kind is not ops.allocate or literal(op.operands[1]) is None:
        return False
    is_own = pointer_of(source.result.type).space is Space.THREAD
    return is_own and 0 <= literal(op.operands[1]) < source.attributes["count"]


def _garbage(op: Op) -> list[Value]:
    return [undefined(result.type) for result in op.results]


def _choices(op: Op) -> list[Value]:
    """The operands that decide which way a branch or loop starts."""
    return op.operands[: {ops.if_: 1, ops.for_: 3}.get(op.kind, 0)]


def _always_waits(region: Region) -> bool:
    return any(op.kind.effects & Effect.SYNCHRONISES for op in region.ops)


def _may_fault_before_barrier(body: Region) -> bool:
    so_far = Effect.NONE
    for op in body.ops:
        so_far |= op.effects
        if so_far & Effect.FAULTS and op.effects & Effect.SYNCHRONISES:
            return True
    return False
