"""Shows the work that devices are given to whoever watches it: a profile, or a recording.

While nobody watches it costs a launch one test of a list.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

if TYPE_CHECKING:
    from wootz.runtime.base import Buffer, Device

F = TypeVar("F", bound=Callable[..., Any])

Interval: TypeAlias = Callable[[], tuple[float, float]]
"""Gives when some work began and ended, by `time.perf_counter`. It may have to wait for it."""


class Work:
    """One call that gives a device work, which `run` makes again.

    `kind` is the name of the device's method, and `arguments` are that method's. For anything else
    it is "call", and they are the work's name alone.
    """

    __slots__ = ("arguments", "device", "kind", "run")

    def __init__(
        self, device: Device, kind: str, arguments: tuple[Any, ...], run: Callable[[], Any]
    ) -> None:
        self.device = device
        self.kind = kind
        self.arguments = arguments
        self.run = run


class Footprint:
    """What recorded work depends on and changes, beyond what a device is told.

    `theirs` has the name of each written buffer that belongs to another library. `streams` has
    the random streams that one run takes, by the function that reserves a number of them.
    """

    def __init__(self) -> None:
        self.used: set[Buffer] = set()
        self.written: set[Buffer] = set()
        self.theirs: dict[Buffer, str] = {}
        self.streams: dict[Callable[[int], object], int] = {}

    def add(self, buffer: Buffer, *, is_written: bool, their_name: str | None = None) -> None:
        self.used.add(buffer)
        if is_written:
            self.written.add(buffer)
            if their_name:
                self.theirs[buffer] = their_name


class Watcher:
    wants_times = False

    def admit(self, work: Work) -> None:
        """Called before the work is queued. It may refuse it."""

    def during(self, work: Work) -> contextlib.AbstractContextManager[object]:
        """Holds while work is queued and timed, if it `wants_times`."""
        return contextlib.nullcontext()

    def timed(self, work: Work, interval: Interval) -> None:
        """Called after work has been queued, if it `wants_times`."""

    def compiled(self, device: Device, kind: str, name: str, interval: Interval, why: str) -> None:
        """Called after code has been made, or found in the cache."""

    def footprint(self) -> Footprint | None:
        """If what the calling thread does now will be done again without it, where to note that."""


class _Thread(threading.local):
    is_hidden = False


watchers: list[Watcher] = []
"""The native way to a device, which none of these would see, is closed while there is one."""

_thread = _Thread()
_WAITS = ("synchronize", "synchronize_implicitly")
_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


def start(watcher: Watcher) -> None:
    watchers.append(watcher)


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """What this thread does meanwhile is part of some other work, or is Wootz's own business."""
    before, _thread.is_hidden = _thread.is_hidden, True
    try:
        yield
    finally:
        _thread.is_hidden = before


def watched(method: F) -> F:
    """Make the calls of a device's method visible."""

    @functools.wraps(method)
    def visible(device: Device, *arguments: Any) -> Any:
        if not watchers:
            return method(device, *arguments)
        run = functools.partial(method, device, *arguments)
        return _show(Work(device, method.__name__, arguments, run))

    return cast(F, visible)


def call(device: Device, name: str, run: Callable[[], Any]) -> Any:
    """`run()`, visible as one piece of work. It must hold all that it needs to run again."""
    return _show(Work(device, "call", (name,), run)) if watchers else run()


def footprints() -> list[Footprint]:
    """Those of the recordings that will replay what this thread does now."""
    if not watchers or _thread.is_hidden:
        return []
    return [found for watcher in watchers.copy() if (found := watcher.footprint())]


def is_recording() -> bool:
    return bool(footprints())


def refuse_to_repeat(what: str, hint: str) -> None:
    """Raise if this thread is recording, since a replay could not do `what`."""
    if is_recording():
        raise RuntimeError(f"a recording cannot {what}; {hint}")


def _show(work: Work) -> Any:
    if _thread.is_hidden:
        return work.run()
    present = watchers.copy()
    for watcher in present:
        watcher.admit(work)
    timers = [watcher for watcher in present if watcher.wants_times]
    with hidden():
        if not timers or work.kind in _WAITS:
            return work.run()
        with contextlib.ExitStack() as stack:
            for watcher in timers:
                stack.enter_context(watcher.during(work))
            result, interval = work.device.timed(work)
    for watcher in timers:
        watcher.timed(work, interval)
    return result


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in _UNITS if seconds >= 0.9995 * pair[0]), _UNITS[-1])
    value = seconds / scale
    return f"{value:.0f} {unit}" if value >= 999 else f"{value:.3g} {unit}"
