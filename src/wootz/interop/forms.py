"""What is the same for many calls of an operator: all but its arrays and numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.memo import remember
from wootz.dtypes import DType
from wootz.errors import CompileError
from wootz.frontend.captures import Observations
from wootz.interop.shapes import ShapeDtype
from wootz.interop.trees import Builder, Choices, Node
from wootz.launch.arguments import find_arrays
from wootz.launch.autotune import TunedKernel
from wootz.launch.derivatives.shadows import packed
from wootz.launch.kernel import Kernel
from wootz.launch.kernel_launcher import Footprint
from wootz.launch.parameters import Bound
from wootz.properties import cached_property
from wootz.runtime import registry

ArrayTypes = tuple[tuple[Any, int], ...]
"""The element type and rank of each array that is given."""

Filler = Callable[[Sequence[Any]], tuple[list[Any], dict[str, Any]]]

_MANY = 1 << 10


class Form:
    """A launch with holes for its arrays, which are told by their places, and for its numbers.

    It is also a snapshot: `kernel` reads the host's objects as they were when the form was made.
    `outputs` has the names of the parameters that may be written, or `None` if any may.
    """

    def __init__(
        self,
        kernel: Kernel,
        outputs: Sequence[str] | None,
        skeleton: Node,
        constants: Sequence[Any],
        types: ArrayTypes,
    ) -> None:
        self.source, self.skeleton, self.constants, self.types = kernel, skeleton, constants, types
        self.plans: dict[Hashable, Any] = {}
        self.given: list[int] = []
        self.new: list[int] = []
        self.dtypes: list[DType] = []
        examples: list[Any] = []
        given = iter(types)
        floats = [dtype for dtype, _ in types if dtype_of(dtype).kind in "fc"]

        def example(new: ShapeDtype | None) -> Any:
            dtype, rank = next(given) if new is None else (new.dtype, len(new.shape))
            (self.given if new is None else self.new).append(len(examples))
            self.dtypes.append(dtype_of((floats or types[0])[0] if dtype is None else dtype))
            examples.append(packed(registry.device("cpu"), self.dtypes[-1], (1,) * rank))
            return examples[-1]

        arguments, keywords = Builder(example, [1] * _MANY, [1.0] * _MANY, constants).call(skeleton)
        self.device = keywords.pop("device", None)
        places = {id(array): place for place, array in enumerate(examples)}
        found = _footprint(kernel, arguments, keywords)
        self.seen = Observations(found.guards)
        for array in find_arrays(found.bound).values():
            if id(array.given) not in places:
                raise TypeError(
                    f"`{array.name}` must be one array of the library that makes the call; "
                    "those of others could change unseen"
                )
        self._places, self._filled = places, found.filled
        self.read = {places[key] for key in found.read}
        self.outputs = sorted(places[key] for key in found.written)
        if outputs is not None:
            self.outputs = [_place_of(name, found.bound, places) for name in outputs]
            for key, error in found.written.items():
                if places[key] not in self.outputs:
                    raise error

    @property
    def kernel(self) -> Kernel:
        return self.source if self.seen.hold() else self._as_seen

    @cached_property
    def _as_seen(self) -> Kernel:
        return self.source._seeing(self.seen)

    def shapes(self, ints: Sequence[Any], floats: Sequence[Any]) -> list[Sequence[Any]]:
        """Those of the new arrays."""
        found: list[ShapeDtype | None] = []
        Builder(found.append, ints, floats, self.constants).call(self.skeleton)
        return [new.shape for new in found if new is not None]

    def covered(
        self, shapes: Sequence[Any], ints: Sequence[Any], floats: Sequence[Any]
    ) -> set[int]:
        """The places that a launch writes whole, if the given arrays have these shapes."""
        if isinstance(self.source, TunedKernel):
            return set()
        own = dict(
            zip([*self.given, *self.new], [*shapes, *self.shapes(ints, floats)], strict=True)
        )
        keywords = self.filled([None] * len(own), ints, floats)[1]
        keys = self._filled(keywords, {key: own[place] for key, place in self._places.items()})
        return {self._places[key] for key in keys}

    def filler(self, places: Sequence[int], ints: Sequence[Any], floats: Sequence[Any]) -> Filler:
        """`filled` for these numbers, and for arrays that come in the order of `places`."""
        order = [places.index(place) for place in range(len(places))]
        holes = [object() for _ in places]
        example, keywords = self.filled([holes[k] for k in order], ints, floats)
        found = {id(value): position for position, value in enumerate(example)}
        if not all(id(hole) in found for hole in holes):
            return lambda arrays: self.filled([arrays[k] for k in order], ints, floats)
        positions = [found[id(hole)] for hole in holes]

        def fill(arrays: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
            arguments = example.copy()
            for position, array in zip(positions, arrays):  # noqa: B905  A keyword would be slow.
                arguments[position] = array
            return arguments, keywords

        return fill

    def filled(
        self, arrays: Sequence[Any], ints: Sequence[Any], floats: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The launch's arguments and keywords, with an array for each place."""
        each = functools.partial(next, iter(arrays))
        arguments, keywords = Builder(each, ints, floats, self.constants).call(self.skeleton)
        if isinstance(self.source, TunedKernel):
            for name, value in keywords.items():
                if type(value) is Choices:
                    keywords[name] = _chooser(self.source._configs, value.sizes)
        return arguments, keywords


