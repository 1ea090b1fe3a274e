"""A function that is about to be differentiated, seen as expressions between opaque operations.

An expression is made of elementwise operations, so it can be analysed, and computed again in
another way. It starts at inputs and at what memory, control or other threads give, and ends where
one of those takes it. `ties` and `roots` graft better derivatives onto such ends.
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import TypeAlias

from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Region, Value, literal
from wootz.passes.derivatives.activity import Flow, is_float
from wootz.passes.derivatives.rules import LOCAL, PARTIALS, is_extreme
from wootz.passes.host import marker
from wootz.properties import cached_property

End: TypeAlias = Callable[[Value, tuple[Value, ...]], Value]
"""Takes the end of an expression, and the conditions of the branches around its use."""

KINKS = (ops.abs_, ops.minimum, ops.maximum)
_PIECEWISE_LINEAR = (
    *(*KINKS, ops.add, ops.sub, ops.neg, ops.copysign),
    *(ops.mod, ops.fmod, ops.remainder, ops.nextafter),
)
_PRODUCTS = (ops.mul, ops.fma, derivatives.chain, tiles.dot)
_KEEP_SIGN = (ops.add, ops.mul, ops.div, ops.fma, ops.convert, ops.reduce, tiles.reduce)


class Expressions:
    """Those of `body`, but for the ones in its requests. `varying` values change with `inputs`."""

    def __init__(self, body: Region, inputs: Collection[Value]) -> None:
        self.body, self.inputs, self.b = body, inputs, Builder(Region())
        self.operations = list(own_operations(body))
        self.flow = Flow(body, {})
        self.varying = self.flow.after(inputs)
        self._first: dict[Value, Value] = {}
        self._number(body, 0, {}, Counter())
        self._known: dict[tuple[Hashable, Value], Value] = {}
        self._sources = {k: v for op in self.operations for k, v in ops.sources(op).items()}
        # The reductions of a parallel loop are recognised by their form, which must stay.
        steps = (op.regions[0] for op in self.operations if op.results and marker(op))
        self._partial = {v for step in steps for v in Flow(step, {}).after(step.arguments[1:])}

    def first(self, value: Value) -> Value:
        """The first value that is computed in the same way as this one."""
        return self._first.get(value, value)

    def _number(
        self, region: Region, depth: int, seen: dict[Hashable, Value], writes: Counter[Value]
    ) -> None:
        """Value numbering, in which loops that stand side by side count as one."""
        for op in region.ops:
            if op.kind is ops.for_:
                counter = op.regions[0].arguments[0]
                self._first[counter] = seen.setdefault(depth, counter)
            if op.regions:
                for inner in _own_regions(op):
                    self._number(inner, depth + (op.kind is ops.for_), seen, writes)
            elif is_write(op):
                writes[op.operands[0]] += 1
            elif op.kind is ops.wrap:
                self._first[op.result] = self.first(op.operands[0])
            elif op.kind is ops.select and op.operands[0].made_by(ops.specialise_on):
                self._first[op.result] = self.first(op.operands[1])  # An index that may broadcast.
            elif op.kind.elementwise or op.kind in (ops.load, tiles.load, tiles.broadcast):
                operands = *map(self.first, op.operands), writes[op.operands[0]]
                key = op.kind, op.result.type, *operands, *op.attributes.items()
                self._first[op.result] = seen.setdefault(key, op.result)

    def is_inner(self, op: Op) -> bool:
        """Whether `op` is part of an expression."""
        is_local = op.kind.elementwise or op.kind in LOCAL
        return is_local and self._partial.isdisjoint(op.operands)

    def is_nonnegative(self, value: Value, *, smooth: bool = False) -> bool:
        """Whether `value` cannot be below zero; if `smooth`, because it is made of squares."""
        pending, seen = [value], set()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                if (parts := self._nonnegative_if(value, smooth)) is None:
                    return False
                pending += parts
        return True

    def _nonnegative_if(self, value: Value, smooth: bool) -> Sequence[Value] | None:
        if (known := literal(value)) is not None:
            return () if known >= 0 else None
        if value in self._sources or not value.op:
            return self._sources.get(value)
        kind, operands = value.op.kind, value.op.operands
        if not is_float(value):
            return None
        if kind is ops.div and not all(map(is_float, operands[1].made_by(ops.convert) or ())):
            return operands[:1]  # A mean.
        if kind is ops.load:
            return self._stored.get(operands[0])
        if kind in (ops.mul, ops.fma) and self.first(operands[0]) is self.first(operands[1]):
            return operands[2:]
        if kind in (ops.exp, ops.exp2) or (kind in (ops.abs_, ops.sqrt, ops.hypot) and not smooth):
            return ()
        if kind is ops.select or (kind is ops.maximum and not smooth):
            return operands[1:]
        if kind in (derivatives.graft, tiles.broadcast):
            return operands[:1]
        return operands if kind in _KEEP_SIGN else None

    @cached_property
    def _stored(self) -> dict[Value, list[Value]]:
        """All that is stored in each array that the function makes, and only loads and stores."""
        kinds = ops.heap, ops.allocate
        stored: dict[Value, list[Value]] = {
            op.result: [] for op in self.operations if op.kind in kinds
        }
        for op in self.body.walk():
            if op.kind is ops.store and op.operands[0] in stored:
                stored[op.operands[0]].append(op.operands[2])
            elif op.kind not in (ops.load, ops.assume, ops.address):
                for value in (*op.operands, *(v for region in op.regions for v in region.results)):
                    stored.pop(value, None)
        return stored

    def is_positive(self, value: Value) -> bool:
        bounds = value.made_by(ops.add) or value.made_by(ops.maximum) or ()
        return any((literal(v) or 0) > 0 for v in bounds) and self.is_nonnegative(value)

    def fold(
        self,
        name: Hashable,
        value: Value,
        parts: Callable[[Value], Sequence[Value]],
        combine: Callable[[Value, list[Value]], Value],
    ) -> Value:
        """`combine` of `value` and of what this gives for its `parts`, made once in a scope."""
        known, pending = self._known, [value]
        while pending:
            current = pending.pop()
            if (name, current) in known:
                continue
            if missing := [v for v in parts(current) if (name, v) not in known]:
                pending += [current, *missing]
            else:
                known[name, current] = combine(current, [known[name, v] for v in parts(current)])
        return known[name, value]

    def again(
        self,
        name: Hashable,
        value: Value,
        affected: Collection[Value],
        change: Callable[[Op, list[Value], Value], Value],
    ) -> Value:
        """`value`, with a `change` of each `affected` operation, its new operands and result."""

        def parts(old: Value) -> Sequence[Value]:
            return old.op.operands if old.op and old in affected else ()

        def copy(old: Value, operands: list[Value]) -> Value:
            if not (operands and (op := old.op)):
                return old
            if operands == op.operands:
                return change(op, operands, old)
            return change(op, operands, self.b(op.kind, *operands, type=old.type, **op.attributes))

        return self.fold(name, value, parts, copy)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Around the code of a region, whose values must not be used after it."""
        size = len(self._known)
        yield
        while len(self._known) > size:
            self._known.popitem()

    def graft(self, end: End, cuts: Collection[Op] = ()) -> None:
        """In place, give each varying float that ends an expression the derivative of what `end`
        makes of it. Expressions also end at the operations in `cuts`.
        """
        b = self.b

        def ending(conditions: tuple[Value, ...], value: Value) -> Value:
            if not (value in self.varying and is_float(value)):
                return value
            model = self.fold(conditions, value, lambda _: (), lambda v, _: end(v, conditions))
            return value if model is value else b(derivatives.graft, value, model)

        def visit(region: Region, conditions: tuple[Value, ...]) -> None:
            operations, region.ops = region.ops, []
            grafted = functools.partial(ending, conditions)
            with b.inside(region), self.scope():
                for op in operations:
                    b.span = op.span
                    if op in cuts or not self.is_inner(op):
                        op.operands = list(map(grafted, op.operands))
                    for inner in _own_regions(op):
                        visit(inner, (*conditions, *op.operands[: op.kind is ops.if_]))
                    region.ops.append(op)
                region.results = list(map(grafted, region.results))

        visit(self.body, ())


def is_kink(op: Op) -> bool:
    """Whether `op` has two slopes where two values tie. The root of a square is an `abs`."""
    factors = op.operands[0].made_by(ops.mul) if op.kind is ops.sqrt else None
    return factors[0] is factors[1] if factors else op.kind in KINKS or is_extreme(op)


def bends(op: Op, changing: Callable[[Value], object]) -> bool:
    """Whether `op` has a second derivative by its operands that are `changing`."""
    if op.kind in _PRODUCTS:
        return all(map(changing, op.operands[:2]))
    if op.kind is ops.div:
        return bool(changing(op.operands[1]))
    is_curved = op.kind in PARTIALS and op.kind not in _PIECEWISE_LINEAR
    return (is_curved or op.attributes.get("operator") == "mul") and any(map(changing, op.operands))


def _own_regions(op: Op) -> Sequence[Region]:
    return () if op.kind in derivatives.REQUESTS else op.regions


def own_operations(region: Region) -> Iterator[Op]:
    """Each after those that it holds."""
    for op in region.ops:
        for inner in _own_regions(op):
            yield from own_operations(inner)
        yield op
