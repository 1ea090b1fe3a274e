"""Finds the names under which a kernel reaches parts of its threadgroup variables.

A compiler may put all of a kernel's arrays into one variable, and point into it. An offset into
that variable tells the author nothing, but the name of the pointer does. In AIR, such a pointer is
a `bitcast` that has a name. In MSL it is a local variable, which `mark` gives that form.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from wootz.air.syntax import split
from wootz.emulator.msl.assembly import NAME, DataLayout, plain_name

_ASSIGNMENT = re.compile(r"  store (ptr addrspace\(3\) .*), ptr %(\w+), align ")
_STEP = re.compile(
    rf"^  (%{NAME}) = (?:bitcast(?= ptr )|getelementptr(?: inbounds| nusw| nuw)*) (.*)",
    re.MULTILINE,
)
_UNNAMED = re.compile(r"%i\d*")
_LONGEST_CHAIN = 16  # Code that is never reached may go round in a circle.


class NamedPointer(NamedTuple):
    """A named pointer, `start` bytes into a variable, to elements of `element` bytes."""

    name: str
    start: int
    element: int


def mark(line: str, number: int) -> list[str]:
    """A line of clang's, after a cast that will keep the name of a pointer that it assigns."""
    found = _ASSIGNMENT.match(line)
    if not found:
        return [line]
    cast = f"%{found[2]}.{number}"
    stored = f"  store ptr addrspace(3) {cast}" + line[found.end(1) :]
    return [f"  {cast} = bitcast {found[1]} to ptr addrspace(3)", stored]


class Views:
    """The pointers of one function, whose text has no address spaces."""

    def __init__(self, body: str, layout: DataLayout) -> None:
        self._layout = layout
        self._steps = {name: rest.partition(", !")[0] for name, rest in _STEP.findall(body)}

    def through(self, pointer: str) -> NamedPointer | None:
        """The nearest named pointer at a fixed place from which `pointer` is derived."""
        element = 0
        for _ in range(_LONGEST_CHAIN):
            if pointer not in self._steps:
                break
            type, base, _ = self._step(pointer)
            if not (type or _UNNAMED.fullmatch(pointer)):
                start = self._offset(base)
                if start is not None:
                    return NamedPointer(plain_name(pointer).partition(".")[0], start, element)
            pointer, element = base, self._layout[type].stride if type else element
        return None

    def _step(self, pointer: str) -> tuple[str, str, list[str]]:
        """The element type, the base and the indices of an offset. A cast has only a base."""
        text = self._steps.get(pointer) or pointer[pointer.index("(") + 1 : -1]
        if text.endswith(" to ptr"):
            return "", text.removeprefix("ptr ").removesuffix(" to ptr"), []
        type, base, *indices = split(text)
        return type, base.removeprefix("ptr "), [index.rpartition(" ")[2] for index in indices]

    def _offset(self, pointer: str) -> int | None:
        """The bytes from the start of a variable to `pointer`, if they are a constant."""
        total = 0
        for _ in range(_LONGEST_CHAIN):
            if pointer not in self._steps and not pointer.startswith("getelementptr "):
                return total if pointer.startswith("@") else None
            type, pointer, indices = self._step(pointer)
            for index in indices:
                if not (type and index.isdecimal()):
                    return None
                total += int(index) * self._layout[type].stride
                inner = re.fullmatch(r"\[\d+ x (.*)\]", type)
                type = inner[1] if inner else ""
        return None
