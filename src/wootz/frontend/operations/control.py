"""Branches and loops on run-time values.

Each arm or body is run into a region of its own and then undone; the slots that it changed are
merged into the results of the IR's `if` or loop.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from wootz.dtypes import int64
from wootz.frontend.context import MAX_NESTING, Attempt, Context, Loop, Unreachable
from wootz.frontend.operations import numbers, spills
from wootz.frontend.operations.join import Fixed, Hole, Join, Skeleton, allocations_in
from wootz.frontend.operations.overflow import checks
from wootz.frontend.state import IRRELEVANT, RESULT, UNBOUND, Clash, Exit, MaybeBound, Slot
from wootz.frontend.values import Instance, Object, clock, number
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Constant, Region, Value
from wootz.ir.types import Type

_REUSED_MEMORY = (
    "is an array that was made in a loop, and every iteration makes it in the same memory",
    "make the arrays before the loop, and swap them or copy one to the other",
)


@dataclass
class _Path:
    """The code of one arm or body, and what it leaves behind."""

    region: Region = field(default_factory=Region)
    given: Value = TRUE
    truth: bool = True
    changes: dict[Slot, Object] = field(default_factory=dict)
    value: Object = None
    faults: bool = False

    def run(self, cx: Context, code: Callable[[], Object]) -> None:
        """Add `code` to the path."""
        if cx.nesting >= MAX_NESTING:
            cx.fail(
                f"branches and loops are nested more than {MAX_NESTING} deep",
                "use a loop or a table",
            )
        mark = cx.state.mark()
        cx.nesting += 1
        try:
            with self.inside(cx):
                self.apply(cx)
                self.value = code()
        except Unreachable:
            self.faults = True
        finally:
            cx.nesting -= 1
            self.changes = cx.state.undo(mark)

    def visit(self, cx: Context, code: Callable[[], Object]) -> Object:
        """Add `code` to the path, and give its value in place of making that the path's."""
        own = self.value
        self.run(cx, code)
        own, self.value = self.value, own
        return own

    def inside(self, cx: Context) -> contextlib.AbstractContextManager[None]:
        return cx.b.inside(self.region, self.given, self.truth)

    def apply(self, cx: Context) -> None:
        for slot, value in self.changes.items():
            cx.state[slot] = value

    def leaves(self, cx: Context, slot: Slot) -> Object:
        """What the code after the path will find in `slot`."""
        read, (owner, key) = cx.state.after(self.changes), slot
        is_variable = owner is cx.frame and isinstance(key, str) and key != RESULT
        if is_variable and not cx.frame.captured and read((owner, Exit.RETURNED)) is True:
            return IRRELEVANT
        return IRRELEVANT if self.faults else read(slot)


def branch(
    cx: Context,
    condition: Value,
    then: Callable[[], Object],
    otherwise: Callable[[], Object],
    rest: Callable[[], None] | None = None,
) -> Object:
    """Run one of two pieces of code, and give its value.

    If just one of them skips the rest of its block, `rest` is run as part of the other, where
    range analysis can see the condition.
    """
    if isinstance(condition, Constant):
        return then() if condition.value else otherwise()
    join = Join(cx, next(clock), condition)
    paths = _Path(given=condition), _Path(given=condition, truth=False)
    for path, code in zip(paths, (then, otherwise), strict=True):
        path.run(cx, code)
    staying = [path for path in paths if path.changes.get((cx.frame, Exit.SKIPPING)) is not True]
    if rest and len(staying) == 1 and not any(path.faults for path in paths):
        staying[0].run(cx, rest)
    if any(path.faults for path in paths):
        return _fault_or_go_on(cx, *sorted(paths, key=lambda path: not path.faults))

    _merge_spills(cx, join, paths)
    slots = [slot for slot in paths[0].changes | paths[1].changes if slot[0].born < join.start]
    columns = [[*(path.leaves(cx, slot) for slot in slots), path.value] for path in paths]
    reads = [cx.state.after(path.changes) for path in paths]
    templates = [join.widen(Fixed(a, reads[0]), b, reads[1]) for a, b in zip(*columns, strict=True)]
    for path, column, read in zip(paths, columns, reads, strict=True):
        with path.inside(cx):
            for template, value in zip(templates, column, strict=True):
                path.region.results += join.flatten(template, value, read)
    results = iter(cx.b.attach_if(condition, paths[0].region, paths[1].region))
    *merged, value = [join.fill(template, lambda _: next(results)) for template in templates]
    for slot, new in zip(slots, merged, strict=True):
        cx.state[slot] = new
    return cx.usable(value, "this")


