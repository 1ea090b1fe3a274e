"""Pullbacks that run their function again, and so must show it what it saw the first time."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from wootz.frontend.captures import Observations
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.traces import copy_of, differentiated, outer_writes
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.state import MaybeBound
from wootz.frontend.values import (
    Builtin,
    Closure,
    Frame,
    Instance,
    LazyArray,
    Method,
    Object,
    T,
    View,
    clock,
    expect,
)
from wootz.ir.core import Op, Region
from wootz.language import derivatives as language


@implements(language.first_run)
def _first_run(cx: Context, f: Object, *primals: Object) -> Object:
    with differentiated(cx):
        return cx.call(f, *primals)


@implements(language.second_run)
def _second_run(cx: Context, seen: Observations | None, *arguments: Object) -> Object:
    if seen:
        cx.captures.assume(seen)
    return _silently(cx, language.pull_back, *arguments)


def _silently(cx: Context, f: Object, *arguments: Object) -> Object:
    code, start = Region(), len(cx.b.region.ops)
    found = cx.call(f, *arguments)
    code.ops = cx.b.region.ops[start:]
    for region in code.nested():
        region.ops = [op for op in region.ops if not _prints(op)]
    cx.b.region.ops[start:] = code.ops
    return found


def _prints(op: Op) -> bool:
    return op.attributes.get("fault") is False


def vjp_of_arrays(cx: Context, f: Object, primals: tuple[Object, ...]) -> Object:
    """`vjp` in a host function, where arrays go in or come out."""
    frozen, saved = _Snapshot(cx, copy_of).of(f), expect(_Snapshot(cx, copy_of).of(primals), tuple)
    point, start = _copied(cx, saved), len(cx.b.region.ops)
    result = cx.call(f, *point)
    own = {leaf.pointer for leaf in trees.leaves(cx, point) if isinstance(leaf, View)}
    writes = bool(outer_writes(cx.b.region.ops[start:], own))
    expected = _copied(cx, result) if writes else None

    def afresh(cx: Context) -> Object:
        return _Snapshot(cx, copy_of if writes else lambda _, array: array).of(frozen)

    def pull_back(cx: Context, cotangent: Object) -> Object:
        if writes:  # Copies do not overlap, as the arrays themselves may.
            again = _silently(cx, afresh(cx), *_copied(cx, saved))
            trees.mapped(cx, lambda *pair: _require_same(cx, *pair), again, expected)
        return _silently(cx, language.pull_back, afresh(cx), saved, cotangent)

    return result, Builtin("pullback", pull_back)


def _require_same(cx: Context, found: Object, expected: Object) -> None:
    if isinstance(found, View | LazyArray) or trees.is_numeric(found):
        cx.call(language.require_same, found, expected)


def _copied(cx: Context, tree: T) -> T:
    def copied(x: Object) -> Object:
        return copy_of(cx, x) if isinstance(x, View | LazyArray) else x

    return cast(T, trees.mapped(cx, copied, tree))


class _Snapshot:
    """Copies values, with all the variables, fields and arrays that can be reached from them."""

    def __init__(self, cx: Context, copy: Callable[[Context, View | LazyArray], Object]) -> None:
        self.cx, self.copy = cx, copy
        self.made: dict[Object, Object] = {}
        self.variables: set[tuple[Frame, str]] = set()

    def of(self, value: Object) -> Object:
        match value:
            case View() | LazyArray():
                if value not in self.made:
                    self.made[value] = self.copy(self.cx, value)
                return self.made[value]
            case Closure(node, frame, defaults, keyword_defaults):
                for name in (part.id for part in ast.walk(node) if isinstance(part, ast.Name)):
                    self.variable(frame, name)
                return Closure(
                    node,
                    self.frame(frame),
                    tuple(map(self.of, defaults)),
                    {name: self.of(item) for name, item in keyword_defaults.items()},
                )
            case Instance() if value.born >= 0:  # The host's objects are snapshots already.
                if value not in self.made:
                    new = self.made[value] = Instance(value.cls, {}, value.read_only)
                    new.fields |= {key: self.of(self.cx.state[value, key]) for key in value.fields}
                return self.made[value]
            case Method(function, receiver):
                return Method(self.of(function), self.of(receiver))
            case MaybeBound(is_bound, inner):
                return MaybeBound(is_bound, self.of(inner))
            case tuple():
                return tuple.__new__(type(value), map(self.of, value))
            case dict():
                return {key: self.of(item) for key, item in value.items()}
        return value

    def frame(self, frame: Frame) -> Frame:
        if frame not in self.made:
            parent = frame.parent and self.frame(frame.parent)
            self.made[frame] = replace(frame, parent=parent, born=next(clock))
        return expect(self.made[frame], Frame)

    def variable(self, frame: Frame | None, name: str) -> None:
        while frame and name not in frame.names:
            frame = frame.parent
        if frame and (frame, name) not in self.variables:
            self.variables.add((frame, name))
            self.cx.state[self.frame(frame), name] = self.of(self.cx.state[frame, name])
