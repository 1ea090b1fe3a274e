"""`inspect`: the code for any target on any machine, and the IR after any pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from wootz.compiler import driver, manager, pipeline
from wootz.compiler.concurrency import compiling
from wootz.compiler.targets import Cuda, Target
from wootz.errors import DeviceError
from wootz.ir.core import Function
from wootz.ir.printer import function_text
from wootz.launch.arguments import ArrayArgument
from wootz.launch.specialise import Specialisation, target_of, targets_by_kind
from wootz.runtime import registry
from wootz.runtime.base import Device, Pointer


class Query(NamedTuple):
    """The `form` and the `arch` choose the target. With `after`, the IR is shown in any case."""

    form: str = "ir"
    after: str | None = None
    arch: str | None = None

    def target(self, device: Device | str | None, arrays: Iterable[ArrayArgument] = ()) -> Target:
        """The device's own, or the arrays', if that has the form; else the oldest that has."""
        own = (array.view._buffer.device for array in arrays)
        stand_ins = targets_by_kind()
        targets = [_target_of(device or next(own, "cpu"), stand_ins), *stand_ins.values()]
        require_form(self.form, targets[1:])
        if self.arch is not None:
            targets = [Cuda.named(self.arch)]
            require_form(self.form, targets, f"with `arch={self.arch!r}`, ")
        return next(target for target in targets if self.form in ("ir", *target.forms))


class Example(NamedTuple):
    """A launch that is not made: its function, translated afresh, and its first `numbers`."""

    specialisation: Specialisation
    numbers: Sequence[float | Pointer]
    overlapping: bool = False


def require_form(form: str, targets: Iterable[Target], condition: str = "") -> None:
    forms = list(dict.fromkeys(["ir", *(own for target in targets for own in target.forms)]))
    _require_among(forms, form, f"{condition}`target`")


def show(query: Query, translate: Callable[[], Example]) -> str | bytes:
    if query.after is not None:
        _require_among(pipeline.STAGES, query.after, "`after`")
    texts: list[str] = []

    def observe(name: str, functions: list[Function]) -> None:
        if name == query.after:
            texts.append(function_text(*functions))

    with manager.observing(observe):
        specialisation, numbers, overlapping = translate()
        geometry, fastmath = specialisation.translation.geometry, specialisation.options.fastmath
        hidden = [0] * (len(specialisation.translation.function.parameters) - len(numbers))
        target = specialisation.target.with_overlap(overlapping)
        with compiling():
            function = specialisation.specialised([*numbers, *hidden]).function
            if query.after is None and query.form == "ir":
                return function_text(function)
            if query.after is None or pipeline.PASSES.get(query.after) in pipeline.LOWERING:
                code, _ = driver.lower(function, geometry, target, fastmath=fastmath)
            # Any other kernel that was compiled along the way was seen before this one.
            return target.emit(query.form, code) if query.after is None else texts[-1]


def _require_among(names: Sequence[str], name: str, what: str) -> None:
    if name not in names:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, names))}, not {name!r}")


def _target_of(device: Device | str, stand_ins: dict[str, Target]) -> Target:
    with contextlib.suppress(DeviceError):
        return (
            stand_ins["cpu"]
            if device == "cpu"
            else target_of(registry.device(device), multiplies=True)
        )
    if (kind := str(device).partition(":")[0]) not in stand_ins:
        raise DeviceError(f"there is no device {device!r}")
    return stand_ins[kind]
