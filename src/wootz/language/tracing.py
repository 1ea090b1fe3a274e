"""Lets a derivative see the array operations and launches of the function that it runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from threading import get_ident
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Tracer(Protocol):
    def handle(
        self,
        function: Callable[..., object],
        arguments: tuple[object, ...],
        keywords: dict[str, object],
    ) -> object:
        """Make this call of a `primitive`."""

    def forbid(self, values: Iterable[object]) -> None:
        """Another thread is about to compute with `values`, which must have no derivative."""


tracers: dict[int, Tracer] = {}
"""The innermost of each thread. Where time matters, a caller first tests whether there is any."""


def open_tracer() -> Tracer | None:
    return tracers.get(get_ident())


def primitive(function: F) -> F:
    """Hand a function's calls to the thread's tracer, if it has one. See `wootz.autodiff`."""

    @functools.wraps(function)
    def traced(*arguments: object, **keywords: object) -> object:
        if tracers and (tracer := open_tracer()):
            return tracer.handle(traced, arguments, keywords)
        return function(*arguments, **keywords)

    return cast(F, traced)