def _merge_spills(cx: Context, join: Join, paths: Sequence[_Path]) -> None:
    """A list that an arm has spilled and written is spilled in the other arm too."""
    left = [spills.taken_from(path.changes) for path in paths]
    for owner in left[0] | left[1]:
        made = [
            spills.made_in(p.region, own.get(owner)) for p, own in zip(paths, left, strict=True)
        ]
        before = spills.current(cx, owner)
        olds = [spill if owner in own else before for spill, own in zip(made, left, strict=True)]
        cx.state[owner, spills.SPILL] = None
        for path, other, spill, old in zip(paths, paths[::-1], made, olds[::-1], strict=True):
            if spill and owner.born < join.start and (owner, 0) in path.changes:
                fill = functools.partial(spills.fill_from, cx, spill, owner, old)
                if other.visit(cx, fill):
                    cx.state[owner, spills.SPILL] = spills.moved_out(cx, spill, path.region)
                    break


def _fault_or_go_on(cx: Context, faulting: _Path, other: _Path) -> Object:
    """A faulted thread does nothing more, so the other arm needs no branch around it."""
    taken = faulting.given if faulting.truth else cx.b(ops.not_, faulting.given)
    *before, last = faulting.region.ops
    if (
        last.kind is ops.check
        and last.operands[0] is FALSE
        and not any(op.effects for op in before)
    ):
        last.operands[0] = cx.b(ops.not_, taken)
        cx.b.region.ops += faulting.region.ops
    else:
        cx.b.attach_if(taken, faulting.region, Region())
    cx.b.region.ops += other.region.ops
    if other.faults:
        raise Unreachable
    other.apply(cx)
    return other.value


def switch(cx: Context, place: Value, arms: Sequence[Callable[[], Object]]) -> Object:
    """Run the arm at `place`, found by halving so that many arms nest only a little."""

    def among(low: int, high: int) -> Object:
        if high - low == 1:
            return arms[low]()
        middle = (low + high) // 2
        below = cx.b(ops.lt, place, middle)
        return branch(cx, below, lambda: among(low, middle), lambda: among(middle, high))

    return among(0, len(arms))


def unless(cx: Context, exit: Exit, code: Callable[[], None]) -> None:
    """Run `code` on the paths that are not leaving by `exit`."""
    flag = cx.state[cx.frame, exit]

    def stay() -> None:
        set_exits(cx, False)
        code()

    def leave() -> None:
        for other in Exit:
            if cx.state[cx.frame, other] == flag:
                cx.state[cx.frame, other] = True

    branch(cx, numbers.nonzero(cx, flag), leave, stay)


def set_exits(cx: Context, value: Object, exits: Sequence[Exit] = tuple(Exit)) -> None:
    for exit in exits:
        if cx.state[cx.frame, exit] is not value:
            cx.state[cx.frame, exit] = value


@contextlib.contextmanager
def looping(cx: Context, assigned: frozenset[str]) -> Iterator[Loop]:
    cx.loops.append(Loop(cx.frame, assigned))
    try:
        yield cx.loops[-1]
    finally:
        cx.loops.pop()


def repeat(
    cx: Context, loop: Loop, body: Callable[..., None], bounds: Sequence[Value] = ()
) -> None:
    """Run `body` until it sets `Exit.STOPPING`, or with `bounds` once for each of their range.

    What the loop carries, and in which types, is found by compiling the body again until it
    leaves nothing that its own start did not allow for.
    """
    join, entry = Join(cx, next(clock), is_parallel=loop.is_parallel), cx.state.__getitem__
    ends = [checks.known_range(cx, bound) for bound in bounds[:2]]
    variables = [(cx.frame, name) for name in sorted(loop.assigned)]
    carried: dict[Slot, Skeleton] = {
        slot: _allowing_change(join, cx, slot) for slot in variables if entry(slot) is not UNBOUND
    }
    hoisted: set[Instance] = set()
    while True:
        path, attempt = _Path(Region([Value(int64)] if bounds else [])), Attempt(join.start)
        if ends and ends[0] and ends[1]:
            cx.ranges[path.region.arguments[0]] = min(*ends[0], *ends[1]), max(*ends[0], *ends[1])
        _run_body(cx, join, path, attempt, carried, body)
        left = {k: v for k, v in spills.taken_from(path.changes).items() if k.born < join.start}
        results = carried | _widened(cx, join, path, carried)
        seen = [s for s in results if s in carried or _is_seen_at_start(cx, attempt, path, s)]
        for slot in seen:
            if not isinstance(results[slot], Clash) and _keeps_own_memory(cx, path, slot):
                results[slot] = Clash(*_REUSED_MEMORY, cx.b.span)
        is_stable = all(results[slot] is carried.get(slot) for slot in seen)
        if is_stable and not spills.prepare_loop(cx, loop, left, hoisted):
            break
        carried |= {slot: results[slot] for slot in seen}
    for slot, error in attempt.read_unbound.items():
        if error and slot not in carried:
            raise error
    _attach_loop(cx, join, path, results, bounds)


