"""Chooses which values of a graph are stored, and which share a kernel.

As in XLA's fusion, a value joins the *cluster* of its first user, and is stored only if others use
it too. The way back computes a cheap value again where that reads no more than to load it would.
`array/fusion` makes the kernels of each cluster.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from wootz.array.core import Array, Template
from wootz.array.fusion.graph import Deferred, Run
from wootz.array.fusion.replay import Replay
from wootz.array.fusion.rows import is_maths
from wootz.array.fusion.schedule import MAX_STAGES, Schedule
from wootz.autodiff.cells import Form, form_of
from wootz.autodiff.lazy import Deferrable, Placeholder
from wootz.language.graph import Domain

_MAX_VALUES, _MAX_OPERANDS = 40, 24
"""Of a cluster, so that its kernel's compile time and arguments stay small."""
_MAX_REPEATED = 8
"""Operations that the way back may repeat for one value."""


class Number:
    """An operand that each run gives anew. Its `sample` is known by its identity."""

    def __init__(self, kind: type) -> None:
        self.sample = kind("1000" if kind in (int, float) else 1)

    def conjugate(self) -> Number:
        return self


class Variable(Placeholder):
    """The buffer of an input, or of what an operation of a `kind` makes. `array` is all of it."""

    is_active = False

    def __init__(
        self, form: Form, kind: Deferrable | None = None, operands: Sequence[Any] = ()
    ) -> None:
        super().__init__(form)
        self.form, self.kind, self.operands = form, kind, operands
        self.array, self.count = form.at(self, 0, True), math.prod(form.shape)

    def arrays(self) -> dict[int, tuple[Array, Variable]]:
        """By position, the operands that are arrays, and the values that they are views of."""
        return {k: (x, variable_of(x)) for k, x in enumerate(self.operands) if type(x) is Array}

    def can_inline(self, x: Array) -> bool:
        """Whether its kernel could compute this operand, rather than load it."""
        source = variable_of(x)
        is_fusable = self.kind and self.kind.function and source.kind and source.kind.function
        return bool(is_fusable) and _axes(x) is not None


def variable_of(x: Array) -> Variable:
    assert isinstance(x._buffer, Variable)
    return x._buffer


def _axes(view: Array) -> tuple[int | None, ...] | None:
    """Each axis' own in the whole value, if the view only repeats that or adds and drops units."""
    form = variable_of(view).form
    axes = [k for k, size in enumerate(form.shape) if size > 1]
    own = [k for k, size in enumerate(view.shape) if size > 1 and view.strides[k]]
    if view._offset or [(view.shape[k], view.strides[k]) for k in own] != [
        (form.shape[k], form.strides[k]) for k in axes
    ]:
        return None
    return tuple(map(dict(zip(own, axes, strict=True)).get, range(view.ndim)))


class _Cluster:
    """Values that are computed at the `time` of the last, in a loop over `shape` that may reduce
    along `axes`. Those that are `stored` come last first.
    """

    def __init__(self, time: int, root: Variable) -> None:
        self.time, self.root, self.shape = time, root, root.form.shape
        self.axes: tuple[int, ...] | None = None
        self.stored: list[Variable] = []
        self.size = self.operands = self.reductions = 0

    def add(self, value: Variable, is_stored: bool) -> None:
        assert value.kind
        self.size += 1
        self.operands += len(value.operands) - 1 + is_stored
        self.stored += [value] * is_stored
        if value.kind.reduction:
            self.shape, self.axes = value.operands[0].shape, value.kind.reduction.axes
            self.reductions += 1

    def takes(self, value: Variable, is_stored: bool) -> bool:
        assert value.kind
        if self.size >= _MAX_VALUES or self.operands + len(value.operands) > _MAX_OPERANDS:
            return False
        count = math.prod(self.shape)
        if reduction := value.kind.reduction:
            shape = value.operands[0].shape
            if self.axes is None:
                return shape == self.shape or value.count == count
            is_alike = shape == self.shape and reduction.axes == self.axes
            return is_alike and self.reductions < MAX_STAGES
        if value.count < count:  # It would be computed again for each row.
            return not is_maths(value.kind.function) or value.form.shape[-1:] in ((), (1,))
        is_along_rows = self.axes == (len(self.shape) - 1,) and len(self.shape) > 1
        return is_along_rows or not is_stored or value.count == self.root.count


def _clusters(
    values: Sequence[Variable], wanted: Collection[Variable], fuses: bool
) -> dict[Variable, _Cluster]:
    """That of each of the `values` that the `wanted` ones need."""
    found: dict[Variable, _Cluster] = {}
    users = defaultdict[Variable, dict[_Cluster, bool]](dict)
    for time, value in reversed(list(enumerate(values))):
        own = users[value]
        if not (own or value in wanted):
            continue
        cluster = min(own, key=lambda cluster: cluster.time, default=None)
        is_stored = value in wanted or len(own) > 1
        if not (fuses and cluster and own[cluster] and cluster.takes(value, is_stored)):
            cluster, is_stored = _Cluster(time, value), True
        found[value] = cluster
        cluster.add(value, is_stored)
        for x, source in value.arrays().values():
            users[source][cluster] = users[source].get(cluster, True) and value.can_inline(x)
    return found


