"""Merges the values that different paths leave in a slot.

A `Skeleton` is what the paths have in common, with holes where they differ. `widen` grows one
until it covers another value, `flatten` gives the IR values that a path puts in the holes, and
`fill` makes the merged value from the results of an `if` or the arguments of a loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeAlias

import numpy as np

from wootz import dtypes
from wootz.frontend.captures import same_value
from wootz.frontend.context import Context
from wootz.frontend.operations import lifting, matrices, numbers
from wootz.frontend.operations.overflow import checks
from wootz.frontend.state import IRRELEVANT, UNBOUND, Clash, MaybeBound, Reader
from wootz.frontend.values import (
    Closure,
    Complex,
    Instance,
    LazyArray,
    Matrix,
    NumberType,
    Object,
    Range,
    Scalar,
    TileValue,
    View,
    describe,
    expect,
    is_number,
    is_static,
    resolved,
)
from wootz.ir import ops
from wootz.ir.builder import FALSE
from wootz.ir.core import Constant, Op, Value, undefined
from wootz.ir.types import Type, tile_of


@dataclass(frozen=True)
class Fixed:
    """One value so far. `read` sees the state in which an instance has its fields."""

    value: Object
    read: Reader


@dataclass(frozen=True)
class Hole:
    """With a `shape`, it is for a tile, and a number that comes into it is broadcast. One that
    `is_invariant` keeps a weak float in double precision. It is `narrowed` if a Python int may come
    into it, and its type has less room.
    """

    type: NumberType | Type
    shape: tuple[int, ...] = ()
    is_invariant: bool = False
    narrowed: bool = False

    @property
    def dtype(self) -> dtypes.DType:
        type = self.type
        assert isinstance(type, NumberType)
        is_double = self.is_invariant and type.weak and type.dtype.kind in "fc"
        return (numbers.in_double(type) if is_double else type).dtype


@dataclass(frozen=True)
class Compound:
    """A compound value like `example`. Values with equal `layout`s have matching children."""

    example: Object
    layout: Hashable
    children: tuple[Skeleton, ...]


Skeleton: TypeAlias = Fixed | Hole | Compound | Clash


class Join:
    """Merges at one branch or loop. What was born after `start` exists on one path only."""

    def __init__(
        self, cx: Context, start: int, condition: Value | None = None, *, is_parallel: bool = False
    ) -> None:
        self.cx = cx
        self.start = start
        self.condition = condition
        self.is_parallel = is_parallel

    def _is_invariant(self, number: Object) -> bool:
        """Whether the host could choose `number` with more precision than a thread would."""
        cx, condition = self.cx, self.condition
        if cx.float is dtypes.float64 or not condition:
            return False
        return condition in cx.invariants and numbers.are_invariant(cx, number)

    def _hole_for(self, number: Object) -> Hole:
        if isinstance(number, TileValue):
            return Hole(number.type, number.shape, narrowed=number.narrowed)
        type = numbers.type_of(self.cx, number)
        return Hole(type, (), self._is_invariant(number), checks.is_narrowed(number))

    def widen(self, template: Skeleton, value: Object, read: Reader) -> Skeleton:
        """A template that covers `value` as well: `template` itself, if that already does."""
        if isinstance(template, Clash):
            return _also_blaming(template, value)
        if isinstance(value, Clash):
            return _also_blaming(value, template.value) if isinstance(template, Fixed) else value
        if isinstance(template, Fixed):
            old = template.value
            if isinstance(old, Clash):
                return _also_blaming(old, value)
            if old is IRRELEVANT and value is not IRRELEVANT:
                return self.opened(value, read)
            if value is IRRELEVANT:
                opened = self.opened(old, template.read)
                return template if isinstance(opened, Fixed) else opened
            if _same(old, value):
                return template
            return self.widen(self._expanded(old, template.read, value), value, read)
        if value is IRRELEVANT:
            return template
        is_maybe = isinstance(template, Compound) and template.layout is MaybeBound
        if not is_maybe and (value is UNBOUND or isinstance(value, MaybeBound)):
            bound = Compound(MaybeBound(True, None), MaybeBound, (Fixed(True, read), template))
            return self.widen(bound, value, read)
        if isinstance(template, Hole):
            return self._widen_hole(template, value, read)
        layout, children = _split(_conformed(template, value), read)
        if layout != template.layout:
            return self._clash(template.example, value)
        if isinstance(value, Instance) and not is_maybe:
            _relate(expect(template.example, Instance), value)
        wider = [
            self.widen(t, child, read) for t, child in zip(template.children, children, strict=True)
        ]
        if all(new is old for new, old in zip(wider, template.children, strict=True)):
            return template
        return _compound(template.example, layout, wider)

    def opened(self, value: Object, read: Reader, *, constants: bool = False) -> Skeleton:
        """A template with a hole for each run-time part of `value`, so it can leave a region."""
        if isinstance(value, Scalar | Complex | TileValue) or (constants and is_number(value)):
            return self._hole_for(value)
        if isinstance(value, Value):
            return Fixed(value, read) if isinstance(value, Constant) else Hole(value.type)
        if isinstance(value, Instance) and value.born < self.start:
            return Fixed(value, read)
        layout, children = _split(value, read)
        if layout is not None:
            return _compound(value, layout, [self.opened(child, read) for child in children])
        if isinstance(value, Clash):
            return value
        if isinstance(value, LazyArray):
            return self._clash(value, value)
        if isinstance(value, Closure) and value.frame.born < self.start:
            escapes = is_static((value.defaults, value.keyword_defaults))
        else:
            escapes = is_static(value)
        cause = f"is {describe(value)} made inside a branch or loop, which cannot leave it"
        return Fixed(value, read) if escapes else Clash(cause, "make it beforehand", self.cx.b.span)

    def _expanded(self, old: Object, read: Reader, other: Object) -> Skeleton:
        """One level of `old`, which has turned out not to be the only value."""
        if any(v is UNBOUND or isinstance(v, MaybeBound) for v in (old, other)):
            old = _as_maybe(old)
        elif is_number(old) or isinstance(old, TileValue | Value):
            return Hole(old.type) if isinstance(old, Value) else self._hole_for(old)
        elif isinstance(old, np.ndarray) and matrices.is_matrix(old):
            old = matrices.as_matrix(self.cx, old)
        layout, children = _split(old, read)
        if layout is None:
            return self._clash(old, other)
        return Compound(old, layout, tuple(Fixed(child, read) for child in children))

    def _widen_hole(self, hole: Hole, value: Object, read: Reader) -> Skeleton:
        if not isinstance(hole.type, NumberType):
            return hole
        if isinstance(value, Matrix) and not hole.shape:
            spread = Compound(value, _split(value, read)[0], (hole,) * len(value.items))
            return self.widen(spread, value, read)
        if not (
            is_number(value) or (isinstance(value, TileValue) and hole.shape in ((), value.shape))
        ):
            return self._clash(self.fill(hole, Value), value)
        other = self._hole_for(value)
        assert isinstance(other.type, NumberType)
        type = numbers.promote(self.cx, hole.type, other.type)
        has_int = hole.narrowed or other.narrowed or hole.type.weak or other.type.weak
        is_invariant, narrowed = (
            hole.is_invariant and other.is_invariant,
            has_int and checks.narrows(type),
        )
        wider = Hole(type, hole.shape or other.shape, is_invariant, narrowed)
        return hole if wider == hole else wider

    def _has_flag(self, hole: Hole) -> bool:
        """Whether `is_python` follows the number. It would be no reduction in a parallel loop."""
        return hole.narrowed and not (hole.shape or self.is_parallel)

    def _clash(self, a: Object, b: Object) -> Clash:
        first, second = describe(a), describe(b)
        hint, grows = "give it the same kind of value on every path", False
        if first == second:
            second = "a different one"
            hint = "choose by a compile-time value, or use each inside its own branch"
            if isinstance(a, View):
                hint = "they lie in different kinds of memory; use each inside its own branch"
            elif isinstance(a, str | Enum):
                hint = "use numbers or an `IntEnum` for what is chosen at run time"
        elif a is None or b is None:
            hint = "in place of None, use a value of the same kind, with a flag if need be"
        elif grows := all(type(v) is tuple or getattr(v, "cls", None) is list for v in (a, b)):
            hint = "containers cannot grow; use `wz.local_array`"
        cause = f"is {first} on one path and {second} on another"
        lazy = tuple(v for v in (a, b) if isinstance(v, LazyArray))
        return Clash(cause, hint, self.cx.b.span, grows, lazy, lazy[0] if lazy else None)

    def _held_in(self, hole: Hole) -> list[Type]:
        if not isinstance(hole.type, NumberType):
            return [hole.type]
        part = tile_of(dtypes.real_part(hole.dtype), hole.shape)
        return [part] * (1 + (hole.dtype.kind == "c")) + [dtypes.bool_] * self._has_flag(hole)

    def flatten(self, template: Skeleton, value: Object, read: Reader) -> list[Value]:
        """What `value` puts in the holes, converted where the builder stands."""
        if isinstance(template, Hole):
            if value is IRRELEVANT:
                return [undefined(type) for type in self._held_in(template)]
            if isinstance(template.type, NumberType) and template.shape:
                meet = functools.partial(numbers.as_type, self.cx, type=template.type)
                return list(
                    expect(
                        lifting.elementwise(self.cx, meet, value, shape=template.shape), TileValue
                    ).parts
                )
            if isinstance(template.type, NumberType):
                type = NumberType(template.dtype, template.type.weak)
                value = checks.joined_to_floats(self.cx, value, type)
                parts = numbers.parts(self.cx, value, template.dtype, if_used=True)
                return parts + [checks.is_python(self.cx, value)] * self._has_flag(template)
            return [expect(value, Value)]
        if not isinstance(template, Compound):
            return []
        children: Sequence[Object] = [IRRELEVANT] * len(template.children)
        if value is not IRRELEVANT:
            children = _split(_conformed(template, value), read)[1]
        pairs = zip(template.children, children, strict=True)
        return [leaf for inner, child in pairs for leaf in self.flatten(inner, child, read)]

    def fill(self, template: Skeleton, take: Callable[[Type], Value]) -> Object:
        """The merged value. `take` gives the IR value for each hole in turn."""
        if isinstance(template, Hole):
            values = [take(type) for type in self._held_in(template)]
            if not isinstance(template.type, NumberType):
                return values[0]
            if template.shape:
                return TileValue((*values,), template.type.weak, template.narrowed)
            if template.narrowed:
                return Scalar(values[0], False, values[1] if self._has_flag(template) else FALSE)
            return numbers.from_parts(values, template.type.weak)
        if not isinstance(template, Compound):
            return template.value if isinstance(template, Fixed) else template
        children = [self.fill(child, take) for child in template.children]
        example = template.example
        match example:
            case MaybeBound():
                return children[1] if children[0] is True else MaybeBound(*children)
            case Range():
                return Range(*children)
            case Matrix(shape):
                return matrices.make(self.cx, shape, children)
            case View(dtype, _, _, shape):
                pointer, offset, *axes = (expect(child, Value) for child in children)
                return View(dtype, pointer, offset, (*axes[: len(shape)],), (*axes[len(shape) :],))
            case Instance(cls):
                fields = dict(zip(expect(template.layout, tuple)[1], children, strict=True))
                merged = Instance(cls, fields, merged=True)
                _relate(example, merged)
                return merged
            case dict():
                return dict(zip(example, children, strict=True))
        return tuple.__new__(type(expect(example, tuple)), children)


def _compound(example: Object, layout: Hashable, children: Sequence[Skeleton]) -> Skeleton:
    """A compound with a part that cannot be merged cannot be merged either."""
    clashes = [child for child in children if isinstance(child, Clash) and layout is not MaybeBound]
    if not clashes:
        return Compound(example, layout, tuple(children))
    return replace(_also_blaming(clashes[0], tuple(clashes)), stand_in=example)


def _also_blaming(clash: Clash, value: Object) -> Clash:
    """`clash`, with the lazy arrays in `value` if it is about such: one draft should find all."""
    places = {array.span for array in clash.lazy}
    more = [array for array in _lazy_in(value) if places and array.span not in places]
    return replace(clash, lazy=(*clash.lazy, *more)) if more else clash


def _lazy_in(value: Object) -> Sequence[LazyArray]:
    if isinstance(value, tuple):
        return [array for item in value for array in _lazy_in(item)]
    if isinstance(value, Clash):
        return value.lazy
    return [value] if isinstance(value, LazyArray) else []


def allocations_in(value: Object, read: Reader) -> set[Op]:
    """The operations that may have allocated the arrays in `value`."""
    if not isinstance(value, View):
        return {op for child in _split(value, read)[1] for op in allocations_in(child, read)}
    sources: set[Op] = set()
    pending = [value.pointer]
    while pending:
        if (op := pending.pop().op) and op not in sources:
            sources.add(op)
            inputs = [*op.operands, *(result for region in op.regions for result in region.results)]
            pending += [other for other in inputs if other.type == value.pointer.type]
    return {op for op in sources if op.kind is ops.allocate}


def _same(a: Object, b: Object) -> bool:
    return (
        a == b
        if isinstance(a, Scalar | Complex | View | TileValue) and type(a) is type(b)
        else same_value(a, b)
    )


def _split(value: Object, read: Reader) -> tuple[Hashable, Sequence[Object]]:
    """The layout and children of a compound value; `None` and nothing for any other."""
    match value:
        case tuple():
            return (type(value), len(value)), value
        case MaybeBound(is_bound, inner):
            return MaybeBound, (is_bound, inner)
        case Range(start, stop, step):
            return Range, (start, stop, step)
        case Matrix(shape, items):
            return (Matrix, shape), items
        case View(_, pointer, offset, shape, strides):
            return (value.dtype, pointer.type, len(shape)), (pointer, offset, *shape, *strides)
        case Instance(cls, fields):
            return (cls, tuple(fields)), [read((value, key)) for key in fields]
        case dict():
            return (dict, tuple(value)), [resolved(item) for item in value.values()]
    return None, ()


def _as_maybe(value: Object) -> MaybeBound:
    if isinstance(value, MaybeBound):
        return value
    return MaybeBound(False, IRRELEVANT) if value is UNBOUND else MaybeBound(True, value)


def _conformed(node: Compound, value: Object) -> Object:
    """`value` in the form of `node`, where it has more than one."""
    if node.layout is MaybeBound:
        return _as_maybe(value)
    if isinstance(node.example, Matrix) and is_number(value):
        return Matrix(node.example.shape, (value,) * len(node.children))
    if isinstance(node.example, Matrix) and isinstance(value, np.ndarray):
        return Matrix(value.shape, tuple(value.flat))
    return value


def _relate(a: Instance, b: Instance) -> None:
    """Note that two instances may be one object."""
    smaller, family = sorted((a.family or {a}, b.family or {b}), key=len)
    if smaller is not family:
        family |= smaller
        for member in (*smaller, a, b):
            member.family = family
