"""Resolves zero times infinity, where a root's slope is infinite and what follows it is flat.

The chain rule's product is zero if either factor is. That is right for a mask, but for
`cos(sqrt(x))` at 0 it loses the answer. Near such a point, an expression is a series in the root
`y`, and its term in `y²` is linear in what the root was taken of. That term is added, which is
l'Hôpital's rule. Where it would not decide the matter, the slope is made NaN.

A root may also be hidden: changed, and then passed through memory or control. Nothing there tells
that it was zero. So where an expression is flat in such a value, though no mask makes it so, its
slope is a *trace*: far below any rounding error, but not zero. That carries the NaN which the
root's slope is made. A mask still stops it.

A distance needs none of this for its first derivative, since a sum of squares is flat at zero.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from wootz.dtypes import float64
from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.graphs import reached
from wootz.ir.analyses.pointers import is_write
from wootz.ir.core import Op, OpKind, Region, Value, constant, literal
from wootz.ir.derivatives import widened
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.derivatives import rules
from wootz.passes.derivatives.activity import edges_of, is_float, smooth_operands
from wootz.passes.derivatives.expressions import Expressions, bends
from wootz.passes.derivatives.terms import Term

_RADICANDS: dict[OpKind, Callable[..., Term]] = {
    **dict.fromkeys((ops.sqrt, ops.cbrt, ops.log, ops.log2, ops.log10), lambda x: x),
    **dict.fromkeys((ops.asin, ops.acos), lambda x: (1 - x) * (1 + x)),
    ops.acosh: lambda x: (x - 1) * (x + 1),
    ops.pow_: lambda x, p: x.where(p.at_least(0).equals(0), 1, x.where(p > 0.5, 1, x)),
}
"""What is zero where the slope is infinite. The square of a higher power is flat there."""
_ROOTS = (*_RADICANDS, ops.hypot)
_SQUARE_ROOTS = (ops.sqrt, ops.hypot, ops.asin, ops.acos, ops.acosh)
"""Those that move away from such a point as the square root of their radicand does."""
_DEGREES = {ops.sqrt: 2, ops.hypot: 2, ops.cbrt: 3}
_LOGARITHMS = (ops.log, ops.log2, ops.log10)
_COPIES = (ops.convert, ops.select, derivatives.graft, tiles.broadcast, tiles.reshape, tiles.slice_)

_MOST_ROOTS = 3
"""An expression is cut where it would have more, so that the work stays in proportion."""


class _Root(NamedTuple):
    """`value` is made by `op`; or if there is none, it is a root that came by an opaque way."""

    value: Value
    op: Op | None


def resolve_roots(body: Region, inputs: Collection[Value], *, is_nested: bool) -> None:
    """Ensures, in place: the derivative by `inputs` is as the module says. No value changes.

    One that `is_nested` will be differentiated again.
    """
    if body.has(*_ROOTS):
        found = _Roots(Expressions(body, inputs), is_nested)
        if found.bent or found.hiding:
            found.code.graft(found.model, found.cuts)


def lost_roots(body: Region, inputs: Collection[Value]) -> set[Value]:
    """The roots whose infinite slope may be hidden from what follows them."""
    return _Roots(Expressions(body, inputs), False).lost if body.has(*_ROOTS) else set()


def trace_for(values: Iterable[Value]) -> float:
    """A slope that is as good as zero, but that the derivatives of `values` can carry."""
    return 2.0 ** (-900 if all(dtype_of(v.type) is float64 for v in values) else -100)


def is_complex_call(op: Op) -> bool:
    return op.kind is derivatives.custom and "function" in op.attributes


def is_square_root(op: Op) -> bool:
    return op.kind in _SQUARE_ROOTS or (op.kind is ops.pow_ and literal(op.operands[1]) == 0.5)


def may_be_steep(op: Op) -> bool:
    """Whether `op` is a root or a logarithm."""
    return op.kind in _RADICANDS and not (
        op.kind is ops.pow_ and (literal(op.operands[1]) or 0) >= 1
    )


def is_steep(code: Expressions, op: Op) -> bool:
    """Whether `op` may have a finite value with an infinite slope."""
    is_root = op.kind is ops.hypot or (may_be_steep(op) and op.kind not in _LOGARITHMS)
    return is_root and not code.is_positive(op.operands[0])


def _plain(value: Value) -> Value:
    """`value` but for its sign, and for what has been grafted onto it."""
    while inner := value.made_by(ops.abs_) or value.made_by(derivatives.graft):
        value = inner[0]
    return value


class _Roots:
    def __init__(self, code: Expressions, is_nested: bool) -> None:
        self.code, self.b, self.is_nested = code, code.b, is_nested
        self.cuts = set(filter(self.is_root, code.operations))
        made = [_Root(op.result, op) for op in code.operations if op in self.cuts]
        self.roots: dict[Value, tuple[_Root, ...]]
        self.roots = {root.value: (root,) for root in (*made, *self.carried(made))}
        self.lost = {r.value for r in made if r.op and self.may_be_hidden(r.op)}
        self.tainted = code.flow.after(self.lost)
        floats = set(filter(is_float, self.tainted))
        self.trace = trace_for(floats)
        self.hidden = {v for v in floats - self.roots.keys() if not (v.op and code.is_inner(v.op))}
        self.roots |= {value: (_Root(value, None),) for value in self.hidden}
        self.hidden.update(op.result for op in self.cuts if not floats.isdisjoint(op.operands))
        self.powers = {r.value: (r, 1) for r in made if r.op and r.op.kind in _DEGREES}
        self.inner: set[Value] = set()
        self.bent: set[Value] = set()
        self.bent_in: dict[Value, list[_Root]] = {}
        self.seen = {v for op in code.operations for v in op.results}
        for op in code.operations:
            if code.is_inner(op) and op not in self.cuts and is_float(op.result):
                self.follow(op)
        flattened = {root.value for found in self.bent_in.values() for root in found}
        calls = floats & {v for op in code.operations if is_complex_call(op) for v in op.results}
        self.hiding = code.flow.before(flattened & self.hidden | calls) | code.flow.after(calls)

    def is_root(self, op: Op) -> bool:
        code = self.code
        if op.kind not in _ROOTS or not code.is_inner(op) or op.result not in code.varying:
            return False
        x, exponent = op.operands[0], literal(op.operands[-1])
        if op.kind is ops.hypot:
            return self.is_nested and not any(map(literal, op.operands))
        if op.kind in (ops.asin, ops.acos, ops.acosh):
            return True
        if op.kind is ops.pow_ and exponent is None and _plain(x).made_by(ops.sqrt):
            return False  # It is more likely to undo that root.
        if op.kind is ops.pow_ and not (x in code.varying and 0 < (exponent or 0.5) <= 0.5):
            return False
        is_flat = code.is_nonnegative(x, smooth=op.kind is ops.sqrt) and not self.is_nested
        return not (is_flat or code.is_positive(x))

    def is_lost_in_memory(self, op: Op) -> bool:
        """Whether it takes NaN to say that the chain rule fails for this root, once it has left
        its expression. For a clamped distance, zero is the slope from one side.
        """
        is_clamped = self.code.is_nonnegative(op.operands[0]) and not self.is_nested
        return not (is_clamped or op.kind in _LOGARITHMS)

    def may_be_hidden(self, op: Op) -> bool:
        is_distance = op.kind is ops.hypot or self.code.is_nonnegative(op.operands[0])
        return not is_distance

    def carried(self, made: Sequence[_Root]) -> Iterator[_Root]:
        """What memory and control give, where that can only be a root or a constant."""
        code, own = self.code, {r.value for r in made if r.op and self.is_lost_in_memory(r.op)}
        copies = [op for op in code.operations if self.is_copy(op)]
        onward: dict[Value, list[Value]] = {}
        for source, target in (edge for op in copies for edge in edges_of(op)):
            onward.setdefault(source, []).append(target)
        targets = {target for found in onward.values() for target in found}
        others = (code.varying - targets - own).union(code.inputs)
        for value in reached(onward, own) - own - reached(onward, others):
            if is_float(value) and not (value.op and code.is_inner(value.op)):
                yield _Root(value, None)

    def is_copy(self, op: Op) -> bool:
        if op.kind in (ops.mul, ops.div):
            return not bends(op, self.code.varying.__contains__)
        is_access = op.kind in (ops.load, tiles.load, tiles.gather) or is_write(op)
        return is_access or op.kind in (*_COPIES, ops.if_, *ops.LOOPS)

    def follow(self, op: Op) -> None:
        """Note the roots in the expression that ends at `op`."""
        operands = [op.operands[k] for k in smooth_operands(op)]
        found = dict.fromkeys(root for v in operands for root in self.roots.get(v, ()))
        if op.kind is ops.div and op.operands[1] in self.powers:
            found.pop(self.powers[op.operands[1]][0], None)  # The quotient is not finite there.
        if len(found) > _MOST_ROOTS:
            self.cuts.add(op)
            if op.result in self.tainted:
                self.hidden.add(op.result)
                self.roots[op.result] = (_Root(op.result, None),)
        elif found:
            self.roots[op.result] = tuple(found)
            self.inner.add(op.result)
            if bends(op, self.roots.get) or not self.bent.isdisjoint(operands):
                self.bent.add(op.result)
                self.bent_in[op.result] = [
                    root
                    for root in found
                    if bends(op, functools.partial(self.has_twin, root))
                    or any(root in self.bent_in.get(v, ()) for v in operands)
                ]
            factors = [self.powers[v] for v in op.operands if v in self.powers]
            is_power = op.kind in (ops.mul, ops.convert) and len(factors) == len(op.operands)
            if is_power and len({self.code.first(root.value) for root, _ in factors}) == 1:
                self.powers[op.result] = factors[0][0], sum(power for _, power in factors)

    def has_twin(self, root: _Root, value: Value) -> bool:
        """Whether `value` is made of what may be `root`."""
        return any(self.are_twins(root.value, other.value) for other in self.roots.get(value, ()))

    def are_twins(self, root: Value, other: Value) -> bool:
        """Whether the two are computed in the same way, or `other` may hide what `root` is."""
        if self.code.first(root) is self.code.first(other):
            return True
        # `missing_slope` knows better what to do for a square root.
        is_lost = root in self.lost and not (root.op and root.op.kind in _SQUARE_ROOTS)
        return self.is_opaque(other) and (is_lost or self.is_opaque(root))

    def is_opaque(self, value: Value) -> bool:
        return _Root(value, None) in self.roots.get(value, ())

    def model(self, value: Value, conditions: tuple[Value, ...]) -> Value:
        """What has the derivative that `value` should have."""
        b, roots = self.b, self.roots.get(value, ())
        is_hiding = value in self.hiding and any(root.op for root in roots)
        if not (is_hiding or value in self.bent):
            return value
        model = self.code.again("powers", value, self.inner, self.undone)
        total = Term(b, widened(b, model))
        for root in roots:
            if root.value in self.hidden:
                if root in self.bent_in.get(value, ()):
                    total = self.with_trace(total, model, root)
                if not root.op:
                    continue
            radicand = self.radicand(root, total)
            missing = functools.partial(self.missing_slope, model, root, roots, is_hiding)
            slope = self.at_zero(radicand, missing)
            if literal(slope.value) == 0:
                continue
            if self.is_nested:
                # The terms in higher powers of the root are not known.
                unknown = slope.apply(derivatives.chain, math.nan).apply(derivatives.stop_gradient)
                square = radicand.apply(derivatives.chain, radicand)
                total += unknown.apply(derivatives.chain, square)
            else:
                slope = slope.apply(derivatives.stop_gradient)
            total += slope.apply(derivatives.chain, radicand)
        return model if total.value is widened(b, model) else total.value

    def with_trace(self, total: Term, value: Value, root: _Root) -> Term:
        """`total`, with a trace of slope by `root` where `value` is flat in it."""
        first = Term(self.b, self.slope(value, root))
        if literal(first.value):
            return total
        trace = self.at_zero(first, lambda: self.unless_masked(value, root, first.like(self.trace)))
        hidden = self.radicand(_Root(root.value, None), total)
        return total + trace.apply(derivatives.stop_gradient).apply(derivatives.chain, hidden)

    def unless_masked(self, value: Value, root: _Root, slope: Term) -> Value:
        is_masked = Term(self.b, self.slope(value, root, masks_only=True)).equals(0)
        return slope.where(is_masked, 0, slope).value

    def undone(self, op: Op, operands: list[Value], result: Value) -> Value:
        """A power that just undoes a root has all the derivatives of the radicand."""
        root, power = self.powers.get(op.result, (None, 0))
        if not (root and root.op and op.kind is ops.mul and power == _DEGREES[root.op.kind]):
            return result
        wide = Term(self.b, widened(self.b, result))
        return self.b(derivatives.graft, result, self.radicand(root, wide).value)

    def radicand(self, root: _Root, like: Term) -> Term:
        def term(value: Value) -> Term:
            return Term(self.b, self.b.convert(value, dtype_of(like.value.type)))

        def square(value: Value) -> Term:
            side, sides = term(_plain(value)), _plain(value).made_by(ops.hypot)
            return square(sides[0]) + square(sides[1]) if sides else side * side

        if not root.op:
            return term(root.value)
        if root.op.kind is ops.hypot:
            return square(root.value)
        return _RADICANDS[root.op.kind](*map(term, root.op.operands))

    def at_zero(self, x: Term, compute: Callable[[], Value]) -> Term:
        """What `compute` gives where `x` is zero, and elsewhere zero."""
        b, is_zero = self.b, x.equals(0)

        def arm() -> list[Value]:
            with self.code.scope():
                return [compute()]

        if shape_of(x.value.type):
            found = compute()
            return Term(b, found) if literal(found) == 0 else x.where(is_zero, Term(b, found), 0)
        return Term(b, b.if_(is_zero.value, arm, lambda: [x.like(0).value])[0])

    def missing_slope(
        self, value: Value, root: _Root, roots: Sequence[_Root], is_hiding: bool
    ) -> Value:
        """By the radicand, where that is zero: what the chain rule leaves out. If `value`
        `is_hiding` the root from something that may be flat, an infinite slope becomes NaN.
        """
        b, first = self.b, Term(self.b, self.slope(value, root))
        if_steep = math.nan if is_hiding and root.value in self.lost else 0
        if not (root.op and root.op.kind in _SQUARE_ROOTS):
            return self.unless_masked(value, root, first.where(first.equals(0), math.nan, if_steep))
        terms = [first.where(first.equals(0), 0, if_steep)] if if_steep else []
        for other in roots:
            second = Term(b, self.slope(first.value, other))
            if literal(second.value) == 0:
                continue
            if self.code.first(other.value) is self.code.first(root.value):
                terms.append(0.5 * second)
                continue
            is_hidden = other.value in self.hidden and not other.op
            if not is_hidden or root.value in self.lost:
                unknown = second.apply(derivatives.chain, math.nan)
                may_vanish = first if is_hidden else self.radicand(other, second)
                terms.append(second.where(may_vanish.equals(0), unknown, 0))
        return rules.total(b, [term.value for term in terms], value)

    def slope(self, value: Value, root: _Root, *, masks_only: bool = False) -> Value:
        """The derivative of `value` by `root`. With `masks_only`, it is zero only if a factor that
        does not depend on the root makes it so.
        """
        b = self.b

        def is_root(part: Value) -> bool:
            return self.are_twins(root.value, part) if masks_only else part is root.value

        def parts(part: Value) -> list[Value]:
            op = part.op
            has_root = self.has_twin(root, part) if masks_only else root in self.roots.get(part, ())
            if (
                (part in self.seen and not has_root)
                or is_root(part)
                or not (op and self.code.is_inner(op))
            ):
                return []
            return [op.operands[k] for k in smooth_operands(op)] if is_float(part) else []

        def combine(part: Value, changes: list[Value]) -> Value:
            if not (changes and (op := part.op)):
                return constant(rules.zero(part).type, is_root(part))
            moving = {
                k: c for k, c in zip(smooth_operands(op), changes, strict=True) if literal(c) != 0
            }
            if masks_only and bends(op, {op.operands[k] for k in moving}.__contains__):
                terms = list(moving.values())
            else:
                terms = [rules.along(b, op, [part, *op.operands], *pair) for pair in moving.items()]
            return rules.total(b, (b(ops.abs_, t) if masks_only else t for t in terms), part)

        return self.code.fold((root, masks_only), value, parts, combine)
