"""Expressions on whole arrays, as a graph whose nodes are shared.

An elementwise operation gives a lazy array: a node of `language/graph.py`, whose scalar function
has been traced to IR. A loop that stores or reduces one computes each node that it reaches once, so
a whole graph fuses into it.

A node must instead be kept in memory if what it reads may change before it is used, if it is needed
as a real array, or if too many loops would compute it. That shows only later, so the translation
goes on as a draft that finds all such nodes, and is then made once more. Arrays that are kept wait
for the next write or change of region, and those of one shape are then filled by one loop.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, int64
from wootz.errors import Span
from wootz.frontend.context import Context
from wootz.frontend.host import memory
from wootz.frontend.host.batches import over_shape
from wootz.frontend.host.broadcasting import Broadcaster
from wootz.frontend.operations import matrices, numbers, views
from wootz.frontend.values import LazyArray, NumberType, Object, View, is_number
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, OpKind, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, Type
from wootz.language.graph import Node, StraightLine, evaluated, reached, value_of

Position: TypeAlias = Sequence[Value]

_MAX_LOOPS = 3
_CHEAP = 8
"""No more than `_MAX_LOOPS` loops compute a node, unless it has at most this many operations."""


class _OrderingBuilder(Builder):
    """Counts the writes to memory, so that a lazy array can tell whether it is still current, and
    has the `pending` arrays filled before anything could notice that they were not.
    """

    def __init__(self, cx: Context, flush: Callable[[], None]) -> None:
        super().__init__(cx.b.region)
        self.cx, self.span = cx, cx.b.span
        self.flush = flush
        self.writes = 0
        self.is_unseen = False
        self.pending: dict[Value, tuple[LazyArray, View]] = {}

    def append(
        self,
        kind: OpKind,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: dict[str, object],
        regions: Sequence[Region] = (),
    ) -> Op:
        is_write = (kind is ops.store or kind is ops.atomic) and not self.is_unseen
        if is_write or kind is ops.report or (kind is ops.load and operands[0] in self.pending):
            self.flush()
        self.writes += is_write
        op = super().append(kind, operands, types, attributes, regions)
        if self.cx.order and kind in (ops.heap, ops.store, ops.atomic):
            self.cx.varying_arrays.add(op.result if kind is ops.heap else operands[0])
        return op

    @contextlib.contextmanager
    def inside(self, region: Region, given: Value = TRUE, truth: bool = True) -> Iterator[None]:
        self.flush()
        with super().inside(region, given, truth):
            try:
                yield
                self.flush()
            finally:
                self.pending = {}


class LazyArrays:
    """`kept` has the places of the expressions that are kept in memory. If this translation adds
    to them, it `is_draft`.
    """

    def __init__(self, cx: Context, kept: set[Span | None]) -> None:
        self.cx = cx
        self.kept = kept
        self.is_draft = False
        self.b = cx.b = _OrderingBuilder(cx, self.flush)
        self.shapes = Broadcaster(cx)
        self._leaves: dict[View, Node[Value, View]] = {}
        # Cutting the graph again would only move the cut, an operation at a time.
        self._may_cut = not kept

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """For writes to memory that no lazy array reads."""
        outer, self.b.is_unseen = self.b.is_unseen, True
        try:
            yield
        finally:
            self.b.is_unseen = outer

    def operand(self, value: Object) -> Object:
        """A number, a view, or a lazy array that is still current."""
        cx = self.cx
        if isinstance(value, LazyArray):
            # In a loop that began since, a later write would come before the next iteration.
            is_repeated = any(attempt.start > value.born for attempt in cx.attempts)
            is_stale = is_repeated or value.writes != self.b.writes
            return self.demand(value) if is_stale or value.array else value
        if isinstance(value, View | np.ndarray):
            return views.as_view(cx, value)
        if is_number(value):
            return value
        items = matrices.as_matrix(cx, value)
        dtype = numbers.type_of(cx, items.items[0]).dtype
        array = views.allocate(cx, Space.THREAD, items.shape, dtype)
        with self.unseen():
            views.store(cx, array, items)
        return array

    def array(self, value: Object) -> View | LazyArray:
        """The `operand` for what is known to be no number."""
        found = self.operand(value)
        assert isinstance(found, View | LazyArray)
        return found

    def demand(self, array: LazyArray) -> View:
        """Note that `array` should have been kept in memory, and give a stand-in."""
        view = array.array
        if view is None:
            self.kept.add(array.span)
            self.is_draft = True
            array.become_leaf(view := memory.allocate(self.cx, array.shape, array.dtype))
        return view

    # Building the graph

    def elementwise(self, function: Callable[..., Object], *given: Object) -> Object:
        """`function` of the matching elements: an array, or a tuple of them if it gives one."""
        operands = [self.operand(value) for value in given]
        arrays = [operand for operand in operands if isinstance(operand, View | LazyArray)]
        shape = self.shapes.broadcast([array.shape for array in arrays])
        if not shape:
            return function(*(views.as_operand(self.cx, operand) for operand in operands))

        def compute(body: Region) -> Object:
            return function(
                *(
                    _argument(body, x.dtype) if isinstance(x, View | LazyArray) else x
                    for x in operands
                )
            )

        return self._traced(shape, compute, [*map(self._fusable, arrays)])

    def generated(
        self, shape: Position, at: Callable[[Position], Object], reads: Sequence[View] = ()
    ) -> Object:
        """The array whose element `at` a position is computed from the arrays in `reads`."""

        def compute(body: Region) -> Object:
            body.arguments += [Value(int64) for _ in shape]
            return at(body.arguments)

        self.flush()
        return self._traced(shape, compute, [_Positions(shape)], reads)

    def _traced(
        self,
        shape: Position,
        compute: Callable[[Region], Object],
        inputs: Sequence[object],
        reads: Sequence[View] = (),
    ) -> Object:
        """Run `compute` once, and make an array of each of its results."""
        cx, b, body = self.cx, self.b, Region()
        pending, b.pending = b.pending, {}
        try:
            with b.inside(body), self.unseen():
                result = compute(body)
                items = result if isinstance(result, tuple) else [result]
                types = [NumberType(numbers.type_of(cx, item).dtype) for item in items]
                for item, type in zip(items, types, strict=True):
                    body.results += numbers.parts(cx, numbers.as_type(cx, item, type), type.dtype)
        finally:
            b.pending = pending
        if any(op.effects & Effect.READS for op in body.ops):
            self.flush()
        function = functools.partial(_replayed, cx, body, types, isinstance(result, tuple))
        node = self._node(shape, types[0].dtype, function, inputs)
        node.reads = reads
        if not isinstance(result, tuple):
            return self._kept_if_wanted(node)
        parts = (self._node(shape, t.dtype, itemgetter(k), [node]) for k, t in enumerate(types))
        return tuple(map(self._kept_if_wanted, parts))

    def _node(
        self,
        shape: Position,
        dtype: DType,
        function: Callable[..., Object],
        inputs: Sequence[object],
    ) -> LazyArray:
        node = LazyArray((*shape,), dtype, function, inputs, self.b.span, self.b.writes)
        node.cost = min(node.cost, _CHEAP + 1)
        return node

    def _fusable(self, array: View | LazyArray) -> Node[Value, View]:
        """`array` as a node: for a pending one, that which is still to fill it."""
        if isinstance(array, LazyArray):
            return array
        if array.pointer in self.b.pending:
            node, whole = self.b.pending[array.pointer]
            if array == whole:
                return node
            self.flush()
        if array not in self._leaves:
            self._leaves[array] = Node(array.shape, array.dtype)
            self._leaves[array].become_leaf(array)
        return self._leaves[array]

    # Storing

    def stored(self, value: Object) -> View:
        """A new array that holds `value`."""
        source = self._fusable(self.array(value))
        return self._keep(self._node(source.shape, source.dtype, lambda item: item, [source]))

    def materialised(self, source: Object) -> View:
        return source if isinstance(source, View) else self.stored(source)

    def _kept_if_wanted(self, node: LazyArray) -> View | LazyArray:
        return self._keep(node) if node.span in self.kept else node

    def _keep(self, node: LazyArray) -> View:
        view = memory.allocate(self.cx, node.shape, node.dtype)
        self.b.pending[view.pointer] = node, view
        return view

    def flush(self) -> None:
        """Fill the pending arrays, each shape before those that it may be broadcast to."""
        if not self.b.pending:
            return
        groups: dict[Position, dict[LazyArray, View]] = {}
        for node, view in self.b.pending.values():
            groups.setdefault(node.shape, {})[node] = view
        self.b.pending, span = {}, self.b.span
        for shape in sorted(groups, key=self.shapes.generality):
            self.b.span = next(iter(groups[shape])).span
            with self.unseen():
                self._fill(shape, {view: node for node, view in groups[shape].items()})
            for node, view in groups[shape].items():
                node.become_leaf(view)
        self.b.span = span

    def fill(self, target: View, source: Object) -> Sequence[Value]:
        """Store `source`, which is known to fit `target` and not to overlap it."""
        return self._fill(target.shape, {target: source})

    def fill_with(self, target: View, at: Callable[[Position], Object]) -> Sequence[Value]:
        def store(position: Position) -> None:
            views.store(self.cx, self.at(target, position), at(position))

        return over_shape(self.cx, target.shape, store)

    def _fill(self, shape: Position, sources: Mapping[View, Object]) -> Sequence[Value]:
        def store(position: Position) -> None:
            values = self.elements([*sources.values()], shape, position)
            for target, value in zip(sources, values, strict=True):
                views.store(self.cx, self.at(target, position), value)

        return over_shape(self.cx, shape, store)

    # Evaluating

    def element(self, source: Object, shape: Position, position: Position) -> Object:
        """What `source`, broadcast to `shape`, has at `position`."""
        return self.elements([source], shape, position)[0]

    def elements(
        self, sources: Sequence[Object], shape: Position, position: Position
    ) -> list[Object]:
        roots = [self._fusable(x) if isinstance(x, View | LazyArray) else x for x in sources]
        program: StraightLine[Value, View] = StraightLine()
        for node in reached(roots, LazyArray, self._is_computed):  # In order, so as not to recurse.
            program.add(node)
        results = [*map(program.add, roots)]

        def load(number: int) -> Object:
            operand = program.operands[number]
            if not isinstance(operand, View | _Positions):
                return operand
            own = self.shapes.position_in(operand.shape, shape, position)
            return views.load(self.cx, self.at(operand, own)) if isinstance(operand, View) else own

        operands = _OnDemand(load)
        values = evaluated([*program.steps], operands)
        return [value_of(number, values, operands) for number in results]

    def _is_computed(self, node: LazyArray) -> bool:
        """Count a loop that needs `node`, and give whether it must compute it."""
        node.loops += 1
        if self._may_cut and node.loops > _MAX_LOOPS and node.cost > _CHEAP:
            self.demand(node)
        return node.array is None

    def at(self, view: View, position: Position) -> View:
        return functools.reduce(functools.partial(views.row, self.cx), position, view)

    def reads_of(self, source: Object) -> list[View]:
        """The memory that computing `source` reads."""
        self.flush()
        if not isinstance(source, LazyArray):
            return [source] if isinstance(source, View) else []
        leaves = [node.array for node in reached([source], Node) if node.array]
        loaded = [view for node in reached([source], LazyArray) for view in node.reads]
        return list(dict.fromkeys([*leaves, *loaded]))


class _Positions(NamedTuple):
    """An operand whose element is its own position."""

    shape: Position


class _OnDemand(dict[int, Object]):
    """Loads each operand where it is first used, which keeps few of them in registers."""

    def __init__(self, load: Callable[[int], Object]) -> None:
        self.load = load

    def __missing__(self, number: int) -> Object:
        return self.setdefault(number, self.load(number))


def _replayed(
    cx: Context, body: Region, types: Sequence[NumberType], is_tuple: bool, *elements: Object
) -> Object:
    """The results of a traced function for these elements, or for a position."""
    arguments: list[Value] = []
    for x in elements:
        arguments += (
            x if isinstance(x, list) else numbers.parts(cx, x, numbers.type_of(cx, x).dtype)
        )
    span = cx.b.span
    parts = iter(Rewriter(cx.b).region(body, arguments))
    cx.b.span = span
    counts = (1 + (type.dtype.kind == "c") for type in types)
    results = tuple(numbers.from_parts([*islice(parts, n)], weak=False) for n in counts)
    return results if is_tuple else results[0]


def _argument(body: Region, dtype: DType) -> Object:
    """Give `body` an element of this type as a further argument."""
    parts = [Value(dtypes.real_part(dtype)) for _ in range(1 + (dtype.kind == "c"))]
    body.arguments += parts
    return numbers.from_parts(parts, weak=False)
