"""Scatter to gather: the reverse of a stencil is a stencil.

Where thread `i` adds to element `i + c` of a shadow, thread `j` can work out what thread `j - c`
would add, and so be the only one to write element `j`. It reads gradients that the rest of the
kernel overwrites, so the kernel is launched twice: first to gather, and then for all else.

The shift `c` of a subscript is only a guess. Both phases test it, and what it misses stays an
atomic of the second. Range analysis removes the tests that cannot fail, so that leaves atomics only
at an edge that wraps or clamps.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wootz.dtypes import bool_, int64
from wootz.ir import ops
from wootz.ir.analyses.liveness import needed
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import (
    Axes,
    Function,
    Op,
    Region,
    Role,
    Value,
    constant,
    literal,
    undefined,
)
from wootz.ir.types import dtype_of, is_integer
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.places import Element
from wootz.passes.derivatives.stencils import (
    Site,
    Target,
    by_shift,
    fixed_subscripts,
    invariants,
    layout_of,
    sites_of,
    subscripts_of,
)


class Reach(NamedTuple):
    """Along that `axis`, a launch needs threads for so many `more` elements, as far as there are
    such. The parameter at the position `size` says how many there are.
    """

    axis: int
    more: int
    size: int


def widened(grid: Sequence[int], reaches: Iterable[Reach], numbers: Sequence[Any]) -> list[int]:
    """The threads that a launch needs, whose parameters are `numbers`."""
    threads = list(grid)
    for axis, more, size in reaches:
        threads[axis] = max(threads[axis], min(grid[axis] + more, numbers[size]))
    return threads


def gather(function: Function, shadows: Collection[Value]) -> tuple[Function, list[Reach]] | None:
    """Requires: a `straighten`ed kernel whose threads do not cooperate, and whose `shadows` are
    apart from all.

    Gives it with the parameters of `Role.PHASE`, and how to widen its grid; or `None` if no gather
    is worth making.
    """
    if not (sites := sites_of(function, shadows)):
        return None
    phases = Phases(function, sites)
    b = phases.b

    def gather_into(target: Target) -> None:
        is_inside, offset = phases.element_of(target)

        def update() -> None:
            Element(b, offset).add(target.array, phases.total(target), shared=False)

        memory.when(b, b(ops.and_, phases.is_plain, is_inside), update)

    def first() -> None:
        for target in phases.targets:
            gather_into(target)

    def second() -> None:
        phases.run(Thread(b, phases.own, sites, phases.is_plain))

    return phases.finish(first, second), phases.reaches()


class Phases:
    """Starts the new kernel, whose thread is at `own` in a grid that is wider than the author's.

    Nothing is gathered unless the launch `is_plain`.
    """

    def __init__(self, function: Function, sites: Mapping[Op, Site]) -> None:
        self.function, self.sites = function, sites
        self.targets = list(dict.fromkeys(site.target for site in sites.values()))
        self.b = b = Builder(Region(function.parameters))
        self._grid = function.having(Role.GRID)
        wider = {size: Value(int64, size.name) for size in self._grid}
        self._phased, self._is_first = function.with_body(b.region), Value(bool_, "gathers")
        self._phased.replace_parameters(wider)
        self._phased.add_parameters(Role.PHASE, [self._is_first, *self._grid])
        for op in (op for op in function.body.ops if op.kind is ops.assume):
            for parameter in dict.fromkeys(
                [*op.operands, wider.get(op.operands[0], op.operands[0])]
            ):
                b.effect(ops.assume, parameter, **op.attributes)
        self.own = [b(ops.index, size, axis=axis) for axis, size in enumerate(wider.values())]
        fixed = fixed_subscripts(function) if sites else []
        fresh = invariants(b, function, [subscript for subscript, _ in fixed]) or ()
        self.is_plain = are_within(b, fresh, [size for _, size in fixed])

    def run(
        self, copier: Thread, results: Sequence[Value] = (), otherwise: Sequence[Value] = ()
    ) -> Sequence[Value]:
        """Do its work and give its `results`, if the author's grid has such a thread."""
        work, nothing = Region(), Region()
        work.ops = [op for op in self.function.body.ops if op.kind is not ops.assume]
        work.results, nothing.results = list(results), list(otherwise)
        thread = Op(ops.if_, [TRUE], [], {}, (work, nothing))
        return copier.branch(thread, are_within(self.b, copier.position, self._grid))

    def position(self, shift: Sequence[int]) -> list[Value]:
        """That of the author's thread whose element at `shift` is this one's own."""
        return [self.b(ops.sub, j, c) for j, c in zip(self.own, shift, strict=True)]

    def element_of(self, target: Target) -> tuple[Value, Value]:
        """Whether the array has an element for this thread, and its offset."""
        b, olds = self.b, [x for x in target.subscripts if isinstance(x, Value)]
        news = iter(invariants(b, self.function, olds) or ())
        subscripts = [self.own[x] if isinstance(x, int) else next(news) for x in target.subscripts]
        sizes, strides = zip(*self.function.signature.arrays[target.array].axes, strict=True)
        terms = map(functools.partial(b, ops.mul), subscripts, strides)
        offset = functools.reduce(functools.partial(b, ops.add), terms)
        return are_within(b, subscripts, sizes), offset

    def total(self, target: Target) -> Value:
        """All that the author's threads would add to this one's element."""
        mine = {op: site for op, site in self.sites.items() if site.target == target}
        total = constant(memory.element_of(target.array), -0.0)
        for shift, group in by_shift(mine).items():
            copier = _Source(self.b, self.position(shift), mine, self.function, group, total)
            self.run(copier)
            total = copier.total
        return total

    def reaches(self) -> list[Reach]:
        position, layouts = self.function.parameters.index, self.function.signature.arrays
        found = {
            Reach(axis, site.shift[axis], position(size))
            for site in self.sites.values()
            for axis, (size, _) in zip(
                site.target.subscripts, layouts[site.target.array].axes, strict=True
            )
            if isinstance(axis, int) and site.shift[axis] > 0
        }
        return sorted(found)

    def finish(self, first: Callable[[], None], second: Callable[[], None]) -> Function:
        memory.when(self.b, self._is_first, first, second)
        return remove_dead_code(self._phased)


