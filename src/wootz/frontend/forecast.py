"""Foresees that a kernel will pass the limit on expressions, long before it has.

A long source is simply counted. Only repetition makes much of a short one. So the cost of each
inlined call and unrolled iteration is measured, and one that has recurred is taken to hold again:
for a call with arguments of the same form, and for the rest of a loop that decides nothing at
compile time. Such work is then only counted, and a value of the right form stands for its result.
That makes the run a dry one: if it ends within the limit, the function is compiled again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, cast

from wootz.frontend.context import MAX_STEPS, Context
from wootz.frontend.operations.join import Join
from wootz.frontend.values import (
    Closure,
    Complex,
    Matrix,
    Object,
    Scalar,
    TileValue,
    View,
    clock,
    is_number,
)
from wootz.ir.core import Region, Value, literal

_WORTH_FORESEEING = 5000
"""Expressions. A kernel with fewer is compiled once, with nothing measured."""
_RECURRENCES = 3
_DISCOUNT = 32
_LONG_BLOCK = 500
_EXITS = (ast.Return, ast.Break, ast.Continue, ast.Raise, ast.Assert, ast.Yield, ast.YieldFrom)


class Cost(NamedTuple):
    """`path` sums the hashes of all that has steered the work, and `decisions` counts the tests in
    the user's code that were settled at compile time.
    """

    steps: int
    path: int
    decisions: int


class Forecaster(Context):
    _path = _decisions = 0
    _may_skip, _has_skipped = True, False
    _calls: dict[Hashable, list[Cost]]
    _results: dict[Hashable, Object]

    def note(self, choice: Hashable, *, is_decision: bool = False) -> None:
        """Say that `choice` steers the work to come."""
        self._path += hash((choice,))
        if is_decision:  # Outside its loops, which `any` may leave, the library tests only types.
            frame = self.frame
            self._decisions += not frame.in_library or any(lp.frame is frame for lp in self.loops)

    def foresee(self, statements: Sequence[ast.stmt]) -> None:
        """Refuse a long block at once, if its plain text takes the kernel past the limit."""
        if len(statements) > _LONG_BLOCK and self._steps + _least_steps(statements) > MAX_STEPS:
            self.step(MAX_STEPS + 1)

    def exactly(self, translate: Callable[[], Object]) -> Object:
        """What `translate` gives when nothing is skipped."""
        self._calls, self._results = {}, {}
        mark, steps = self.state.mark(), self._steps
        attempt = Region()  # Of its own, so that what is remembered by region is dropped with it.
        try:
            with self.b.inside(attempt):
                result = translate()
            if not self._has_skipped:
                return result
        except Exception:
            if not self._has_skipped or self._steps > MAX_STEPS:
                raise
        finally:
            self.b.region.ops += [] if self._has_skipped else attempt.ops
        self.state.undo(mark)
        self.b.count_towards_limit(-sum(1 for _ in attempt.walk()))
        self._may_skip, self._has_skipped, self._steps = False, False, steps
        return translate()

    def discounted(self, work: Callable[[], Object]) -> Object:
        """Do all of an array function's work, of which the user wrote only the call."""
        if self.frame.in_library:
            return work()
        steps, may_skip, self._may_skip = self._steps, self._may_skip, False
        try:
            return work()
        finally:
            self._steps, self._may_skip = steps + (self._steps - steps) // _DISCOUNT, may_skip

    def inlined(
        self, callee: Object, given: Iterable[Object], call: Callable[[], Object]
    ) -> Object:
        """The result of `call`, or a stand-in for it."""
        is_closure = isinstance(callee, Closure)
        self.note(identity := callee.node if isinstance(callee, Closure) else callee)
        if self._steps < _WORTH_FORESEEING or not self._may_skip:
            return call()
        key = identity, _form(tuple(given)), self.order
        costs = self._calls.setdefault(key, [])
        if _is_steady(costs) and key in self._results:
            self._skip(costs[-1], 1)
            join = Join(self, next(clock))
            return join.fill(join.opened(self._results[key], self.state.__getitem__), Value)
        before, result = self._so_far(), call()
        costs.append(cost := self._since(before))
        # A closure may decide by variables that are not among its arguments.
        if (result is None or _is_computed(result)) and not (is_closure and cost.decisions):
            self._results[key] = result
        return result

    def unrolled(self, count: int, targets: frozenset[str]) -> Callable[[Callable[[], None]], bool]:
        """A function to run each of `count` iterations, which assign the variables `targets`.

        It gives whether it has skipped the iteration.
        """
        self.note(count)
        costs: list[Cost] = []
        start, left, changes_nothing = next(clock), count, False

        def run(iteration: Callable[[], None]) -> bool:
            nonlocal left, changes_nothing
            left -= 1
            if self._steps < _WORTH_FORESEEING:
                iteration()
                return False
            if _is_steady(costs) and not costs[-1].decisions:
                if self._steps + costs[-1].steps * (left + 1) > MAX_STEPS:
                    self.step(MAX_STEPS + 1)
                if changes_nothing and left > 0 and self._may_skip:
                    self._skip(costs[-1], 1)
                    return True
            before, mark = self._so_far(), self.state.mark()
            iteration()
            costs.append(self._since(before))
            changes_nothing = self._may_skip and all(
                _form(old) == _form(self.state[slot])
                for slot, old in self.state.replaced_since(mark).items()
                if slot[0].born < start and slot[1] not in targets
            )
            return False

        return run

    def _so_far(self) -> Cost:
        return Cost(self._steps, self._path, self._decisions)

    def _since(self, before: Cost) -> Cost:
        return Cost(*(now - then for now, then in zip(self._so_far(), before, strict=True)))

    def _skip(self, cost: Cost, times: int) -> None:
        self._has_skipped = True
        self._path += cost.path * times
        self._decisions += cost.decisions * times
        self.step(cost.steps * times)


