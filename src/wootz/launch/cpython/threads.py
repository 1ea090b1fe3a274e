"""Runs a launch's threads in turn, each until it ends or must wait for others."""

from __future__ import annotations

import bdb
import functools
import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from wootz.errors import CompileError, Note, Span
from wootz.integers import cdiv
from wootz.language import simd
from wootz.language.threads import running
from wootz.launch.cpython import places
from wootz.launch.cpython.fibres import Fibre, FibrePool
from wootz.launch.cpython.operations import OPERATIONS, Mistake
from wootz.launch.cpython.overflow import Overflows
from wootz.launch.grid import Grid
from wootz.runtime import reports

Combine = Callable[[Sequence["Thread"], list[Any]], Sequence[Any]]
"""From the threads that have met and what each brought, what each gets."""


class _Wait(NamedTuple):
    is_for_group: bool
    place: places.Place
    frame: Any
    combine: Combine
    brought: Any


class _Complaints(NamedTuple):
    """NumPy's integers only complain, where a kernel's and Python's raise."""

    overflows: Overflows

    def write(self, complaint: str) -> None:
        if "scalar floor_divide" in complaint or "scalar remainder" in complaint:
            raise ZeroDivisionError("integer division or modulo by zero")
        if "overflow encountered in scalar" in complaint:
            self.overflows.judge(sys._getframe(1))


class Scheduler:
    """One launch. `shape` is a group's, if the launch says what that is."""

    def __init__(
        self, name: str, body: Callable[[], Any], grid: Grid, overflows: Overflows
    ) -> None:
        self.name, self.body, self.grid = name, body, grid
        self.complaints = _Complaints(overflows)
        size = grid.group_size or (grid.per_unit if math.prod(grid.per_unit) > 1 else None)
        self.shape = (1,) * (len(grid.threads) - len(size)) + size if size else None
        self.tracer = places.LineTracer()
        self.has_tiles = False
        self.fault: BaseException | None = None

    def all_threads(self) -> BaseException | None:
        """Gives the first fault. Threads that cannot wait for each other need no fibres."""
        if self.shape is None:
            with _numpy_as_in_kernels(self):
                for position in np.ndindex(self.grid.threads):
                    Thread(self, position).run()
            return self.fault
        counts = [cdiv(n, size) for n, size in zip(self.grid.threads, self.shape, strict=True)]
        with closing(FibrePool(self.tracer)) as fibres, closing(self.tracer):
            for index in np.ndindex(*counts):
                SimulatedGroup(self, index, self.shape, fibres).run()
        return self.fault


def _numpy_as_in_kernels(launch: Scheduler) -> Any:
    return np.errstate(all="ignore", divide="log", over="log", call=launch.complaints)


class Thread:
    """One of a kernel's threads. `number` is its flat number in its group."""

    def __init__(
        self,
        launch: Scheduler,
        position: tuple[int, ...],
        group: SimulatedGroup | None = None,
        number: int = 0,
    ) -> None:
        self.launch, self.position, self._group, self.number = launch, position, group, number
        self.fibre: Fibre | None = None
        self.wait: _Wait | None = None
        self.received: Any = None
        self.has_faulted = False
        self.polls = 0
        self._visits: Counter[Any] = Counter()

    def run(self) -> None:
        outer, running.thread = running.thread, self._operate
        try:
            result = self.launch.body()
            if result is not None:
                cause = f"a kernel returns nothing, but `{self.launch.name}` returns {result!r}"
                raise Mistake(CompileError(cause, hint="store it in an array"))
        except Mistake as mistake:
            raise mistake.args[0].with_traceback(mistake.__traceback__) from None
        except bdb.BdbQuit:
            raise
        except Exception as error:
            self.has_faulted = True
            if self.launch.fault is None:
                span = places.span_of_fault(error.__traceback__)
                reports.placed(error, span, self.launch.name, self.position, "thread")
                self.launch.fault = error
        finally:
            running.thread = outer

    def _operate(self, name: str, *arguments: Any) -> Any:
        return OPERATIONS[name](self, *arguments)

    @property
    def group(self) -> SimulatedGroup:
        if self._group is None:
            message = "a kernel that uses `wz.group`, `wz.simd` or `wz.tile` needs `group_size=`"
            raise Mistake(ValueError(f"{message} or `groups=`"))
        if self._group.problem:
            raise Mistake(self._group.problem)
        return self._group

    def stand_out(self) -> None:
        """Note that it is about to do something that the group's other threads may not."""
        if self._group:
            self._group.is_unanimous = False

    def occasion(self) -> Any:
        """What tells this call from all others of this thread's, and is the same in its group."""
        site = _without_iterations(self.launch.tracer.place(sys._getframe()))
        self._visits[site] += 1
        return site, self._visits[site]

    def meet(self, combine: Combine, brought: Any, *, whole_group: bool) -> Any:
        """Wait for the group or for the active lanes, and give this thread's share."""
        self.group.is_unanimous = False
        assert self.fibre
        frame = sys._getframe()
        self.wait = _Wait(whole_group, self.launch.tracer.place(frame), frame, combine, brought)
        try:
            self.fibre.pause()
        finally:
            self.wait = None
            del frame
        if isinstance(self.received, Exception):
            raise self.received
        return self.received


