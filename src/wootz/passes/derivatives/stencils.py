"""Recognises a stencil among the sums of a derivative, by delinearising their offsets.

The shift of a subscript is only a guess, which looks through wraps and clamps. `gathers.py` tests
it at run time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of_one
from wootz.ir.analyses.liveness import needed
from wootz.ir.analyses.pointers import ACCESSES, is_write
from wootz.ir.builder import Builder
from wootz.ir.core import (
    Axes,
    Function,
    Op,
    Region,
    Role,
    Value,
    constant,
    literal,
)
from wootz.ir.types import is_integer
from wootz.passes.derivatives import heap, memory
from wootz.passes.derivatives.activity import is_float
from wootz.passes.derivatives.memory import ONE, ZERO

MAX_SHIFT = 16
_MAX_SHIFTS = 32
_ATOMIC_COST = 32
"""The loads and the operations on floats that are worth repeating to spare one atomic."""

Shift: TypeAlias = tuple[int, ...]


class Target(NamedTuple):
    """A thread's element of `array`. Each subscript is an axis of the grid, or an invariant."""

    array: Value
    subscripts: tuple[int | Value, ...]


class Site(NamedTuple):
    """An atomic that usually adds to the `target` of the thread `shift` further on. `actual` has
    its subscript for each axis of the grid.
    """

    target: Target
    shift: Shift
    actual: Sequence[Value]


def sites_of(function: Function, shadows: Collection[Value]) -> dict[Op, Site]:
    """The sums that are worth gathering."""
    return {op: site for array in shadows for op, site in _sites(function, array).items()}


def own_shift(function: Function, access: Op, row: Sequence[int] = ()) -> Shift | None:
    """How far the element lies past the thread's position, if it surely does by a constant.

    The array has the grid's axes, and then those of the shape `row`.
    """
    shift, subscripts = [], subscripts_of(function, access) or []
    rank = len(function.having(Role.GRID))
    if len(subscripts) != rank + len(row):
        return None
    for axis, subscript in enumerate(subscripts[:rank]):
        subscript = (subscript.made_by(ops.wrap) or [subscript])[0]
        index, step = subscript.made_by(ops.add) or (subscript, ZERO)
        is_own = index.op and index.op.kind is ops.index and index.op.attributes["axis"] == axis
        if not is_own or literal(step) not in range(MAX_SHIFT + 1):
            return None
        shift.append(literal(step))
    pairs = zip(subscripts[rank:], row, strict=True)
    is_in_row = all(x.made_by(ops.wrap) or literal(x) in range(size) for x, size in pairs)
    return tuple(shift) if is_in_row else None


def _sites(function: Function, array: Value) -> dict[Op, Site]:
    """All the accesses to `array` if they are a stencil's sums, and else none."""
    accesses = [op for op in function.body.walk() if op.kind in memory.ACCESSES]
    own = [op for op in accesses if op.operands[0] is array]
    sites = {op: site for op in own if "sums" in op.attributes and (site := _site(function, op))}
    orders = {
        tuple(x if isinstance(x, int) else None for x in site.target.subscripts)
        for site in sites.values()
    }
    shifts = by_shift(sites)
    if len(sites) < len(own) or len(orders) != 1 or not 1 < len(shifts) <= _MAX_SHIFTS:
        return {}
    slices = [needed(function, group) for group in shifts.values()]
    repeated = [op for live in slices for op in live if isinstance(op, Op)]
    cost = sum(cost_of_one(op) for op in repeated if any(map(is_float, op.results)))
    others = set(repeated).difference(sites)
    return sites if cost <= _ATOMIC_COST * len(sites) and _can_go_first(function, others) else {}


def by_shift(sites: Mapping[Op, Site]) -> dict[Shift, list[Op]]:
    found = defaultdict(list)
    for op, site in sites.items():
        found[site.shift].append(op)
    return found


def _can_go_first(function: Function, operations: Collection[Op]) -> bool:
    """Whether they give the same in any thread, before the kernel's own work has begun."""
    writes: defaultdict[Value, list[Op]] = defaultdict(list)

    def differ(a: Op, b: Op) -> bool:
        pairs = zip(*(subscripts_of(function, op) or () for op in (a, b)), strict=False)
        return any(x is not y and None not in (literal(x), literal(y)) for x, y in pairs)

    for op in function.body.walk():
        if op in operations and op.kind is ops.load:
            if subscripts_of(function, op) is None:
                return False
            if not all(differ(op, write) for write in writes[op.operands[0]]):
                return False
        elif op in operations and (op.kind.effects or op.kind in (*ops.LOOPS, ops.fit)):
            return False
        elif is_write(op):
            writes[op.operands[0]].append(op)
    return True


def layout_of(function: Function, array: Value) -> Axes | None:
    if array.op and array.op.kind is ops.table:
        length = len(array.op.attributes["data"]) // memory.element_of(array).itemsize
        return Axes([(constant(int64, length), ONE)])
    return function.signature.arrays.get(array)


def subscripts_of(function: Function, access: Op) -> list[Value] | None:
    """One for each axis of the array, if its offset is plainly made of them.

    A view may run on past an axis' end. So where there are several, each subscript must be wrapped
    by its own axis, or be among the `fixed_subscripts`.
    """
    array, rest = access.operands[:2]
    layout = layout_of(function, array)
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


def fixed_subscripts(function: Function) -> list[tuple[Value, Value]]:
    """The constant ones, each with its axis' size. Nothing is gathered unless all lie within."""
    accesses = (op for op in function.body.walk() if op.kind in ACCESSES)
    return [
        (subscript, size)
        for op in accesses
        if (layout := function.signature.arrays.get(op.operands[0]))
        for subscript, (size, _) in zip(
            subscripts_of(function, op) or (), layout.axes, strict=False
        )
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


def _site(function: Function, op: Op) -> Site | None:
    subscripts = subscripts_of(function, op) or []
    guesses = [_guess(subscript) for subscript in subscripts]
    along = sorted((*guess, k) for k, guess in enumerate(guesses) if guess)
    fixed = [subscript for subscript, guess in zip(subscripts, guesses, strict=True) if not guess]
    if [axis for axis, _, _ in along] != list(range(len(function.having(Role.GRID)))):
        return None
    if any(abs(shift) > MAX_SHIFT for _, shift, _ in along):
        return None
    if not invariants(Builder(Region()), function, fixed) and fixed:
        return None
    place = (guess[0] if guess else x for x, guess in zip(subscripts, guesses, strict=True))
    shift = tuple(shift for _, shift, _ in along)
    return Site(Target(op.operands[0], tuple(place)), shift, [subscripts[k] for _, _, k in along])


def invariants(b: Builder, function: Function, values: Sequence[Value]) -> list[Value] | None:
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
