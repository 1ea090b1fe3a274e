"""`wz.grad` and its kin, for a function that is run on a trace."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wootz.array.core import Array, allocate
from wootz.array.creation import asarray, filled
from wootz.array.mapping import apply, itself
from wootz.autodiff import custom, launches, rules, trees  # noqa: F401  They register handlers.
from wootz.autodiff.cells import CellView, Form, form_of
from wootz.autodiff.operations import Inputs
from wootz.autodiff.refusals import refuse
from wootz.autodiff.segments import DeferringTrace
from wootz.autodiff.shadows import BufferShadows, zeros
from wootz.autodiff.staging import staged_gradient
from wootz.autodiff.tape import Tape
from wootz.autodiff.trace import Trace
from wootz.errors import CompileError
from wootz.language.tracing import open_tracer
from wootz.launch.arguments import is_array
from wootz.numpy.joining import stack
from wootz.runtime.base import Device

Differentiable = Callable[..., Any]

_HOST_VALUES = float, complex, np.inexact, np.ndarray
_WHOLE = int, np.integer
_COLUMN_COST = 8
"""In ways back. Forward mode transposes their rules anew, and fuses nothing."""


class _Run:
    """One run of `f` on copies of `primals`; forwards if there are `tangents`, and else taped.

    What was given as NumPy's array or as a number comes back as one, unless a trace is open.
    """

    def __init__(
        self,
        f: Differentiable,
        primals: Sequence[Any],
        device: Device,
        *,
        has_aux: bool,
        memory: int | None = None,
        tangents: Sequence[Any] | None = None,
        is_kept: bool = False,
    ) -> None:
        self.device, self.is_kept = device, is_kept
        self.tape = Tape(_read_memory(memory), device) if tangents is None else None
        if isinstance(outer := open_tracer(), Trace):
            outer.stop_deferring()
        self.trace = trace = (DeferringTrace if self.tape and not outer else Trace)(
            device, self.tape
        )
        primals = tuple([float(x) if type(x) is int else x for x in primals])
        self.skeleton, leaves = trees.skeleton(primals), trees.leaves(primals)
        self.is_on_host = not (outer or any(isinstance(x, Array) for x in leaves))
        changes = None if tangents is None else trees.paired(primals, tuple(tangents))
        try:
            given = trees.refilled(self.skeleton, self._copies(leaves, changes))
            try:
                with trace:
                    result = f(*given)
            finally:
                trace.stop_deferring()
                if self.tape:
                    self.tape.end_run()
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("with `has_aux`, the function must return a pair")
            output = result[0] if has_aux else result
            if trace.escape:
                trace.escape.admit([output])
            self.outputs = [trace.place_of(y) for y in trees.leaves(output)]
            self.numbers = [trace.is_number(y) for y in trees.leaves(output)]
            self.output = output
            self.result = trees.mapped(self._returned, result)
            trace.require_unchanged()
        finally:
            trace.close(is_kept=is_kept)

    def _copies(self, leaves: list[Any], tangents: Sequence[Any] | None) -> list[Any]:
        """What the function gets for them. `forms` has the form of each that has a derivative."""
        arrays = {k: x for k, x in enumerate(map(self._as_array, leaves)) if x is not None}
        self.kinds, self.forms = list(map(type, leaves)), {k: form_of(x) for k, x in arrays.items()}
        given = [(tangents[k], form) for k, form in self.forms.items()] if tangents else []
        self.inputs = Inputs([x if x is None else _like(x, form, "tangent") for x, form in given])
        trace, copies = self.trace, list(leaves)
        for k, copy in zip(arrays, trace.note(self.inputs, [*arrays.values()], True), strict=True):
            if self.kinds[k] is float or (trace.outer and trace.outer.is_number(leaves[k])):
                trace.mark_number(copy)
            copies[k] = copy
        return copies

    def _as_array(self, x: Any) -> Array | None:
        if isinstance(x, Array):
            return x
        if isinstance(x, _HOST_VALUES) or is_array(x):
            exact = np.float64(x) if type(x) is float else x  # Whatever the device's default.
            return asarray(exact, device=self.device if isinstance(x, _HOST_VALUES) else None)
        if not isinstance(x, int | np.integer | np.bool_ | str | None):
            raise TypeError(
                f"a {type(x).__name__} has no derivative; differentiate by floats and arrays, "
                "or tuples, lists, dicts and dataclasses of them"
            )
        return None

    def _returned(self, y: Any, is_number: bool = False) -> Any:
        if not isinstance(y, Array) or self.trace.outer:
            return y
        if is_number or self.trace.is_number(y):
            return y.item()
        return y.numpy()[()] if self.is_on_host else y

    def output_tangents(self) -> Any:
        def tangent(y: Any, place: CellView | None, is_number: bool) -> Any:
            if not isinstance(y, Array):
                return None if y is None else np.zeros_like(y)[()] if hasattr(y, "dtype") else 0.0
            found = self.trace.tangents.get(place) if place else None
            return self._returned(zeros(form_of(y)) if found is None else found.copy(), is_number)

        found = map(tangent, trees.leaves(self.output), self.outputs, self.numbers)
        return trees.refilled(self.output, found)

    def pull(self, weights: Sequence[Any]) -> list[Array]:
        """A gradient for each of `forms`, given those of the output's leaves."""
        assert self.tape
        shadows, taken = BufferShadows(), set()
        for place, weight in zip(self.outputs, weights, strict=True):
            if place and weight is not None:
                shadows.add(place, weight := _like(weight, place.form, "cotangent"))
                taken.add(weight._buffer)
        self.tape.reverse(shadows, is_last=not self.is_kept)
        found, self.inputs.gradients = self.inputs.gradients or [None] * len(self.forms), []
        gradients = []
        for x, form in zip(found, self.forms.values(), strict=True):
            gradients.append(zeros(form) if x is None else x.copy() if x._buffer in taken else x)
            taken.add(gradients[-1]._buffer)
        return gradients

    def as_given(self, derivatives: Sequence[Array]) -> Any:
        """The tree of the inputs, from a derivative for each of `forms`."""
        leaves: list[Any] = [0 if issubclass(kind, _WHOLE) else None for kind in self.kinds]
        for k, x in zip(self.forms, derivatives, strict=True):
            kind, leaves[k] = self.kinds[k], x
            if issubclass(kind, _HOST_VALUES) and not self.trace.outer:
                leaves[k] = x.item() if kind is float and not x.ndim else x.numpy()[()]
        return trees.refilled(self.skeleton, leaves)


