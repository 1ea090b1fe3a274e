"""All that a kernel keeps between launches."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

from wootz.compiler.targets import Cuda, Metal
from wootz.frontend.captures import is_ours, same_value
from wootz.frontend.context import LaunchMismatch
from wootz.frontend.signature import ArgumentType, CompoundType, StaticType
from wootz.launch import inspection, log, renaming
from wootz.launch.arguments import find_arrays
from wootz.launch.call import Call, finish
from wootz.launch.derivatives.capacity import TapeCapacity
from wootz.launch.dispatch.plans import Plans
from wootz.launch.grid import Grid, read_grid, read_group_size
from wootz.launch.parameters import LAUNCH_KEYWORDS, Parameters
from wootz.launch.specialise import Options, Specialisation, target_of
from wootz.launch.staging import Staging, choose_device
from wootz.runtime.base import Device
from wootz.runtime.view import Strided

MAX_SIGNATURES = 256
MAX_VERSIONS = 64
"""Of one signature, which differ in what they captured."""


class _Version(NamedTuple):
    """A specialisation, and the compile-time arguments that its guards speak of."""

    statics: tuple[Any, ...]
    specialisation: Specialisation


class Preview(NamedTuple):
    """The arrays that a launch may write, and whether it may print. Any thread may `compile` it."""

    written: list[Strided]
    prints: bool
    compile: Callable[[], object]


class Launcher:
    keywords: ClassVar[tuple[str, ...]] = LAUNCH_KEYWORDS
    specialisation_class: ClassVar[type[Specialisation]] = Specialisation

    def __init__(
        self, function: FunctionType, options: Options, group_size: tuple[int, ...] | None
    ) -> None:
        self._function = function
        self._options = options
        self._group_size = group_size
        self._parameters = Parameters(function, self.keywords)
        self._compiled: OrderedDict[Any, list[_Version]] = OrderedDict()
        self._capacity = TapeCapacity()
        self.plans = Plans(self.launch)

    def _grid(self, keywords: dict[str, Any]) -> Grid:
        size = keywords.get("group_size")
        return read_grid(
            keywords.get("grid"), keywords.get("groups"), self._group_size if size is None else size
        )

    def launch(self, /, *arguments: Any, **keywords: Any) -> Any:
        bound, positional = self._parameters.bind(arguments, keywords)
        grid, arrays = self._grid(keywords), find_arrays(bound)
        device = choose_device(keywords.get("device"), arrays.values())
        if device.name == "python" and not is_ours(self._function.__module__):
            from wootz.launch import cpython

            return cpython.launch(
                self._function,
                bound,
                positional,
                grid,
                arrays,
                device,
                boundscheck=self._options.boundscheck,
            )
        staging = Staging(device, arrays)
        call = Call(bound, positional, grid, staging.views, on_cuda=device.is_cuda)
        if 0 in grid.threads:
            return None
        specialisation = call.fitting(self._specialisation(device, call))
        call.validate(specialisation, arrays)
        written = [call.arrays[position] for position in specialisation.written]
        staging.validate(written)
        overlapping = isinstance(specialisation.target, Metal) and call.has_overlap(
            specialisation, staging.views
        )

        def run(capacity: int = 0) -> None:
            call.add_hidden(device, specialisation.requirements, capacity)
            variant = specialisation.variant(device, call.numbers, overlapping=overlapping)
            if not staging.moved and (arrays or keywords.get("device")):
                parts = call, arrays, device, specialisation, variant
                self.plans.add(len(arguments), keywords, *parts)
            call.run(device, specialisation, variant)

        if not (grows := specialisation.requirements.grows):
            run()
        try:
            if grows:
                changed = (staging.views[key] for key in written)
                self._capacity.launch(device, call.count_threads(), changed, run)
        finally:
            if arrays:
                finish(device, arrays, staging, written)

    def preview(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Preview:
        """Translate the kernel for a launch whose arrays are on its device."""
        bound, positional = self._parameters.bind(arguments, keywords)
        arrays = find_arrays(bound)
        views = {key: array.view for key, array in arrays.items()}
        device, grid = keywords["device"], self._grid(keywords)
        call = Call(bound, positional, grid, views, on_cuda=device.is_cuda)
        found = call.fitting(self._specialisation(device, call))
        call.validate(found, arrays)
        overlapping = isinstance(found.target, Metal) and call.has_overlap(found, views)
        hidden = [0] * (len(found.translation.function.parameters) - len(call.numbers))
        return Preview(
            [views[call.arrays[position]] for position in found.written],
            found.prints,
            lambda: found.variant(device, [*call.numbers, *hidden], overlapping=overlapping),
        )

    def _specialisation(self, device: Device, call: Call) -> Specialisation:
        found: list[Any] = []
        outlines = [(name, _outline(type, found)) for name, type in call.signature.arguments]
        key, statics = (id(device), *outlines, call.signature._replace(arguments=())), tuple(found)
        versions = self._compiled.get(key, [])
        for version in versions:
            if same_value(version.statics, statics) and version.specialisation.is_current():
                return version.specialisation
        for version in versions:
            guards = renaming.renamed(
                version.specialisation.translation.guards,
                old=(self._function, version.statics),
                new=(self._function, statics),
            )
            if guards is not None:
                fresh = version.specialisation.guarded_by(guards)
                versions = [other for other in versions if other is not version]
                break
        else:
            start = time.perf_counter()
            fresh = self.specialisation_class(
                self._function, call.signature, self._options, target_of(device)
            )
            why = functools.partial(self._reason, device, call)
            log.report("translate", fresh.name, device, start, why)
        self._compiled[key] = [_Version(statics, fresh), *versions[: MAX_VERSIONS - 1]]
        if len(self._compiled) > MAX_SIGNATURES:
            self._compiled.popitem(last=False)
        return fresh

    def _reason(self, device: Device, call: Call) -> str:
        earlier = [
            (known.signature, known.translation.guards)
            for key, versions in reversed(self._compiled.copy().items())
            for _, known in versions
            if key[0] == id(device)
        ]
        return log.reason(self._function, call.signature, earlier)

    def inspect(
        self, form: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> str | bytes:
        if keywords.get("grid") is None and keywords.get("groups") is None:
            return self._inspect_one_group(form, arguments, keywords)
        bound, positional = self._parameters.bind(arguments, keywords)
        arrays = find_arrays(bound)
        own = [array.view._buffer.device for array in arrays.values()]
        target = inspection.target_for(form, keywords.get("device") or next(iter(own), None))
        views = {key: array.view for key, array in arrays.items()}
        call = Call(
            bound, positional, self._grid(keywords), views, on_cuda=isinstance(target, Cuda)
        )
        specialisation = call.fitting(
            Specialisation(self._function, call.signature, self._options, target)
        )
        if isinstance(target, Metal):
            target = dataclasses.replace(
                target, overlapping=call.has_overlap(specialisation, views)
            )
        return inspection.code(form, specialisation, call.numbers, target)

    def _inspect_one_group(
        self, form: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> str | bytes:
        """The code for one group, with as many axes as the kernel asks for."""
        size = read_group_size(keywords.get("group_size") or self._group_size)
        mismatches = []
        for rank in range(len(size or (1,)), 4):
            try:
                return self.inspect(form, arguments, keywords | {"groups": (1,) * rank})
            except LaunchMismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0]


def _outline(type: ArgumentType, statics: list[Any]) -> Any:
    """`type` as part of a key. Its compile-time values are outlined, and added to `statics`."""
    if isinstance(type, StaticType):
        statics.append(type.value)
        return StaticType, renaming.outline(type.value)
    if isinstance(type, CompoundType):
        return type.cls, *((key, _outline(member, statics)) for key, member in type.members)
    return type
