"""Scatter to gather: the reverse of a stencil is a stencil.

Where thread `i` adds to element `i + c` of a shadow, thread `j` can work out what thread `j - c`
would add, and so be the only one to write element `j`. It reads gradients that the rest of the
kernel overwrites, so the kernel is launched twice: first to gather, and then for all else.

The shift `c` of a subscript is only a guess, which looks through wraps and clamps. Both phases test
it, and what it misses stays an atomic of the second. Range analysis removes the tests that cannot
fail, so that leaves atomics only at an edge that wraps or clamps.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import bool_, int64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of, cost_of_one
from wootz.ir.analyses.liveness import needed
from wootz.ir.analyses.pointers import ACCESSES, is_write
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import (
    Axes,
    Function,
    Op,
    Region,
    Role,
    Value,
    constant,
    defined_in,
    is_undefined,
    literal,
    undefined,
)
from wootz.ir.types import dtype_of, is_integer
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import heap, memory, tapes
from wootz.passes.derivatives.activity import is_float
from wootz.passes.derivatives.checkpoints import most_steps
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.memory import ONE, ZERO
from wootz.passes.derivatives.places import Element

MAX_SHIFT = 16
_MAX_COST, _MAX_SHIFTS = 4000, 32
_ATOMIC_COST = 32
"""The loads and the operations on floats that are worth repeating to spare one atomic."""

Shift: TypeAlias = tuple[int, ...]


class Reach(NamedTuple):
    """Along that `axis`, a launch needs threads for so many `more` elements, as far as there are
    such. The parameter at the position `size` says how many there are.
    """

    axis: int
    more: int
    size: int


class _Target(NamedTuple):
    """A thread's element of `array`. Each subscript is an axis of the grid, or an invariant."""

    array: Value
    subscripts: tuple[int | Value, ...]


class _Site(NamedTuple):
    """An atomic that usually adds to the `target` of the thread `shift` further on. `actual` has
    its subscript for each axis of the grid.
    """

    target: _Target
    shift: Shift
    actual: Sequence[Value]


def gather(function: Function, shadows: Collection[Value]) -> tuple[Function, list[Reach]] | None:
    """Requires: a kernel whose threads do not cooperate, and whose `shadows` are apart from all.

    Gives it with the parameters of `Role.PHASE`, and how to widen its grid; or `None` if no gather
    is worth making.
    """
    if not any(
        "sums" in op.attributes and op.operands[0] in shadows for op in function.body.walk()
    ):
        return None
    if cost_of(function.body) > _MAX_COST:
        return None
    function = remove_dead_code(_Straightener().function(function))
    sites = {op: site for array in shadows for op, site in _sites(function, array).items()}
    if not sites:
        return None
    position, layouts = function.parameters.index, function.signature.arrays
    reaches = {
        Reach(axis, site.shift[axis], position(size))
        for site in sites.values()
        for axis, (size, _) in zip(
            site.target.subscripts, layouts[site.target.array].axes, strict=True
        )
        if isinstance(axis, int) and site.shift[axis] > 0
    }
    return _in_phases(function, sites), sorted(reaches)


# Which sums can be gathered


class _Straightener(Copier):
    """Unrolls the loops of constant length, and computes each offset where it is used."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in ACCESSES:
            array, offset, *rest = op.operands
            return self.copy(op, [self[array], self.rematerialised(offset), *self.all(rest)])
        if not tapes.is_counted(op) or most_steps(op) is None:
            return super().rewrite(op)
        operands = self.all(op.operands)
        carried = operands[3:]
        for number in range(*map(literal, operands[:3])):
            _, *carried = self.region(op.regions[0], [constant(operands[0].type, number), *carried])
        return carried

    def rematerialised(self, offset: Value) -> Value:
        """The reverse of a branch gets its offsets from the first run's, which hides their form."""
        hidden: set[Value] = set()

        @functools.cache
        def again(value: Value) -> Value | None:
            op, found = value.op, None
            if op and op.kind is ops.if_ and any(map(is_undefined, arms := ops.arms(value))):
                hidden.update(*map(defined_in, op.regions))
                found = again(arms[is_undefined(arms[0])])
            elif op and op.kind.elementwise and not is_float(value):
                operands = [new for old in op.operands if (new := again(old))]
                if len(operands) == len(op.operands):
                    found = self.b(op.kind, *operands, type=value.type, **op.attributes)
            return found or (None if value in hidden else self[value])

        return again(offset) or self[offset]


