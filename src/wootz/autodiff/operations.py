"""The kinds of operation on arrays: those that make new ones, and those that store in one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wootz.array.core import Array
from wootz.array.elementwise import same
from wootz.array.indexing import IndexedAccess
from wootz.autodiff.cells import CellView, form_of
from wootz.autodiff.shadows import BufferShadows, fitted, zeros
from wootz.autodiff.tape import Operation, Step, Tape, arrays_in
from wootz.autodiff.trace import Trace
from wootz.language.elementwise import where

Pullback = Callable[..., Sequence[Array | None]]


def active_among(operands: Sequence[Any]) -> list[int]:
    return [k for k, x in enumerate(operands) if type(x) is CellView and x.is_active]


class Inputs(Operation):
    """Copies the arguments. They have the `tangents` that are given, or are given `gradients`."""

    def __init__(self, tangents: Sequence[Array | None] = ()) -> None:
        self.tangents = tangents
        self.gradients: list[Array | None] = []

    def run(self, *values: Array) -> list[Array]:
        return list(map(same, values))

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        self.gradients = list(map(shadows.get, step.results))

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        return self.run(*values), self.tangents


class Pure(Operation):
    """`pull(wanted, *gradients of the results, *operands, *results)` gives the gradients of the
    operands at `wanted`. That of a result is `None` if it is zero and there are several.

    It is linear in those gradients, so its own transpose gives the results' tangents.
    """

    def __init__(
        self,
        run: Callable[..., Any],
        pull: Pullback,
        reads: Sequence[int] = (),
        keeps_results: bool = False,
    ) -> None:
        self.run, self.pull, self.reads, self.keeps_results = run, pull, reads, keeps_results

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        wanted = active_among(step.operands)
        terms = self.pull(wanted, *[shadows.get(place) for place in step.results], *values)
        for k, term in zip(wanted, terms, strict=True):
            if term is not None:
                shadows.add(step.operands[k], term)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        result = self.run(*values)
        results = arrays_in(result)
        wanted = [k for k in active_among(places) if places[k].cell in shadows.buffers]
        if not (wanted and any(form_of(y).is_inexact for y in results)):
            return result, ()

        def pulled(*seeds: Array | None) -> list[Array | None]:
            terms = zip(wanted, self.pull(wanted, *seeds, *values, *results), strict=True)
            return [x if x is None else fitted(x, places[k].form) for k, x in terms]

        seeds = [zeros(form_of(y)) + 1 if form_of(y).is_inexact else None for y in results]
        tangents = _transposed(pulled, seeds, [shadows.get(places[k]) for k in wanted])
        for k in wanted:
            shadows.share(places[k].cell, tangents)
        return result, tangents


def _transposed(
    linear: Callable[..., list[Array | None]],
    point: list[Array | None],
    weights: list[Array | None],
) -> list[Array | None]:
    device = next(x.device for x in point if x is not None)
    tape, inputs, shadows = Tape(None, device), Inputs(), BufferShadows()
    trace = Trace(device, tape)
    try:
        copies = iter(trace.note(inputs, [x for x in point if x is not None], is_input=True))
        with trace:
            results = linear(*[x if x is None else next(copies) for x in point])
        for y, weight in zip(results, weights, strict=True):
            if y is not None and weight is not None and (place := trace.place_of(y)):
                shadows.add(place, weight)
    finally:
        trace.close(is_kept=False)
    tape.reverse(shadows, is_last=True)
    gradients = iter(inputs.gradients)
    return [x if x is None else next(gradients, None) for x in point]


class Assign(Operation):
    """`run(target, source)` is `target[...] = source`."""

    writes = (0,)

    def __init__(self, run: Callable[[Array, Any], object]) -> None:
        self._store = run

    def run(self, target: Array, source: Any) -> None:
        self._store(target, source)

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        gradient = shadows.take(step.operands[0])
        if gradient is not None and 1 in active_among(step.operands):
            shadows.add(step.operands[1], gradient)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        self.run(*values)
        if places[0].is_active:
            shadows.view(places[0])[...] = _tangent(shadows, places, 1, 0)
        return None, ()


def _tangent(shadows: BufferShadows, places: Sequence[Any], k: int, otherwise: Any) -> Any:
    found = shadows.get(places[k]) if k in active_among(places) else None
    return otherwise if found is None else found


class _Indexing(Operation):
    """The operands are an array, the index arrays, and any values to store."""

    def __init__(self, access: IndexedAccess) -> None:
        self._count, self._fields = len(access.indices), (access.shape, *access[3:])
        self.reads = range(1, 1 + self._count)

    def on(self, x: Array, values: Sequence[Any]) -> IndexedAccess:
        shape, *rest = self._fields
        return IndexedAccess(x, shape, values[1 : 1 + self._count], *rest)  # type: ignore[arg-type]


class Gather(_Indexing):
    def run(self, *values: Any) -> Array:
        return self.on(values[0], values).read()

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        gradient = shadows.get(step.results[0])
        assert gradient is not None
        with shadows.adding_to(step.operands[0]) as shadow:
            self.on(shadow, values).add(gradient)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        tangent = shadows.get(places[0])
        return self.run(*values), [None if tangent is None else self.on(tangent, values).read()]


class Scatter(_Indexing):
    writes = (0,)

    def __init__(self, access: IndexedAccess, *, adds: bool) -> None:
        super().__init__(access)
        self._adds, self._store = adds, IndexedAccess.add if adds else IndexedAccess.write

    def run(self, *values: Any) -> None:
        self._store(self.on(values[0], values), values[-1])

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        shadow, source = self.on(shadows.view(step.operands[0]), values), step.operands[-1]
        gradient = shadow.read() if active_among([source]) else None
        if not self._adds:
            shadow.write(_zero_like(shadow.source))
        if gradient is not None and gradient.size:
            is_lost = shadow.may_repeat and not self._adds
            shadows.add(source, where(shadow.last_writers(), gradient, 0) if is_lost else gradient)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        if places[0].is_active:
            tangent = _tangent(shadows, places, len(places) - 1, _zero_like(values[0]))
            self._store(self.on(shadows.view(places[0]), values), tangent)
        self.run(*values)
        return None, ()


def _zero_like(x: Array) -> Array:
    return zeros(form_of(x._viewed(x._layout._replace(shape=(), strides=()))))
