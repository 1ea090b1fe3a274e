"""One launch, the general way. Launches like it then take the way in `dispatch/`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar, cast

from wootz.errors import Span
from wootz.frontend.signature import SMALL, CallSignature, StaticType
from wootz.integers import cdiv
from wootz.ir.core import Geometry
from wootz.launch.arguments import ArrayArgument, Flattener
from wootz.launch.derivatives.shadows import clusters, packed, repeats_elements, zeros_like
from wootz.launch.grid import Grid
from wootz.launch.parameters import Bound
from wootz.launch.specialise import Specialisation, Variant
from wootz.launch.staging import Staging, share_elements
from wootz.passes.derivatives.memory import element_of
from wootz.passes.derivatives.requirements import LaunchRequirements
from wootz.runtime import dlpack
from wootz.runtime.base import Device, Launch
from wootz.runtime.view import Strided, overlap

S = TypeVar("S", bound=Specialisation)


class Invocation(NamedTuple):
    """The arguments as the caller gave them, before any array has moved."""

    bound: list[Bound]
    positional: int
    grid: Grid
    arrays: dict[int, ArrayArgument]

    def staged(self, device: Device) -> tuple[Staging, Call]:
        """With its arrays on `device`."""
        staging = Staging(device, self.arrays, in_place=True)
        return staging, Call(self, staging.views, wants_alignment=device.wants_alignment)

    def on_their_streams(self, device: Device) -> AbstractContextManager[None]:
        return dlpack.on_their_streams(device, (array.given for array in self.arrays.values()))

    def in_place(self, *, wants_alignment: bool) -> Call:
        return Call(
            self,
            {key: array.view for key, array in self.arrays.items()},
            wants_alignment=wants_alignment,
        )


class Call:
    """The arguments as code sees them: a `signature`, and a number for each parameter."""

    def __init__(
        self, given: Invocation, views: dict[int, Strided], *, wants_alignment: bool
    ) -> None:
        bound, positional, grid, _ = given
        self.bound = bound
        self.grid = grid
        self.views = views
        flattener = Flattener(grid.threads, views, wants_alignment=wants_alignment)
        types = tuple(
            (name, StaticType(value) if is_const else flattener.add(name, value))
            for name, value, _, is_const in bound
        )
        small = math.prod(grid.threads) < SMALL
        self.signature = CallSignature(types, positional, len(grid.threads), small, grid.group_size)
        self.numbers = flattener.numbers
        self.arrays = flattener.arrays

    def fitting(self, specialisation: S) -> S:
        """`specialisation`, unless it takes arrays to be apart that are not."""
        views = {position: self.views[key] for position, key in self.arrays.items()}
        pairs = (pair for pair in specialisation.requirements.apart if views.keys() >= set(pair))
        if any(
            repeats_elements(views[a]) if a == b else share_elements(views[a], views[b])
            for a, b in pairs
        ):
            repeating = [(position,) for position, view in views.items() if repeats_elements(view)]
            return specialisation.sharing((*clusters(views), *repeating))
        return specialisation

    def add_hidden(
        self, device: Device, requirements: LaunchRequirements, capacity: int = 0
    ) -> dict[int, Strided]:
        """Pass the arrays that derivatives want. Gives those of zeros, by their positions."""
        del self.numbers[requirements.given :]
        hidden: dict[int, Strided] = {}
        for models in requirements.hidden:
            views = [hidden.get(model) or self.views[self.arrays[model]] for model in models]
            dtype = element_of(requirements.parameters[len(self.numbers)])
            for zeros in zeros_like(device, views, dtype):
                hidden[len(self.numbers)] = zeros
                self.numbers.append(zeros._pointer)
        for pointer, (count, by_group, grows) in requirements.workspaces.items():
            owners = self.count_groups(requirements.geometry) if by_group else self.count_threads()
            size = count * owners * (capacity if grows else 1)
            self.numbers.append(packed(device, element_of(pointer), (size,))._pointer)
        self.numbers += [capacity] * requirements.grows
        return hidden

    def count_threads(self) -> int:
        return math.prod(self.grid.threads)

    def count_groups(self, geometry: Geometry) -> int:
        return self.count_threads() // math.prod(geometry.group_shape)

    def validate(
        self, specialisation: Specialisation, arrays: Mapping[int, ArrayArgument]
    ) -> list[int]:
        """Gives the keys of the arrays that may be written."""
        geometry = specialisation.translation.geometry
        if geometry.cooperative:
            self.grid.require_whole_groups(geometry.group_shape)
        for position, span in specialisation.written.items():
            array = arrays[self.arrays[position]]
            if not array.view._writable:
                raise read_only(array.name, span)
        return [self.arrays[position] for position in specialisation.written]

    def may_alias(self, specialisation: Specialisation) -> bool:
        """Whether a written array overlaps another, on a target whose code must be told so."""
        views = self.views
        return specialisation.target.assumes_no_aliasing and any(
            other != position and overlap(views[self.arrays[position]], views[key])
            for position in specialisation.written
            for other, key in self.arrays.items()
        )

    def run(self, device: Device, specialisation: Specialisation, variant: Variant) -> None:
        info = variant.info
        words = variant.prologue.words(self.numbers)
        words += [each.reciprocal(cast(int, words[each.position])) for each in info.divisors]
        items = math.prod(
            [cdiv(total, size) for total, size in zip(self.numbers, info.item, strict=False)]
        )
        sizes = cdiv(items, info.items_per_group), info.group_size
        first_site = specialisation.first_site if info.reports else 0
        device.launch(Launch(specialisation.name, variant.program, words, first_site, *sizes))


def read_only(name: str, span: Span | None) -> ValueError:
    lines = span.describe("note", "it is written here") if span else []
    return ValueError("\n".join([f"the array `{name}` is read-only", *lines]))


def finish(
    device: Any, arrays: Mapping[int, ArrayArgument], staging: Staging, written: Sequence[int]
) -> None:
    """Let the owners of arrays that are not Wootz's see the results whenever they next look."""
    foreign = [array for array in arrays.values() if not isinstance(array.given, Strided)]
    if device.is_on_foreign_queue() and not staging.moved:
        return
    if any(not device.is_cuda or dlpack.current_stream(array.given) is None for array in foreign):
        try:
            device.synchronize_implicitly()
        finally:
            staging.bring_back(written)
