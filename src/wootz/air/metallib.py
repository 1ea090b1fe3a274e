"""Reads and writes `.metallib` files: a list of functions, and one bitcode module for each.

The file is a header, then sections made of *groups*. A group is its own size, any number of
*tags* (four letters, a length, a payload) and `ENDT`. All numbers are little-endian.

Opening a library reads only the function list. Every offset and length in a file is tested
against the stretch that holds it, so work and memory stay proportional to the file's size.
"""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wootz.air.abi import RELEASES, Release
from wootz.air.errors import FormatError

__all__ = [
    "MAGIC",
    "Entry",
    "FormatError",
    "FunctionConstant",
    "LibraryEntry",
    "Metallib",
    "read",
    "write",
]

MAGIC = b"MTLB"
_HEADER = struct.Struct("<4s3HBBHBBQ8Q")
_MACOS_BIT = 0x8000
_MACOS_64 = 0x81
_END = b"ENDT"
_LONG_TAGS = (b"RBUF", b"SBUF", b"SARC")
_KINDS = ("vertex", "fragment", "kernel")


class FunctionConstant(NamedTuple):
    """A value that is chosen when a pipeline is made. `type` is an `MTLDataType` number."""

    slot: int
    name: str
    type: int


class _Stretch(NamedTuple):
    """A named part of a file. Nothing is read outside the part that should hold it."""

    data: bytes
    start: int
    end: int
    name: str

    def part(self, offset: int, size: int, name: str) -> _Stretch:
        start = self.start + offset
        if start + size > self.end:
            raise FormatError(f"corrupt metallib: {name} runs past the end of {self.name}")
        return _Stretch(self.data, start, start + size, name)

    def unpack(self, layout: str, offset: int = 0) -> tuple[Any, ...]:
        if self.start + offset + struct.calcsize(layout) > self.end:
            raise FormatError(f"corrupt metallib: {self.name} is too short")
        return struct.unpack_from(layout, self.data, self.start + offset)

    def string(self, offset: int = 0) -> tuple[str, int]:
        """The NUL-terminated text at `offset`, and the offset that follows it."""
        stop = self.data.find(0, self.start + offset, self.end)
        if stop < 0:
            raise FormatError(f"corrupt metallib: a name in {self.name} has no end")
        try:
            return self.data[self.start + offset : stop].decode(), stop + 1 - self.start
        except UnicodeDecodeError:
            raise FormatError(f"corrupt metallib: a name in {self.name} is not UTF-8") from None

    def group(self, offset: int, name: str) -> _Stretch:
        (size,) = self.unpack("<I", offset)
        return self.part(offset, size, name)

    def tags(self, *wanted: bytes) -> dict[bytes, _Stretch]:
        """The payloads of those tags of this group that are `wanted`."""
        data, position, end, name = self
        position += 4
        found: dict[bytes, _Stretch] = {}
        while position + 4 <= end:
            tag = data[position : position + 4]
            if tag == _END:
                return found
            start = position + (8 if tag in _LONG_TAGS else 6)
            position = start + int.from_bytes(data[position + 4 : start], "little")
            if tag in wanted:
                found[tag] = _Stretch(data, start, position, name)
        raise FormatError(f"corrupt metallib: {name} has no end tag")

    def content(self) -> bytes:
        return self.data[self.start : self.end]


class Entry(NamedTuple):
    """One function of a library. `kind` is `"kernel"` for a compute function."""

    name: str
    bitcode: bytes
    air_version: tuple[int, int]
    language_version: tuple[int, int]
    kind: str = "kernel"
    constants: Sequence[FunctionConstant] = ()


class LibraryEntry:
    """A function in an open library. Its module and constants are read when asked for."""

    _REQUIRED = (b"NAME", b"TYPE", b"HASH", b"OFFT", b"VERS")

    def __init__(self, group: _Stretch, public: _Stretch, modules: _Stretch) -> None:
        tags = group.tags(*self._REQUIRED, b"MDSZ")
        for tag in self._REQUIRED:
            if tag not in tags:
                raise FormatError(f"corrupt metallib: {group.name} has no {tag.decode()} tag")
        self.name = tags[b"NAME"].string()[0]
        (kind,) = tags[b"TYPE"].unpack("B")
        self.kind = _KINDS[kind] if kind < len(_KINDS) else f"type {kind}"
        versions = tags[b"VERS"].unpack("<4H")
        self.air_version: tuple[int, int] = versions[:2]
        self.language_version: tuple[int, int] = versions[2:]
        self._public_offset, _, self._module_offset = tags[b"OFFT"].unpack("<3Q")
        self._size: int | None = tags[b"MDSZ"].unpack("<Q")[0] if b"MDSZ" in tags else None
        self._hash = tags[b"HASH"]
        self._public = public
        self._modules = modules

    def bitcode(self) -> bytes:
        """The function's module with its wrapper, once its hash has been checked."""
        name = f"the module of {self.name!r}"
        size = self._size
        if size is None:  # Then only the wrapper knows: its offset and length, padded.
            size = sum(self._modules.part(self._module_offset, 20, name).unpack("<2I", 8))
            size += -size % 16
        module = self._modules.part(self._module_offset, size, name).content()
        if hashlib.sha256(module).digest() != self._hash.content():
            raise FormatError(f"corrupt metallib: {name} does not match its hash")
        return module

    def constants(self) -> list[FunctionConstant]:
        group = self._public.group(self._public_offset, f"the metadata of {self.name!r}")
        table = group.tags(b"CNST").get(b"CNST")
        if table is None:
            return []
        constants, offset = [], 2
        for _ in range(table.unpack("<H")[0]):
            name, offset = table.string(offset)
            type, slot, _ = table.unpack("<BHB", offset)
            constants.append(FunctionConstant(slot, name, type))
            offset += 4
        return constants