def _sites(function: Function, array: Value) -> dict[Op, _Site]:
    """All the accesses to `array` if they are a stencil's sums, and else none."""
    accesses = [op for op in function.body.walk() if op.kind in memory.ACCESSES]
    own = [op for op in accesses if op.operands[0] is array]
    sites = {op: site for op in own if "sums" in op.attributes and (site := _site(function, op))}
    orders = {
        tuple(x if isinstance(x, int) else None for x in site.target.subscripts)
        for site in sites.values()
    }
    shifts = _by_shift(sites)
    if len(sites) < len(own) or len(orders) != 1 or not 1 < len(shifts) <= _MAX_SHIFTS:
        return {}
    slices = [needed(function, group) for group in shifts.values()]
    repeated = [op for live in slices for op in live if isinstance(op, Op)]
    cost = sum(cost_of_one(op) for op in repeated if any(map(is_float, op.results)))
    others = set(repeated).difference(sites)
    return sites if cost <= _ATOMIC_COST * len(sites) and _can_go_first(function, others) else {}


def _by_shift(sites: Mapping[Op, _Site]) -> dict[Shift, list[Op]]:
    found = defaultdict(list)
    for op, site in sites.items():
        found[site.shift].append(op)
    return found


def _can_go_first(function: Function, operations: Collection[Op]) -> bool:
    """Whether they give the same in any thread, before the kernel's own work has begun."""
    writes: defaultdict[Value, list[Op]] = defaultdict(list)

    def differ(a: Op, b: Op) -> bool:
        pairs = zip(*(_subscripts(function, op) or () for op in (a, b)), strict=False)
        return any(x is not y and None not in (literal(x), literal(y)) for x, y in pairs)

    for op in function.body.walk():
        if op in operations and op.kind is ops.load:
            if _subscripts(function, op) is None:
                return False
            if not all(differ(op, write) for write in writes[op.operands[0]]):
                return False
        elif op in operations and (op.kind.effects or op.kind in (*ops.LOOPS, ops.fit)):
            return False
        elif is_write(op):
            writes[op.operands[0]].append(op)
    return True


def _layout(function: Function, array: Value) -> Axes | None:
    if array.op and array.op.kind is ops.table:
        length = len(array.op.attributes["data"]) // memory.element_of(array).itemsize
        return Axes([(constant(int64, length), ONE)])
    return function.signature.arrays.get(array)


def _subscripts(function: Function, access: Op) -> list[Value] | None:
    """One for each axis of the array, if its offset is plainly made of them.

    A view may run on past an axis' end. So where there are several, each subscript must be wrapped
    by its own axis, or be among the `_fixed_subscripts`.
    """
    array, rest = access.operands[:2]
    layout = _layout(function, array)
    if layout is None or layout.parts != 1:
        return None
    terms = []
    while (pair := rest.made_by(ops.add)) and any(_has_stride(v, layout.axes) for v in pair):
        rest, term = pair if _has_stride(pair[0], layout.axes) else pair[::-1]
        terms.append(term)
    terms += [rest] * (rest is not ZERO)
    found = []
    for _, stride in layout.axes:
        factors = {term: _factor(term, stride) for term in terms}
        term = next((term for term, factor in factors.items() if factor), ZERO)
        found.append(factors.get(term) or ZERO)
        if term in terms:
            terms.remove(term)
    pairs = zip(found, layout.axes, strict=True)
    are_own = all(_is_fixed(x, n) or (x.made_by(ops.wrap) or [])[1:] == [n] for x, (n, _) in pairs)
    return found if not terms and (are_own or len(found) == 1) else None


