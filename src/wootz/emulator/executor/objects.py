"""Numbers the things that a kernel's pointers can point into, and finds each a place."""

from __future__ import annotations

import re
from typing import NamedTuple

from wootz.emulator.executor.protocol import MOST_ARGUMENTS, TAG_SHIFT, VARIABLE_START, Storage
from wootz.emulator.executor.signature import BufferArgument
from wootz.emulator.msl.assembly import DataLayout, plain_name
from wootz.emulator.msl.clang import BuildError, beyond_emulator

_MOST_BYTES = {Storage.GROUP: 1 << 26, Storage.THREAD: 1 << 22, Storage.PROGRAM: 1 << 26}


class Label(NamedTuple):
    """What a report says of an object: its name, and the size of its elements."""

    name: str
    element: int
    storage: int


class Objects:
    """A kernel's objects. Number 0 stands for none, and its pointer arguments come next."""

    def __init__(self, layout: DataLayout, arguments: list[BufferArgument]) -> None:
        if len(arguments) > MOST_ARGUMENTS:
            raise BuildError(f"the kernel takes {len(arguments)} pointers, more than Metal allows")
        self.labels: list[Label] = []
        self.bytes = dict.fromkeys(_MOST_BYTES, 0)
        self._layout = layout
        self._rows: list[str] = []
        for argument in arguments:
            storage = Storage.GROUP if argument.space == "threadgroup" else Storage.BUFFER
            label = Label(argument.name, argument.size, storage)
            self._add(label, 0, "0", argument.writable, optional=not argument.used)

    def variable(
        self, name: str, type: str, alignment: int, storage: Storage, writable: bool = True
    ) -> str:
        """Add a variable, and give the integer that is the pointer to it."""
        size = self._layout[type].stride
        offset = self.bytes[storage] + -self.bytes[storage] % min(max(alignment, 1), 256)
        self.bytes[storage] = offset + size
        if self.bytes[storage] > _MOST_BYTES[storage]:
            what = f"over {_MOST_BYTES[storage] >> 20} MiB of {storage.name.lower()} variables"
            raise BuildError(beyond_emulator(what))
        place = (
            f"ptrtoint (ptr {self.next_symbol()} to i64)" if storage == Storage.PROGRAM else offset
        )
        element = self._layout[re.sub(r"^(\[\d+ x )+(.*?)\]+$", r"\2", type)].stride
        self._add(Label(_source_name(name), element, storage), size, str(place), writable)
        return str(len(self.labels) << TAG_SHIFT | VARIABLE_START)

    def next_symbol(self) -> str:
        """The name under which the next program-scope variable is to be defined."""
        return f"@.object{len(self.labels)}"

    def table(self) -> str:
        """The runtime's `Declaration` of each."""
        rows = ", ".join(f"[5 x i64] [{row}]" for row in self._rows)
        return f"@kernel_objects = constant [{len(self._rows)} x [5 x i64]] [{rows}]"

    def _add(
        self, label: Label, size: int, place: str, writable: bool, optional: bool = False
    ) -> None:
        if len(self.labels) >= (1 << 63 - TAG_SHIFT) - 1:
            raise BuildError(beyond_emulator(f"over {len(self.labels)} variables in memory"))
        self.labels.append(label)
        self._rows.append(
            f"i64 {label.storage:d}, i64 {size}, i64 {place}, i64 {writable:d}, i64 {optional:d}"
        )


def _source_name(symbol: str) -> str:
    """A variable's name without C++'s mangling, or the suffixes that passes give it."""
    name = plain_name(symbol).partition(".")[0] or plain_name(symbol)
    if name.startswith("_Z"):
        for found in re.finditer(r"(?<=[EL])(\d+)(?=(\w+))", name):
            length, rest = int(found[1]), found[2]
            if len(rest) >= length and re.fullmatch(r"E?(_\d|__\d+_)?", rest[length:]):
                return rest[:length]
    return name