def _read_memory(memory: int | None) -> int | None:
    if memory is not None and not (isinstance(memory, int | float | np.number) and memory >= 0):
        raise ValueError(f"`memory` must be a number of bytes, not {memory!r}")
    return None if memory is None else int(min(memory, 1 << 62))


def _like(given: Any, form: Form, what: str) -> Array:
    if type(given) is Array and given._form == form.key:
        return given
    array = asarray(given, form.dtype, device=form.device)
    if array.shape != form.shape:
        raise ValueError(f"a {what} of shape {array.shape} is given for the shape {form.shape}")
    return array


def _positions(argnums: Any, arguments: Sequence[Any]) -> list[int]:
    positions = [
        operator.index(k) for k in (argnums if isinstance(argnums, Sequence) else [argnums])
    ]
    if not all(-len(arguments) <= k < len(arguments) for k in positions):
        raise TypeError(
            f"`argnums` is {argnums}, but {len(arguments)} arguments are passed by position"
        )
    positions = [k % len(arguments) for k in positions]
    if len(set(positions)) < len(positions):
        raise TypeError("`argnums` names an argument twice")
    return positions


def staged(f: Differentiable, options: Any, arguments: Sequence[Any]) -> tuple[Any, Any] | None:
    """What `derive` gives, if `staging.py` can do without a trace."""
    argnums, has_aux, is_gradient, *_ = options
    if not is_gradient or open_tracer():
        return None
    try:
        positions = _positions(argnums, arguments)
    except TypeError:  # Whoever differentiates it will say so.
        return None
    found = staged_gradient(f, arguments, positions, has_aux)
    return found and (found[0], found[1] if isinstance(argnums, Sequence) else found[1][0])


