"""Runs jobs on several threads, of which the caller's is one.

An executor would refuse work once the interpreter is exiting, and make Ctrl-C wait for its queue.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def attempt(job: Callable[[], T]) -> Future[T]:
    """The result of `job`, or its error, for later."""
    outcome: Future[T] = Future()
    try:
        outcome.set_result(job())
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def run_all(jobs: Sequence[Callable[[], T]], threads: int) -> list[Future[T]]:
    """After Ctrl-C no further job starts, and those that other threads have begun finish unseen."""
    waiting, outcomes = deque(enumerate(jobs)), dict[int, Future[T]]()

    def work() -> None:
        with contextlib.suppress(IndexError):
            while True:
                position, job = waiting.popleft()
                outcomes[position] = attempt(job)

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # No thread could be started, so fewer must do.
            for _ in range(min(threads, len(jobs)) - 1):
                helper = threading.Thread(target=work, name="wootz compiler")
                helper.start()
                helpers.append(helper)
        work()
        for helper in helpers:
            helper.join()
    finally:
        waiting.clear()
    return [outcomes[position] for position in range(len(jobs))]
