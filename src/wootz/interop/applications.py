"""A kernel as a pure function of arrays, and all its derivatives as others of the same kind.

Each library registers one operation, which an `Application` tells what to do. Its derivative and
its vectorised form are applications too, so the library's transformations compose.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from wootz import dtypes
from wootz.array.core import Array
from wootz.array.memo import remember
from wootz.dtypes import DType
from wootz.interop.forms import Filler, Form
from wootz.language.derivatives import Dual, jvp, vjp
from wootz.numpy.creation import zeros
from wootz.runtime import dlpack

Work = Callable[..., None]
"""It takes the arrays that it only reads, and then those that it writes."""

_MOST_PLANS = 256


class Library(Protocol):
    """How another library makes arrays, and has them written. New arrays lie on `like`'s device."""

    def new(self, shape: Sequence[Any], dtype: DType, like: Any, is_zero: bool) -> Any: ...

    def zeros_like(self, array: Any, dtype: DType) -> Any:
        """Laid out as `array` is, where that can be."""

    def copy(self, array: Any, dtype: DType) -> Any:
        """Packed by rows."""

    def convert(self, array: Any, dtype: DType) -> Any: ...

    def perform(self, form: Form, work: Work, read: list[Any], written: list[Any]) -> list[Any]:
        """Gives what `written` has become."""


class Derivative(NamedTuple):
    """Of a function's results at `outputs`, by its arrays at `inputs`.

    It takes the function's arrays, and then the cotangents of those results if it `is_reverse`, or
    else the tangents of those arrays. It gives the derivatives of the other of the two.
    """

    is_reverse: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def seeds(self) -> int:
        return len(self.outputs if self.is_reverse else self.inputs)


class Application(NamedTuple):
    """The `derivatives`, innermost first, of a launch. It takes the form's `given` arrays.

    All its arrays and results have `batch` more axes in front, along which it is repeated.
    """

    form: Form
    ints: Sequence[Any]
    floats: Sequence[Any]
    derivatives: tuple[Derivative, ...] = ()
    batch: int = 0

    def derived(
        self, is_reverse: bool, inputs: Sequence[int], outputs: Sequence[int]
    ) -> Application:
        last = Derivative(is_reverse, tuple(inputs), tuple(outputs))
        return Application(self.form, self.ints, self.floats, (*self.derivatives, last), self.batch)

    @property
    def underived(self) -> Application:
        return self._replace(derivatives=self.derivatives[:-1])

    def results(self, shapes: Sequence[Sequence[Any]]) -> list[tuple[tuple[Any, ...], DType]]:
        """Their shapes and types, from the shapes of the arrays that it takes."""
        form, lead = self.form, shapes[0][: self.batch]
        own = dict(zip(form.given, shapes, strict=False))
        new = zip(form.new, form.shapes(self.ints, self.floats), strict=True)
        own |= {place: (*lead, *shape) for place, shape in new}
        taken = [(tuple(own[place]), form.dtypes[place]) for place in form.given]
        given = [(tuple(own[place]), form.dtypes[place]) for place in form.outputs]
        for is_reverse, inputs, outputs in self.derivatives:
            by, of = [taken[k] for k in inputs], [given[k] for k in outputs]
            taken, given = (taken + of, by) if is_reverse else (taken + by, of)
        return given

    def evaluate(self, library: Library, arrays: Sequence[Any]) -> list[Any]:
        """Its numbers must be Python's own."""
        form, ints, floats, derivatives, batch = self
        shapes = [array.shape for array in arrays]
        key = (*ints, repr(floats) if floats else "", derivatives, batch, *shapes)
        if (plan := form.plans.get(key)) is None:
            remember(form.plans, key, plan := Plan(self, shapes), most=_MOST_PLANS)
        return plan.evaluate(library, arrays)

    def differentiate(self, *arrays: Any) -> None:
        """Wootz differentiates the launch as it would in any program."""
        count = len(self.form.given) + sum(derivative.seeds for derivative in self.derivatives)
        with dlpack.on_their_streams(dlpack.device_at(*arrays[0].__dlpack_device__()), arrays):
            ours = [x if isinstance(x, Array) else dlpack.borrow(x, Array) for x in arrays]
            device = self.form.device or ours[0].device
            results = self._on_arrays(*[array.to_device(device) for array in ours[:count]])
            for target, result in zip(ours[count:], results, strict=True):
                target[...] = result.to_device(target.device)

    def _on_arrays(self, *arrays: Array) -> tuple[Array, ...]:
        if not self.derivatives:
            return tuple(self._replace(batch=0).evaluate(OwnArrays(), arrays))
        is_reverse, inputs, outputs = last = self.derivatives[-1]
        point, seeds = arrays[: -last.seeds], arrays[-last.seeds :]

        def inner(*chosen: Array) -> tuple[Array, ...]:
            given = dict(enumerate(point)) | dict(zip(inputs, chosen, strict=True))
            results = self.underived._on_arrays(*given.values())
            return tuple(results[k] for k in outputs)

        primals = [point[k] for k in inputs]
        return tuple(
            vjp(inner, *primals)[1](seeds) if is_reverse else jvp(inner, primals, seeds)[1]
        )


Maker = Callable[[Library, Sequence[Any], list[Any]], Any]
"""Gives an array for the work, from those that the application takes and those made so far."""


