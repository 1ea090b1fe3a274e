"""Turns bitcode of unknown origin into LLVM text, at no risk to this process.

LLVM's reader trusts its input: a corrupt module can make it abort, loop or ask for all memory. So
each module is read by a process of its own, which the fork server in `reader.py` makes.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import subprocess
import sys
from collections import defaultdict

from wootz.air import reader
from wootz.air.errors import FormatError
from wootz.air.syntax import printable

__all__ = ["disassemble", "is_bitcode"]

_SECONDS = 20.0

_idle: defaultdict[int, list[subprocess.Popen[bytes]]] = defaultdict(list)
"""The servers that no thread is using, by the process that started them."""


def is_bitcode(data: bytes) -> bool:
    """Whether `data` starts like LLVM bitcode, bare or in Apple's wrapper."""
    return data[:4] in (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def disassemble(bitcode: bytes, *, seconds: float = _SECONDS) -> str:
    """The verified text of a module, with opaque pointers. Raises `FormatError` if it has none."""
    if not is_bitcode(bitcode):
        raise FormatError("not LLVM bitcode: it starts with neither of the two signatures")
    server = _take_server()
    assert server.stdin and server.stdout
    try:
        reader.send(server.stdin.fileno(), round(seconds * 1e6), bitcode)
        status, output = reader.receive(server.stdout)
    except BaseException as error:
        _stop(server)
        if isinstance(error, EOFError | BrokenPipeError):
            raise FormatError("LLVM's reader died: it gave no reason") from None
        raise
    _idle[os.getpid()].append(server)
    text = output.decode(errors="replace")
    if status == 0:
        return text
    if status == -signal.SIGALRM:
        raise FormatError(f"LLVM did not finish reading the bitcode in {seconds:g} s")
    lines = text.strip().splitlines() or ["it gave no reason"]
    problem = "corrupt bitcode" if status == reader.REFUSED else "LLVM's reader died"
    raise FormatError(f"{problem}: {printable(lines[-1][:200])}")


def _take_server() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (server := _idle[os.getpid()].pop()).poll() is not None:
            _stop(server)
        return server
    # It finds llvmlite where this process would, however its path came about.
    command = [sys.executable, "-I", "-S", reader.__file__, *filter(None, sys.path)]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, process_group=0)


def _stop(server: subprocess.Popen[bytes]) -> None:
    with server:
        server.kill()


@atexit.register
def _stop_all() -> None:
    for server in _idle.pop(os.getpid(), ()):
        _stop(server)