def are_within(b: Builder, subscripts: Sequence[Value], sizes: Sequence[Value]) -> Value:
    pairs = zip(subscripts, sizes, strict=True)
    tests = (test for x, size in pairs for test in (b(ops.le, 0, x), b(ops.lt, x, size)))
    return _all(b, tests)


def _all(b: Builder, tests: Iterable[Value]) -> Value:
    """Range analysis drops each of them that holds for the whole launch."""
    return b.all(t if literal(t) is not None else b(ops.specialise_on, t) for t in tests)


class Thread(Copier):
    """The thread at `position`, without the sums that others gather."""

    def __init__(
        self,
        b: Builder,
        position: Sequence[Value],
        sites: Mapping[Op, Site],
        gathers: Value = TRUE,
    ) -> None:
        super().__init__(b)
        self.position, self.sites, self.gathers = position, sites, gathers

    def branch(self, op: Op, condition: Value) -> Sequence[Value]:
        return self.copy(op, [condition])

    def is_gathered(self, site: Site) -> Value:
        b = self.b
        guessed = (b(ops.add, i, c) for i, c in zip(self.position, site.shift, strict=True))
        tests = map(functools.partial(b, ops.eq), self.all(site.actual), guessed)
        return b(ops.and_, self.gathers, _all(b, tests))

    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.index:
            return [self.position[op.attributes["axis"]]]
        if op not in self.sites:
            return super().rewrite(op)

        def add() -> None:
            b(ops.atomic, *self.all(op.operands), type=op.result.type, operator="add", rare=True)

        memory.when(b, b(ops.not_, self.is_gathered(self.sites[op])), add)
        return [undefined(op.result.type)]


class _Source(Thread):
    """Only what that thread adds by the atomics of `group`, which goes to the `total`.

    Its checks are left to the second phase, so what relied on one is guarded instead.
    """

    def __init__(
        self,
        b: Builder,
        position: Sequence[Value],
        sites: Mapping[Op, Site],
        function: Function,
        group: Sequence[Op],
        total: Value,
    ) -> None:
        super().__init__(b, position, sites)
        self.kernel, self.live, self.total = function, needed(function, group), total

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, nothing = self.b, [undefined(result.type) for result in op.results]
        if op not in self.live:
            return nothing
        if op in self.sites:
            more = b(ops.add, self.total, self[op.operands[2]])
            self.total = b(ops.select, self.is_gathered(self.sites[op]), more, self.total)
            return nothing
        if op.kind is ops.if_:
            return self.branch(op, self[op.operands[0]])
        if op.kind is ops.load:
            sizes = [size for size, _ in (layout_of(self.kernel, op.operands[0]) or Axes(())).axes]
            return self.guarded(
                op, are_within(b, self.all(subscripts_of(self.kernel, op) or ()), sizes)
            )
        if op.kind in (ops.floordiv, ops.mod) and is_integer(op.result.type):
            x, n = self.all(op.operands)
            divide = functools.partial(self.guarded, op, _all(b, [b(ops.ne, n, 0)]))
            return (
                b.if_(are_within(b, [x], [n]), lambda: [x], divide)
                if op.kind is ops.mod
                else divide()
            )
        return super().rewrite(op)

    def branch(self, op: Op, condition: Value) -> Sequence[Value]:
        before = self.total

        def arm(region: Region) -> list[Value]:
            self.total = before
            return [*self.region(region), self.total]

        *results, self.total = self.b.if_(
            condition, *(functools.partial(arm, r) for r in op.regions)
        )
        return results

    def guarded(self, op: Op, condition: Value) -> Sequence[Value]:
        zero = constant(dtype_of(op.result.type), 0)
        operation = functools.partial(self.b, op.kind, *self.all(op.operands))
        return self.b.if_(condition, lambda: [operation()], lambda: [zero])
