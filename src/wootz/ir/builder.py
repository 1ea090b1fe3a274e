"""Builds IR, simplifying as it goes, so that no pass needs a clean-up of its own after it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from wootz.dtypes import DType, bool_, integer
from wootz.errors import CompileError, Span
from wootz.ir import ops
from wootz.ir.core import Constant, Op, OpKind, Region, Value, constant, is_undefined, literal
from wootz.ir.fold import fold
from wootz.ir.types import Type, dtype_of, like

MAX_OPERATIONS = 200_000
"""Inlining, derivatives, maths functions and tiles all multiply code, and all build it here."""

TRUE, FALSE = constant(bool_, True), constant(bool_, False)

_CHEAP = {
    ops.add,
    ops.sub,
    ops.mul,
    ops.abs_,
    ops.and_,
    ops.or_,
    ops.not_,
    ops.convert,
    *ops.COMPARISONS,
}
_MAX_SPECULATED = 8

Arm: TypeAlias = Callable[[], Sequence[Value]]
Body: TypeAlias = Callable[..., Sequence[Value]]
"""Takes a loop's arguments; gives whether to go round again and then the values to carry."""


class Builder:
    """Appends to `region`. A pure operation that is already in scope is not made again."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.span: Span | None = None
        # Pure operations by their description, and conditions by themselves, in order of entry.
        self._known: dict[Any, Value] = {}
        self._count = 0

    def __call__(
        self, kind: OpKind, *operands: Value | float, type: Type | None = None, **attributes: Any
    ) -> Value:
        """An operation with one result. A Python number takes the type of the last value."""
        values = [v for v in operands if isinstance(v, Value)]
        if len(values) < len(operands):
            model = values[-1].type
            values = [v if isinstance(v, Value) else constant(model, v) for v in operands]
        if type is None:
            assert kind.result, f"{kind} needs a result type"
            type = kind.result([value.type for value in values])
        if kind.effects:
            return self.append(kind, values, [type], attributes).results[0]
        if kind.commutes and isinstance(values[0], Constant):
            values.reverse()
        if kind is ops.select:
            values[0] = self.decided(values[0])
        if simpler := fold(self, kind, values, type):
            return simpler
        key = (kind, type, *values, *attributes.items())
        result = self._known.get(key)
        if result is None:
            result = self._known[key] = self.append(kind, values, [type], attributes).results[0]
        return result

    def effect(self, kind: OpKind, *operands: Value, **attributes: Any) -> None:
        """An operation with no result."""
        if kind is ops.check:
            if self.decided(operands[0]) is TRUE:
                return
            self._learn(operands[0], True)
        self.append(kind, operands, (), attributes)

    def append(
        self,
        kind: OpKind,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: dict[str, Any],
        regions: Sequence[Region] = (),
    ) -> Op:
        """An operation exactly as given."""
        self.count_towards_limit(1)
        op = Op(kind, operands, types, attributes, regions, self.span)
        self.region.ops.append(op)
        return op

    def count_towards_limit(self, operations: int) -> None:
        self._count += operations
        if self._count > MAX_OPERATIONS:
            raise CompileError(
                f"by here, the kernel has grown to more than {MAX_OPERATIONS:,} operations",
                self.span,
                hint="use a loop in place of repeated code, or split the kernel",
            )

    def convert(self, value: Value, dtype: DType) -> Value:
        return self(ops.convert, value, type=like(value.type, dtype))

    def bitcast(self, value: Value, dtype: DType) -> Value:
        return self(ops.bitcast, value, type=like(value.type, dtype))

    def bits_of(self, value: Value) -> Value:
        """A float as an unsigned integer, by which NaNs and zeros can be told apart."""
        dtype = dtype_of(value.type)
        return self.bitcast(value, integer(dtype.bits, signed=False)) if dtype.is_float else value

    def all(self, conditions: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self, ops.and_), conditions, TRUE)

    def fits(self, value: Value, dtype: DType) -> Value:
        """Whether the integer type `dtype` can hold the int64 `value`."""
        low, high = dtype.limits
        above = self(ops.le, low, value)
        return above if dtype.bits == 64 else self(ops.and_, above, self(ops.le, value, high))

    def is_near(self, result: Value, estimate: Value) -> Value:
        """Whether the integer `result` has not wrapped, by a float `estimate` of its exact value.

        Wrapping would have moved it by at least the size of its type. NaN is an infinite factor
        times zero.
        """
        error = self(
            ops.abs_, self(ops.sub, estimate, self.convert(result, dtype_of(estimate.type)))
        )
        return self(ops.not_, self(ops.le, 2.0 ** (dtype_of(result.type).bits - 1), error))

    def range_length(self, start: Value, stop: Value, step: Value) -> Value:
        ahead, behind = self(ops.sub, stop, start), self(ops.sub, start, stop)
        distance = self(ops.select, self(ops.lt, 0, step), ahead, behind)
        whole_steps = self(ops.floordiv, self(ops.sub, distance, 1), self(ops.abs_, step))
        return self(ops.maximum, self(ops.add, whole_steps, 1), 0)

    def unflatten(self, flat: Value, shape: Sequence[Value]) -> list[Value]:
        """The position in row-major `shape` of a flat number that lies within it."""
        position = []
        for size in reversed(shape[1:]):
            position.append(self(ops.mod, flat, size, natural=True))
            flat = self(ops.floordiv, flat, size, natural=True)
        return [constant(flat.type, 0) if literal(shape[0]) == 1 else flat, *reversed(position)]

    def decided(self, condition: Value) -> Value:
        """`condition`, or a constant if the branches and checks that lead here decide it."""
        if inner := condition.made_by(ops.not_):
            known = self._known.get(inner[0])
            return condition if known is None else constant(bool_, not literal(known))
        return self._known.get(condition, condition)

    def _learn(self, condition: Value, truth: bool) -> None:
        if inner := condition.made_by(ops.not_):
            self._learn(inner[0], not truth)
        elif not isinstance(condition, Constant):
            self._known.setdefault(condition, TRUE if truth else FALSE)

    # Regions

    @contextmanager
    def inside(self, region: Region, given: Value = TRUE, truth: bool = True) -> Iterator[None]:
        """Append to `region`, in which the condition `given` has the value `truth`."""
        outer, span, size = self.region, self.span, len(self._known)
        self.region = region
        self._learn(given, truth)
        try:
            yield
        finally:
            self.region, self.span = outer, span
            while len(self._known) > size:
                self._known.popitem()

    def if_(self, condition: Value, then: Arm, otherwise: Arm = tuple) -> Sequence[Value]:
        condition = self.decided(condition)
        if isinstance(condition, Constant):
            return then() if condition.value else otherwise()
        regions = Region(), Region()
        for region, arm, truth in zip(regions, (then, otherwise), (True, False), strict=True):
            with self.inside(region, condition, truth):
                region.results = list(arm())
        return self.attach_if(condition, *regions)

    def attach_if(self, condition: Value, then: Region, otherwise: Region) -> list[Value]:
        """An `if` of finished regions. It yields only what they really compute."""
        for region, known in ((then, TRUE), (otherwise, FALSE)):
            region.results = [known if value is condition else value for value in region.results]
        if _is_short_circuit(then, otherwise):
            arms = self._speculate(then), self._speculate(otherwise)
            return [self(ops.select, condition, x, y) for x, y in zip(*arms, strict=True)]
        inner = {v for region in (then, otherwise) for op in region.ops for v in op.results}
        pairs = list(zip(then.results, otherwise.results, strict=True))
        yielded = list(dict.fromkeys(pair for pair in pairs if not inner.isdisjoint(pair)))
        merged: dict[tuple[Value, Value], Value] = {}
        if then.ops or otherwise.ops:
            then.results = [x for x, _ in yielded]
            otherwise.results = [y for _, y in yielded]
            types = [x.type for x in then.results]
            op = self.append(ops.if_, [condition], types, {}, (then, otherwise))
            merged.update(zip(yielded, op.results, strict=True))
            for (x, y), result in merged.items():
                result.name = y.name if is_undefined(x) else x.name
        return [merged.get(pair) or self(ops.select, condition, *pair) for pair in pairs]

    def _speculate(self, region: Region) -> list[Value]:
        moved: dict[Value, Value] = {}
        outer = self.span
        for op in region.ops:
            operands, self.span = [moved.get(value, value) for value in op.operands], op.span
            moved[op.result] = self(op.kind, *operands, type=op.result.type, **op.attributes)
        self.span = outer
        return [moved.get(value, value) for value in region.results]

    def loop(self, initial: Sequence[Value], body: Body) -> list[Value]:
        region = self._body([Value(v.type, v.name) for v in initial], body)
        return self.attach_loop(ops.loop, initial, region)

    def for_(
        self, bounds: Sequence[Value], initial: Sequence[Value], body: Body, **attributes: Any
    ) -> list[Value]:
        region = self._body([Value(v.type) for v in (bounds[0], *initial)], body)
        return self.attach_loop(ops.for_, [*bounds, *initial], region, **attributes)

    def attach_loop(
        self, kind: OpKind, operands: Sequence[Value], body: Region, **attributes: Any
    ) -> list[Value]:
        types = [value.type for value in body.results[1:]]
        return list(self.append(kind, operands, types, attributes, (body,)).results)

    def count(
        self,
        start: Value,
        stop: Value,
        step: int,
        body: Callable[..., Sequence[Value] | None],
        initial: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """A `loop` upwards from `start`, for passes that run once `for` has been lowered.

        `body` takes the counter and the carried values, and gives the values to carry.
        """

        def iteration(counter: Value, *carried: Value) -> list[Value]:
            results = body(counter, *carried) or ()
            following = self(ops.add, counter, step)
            return [self(ops.lt, following, stop), following, *results]

        if (
            None not in (literal(start), literal(stop))
            and 0 < literal(stop) - literal(start) <= step
        ):
            return body(start, *initial) or ()
        return self.if_(
            self(ops.lt, start, stop),
            lambda: self.loop([start, *initial], iteration)[1:],
            lambda: initial,
        )

    def _body(self, arguments: Sequence[Value], body: Body) -> Region:
        region = Region(arguments)
        with self.inside(region):
            region.results = list(body(*arguments))
        return region


def _is_short_circuit(then: Region, otherwise: Region) -> bool:
    """Whether an `if` is an `and` or `or` of conditions that cost less than a branch."""
    both = then.ops + otherwise.ops
    return (
        len(then.results) == 1
        and then.results[0].type is bool_
        and len(both) <= _MAX_SPECULATED
        and all(op.kind in _CHEAP for op in both)
    )
