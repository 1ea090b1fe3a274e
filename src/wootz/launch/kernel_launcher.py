"""Launches a kernel, or shows what a launch would run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from wootz.frontend.captures import Guard
from wootz.ir.analyses.coverage import covers
from wootz.launch.call import Invocation, finish, read_only
from wootz.launch.inspection import Example, Query
from wootz.launch.launcher import Launcher
from wootz.launch.parameters import Bound
from wootz.launch.specialise import Specialisation
from wootz.launch.staging import choose_device
from wootz.passes.derivatives.memory import arrays_read
from wootz.provenance import is_ours
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.runtime.view import Strided


class Preview(NamedTuple):
    """The arrays that a launch may write, and whether it may print. Any thread may `compile` it."""

    written: list[Strided]
    prints: bool
    compile: Callable[[], object]


class Footprint(NamedTuple):
    """The identities of the arrays that a launch may read, and of those that it may write, each
    with the error for one that must not be; and what it reads of the host.

    `filled` takes a launch's keywords and the shapes of its arrays, and gives those of which it
    writes every element.
    """

    bound: list[Bound]
    read: set[int]
    written: dict[int, ValueError]
    guards: tuple[Guard, ...]
    filled: Callable[[Mapping[str, Any], Mapping[int, Sequence[int]]], set[int]]


class KernelLauncher(Launcher[Specialisation]):
    specialisation_class = Specialisation

    def launch(self, /, *arguments: Any, **keywords: Any) -> None:
        given = self._bind(arguments, keywords)
        device = choose_device(keywords.get("device"), given.arrays.values())
        if device.name == "python" and not is_ours(self._function):
            from wootz.launch import cpython

            cpython.launch(self._function, given, device, boundscheck=self._options.boundscheck)
            return
        with given.on_their_streams(device):
            self._launch(given, device, len(arguments), keywords)

    def _launch(self, given: Invocation, device: Device, count: int, keywords: Any) -> None:
        arrays, (staging, call) = given.arrays, given.staged(device)
        if 0 in given.grid.threads:
            return
        specialisation = call.fitting(self._specialisation(device, call.signature))
        written = call.validate(specialisation, arrays)
        staging.validate(written)
        overlapping = call.may_alias(specialisation)

        def run(capacity: int = 0) -> None:
            call.add_hidden(device, specialisation.requirements, capacity)
            variant = specialisation.variant(device, call.numbers, overlapping=overlapping)
            if not staging.moved and (arrays or keywords.get("device")):
                parts = call, arrays, device, specialisation, variant
                self.plans.add(count, keywords, *parts)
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
        given, device = self._bind(arguments, keywords), keywords["device"]
        call = given.in_place(wants_alignment=device.wants_alignment)
        found = call.fitting(self._specialisation(device, call.signature))
        written, overlapping = call.validate(found, given.arrays), call.may_alias(found)
        hidden = [0] * (len(found.translation.function.parameters) - len(call.numbers))
        return Preview(
            [call.views[key] for key in written],
            found.prints,
            lambda: found.variant(device, [*call.numbers, *hidden], overlapping=overlapping),
        )

    def footprint(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Footprint:
        """Takes arrays on the CPU, of which only the types matter."""
        given = self._bind(arguments, keywords)
        call = given.in_place(wants_alignment=False)
        found = self._specialisation(registry.device("cpu"), call.signature)
        function = found.translation.function
        read, reaches = arrays_read(function) & call.arrays.keys(), covers(function)
        written = {
            (key := call.arrays[position]): read_only(given.arrays[key].name, span)
            for position, span in found.written.items()
        }
        keys = {call.arrays[position] for position in read}

        def filled(launch: Mapping[str, Any], shapes: Mapping[int, Sequence[int]]) -> set[int]:
            threads, parameters = self._grid(launch).threads, function.parameters
            known = dict(zip(parameters, threads, strict=False))
            for position, key in call.arrays.items():
                known.update(zip(parameters[position + 1 :], shapes[key], strict=False))
            return {
                key
                for position, key in call.arrays.items()
                if (own := reaches.get(parameters[position])) is not None
                and all(threads)
                and all(reach.suffices(known) for reach in own)
            }

        return Footprint(given.bound, keys, written, found.translation.guards, filled)

    def _example(
        self, query: Query, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Example:
        given = self._bind(arguments, keywords)
        target = query.target(keywords.get("device"), given.arrays.values())
        call = given.in_place(wants_alignment=target.has_wide_accesses)
        found = call.fitting(Specialisation(self._function, call.signature, self._options, target))
        return Example(found, call.numbers, call.may_alias(found))
