"""Arrays that are not yet computed, and the call that owns them."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, Self, TypeGuard, TypeVar

from wootz.array.algorithms import statistics
from wootz.array.core import Array
from wootz.array.deferral import fusions
from wootz.array.engine.operands import Ref
from wootz.array.fusion.graph import Deferred, KernelProgram, reductions_in
from wootz.array.fusion.replay import Replay
from wootz.array.fusion.schedule import MAX_ARRAYS, MAX_NODES, MAX_STAGES, Schedule
from wootz.array.layouts import StridedLayout
from wootz.dtypes import DType
from wootz.language.graph import Domain, StepFunction, reached
from wootz.launch.arguments import members
from wootz.numpy.axes import broadcast_shapes, read_axes
from wootz.numpy.elements import require_castable
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import squeeze
from wootz.runtime import sharing, view, watching
from wootz.runtime.base import Buffer, Device, Launch, Pointer

T = TypeVar("T")


_UNSET = ("_buffer", "_form", "_words")
_WORTH_COPYING = 2
"""A copy keeps a chain whole, and pays where the result has this many times its elements."""


class Pending(Array):
    """It knows its shape and type. Whatever asks for its memory has it computed, and so turns it
    into a plain `Array`.
    """

    __slots__ = ()

    _pending: tuple[Deferred, Fusion, Device, str | None]

    def __getattr__(self, name: str) -> object:
        if name not in _UNSET:
            raise AttributeError(f"'Array' object has no attribute {name!r}")
        self._pending[1].compute([self])
        return getattr(self, name)

    @property
    def device(self) -> Device:
        return self._pending[2]

    @property
    def storage(self) -> str | None:
        return self._pending[3]

    def _viewed(
        self, layout: StridedLayout, dtype: DType | None = None, *, writable: bool = True
    ) -> Array:
        """A view that only reorders axes, or adds or drops some of size 1, can wait too."""
        node, fusion, *_ = self._pending
        own = {pair: k for k, pair in enumerate(zip(self._shape, self._strides, strict=True))}
        pairs = list(zip(layout.shape, layout.strides, strict=True))
        axes = tuple(None if size == 1 else own.get((size, step), -1) for size, step in pairs)
        is_plain = dtype in (None, self._dtype) and writable and not layout.offset and self.size
        long = [k for k, size in enumerate(self._shape) if size != 1]
        if not is_plain or sorted(axis for axis in axes if axis is not None) != long:
            return super()._viewed(layout, dtype, writable=writable)
        seen = fusion.node(layout.shape, self._dtype, None, [self])
        seen.axes = axes
        node.is_viewed = True
        return fusion.pending(seen, self, layout.strides)

    def become(self, array: Array) -> None:
        self._buffer, self._offset, self._strides = array._buffer, array._offset, array._strides
        self._form, self._words = array._form, array._words
        del self._pending
        self.__class__ = Array  # type: ignore[assignment]


class Fusion(watching.Watcher):
    """Defers the array operations of one thread.

    While arrays are pending it watches all other work, and computes them before any that could
    change what they read. With a `replay` it watches from the start, and that is spoilt by any
    work but that which computes the results.

    Nothing tells of a write to memory that another library shares, so that is read at once. The
    `trusted` arrays are exempt: the function is known to run no code that could reach them so.
    """

    def __init__(self, replay: Replay | None, trusted: Sequence[Array]) -> None:
        self._replay = replay
        self._trusted = {x._buffer for x in trusted}
        self._alive: list[weakref.ref[Array]] = []
        self._thread, self._bit, self._is_watching = get_ident(), 1, False

    def __enter__(self) -> Self:
        fusions[self._thread] = self
        self._watch(bool(self._replay or (self._alive and self._waiting())))
        return self

    def __exit__(self, *error: object) -> None:
        del fusions[self._thread]
        self._watch(False)

    def _watch(self, wanted: bool) -> None:
        if wanted and not self._is_watching:
            watching.watchers.insert(0, self)  # What it queues comes before what others admit.
        elif self._is_watching and not wanted:
            watching.watchers.remove(self)
        self._is_watching = wanted

    def eagerly(self, function: Callable[..., T], /, *arguments: object, **keywords: object) -> T:
        """Make a call in which nothing is deferred or watched."""
        if fusions.get(get_ident()) is not self:
            return function(*arguments, **keywords)
        self._spoil()
        self.__exit__()
        try:
            return function(*arguments, **keywords)
        finally:
            self.__enter__()

    # Deferring

    def pending(self, node: Deferred, like: Array, strides: tuple[int, ...] | None = None) -> Array:
        array = object.__new__(Pending)
        array._pending = node, self, like.device, like.storage
        array._dtype, array._shape, array._offset, array._writable = node.dtype, node.shape, 0, True
        array._strides = strides or _row_major(node.shape, node.dtype.itemsize)
        self._alive.append(weakref.ref(array))
        self._watch(fusions.get(self._thread) is self)
        return array

    def node(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        function: StepFunction | None,
        operands: Sequence[object],
    ) -> Deferred:
        self._bit <<= 1
        node = Deferred(shape, dtype, function, [_node_of(x) for x in operands])
        node.lineage |= self._bit
        is_large = node.lineage.bit_count() > MAX_NODES or len(node.reads) > MAX_ARRAYS
        if is_large and (waiting := [x for x in operands if type(x) is Pending]):
            self.compute(waiting)
            return self.node(shape, dtype, function, operands)
        return node

    def elementwise(
        self, function: StepFunction, operands: Sequence[object], dtype: DType
    ) -> Array:
        """`function`, which is Wootz's own, of numbers and at least one array."""
        arrays = [x for x in operands if isinstance(x, Array)]
        shape = _broadcast_shapes(*[x._shape for x in arrays])
        shared = [x.size for x in arrays if self._is_volatile(x)]
        if shared and (is_cheap := sum(shared) * _WORTH_COPYING <= math.prod(shape)):
            operands = [self.eagerly(x.copy) if self._is_volatile(x) else x for x in operands]
        result = self.pending(self.node(shape, dtype, function, operands), arrays[0])
        if shared and not is_cheap:
            self.compute([result])
        return result

    def _is_volatile(self, x: object) -> TypeGuard[Array]:
        return type(x) is Array and x._buffer not in self._trusted and sharing.is_shared(x._buffer)

    def replace(
        self, target: object, function: StepFunction, operands: Sequence[object], dtype: DType
    ) -> bool:
        """Give a pending `target` a new value, if nothing could tell that from a store."""
        if type(target) is not Pending or target._pending[0].is_viewed:
            return False
        require_castable(dtype, target.dtype)
        value = self.elementwise(function, operands, dtype)
        node = self.node(value.shape, target.dtype, target.dtype, [value])
        if type(target) is not Pending or value.shape != target.shape:
            return False
        if (old := target._pending[0]).axes is None and old.array is None:
            target._pending = node, *target._pending[1:]
        return target._pending[0] is node

    def reduced(
        self,
        name: str,
        x: Array,
        axis: int | Sequence[int] | None,
        keepdims: bool,
        dtype: DType | None,
    ) -> Array:
        """The reduction `name` of an array that has elements and axes."""
        lift, op, identity, result = statistics.rule(
            "sum" if name == "mean" else name, x.dtype, dtype
        )
        domain = Domain(x.shape, tuple(sorted(read_axes(axis, x.ndim))))
        wide = widened(result)
        if type(x) is Pending and (source := x._pending[0]).stages >= MAX_STAGES:
            self.compute([y for y in self._waiting() if y._pending[0].lineage & source.lineage])
        total = self.pending(self.node(x.shape, wide, lift, [x]).reduced(domain, op, identity), x)
        if not keepdims:
            total = squeeze(total, domain.axes)
        if name == "mean":
            total = total / (x.size // total.size)
        total = self.elementwise(result, [total], result)
        if self._is_volatile(x):
            self.compute([total])
        return total

    # Computing

    def consume(
        self,
        run: Callable[..., T],
        f: StepFunction,
        operands: Sequence[object],
        out: object = None,
        lead: int = 0,
    ) -> T:
        """`run(f, operands)`, with pending operands computed inside `f`, which is given `lead`
        arguments before them. It may write to `out`, and to what it gets whole.
        """
        whole = [x.value if isinstance(x, Ref) else x for x in operands if not isinstance(x, Array)]
        written = _arrays_in((out, *whole))
        self.compute([x for x in written if type(x) is Pending])
        self._protect([x._buffer for x in written])
        self.compute([x for x in operands if type(x) is Pending and reductions_in([_node_of(x)])])
        if Pending in map(type, operands):
            program = KernelProgram(max(x.ndim for x in operands if isinstance(x, Array)))
            first = [program.operand(None) for _ in range(lead)]
            f = program.function([*first, *(program.add(_node_of(x)) for x in operands)], f)
            operands = program.operands[lead:]
        return self.eagerly(run, f, operands)

    def compute(self, arrays: Sequence[Array], replay: Replay | None = None) -> None:
        if arrays:
            self.eagerly(self._compute, arrays, replay)

    def _compute(self, arrays: Sequence[Pending], replay: Replay | None) -> None:
        nodes = [array._pending[0] for array in arrays]
        Schedule(replay).compute(nodes)
        for array, node in zip(arrays, nodes, strict=True):
            if type(array) is Pending and node.array is not None:
                array.become(node.array)

    def finish(self, results: Sequence[Pending]) -> None:
        """Compute the results, and then whatever else has outlived the function."""
        replay, self._replay = self._replay, None
        self.compute(results, replay)
        self.compute(self._waiting())

    def release(self, buffer: Buffer) -> None:
        """Prepare for `buffer` to be lent to another library."""
        self._trusted.discard(buffer)
        self._protect([buffer])

    def _spoil(self) -> None:
        if self._replay:
            self._replay.is_spoilt, self._replay = True, None

    def _waiting(self) -> list[Any]:
        self._alive = [reference for reference in self._alive if type(reference()) is Pending]
        return [reference() for reference in self._alive]

    def _protect(self, buffers: Sequence[Buffer] | None) -> None:
        """Compute all that reads these buffers, or with `None` any, before they change."""

        def is_at_risk(x: Pending) -> bool:
            read = _leaves(x._pending[0])
            return buffers is None or any(
                view.buffers_overlap(own, other) for own in read for other in buffers
            )

        if buffers is None or buffers:
            self.compute([x for x in self._waiting() if is_at_risk(x)])

    def admit(self, work: watching.Work) -> None:
        if get_ident() != self._thread:
            return
        self._spoil()
        first = work.arguments[0] if work.arguments else None
        touched = first.arguments if isinstance(first, Launch) else [first]
        buffers = [place.buffer for place in touched if isinstance(place, Pointer)]
        self._protect(None if work.kind == "call" else buffers)


_row_major = functools.lru_cache(256)(view.row_major)
_broadcast_shapes = functools.lru_cache(256)(broadcast_shapes)


def _node_of(value: object) -> object:
    if type(value) is Pending:
        return value._pending[0]
    if not isinstance(value, Array):
        return value
    leaf = Deferred(value._shape, value._dtype)
    leaf.become_leaf(value)
    return leaf


def _leaves(root: Deferred) -> list[Buffer]:
    """The buffers that `root` reads as it now stands, since parts of it may have been computed."""
    nodes = reached([root], Deferred)
    return [node.array._buffer for node in nodes if node.array is not None]


def _arrays_in(value: object) -> list[Array]:
    if isinstance(value, Array):
        return [value]
    return [x for _, member in members(value) or () for x in _arrays_in(member)]
