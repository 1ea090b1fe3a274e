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
from wootz.dtypes import DType
from wootz.interop.forms import Form
from wootz.language.derivatives import Dual, jvp, vjp
from wootz.numpy.creation import zeros
from wootz.runtime import dlpack

Work = Callable[..., None]
"""It takes the arrays that it only reads, and then those that it writes."""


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
        if not self.derivatives:
            return self._forward(library, arrays)
        if len(self.derivatives) == 1:
            return self._first_order(library, arrays)
        types = self.results([array.shape for array in arrays])
        results = [library.new(shape, dtype, arrays[0], False) for shape, dtype in types]
        return self._perform(library, self._higher_order, [*arrays], results)

    def _perform(
        self, library: Library, work: Work, read: list[Any], written: list[Any]
    ) -> list[Any]:
        if self.batch:
            work = functools.partial(_for_each, work, self.batch)
        return library.perform(self.form, work, read, written)

    def _places(self, library: Library, arrays: Sequence[Any], *, launches: bool) -> dict[int, Any]:
        """The array for each place. If it `launches` the kernel, that can write the outputs."""
        form, like = self.form, arrays[0]
        found = dict(zip(form.given, arrays, strict=False))
        for place in form.outputs if launches else ():
            if place in found:
                found[place] = library.copy(found[place], form.dtypes[place])
        for place, shape in zip(form.new, form.shapes(self.ints, self.floats), strict=True):
            whole = (*like.shape[: self.batch], *shape) if self.batch else shape
            is_zero = launches or place in form.read
            found[place] = library.new(whole, form.dtypes[place], like, is_zero)
        return found

    def _launch(
        self, method: str, places: Sequence[int], duals: Sequence[int], *arrays: Any
    ) -> None:
        """`arrays` has one for each of `places`, and then a shadow for each of `duals`."""
        own = dict(zip(places, arrays, strict=False))
        for place, shadow in zip(duals, arrays[len(places) :], strict=True):
            own[place] = Dual(own[place], shadow)
        form = self.form
        arguments, keywords = form.filled([own[k] for k in range(len(own))], self.ints, self.floats)
        getattr(form.kernel, method)(*arguments, **keywords)

    def _forward(self, library: Library, arrays: Sequence[Any]) -> list[Any]:
        found, outputs = self._places(library, arrays, launches=True), self.form.outputs
        written = [found.pop(place) for place in outputs]
        work = functools.partial(self._launch, "__call__", [*found, *outputs], ())
        return self._perform(library, work, [*found.values()], written)

    def _first_order(self, library: Library, arrays: Sequence[Any]) -> list[Any]:
        """Shadows of 16-bit arrays are float32, as the kernel's derivative wants them."""
        form, ((is_reverse, inputs, outputs),) = self.form, self.derivatives
        found = self._places(library, arrays, launches=not is_reverse)
        by, of = [form.given[k] for k in inputs], [form.outputs[k] for k in outputs]
        seeded, wanted = (of, by) if is_reverse else (by, of)
        seeds = zip(seeded, arrays[len(form.given) :], strict=True)
        shadows = {place: library.copy(seed, _wide(form.dtypes[place])) for place, seed in seeds}
        for place in wanted:
            if place not in shadows:
                shadows[place] = library.zeros_like(found[place], _wide(form.dtypes[place]))
        written = {place: found.pop(place) for place in (() if is_reverse else form.outputs)}
        method = "backward" if is_reverse else "jvp"
        work = functools.partial(self._launch, method, [*found, *written], [*shadows])
        after = self._perform(
            library, work, [*found.values()], [*written.values(), *shadows.values()]
        )
        shadows = dict(zip(shadows, after[len(written) :], strict=True))
        return [library.convert(shadows[place], form.dtypes[place]) for place in wanted]

    def _higher_order(self, *arrays: Any) -> None:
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
            return tuple(self._replace(batch=0)._forward(OwnArrays(), arrays))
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
