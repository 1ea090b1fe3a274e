"""Holds Ctrl-C back during calls into other libraries that must not be broken off halfway."""

from __future__ import annotations

# `signal` wraps these to return enums, which takes longer than a launch.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found]


class uninterrupted:
    __slots__ = ("_arrived", "_handler")

    def __enter__(self) -> None:
        self._arrived: dict[int, object] = {}
        try:
            is_handled = callable(getsignal(SIGINT))
            self._handler = signal(SIGINT, self._arrived.setdefault) if is_handled else None
        except ValueError:  # This is not the main thread, which alone is interrupted.
            self._handler = None

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._handler is not None:
            signal(SIGINT, self._handler)
            if self._arrived:
                self._handler(SIGINT, None)
