"""A fork server that reads bitcode: it loads LLVM once, and forks under limits for each module.

Starting a Python would take ten times as long as the reading. The server is this file run as a
program, so it imports nothing of Wootz. It ends when its input does.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import struct
import sys
from collections.abc import Callable
from typing import IO

REFUSED = 3
"""The exit status for a module that LLVM finds corrupt."""

_MEMORY = 1 << 30
_LONGEST_TEXT = 64 << 20
_HEAD = struct.Struct("qq")
_TEXT_FOLLOWS = b"\0text\0"
"""Ends whatever LLVM has printed by itself."""


def send(pipe: int, number: int, content: bytes) -> None:
    """A request's number is its time limit in microseconds, and a reply's the exit status."""
    rest = memoryview(_HEAD.pack(number, len(content)) + content)
    while rest:
        rest = rest[os.write(pipe, rest) :]


def receive(pipe: IO[bytes]) -> tuple[int, bytes]:
    def exactly(size: int) -> bytes:
        if len(data := pipe.read(size)) < size:
            raise EOFError
        return data

    number, length = _HEAD.unpack(exactly(_HEAD.size))
    return number, exactly(length)


def _serve() -> None:
    import llvmlite.binding as llvm

    def read(bitcode: bytes) -> tuple[int, bytes]:
        try:
            module = llvm.parse_bitcode(bitcode, llvm.create_context())
            module.verify()
        except RuntimeError as error:
            reason = str(error).removeprefix("LLVM bitcode parsing error").strip()
            return REFUSED, reason.partition("\n")[0].encode()
        if len(text := str(module).encode()) > _LONGEST_TEXT:
            return REFUSED, f"its text would be over {_LONGEST_TEXT >> 20} MiB long".encode()
        return 0, text

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    with contextlib.suppress(EOFError):
        while True:
            send(sys.stdout.fileno(), *_in_child(read, *receive(sys.stdin.buffer)))


def _in_child(
    read: Callable[[bytes], tuple[int, bytes]], microseconds: int, bitcode: bytes
) -> tuple[int, bytes]:
    """The child's exit status, and its text or else all that it said."""
    ours, theirs = os.pipe()
    if child := os.fork():
        os.close(theirs)
        with open(ours, "rb") as pipe:
            complaints, has_text, text = pipe.read().partition(_TEXT_FOLLOWS)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return status, text if has_text else complaints
    status = 1
    try:
        os.dup2(theirs, sys.stdout.fileno())
        os.dup2(theirs, sys.stderr.fileno())
        for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, _MEMORY)):
            # macOS may refuse to limit memory, and a limit that is lower already cannot be raised.
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(limit, (value, value))
        signal.setitimer(signal.ITIMER_REAL, max(microseconds, 1) / 1e6)
        found, text = read(bitcode)
        with open(theirs, "wb") as answer:
            answer.write(_TEXT_FOLLOWS + text)
        status = found
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        os._exit(status)


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    _serve()
