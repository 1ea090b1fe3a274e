"""Expressions on whole arrays, as a graph whose nodes are shared.

An elementwise operation gives a lazy array: its operands, and its scalar function as IR. A loop
that stores or reduces one computes each node that it reaches once, so a whole graph fuses into it.

A node must instead be kept in memory if what it reads may change before it is used, if it is needed
as a real array, or if too many loops would compute it. That shows only later, so the translation
goes on as a draft that finds all such nodes, and is then made once more. Arrays that are kept wait
for the next write or change of region, and those of one shape are then filled by one loop.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, int64
from wootz.errors import Span
from wootz.frontend.context import Context
from wootz.frontend.host import memory
from wootz.frontend.host.batches import over_shape
from wootz.frontend.host.broadcasting import Broadcaster
from wootz.frontend.operations import numbers, small, views
from wootz.frontend.values import LazyArray, NumberType, Object, View, clock, is_number
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Effect, Op, OpKind, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, Type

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
            is_repeated = any(attempt.start > value.born for attempt in cx.passes)
            is_stale = is_repeated or value.writes != self.b.writes
            return self.demand(value) if is_stale or value.view else value
        if isinstance(value, View | np.ndarray):
            return views.as_view(cx, value)
        if is_number(value):
            return value
        items = small.as_small(cx, value)
        dtype = numbers.type_of(cx, items.items[0]).dtype
        array = views.allocate(cx, Space.THREAD, items.shape, dtype)
        with self.unseen():
            views.store(cx, array, items)
        return array

    def demand(self, array: LazyArray) -> View:
        """Note that `array` should have been kept in memory, and give a stand-in."""
        if array.view is None:
            self.kept.add(array.span)
            self.is_draft = True
            array.view = memory.allocate(self.cx, array.shape, array.dtype)
        return array.view

    # Building the graph

    def elementwise(self, function: Callable[..., Object], *given: Object) -> Object:
        """`function` of the matching elements: an array, or a tuple of them if it gives one."""
        operands = [self.operand(value) for value in given]
        arrays = [operand for operand in operands if not is_number(operand)]
        shape = self.shapes.broadcast([array.shape for array in arrays])
        if not shape:
            return function(*(views.as_operand(self.cx, operand) for operand in operands))

        def compute(body: Region) -> Object:
            return function(*(x if is_number(x) else _argument(body, x.dtype) for x in operands))

        return self._nodes(shape, compute, [*map(self._fusable, arrays)])

    def generated(
        self, shape: Position, at: Callable[[Position], Object], reads: Sequence[View] = ()
    ) -> Object:
        """The array whose element `at` a position is computed from the arrays in `reads`."""

        def compute(body: Region) -> Object:
            body.arguments += [Value(int64) for _ in shape]
            return at(body.arguments)

        self.flush()
        return self._nodes(shape, compute, (), reads)

    def _nodes(
        self,
        shape: Position,
        compute: Callable[[Region], Object],
        operands: Sequence[View | LazyArray],
        reads: Sequence[View] = (),
    ) -> Object:
        """Trace `compute` once, and make a node of each of its results."""
        cx, b, body = self.cx, self.b, Region()
        pending, b.pending = b.pending, {}
        starts: list[tuple[DType, int]] = []
        try:
            with b.inside(body), self.unseen():
                result = compute(body)
                for item in result if isinstance(result, tuple) else [result]:
                    type = NumberType(numbers.type_of(cx, item).dtype)
                    starts.append((type.dtype, len(body.results)))
                    body.results += numbers.parts(cx, numbers.as_type(cx, item, type), type.dtype)
        finally:
            b.pending = pending
        if any(op.effects & Effect.READS for op in body.ops):
            self.flush()
        made = [self._node(shape, body, *start, operands, reads) for start in starts]
        arrays = [self._keep(node) if node.span in self.kept else node for node in made]
        return tuple(arrays) if isinstance(result, tuple) else arrays[0]

    def _node(
        self,
        shape: Position,
        body: Region,
        dtype: DType,
        start: int,
        operands: Sequence[View | LazyArray],
        reads: Sequence[View],
    ) -> LazyArray:
        below = sum(x.cost for x in operands if isinstance(x, LazyArray))
        return LazyArray(
            *(dtype, (*shape,), (*operands,), body, start, (*reads,)),
            cost=min(1 + below, _CHEAP + 1),
            span=self.b.span,
            writes=self.b.writes,
            born=next(clock),
        )

    def _fusable(self, array: View | LazyArray) -> View | LazyArray:
        """`array`, or the node that is still to fill it."""
        if isinstance(array, View) and array.pointer in self.b.pending:
            node, whole = self.b.pending[array.pointer]
            if array == whole:
                return node
            self.flush()
        return array

    # Storing

    def stored(self, value: Object) -> View:
        """A new array that holds `value`."""
        source, body = self._fusable(self.operand(value)), Region()
        _argument(body, source.dtype)
        body.results += body.arguments
        return self._keep(self._node(source.shape, body, source.dtype, 0, [source], ()))

    def materialised(self, source: Object) -> View:
        return source if isinstance(source, View) else self.stored(source)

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
                node.view = view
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
        cx, b, span = self.cx, self.b, self.b.span
        parts: dict[View | LazyArray, Sequence[Value]] = {}
        results: dict[Region, list[Value]] = {}
        arrays = [source for source in sources if not is_number(source)]
        for array in _postorder(arrays, self._is_computed_again):
            if isinstance(array, View) or array.view:
                view = array if isinstance(array, View) else self.demand(array)
                own = self.shapes.position_in(view.shape, shape, position)
                parts[array] = numbers.parts(cx, views.load(cx, self.at(view, own)), view.dtype)
                continue
            if array.body not in results:
                arguments = [part for operand in array.operands for part in parts[operand]]
                arguments = arguments or self.shapes.position_in(array.shape, shape, position)
                results[array.body] = Rewriter(b).region(array.body, arguments)
                b.span = span
            parts[array] = results[array.body][array.start :][: 1 + (array.dtype.kind == "c")]
        return [x if is_number(x) else numbers.from_parts([*parts[x]], weak=False) for x in sources]

    def _is_computed_again(self, node: LazyArray) -> bool:
        node.loops += 1
        if self._may_cut and node.loops > _MAX_LOOPS and node.cost > _CHEAP:
            self.demand(node)
        return node.view is None

    def at(self, view: View, position: Position) -> View:
        return functools.reduce(functools.partial(views.row, self.cx), position, view)

    def reads_of(self, source: Object) -> list[View]:
        """The memory that computing `source` reads."""
        self.flush()
        found: list[View] = []
        for array in _postorder([] if is_number(source) else [source], lambda node: not node.view):
            if isinstance(array, View):
                found.append(array)
            else:
                found += [array.view] if array.view else array.reads
        return list(dict.fromkeys(found))


def _argument(body: Region, dtype: DType) -> Object:
    """Give `body` an element of this type as a further argument."""
    parts = [Value(dtypes.real_part(dtype)) for _ in range(1 + (dtype.kind == "c"))]
    body.arguments += parts
    return numbers.from_parts(parts, weak=False)


def _postorder(
    roots: Sequence[View | LazyArray], is_opened: Callable[[LazyArray], bool]
) -> Iterator[View | LazyArray]:
    """Each array that `roots` reach, once, and after its operands."""
    seen: set[View | LazyArray] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        array, is_ready = stack.pop()
        if is_ready:
            yield array
        elif array not in seen:
            seen.add(array)
            stack.append((array, True))
            if isinstance(array, LazyArray) and is_opened(array):
                stack += [(operand, False) for operand in reversed(array.operands)]
