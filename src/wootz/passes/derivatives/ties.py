"""Makes the pieces of a function agree on where they are, at a point where they meet.

At a tie, `abs`, `minimum` and `maximum` take the mean of their two slopes, while a branch takes one
side. Either is right for a smooth function that is made of such pieces, but a mixture is not, and
nor is a product of means. So the derivative is made the mean of the limits from those sides that
the function's own branches leave open, as in Griewank's piecewise linearisation:

- Where a function compares two values, all that ties with them takes the comparison's side.
- Where one expression compares them both ways, as `sign` does, it is worked out on each side. A
  side on which its value would jump does not count.
- Where a second derivative is taken, so is every expression with a kink in it. If one is bent
  further after it has left its expression, it takes one side.

Two things tie together if they lie on one *edge*: the zeros of a linear form, up to its scale.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import bool_
from wootz.ir import derivatives, ops
from wootz.ir.core import Op, Region, Value, constant, literal
from wootz.ir.types import like
from wootz.passes.derivatives import roots
from wootz.passes.derivatives.activity import is_float
from wootz.passes.derivatives.expressions import KINKS, Expressions, bends, is_kink
from wootz.passes.derivatives.rules import is_extreme

LinearForm: TypeAlias = dict[Value | None, float]
"""The coefficient of each term of a sum. `None` stands for the number one."""
Edge: TypeAlias = frozenset[tuple[Value | None, float]]

_TESTS = ops.COMPARISONS
_RISE_THROUGH_ZERO = (
    *(ops.tanh, ops.sinh, ops.expm1, ops.log1p, ops.erf),
    *(ops.atan, ops.asin, ops.atanh, ops.asinh),
)
_DEPTH = 6
"""Of the operations that are looked through for a linear form."""


class _Crossing(NamedTuple):
    """A difference that has the sign of the form of `edge`, times `factors`; or if `flipped`, the
    other.
    """

    edge: Edge
    flipped: bool
    factors: tuple[Value, ...] = ()


class _Vote(NamedTuple):
    """The side of `edge` on which a comparison is as it is at the tie."""

    edge: Edge
    is_above: bool
    is_branch: bool = False


def align_ties(body: Region, inputs: Collection[Value], *, is_nested: bool) -> None:
    """Ensures, in place: the derivative by `inputs` is as the module says. No value changes.

    One that `is_nested` will be differentiated again.
    """
    if body.has(*KINKS, ops.sqrt, ops.lt, ops.le, ops.copysign):
        ties = _Ties(Expressions(body, inputs), is_nested)
        if ties.affected:
            ties.code.graft(ties.model)


class _Ties:
    def __init__(self, code: Expressions, is_nested: bool) -> None:
        self.code, self.b = code, code.b
        self.order: dict[Value, int] = {}
        inner = [op for op in code.operations if code.is_inner(op) and self.is_varying(op)]
        used = {value for region in code.body.nested() for value in region.results}
        for op in reversed(code.operations):
            if not code.is_inner(op) or op.result in used:
                used.update(op.operands[is_extreme(op) :])
        tests = (op for op in inner if op.kind in (*_TESTS, ops.copysign) and op.result in used)
        self.tests = {op: found for op in tests if (found := self.crossing(*_compared_by(op)))}
        self.compared: defaultdict[Edge, set[bool]] = defaultdict(set)
        for op in self.tests:
            for vote in self.votes_of(op):
                self.compared[vote.edge].add(vote.is_above)
        self.kinks: dict[Op, _Crossing] = {}
        for op in filter(is_kink, inner):
            if ways := list(self.crossings(*_compared_by(op))):
                self.kinks[op] = next((c for c in ways if c.edge in self.compared), ways[0])
        self.sides = {edge: min(sides) for edge, sides in self.compared.items() if len(sides) == 1}
        self.sides |= {c.edge: True for c in self.kinks.values() if self.has_one_side(c.edge)}
        self.contested = self.compared.keys() - self.sides.keys()
        self.bent = self.find_bent() if is_nested else set()
        self.affected: set[Value] = set()
        self.votes: dict[Value, frozenset[_Vote]] = {}
        self.steep: set[Value] = set()
        for op in code.operations:
            self.follow(op)

    def is_varying(self, op: Op) -> bool:
        return is_float(op.operands[-1]) and not self.code.varying.isdisjoint(op.operands)

    # Edges

    def crossing(self, left: Value, right: Value) -> _Crossing | None:
        return next(self.crossings(left, right), None)

    def crossings(self, left: Value, right: Value) -> Iterator[_Crossing]:
        """The ways to tell the sign of `left - right`, the plainest first."""
        form = _sum(self.form(left, _DEPTH), self.form(right, _DEPTH), -1)
        flipped, factors = False, tuple[Value, ...]()
        while varying := [term for term in form if term and term in self.code.varying]:
            lead = min(varying, key=lambda term: self.order.setdefault(term, len(self.order)))
            flipped ^= form[lead] < 0
            form = {term: weight / form[lead] for term, weight in form.items()}
            made, is_alone = lead.op, len(form) == 1
            if made and (
                (is_alone and made.kind in _RISE_THROUGH_ZERO)
                or (form == {lead: 1, None: -1} and made.kind in (ops.exp, ops.exp2))
            ):
                form = self.form(made.operands[0], _DEPTH)
                continue
            yield _Crossing(frozenset(form.items()), flipped, factors)
            # Only the operation's own operands are sure to be in scope.
            product = left.op if literal(right) == 0 and not factors else None
            if not (
                product and product.kind in (ops.mul, ops.div) and self.code.first(left) is lead
            ):
                return
            is_second = product.kind is ops.mul and product.operands[0] not in self.code.varying
            factors = (product.operands[not is_second],)
            form = self.form(product.operands[is_second], _DEPTH)

    def form(self, value: Value, depth: int) -> LinearForm:
        if (known := literal(value)) is not None:
            return {None: known} if known else {}
        op = value.op if depth else None
        if op and op.kind in (ops.add, ops.sub):
            first, second = (self.form(v, depth - 1) for v in op.operands)
            return _sum(first, second, 1 if op.kind is ops.add else -1)
        if op and op.kind in (ops.mul, ops.div) and (scale := literal(op.operands[1])):
            scale = scale if op.kind is ops.mul else 1 / scale
            return _sum({}, self.form(op.operands[0], depth - 1), scale)
        if op and op.kind in (ops.neg, ops.convert) and is_float(op.operands[0]):
            return _sum({}, self.form(op.operands[0], depth - 1), -1 if op.kind is ops.neg else 1)
        return {self.code.first(value): 1}

    def has_one_side(self, edge: Edge) -> bool:
        return len(edge) == 1 and all(term and self.code.is_nonnegative(term) for term, _ in edge)

    # Sides

    def votes_of(self, op: Op) -> list[_Vote]:
        edge, flipped, _ = self.tests[op]
        if op.kind in (ops.eq, ops.ne):
            return []
        sides = (False, True) if op.kind is ops.copysign else ((op.kind is ops.lt) != flipped,)
        return [_Vote(edge, is_above) for is_above in sides]

    def find_bent(self) -> set[Value]:
        """The values that the function is not linear in. Sets the sides that this calls for."""
        code = self.code
        curves = (op for op in code.operations if bends(op, code.varying.__contains__))
        bent = code.flow.before(v for op in curves for v in op.operands)
        hidden = code.flow.before(v for v in bent if not (v.op and code.is_inner(v.op)))
        for op, (edge, *_) in self.kinks.items():
            if op.result in hidden and edge not in self.compared:
                self.sides[edge] = True
        return bent

    def follow(self, op: Op) -> None:
        """Note what in the expression that ends at `op` has to do with ties."""
        if op.kind is ops.if_:
            self.votes |= dict.fromkeys(op.results, self.branch_votes(op.operands[0]))
        if not self.code.is_inner(op):
            return
        is_contested = op in self.tests and self.tests[op].edge in self.contested
        own = self.votes_of(op) if is_contested else ()
        if votes := frozenset(own).union(*(self.votes.get(v, ()) for v in op.operands)):
            self.votes[op.result] = votes
        is_steep = self.contested and op not in self.kinks and roots.is_steep(self.code, op)
        if is_steep or not self.steep.isdisjoint(op.operands):
            self.steep.add(op.result)
        edge = self.kinks[op].edge if op in self.kinks else None
        is_open = edge in self.sides or edge in self.contested or (edge and op.result in self.bent)
        if is_open or is_contested or not self.affected.isdisjoint(op.operands):
            self.affected.add(op.result)

    def branch_votes(self, condition: Value) -> frozenset[_Vote]:
        return frozenset(vote._replace(is_branch=True) for vote in self.votes.get(condition, ()))

    def model(self, value: Value, conditions: tuple[Value, ...]) -> Value:
        """What has the derivative that `value` should have."""
        if value not in self.affected:
            return value
        b, none = self.b, frozenset[_Vote]()
        votes = self.votes.get(value, none).union(*map(self.branch_votes, conditions))
        ranked = sorted(votes, key=lambda vote: (vote.is_branch, vote.is_above))
        sides = {vote.edge: vote.is_above for vote in ranked}
        split = {vote.edge for vote in votes if vote.is_above != sides[vote.edge]}
        free = split - {vote.edge for vote in votes if vote.is_branch}
        sides = {edge: side for edge, side in sides.items() if edge not in free}
        # What a mask hides from the tie may have an infinite slope there.
        moved = set() if value in self.steep else split

        def limit(side: bool) -> Value:
            chosen = dict.fromkeys(moved, side) | sides
            change = functools.partial(self.sided, chosen, moved, side)
            name = frozenset(chosen.items()), frozenset(moved), side
            return self.code.again(name, value, self.affected, change)

        above, below = limit(True), limit(False)
        if moved:

            def unless_it_jumps(found: Value, otherwise: Value) -> Value:
                return b(ops.select, b(ops.eq, found, value), found, otherwise)

            above = unless_it_jumps(above, unless_it_jumps(below, value))
            below = unless_it_jumps(below, above)
        return (
            above if above is below else b(ops.add, b(ops.mul, above, 0.5), b(ops.mul, below, 0.5))
        )

    def sided(
        self,
        sides: Mapping[Edge, bool],
        moved: Collection[Edge],
        default: bool,
        op: Op,
        operands: list[Value],
        result: Value,
    ) -> Value:
        """The `result` of `op` as it is just to one side of its tie."""
        b, crossing = self.b, self.kinks.get(op) or self.tests.get(op)
        if not crossing or (op in self.tests and crossing.edge not in moved):
            return result
        side = sides.get(crossing.edge, self.sides.get(crossing.edge))
        if side is None and op.result not in self.bent:
            return result
        side, (left, right) = default if side is None else side, _compared_by(op, operands)
        is_tie, is_above = b(ops.eq, left, right), self.is_above(crossing, side, left)
        if op.kind in (ops.eq, ops.ne):
            return constant(result.type, op.kind is ops.ne)
        if op.kind in _TESTS:
            return b(ops.select, is_tie, b(ops.not_, is_above), result)
        if op.kind is ops.copysign:
            size, own = operands[0], self.crossing(op.operands[0], right)
            if own and own.edge == crossing.edge:
                is_kept = b(ops.eq, is_above, self.is_above(own, side, left))
            else:
                is_kept = b(ops.eq, is_above, b(ops.lt, 0, b(ops.copysign, 1, size)))
            return b(ops.select, is_tie, b(ops.select, is_kept, size, b(ops.neg, size)), result)
        name = op.attributes.get("extreme", op.kind.name)
        pieces = {"maximum": (left, right), "minimum": (right, left)}.get(name)
        pieces = pieces or (left, b(ops.neg, left))
        model = b(ops.select, is_tie, b(ops.select, is_above, *pieces), result)
        return b(derivatives.graft, result, model)

    def is_above(self, crossing: _Crossing, side: bool, model: Value) -> Value:
        b, found = self.b, constant(like(model.type, bool_), side != crossing.flipped)
        for factor in crossing.factors:
            found = b(ops.xor, found, b(ops.lt, factor, 0))
        return found


def _compared_by(op: Op, operands: Sequence[Value] = ()) -> tuple[Value, Value]:
    """The two values whose tie `op` cares about, among its own or these `operands`."""
    operands = operands or op.operands
    if op.kind is ops.sqrt:
        operands = operands[0].made_by(ops.mul) or operands
    if op.kind in (ops.abs_, ops.sqrt, ops.copysign):
        return operands[-1], constant(operands[-1].type, 0)
    return operands[-2], operands[-1]


def _sum(first: LinearForm, second: LinearForm, scale: float) -> LinearForm:
    total = {term: first.get(term, 0) + scale * second.get(term, 0) for term in first | second}
    return {term: weight for term, weight in total.items() if weight}
