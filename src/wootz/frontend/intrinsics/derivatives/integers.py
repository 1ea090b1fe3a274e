"""Finds the integers in a derivative's inputs that stand for floats, as in `Spring(k=2, x=3.0)`.

An annotation settles it. Without one, the function is compiled once on trial, with floats for the
integers. One stands for a float if the result then depends on it, and nothing needs it to be whole.
"""

from __future__ import annotations

import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from wootz import dtypes
from wootz.errors import CompileError
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.traces import (
    TracedRegion,
    holds_floats,
    is_array,
    snapshot,
)
from wootz.frontend.operations import matrices, numbers
from wootz.frontend.values import Instance, Object, TileValue, View, expect
from wootz.ir import ops
from wootz.ir.analyses.graphs import reached
from wootz.ir.analyses.pointers import is_write
from wootz.ir.core import Region, Value
from wootz.ir.types import scalar_of

_NAMES = {
    float: re.compile(r"\b(b?float\d*|floating|double)\b"),
    int: re.compile(r"\b(u?int\d*|integer|bool_?)\b"),
}
_SELDOM_WRAP = (dtypes.int32, dtypes.int64)
_ON_WHOLE_NUMBERS = (ops.floordiv, ops.mod, ops.fmod, ops.bitcast)


def as_meant(
    cx: Context, function: Callable[..., Object], inputs: tuple[Object, ...], has_aux: bool = False
) -> tuple[Object, ...]:
    """The tuple `inputs` of `function`, with floats for the integers that stand for such."""
    meant, doubtful, place = set[int](), list[int](), itertools.count()
    for argument in inputs:
        found = {next(place): pair for pair in _annotated(cx, argument, "")}
        integers = {k: dtype for k, (leaf, _) in found.items() if (dtype := _integer(cx, leaf))}
        kinds = {k: _kind_named(found[k][1]) for k in integers}
        meant.update(k for k in integers if kinds[k] is float)
        if float in kinds.values() or any(holds_floats(cx, leaf) for leaf, _ in found.values()):
            doubtful += (k for k in integers if not kinds[k] and integers[k] in _SELDOM_WRAP)

    def tried(places: Collection[int]) -> set[int] | None:
        mark = cx.state.mark()
        try:
            with cx.b.inside(Region()):
                point, _ = snapshot(cx, _with_floats(cx, inputs, {*meant, *places}))
                return _used_as_floats(TracedRegion(cx, function, point, has_aux), point, places)
        except (CompileError, Unreachable):
            return None
        finally:
            cx.state.undo(mark)

    if doubtful and (together := tried(doubtful)) is not None:
        meant |= together
    elif len(doubtful) > 1:
        meant.update(*(tried([k]) or () for k in doubtful))
    return _with_floats(cx, inputs, meant) if meant else inputs


def _annotated(cx: Context, tree: Object, text: str) -> Iterator[tuple[Object, str]]:
    """Each leaf, and the annotation of the nearest field around it."""
    children = trees.children_of(cx, tree)
    if children is None:
        yield trees.leaves(cx, tree)[0], text
        return
    cls = tree.cls if isinstance(tree, Instance) else type(tree)
    declared = {
        k: v for base in cls.__mro__[::-1] for k, v in inspect.get_annotations(base).items()
    }
    for name, child in zip(getattr(cls, "_fields", children), children.values(), strict=True):
        yield from _annotated(cx, child, str(declared.get(name, text)))


def _kind_named(annotation: str) -> type | None:
    """`float` or `int`, if the annotation names only one of these kinds."""
    kinds = [kind for kind, pattern in _NAMES.items() if pattern.search(annotation)]
    return kinds[0] if len(kinds) == 1 else None


def _integer(cx: Context, leaf: Object) -> dtypes.DType | None:
    if isinstance(leaf, TileValue):
        dtype: dtypes.DType | None = leaf.dtype
    elif is_array(leaf):
        dtype = dtypes.as_dtype(leaf.dtype) if cx.host else None
    else:
        dtype = (
            numbers.type_of(cx, trees.items_of(leaf)[0]).dtype if trees.is_numeric(leaf) else None
        )
    return dtype if dtype and dtype.is_integer else None


def _with_floats(
    cx: Context, tree: tuple[Object, ...], places: Collection[int]
) -> tuple[Object, ...]:
    place = itertools.count()

    def as_float(x: Object) -> Object:
        return matrices.apply(cx, "multiply", x, 1.0) if next(place) in places else x

    return expect(trees.mapped(cx, as_float, tree), tuple)


def _used_as_floats(trace: TracedRegion, inputs: Object, places: Collection[int]) -> set[int]:
    """Those of the leaves at `places` that the result changes with, and that need not be whole."""
    arguments, onward = iter(trace.region.arguments), _dependence(trace.region)
    starts = [
        [leaf.pointer]
        if isinstance(leaf, View)
        else [next(arguments) for _ in trees.floats(trace.cx, leaf)]
        for leaf in trees.leaves(trace.cx, inputs)
    ]
    real = reached(onward, (v for k, own in enumerate(starts) if k not in places for v in own))
    whole = {
        value
        for op in trace.region.walk()
        if op.kind in _ON_WHOLE_NUMBERS or (op.kind is ops.convert and not _is_smooth(op.result))
        if real.isdisjoint(op.operands)
        for value in op.operands
    }
    found = {k: reached(onward, starts[k]) for k in places}
    return {k for k in places if whole.isdisjoint(found[k]) and found[k] & {*trace.outputs}}


def _is_smooth(value: Value) -> bool:
    element = scalar_of(value.type)
    return not isinstance(element, dtypes.DType) or element.is_float


def _dependence(region: Region) -> dict[Value, list[Value]]:
    onward = defaultdict(list)
    for op in region.walk():
        pairs = [(x, y) for y, sources in ops.sources(op).items() for x in sources]
        if op.kind not in (ops.if_, *ops.LOOPS):
            given = [*op.operands, *(value for inner in op.regions for value in inner.results)]
            pairs += itertools.product(given, op.operands[:1] if is_write(op) else op.results)
        for source, target in pairs:
            if _is_smooth(target):
                onward[source].append(target)
    return onward
