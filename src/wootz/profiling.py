"""`wz.profile` and `wz.benchmark`: where the time goes, and how much of it there is."""

from __future__ import annotations

import contextlib
import os
import textwrap
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from wootz.emulator import counts
from wootz.emulator.counts import Counts, Snapshot
from wootz.provenance import host_only
from wootz.runtime import registry, watching
from wootz.runtime.base import Device
from wootz.runtime.watching import Interval, Work, duration

__all__ = ["Counts", "Event", "Profile", "Timing", "benchmark", "profile"]

_MAX_PENDING = 1024
"""Each event that is not yet timed holds two of a GPU's own."""
_MAX_SNAPSHOT_BYTES = 1 << 28
"""Past this, launches on the emulator are counted at once, and their copies of memory freed."""
_ON_HOST = ("translate", "compile", "cache hit")
_SAMPLE_SECONDS = 0.005
_MIN_SAMPLES = 5


class Event(NamedTuple):
    """One piece of work. `start` counts seconds from the profile's own.

    `kind` is "kernel" or "copy", which are timed on the `device`; or "translate", "compile" or
    "cache hit", which are the host's work. `detail` says why code was compiled.
    """

    kind: str
    name: str
    device: str
    start: float
    seconds: float
    nbytes: int = 0
    detail: str = ""


@host_only
def profile() -> Profile:
    """Within `with wz.profile() as p:`, time every kernel, copy and compilation. Print `p`."""
    return Profile()


