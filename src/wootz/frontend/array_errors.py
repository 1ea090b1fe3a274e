"""Mistakes with arrays that show at compile time."""

from __future__ import annotations

import functools
from typing import NoReturn

from wootz.errors import CompileError
from wootz.frontend.context import Context


def refuse(cx: Context, error: BaseException, hint: str | None = None) -> NoReturn:
    """Raise NumPy's `error` at the user's line, as a `CompileError` that is still of its class."""
    cls: type = type(error)
    raise _compiled(cls)(str(error), cx.b.span or cx.user_span, hint=hint) from None


@functools.cache
def _compiled(cls: type[BaseException]) -> type[CompileError]:
    def reduce(error: CompileError) -> tuple[object, ...]:
        return CompileError, error.args, vars(error)

    return type("CompileError", (CompileError, cls), {"__reduce__": reduce, "__module__": "wootz"})