def derive(f: Differentiable, options: Any, arguments: Any, keywords: Any, device: Device) -> Any:
    argnums, has_aux, is_gradient, memory = options
    if memory is None and not keywords and (found := staged(f, options, arguments)):
        return found
    is_one, positions = not isinstance(argnums, Sequence), _positions(argnums, arguments)
    primals = [arguments[k] for k in positions]
    for x in primals:
        if getattr(getattr(x, "dtype", None), "kind", "f") in "biu":
            raise TypeError(f"only floats have derivatives, but an argument is of {x.dtype}")

    def call(*chosen: Any) -> Any:
        changed = dict(enumerate(arguments)) | dict(zip(positions, chosen, strict=True))
        return f(*changed.values(), **keywords)

    run = _Run(call, primals, device, has_aux=has_aux, memory=memory, is_kept=not is_gradient)
    if is_gradient:
        gradients = run.as_given(run.pull([_one(run.output)]))
        return run.result, gradients[0] if is_one else gradients
    outputs = trees.leaves(run.output)
    if any(place and place.dtype.kind == "c" for place in run.outputs):
        refuse("the result to differentiate must be made of real floats", "take its parts")
    blocks = _by_columns(run, outputs) or [_rows(run, k, y) for k, y in enumerate(outputs)]
    return run.result, trees.refilled(run.output, [x[0] if is_one else x for x in blocks])


def _one(y: Any) -> Any:
    is_real = isinstance(y, float) or getattr(getattr(y, "dtype", None), "kind", "") == "f"
    if not is_real or np.shape(y):
        what = f"{y.dtype} of shape {y.shape}" if hasattr(y, "dtype") else f"a {type(y).__name__}"
        refuse(
            f"a gradient is that of one number, a real float, but the function returns {what}",
            "use `wz.jacobian`, or `has_aux=True`",
        )
    if not isinstance(y, Array):
        return None
    return apply(itself, [y.dtype(1)], allocate((), y.dtype, y.device, y.storage))


def _by_columns(run: _Run, outputs: list[Any]) -> list[Any] | None:
    """What `_rows` gives for each output, from one more run for each number of the inputs; unless
    that would take longer.
    """
    assert run.tape
    forms, places = list(run.forms.values()), run.outputs
    sizes = [math.prod(form.shape) for form in forms]
    is_tall = _COLUMN_COST * sum(sizes) < sum(math.prod(place.shape) for place in places if place)
    is_linear = all(step.operation.is_linear for step in run.tape.steps)
    if run.trace.outer or not (
        is_tall and is_linear and all(sizes) and all(x.dtype.is_float for x in forms)
    ):
        return None
    blocks: list[list[Array]] = [[] for _ in outputs]
    for n, form in enumerate(forms):
        columns = []
        for at in np.ndindex(form.shape):
            (unit := zeros(form))[at], shadows = 1, BufferShadows()
            run.inputs.tangents = [unit if k == n else None for k in range(len(forms))]
            try:
                run.tape.carry(shadows, {place.cell for place in places if place})
            except CompileError:  # A kernel has a rule for reverse mode alone.
                return None
            columns.append([place and shadows.get(place) for place in places])
        for block, y, parts in zip(blocks, outputs, zip(*columns, strict=True), strict=True):
            block.append(
                whole := filled(None, (*np.shape(y), *form.shape), 0, form.dtype, form.device)
            )
            for at, part in zip(np.ndindex(form.shape), parts, strict=True):
                if part is not None:
                    whole[(..., *at)] = part
    return list(map(run.as_given, blocks))


def _rows(run: _Run, k: int, y: Any) -> Any:
    """The derivatives of the output's leaf `k` by each input, from one way back for each number."""
    shape, rows, weights = np.shape(y), [], [None] * len(run.outputs)
    for at in np.ndindex(shape):
        if place := run.outputs[k]:
            weights[k] = weight = zeros(place.form)  # type: ignore[call-overload]
            weight[at] = 1
        rows.append(run.pull(weights))

    def block(n: int, form: Form) -> Any:
        whole = (*shape, *form.shape)
        if not rows:
            return asarray(np.zeros(whole), form.dtype, device=form.device)
        return stack([row[n] for row in rows]).reshape(whole)

    return run.as_given([block(n, form) for n, form in enumerate(run.forms.values())])


def jvp(f: Differentiable, primals: Any, tangents: Any, has_aux: bool, device: Device) -> Any:
    run = _Run(f, primals, device, has_aux=has_aux, tangents=tangents)
    found = run.output_tangents()
    return (run.result[0], found, run.result[1]) if has_aux else (run.result, found)


def vjp(f: Differentiable, primals: Any, has_aux: bool, memory: int | None, device: Device) -> Any:
    run = _Run(f, primals, device, has_aux=has_aux, memory=memory, is_kept=True)
    result, skeleton = run.result, trees.skeleton(run.output)
    run.result = run.output = None

    def pullback(cotangent: Any) -> Any:
        run.trace.require_unchanged()
        return run.as_given(run.pull(trees.paired(skeleton, cotangent)))

    return (result[0], pullback, result[1]) if has_aux else (result, pullback)