class Profile:
    """The work of all threads in a `with` block. As a string it is a table of that."""

    def __init__(self) -> None:
        self._log = _Log()

    def __enter__(self) -> Self:
        if self._log in watching.watchers:
            raise RuntimeError("this profile is already running")
        watching.start(self._log)
        return self

    def __exit__(self, *_: object) -> None:
        watching.watchers.remove(self._log)
        self._log.resolve(0)

    @property
    def events(self) -> list[Event]:
        """Every event so far, in the order in which they began."""
        self._log.resolve(0)
        return sorted(self._log.events, key=lambda event: event.start)

    @property
    def counts(self) -> dict[str, Counts]:
        """The work that each kernel has done on the emulator, by its name."""
        self._log.count()
        return dict(self._log.counts)

    def table(self) -> str:
        """A line for each name and device, the most time first within each kind; then `counts`."""
        groups: dict[tuple[str, str, str], list[Event]] = {}
        for event in self.events:
            groups.setdefault((event.kind, event.name, event.device), []).append(event)
        totals = {key: sum(event.seconds for event in group) for key, group in groups.items()}
        kinds = "kernel", "copy", *_ON_HOST
        rows = [("kind", "name", "device", "calls", "total", "mean", "least", "bytes")]
        for key in sorted(groups, key=lambda key: (kinds.index(key[0]), -totals[key])):
            events, total = groups[key], totals[key]
            times = total, total / len(events), min(event.seconds for event in events)
            size = sum(event.nbytes for event in events)
            rows.append(
                (*key, f"{len(events):,}", *map(duration, times), f"{size:,}" * bool(size))  # type: ignore[arg-type]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = (zip(row, "<<<>>>>>", widths, strict=True) for row in rows)
        lines = ["  ".join(f"{c:{a}{w}}" for c, a, w in row).rstrip() for row in cells]
        for name, work in self.counts.items():
            lines += ["", f"{name}, as counted by the emulator", textwrap.indent(str(work), "  ")]
        return "\n".join(lines)

    __repr__ = table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace in Chrome's JSON format, which Perfetto opens. A device has a track."""
        import json

        tracks: dict[str, int] = {}
        records: list[dict[str, Any]] = []
        for kind, name, device, start, seconds, nbytes, detail in self.events:
            track = tracks.setdefault("compiler" if kind in _ON_HOST else device, len(tracks) + 1)
            facts = {"device": device, "bytes": nbytes, "why": detail}
            records.append(
                {"ph": "X", "cat": kind, "name": f"{kind} {name}" if kind in _ON_HOST else name}
                | {"pid": 1, "tid": track, "ts": start * 1e6, "dur": seconds * 1e6}
                | {"args": {key: value for key, value in facts.items() if value}}
            )
        labels = [("process_name", 0, "wootz"), *(("thread_name", n, t) for t, n in tracks.items())]
        for label, track, name in labels:
            records.append(
                {"ph": "M", "name": label, "pid": 1, "tid": track, "args": {"name": name}}
            )
        with open(os.fspath(path), "w", encoding="ascii") as file:
            json.dump({"traceEvents": records}, file)


class _Log(watching.Watcher):
    wants_times = True

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._pending: deque[tuple[Event, Interval]] = deque()
        self._origin = time.perf_counter()
        self.counts: dict[str, Counts] = {}
        self._uncounted: deque[tuple[str, Snapshot]] = deque()
        self._snapshot_bytes = 0

    def __getstate__(self) -> dict[str, object]:
        self.count()
        return vars(self)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(vars(_Log()) | state)

    @contextlib.contextmanager
    def during(self, work: Work) -> Iterator[None]:
        with counts.requested() as snapshots:
            yield
        self._uncounted.extend((_kernel_name(work) or work.kind, each) for each in snapshots)
        self._snapshot_bytes += sum(snapshot.nbytes for snapshot in snapshots)
        if self._snapshot_bytes > _MAX_SNAPSHOT_BYTES:
            self.count()

    def count(self) -> None:
        self._snapshot_bytes = 0
        while self._uncounted:
            try:
                name, snapshot = self._uncounted.popleft()
            except IndexError:  # Another thread took it.
                return
            self.counts[name] = snapshot.counts() + self.counts.get(name, Counts())

    def timed(self, work: Work, interval: Interval) -> None:
        first, last = work.arguments[0], work.arguments[-1]
        if name := _kernel_name(work):
            kind, size = "kernel", 0
        else:
            host = {"upload": last, "download": first}.get(work.kind)
            kind, name, size = "copy", work.kind, last if host is None else len(host)
        self._pending.append((Event(kind, name, work.device.name, 0, 0, size), interval))
        self.resolve(_MAX_PENDING)

    def compiled(self, device: Device, kind: str, name: str, interval: Interval, why: str) -> None:
        self._pending.append((Event(kind, name, device.name, 0, 0, detail=why), interval))

    def resolve(self, left: int) -> None:
        while len(self._pending) > left:
            try:
                event, interval = self._pending.popleft()
            except IndexError:  # Another thread took it.
                return
            start, end = interval()
            self.events.append(event._replace(start=start - self._origin, seconds=end - start))


def _kernel_name(work: Work) -> str:
    """It is empty for a copy."""
    first = work.arguments[0]
    return str(first if work.kind == "call" else first.name if work.kind == "launch" else "")


class Timing(float):
    """The `median` seconds that a call takes. Each of `samples` is the mean of `calls` calls."""

    samples: list[float]
    calls: int

    def __new__(cls, samples: Sequence[float], calls: int) -> Self:
        ordered, middle = sorted(samples), len(samples) // 2
        self = super().__new__(cls, (ordered[middle] + ordered[~middle]) / 2)
        self.samples, self.calls = list(samples), calls
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.samples, self.calls

    @property
    def median(self) -> float:
        """The median of the samples, as a plain float."""
        return float(self)

    @property
    def best(self) -> float:
        """The least of the samples."""
        return min(self.samples)

    def __repr__(self) -> str:
        spread = f"{duration(self.best)} to {duration(max(self.samples))}"
        return f"{duration(self)} a call ({spread} in {len(self.samples)} runs of {self.calls:,})"


@host_only
def benchmark(f: Callable[[], object], /, *, seconds: float = 0.5) -> Timing:
    """How long `f()` takes, with the work that it queues on any device. It runs for `seconds`.

    The first call, which may compile, does not count. Short calls are timed in runs that end in
    one wait, so the result is the greater of the host's time for a call and the device's.
    """
    if not callable(f):
        raise TypeError(f"`wz.benchmark` takes a function, such as `lambda: k(...)`, not {f!r}")
    if not 0 <= seconds < float("inf"):
        raise ValueError(f"`seconds` must be finite and not negative, but it is {seconds}")

    def run(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            f()
        registry.synchronize()
        return time.perf_counter() - start

    run(1)
    calls, end = 1, time.perf_counter() + seconds
    while (taken := run(calls)) < min(_SAMPLE_SECONDS, seconds / _MIN_SAMPLES):
        calls *= 2
    samples = [taken / calls]
    while len(samples) < _MIN_SAMPLES or time.perf_counter() < end:
        samples.append(run(calls) / calls)
    return Timing(samples, calls)
