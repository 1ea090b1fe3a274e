"""The way that a call takes to its code, for kernels, their derivatives and host functions."""

from __future__ import annotations

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any, ClassVar, Generic, TypeVar

from wootz.frontend.captures import Guard
from wootz.frontend.context import LaunchMismatch
from wootz.frontend.signature import ArgumentType, CallSignature, CompoundType, StaticType
from wootz.language.tracing import open_tracer, tracers
from wootz.launch import inspection, log, renaming
from wootz.launch.arguments import find_arrays
from wootz.launch.call import Invocation
from wootz.launch.compiled import Compiled
from wootz.launch.derivatives.capacity import TapeCapacity
from wootz.launch.dispatch.plans import Plans
from wootz.launch.grid import Grid, read_grid, read_group_size
from wootz.launch.guarded import GuardedCache
from wootz.launch.inspection import Example, Query
from wootz.launch.parameters import LAUNCH_KEYWORDS, Parameters
from wootz.launch.specialise import Options, Specialisation, target_of
from wootz.launch.staging import choose_device
from wootz.runtime.base import Device

S = TypeVar("S", bound=Specialisation)

MAX_SIGNATURES = 256


class Launcher(ABC, Generic[S]):
    """All that a function keeps between calls."""

    keywords: ClassVar[tuple[str, ...]] = LAUNCH_KEYWORDS
    specialisation_class: type[S]
    owner: Compiled | None = None
    """The kernel or host function, once it has been called."""

    def __init__(
        self, function: FunctionType, options: Options, group_size: tuple[int, ...] | None = None
    ) -> None:
        self._function = function
        self._options = options
        self._group_size = group_size
        self._parameters = Parameters(function, self.keywords)
        self._compiled = GuardedCache[S](MAX_SIGNATURES)
        self._capacity = TapeCapacity()
        self.plans = Plans(self.enter)

    def enter(self, /, *arguments: Any, **keywords: Any) -> Any:
        """`launch`, unless a derivative is following the thread's launches."""
        if tracers and (tracer := open_tracer()):
            return tracer.handle(Launcher.enter, (self, *arguments), keywords)
        if self.owner and self.owner._regains_frame([*arguments, *keywords.values()]):
            return self.owner(*arguments, **keywords)
        for other in list(tracers.values()):
            other.forbid(array.given for array in self._bind(arguments, keywords).arrays.values())
        return self.launch(*arguments, **keywords)

    def effects(self, /, *arguments: Any, **keywords: Any) -> tuple[list[int], tuple[Guard, ...]]:
        """The identities of the arrays that a call may write, and what it reads of the host."""
        given = self._bind(arguments, keywords)
        device = choose_device(keywords.get("device"), given.arrays.values())
        if 0 in given.grid.threads:
            return [], ()
        call = given.staged(device)[1]
        found = call.fitting(self._specialisation(device, call.signature))
        return call.validate(found, given.arrays), found.translation.guards

    @abstractmethod
    def launch(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The general way, for a call that none of the `plans` fits."""

    @abstractmethod
    def _example(
        self, query: Query, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Example:
        """Translate the function for a call, and for the target that `query` asks about."""

    def inspect(
        self, query: Query, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> str | bytes:
        """Without a grid, the code is that of one group with as many axes as a kernel asks for."""
        has_grid = keywords.get("grid") is not None or keywords.get("groups") is not None
        if has_grid or "grid" not in self.keywords:
            return inspection.show(query, lambda: self._example(query, arguments, keywords))
        size = read_group_size(keywords.get("group_size") or self._group_size)
        mismatches = []
        for rank in range(len(size or (1,)), 4):
            try:
                return self.inspect(query, arguments, {**keywords, "groups": (1,) * rank})
            except LaunchMismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0]

    def _bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Invocation:
        bound, positional = self._parameters.bind(arguments, keywords)
        arrays = find_arrays(bound, keywords.get("device") if "device" in self.keywords else "cpu")
        return Invocation(bound, positional, self._grid(keywords), arrays)

    def _grid(self, keywords: Mapping[str, Any]) -> Grid:
        size = keywords.get("group_size")
        return read_grid(
            keywords.get("grid"), keywords.get("groups"), self._group_size if size is None else size
        )

    def _specialisation(self, device: Device, signature: CallSignature, *request: Hashable) -> S:
        """`request` is whatever else the `specialisation_class` takes."""
        statics: list[Any] = [self._function]
        outlines = [(name, _outline(type, statics)) for name, type in signature.arguments]
        family = id(device), *request

        def translate() -> tuple[tuple[Guard, ...], S]:
            start, target = time.perf_counter(), target_of(device)
            parts: Any = self._function, signature, self._options, target, *request
            fresh = self.specialisation_class(*parts)
            why = functools.partial(self._reason, family, signature)
            log.report("translate", fresh.name, device, start, why)
            return fresh.translation.guards, fresh

        return self._compiled.lookup(
            (family, *outlines, signature._replace(arguments=())),
            tuple(statics),
            translate,
            lambda known, guards: known.rebound(signature, guards),
        ).value

    def _reason(self, family: Hashable, signature: CallSignature) -> str:
        earlier = [
            (version.value.signature, version.guards)
            for key, version in self._compiled.newest_first()
            if key[0] == family
        ]
        return log.reason(self._function, signature, earlier)


def _outline(type: ArgumentType, statics: list[Any]) -> Any:
    """`type` as part of a key. Its compile-time values are outlined, and added to `statics`."""
    if isinstance(type, StaticType):
        statics.append(type.value)
        return StaticType, renaming.outline(type.value)
    if isinstance(type, CompoundType):
        return type.cls, *((key, _outline(member, statics)) for key, member in type.members)
    return type
