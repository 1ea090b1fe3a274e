"""List a metallib's functions, arguments and versions, or disassemble one function."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from wootz.air import FormatError, abi, metallib
from wootz.air.assembly import Argument, Assembly
from wootz.air.files import function_texts
from wootz.air.syntax import printable

# Arguments are in the bitcode, and reading that of thousands of functions takes minutes.
_MOST_READ_UNASKED = 64


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .metallib")
    parser.add_argument("function", nargs="?", help="print this function's module as LLVM text")
    parser.add_argument(
        "--arguments",
        action="store_true",
        help=f"list arguments even if there are more than {_MOST_READ_UNASKED} functions",
    )


def run(arguments: Namespace) -> int:
    """Exit with 0, or with 2 if the file cannot be read."""
    try:
        library = metallib.read(arguments.file)
        if arguments.function is not None:
            ((_, text),) = function_texts(library, [arguments.function])
            print(text, end="")
        else:
            for line in _listing(library, arguments.arguments):
                print(line if line.isprintable() else printable(line))
    except BrokenPipeError:  # The reader, say `head`, has had enough. Spare it the last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (FormatError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        print(f"wootz dump: {arguments.file}: {reason}", file=sys.stderr)
        return 2
    return 0


def _listing(library: metallib.Metallib, always_arguments: bool) -> Iterator[str]:
    system = f" for OS {_dotted(library.os_version)}" if any(library.os_version) else ""
    count = f"{len(library)} function{'s' * (len(library) != 1)}"
    yield f"metallib {_dotted(library.version)}{system}, {count}"
    if len(library) > _MOST_READ_UNASKED and not always_arguments:
        yield from map(_heading, library.values())
        yield "Pass --arguments to list the arguments too."
        return
    for name, text in function_texts(library, list(library)):
        yield _heading(library[name])
        for _, arguments in Assembly(text).kernels():
            yield from map(_argument, arguments)
        for constant in library[name].constants():
            yield f"    function_constant({constant.slot}) {constant.name}"


def _heading(function: metallib.LibraryEntry) -> str:
    air, language = _dotted(function.air_version), _dotted(function.language_version)
    return f"{function.kind} {function.name} (AIR {air}, Metal {language})"


def _argument(argument: Argument) -> str:
    """An argument much as Metal's language declares it: `buffer(0) device const float x`."""
    slot, space = argument.get("air.location_index"), argument.get("air.address_space")
    words = [
        argument.kind if slot is None else f"{argument.kind}({slot})",
        abi.SPACE_NAMES.get(space) if isinstance(space, int) else None,
        "const" if "air.read" in argument.items and space == abi.DEVICE else None,
        argument.get("air.arg_type_name"),
        argument.get("air.arg_name"),
    ]
    return "    " + " ".join(str(word) for word in words if word)


def _dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))
