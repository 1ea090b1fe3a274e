"""Gets LLVM text out of any file that holds AIR. Contents decide what a file is, not its name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wootz.air import metallib
from wootz.air.disassembly import disassemble, disassemble_all, is_bitcode
from wootz.air.errors import FormatError
from wootz.air.syntax import printable

__all__ = ["function_texts", "open_air"]

# One child process's share: enough to hide its start, little enough to keep within its limits.
_BATCH_MODULES, _BATCH_BYTES = 64, 2 << 20


def open_air(path: Path) -> metallib.Metallib | str:
    """The library at `path`, or else the text of the one module there."""
    with path.open("rb") as file:
        data = file.read(4096)
        if b"\0" in data and not (data.startswith(metallib.MAGIC) or is_bitcode(data)):
            raise FormatError("not a metallib, LLVM bitcode or LLVM text")
        data += file.read()
    if data.startswith(metallib.MAGIC):
        return metallib.Metallib(data)
    if is_bitcode(data):
        return disassemble(data)
    return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))


def function_texts(library: metallib.Metallib, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of the named functions with the text of its module."""
    for name in names:
        if name not in library:
            raise FormatError(f"the library has no function `{printable(name)}`")
    batch: dict[str, bytes] = {}
    for name in names:
        batch[name] = library[name].bitcode()
        if len(batch) == _BATCH_MODULES or sum(map(len, batch.values())) >= _BATCH_BYTES:
            yield from _disassemble_batch(batch)
            batch = {}
    if batch:
        yield from _disassemble_batch(batch)


def _disassemble_batch(modules: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    try:
        texts = disassemble_all(list(modules.values()))
    except FormatError:  # Go through them singly, to name the one at fault.
        return zip(modules, map(_disassemble_one, modules, modules.values()), strict=True)
    return zip(modules, texts, strict=True)


def _disassemble_one(name: str, module: bytes) -> str:
    try:
        return disassemble(module)
    except FormatError as error:
        raise FormatError(f"`{printable(name)}`: {error}") from None
