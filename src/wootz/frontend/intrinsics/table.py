"""The callables that the front end implements itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from wootz.frontend.values import Builtin, Object

F = TypeVar("F", bound=Callable[..., Object])

BUILTINS: dict[int, Builtin] = {}
"""By the identity of the host's object, each of which lives as long as the process."""


def implements(*callables: object) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        for callee in callables:
            BUILTINS[id(callee)] = Builtin(getattr(callee, "__name__", ""), implementation)
        return implementation

    return register


def inlining(function: Callable[..., object]) -> Callable[..., Object]:
    """The implementation that is `function`, which is written in the kernel language."""
    return lambda cx, /, *arguments, **keywords: cx.call(function, *arguments, **keywords)
