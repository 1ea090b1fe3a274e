"""The pass manager: what a step of the pipeline is, what it may consult, and how steps are run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from wootz.compiler.targets import Target
from wootz.errors import Span
from wootz.ir.core import Function, Geometry
from wootz.ir.verifier import verify
from wootz.passes.arithmetic.reciprocals import Divisor
from wootz.passes.collisions.privatisation import Job
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives.requirements import LaunchRequirements
from wootz.passes.host.outline import Task
from wootz.passes.ranges.prover import Oracle
from wootz.passes.threads.placement import LanePlan

FRONTEND = "frontend"
"""Stands for a pass, where the IR is wanted before the first."""


@dataclass
class Compilation:
    """A function on its way through the pipeline, and what has been decided of it so far.

    A host function has a `geometry` of no axes. So has each of its `tasks`, which goes through the
    rest of the pipeline beside it.
    """

    function: Function
    geometry: Geometry
    target: Target
    fastmath: bool = False
    definition: Span | None = None
    requirements: LaunchRequirements = field(init=False)
    oracle: Oracle = lambda question: False
    task: Task | None = None
    verifies: bool = field(default_factory=lambda: bool(os.environ.get("WOOTZ_VERIFY")))

    prologue: Function | None = None
    tasks: list[Compilation] = field(default_factory=list)
    was_rewritten: bool = False
    """Whether the last pass gave another function than it took."""

    # These are for `decisions.py` to set.
    is_tiled: bool = False
    is_serial: bool = False
    group_size: int = 1
    group_memory: int | None = None
    job: Job = field(init=False)
    vectors: LanePlan = field(default_factory=lambda: LanePlan(1, False))
    divisors: tuple[Divisor, ...] = ()
    cost: int = 1
    reports: bool = True

    @property
    def is_kernel(self) -> bool:
        return self.geometry.rank > 0

    def check(self, stage: str) -> None:
        if self.verifies:
            verify(self.function, stage)

    def keep_prologue(self, prologue: Function | None) -> None:
        self.prologue = prologue

    def keep_divisors(self, divisors: tuple[Divisor, ...]) -> None:
        self.divisors = divisors

    def keep_tasks(self, tasks: Sequence[Task]) -> None:
        self.tasks = [Compilation(t.function, self.geometry, self.target, task=t) for t in tasks]


Condition: TypeAlias = Callable[[Compilation], object]


class Pass(NamedTuple):
    """`rewrite` takes the function and the `arguments`, and gives the new function. If it gives a
    second result, there is a method that `keeps` it. With `cleans`, dead code is then removed.

    A pass is known by the name of `rewrite`, or where that is used twice by an `alias`.
    """

    rewrite: Callable[..., Any]
    arguments: Callable[[Compilation], Sequence[object]] = lambda c: ()
    when: Condition = lambda c: True
    cleans: bool = False
    keeps: Callable[[Compilation, Any], None] | None = None
    alias: str = ""

    @property
    def name(self) -> str:
        return self.alias or self.rewrite.__name__

    def apply(self, c: Compilation) -> None:
        before = c.function
        if self.when(c):
            result = self.rewrite(before, *self.arguments(c))
            if self.keeps:
                result, extra = result
                self.keeps(c, extra)
            c.function = result
            c.check(self.name)
            if self.cleans:
                remove_dead_code(c.function)
                c.check(f"remove_dead_code after {self.name}")
        c.was_rewritten = c.function is not before


class Decision(NamedTuple):
    """A step that changes no IR, and leaves what it finds in the compilation."""

    decide: Callable[[Compilation], None]
    when: Condition = lambda c: True

    def apply(self, c: Compilation) -> None:
        if self.when(c):
            self.decide(c)


Step: TypeAlias = Pass | Decision
Observer: TypeAlias = Callable[[str, list[Function]], None]

_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def run(steps: Iterable[Step], c: Compilation) -> Compilation:
    for step in steps:
        for member in (c, *c.tasks):
            step.apply(member)
        if isinstance(step, Pass):
            show(step.name, c)
    return c


def run_aside(steps: Iterable[Step], c: Compilation) -> Function:
    """For code that a pass needs along the way, which is not what an observer is following."""
    with observing(None):
        return run(steps, c).function


def show(name: str, c: Compilation) -> None:
    if observer := _observer.get():
        observer(name, [c.function, *(task.function for task in c.tasks)])


@contextlib.contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    """Meanwhile `observer` sees the function and its tasks after each pass, even an idle one."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)