def _widened(
    cx: Context, join: Join, path: _Path, carried: dict[Slot, Skeleton]
) -> dict[Slot, Skeleton]:
    """The templates that had to grow to cover what the body left."""
    entry, read, wider = cx.state.__getitem__, cx.state.after(path.changes), {}
    for slot in path.changes:
        owner, key = slot
        if owner.born < join.start and key not in (Exit.SKIPPING, Exit.STOPPING):
            old = carried.get(slot) or Fixed(entry(slot), entry)
            if (new := join.widen(old, path.leaves(cx, slot), read)) is not old:
                wider[slot] = new
    return wider


def _keeps_own_memory(cx: Context, path: _Path, slot: Slot) -> bool:
    """Whether the body leaves an array in `slot` that the next iteration will allocate again."""
    allocations = allocations_in(path.leaves(cx, slot), cx.state.after(path.changes))
    return bool(allocations) and not allocations.isdisjoint(path.region.walk())


def _attach_loop(
    cx: Context, join: Join, path: _Path, results: dict[Slot, Skeleton], bounds: Sequence[Value]
) -> None:
    entry, read = cx.state.__getitem__, cx.state.after(path.changes)
    with path.inside(cx):
        stopping = TRUE if path.faults else numbers.nonzero(cx, read((cx.frame, Exit.STOPPING)))
        path.region.results = [cx.b(ops.not_, stopping)]
        for slot, template in results.items():
            path.region.results += join.flatten(template, path.leaves(cx, slot), read)
    initial: list[Value] = []
    names: list[str] = []
    for slot, template in results.items():
        initial += join.flatten(template, entry(slot), entry)
        names += [slot[1] if isinstance(slot[1], str) else ""] * (len(initial) - len(names))
    # Slots that only the code after the loop reads come last, and have no arguments yet.
    unseen = range(len(path.region.arguments) - bool(bounds), len(initial))
    path.region.arguments += [Value(initial[k].type, names[k]) for k in unseen]
    kind = ops.for_ if bounds else ops.loop
    values = iter(cx.b.attach_loop(kind, [*bounds, *initial], path.region))
    for slot, template in results.items():
        cx.state[slot] = join.fill(template, lambda _: next(values))


def _allowing_change(join: Join, cx: Context, slot: Slot) -> Skeleton:
    """A first guess for a variable that the loop assigns, which usually saves a second pass."""
    value, read = cx.state[slot], cx.state.__getitem__
    template = join.opened(value, read, constants=True)
    is_guessed = isinstance(value, MaybeBound) or isinstance(template, Hole)
    return template if is_guessed else Fixed(value, read)


def _run_body(
    cx: Context,
    join: Join,
    path: _Path,
    attempt: Attempt,
    carried: dict[Slot, Skeleton],
    body: Callable[..., None],
) -> None:
    counter = [number(value, weak=True) for value in path.region.arguments]

    def iteration() -> None:
        for slot, template in carried.items():

            def argument(type: Type, name: str = str(slot[1])) -> Value:
                path.region.arguments.append(Value(type, name))
                return path.region.arguments[-1]

            cx.state[slot] = join.fill(template, argument)
        body(*counter)

    cx.attempts.append(attempt)
    try:
        path.run(cx, iteration)
    finally:
        cx.attempts.pop()


def _is_seen_at_start(cx: Context, attempt: Attempt, path: _Path, slot: Slot) -> bool:
    """Whether an iteration could depend on what the one before it left in `slot`."""
    if slot[1] == RESULT or isinstance(slot[1], Exit):
        return False
    if cx.state[slot] is not UNBOUND or slot in attempt.read_unbound:
        return True
    return isinstance(path.leaves(cx, slot), MaybeBound)
