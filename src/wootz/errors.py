"""The exceptions that Wootz raises, and the source positions that they quote."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

__all__ = [
    "CompileError",
    "DeviceError",
    "InternalError",
    "Note",
    "PerformanceWarning",
    "RaceError",
    "Span",
]

_WIDEST_EXCERPT = 200
_CALLS_AT_EACH_END = 6


class Span(NamedTuple):
    """A stretch of one source line, and the call through which it was reached.

    It carries the line's text, so it can be shown after the file has changed or gone.
    """

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    text: str = ""
    function: str = ""
    caller: Span | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}"

    def excerpt(self) -> list[str]:
        """The line without its indentation, or part of a long one, and carets under the stretch."""
        text, indent = self.text.rstrip(), len(self.text) - len(self.text.lstrip())
        if not text:
            return []
        start = max(indent, min(self.column - _WIDEST_EXCERPT // 2, len(text) - _WIDEST_EXCERPT))
        end = start + _WIDEST_EXCERPT
        opening, closing = "..." * (start > indent), "..." * (end < len(text))
        code = opening + text[start:end].replace("\t", " ") + closing
        before = len(opening) + _width(text[start : self.column])
        carets = max(1, _width(text[self.column : min(self.end_column, end)]))
        return ["    " + code, "    " + " " * before + "^" * carets]

    def describe(self, label: str, message: str) -> list[str]:
        """A diagnostic at this span, followed by the calls that lead to it."""
        callee, calls = self, []
        while caller := callee.caller:
            calls.append([f"{caller}: note: `{callee.function}` is called here", *caller.excerpt()])
            callee = caller
        if (hidden := len(calls) - 2 * _CALLS_AT_EACH_END) > 1:
            calls[_CALLS_AT_EACH_END:-_CALLS_AT_EACH_END] = [[f"... {hidden} more calls ..."]]
        return [f"{self}: {label}: {message}", *self.excerpt(), *itertools.chain(*calls)]


def _width(text: str) -> int:
    """How many terminal cells `text` fills."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


class Note(NamedTuple):
    """A second place that a diagnostic points at."""

    span: Span
    message: str


class CompileError(Exception):
    """A kernel cannot be compiled. The message gives the place, the cause and a hint."""

    def __init__(
        self,
        cause: str,
        span: Span | None = None,
        *,
        hint: str | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.span = span
        self.hint = hint
        self.notes = tuple(notes)

    def __str__(self) -> str:
        lines = self.span.describe("error", self.cause) if self.span else [self.cause]
        for note in self.notes:
            lines += note.span._replace(caller=None).describe("note", note.message)
        if self.hint:
            lines.append(f"help: {self.hint}")
        return "\n".join(lines)


class DeviceError(RuntimeError):
    """A device is absent, or its driver reported a failure."""


class RaceError(RuntimeError):
    """The emulator saw a data race, or a read of shared memory that nothing had written."""


class PerformanceWarning(Warning):
    """A line is far slower than its source suggests. The message gives the cause and the remedy."""


class InternalError(RuntimeError):
    """A bug in Wootz itself, with the stage that failed and the code that it was given."""

    def __init__(self, stage: str, problem: str, code: str = "") -> None:
        super().__init__(f"Wootz has a bug in {stage}: {problem}" + (f"\n\n{code}" if code else ""))
        self.stage = stage
        self.problem = problem
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return InternalError, (self.stage, self.problem, self.code)