class SimulatedGroup:
    """`shared` has its arrays, and what operations on tiles gave, by their occasions.

    While it `is_unanimous`, no thread has asked which one it is. If a tile kernel's first thread
    ends like that, the others would only do the same again.
    """

    def __init__(
        self, launch: Scheduler, index: tuple[int, ...], shape: tuple[int, ...], fibres: FibrePool
    ) -> None:
        self.index, self.shape, self.launch, self._fibres = index, shape, launch, fibres
        self.shared: dict[Any, Any] = {}
        self.is_unanimous = True
        self.problem: Exception | None = None
        try:
            launch.grid.require_whole_groups(shape)
        except ValueError as problem:  # It is one only if the kernel has any use for its group.
            self.problem = problem

    def _threads(self) -> Iterator[Thread]:
        limits = self.launch.grid.threads
        for number, own in enumerate(np.ndindex(self.shape)):
            position = tuple(g * n + t for g, n, t in zip(self.index, self.shape, own, strict=True))
            if all(p < limit for p, limit in zip(position, limits, strict=True)):
                yield Thread(self.launch, position, self, number)

    def run(self) -> None:
        threads = []
        for thread in self._threads():
            threads.append(thread)
            thread.fibre = self._fibres.take(functools.partial(_run_to_end, thread))
            thread.fibre.resume()
            if self.is_unanimous and self.launch.has_tiles and not thread.wait:
                return
        while released := list(self._released(threads)):
            for thread in released:
                assert thread.fibre
                thread.fibre.resume()

    def _released(self, threads: list[Thread]) -> Iterator[Thread]:
        """Those that can go on, now that none is running. Lanes that are behind go first."""
        waits = {thread: thread.wait for thread in threads if thread.wait}
        in_simd = [thread for thread, wait in waits.items() if not wait.is_for_group]
        for number, lanes in itertools.groupby(in_simd, lambda thread: thread.number // simd.size):
            own = {thread: waits[thread] for thread in lanes}
            first = min(wait.place for wait in own.values())
            peers = threads[number * simd.size : (number + 1) * simd.size]
            yield from _meet({t: wait for t, wait in own.items() if wait.place == first}, peers)
        if waits and not in_simd:
            if not any(thread.has_faulted for thread in threads):
                self._require_uniform(threads, waits)
            yield from _meet(waits, threads)

    def _require_uniform(self, threads: list[Thread], waits: dict[Thread, _Wait]) -> None:
        (first, wait), *_ = waits.items()
        site = _without_iterations(wait.place)
        for thread in threads:
            if thread in waits and _without_iterations(waits[thread].place) == site:
                continue
            elsewhere = thread in waits and _span(waits[thread])
            raise CompileError(
                f"thread {first.number} of a group reaches this barrier, "
                f"but thread {thread.number} skips it",
                _span(wait),
                hint="let every thread reach it, and put only the work under the condition",
                notes=[Note(elsewhere, f"thread {thread.number} waits here")] if elsewhere else [],
            )


def _run_to_end(thread: Thread) -> None:
    with _numpy_as_in_kernels(thread.launch):
        thread.run()


def _meet(waits: dict[Thread, _Wait], peers: Sequence[Thread]) -> list[Thread]:
    """Give each its share; or if one of their `peers` has faulted, make them leave."""
    met = list(waits)
    if any(peer.has_faulted for peer in peers):
        for thread in met:
            assert thread.fibre
            thread.fibre.must_leave = thread.has_faulted = True
        return met
    try:
        shares = waits[met[0]].combine(met, [wait.brought for wait in waits.values()])
    except Exception as error:  # It belongs in the kernel's traceback.
        shares = [error] * len(met)
    for thread, share in zip(met, shares, strict=True):
        thread.received = share
    return met


def _without_iterations(place: places.Place) -> tuple[tuple[int, int], ...]:
    return tuple((line, column) for line, column, _ in place)


def _span(wait: _Wait) -> Span | None:
    span = None
    for frame in reversed(list(places.frames(wait.frame, None))):
        span = places.span_of(frame, frame.f_lasti, span)
    return span
