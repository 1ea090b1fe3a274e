"""The graph of `language/graph.py`, for arrays on a device."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from wootz.array.core import Array
from wootz.array.layouts import StridedLayout, broadcast
from wootz.dtypes import DType
from wootz.language import graph
from wootz.language.graph import (
    Domain,
    Element,
    LoopPlaces,
    Step,
    StepFunction,
    evaluated,
    value_of,
)
from wootz.numpy.axes import broadcast_shapes

Run: TypeAlias = Callable[[Sequence[object]], Sequence[Array]]
"""Launches the kernels for a program's operands, and gives its results."""


class Deferred(graph.Node[int, Array]):
    """`lineage` has a bit for each node that it is made from, and `reads` has their arrays. It
    waits for `stages` reductions in turn.
    """

    is_viewed = False
    lineage = stages = 0

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        function: StepFunction | None = None,
        inputs: Sequence[object] = (),
    ) -> None:
        super().__init__(shape, dtype, function, inputs)
        self.reads: dict[int, Array] = {}
        for source in inputs:
            if type(source) is Deferred:
                self.lineage |= source.lineage
                self.reads |= source.reads
                if source.stages > self.stages:
                    self.stages = source.stages

    def reduced(self, domain: Domain, op: StepFunction, identity: Element) -> Deferred:
        node = Deferred(domain.kept, self.dtype, op, [self])
        node.domain, node.identity, node.stages = domain, self.dtype(identity), self.stages + 1
        return node

    def become_leaf(self, array: Array) -> None:
        super().become_leaf(array)
        self.reads, self.lineage, self.stages = {id(array): array}, 0, 0

    @property
    def base(self) -> Deferred:
        """The one input of a view or a reduction."""
        (base,) = self.inputs
        assert isinstance(base, Deferred)
        return base


_STAGES = operator.attrgetter("stages")


def reductions_in(roots: Iterable[object]) -> list[Deferred]:
    """The reductions that `roots` wait for, each after those that it waits for itself."""
    return [node for node in graph.reached(roots, Deferred, _STAGES) if node.domain]


class KernelProgram(graph.StraightLine[int, Array]):
    """For a kernel over `rank` axes."""

    def __init__(self, rank: int, domain: Domain | None = None) -> None:
        super().__init__(domain)
        self._rank = rank

    def placed(self, array: Array, places: LoopPlaces) -> Array:
        """Views may have added or dropped some axes of size 1."""
        if places is None and array.ndim == self._rank:
            return array
        shape, strides = [1] * self._rank, [0] * self._rank
        own = places or range(-array.ndim, 0)
        for at, size, stride in zip(own, array.shape, array.strides, strict=True):
            if at is not None and size != 1:
                shape[at], strides[at] = size, stride
        return array._viewed(StridedLayout(array._offset, tuple(shape), tuple(strides)))

    def span(self, shape: tuple[int, ...]) -> None:
        """Have the operands broadcast to all of `shape`, though the graph only repeats them."""
        arrays = {k: x for k, x in enumerate(self.operands) if isinstance(x, Array)}
        if broadcast_shapes(*[x._shape for x in arrays.values()]) != shape:
            k, x = arrays.popitem()
            self.operands[k] = x._viewed(broadcast(x._layout, shape))

    def function(self, results: Sequence[int], then: StepFunction | None = None) -> StepFunction:
        """The scalar function of the operands that gives `results`, or `then` of them."""
        chain = _function(tuple(self.steps), tuple(results))
        return chain if then is None else _composed(chain, then)


@functools.lru_cache(1024)
def _function(steps: tuple[Step, ...], results: tuple[int, ...]) -> StepFunction:
    def fused(*operands: Element) -> Element:
        values = evaluated(steps, operands)
        return tuple([value_of(k, values, operands) for k in results])

    return fused


@functools.lru_cache(1024)
def _composed(chain: StepFunction, then: StepFunction) -> StepFunction:
    """A partial is known again by its parts, so a lambda that is made anew needs no new code."""
    return functools.partial(_followed, chain, then)


def _followed(chain: StepFunction, then: StepFunction, *operands: Element) -> Element:
    return then(*chain(*operands))