def _chooser(configs: Sequence[dict[str, Any]], sizes: Sequence[Any]) -> Callable[..., Any]:
    def chosen(**consts: Any) -> Any:
        pairs = zip(configs, sizes, strict=True)
        return next(
            own for config, own in pairs if all(consts.get(k, v) == v for k, v in config.items())
        )

    return chosen


def _footprint(kernel: Kernel, arguments: list[Any], keywords: dict[str, Any]) -> Footprint:
    """A tuned kernel's is that of its first configuration that compiles."""
    errors = []
    for k, config in enumerate(kernel._configs if isinstance(kernel, TunedKernel) else [{}]):
        own = {name: v.sizes[k] if type(v) is Choices else v for name, v in keywords.items()}
        try:
            return kernel._launcher.footprint(arguments, config | own)
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _place_of(name: str, bound: Sequence[Bound], places: dict[int, int]) -> int:
    (value,) = (argument.value for argument in bound if argument.name == name)
    if id(value) not in places:
        raise TypeError(f"the output `{name}` must be one array, not a {type(value).__name__}")
    return places[id(value)]


def dtype_of(dtype: Any) -> DType:
    """PyTorch's and MLX's types print as NumPy's, after a prefix."""
    return dtypes.BY_NAME.get(str(dtype).rpartition(".")[2]) or dtypes.as_dtype(dtype)


class Forms:
    """The forms of one kernel's calls, each while its captures are as it saw them."""

    def __init__(self, kernel: Kernel, outputs: Sequence[str] | None) -> None:
        self._kernel, self._outputs = kernel, outputs
        self._known: dict[Hashable, Form] = {}

    def find(self, skeleton: Node, constants: Sequence[Any], types: ArrayTypes) -> Form:
        key = skeleton, types, *map(_identity, constants)
        form = self._known.get(key)
        if form is None or not form.seen.hold():
            form = Form(self._kernel, self._outputs, skeleton, constants, types)
            remember(self._known, key, form, most=_MANY)
        return form


def _identity(value: Any) -> object:
    """Equal only for constants that a kernel cannot tell apart. A form keeps its own alive."""
    if isinstance(value, tuple):
        return type(value), *map(_identity, value)
    if isinstance(value, int | float | complex | str | np.generic):
        return type(value), repr(value)
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.tobytes(), getattr(value, "weak", None)
    return id(value)
