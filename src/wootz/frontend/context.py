"""What every part of the interpreter shares while it compiles one function."""

from __future__ import annotations

import ast
import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wootz.dtypes import DType
from wootz.errors import CompileError, Note, Span
from wootz.frontend.captures import Captures
from wootz.frontend.state import Clash, Exit, MaybeBound, Slot, State
from wootz.frontend.values import (
    BatchRange,
    Decoder,
    Frame,
    LazyArray,
    NumberType,
    Object,
    OneShotIterator,
    Scalar,
    View,
    is_whole_array,
)
from wootz.ir import ops
from wootz.ir.analyses.invariance import Invariants
from wootz.ir.builder import FALSE, Builder
from wootz.ir.core import Region, Value
from wootz.ir.types import dtype_of
from wootz.native.status import Site

MAX_STEPS = 200_000
MAX_NESTING = 200


class Unreachable(Exception):
    """The path being compiled has faulted for certain, so nothing that follows it matters."""


class NeedsConstant(CompileError):
    """A run-time value stands where only a compile-time one can. Unrolling a loop may cure it."""


class LaunchMismatch(CompileError, ValueError):
    """The kernel is sound, but not for the grid or group size that it was launched with."""


ConstantTable: TypeAlias = tuple[list[Object], NumberType, NDArray[np.generic]]
"""Constants, their common type, and an array of them."""


class Mode(Enum):
    """How a derivative is taken."""

    FORWARD = "forward"
    REVERSE = "reverse"


@dataclass
class GridFacts:
    """What is known of the launch. `cooperative` is set when the kernel looks at its group, and
    `sees_threads` when it can tell the threads of one apart.

    A group size that was not given is `missing`, which is an error unless the kernel `has_tiles`.
    """

    threads: list[Value]
    group_size: tuple[int, ...] | None
    cooperative: bool = False
    sees_threads: bool = False
    has_tiles: bool = False
    missing: LaunchMismatch | None = None


@dataclass
class Loop:
    """A loop of the source: the variables that it assigns, and the ways out that it has."""

    frame: Frame
    assigned: frozenset[str]
    is_parallel: bool = False
    exits: set[Exit] = field(default_factory=set)


@dataclass
class Attempt:
    """One try at compiling the body of a loop that stays a loop, begun when the clock said `start`.

    `read_unbound` has the variables that it reads while they may be unassigned, each with the
    error to raise if no earlier iteration can have assigned it either.
    """

    start: int
    read_unbound: dict[Slot, CompileError | None] = field(default_factory=dict)


class Host(Protocol):
    """What only a host function can do. `host/arrays.py` has it."""

    def run_batch(self, loop: Loop, batch: BatchRange, body: Callable[[Object], None]) -> None: ...
    def demand(self, array: LazyArray) -> View: ...
    def flush(self) -> None: ...
    def full(self, shape: Sequence[Value], dtype: DType, value: Object) -> View: ...
    def tabulate(self, length: Value, item: Callable[[Object], Object]) -> Object: ...
    def assign(self, target: View, value: Object) -> None: ...
    def update(self, target: View, combine: Callable[..., Object], value: Object) -> None: ...
    def elementwise(self, function: Callable[..., Object], *given: Object) -> Object: ...
    def stored(self, value: Object) -> View: ...
    def fill(self, target: View, source: Object) -> Sequence[Value]: ...
    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType
    ) -> Object: ...
    def matmul(self, a: Object, b: Object) -> Object: ...