def forecaster(cx: Context) -> Forecaster:
    return cast(Forecaster, cx)


def _least_steps(statements: Sequence[ast.stmt]) -> int:
    """The expressions that a block is sure to evaluate, or some of them."""
    pending: list[ast.expr] = []
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AugAssign):
            pending.append(statement.value)
        elif any(isinstance(node, _EXITS) for node in ast.walk(statement)):
            break
    count = 0
    while pending:
        node = pending.pop()
        count += not isinstance(node, ast.Constant | ast.Starred)
        if isinstance(node, ast.BinOp):
            pending += node.left, node.right
        elif isinstance(node, ast.Subscript):
            pending += node.value, node.slice
        elif isinstance(node, ast.Call):
            pending += node.func, *node.args
        elif isinstance(node, ast.Attribute):
            pending.append(node.value)
        elif isinstance(node, ast.Tuple | ast.List):
            pending += node.elts
    return count


def _is_steady(costs: list[Cost]) -> bool:
    return len(costs) >= _RECURRENCES and len(set(costs[-_RECURRENCES:])) == 1


def _is_computed(value: Object) -> bool:
    """Whether `value` is made of numbers that are known only at run time."""
    if isinstance(value, tuple | Matrix):
        return all(map(_is_computed, value.items if isinstance(value, Matrix) else value))
    return isinstance(value, Scalar | Complex | TileValue)


def _form(value: Object) -> Hashable:
    """All of `value` that is known at compile time."""
    match value:
        case Scalar(inner, weak):
            return inner.type, weak, value.narrowed
        case Complex(real, _, weak):
            return Complex, real.type, weak
        case TileValue(parts, weak):
            return parts[0].type, len(parts), weak
        case Matrix(shape, items):
            return shape, _form(items)
        case View(dtype, pointer, _, shape):
            return dtype, pointer.type, *map(literal, shape)
        case tuple():
            return type(value), *map(_form, value)
    if is_number(value) or isinstance(value, str):
        return type(value), value
    return _Identity(value)


class _Identity:
    """Equal only for the same object, which it keeps alive."""

    def __init__(self, value: Object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)