class Plan:
    """How an application is evaluated: the arrays to make, the work on them, and the results.

    With the `shapes` of the arrays that it takes, it clears no output that the kernel fills.
    """

    def __init__(self, application: Application, shapes: Sequence[Any] | None = None) -> None:
        self.application, self.form, self.shapes = application, application.form, shapes
        self.makers: list[Maker] = []
        self.results: list[tuple[int, DType | None]]
        self.work: Work
        if len(application.derivatives) > 1:
            self._of_higher_order()
        else:
            self._of_launch(*application.derivatives)
        if application.batch:
            self.work = functools.partial(_for_each, self.work, application.batch)

    def evaluate(self, library: Library, arrays: Sequence[Any]) -> list[Any]:
        made: list[Any] = []
        for make in self.makers:
            made.append(make(library, arrays, made))
        count = self.count_read
        made[count:] = library.perform(self.form, self.work, made[:count], made[count:])
        return [library.convert(made[k], dtype) if dtype else made[k] for k, dtype in self.results]

    def _of_higher_order(self) -> None:
        application = self.application

        def result(k: int, library: Library, arrays: Sequence[Any], _: list[Any]) -> Any:
            shape, dtype = application.results([array.shape for array in arrays])[k]
            return library.new(shape, dtype, arrays[0], False)

        last = application.derivatives[-1]
        count = len(last.inputs if last.is_reverse else last.outputs)
        self.count_read = len(self.form.given) + sum(d.seeds for d in application.derivatives)
        self.makers = [*map(_taken, range(self.count_read))]
        self.makers += [functools.partial(result, k) for k in range(count)]
        self.results = [(self.count_read + k, None) for k in range(count)]
        self.work = application.differentiate

    def _of_launch(self, derivative: Derivative | None = None) -> None:
        """Shadows of 16-bit arrays are float32, as the kernel's derivative wants them."""
        form, (_, ints, floats, _, batch) = self.form, self.application
        is_reverse, inputs, outputs = derivative or (False, (), ())
        written = [] if is_reverse else form.outputs
        places = [*(place for place in range(len(form.dtypes)) if place not in written), *written]
        shapes = dict(zip(form.new, form.shapes(ints, floats), strict=True))
        to_clear = set(written)
        if written and self.shapes:
            given = [shape[batch:] for shape in self.shapes[: len(form.given)]]
            to_clear -= form.covered(given, ints, floats)
        for place in places:
            dtype = form.dtypes[place]
            if place in shapes:
                is_zero = place in to_clear or place in form.read
                self.makers.append(_new(tuple(shapes[place]), batch, dtype, is_zero))
            else:
                k = form.given.index(place)
                self.makers.append(_copied(k, dtype) if place in written else _taken(k))

        by, of = [form.given[k] for k in inputs], [form.outputs[k] for k in outputs]
        seeded, wanted = (of, by) if is_reverse else (by, of)
        duals = list(dict.fromkeys([*seeded, *wanted]))
        for k, place in enumerate(duals):
            dtype = _wide(form.dtypes[place])
            seed = _copied(len(form.given) + k, dtype)
            self.makers.append(seed if place in seeded else _zeros_like(places.index(place), dtype))

        self.count_read = len(places) - len(written)
        self.results = [(len(places) + duals.index(k), form.dtypes[k]) for k in wanted]
        self.results = self.results or [(places.index(place), None) for place in written]
        method = derivative and ("backward" if is_reverse else "jvp")
        self.work = functools.partial(
            _launch, form, method, form.filler(places, ints, floats), duals, places
        )


def _taken(k: int) -> Maker:
    return lambda library, arrays, made: arrays[k]


def _copied(k: int, dtype: DType) -> Maker:
    return lambda library, arrays, made: library.copy(arrays[k], dtype)


def _zeros_like(k: int, dtype: DType) -> Maker:
    return lambda library, arrays, made: library.zeros_like(made[k], dtype)


def _new(shape: tuple[Any, ...], batch: int, dtype: DType, is_zero: bool) -> Maker:
    return lambda library, arrays, made: library.new(
        (*arrays[0].shape[:batch], *shape) if batch else shape, dtype, arrays[0], is_zero
    )


def _launch(
    form: Form, method: str | None, fill: Filler, duals: list[int], places: list[int], *arrays: Any
) -> None:
    """`arrays` has one for each of `places`, and then a shadow for each of `duals`."""
    if method is None:
        arguments, keywords = fill(arrays)
        form.kernel._entry(*arguments, **keywords)
        return
    paired = list(arrays)
    for place, shadow in zip(duals, arrays[len(places) :], strict=True):
        k = places.index(place)
        paired[k] = Dual(paired[k], shadow)
    form.kernel._launch_derivative(method, *fill(paired))


def _wide(dtype: DType) -> DType:
    return dtypes.float32 if dtype.bits == 16 else dtype


def _for_each(work: Work, axes: int, *arrays: Any) -> None:
    for index in itertools.product(*map(range, arrays[0].shape[:axes])):
        work(*[array[(*index, ...)] for array in arrays])


class OwnArrays:
    """The `Library` of Wootz's own arrays."""

    def new(self, shape: Sequence[Any], dtype: DType, like: Array, is_zero: bool) -> Any:
        return zeros(tuple(shape), dtype, device=like.device)

    def zeros_like(self, array: Array, dtype: DType) -> Any:
        return self.new(array.shape, dtype, array, True)

    def copy(self, array: Array, dtype: DType) -> Any:
        return array.astype(dtype)

    convert = copy

    def perform(self, form: Form, work: Work, read: list[Any], written: list[Any]) -> list[Any]:
        work(*read, *written)
        return written
