"""A kernel as a pure function of arrays, which is what automatic differentiation expects."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from wootz.array.core import Array
from wootz.array.creation import asarray
from wootz.language.derivatives import Dual
from wootz.launch.arguments import is_array, members
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import LAUNCH_KEYWORDS
from wootz.numpy.creation import zeros, zeros_like
from wootz.runtime import registry

Outputs: TypeAlias = str | int | Sequence[str | int] | Mapping[str, Callable[..., Any]]


class CustomOperator:
    """See `wz.torch.function`. `is_theirs` tells the other library's arrays."""

    def __init__(
        self,
        kernel: Kernel,
        outputs: Outputs,
        launch: Mapping[str, Any],
        is_theirs: Callable[[Any], bool],
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"a `wz.kernel` is needed here, not {kernel!r}")
        if unknown := set(launch).difference(LAUNCH_KEYWORDS):
            raise TypeError(f"`{min(unknown)}` is none of {', '.join(LAUNCH_KEYWORDS)}")
        self.kernel, self.launch, self.is_theirs = kernel, launch, is_theirs
        self.signature = inspect.signature(kernel)
        names = list(self.signature.parameters)
        self.makers = dict(outputs) if isinstance(outputs, Mapping) else {}
        self.outputs: list[str] = []
        for output in [outputs] if isinstance(outputs, str | int) else outputs:
            if output not in (*names, *range(-len(names), len(names))):
                raise ValueError(f"the kernel `{kernel.__name__}` has no parameter {output!r}")
            self.outputs.append(names[output] if isinstance(output, int) else output)
        if not self.outputs:
            raise ValueError("`outputs` must name at least one parameter")
        taken = [p for p in self.signature.parameters.values() if p.name not in self.makers]
        self.inputs = self.signature.replace(parameters=taken)


class Application:
    """One call. `theirs` has the other library's arrays among the arguments, and its methods take
    those again, as Wootz's.
    """

    def __init__(self, operation: CustomOperator, arguments: Any, keywords: dict[str, Any]) -> None:
        given = {name: keywords.pop(name) for name in LAUNCH_KEYWORDS if name in keywords}
        bound = operation.inputs.bind(*arguments, **keywords)
        bound.apply_defaults()

        def evaluated(setting: Any) -> Any:
            return setting(*bound.args, **bound.kwargs) if callable(setting) else setting

        self._operation = operation
        self._launch = {name: evaluated(v) for name, v in {**operation.launch, **given}.items()}
        self._made = {name: evaluated(make) for name, make in operation.makers.items()}
        values = {**bound.arguments, **self._made}
        self.theirs = {name: value for name, value in values.items() if operation.is_theirs(value)}
        self._others = {name: value for name, value in values.items() if name not in self.theirs}
        for name, value in self._others.items():
            if name not in self._made and (_holds_array(value) or name in operation.outputs):
                raise TypeError(
                    f"`{name}` must be one array of the library that takes the gradient; "
                    "those of others, and arrays inside tuples, could change unseen"
                )
        if not self.theirs:
            raise TypeError("at least one argument must be an array")

    def forward(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs."""
        values = self._values(arrays)
        self._run(self._operation.kernel, values)
        return self._at_home(arrays, [values[name] for name in self._operation.outputs])

    def backward(
        self, arrays: Sequence[Array], cotangents: Sequence[Array | None], wanted: Collection[int]
    ) -> list[Array | None]:
        """The gradient by each of the `arrays` whose position is `wanted`."""
        values, names = self._values(arrays), list(self.theirs)
        shadows: dict[str, Array] = {names[k]: zeros_like(values[names[k]]) for k in wanted}
        for name, cotangent in zip(self._operation.outputs, cotangents, strict=True):
            if cotangent is not None and _is_inexact(values[name]):
                shadows[name] = asarray(cotangent, device=values[name].device, copy=True)
        self._run(self._operation.kernel.vjp, values, shadows)
        found = dict(
            zip(wanted, self._at_home(arrays, [shadows[names[k]] for k in wanted]), strict=True)
        )
        return [found.get(k) for k in range(len(names))]

    def tangents(self, arrays: Sequence[Array], tangents: Sequence[Array | None]) -> list[Array]:
        """The outputs' tangents."""
        values, outputs = self._values(arrays), self._operation.outputs
        shadows: dict[str, Array] = {name: zeros_like(values[name]) for name in outputs}
        for name, tangent in zip(self.theirs, tangents, strict=True):
            if tangent is not None:
                shadows[name] = asarray(tangent, device=values[name].device, copy=True)
        self._run(self._operation.kernel.jvp, values, shadows)
        return self._at_home(arrays, [shadows[name] for name in outputs])

    def _values(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """The kernel's arguments. Outputs are new arrays, and the others cannot be written."""
        device, outputs = self._launch.get("device"), self._operation.outputs
        values = dict(self._others)
        for name, array in zip(self.theirs, arrays, strict=True):
            moved = asarray(
                array, device=device and registry.device(device), copy=name in outputs or None
            )
            values[name] = moved if name in outputs else _read_only(moved)
        placed = [values[name] for name in self.theirs]
        model = next(filter(_is_inexact, placed), placed[0])
        for name in self._made.keys() - self.theirs.keys():
            values[name] = zeros(self._made[name], model.dtype, device=model.device)
        return values

    def _run(
        self,
        launch: Callable[..., None],
        values: dict[str, Any],
        shadows: Mapping[str, Array] | None = None,
    ) -> None:
        settings = dict(self._launch)
        if "groups" not in settings:
            settings.setdefault("grid", values[self._operation.outputs[0]].shape)
        duals = {n: Dual(values[n], s) for n, s in (shadows or {}).items() if _is_inexact(s)}
        bound = inspect.BoundArguments(self._operation.signature, values | duals)
        launch(*bound.args, **bound.kwargs, **settings)

    def _at_home(self, arrays: Sequence[Array], results: list[Array]) -> list[Array]:
        return [result.to_device(arrays[0].device) for result in results]


def _is_inexact(array: Array) -> bool:
    return array.dtype.kind in "fc"


def _holds_array(value: Any) -> bool:
    parts = list(value.items()) if isinstance(value, dict) else members(value)
    return is_array(value) or any(_holds_array(part) for _, part in parts or ())


def _read_only(array: Array) -> Array:
    return Array(array._buffer, array._offset, array.dtype, array.shape, array.strides, False)
