"""Deferred operations, and their translation into steps that a kernel can follow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from wootz.array.core import Array
from wootz.array.engine.layouts import Layout
from wootz.dtypes import DType

Places: TypeAlias = tuple[int | None, ...] | None
"""For each axis of a value, the kernel's axis that it runs along, counted from -1 backwards. An
axis of size 1 may have `None`. In place of them all, `None` lines them up as broadcasting does.
"""

Run: TypeAlias = Callable[[Sequence[Any]], Sequence[Array]]
"""Launches the kernels for a program's operands, and gives its results."""


class Frame(NamedTuple):
    """The shape that a reduction reads, and the axes that it reduces."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def kept(self) -> tuple[int, ...]:
        """The shape of a result that keeps its axes."""
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.shape))


class Node:
    """A value in a graph. Once it has its `array`, it is a leaf. Until then it is one of:

    - `function` of the matching elements of `inputs`, which are nodes and numbers;
    - with a `frame`, its one input reduced by `function`, keeping the axes;
    - with `axes`, a view of its one input, where that has the axis `axes[k]` as its own axis `k`.

    `lineage` has a bit for each node that it is made from, and `reads` has their arrays.
    """

    __slots__ = (
        "array",
        "axes",
        "dtype",
        "frame",
        "function",
        "inputs",
        "is_viewed",
        "lineage",
        "reads",
        "shape",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        function: Any = None,
        inputs: Sequence[Any] = (),
        bit: int = 0,
    ) -> None:
        self.shape, self.dtype, self.function, self.inputs = shape, dtype, function, inputs
        self.is_viewed = False
        self.array: Array | None = None
        self.frame: Frame | None = None
        self.axes: tuple[int | None, ...] | None = None
        self.reads: dict[int, Array] = {}
        for node in inputs:
            if type(node) is Node:
                bit |= node.lineage
                self.reads |= node.reads
        self.lineage: int = bit

    def settle(self, array: Array) -> Node:
        self.array, self.reads, self.lineage, self.inputs = array, {id(array): array}, 0, ()
        self.frame = self.axes = None
        return self


class Misfit(Exception):
    """A reduction does not lie in the kernel's frame."""


class Program:
    """Steps and their operands, for a kernel over `rank` axes.

    A step is a function, its inputs, and for a reduction its identity. An input is the number of an
    earlier step, or `~k` for the operand `k`.
    """

    def __init__(self, rank: int, frame: Frame | None = None) -> None:
        self.steps: dict[tuple[Any, tuple[int, ...], Any], int] = {}
        self.dtypes: dict[int, DType] = {}
        self.operands: list[Any] = []
        self._rank, self._frame = rank, frame
        self._known: dict[Any, int] = {}

    def operand(self, value: Any) -> int:
        self.operands.append(value)
        return -len(self.operands)

    def given(self, node: Node, number: int) -> None:
        """Say where a reduction's result is to be found."""
        self._known[id(node), None] = number

    def add(self, node: Any, places: Places = None) -> int:
        """The number of `node`'s value."""
        if type(node) is not Node:
            return self.operand(node)
        if places is not None:
            own = places[len(places) - len(node.shape) :]
            places = tuple([None if n == 1 else at for n, at in zip(node.shape, own, strict=True)])
            if all(at in (None, k) for k, at in enumerate(places, -len(places))):
                places = None
        key = id(node if node.array is None else node.array), places
        if key not in self._known:
            self._known[key] = self._translate(node, places)
        return self._known[key]

    def _translate(self, node: Node, places: Places) -> int:
        if node.array is not None:
            return self.operand(self._placed(node.array, places))
        if node.axes is not None:
            base, own = node.inputs[0], places or range(-len(node.shape), 0)
            found = dict(zip(node.axes, own, strict=True))
            return self.add(base, tuple(map(found.get, range(len(base.shape)))))
        if node.frame is None:
            inputs = tuple([self.add(value, places) for value in node.inputs])
            step = node.function, inputs, None
        elif places is None and node.frame == self._frame:
            op, identity = node.function
            step = op, (self.add(node.inputs[0]),), identity
        else:
            raise Misfit
        number = self.steps.setdefault(step, len(self.steps))
        self.dtypes[number] = node.dtype
        return number

    def _placed(self, array: Array, places: Places) -> Array:
        """`array` along the kernel's axes. Views may have added or dropped some of size 1."""
        if places is None and array.ndim == self._rank:
            return array
        shape, strides = [1] * self._rank, [0] * self._rank
        own = places or range(-array.ndim, 0)
        for at, size, stride in zip(own, array.shape, array.strides, strict=True):
            if at is not None and size != 1:
                shape[at], strides[at] = size, stride
        return array._viewed(Layout(array._offset, tuple(shape), tuple(strides)))

    def function(self, results: Sequence[int], then: Any = None) -> Callable[..., Any]:
        """The scalar function of the operands that gives `results`, or `then` of them."""
        chain = _function(tuple(self.steps), tuple(results))
        return chain if then is None else _composed(chain, then)


@functools.lru_cache(1024)
def _function(steps: tuple[Any, ...], results: tuple[int, ...]) -> Callable[..., Any]:
    def fused(*operands: Any) -> Any:
        values = evaluated(steps, operands, ())
        return tuple([value_of(k, values, operands) for k in results])

    return fused


@functools.lru_cache(1024)
def _composed(chain: Any, then: Any) -> Callable[..., Any]:
    """A partial is known again by its parts, so a lambda that is made anew needs no new code."""
    return functools.partial(_followed, chain, then)


def _followed(chain: Any, then: Any, *operands: Any) -> Any:
    return then(*chain(*operands))


def evaluated(steps: Any, operands: Any, totals: Any, known: Any = (None, None)) -> tuple[Any, ...]:
    """In a kernel, the value of each step. `totals` has those of the reductions, and `known` the
    number and value of one more.
    """
    values: tuple[Any, ...] = ()
    for function, inputs, identity in steps:
        if len(values) == known[0]:
            values = (*values, known[1])
        elif identity is None:
            values = (*values, function(*[value_of(k, values, operands) for k in inputs]))
        else:
            values, totals = (*values, totals[0]), totals[1:]
    return values


def value_of(number: int, values: Any, operands: Any) -> Any:
    return values[number] if number >= 0 else operands[~number]


def reductions_in(roots: Sequence[Any]) -> list[Node]:
    """The reductions that `roots` wait for, each after those that it waits for itself."""
    return [node for node in reached(roots, {}).values() if node.frame]


def reached(roots: Sequence[Any], found: dict[int, Node]) -> dict[int, Node]:
    """`found` with every node that `roots` are made from as they now stand, inputs first."""
    for node in roots:
        if type(node) is Node and id(node) not in found:
            reached(node.inputs, found)[id(node)] = node
    return found