class Metallib(Mapping[str, LibraryEntry]):
    """The functions of a metallib by name, in the file's order.

    `version` is the container's; `os_version` is all zeros where the file does not say.
    """

    def __init__(self, data: bytes) -> None:
        size = _declared_size(data)
        if size > len(data):
            raise FormatError(f"truncated metallib: it has {len(data)} of its {size} bytes")
        _, major, minor, patch, _, _, *numbers = _HEADER.unpack_from(data)
        self.version = (major & ~_MACOS_BIT, minor, patch)
        self.os_version = tuple(numbers[:3])
        start, length, *sections = numbers[4:]

        file = _Stretch(bytes(data), 0, size, "the file")
        # The header's size of the list leaves out the count that opens it.
        listing = file.part(start, length + 4, "the function list")
        public = file.part(sections[0], sections[1], "the public metadata")
        modules = file.part(sections[4], sections[5], "the module section")
        self._functions: dict[str, LibraryEntry] = {}
        offset = 4
        for number in range(listing.unpack("<I")[0]):
            group = listing.group(offset, f"function {number}")
            function = LibraryEntry(group, public, modules)
            if self._functions.setdefault(function.name, function) is not function:
                raise FormatError(f"corrupt metallib: two functions are named {function.name!r}")
            offset += group.end - group.start

    def __getitem__(self, name: str) -> LibraryEntry:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


def read(path: str | os.PathLike[str]) -> Metallib:
    """Open the metallib at `path`. Only a file that starts like one is read to its end."""
    with Path(path).open("rb") as file:
        header = file.read(_HEADER.size)
        _declared_size(header)
        return Metallib(header + file.read())


def _declared_size(data: bytes) -> int:
    if data[:4] != MAGIC:
        raise FormatError("not a metallib: it does not start with MTLB")
    if len(data) < _HEADER.size:
        raise FormatError(f"truncated metallib: {len(data)} bytes cannot hold its header")
    return int.from_bytes(data[16:24], "little")


def write(entries: Sequence[Entry], release: Release = RELEASES[2, 6]) -> bytes:
    """An executable library of `entries`, in the container of that release of macOS."""
    listing, public, private, modules = (bytearray() for _ in range(4))
    for entry in entries:
        listing += _group(
            _tag(b"NAME", _string(entry.name)),
            _tag(b"TYPE", bytes([_KINDS.index(entry.kind)])),
            _tag(b"HASH", hashlib.sha256(entry.bitcode).digest()),
            _tag(b"OFFT", struct.pack("<3Q", len(public), len(private), len(modules))),
            _tag(b"VERS", struct.pack("<4H", *entry.air_version, *entry.language_version)),
            _tag(b"MDSZ", struct.pack("<Q", len(entry.bitcode))),
        )
        public += _group(_constants_tag(entry.constants))
        private += _group()
        modules += entry.bitcode

    # The list holds every module's hash, so equal libraries, and only they, share a UUID.
    uuid = bytearray(hashlib.sha256(listing + public).digest()[:16])
    uuid[6], uuid[8] = uuid[6] & 0x0F | 0x30, uuid[8] & 0x3F | 0x80
    body = struct.pack("<I", len(entries)) + listing + _tag(b"UUID", bytes(uuid)) + _END
    extents = [_HEADER.size, len(listing)]
    for section in (public, private, modules):
        extents += [_HEADER.size + len(body), len(section)]
        body += section
    major, *lesser = release.container
    identity = (MAGIC, _MACOS_BIT | major, *lesser, 0, _MACOS_64, release.macos, 0, 0)
    return _HEADER.pack(*identity, _HEADER.size + len(body), *extents) + body


def _constants_tag(constants: Sequence[FunctionConstant]) -> bytes:
    rows = [_string(name) + struct.pack("<BHB", type, slot, 1) for slot, name, type in constants]
    return _tag(b"CNST", struct.pack("<H", len(rows)) + b"".join(rows)) if rows else b""


def _string(name: str) -> bytes:
    if "\0" in name:
        raise ValueError(f"a name in a metallib cannot hold a NUL character: {name!r}")
    return name.encode() + b"\0"


def _tag(name: bytes, payload: bytes) -> bytes:
    if len(payload) > 0xFFFF:
        raise ValueError(f"a metallib's {name.decode()} tag cannot hold {len(payload)} bytes")
    return name + struct.pack("<H", len(payload)) + payload


def _group(*tags: bytes) -> bytes:
    content = b"".join(tags) + _END
    return struct.pack("<I", 4 + len(content)) + content
