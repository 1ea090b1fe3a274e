"""Chooses the kernels that compute a graph.

Without reductions, all results of one shape come from one launch. Reductions that feed only results
of their own shape are one `map_reduce`, with the work after them as its last step. Those that feed
more work on the whole array are one kernel that keeps to a row. Otherwise the innermost reductions
are computed first, which stores only their small results.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from wootz.array.algorithms.reduction import ReductionPlan, plan_for
from wootz.array.core import Array, Template
from wootz.array.engine.operands import device_of
from wootz.array.fusion import rows
from wootz.array.fusion.graph import Deferred, KernelProgram, Run, reductions_in
from wootz.array.fusion.replay import Replay
from wootz.array.layouts import StridedLayout
from wootz.array.mapping import MapPlan, form_of, itself
from wootz.array.memo import remember
from wootz.language.graph import CannotFuse, Domain, LoopPlaces, StepFunction

MAX_NODES, MAX_ARRAYS, MAX_STAGES = 128, 32, 6
"""A larger graph is cut, so that a kernel's arguments and its compile time stay small. Its stages
are the reductions that wait for one another, each of which goes over the graph again.
"""


class Schedule:
    """Writes what it launches in the `replay`, if there is one."""

    def __init__(self, replay: Replay | None) -> None:
        self._replay = replay

    def compute(self, nodes: Sequence[Deferred]) -> None:
        """Give each node its array."""
        batch: list[Deferred] = []
        for root in {id(base): base for base in map(_base, nodes)}.values():
            if len(batch) + len({key for node in batch for key in node.reads}) >= MAX_ARRAYS:
                self._compute(batch)
                batch = []
            batch.append(root)
        self._compute(batch)
        for node in nodes:
            _view(node)

    def _compute(self, roots: list[Deferred]) -> None:
        roots = [root for root in roots if root.array is None]
        while roots and (reductions := reductions_in(roots)):
            domain = reductions[0].domain
            assert domain
            fitting = [root for root in roots if _fits(root, domain)]
            small = [root for root in fitting if root.shape != domain.shape]
            if not (self._reduce(fitting, domain) or self._reduce(small, domain)):
                inner = [
                    r for r in reductions if r.domain == domain and not reductions_in(r.inputs)
                ]
                self._reduction(inner, inner, domain)
            roots = [root for root in roots if root.array is None]
        for shape in dict.fromkeys(root.shape for root in roots):
            self._map([root for root in roots if root.shape == shape])

    def _results(
        self, run: Run, operands: Sequence[object], templates: Iterable[Template]
    ) -> Sequence[Array]:
        """The arrays that `run` makes, which are of these forms."""
        return run(operands)

    def _launch(
        self, run: Run, operands: Sequence[object], roots: Sequence[Deferred], domain: Domain | None
    ) -> None:
        first = next(x for x in operands if isinstance(x, Array))
        shapes = (x.shape if not domain or x.shape == domain.shape else domain.kept for x in roots)
        templates = (
            Template.packed(first.device, root.dtype, shape, first.storage)
            for root, shape in zip(roots, shapes, strict=True)
        )
        arrays = self._results(run, operands, templates)
        if self._replay:
            self._replay.write(run, operands, arrays)
        for root, array in zip(roots, arrays, strict=True):
            root.become_leaf(array if array.shape == root.shape else array.reshape(root.shape))

    def _map(self, roots: Sequence[Deferred]) -> None:
        program = KernelProgram(len(roots[0].shape))
        results = [program.add(root) for root in roots]
        program.span(roots[0].shape)
        f = program.function(results, None if len(roots) > 1 else itself)
        key = f, *map(form_of, program.operands)
        if not (run := _maps.get(key)):
            plan = MapPlan(f, device_of(program.operands), program.operands, None, checked=False)
            remember(_maps, key, run := functools.partial(_applied, plan))
        self._launch(run, program.operands, roots, None)

    def _reduce(self, roots: Sequence[Deferred], domain: Domain) -> bool:
        """Compute `roots` and their reductions at once, if they can be."""
        reductions = reductions_in(roots)
        if {node.domain for node in reductions} != {domain}:
            return False
        are_small = [root.shape != domain.shape or domain.shape == domain.kept for root in roots]
        with contextlib.suppress(CannotFuse):
            if all(are_small) and not any(reductions_in(node.inputs) for node in reductions):
                self._reduction(roots, reductions, domain)
                return True
            program = KernelProgram(len(domain.shape), domain)
            results = [program.add(root, _places(root, domain)) for root in roots]
            outputs = zip(results, (root.dtype for root in roots), are_small, strict=True)
            if run := rows.launcher(program, tuple(outputs), domain):
                self._launch(run, program.operands, roots, domain)
                return True
        return False

    def _reduction(
        self, roots: Sequence[Deferred], reductions: Sequence[Deferred], domain: Domain
    ) -> None:
        before, after = KernelProgram(len(domain.shape)), KernelProgram(len(domain.shape))
        f = before.function([before.add(node.base) for node in reductions])
        op = _pairwise(tuple(node.function for node in reductions))
        for node in reductions:
            after.given(node, after.operand(None))
        finish = _on_totals(after.function([after.add(r, _places(r, domain)) for r in roots]))
        before.span(domain.shape)
        count, operands = len(before.operands), before.operands + after.operands[len(reductions) :]
        plan = plan_for((f, op, finish), [None, *operands], count, domain.axes, True, True, False)
        self._launch(functools.partial(_reduced, plan), operands, roots, domain)


_maps: dict[Hashable, Run] = {}


def _applied(plan: MapPlan, operands: Sequence[object]) -> Any:
    results = plan.new(*operands)
    return results if type(results) is tuple else (results,)


def _reduced(plan: ReductionPlan, operands: Sequence[object]) -> Any:
    return plan.run([None, *operands])


def _base(node: Deferred) -> Deferred:
    return node if node.axes is None else _base(node.base)


def _view(node: Deferred) -> Array:
    if node.axes is not None:
        base = _view(node.base)
        strides = tuple(0 if axis is None else base.strides[axis] for axis in node.axes)
        node.become_leaf(base._viewed(StridedLayout(base._offset, node.shape, strides)))
    assert node.array is not None
    return node.array


def _places(root: Deferred, domain: Domain) -> LoopPlaces:
    """Where the axes of a result lie in `domain`, if it has dropped the reduced ones."""
    rank = len(domain.shape)
    kept = tuple(axis - rank for axis in range(rank) if axis not in domain.axes)
    return None if len(root.shape) == rank else kept


def _fits(root: Deferred, domain: Domain) -> bool:
    """Whether `root` has an element for each that `domain` reads, or for each that it gives."""
    places = _places(root, domain)
    shapes = (
        [domain.shape, domain.kept] if places is None else [[domain.shape[k or 0] for k in places]]
    )
    return root.shape in map(tuple, shapes)


@functools.lru_cache(256)
def _pairwise(ops: tuple[StepFunction, ...]) -> StepFunction:
    return lambda xs, ys: tuple([op(x, y) for op, x, y in zip(ops, xs, ys, strict=True)])


@functools.lru_cache(1024)
def _on_totals(function: StepFunction) -> StepFunction:
    return lambda totals, *extras: function(*totals, *extras)
