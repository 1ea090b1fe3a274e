"""A folder of compiled code that processes share.

An entry is written under a private name and renamed into place, so a reader sees all of it or
none. It begins with a digest of its key and content, so a damaged entry reads as absent. No
failure of the folder is an error: it costs only the time to compile again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from wootz.native import locks

DEFAULT_LIMIT = 1 << 30
_SUFFIX = ".wootz"
_DIGEST_SIZE = 32


def folder() -> Path | None:
    """Where entries are kept, or `None` if `WOOTZ_CACHE_DIR` is set to nothing."""
    chosen = os.environ.get("WOOTZ_CACHE_DIR")
    if chosen is not None:
        return Path(os.path.expanduser(chosen)) if chosen else None
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "wootz")


def limit() -> int:
    """The most bytes that the entries may fill."""
    text = os.environ.get("WOOTZ_CACHE_BYTES", "")
    if text and not text.isdecimal():
        raise ValueError(f"WOOTZ_CACHE_BYTES must be a number of bytes, not {text!r}")
    return int(text) if text else DEFAULT_LIMIT


class _Thread(threading.local):
    hits: list[bool] | None = None


_thread = _Thread()
_making: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()
"""Of the threads that want one entry at once, the first makes it and the others read it."""


@contextlib.contextmanager
def lookups() -> Iterator[list[bool]]:
    """For each key that this thread looks up meanwhile, in order, whether it was there."""
    before, hits = _thread.hits, list[bool]()
    _thread.hits = hits
    try:
        yield hits
    finally:
        _thread.hits = before


def remember(key: str, make: Callable[[], bytes]) -> bytes:
    """The bytes kept under `key`, made and kept now if there are none.

    The key need not mention Wootz's own code or LLVM's version: both are part of every key.
    """
    place, hits = folder(), [] if _thread.hits is None else _thread.hits
    hits.append(False)
    if place is None:
        return make()
    name = hashlib.sha256(_build() + key.encode(errors="surrogatepass")).hexdigest()
    path = place / (name + _SUFFIX)
    with _making.setdefault(name, locks.new()):
        with contextlib.suppress(OSError):
            entry = path.read_bytes()
            if entry[:_DIGEST_SIZE] == _digest(name, entry[_DIGEST_SIZE:]):
                with contextlib.suppress(OSError):
                    path.touch()
                hits[-1] = True
                return entry[_DIGEST_SIZE:]
        content = make()
        with contextlib.suppress(OSError):
            _write(path, _digest(name, content) + content)
        return content


def entries() -> list[tuple[Path, os.stat_result]]:
    """The cache's files, least recently used first."""
    place, found = folder(), []
    for path in place.glob("*" + _SUFFIX) if place else ():
        with contextlib.suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime_ns)


def trim(size: int) -> None:
    """Remove the least recently used entries until the rest fill at most `size` bytes."""
    found = entries()
    excess = sum(status.st_size for _, status in found) - size
    for path, status in found:
        if excess <= 0:
            break
        with contextlib.suppress(OSError):
            path.unlink()
        excess -= status.st_size


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that other processes see all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, entry: bytes) -> None:
    size = limit()
    write_whole(path, entry)
    # Listing a full folder takes longer than compiling a kernel, so list it about once for
    # each thirty-second of the limit that is written, by whichever processes.
    if int.from_bytes(entry[:4], "little") / 2**32 * size <= 32 * len(entry):
        trim(size * 7 // 8)


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


@functools.cache
def _build() -> bytes:
    """A digest of everything in this installation that can change generated code."""
    import llvmlite

    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.version} {sys.platform}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.digest()
