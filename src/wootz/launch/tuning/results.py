"""Keeps what tuning found, in a folder for each device and a JSON file for each case.

These cost far more than a compilation, so they are the user's data: nothing trims them, and every
later release must read this format. A file is renamed into place, so processes need no lock. One
that is damaged reads as absent, and one of a newer format is left alone.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from wootz.native import disk_cache
from wootz.runtime.base import Device

FORMAT_VERSION = 1


def folder() -> Path | None:
    """Where results are kept, if anywhere."""
    if (chosen := os.environ.get("WOOTZ_TUNING_DIR")) is not None:
        return Path(os.path.expanduser(chosen)) if chosen else None
    if "WOOTZ_CACHE_DIR" in os.environ:
        return (cache := disk_cache.folder()) and cache / "tuning"
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return Path(os.path.expanduser(os.environ.get("XDG_DATA_HOME") or usual), "wootz", "tuning")


class ResultFile:
    """The file of one kernel's case on one device. `identity` is all that the result depends on."""

    def __init__(self, device: Device, kernel: str, case: str, identity: str) -> None:
        compiler = getattr(device, "compiler", None)
        hardware = f"{device.description}, {compiler}" if compiler else device.description
        digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:32]
        self._heading = {"kernel": kernel, "device": hardware, "case": case}
        place = folder()
        self._path = place and place / _plain(hardware) / f"{_plain(kernel)}-{digest}.json"

    def _content(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            if self._path and isinstance(found := json.loads(self._path.read_bytes()), dict):
                return found
        return {}

    def read(self, count: int) -> list[int]:
        """The positions of those of `count` configurations that fit, the fastest first."""
        content = self._content()
        with contextlib.suppress(LookupError, TypeError):
            ranking = [row["position"] for row in content["ranking"]]
            are_valid = all(type(k) is int and 0 <= k < count for k in ranking)
            if content["format"] == FORMAT_VERSION and are_valid:
                return ranking
        return []

    def write(self, ranking: list[tuple[int, str, float]]) -> None:
        """Each row has a configuration's position, its description and its time."""
        version = self._content().get("format")
        if not self._path or (isinstance(version, int) and version > FORMAT_VERSION):
            return
        rows = [dict(zip(("position", "config", "seconds"), row, strict=True)) for row in ranking]
        content = {"format": FORMAT_VERSION, **self._heading, "ranking": rows}
        with contextlib.suppress(OSError):
            disk_cache.write_whole(self._path, json.dumps(content, indent=1).encode() + b"\n")


def _plain(text: str) -> str:
    return "-".join(re.findall(r"\w+", text, re.ASCII))[:100] or "unnamed"
