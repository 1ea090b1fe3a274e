"""Which of NumPy's overflows are faults.

After `t = 0` and `t += x[i]`, CPython has only a NumPy integer, and cannot tell that it began as a
Python int. So at a launch's first overflow, the front end is asked what it would have checked.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType

from wootz.errors import CompileError, Span
from wootz.frontend.kernel import Translation
from wootz.launch.cpython import places
from wootz.properties import cached_property
from wootz.provenance import is_users


class Overflows:
    def __init__(self, translate: Callable[[], Translation]) -> None:
        self._translate = translate

    @cached_property
    def _checked(self) -> set[tuple[object, ...]]:
        try:
            return {_place(span) for span in self._translate().checked if span}
        except CompileError:  # What the compiler would refuse may still run.
            return set()

    def judge(self, frame: FrameType) -> None:
        """Raise if the operation that `frame` has come to must not wrap."""
        if is_users(frame) and _place(places.span_of(frame, frame.f_lasti)) in self._checked:
            raise OverflowError(
                "this overflows the type that a Python int took where paths meet; in place of `0` "
                "write `wz.int64(0)` to widen it, or that type, as in `wz.uint8(0)`, to wrap"
            )


def _place(span: Span) -> tuple[object, ...]:
    return span.file, span.line, span.column, span.end_column
