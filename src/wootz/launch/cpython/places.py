"""Where in a kernel a thread is: at which call, and in which iteration of each loop around it.

Lanes meet at a `wz.simd` operation only if all of that is the same for them. CPython does not count
iterations, so a trace function does, and passes each event on to the debugger if there is one.
"""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple, TypeAlias

from wootz.errors import CompileError, Span
from wootz.frontend import source
from wootz.frontend.source import lines_of
from wootz.launch.cpython.fibres import Leave
from wootz.provenance import is_users, package_of

Place: TypeAlias = tuple[tuple[int, int, int], ...]
"""A line, a column and an iteration for each loop and call. Earlier places compare as less."""
Trace: TypeAlias = Callable[[FrameType, str, Any], Any]


class _Loop(NamedTuple):
    """The lines on which a loop's head and its body begin, and that on which its body ends."""

    head: int
    body: int
    last: int


class _Code(NamedTuple):
    loops: list[_Loop]
    positions: list[Any]


def frames(frame: FrameType | None, base: FrameType | None) -> Iterator[FrameType]:
    """The user's frames from `frame` out to `base`."""
    while frame and frame is not base:
        if is_users(frame):
            yield frame
        frame = frame.f_back


def span_of(frame: FrameType, offset: int, caller: Span | None = None) -> Span:
    code = frame.f_code
    line, last, column, end = list(code.co_positions())[offset // 2]
    text = "".join(
        lines_of(code.co_filename, frame.f_globals)[(line or 0) - 1 : line or 0]
    ).rstrip()
    start, stop = (len(text.encode()[:n].decode(errors="ignore")) for n in (column or 0, end))
    stop = stop if last == line else len(text)
    return Span(code.co_filename, line or 0, start, stop, text, code.co_name, caller)


def span_of_fault(traceback: TracebackType | None) -> Span | None:
    span = None
    while traceback:
        if is_users(traceback.tb_frame):
            span = span_of(traceback.tb_frame, traceback.tb_lasti, span)
        traceback = traceback.tb_next
    return span


class _Frame:
    """The trace function of one frame. `debugger` is the one that it stands in for."""

    def __init__(self, tracer: LineTracer, loops: list[_Loop], debugger: Trace | None) -> None:
        self.tracer, self.debugger = tracer, debugger
        self.iterations = dict.fromkeys(loops, 0)
        self._line = 0

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Trace:
        if event == "line":
            if self.tracer.is_closed and self.iterations:
                raise Leave
            line, before, self._line = frame.f_lineno, self._line, frame.f_lineno
            for loop in self.iterations:
                if not loop.head <= before <= loop.last:
                    self.iterations[loop] = 0
                elif before >= loop.body and loop.head <= line < max(loop.body, loop.head + 1):
                    self.iterations[loop] += 1
        elif event == "return" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            self.tracer.traced.pop(frame, None)
        if self.debugger:
            self.debugger = self.debugger(frame, event, argument) or self.debugger
            self.tracer.stand_in(frame)
        return self


class LineTracer:
    """The trace function of all the threads of one launch, of which only one runs at a time."""

    def __init__(self) -> None:
        self.traced: dict[FrameType, _Frame] = {}
        self.is_closed = False
        self._debugger: Any = sys.gettrace()
        self._codes: dict[CodeType, _Code] = {}

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        if frame.f_code.co_name == "set_trace" and package_of(frame) == "bdb":
            sys.setprofile(functools.partial(self._await_debugger, frame))
        debugger = None
        if self._debugger:
            debugger = self._debugger(frame, event, argument)
            self.stand_in(frame.f_back)
        if frame in self.traced:  # A generator goes on.
            self.traced[frame].debugger = debugger
        elif debugger or (is_users(frame) and self._code(frame).loops):
            self._trace(frame, debugger)
        return self.traced.get(frame)

    def close(self) -> None:
        """Stop any loop that still runs: Ctrl-C reaches only the thread that waits for it."""
        self.is_closed = True

    def _await_debugger(self, starter: FrameType, frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame is starter:
            sys.setprofile(None)
            self.stand_in(frame.f_back)

    def stand_in(self, frame: FrameType | None) -> None:
        """A debugger sets and clears trace functions as it likes. Step in before it again."""
        if sys.gettrace() is not self:
            self._debugger = sys.gettrace()
            sys.settrace(self)
        while frame:
            if frame not in self.traced and frame.f_trace:
                self._trace(frame, None)
            if (own := self.traced.get(frame)) and frame.f_trace is not own:
                own.debugger, frame.f_trace = frame.f_trace, own
            frame = frame.f_back

    def _trace(self, frame: FrameType, debugger: Trace | None) -> None:
        loops = self._code(frame).loops if is_users(frame) else []
        self.traced[frame] = _Frame(self, loops, debugger)

    def _code(self, frame: FrameType) -> _Code:
        code = frame.f_code
        if code not in self._codes:
            self._codes[code] = _Code(_loops_of(frame), list(code.co_positions()))
        return self._codes[code]

    def place(self, frame: FrameType | None) -> Place:
        """Where the thread is that runs `frame`. A call ends after those in its arguments."""
        steps = []
        for each in frames(frame, None):
            line, last, _, end = self._code(each).positions[each.f_lasti // 2]
            steps.append((last or 0, end or 0, 0))
            loops = self.traced[each].iterations if each in self.traced else {}
            around = [loop for loop in loops if loop.head <= (line or 0) <= loop.last]
            steps += [(loop.head, 0, loops[loop]) for loop in reversed(around)]
        return tuple(reversed(steps))


def _loops_of(frame: FrameType) -> list[_Loop]:
    """The loops in the frame's function, outer ones first."""
    code = frame.f_code
    if code.co_name.startswith("<"):  # A lambda or a comprehension has no statements.
        return []
    cells = tuple(CellType() for _ in code.co_freevars)
    try:
        _, definition = source.definition(FunctionType(code, frame.f_globals, closure=cells))
    except CompileError:
        return []
    return sorted(
        _Loop(node.lineno, node.body[0].lineno, node.body[-1].end_lineno or 0)
        for node in ast.walk(definition)
        if isinstance(node, ast.For | ast.While)
    )