def _is_fixed(subscript: Value, size: Value) -> bool:
    base, step = subscript.made_by(ops.add) or (size, subscript)
    return base is size and literal(step) is not None


def _fixed_subscripts(function: Function) -> list[tuple[Value, Value]]:
    """The constant ones, each with its axis' size. Nothing is gathered unless all lie within."""
    accesses = (op for op in function.body.walk() if op.kind in ACCESSES)
    return [
        (subscript, size)
        for op in accesses
        if (layout := function.signature.arrays.get(op.operands[0]))
        for subscript, (size, _) in zip(_subscripts(function, op) or (), layout.axes, strict=False)
        if _is_fixed(subscript, size) and len(layout.axes) > 1
    ]


def _has_stride(value: Value, axes: Iterable[tuple[Value, Value]]) -> bool:
    if pair := value.made_by(ops.add):
        return any(_has_stride(term, axes) for term in pair)
    return any(stride is not ONE and _factor(value, stride) for _, stride in axes)


def _factor(term: Value, stride: Value) -> Value | None:
    if stride is ONE or term is stride:
        return term if stride is ONE else ONE
    pair = term.made_by(ops.mul) or []
    return pair[pair[0] is stride] if stride in pair else None


def _site(function: Function, op: Op) -> _Site | None:
    subscripts = _subscripts(function, op) or []
    guesses = [_guess(subscript) for subscript in subscripts]
    along = sorted((*guess, k) for k, guess in enumerate(guesses) if guess)
    fixed = [subscript for subscript, guess in zip(subscripts, guesses, strict=True) if not guess]
    if [axis for axis, _, _ in along] != list(range(len(function.having(Role.GRID)))):
        return None
    if any(abs(shift) > MAX_SHIFT for _, shift, _ in along):
        return None
    if not _invariants(Builder(Region()), function, fixed) and fixed:
        return None
    place = (guess[0] if guess else x for x, guess in zip(subscripts, guesses, strict=True))
    shift = tuple(shift for _, shift, _ in along)
    return _Site(_Target(op.operands[0], tuple(place)), shift, [subscripts[k] for _, _, k in along])


def _invariants(b: Builder, function: Function, values: Sequence[Value]) -> list[Value] | None:
    """`values` computed afresh, if they are the same in all threads."""
    body = Region()
    body.ops = function.body.ops
    heap.early(Builder(trial := Region()), body, values)
    return None if trial.has(ops.index) else heap.early(b, body, values)


def _guess(subscript: Value) -> tuple[int, int] | None:
    """The axis of the grid that it follows away from the edges, and at what distance."""
    op = subscript.op
    if op is None:
        return None
    if op.kind is ops.index:
        return op.attributes["axis"], 0
    if op.kind is ops.add and (step := literal(op.operands[1])) is not None:
        return (inner := _guess(op.operands[0])) and (inner[0], inner[1] + step)
    parts: Sequence[Value] = ()
    if op.kind in (ops.wrap, ops.mod, ops.abs_, ops.convert):
        parts = op.operands[:1]
        if op.kind is ops.mod and op.operands[1] in (terms := parts[0].made_by(ops.add) or ()):
            parts = terms  # As in `(i - 1 + n) % n`.
    elif op.kind in (ops.minimum, ops.maximum):
        parts = op.operands
    elif op.kind in (ops.select, ops.if_):
        parts = ops.arms(subscript)[:: -1 if op.operands[0].made_by(ops.eq) else 1]
    return next(filter(None, (_guess(part) for part in parts if is_integer(part.type))), None)


# The two phases


