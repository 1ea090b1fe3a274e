"""`wz.record`: launches that are made once from Python, and then replayed without it."""

from __future__ import annotations

import functools
import itertools
import operator
import threading
from collections.abc import Callable
from typing import Self

from wootz.provenance import host_only
from wootz.recording.cycles import WithBlock
from wootz.runtime import sharing, watching
from wootz.runtime.base import Device, Pointer
from wootz.runtime.watching import Footprint, Work

__all__ = ["Recording", "record"]


@host_only
def record() -> Recording:
    """Within `with wz.record() as steps:` work runs as usual, and `steps.replay(n)` repeats it."""
    return Recording()


class Recording:
    """The launches, copies and fills that one thread made in a `with` block.

    It holds their arrays. Numbers, shapes and compile-time values stay as they were recorded.
    """

    def __init__(self) -> None:
        self._recorder: _Recorder | None = None
        self._block: WithBlock | None = None
        self._objection: str | None = None
        self._parts: list[tuple[Device, Callable[[int], None]]] | None = None

    def __enter__(self) -> Self:
        if self._recorder:
            raise RuntimeError("a recording is made once; call `wz.record()` again")
        self._recorder, self._block = _Recorder(), WithBlock()
        watching.start(self._recorder)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        assert self._recorder and self._block
        watching.watchers.remove(self._recorder)
        block, self._block = self._block, None
        if error is None:
            runs = itertools.groupby(
                self._recorder.works, lambda w: (id(w.device), w.kind == "call")
            )
            with watching.hidden():
                if reason := next(block.objections(self._recorder.seen), None):
                    self._objection = f"the block at {block.place} cannot be replayed: it {reason}"
                self._parts = [_part(list(works)) for _, works in runs]

    def replay(self, n: int = 1) -> None:
        """Do the recorded work `n` more times, on what the arrays hold now.

        It is queued as launches are, and waits if they did: for another library's arrays.
        """
        if self._recorder is None or self._parts is None:
            raise RuntimeError("a recording can be replayed only once its `with` block has run")
        if (times := operator.index(n)) < 0:
            raise ValueError(f"a recording cannot be replayed {n} times")
        if self._objection:
            raise RuntimeError(self._objection)
        seen = self._recorder.seen
        for reserve, count in seen.streams.items():
            reserve(count * times)
        for outer in watching.footprints():
            outer.used |= seen.used
            outer.written |= seen.written
        turns, each = (1, times) if len(self._parts) < 2 else (times, 1)
        for _ in range(turns):
            for device, repeat in self._parts:
                watching.call(device, "replay", functools.partial(repeat, each))
        for device in self._recorder.awaited:
            device.synchronize_implicitly()

    def __len__(self) -> int:
        """How many launches, copies and fills it holds."""
        return len(self._recorder.works) if self._recorder else 0

    def __repr__(self) -> str:
        return f"<wootz recording of {len(self)} step{'s' * (len(self) != 1)}>"


def _part(works: list[Work]) -> tuple[Device, Callable[[int], None]]:
    """A run of work on one device, all or none of which that device can repeat by itself."""
    device = works[0].device
    return device, (Device if works[0].kind == "call" else type(device)).replayer(device, works)


class _Recorder(watching.Watcher):
    def __init__(self) -> None:
        self.works: list[Work] = []
        self.awaited: list[Device] = []
        self.seen = Footprint()
        self._thread = threading.get_ident()

    def footprint(self) -> Footprint | None:
        return self.seen if threading.get_ident() == self._thread else None

    def admit(self, work: Work) -> None:
        if not self.footprint():
            return
        for k, place in enumerate(work.arguments):
            if isinstance(place, Pointer):  # A copy's destination comes first.
                name = "out" if sharing.is_shared(place.buffer) else None
                self.seen.add(place.buffer, is_written=k == 0, their_name=name)
        if work.kind in ("synchronize", "download"):
            watching.refuse_to_repeat(
                "wait for a result or read one, since a replay runs no Python to act on it",
                "do that between replays",
            )
        elif work.kind == "synchronize_implicitly":
            self.awaited += [work.device] * all(work.device is not d for d in self.awaited)
        elif work.kind == "upload":
            self._keep_upload(work)
        elif work.kind in ("launch", "call") or work.arguments[-1]:
            self.works.append(work)

    def _keep_upload(self, work: Work) -> None:
        """The host's bytes may change or go, so a replay copies them from the device."""
        device, (destination, source) = work.device, work.arguments
        if len(source):
            with watching.hidden():
                kept = Pointer(device.allocate(len(source)))
                device.upload(kept, source)
            arguments = destination, kept, len(source)
            run = functools.partial(device.copy, *arguments)
            self.works.append(Work(device, "copy", arguments, run))
