"""Launches a kernel's `vjp`, `backward` and `jvp`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from wootz.compiler import driver
from wootz.compiler.targets import Target
from wootz.dtypes import int32
from wootz.frontend.kernel import Translation
from wootz.frontend.signature import SMALL, ArgumentType, CallSignature, CompoundType
from wootz.ir.core import Function, Role
from wootz.ir.types import dtype_of, shape_of
from wootz.language.derivatives import Dual
from wootz.launch.arguments import ArrayArgument, array_type, find_arrays
from wootz.launch.call import Call, Invocation, finish
from wootz.launch.derivatives import duals, shadows
from wootz.launch.derivatives.capacity import FULL_TAPE
from wootz.launch.derivatives.shadows import LaunchShadows, Pair
from wootz.launch.derivatives.tangents import differentiable
from wootz.launch.dispatch.steps import KEEP_WORDS, PHASES, SAME_WORDS
from wootz.launch.dispatch.writer import NoPlan, Placed, Writer
from wootz.launch.inspection import Example, Query
from wootz.launch.launcher import Launcher
from wootz.launch.parameters import Bound
from wootz.launch.specialise import Options, Specialisation, Variant
from wootz.launch.staging import Staging, choose_device
from wootz.native.status import Site
from wootz.passes.derivatives import launches
from wootz.passes.derivatives.gathers import Reach, widened
from wootz.passes.derivatives.launches import Request, TapeRequest
from wootz.passes.derivatives.memory import arrays_read, element_of
from wootz.passes.derivatives.stencils import MAX_SHIFT
from wootz.properties import cached_property
from wootz.runtime.base import Device, Pointer
from wootz.runtime.view import Strided, download, overlap


class ReadsAndWrites(NamedTuple):
    """The arrays that a kernel's launch may write, and those that its `backward` reads. Each is the
    object that was given, or a dual's primal.
    """

    written: list[Any]
    read: list[Any]


class _Derivative(Specialisation):
    """One derivative of a kernel, for one signature on one device."""

    def __init__(
        self,
        kernel: FunctionType,
        signature: CallSignature,
        options: Options,
        target: Target,
        request: Request,
    ) -> None:
        self.request = request
        super().__init__(kernel, signature, options, target)
        self.name += f".{request.name}"

    def translate(self, signature: CallSignature) -> Translation:
        kernel = self.interpret(signature)
        differentiable(kernel, self.request.overlaps)
        sites = [*kernel.sites, Site(kernel.span, (), _tape_overflow), FULL_TAPE]
        translation = kernel._replace(function=self.transformed(kernel), sites=sites)
        self.requirements = driver.prepare(translation, self.target, self.overlaps)
        return translation

    def transformed(self, kernel: Translation) -> Function:
        site = len(kernel.sites)
        self.derived = launches.differentiate(kernel.function, kernel.geometry, self.request, site)
        self.overlaps = self.derived.overlaps
        return self.derived.function

    @cached_property
    def is_measured(self) -> bool:
        """Whether the whole kernel must run first, to find the lengths of the tapes."""
        return any(tape.entries is None for tape in self.derived.tapes)

    @cached_property
    def read(self) -> set[int]:
        """The positions of the arrays that it may read."""
        return arrays_read((self.counting if self.is_measured else self).translation.function)

    @cached_property
    def scratch(self) -> set[int]:
        """Those of the arrays that it would write and must not, so that it needs copies."""
        if self.request.runs_kernel:
            return set()
        return self.derived.written & (self.counting if self.is_measured else self).written.keys()

    @cached_property
    def counting(self) -> _Counting:
        return _Counting(self.kernel, self.signature, self.options, self.target, self.request)


class _Counting(_Derivative):
    def transformed(self, kernel: Translation) -> Function:
        site = len(kernel.sites)
        function, self.needs = launches.counting(
            kernel.function, kernel.geometry, self.request, site
        )
        self.overlaps = tuple(self.needs.overlaps)
        return function


def _tape_overflow(_: Any) -> Exception:
    return RuntimeError(
        "a loop ran longer than when it was measured, so its steps could not all be recorded; "
        "its length must not depend on the order in which threads run"
    )


class DerivativeLauncher(Launcher[_Derivative]):
    """For the kernel's method of that `name`."""

    specialisation_class = _Derivative

    def __init__(self, *parts: Any, name: str) -> None:
        super().__init__(*parts)
        self._backward, self._runs_kernel = name != "jvp", name != "backward"

    def _request(self, call: Call, pairs: Mapping[int, Pair]) -> Request:
        given = {position: pair.shadow for position, pair in pairs.items() if pair.shadow}
        arrays = {position: pair.primal for position, pair in pairs.items() if pair.primal}
        crowded = tuple(itertools.chain(*shadows.clusters(given)))
        overlaps = shadows.clusters(arrays)
        has_room = math.prod(size + MAX_SHIFT for size in call.grid.threads) < SMALL
        return Request(
            self._backward, tuple(sorted(given)), overlaps, crowded, self._runs_kernel, has_room
        )

    def _bind_duals(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Invocation, dict[str, Dual], list[Bound]]:
        """The call on the primals; its duals, by name; and its arguments as they were given."""
        given: dict[str, Dual] = {}
        whole, positional = self._parameters.bind(arguments, keywords)
        bound = [
            b if b.is_const else b._replace(value=duals.separated(b.name, b.value, given))
            for b in whole
        ]
        if not given:
            raise TypeError("a kernel's derivative needs at least one argument that is a `wz.Dual`")
        extra = [Bound(f"{name}.shadow", dual.shadow, None, False) for name, dual in given.items()]
        arrays = find_arrays([*bound, *extra], keywords.get("device"))
        return Invocation(bound, positional, self._grid(keywords), arrays), given, whole

    def _example(
        self, query: Query, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Example:
        invocation, given, _ = self._bind_duals(arguments, keywords)
        target = query.target(keywords.get("device"), invocation.arrays.values())
        views, _ = _plain({key: array.view for key, array in invocation.arrays.items()}, given)
        call = Call(invocation, views, wants_alignment=target.has_wide_accesses)
        request = self._request(call, duals.pairs_of(call, given, views))
        found = _Derivative(self._function, call.signature, self._options, target, request)
        tapes = [word for tape in found.derived.tapes for word in (0, tape.entries or 0)]
        last = [*tapes, *_widen(call, found.derived.reaches)]
        pointers = len(found.translation.function.parameters) - len(call.numbers) - len(last)
        numbers = [*call.numbers, *[0] * pointers, *last]
        return Example(found, numbers, _may_alias(target, views.values()))

    def footprint(self, /, *arguments: Any, **keywords: Any) -> ReadsAndWrites:
        """Takes a launch's arguments, and makes none. A dual's shadow may be its own primal."""
        invocation, given, _ = self._bind_duals(arguments, keywords)
        arrays = invocation.arrays
        device = choose_device(keywords.get("device"), arrays.values())
        views, _ = _plain(Staging(device, arrays).views, given)
        call = Call(invocation, views, wants_alignment=device.wants_alignment)
        request = self._request(call, duals.pairs_of(call, given, views))
        if 0 in invocation.grid.threads:
            return ReadsAndWrites([], [])
        compiled = self._specialisation(device, call.signature, request)
        return ReadsAndWrites(
            *(
                [arrays[key].given for position, key in call.arrays.items() if position in chosen]
                for chosen in (compiled.derived.written, compiled.read)
            )
        )

    def launch(self, /, *arguments: Any, **keywords: Any) -> None:
        invocation, given, whole = self._bind_duals(arguments, keywords)
        device = choose_device(keywords.get("device"), invocation.arrays.values())
        with invocation.on_their_streams(device):
            self._launch(invocation, given, whole, device, len(arguments), keywords)

    def _launch(
        self,
        invocation: Invocation,
        given: dict[str, Dual],
        whole: list[Bound],
        device: Device,
        count: int,
        keywords: Any,
    ) -> None:
        grid, arrays = invocation.grid, invocation.arrays
        staging = Staging(device, arrays, in_place=True)
        views, repeating = _plain(staging.views, given)
        call = Call(invocation, views, wants_alignment=device.wants_alignment)
        pairs = duals.pairs_of(call, given, views)
        if 0 in grid.threads:
            return
        compiled = self._specialisation(device, call.signature, self._request(call, pairs))
        run = _Run(device, call, compiled, pairs)
        written = [call.arrays[position] for position in run.written & pairs.keys()]
        changed = {run.pairs[position].name for position in run.changed_shadows}
        changing = [*written, *(id(given[name].shadow) for name in changed & given.keys())]
        _require_writable([arrays[key] for key in changing])
        run.validate()
        staging.validate(changing)
        try:
            if compiled.derived.requirements.grows:
                attempt = functools.partial(_Run, device, call, compiled, pairs)
                before = (views[key] for key in changing)
                self._capacity.launch(
                    device,
                    call.count_threads(),
                    before,
                    lambda capacity: attempt(capacity).launch(),
                )
            elif (variant := run.launch()) and not (staging.moved or repeating):
                call.bound = whole
                writer = functools.partial(_Writer, run, given)
                self.plans.add(count, keywords, call, arrays, device, compiled, variant, writer)
        finally:
            finish(device, arrays, staging, changing)


def _plain(
    staged: Mapping[int, Strided], given: Mapping[str, Dual]
) -> tuple[dict[int, Strided], list[int]]:
    """The arrays as a derivative takes them, and the keys of those that had to be copied."""
    views = {key: shadows.plain(view) for key, view in staged.items()}
    primals = views.keys() & {id(dual.primal) for dual in given.values()}
    repeating = [key for key in primals if shadows.repeats_elements(views[key])]
    for key in repeating:
        views[key] = shadows.copy_of(views[key])  # Each index has a gradient of its own.
    return views, repeating


def _widen(call: Call, reaches: Sequence[Reach] | None) -> list[int]:
    """Give a gather its threads. Gives the parameters for the first of the two phases, if any."""
    threads = call.grid.threads
    call.numbers[: len(threads)] = widened(threads, reaches or (), call.numbers)
    return [] if reaches is None else [True, *threads]


def _may_alias(target: Target, views: Iterable[Strided]) -> bool:
    pairs = itertools.combinations(views, 2)
    return target.assumes_no_aliasing and any(itertools.starmap(overlap, pairs))


def _require_writable(arrays: list[ArrayArgument]) -> None:
    for array in arrays:
        if not array.view._writable:
            raise ValueError(f"the array `{array.name}` is read-only")
        if shadows.repeats_elements(array.view):
            raise ValueError(f"`{array.name}` is written, but its elements overlap; pass a copy")


class _Run:
    """One launch of a derivative."""

    def __init__(
        self,
        device: Device,
        call: Call,
        compiled: _Derivative,
        pairs: Mapping[int, Pair],
        capacity: int = 0,
    ) -> None:
        self.device, self.call, self.compiled, self.capacity = device, call, compiled, capacity
        self.derived = compiled.derived
        self.written = self.derived.written if compiled.request.runs_kernel else set()
        hidden = call.add_hidden(device, self.derived.requirements, capacity)
        self.pairs = {**pairs, **{k: Pair("", view, None) for k, view in hidden.items()}}
        self.own = list(call.numbers)
        function = self.derived.function
        self.pointers = dict(zip(self.derived.shadowed, function.having(Role.SHADOW), strict=True))
        changed = {function.parameters[position] for position in compiled.written}
        self.changed_shadows = [k for k, pointer in self.pointers.items() if pointer in changed]

    def validate(self) -> None:
        geometry = self.compiled.translation.geometry
        if geometry.cooperative:
            self.call.grid.require_whole_groups(geometry.group_shape)
        shadows.validate(self.pairs, self.derived.written)

    def launch(self) -> Variant | None:
        """Gives the code that it ran, if that needed no memory but the caller's."""
        copied = self.copy_scratch()
        tapes = [*itertools.chain(*map(self.new_tape, self.derived.tapes, self.tape_entries()))]
        found = self.shadows()
        views = [found.views[position] for position in self.derived.shadowed]
        self.call.numbers = list(self.own)
        phase = _widen(self.call, self.derived.reaches)
        variant = self.run(self.compiled, views, [*tapes, *phase])
        if phase:
            self.call.numbers[-len(phase)] = False
            self.call.run(self.device, self.compiled, variant)
        found.hand_back(self.changed_shadows)
        is_plain = len(self.own) == self.derived.requirements.given
        return variant if is_plain and found.are_the_callers and not (tapes or copied) else None

    def copy_scratch(self) -> bool:
        """Put copies in the places of the arrays that must stay as they are. Gives whether any."""
        scratch = self.compiled.scratch & self.call.arrays.keys()
        joined = {k: cluster for cluster in self.compiled.request.overlaps for k in cluster}
        for cluster in {joined.get(position, (position,)) for position in scratch}:
            views = [self.call.views[self.call.arrays[position]] for position in cluster]
            for position, copy in zip(cluster, shadows.copies_of(views), strict=True):
                self.own[position] = self.call.numbers[position] = copy._pointer
                self.pairs[position] = self.pairs[position]._replace(primal=copy)
        return bool(scratch)

    def new_tape(self, tape: TapeRequest, entries: int) -> tuple[Pointer, int]:
        owners = self.call.count_threads()
        if tape.by_group:
            owners = self.call.count_groups(self.derived.requirements.geometry)
        shape = entries, owners, *shape_of(tape.type)
        return shadows.packed(self.device, dtype_of(tape.type), shape)._pointer, entries

    def shadows(self) -> LaunchShadows:
        request, written = self.compiled.request, self.derived.written
        found = LaunchShadows(self.device, self.pairs, backward=request.backward)
        overlaps = self.derived.requirements.overlaps
        joined = {k: c for c in overlaps if not written.isdisjoint(c) for k in c}
        for position, pointer in self.pointers.items():
            if position not in found.views:
                keys = joined.get(position, (position,))
                found.provide(keys, element_of(pointer), written=not written.isdisjoint(keys))
        return found

    def tape_entries(self) -> list[int]:
        """What each tape needs for a thread. Where only a run can tell, one is made and undone."""
        tapes = self.derived.tapes
        if not self.compiled.is_measured:
            return [tape.entries or 0 for tape in tapes]
        written = [view for k in self.derived.written if (view := self.pairs[k].primal)]
        before = list(map(shadows.copy_of, written))
        counts = shadows.packed(self.device, int32, (self.derived.counters,))
        self.device.upload(counts._pointer, np.zeros(counts._shape, np.int32).view(np.uint8))
        self.call.add_hidden(self.device, self.compiled.counting.needs, self.capacity)
        self.run(self.compiled.counting, [counts], [])
        self.device.synchronize()
        for view, copy in zip(written, before, strict=True):
            shadows.transfer(view, copy)
        most = download(counts)
        return [int(most[tape.counter]) if tape.entries is None else tape.entries for tape in tapes]

    def run(self, code: Specialisation, views: list[Strided], words: list[Any]) -> Variant:
        self.call.numbers += [*(view._pointer for view in views), *words]
        everything = [*views, *(pair.primal for pair in self.pairs.values() if pair.primal)]
        overlapping = _may_alias(code.target, everything)
        variant = code.variant(self.device, self.call.numbers, overlapping=overlapping)
        self.call.run(self.device, code, variant)
        return variant


class _Writer(Writer):
    """Plans for launches in which each shadow lies as its array does, apart from all others."""

    def __init__(self, run: _Run, given: Mapping[str, Dual], *rest: Any) -> None:
        super().__init__(*rest)
        self.run, self.given = run, given
        self.shadows: dict[int, int] = {}

    def most_words(self, call: Call) -> int:
        return 2 * len(self.run.own) + 1

    def written_arrays(self, call: Call) -> set[int]:
        changed = (self.given[self.run.pairs[k].name].shadow for k in self.run.changed_shadows)
        return {*(call.arrays[k] for k in self.run.written), *map(id, changed)}

    def argument(self, number: int, value: Any, type: ArgumentType) -> None:
        if isinstance(value, Dual):
            if isinstance(type, CompoundType) or id(value.shadow) in self.shadows:
                raise NoPlan
            self.of_type(number, value)
            self.shadows[id(value.shadow)] = self.attribute(number, "shadow")
            number, value = self.attribute(number, "primal"), value.primal
        super().argument(number, value, type)

    def derivatives(self, call: Call) -> None:
        run, needed = self.run, self.run.derived.shadowed
        if any(not run.derived.written.isdisjoint(c) for c in run.compiled.request.overlaps):
            raise NoPlan
        placed = [self.placed(call, position) for position in call.arrays]
        unused = [position for position in run.compiled.request.duals if position not in needed]
        for pointer, position in enumerate([*needed, *unused], len(run.own)):
            name, primal, shadow = run.pairs[position]
            assert shadow
            given = self.given[name].shadow
            type = array_type(shadow, wants_alignment=self.device.wants_alignment)
            if primal and array_type(primal, wants_alignment=False).unit_stride != type.unit_stride:
                raise NoPlan
            self.array(self.shadows[id(given)], given, type)
            self.step(SAME_WORDS, position + 1, pointer + 1, 2 * type.ndim - type.unit_stride)
            self.step(KEEP_WORDS, pointer + 1)
            placed.append(Placed(pointer, position + 1, shadow, is_written=True))
        self.apart(placed)
        self.step(KEEP_WORDS, len(run.own) + len(needed))
        if (reaches := run.derived.reaches) is not None:
            rank = len(call.grid.threads)
            self.step(PHASES, rank, len(reaches), MAX_SHIFT, *itertools.chain(*reaches))
