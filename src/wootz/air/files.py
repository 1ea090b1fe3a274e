"""Gets LLVM text out of any file that holds AIR. Contents decide what a file is, not its name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wootz.air import metallib
from wootz.air.disassembly import disassemble, is_bitcode
from wootz.air.errors import FormatError
from wootz.air.syntax import printable

__all__ = ["function_texts", "open_air"]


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
    for name in names:
        bitcode = library[name].bitcode()
        try:
            text = disassemble(bitcode)
        except FormatError as error:
            raise FormatError(f"`{printable(name)}`: {error}") from None
        yield name, text
