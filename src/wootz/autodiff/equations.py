"""A segment as one step: its graph, that of its way back, and the launches for each.

The way back is found by running the usual rules on arrays that have no memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from wootz.array.core import Array
from wootz.array.fusion.replay import Replay
from wootz.array.memo import remember
from wootz.autodiff import clusters
from wootz.autodiff.cells import Cell, CellView, Form, Slabs, form_of
from wootz.autodiff.clusters import Number, Variable, variable_of
from wootz.autodiff.lazy import Deferrable, Describe
from wootz.autodiff.operations import Inputs, Pure, active_among
from wootz.autodiff.shadows import BufferShadows, fitted
from wootz.autodiff.tape import Operation, Step
from wootz.autodiff.trace import Trace
from wootz.language.tracing import open_tracer, tracers
from wootz.numpy.shapes import permuted
from wootz.runtime.base import Device
from wootz.runtime.view import is_row_major

_FEW, _SMALL = 8, 1 << 14
"""Fewer operations than this, on fewer elements, are not worth kernels of their own."""
_MAX_SEGMENTS = 256


class TypedOperation:
    """A `kind` of operation, the `forms` of its operands that are arrays, and which are active."""

    def __init__(
        self, kind: Deferrable, forms: list[Form | None], actives: list[bool], is_active: bool
    ) -> None:
        self.kind, self.forms, self.actives, self.is_active = kind, forms, actives, is_active


Equation: TypeAlias = tuple[Any, ...]
"""A signature, and then for each operand either the position of an input, or the number of an
earlier equation and an offset in its result.
"""


class Graph(Trace):
    """Makes a `Variable` of each operation."""

    def __init__(self, device: Device) -> None:
        super().__init__(device, None)
        self.values: list[Variable] = []

    def add(self, kind: Deferrable, operands: Sequence[Any]) -> Variable:
        self.values.append(value := Variable(kind.form, kind, operands))
        return value

    def defer(
        self, describe: Describe, fixed: tuple[Any, ...], operands: Sequence[Any], out: Any = None
    ) -> Array:
        kind = describe(*fixed, *[x.sample if type(x) is Number else x for x in operands])
        assert kind and out is None
        return self.add(kind, kind.converted(operands)).array

    def outside(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise AssertionError("the rule of a deferred operation may use only such operations")

    def reverse(self, seeds: dict[Variable, Array], inputs: Sequence[Any]) -> dict[int, Array]:
        """The gradients of `inputs`, by position. The way back takes the place of the `values`."""
        terms = {value: [(value.array, seed)] for value, seed in seeds.items()}
        forward, self.values = self.values, []
        with self:
            for value in reversed(forward):
                if value in terms and value.is_active:
                    assert value.kind
                    arrays, pull = value.arrays(), value.kind.operation.pull
                    wanted = [k for k, (_, source) in arrays.items() if source.is_active]
                    given = self._total(value, terms.pop(value)), *value.operands, value.array
                    for k, term in zip(wanted, pull(wanted, *given), strict=True):
                        if term is not None:
                            x, source = arrays[k]
                            terms.setdefault(source, []).append((x, fitted(term, form_of(x))))
            sources = {k: variable_of(x) for k, x in enumerate(inputs) if type(x) is Array}
            return {k: self._total(own, terms[own]) for k, own in sources.items() if own in terms}

    def _total(self, value: Variable, terms: list[tuple[Array, Array]]) -> Array:
        """The gradient of `value`, from those of views of it."""
        unviewed = [_unviewed(value.array, *pair) for pair in terms]
        whole = [x for x in unviewed if x is not None]
        if parts := [pair for pair, x in zip(terms, unviewed, strict=True) if x is None]:
            places = [(form_of(view), view._offset) for view, _ in parts]
            run = functools.partial(_assembled, value.form, places)
            whole.append(unfused(run, value.array, *[term for _, term in parts]))
        return functools.reduce(Array.__add__, whole)


def unfused(run: Callable[..., Array], like: Array, *operands: Array) -> Array:
    """For a deferred rule: `run(*operands)`, a new array of the shape and type of `like`."""
    graph = open_tracer()
    assert isinstance(graph, Graph)
    return graph.add(
        Deferrable(Pure(run, NotImplemented), like, like.shape, like.dtype), operands
    ).array


def is_worth_fusing(values: Sequence[Variable]) -> bool:
    sizes = (x.size for value in values for x, _ in value.arrays().values())
    return len(values) >= _FEW or (len(values) > 1 and max(sizes) >= _SMALL)


def _graph(equations: Sequence[Equation], given: Sequence[Any]) -> tuple[Graph, list[Any]]:
    """That of a segment; and its inputs, as arrays on variables of their own, and numbers."""
    graph, inputs = Graph(equations[0][0].kind.form.device), list(map(_symbol, given))
    for signature, *sources in equations:
        operands = [
            inputs[own] if type(own) is int else form.at(graph.values[own[0]], own[1], True)
            for own, form in zip(sources, signature.forms, strict=True)
        ]
        graph.add(signature.kind, operands).is_active = signature.is_active
        for x, is_active in zip(operands, signature.actives, strict=True):
            if is_active:
                variable_of(x).is_active = True
    return graph, inputs


def _symbol(x: Any) -> Any:
    if isinstance(x, Array | CellView):
        return Variable(x.form if isinstance(x, CellView) else form_of(x)).array
    return x if type(x) in (bool, np.bool_) else Number(type(x))


def _unviewed(whole: Array, view: Array, term: Array) -> Array | None:
    """`term` in the shape of `whole`, if `view` has each of its elements once and forwards."""
    if view._form == whole._form:
        return term
    order = tuple(sorted(range(view.ndim), key=view.strides.__getitem__, reverse=True))
    lined = permuted(view, order)
    if view.size != whole.size or not is_row_major(lined.shape, lined.strides, view.itemsize):
        return None
    return permuted(term, order).reshape(whole.shape)


def _assembled(form: Form, places: list[tuple[Form, int]], *terms: Array) -> Array:
    cell, shadows = Cell(form, form.nbytes, Slabs(int)), BufferShadows()
    for place, term in zip(places, terms, strict=True):
        shadows.add(CellView(cell, *place), term)
    return shadows.view(CellView(cell, form, 0))


class FusedSegment(Operation):
    """Its results are those of the equations at `outputs`, and then its residuals.

    Its launches depend on the forms of its operands, which change if a saved view is copied.
    """

    def __init__(
        self, equations: tuple[Equation, ...], outputs: tuple[int, ...], inputs: Sequence[Any]
    ) -> None:
        self._equations, self._outputs, self._count = equations, outputs, len(inputs)
        graph, symbols = _graph(equations, inputs)
        forward, results = graph.values, [graph.values[number] for number in outputs]
        self._fuses = is_worth_fusing(forward)
        found = graph.reverse({v: Variable(v.form).array for v in results if v.is_active}, symbols)
        kept = clusters.residuals(forward, results, graph.values, found.values(), self._fuses)
        self._made = [
            *outputs,
            *(k for k, v in enumerate(forward) if v in kept and v not in results),
        ]
        self._kept = [k for k, number in enumerate(self._made) if forward[number] in kept]
        self.reads = [k for k, x in enumerate(symbols) if getattr(x, "_buffer", 0) in kept]
        self.residuals = len(self._made) - len(outputs)
        self.constant_results = {k for k, value in enumerate(results) if not value.is_active}
        self._arrays = [k for k, x in enumerate(inputs) if type(x) is Array]
        self._forwards: dict[Hashable, Replay] = {}
        self._backwards: dict[Hashable, tuple[Replay, list[int]]] = {}

    def kept_results(self, count: int) -> Sequence[int]:
        return self._kept

    def run(self, *values: Any) -> Any:
        key = _is_watched(), *[values[k]._form for k in self._arrays]
        if not (replay := self._forwards.get(key)):
            graph, inputs = _graph(self._equations, values)
            results = [graph.values[number].array for number in self._made]
            replay = clusters.plan(inputs, graph.values, results, self._fuses > key[0])
            self._forwards[key] = replay
        return replay.run(values)

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        gradients = [shadows.get(place) for place in step.results]
        key = _is_watched(), *[x is None for x in gradients], *[values[k]._form for k in self.reads]
        if not (known := self._backwards.get(key)):
            known = self._backwards[key] = self._plan_back(values, gradients, key[0])
        replay, positions = known
        for k, term in zip(positions, replay.run(values + gradients), strict=True):
            shadows.add(step.operands[k], term)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        tangents = {k: x for k in active_among(places) if (x := shadows.get(places[k])) is not None}
        trace = Trace(self._equations[0][0].kind.form.device, None)
        try:
            copies = trace.note(Inputs([*tangents.values()]), [values[k] for k in tangents], True)
            with trace:
                results = self.run(
                    *(dict(enumerate(values)) | dict(zip(tangents, copies, strict=True))).values()
                )
            made = map(trace.place_of, results)
            found = [trace.tangents.get(place) if place else None for place in made]
        finally:
            trace.close(is_kept=False)
        for k in tangents:
            shadows.share(places[k].cell, found)
        return results, found

    def _plan_back(
        self, values: list[Any], gradients: list[Array | None], is_watched: bool
    ) -> tuple[Replay, list[int]]:
        graph, inputs = _graph(self._equations, values[: self._count])
        forward, made = graph.values, [graph.values[number] for number in self._made]
        seeds = {
            v: Variable(v.form).array
            for v, x in zip(made, gradients, strict=False)
            if x is not None
        }
        found = graph.reverse(seeds, inputs)
        saved = [value.array if k in self._kept else None for k, value in enumerate(made)]
        given = [*inputs, *saved, *map(seeds.get, made[: len(gradients)])]
        fuses = self._fuses > is_watched
        every = graph.values if fuses else forward + graph.values
        return clusters.plan(given, every, [*found.values()], fuses), [*found]


def _is_watched() -> bool:
    """Whether another derivative sees what runs now, and so needs the operations one by one."""
    return bool(tracers and open_tracer())


_known: dict[Hashable, FusedSegment] = {}


def fused(
    equations: tuple[Equation, ...], outputs: tuple[int, ...], inputs: Sequence[Any]
) -> FusedSegment:
    if not (found := _known.get(key := (equations, outputs, len(inputs)))):
        remember(_known, key, found := FusedSegment(equations, outputs, inputs), _MAX_SEGMENTS)
    return found