class Context(ABC):
    """`float` is the type in which a thread holds weak floats. Those among `invariants` are doubles
    even where that is float32, since the host works them out.
    """

    def __init__(self, frame: Frame, body: Region, float: DType, *, boundscheck: bool) -> None:
        self.frame = frame
        self.b = Builder(body)
        self.parameters = body.arguments
        self.float = float
        self.invariants = Invariants()
        self.names_doubles = False
        """Whether the user's code has asked for float64 or complex128 by name."""
        self.boundscheck = boundscheck
        self.grid: GridFacts | None = None
        self.host: Host | None = None
        self.state = State()
        self.captures = Captures()
        self.sites: list[Site] = []
        self.loops: list[Loop] = []
        self.attempts: list[Attempt] = []
        self.nesting = 0
        self.array_function: str | None = None
        """The name of the one that the user called, while it is being inlined."""
        self.order = 1
        """How many derivatives may be taken of this code; one is that of the whole kernel."""
        self.varying_arrays: set[Value] = set()
        """The pointers that a host function has made, or written through, within a derivative."""
        self.modes: tuple[Mode | None, ...] = ()
        """Those of the derivatives around this code. `None` is either."""
        self.user_span: Span | None = None
        """The user's function that our own code last called, for errors that have no other line."""
        self.tables: dict[tuple[int, bool], tuple[Object, ConstantTable | None]] = {}
        """Sequences that cannot change, by identity, each with what it holds as a table."""
        self.ranges: dict[Value, tuple[int, int]] = {}
        """The bounds of some integers that cannot have wrapped."""
        self.updates = itertools.count()
        self._steps = 0

    @abstractmethod
    def call(self, callee: Object, /, *arguments: Object, **keywords: Object) -> Object:
        """Compile a call of anything that the program can call."""

    @abstractmethod
    def perform(self, callee: Object, /, *arguments: Object, **keywords: Object) -> Object:
        """Compile a call for its effects. Its result may be a `Clash`."""

    @abstractmethod
    def generator(self, frame: Frame, body: Sequence[ast.stmt]) -> OneShotIterator:
        """An iterator over what `body` yields when it runs in `frame`."""

    @contextlib.contextmanager
    def visiting(self, frame: Frame) -> Iterator[None]:
        """Compile code that belongs to `frame`, then come back."""
        outer, span = self.frame, self.b.span
        self.frame = frame
        try:
            yield
        finally:
            self.frame, self.b.span = outer, span

    @contextlib.contextmanager
    def in_modes(self, *modes: Mode | None) -> Iterator[None]:
        outer, self.modes = self.modes, modes
        try:
            yield
        finally:
            self.modes = outer

    @property
    def is_in_batch(self) -> bool:
        return any(loop.is_parallel for loop in self.loops)

    def host_for(self, *operands: Object) -> Host | None:
        """The host, if there is one and some operand is a whole array."""
        return self.host if self.host and any(map(is_whole_array, operands)) else None

    def in_memory(self, value: Object) -> Object:
        """`value`, as a real array if it is a lazy one."""
        return self.host.demand(value) if self.host and isinstance(value, LazyArray) else value

    def step(self, count: int = 1) -> None:
        """Count an expression, or an item that is unrolled."""
        self._steps += count
        if self._steps > MAX_STEPS:
            self.fail(
                f"inlined and unrolled, the kernel has more than {MAX_STEPS:,} expressions",
                "use a loop over a range or an array, or split the kernel",
            )

    def fail(self, cause: str, hint: str | None = None) -> NoReturn:
        raise CompileError(cause, self.b.span or self.user_span, hint=hint)

    def require_constant(self, what: str) -> NoReturn:
        raise NeedsConstant(
            f"{what} must be known at compile time",
            self.b.span,
            hint="use a literal, a global, or a parameter annotated `wz.Const`",
        )

    def static_int(self, value: Object, what: str) -> int:
        if isinstance(value, Scalar) and dtype_of(value.value.type).is_integer:
            self.require_constant(what)
        if not isinstance(value, int | np.integer):
            self.fail(f"{what} must be an integer")
        return int(value)

    def usable(self, value: Object, what: str) -> Object:
        """What a slot holds, once it is sure to be a value."""
        if isinstance(value, MaybeBound):
            flag, value = value.is_bound, value.value
            cause = f"{what} is read before it is assigned"
            if flag is not True:
                self.check(
                    flag.value if isinstance(flag, Scalar) else FALSE, UnboundLocalError, cause
                )
            if flag is False:
                raise Unreachable
        if isinstance(value, Clash):
            if value.lazy:
                for array in value.lazy:
                    self.in_memory(array)
                return value.stand_in
            origin = None if value.span == self.b.span else value.span
            notes = [Note(origin, "it arises here")] if origin else []
            error = CompileError if value.final else NeedsConstant
            raise error(f"{what} {value.cause}", self.b.span, hint=value.hint, notes=notes)
        return value

    def site(self, render: Decoder, *values: Value) -> int:
        self.sites.append(Site(self.b.span, tuple(dtype_of(v.type) for v in values), render))
        return len(self.sites) - 1

    def check(self, condition: Value, error: type[Exception], message: str, *values: Value) -> None:
        """Fault unless `condition` holds. With `values`, `message` has a `{}` for each."""

        def render(numbers: Iterator[np.generic]) -> Exception:
            return error(message.format(*numbers) if values else message)

        self.b.effect(ops.check, condition, *values, site=self.site(render, *values))