def residuals(
    forward: Sequence[Variable],
    results: Sequence[Variable],
    backward: Sequence[Variable],
    gradients: Iterable[Array],
    fuses: bool,
) -> set[Variable]:
    """The values and inputs of `forward` that are kept, for `backward` to make the `gradients`."""
    needed, loaded = set[Variable](), set[Variable]()
    for value in (live := _clusters(backward, set(map(variable_of, gradients)), False)):
        for x, source in value.arrays().values():
            if source not in live:
                (needed if fuses and value.can_inline(x) else loaded).add(source)
    origins: dict[Variable, tuple[set[Variable], int]] = {}
    for value, cluster in reversed(_clusters(forward, {*results, *loaded}, fuses).items()):
        assert value.kind
        parts = [origins.get(source, ({source}, 0)) for _, source in value.arrays().values()]
        sources, cost = {x for own, _ in parts for x in own}, 1 + sum(n for _, n in parts)
        is_dear = value.kind.reduction or (cluster.reductions and is_maths(value.kind.function))
        reads_more = sum(source.count for source in sources) > 1.5 * value.count
        if not (value in cluster.stored or is_dear or cost > _MAX_REPEATED or reads_more):
            origins[value] = sources, cost
    return loaded.union(*(origins.get(value, ({value}, 0))[0] for value in needed))


def plan(
    given: Sequence[Any], values: Sequence[Variable], results: Sequence[Array], fuses: bool
) -> Replay:
    """The launches that make `results` from what is `given`. They compute what they need of
    `values`, and unless that is given, inline all else.
    """
    replay = Replay([x.sample if type(x) is Number else x for x in given])
    memory = {variable_of(x): x for x in given if type(x) is Array}
    planner = _ReplayWriter(replay, memory)
    found = _clusters([v for v in values if v not in memory], set(map(variable_of, results)), fuses)
    for cluster in sorted(set(found.values()), key=lambda cluster: cluster.time):
        planner.add(cluster)
    replay.close(tuple(map(planner.in_memory, results)))
    return replay


class _ReplayWriter(Schedule):
    """Writes launches without making them. `memory` has the array of each value that is stored."""

    _replay: Replay

    def __init__(self, replay: Replay, memory: dict[Variable, Array]) -> None:
        super().__init__(replay)
        self._memory = memory
        self._nodes: dict[object, Deferred] = {}

    def in_memory(self, x: Any) -> Any:
        if type(x) is not Array:
            return x.sample if type(x) is Number else x
        return form_of(x).at(self._memory[variable_of(x)]._buffer, x._offset, True)

    def add(self, cluster: _Cluster) -> None:
        root = cluster.root
        assert root.kind
        if cluster.size == 1 and all(own in self._memory for _, own in root.arrays().values()):
            run = functools.partial(_alone, root.kind.operation.run)
            self._replay.write(run, [*map(self.in_memory, root.operands)], [root.array])
            self._memory[root] = root.array
            return
        self._nodes = {}
        nodes = {value: self._node(value.array) for value in reversed(cluster.stored)}
        self.compute([*nodes.values()])
        self._memory |= {
            value: node.array for value, node in nodes.items() if node.array is not None
        }

    def _results(
        self, run: Run, operands: Sequence[object], templates: Iterable[Template]
    ) -> Sequence[Array]:
        model = next(x for x in operands if isinstance(x, Array))
        return [template.at(Placeholder(model), 0, True) for template in templates]

    def _node(self, x: Any) -> Any:
        if type(x) is not Array:
            return self.in_memory(x)
        value = variable_of(x)
        if not (node := self._nodes.get(key := (value, x._offset, x._form))):
            if value in self._memory:
                (node := Deferred(x.shape, x.dtype)).become_leaf(self.in_memory(x))
            elif x._form != value.form.key:
                node = Deferred(x.shape, x.dtype, None, [self._node(value.array)])
                node.axes = _axes(x)
            else:
                node = self._computed(value)
            self._nodes[key] = node
        return node

    def _computed(self, value: Variable) -> Deferred:
        kind, form, inputs = value.kind, value.form, [*map(self._node, value.operands)]
        assert kind
        if kind.reduction:
            axes, lift, op, identity, dtype = kind.reduction
            domain = Domain(inputs[0].shape, tuple(sorted(axes)))
            total = Deferred(domain.shape, dtype, lift, inputs).reduced(domain, op, identity)
            if form.shape != domain.kept:
                total = Deferred(form.shape, dtype, None, [total])
                total.axes = tuple(k for k in range(len(domain.shape)) if k not in axes)
            inputs = [total, *kind.extras]
        return Deferred(form.shape, form.dtype, kind.function, inputs)


def _alone(run: Callable[..., Array], operands: Sequence[object]) -> list[Array]:
    return [run(*operands)]