def _in_phases(function: Function, sites: Mapping[Op, _Site]) -> Function:
    b, grid = Builder(Region(function.parameters)), function.having(Role.GRID)
    wider = {size: Value(int64, size.name) for size in grid}
    phased, is_first = function.with_body(b.region), Value(bool_, "gathers")
    phased.replace_parameters(wider)
    phased.add_parameters(Role.PHASE, [is_first, *grid])
    for op in (op for op in function.body.ops if op.kind is ops.assume):
        for parameter in dict.fromkeys([*op.operands, wider.get(op.operands[0], op.operands[0])]):
            b.effect(ops.assume, parameter, **op.attributes)
    own = [b(ops.index, size, axis=axis) for axis, size in enumerate(wider.values())]

    fixed = _fixed_subscripts(function)
    fresh = _invariants(b, function, [subscript for subscript, _ in fixed]) or ()
    is_plain = _are_within(b, fresh, [size for _, size in fixed])
    work = Region()
    work.ops = [op for op in function.body.ops if op.kind is not ops.assume]
    thread = Op(ops.if_, [TRUE], [], {}, (work, Region()))

    def run(copier: _Thread) -> Sequence[Value]:
        """Do its work, if the author's grid has such a thread."""
        return copier.branch(thread, _are_within(b, copier.position, grid))

    def gather_into(target: _Target) -> None:
        mine = {op: site for op, site in sites.items() if site.target == target}
        olds = [x for x in target.subscripts if isinstance(x, Value)]
        news = iter(_invariants(b, function, olds) or ())
        subscripts = [own[x] if isinstance(x, int) else next(news) for x in target.subscripts]
        sizes, strides = zip(*function.signature.arrays[target.array].axes, strict=True)

        def update() -> None:
            total = constant(memory.element_of(target.array), -0.0)
            for shift, group in _by_shift(mine).items():
                source = [b(ops.sub, j, c) for j, c in zip(own, shift, strict=True)]
                run(copier := _Source(b, source, mine, function, group, total))
                total = copier.total
            terms = map(functools.partial(b, ops.mul), subscripts, strides)
            offset = functools.reduce(functools.partial(b, ops.add), terms)
            Element(b, offset).add(target.array, total, shared=False)

        memory.when(b, b(ops.and_, is_plain, _are_within(b, subscripts, sizes)), update)

    def first() -> list[Value]:
        for target in dict.fromkeys(site.target for site in sites.values()):
            gather_into(target)
        return []

    b.if_(is_first, first, lambda: run(_Thread(b, own, sites, is_plain)))
    return remove_dead_code(phased)


def _are_within(b: Builder, subscripts: Sequence[Value], sizes: Sequence[Value]) -> Value:
    pairs = zip(subscripts, sizes, strict=True)
    tests = (test for x, size in pairs for test in (b(ops.le, 0, x), b(ops.lt, x, size)))
    return _all(b, tests)


def _all(b: Builder, tests: Iterable[Value]) -> Value:
    """Range analysis drops each of them that holds for the whole launch."""
    return b.all(t if literal(t) is not None else b(ops.specialise_on, t) for t in tests)


class _Thread(Copier):
    """The thread at `position`, without the sums that others gather."""

    def __init__(
        self,
        b: Builder,
        position: Sequence[Value],
        sites: Mapping[Op, _Site],
        gathers: Value = TRUE,
    ) -> None:
        super().__init__(b)
        self.position, self.sites, self.gathers = position, sites, gathers

    def branch(self, op: Op, condition: Value) -> Sequence[Value]:
        return self.copy(op, [condition])

    def is_gathered(self, site: _Site) -> Value:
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


class _Source(_Thread):
    """Only what that thread adds by the atomics of `group`, which goes to the `total`.

    Its checks are left to the second phase, so what relied on one is guarded instead.
    """

    def __init__(
        self,
        b: Builder,
        position: Sequence[Value],
        sites: Mapping[Op, _Site],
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
            sizes = [size for size, _ in (_layout(self.kernel, op.operands[0]) or Axes(())).axes]
            return self.guarded(
                op, _are_within(b, self.all(_subscripts(self.kernel, op) or ()), sizes)
            )
        if op.kind in (ops.floordiv, ops.mod) and is_integer(op.result.type):
            x, n = self.all(op.operands)
            divide = functools.partial(self.guarded, op, _all(b, [b(ops.ne, n, 0)]))
            return (
                b.if_(_are_within(b, [x], [n]), lambda: [x], divide)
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
