"""Times a kernel's configurations on the caller's own arrays, and leaves those as they were."""

from __future__ import annotations

import contextlib
import io
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from wootz.errors import CompileError, DeviceError
from wootz.launch.arguments import ArrayArgument
from wootz.launch.derivatives import shadows
from wootz.launch.derivatives.duals import changed_leaves
from wootz.launch.kernel_launcher import KernelLauncher, Preview
from wootz.launch.staging import Staging
from wootz.launch.tuning.jobs import attempt, run_all
from wootz.runtime import watching
from wootz.runtime.base import Device
from wootz.runtime.cpu.host import thread_count
from wootz.runtime.view import Strided, is_row_major

INFEASIBLE = (CompileError, DeviceError, ValueError, AssertionError)
"""How a configuration fails to fit: the compiler, the device or the launch refuses it, or the
kernel's own `assert` does. Anything else is a mistake, which tuning must not hide."""

_SCREENING_SECONDS, _SCREENING_RUNS = 0.02, 10
_REFINING_SECONDS, _REFINING_ROUNDS = 0.2, 30
_CLOSE = 1.5
"""Those within this factor of the best are timed again, in turns."""


class Candidate(NamedTuple):
    """A configuration, in words and as all the keywords of a launch."""

    label: str
    keywords: dict[str, Any]


class Trials:
    """Host arrays go to the device once, and all that a trial may write is saved before it."""

    def __init__(
        self,
        launcher: KernelLauncher,
        device: Device,
        arrays: dict[int, ArrayArgument],
        arguments: Sequence[Any],
    ) -> None:
        self._launcher, self._device = launcher, device
        self._views = {k: shadows.plain(v) for k, v in Staging(device, arrays).views.items()}
        self._arguments = [self._staged(argument) for argument in arguments]
        self._saved: dict[int, tuple[Strided, Strided]] = {}
        self._prints = False

    def _staged(self, value: Any) -> Any:
        return changed_leaves("", value, lambda _, leaf: self._views.get(id(leaf), leaf))

    def rank(self, title: str, entries: Sequence[Candidate]) -> dict[int, float]:
        """The seconds of each entry that fits, by its position, the fastest first."""
        self._device.synchronize()  # An earlier launch's fault is no trial's.
        _say(f"wootz: tuning {title}")
        launches = [
            {name: self._staged(value) for name, value in entry.keywords.items()}
            | {"device": self._device}
            for entry in entries
        ]
        previews = self._compile(launches)
        times: dict[int, float] = {}
        refusals: list[Exception] = []
        for k, (label, _) in enumerate(entries):
            heading = f"  {k + 1}/{len(entries)} {label}:"
            try:
                times[k] = self._screen(launches[k], previews[k].result())
                _say(f"{heading} {watching.duration(times[k])}")
            except Exception as error:
                error.add_note(f"while tuning, with {label}")
                if not isinstance(error, INFEASIBLE):
                    raise
                refusals.append(error)
                reason = getattr(error, "cause", None) or str(error).partition("\n")[0]
                _say(f"{heading} skipped: {reason}")
        if not times:
            refusals[0].add_note(f"none of the {len(entries)} configurations fits")
            raise refusals[0]
        close = [k for k, seconds in times.items() if seconds <= _CLOSE * min(times.values())]
        if len(close) > 1:
            times.update(zip(close, self._refine([launches[k] for k in close]), strict=True))
        order = sorted(times, key=lambda k: (k not in close, times[k]))
        _say(f"wootz: chose {entries[order[0]].label}")
        return {k: times[k] for k in order}

    def _compile(self, launches: Sequence[dict[str, Any]]) -> list[Future[Preview]]:
        """All at once, and before any is timed. The user's Python runs only in this thread."""
        previews = [attempt(partial(self._launcher.preview, self._arguments, k)) for k in launches]

        def compiled(preview: Future[Preview]) -> Preview:
            preview.result().compile()
            return preview.result()

        return run_all([partial(compiled, preview) for preview in previews], thread_count())

    def _screen(self, keywords: dict[str, Any], preview: Preview) -> float:
        self._prints |= preview.prints
        for view in preview.written:
            if view._writable and id(view) not in self._saved:
                copy = shadows.packed(self._device, view._dtype, view._shape)
                self._copy(copy, view)
                self._saved[id(view)] = view, copy
        self._run(keywords)  # The first launch of any code is slow.
        return min(self._run(keywords) for _ in _repeats(_SCREENING_RUNS, _SCREENING_SECONDS))

    def _refine(self, launches: list[dict[str, Any]]) -> list[float]:
        """They take turns, so that a change in the clock's speed or the load touches all alike."""
        rounds = [
            list(map(self._run, launches)) for _ in _repeats(_REFINING_ROUNDS, _REFINING_SECONDS)
        ]
        return list(map(statistics.median, zip(*rounds, strict=True)))

    def _run(self, keywords: dict[str, Any]) -> float:
        device = self._device
        launch = partial(self._launcher.plans.entry, *self._arguments, **keywords)
        quiet = contextlib.redirect_stdout(io.StringIO())
        with quiet if self._prints else contextlib.nullcontext():
            try:
                _, interval = device.timed(watching.Work(device, "call", ("trial",), launch))
            finally:
                for view, copy in self._saved.values():
                    self._copy(view, copy)
                device.synchronize()
        start, end = interval()
        return end - start

    def _copy(self, target: Strided, source: Strided) -> None:
        """Only the elements: what lies between them may be another thread's."""
        itemsize = target._dtype.itemsize
        if not all(is_row_major(v._shape, v._strides, itemsize) for v in (target, source)):
            shadows.transfer(target, source)
        elif size := math.prod(target._shape) * itemsize:
            self._device.copy(target._pointer, source._pointer, size)


def _repeats(most: int, seconds: float) -> Iterator[None]:
    """Once at least, and then up to `most` times while `seconds` last."""
    end = time.perf_counter() + seconds
    for _ in range(most):
        yield
        if time.perf_counter() > end:
            return


def _say(line: str) -> None:
    if sys.stderr:
        print(line, file=sys.stderr, flush=True)
