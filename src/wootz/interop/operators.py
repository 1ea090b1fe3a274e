"""What the three libraries' `function` share: from a call to the launch that it stands for.

PyTorch's compiler traces all that a call does here.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from wootz.array.memo import remember
from wootz.interop.applications import Application
from wootz.interop.forms import Form, Forms
from wootz.interop.shapes import ShapeDtype
from wootz.interop.trees import ARRAY, Choices, Leaves, Node, skeleton_of
from wootz.launch.arguments import members
from wootz.launch.autotune import TunedKernel
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import LAUNCH_KEYWORDS, const_parameters
from wootz.launch.tuning.callbacks import Settings, is_of_config

Outputs: TypeAlias = str | int | Sequence[str | int] | Mapping[str, Callable[..., Any]]
Backward: TypeAlias = Callable[[tuple[Any, ...], Any, Any], Any]

_PLAIN = frozenset([int, float, bool, str, type(None)])
_MOST_RECALLED = 256
_BY_POSITION = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Definition:
    """The arguments of `wz.torch.function`, checked. `kind_of` is as for `Leaves`."""

    def __init__(
        self,
        kernel: Kernel,
        outputs: Outputs,
        backward: Backward | None,
        launch: Mapping[str, Any],
        kind_of: Callable[[Any], str | None],
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"a `wz.kernel` is needed here, not {kernel!r}")
        if unknown := set(launch).difference(LAUNCH_KEYWORDS):
            raise TypeError(f"`{min(unknown)}` is none of {', '.join(LAUNCH_KEYWORDS)}")
        if not (backward is None or callable(backward)):
            raise TypeError(f"`backward` must be a function, not {backward!r}")
        self.kernel, self.backward, self.kind_of = kernel, backward, kind_of
        self.launch = dict(launch)
        self.signature = inspect.signature(kernel)
        parameters = self.signature.parameters.values()
        names = [parameter.name for parameter in parameters]
        self.makers = dict(outputs) if isinstance(outputs, Mapping) else {}
        self.outputs: list[str] = []
        for output in [outputs] if isinstance(outputs, str | int) else outputs:
            if output not in (*names, *range(-len(names), len(names))):
                raise ValueError(f"the kernel `{kernel.__name__}` has no parameter {output!r}")
            self.outputs.append(names[output] if isinstance(output, int) else output)
        if len(set(self.outputs)) != max(len(self.outputs), 1):
            raise ValueError("`outputs` must name at least one parameter, and each only once")
        taken = [parameter for parameter in parameters if parameter.name not in self.makers]
        self.inputs = self.signature.replace(parameters=taken)
        self.forms = Forms(kernel, self.outputs)
        self.compiled: list[Form] = []
        """The forms that a compiler holds, and must be told of once they are out of date."""

        self._kinds = {parameter.name: parameter.kind for parameter in parameters}
        self._positional = [p.name for p in parameters if p.kind in _BY_POSITION]
        self._is_plain = len(self._positional) == len(names)
        self._taken = [parameter.name for parameter in taken]
        self._consts = frozenset(const_parameters(kernel._function))
        self._configs = kernel.configs if isinstance(kernel, TunedKernel) else []
        self._functions = [f for f in (*self.makers.values(), *launch.values()) if callable(f)]
        self._recalls = self._is_plain and not self._configs
        self._applications: dict[Any, Application] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what it remembers of calls."""
        outputs = self.makers or self.outputs
        return Definition, (self.kernel, outputs, self.backward, self.launch, self.kind_of)

    def flatten(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Node, Leaves]:
        """The kernel's launch, for a call with these arguments."""
        settings = dict(self.launch)
        for name in LAUNCH_KEYWORDS if keywords else ():
            if name in keywords:
                settings[name] = keywords.pop(name)
        if self._is_plain and not keywords and len(arguments) == len(self._taken):
            values = dict(zip(self._taken, arguments, strict=True))
        else:
            bound = self.inputs.bind(*arguments, **keywords)
            bound.apply_defaults()
            values, arguments, keywords = dict(bound.arguments), bound.args, bound.kwargs
        leaves = Leaves(self.kind_of)
        for name, make in self.makers.items():
            values[name] = self._output(make(*arguments, **keywords) if callable(make) else make)
        for name, setting in settings.items():
            if callable(setting):
                settings[name] = self._setting(name, setting, values, arguments, keywords)
        if "groups" not in settings and "grid" not in settings:
            settings["grid"] = tuple(getattr(values[self.outputs[0]], "shape", ()))
        positional = [(name, values[name]) for name in self._positional]
        named = settings if self._is_plain else self._spread(values, positional) | settings
        skeleton = skeleton_of(leaves, positional, named, self._consts)
        if not leaves.arrays:
            raise TypeError("at least one argument must be one array of the library that is called")
        return skeleton, leaves

    def apply(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Application, Any]:
        """What a call with these arguments does, and to which arrays."""
        key, arrays = (None, []) if keywords or not self._recalls else self._key(arguments)
        if (known := self._applications.get(key)) and known.form.seen.hold():
            return known, arrays
        skeleton, leaves = self.flatten(arguments, keywords)
        types = tuple([(array.dtype, array.ndim) for array in leaves.arrays])
        form = self.forms.find(skeleton, leaves.constants, types)
        application = Application(form, tuple(leaves.ints), tuple(leaves.floats))
        if key and len(arrays) == len(leaves.arrays):
            remember(self._applications, key, application, most=_MOST_RECALLED)
        elif key:
            self._recalls = False  # A function gave an array to start from.
        return application, leaves.arrays

    def _key(self, arguments: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Equal for calls that do the same, if their arguments are only arrays and plain values."""
        key, arrays = [], []
        for value in arguments:
            cls = type(value)
            if cls in _PLAIN:
                key.append((cls, value or repr(value)))
            elif self.kind_of(value) == ARRAY:
                key.append((value.dtype, value.ndim))
                arrays.append(value)
            else:
                return None, arrays
        if len(arguments) != len(self._taken):
            return None, arrays
        try:
            hash(found := (*key, *[function(*arguments) for function in self._functions]))
        except TypeError:  # A size is symbolic, or in a list.
            return None, arrays
        return found, arrays

    def _output(self, made: Any) -> Any:
        shape, dtype = (made.shape, made.dtype) if type(made) is ShapeDtype else (made, None)
        if hasattr(shape, "ndim") and not isinstance(shape, np.integer):
            return made
        return ShapeDtype(shape if isinstance(shape, tuple | list) else (shape,), dtype)

    def _setting(
        self, name: str, f: Any, values: dict[str, Any], arguments: Any, keywords: Any
    ) -> Any:
        """A function of a tuned kernel's choice is worked out now for all that it may choose."""
        if name in ("grid", "groups") and self._configs:
            count, tuned = len(self._taken), [key for c in self._configs for key in c]
            if (names := is_of_config(f, tuned, count)) is not None:
                each = [Settings(config, values) for config in self._configs]
                found = [f(*[c[key] for key in names]) if names else f(c) for c in each]
                return Choices(tuple([tuple(s) if isinstance(s, list) else s for s in found]))
        return f(*arguments, **keywords)

    def _spread(self, values: dict[str, Any], positional: list[Any]) -> dict[str, Any]:
        """The arguments that go by name. Those of a `*` parameter join the `positional`."""
        named = {}
        for name, kind in self._kinds.items():
            if kind is inspect.Parameter.VAR_POSITIONAL:
                positional.extend([(name, value) for value in values[name]])
            elif kind is inspect.Parameter.VAR_KEYWORD:
                named.update(values[name])
            elif kind is inspect.Parameter.KEYWORD_ONLY:
                named[name] = values[name]
        return named

    # The author's own backward pass

    def pull_back(
        self, application: Application, arrays: Sequence[Any], outputs: Any, cotangents: Any
    ) -> list[Any]:
        """The gradient by each of `arrays`, or `None`, as `backward` gives it."""
        assert self.backward
        count = len(arrays)
        found = self.backward(
            self._arguments(application, arrays), *map(one_or_all, (outputs, cotangents))
        )
        places = self._arguments(application, [_Place(k) for k in range(count)])
        with_arrays = [place for place in places if _paired(place, None)]
        found = tuple(found) if isinstance(found, tuple | list) else (found,)
        if len(found) not in (len(places), len(with_arrays)):
            raise TypeError(
                f"the `backward` of `{self.kernel.__name__}` gave {len(found)} gradients, "
                f"but there are {len(places)} arguments; give `None` for one that has none"
            )
        gradients = dict(_paired(places if len(found) == len(places) else (*with_arrays,), found))
        for k, gradient in gradients.items():
            if gradient is not None and tuple(gradient.shape) != tuple(arrays[k].shape):
                raise ValueError(
                    f"the `backward` of `{self.kernel.__name__}` gave a gradient of shape "
                    f"{tuple(gradient.shape)} for an argument of shape {tuple(arrays[k].shape)}"
                )
        return [gradients.get(k) for k in range(count)]

    def _arguments(self, application: Application, arrays: Sequence[Any]) -> tuple[Any, ...]:
        form, given = application.form, dict(zip(application.form.given, arrays, strict=True))
        each = [given.get(place) for place in range(len(form.dtypes))]
        arguments, keywords = form.filled(each, application.ints, application.floats)
        named = {name: value for name, value in keywords.items() if name not in LAUNCH_KEYWORDS}
        bound = self.signature.bind(*arguments, **named)
        bound.apply_defaults()
        return tuple(bound.arguments[name] for name in self._taken)


class _Place(int):
    """Stands for the array of this number."""


def _paired(places: Any, gradients: Any) -> list[tuple[int, Any]]:
    if isinstance(places, _Place):
        return [(places, gradients)]
    own = [part for _, part in members(places) or ()]
    theirs = [part for _, part in members(gradients) or ()] or [None] * len(own)
    return [pair for both in zip(own, theirs, strict=bool(own)) for pair in _paired(*both)]


def one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
