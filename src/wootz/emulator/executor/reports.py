"""Puts into words what the runtime found."""

from __future__ import annotations

import linecache
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from wootz.air.syntax import printable
from wootz.emulator.executor.instrument import Description
from wootz.emulator.executor.protocol import SHADOW_BYTES, Access, Outcome, Storage
from wootz.emulator.msl import SOURCE_NAME
from wootz.emulator.msl.assembly import SourceLine
from wootz.errors import RaceError

REPORT = struct.Struct("<2Q4q8Q")
"""The runtime's `Report`."""


class ExecutionError(Exception):
    """A kernel did what would fault or hang a GPU."""

    def __init__(self, message: str, out_of_bounds: bool = False) -> None:
        super().__init__(message)
        self.out_of_bounds = out_of_bounds


class _Party(NamedTuple):
    site: int
    group: int
    thread: int
    access: int

    @property
    def verb(self) -> str:
        both = self.access & Access.READ and self.access & Access.WRITE
        verb = "updates" if both else "writes" if self.access & Access.WRITE else "reads"
        return f"atomically {verb}" if self.access & Access.ATOMIC else verb


class Report:
    """One fault of one launch. Positions are in Metal's order: x, y, z."""

    def __init__(
        self,
        data: bytes,
        kernel: str,
        description: Description,
        source: str,
        threads: Sequence[int],
        group_size: Sequence[int],
    ) -> None:
        numbers = REPORT.unpack(data)
        number, self.address, self.offset, self.size, self.lowest, self.highest = numbers[:6]
        self.label = description.labels[number - 1] if number else None
        self.culprit, self.other = _Party(*numbers[6:10]), _Party(*numbers[10:])
        self.places = description.places
        self.kernel = self.as_written(kernel)
        self.view = description.views[self.culprit.site]
        self.source = source
        self.axes = list(zip(threads, group_size, strict=True))

    def error(self, outcome: Outcome) -> Exception:
        if outcome in (Outcome.RACE, Outcome.UNWRITTEN_READ):
            return RaceError(
                _text(self.race() if outcome == Outcome.RACE else self.unwritten_read())
            )
        return ExecutionError(_text(self.fault(outcome)), outcome == Outcome.OUT_OF_BOUNDS)

    def race(self) -> list[str]:
        if self.other.group != self.culprit.group:
            hint = "no barrier orders two groups: use atomics, with fences around what they guard"
        else:
            flag = "threadgroup" if self.label and self.label.storage == Storage.GROUP else "device"
            hint = f"put a barrier that covers {flag} memory between the two, or make both atomic"
        return [
            f"data race on {self.element()} in the kernel `{self.kernel}`",
            *self.at(self.other, f"{self.other.verb} it"),
            *self.at(self.culprit, f"{self.culprit.verb} it, and nothing orders the two"),
            f"help: {hint}",
        ]

    def unwritten_read(self) -> list[str]:
        return [
            f"read of unwritten group memory, {self.element()}, in the kernel `{self.kernel}`",
            *self.at(self.culprit, f"{self.culprit.verb} it, but its group never wrote it"),
            "help: group memory starts with garbage: write it, then pass a barrier",
        ]

    def fault(self, outcome: Outcome) -> list[str]:
        culprit, access = self.culprit, f"{self.culprit.verb} {self.element()}"
        match outcome:
            case Outcome.OUT_OF_BOUNDS:
                return self.at(culprit, f"{access}, which is out of bounds: {self.extent()}")
            case Outcome.MISALIGNED:
                return self.at(culprit, f"{access}, which is not aligned to {self.size} bytes")
            case Outcome.READ_ONLY:
                return self.at(culprit, f"{access}, which is read-only")
            case Outcome.ENDLESS_WAIT:
                why = "no running thread changes it, and Metal may run later groups only afterwards"
                return self.at(culprit, f"{access} for ever: {why}")
            case Outcome.DIVERGENT_BARRIER:
                other = "waits elsewhere" if self.other.site else "has ended without reaching it"
                lines = self.at(culprit, "waits at a barrier that only some threads reach")
                return [*lines, *self.at(self.other, other)]
            case Outcome.DIVERGENT_MATRIX:
                return self.at(
                    culprit, "multiplies matrices without all 32 lanes of its SIMD-group"
                )
            case Outcome.TRAP:
                return self.at(culprit, "reaches a trap or unreachable code, which can hang a GPU")
            case Outcome.SHADOW_FULL:
                limit = f"{SHADOW_BYTES >> 30} GiB, the emulator's limit"
                return [f"the race search of `{self.kernel}` needs over {limit}: use races=False"]
        return [f"the emulator ran out of memory in the kernel `{self.kernel}`"]

    def element(self) -> str:
        if self.label is None:
            return f"address {self.address:#x}"
        name, element, _ = self.label
        offset = self.offset
        if self.view and self.label.storage == Storage.GROUP:
            name, offset = self.view.name, offset - self.view.start
            element = self.view.element or self.size
        name = self.as_written(name)
        if self.is_generated and 0 < element < self.size and not offset % element:
            # The author wrote single accesses, which a compiler has joined.
            inside, first = self.highest - self.offset, offset // element
            if 0 < inside < self.size:
                return f"{name}[{first + inside // element}]"
            return f"{name}[{first}:{first + self.size // element}]"
        size = element if self.size > element and offset % self.size else self.size
        if not size or offset % size:
            return f"byte {offset} of {name}"
        note = "" if size == element else f" (counting in {size}-byte elements)"
        return f"{name}[{offset // size}]{note}"

    def as_written(self, name: str) -> str:
        """Generated code ends each name with an underscore."""
        return name.removesuffix("_") if self.is_generated else name

    @property
    def is_generated(self) -> bool:
        place = self.places[self.culprit.site]
        return bool(place and place.is_generated)

    def extent(self) -> str:
        if self.label is None:
            return "it is in no buffer that is bound or resident"
        name = self.as_written(self.label.name)
        if self.lowest == self.highest:
            return f"no memory is bound to {name}"
        return f"{name} reaches from byte {self.lowest} up to byte {self.highest}"

    def at(self, party: _Party, action: str) -> list[str]:
        """What a thread does, with the line of source if that can be found."""
        place = self.places[party.site]
        lines = [f"{place or self.kernel}: {self.thread(party)} {action}"]
        text = self.quote(place).strip() if place else ""
        return [*lines, f"    {text}"] if text else lines

    def quote(self, place: SourceLine) -> str:
        if place.file == SOURCE_NAME and "#line" not in self.source:
            return "".join(self.source.split("\n")[place.line - 1 : place.line])
        # The name is the library's to choose, and reading a pipe or a device might never end.
        readable = place.file in linecache.cache or os.path.isfile(place.file)
        return linecache.getline(*place) if readable else ""

    def thread(self, party: _Party) -> str:
        groups, threads, group, thread = [], [], party.group, party.thread
        for total, size in self.axes:
            group, position = divmod(group, -(-total // size))
            thread, within = divmod(thread, min(size, total - position * size))
            groups.append(position)
            threads.append(within)
        rank = max(k + 1 for k, (total, _) in enumerate(self.axes) if total > 1 or k == 0)
        return f"thread {_position(threads[:rank])} of group {_position(groups[:rank])}"


def _text(lines: list[str]) -> str:
    return "\n".join(printable(line.expandtabs(1)) for line in lines)


def _position(axes: list[int]) -> str:
    named = ", ".join(f"{name}={n}" for name, n in zip("xyz", axes, strict=False))
    return str(axes[0]) if len(axes) == 1 else f"({named})"
