"""Loops over tiles. Their bodies are written for one element, and the vectorizer widens them.

What is left of a row after its whole vectors is one narrower vector, so no access needs a mask.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import int64
from wootz.integers import cdiv, floor_log2
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, dtype_of
from wootz.passes.tiles.cpu.places import LazyTile, Place, Position, number
from wootz.passes.vectorize import Vectorizer, no_position

Legalize: TypeAlias = Callable[[Function], Function]
Body: TypeAlias = Callable[..., Sequence[Value] | None]
Visit: TypeAlias = Callable[[Builder, Position], None]


class PrefetchSchedule(NamedTuple):
    """So many `fetches` to spread over a loop. `run` takes a step's number, and that of all."""

    fetches: int = 0
    run: Callable[[Value, int], None] = lambda step, steps: None

    def share(self, b: Builder, step: Value, steps: int) -> PrefetchSchedule:
        """One step's part, as a schedule for a loop within that step."""

        def run(inner: Value, count: int) -> None:
            self.run(b(ops.add, b(ops.mul, step, count), inner), steps * count)

        return PrefetchSchedule(cdiv(self.fetches, steps), run)


class Core(NamedTuple):
    """A CPU has so many vector `registers`, and exchanges `atomic_size` bytes atomically."""

    registers: int
    register_size: int
    atomic_size: int
    has_fma: bool

    @property
    def lanes(self) -> int:
        """Two registers of float32, so that one's latency hides behind the other's."""
        return self.register_size // 2


def when(b: Builder, condition: Value, action: Callable[[], object]) -> None:
    def arm() -> list[Value]:
        action()
        return []

    b.if_(condition, arm)


class Loops:
    """Writes legal code. Widths are powers of two. `schedule` is for the next loop to take."""

    def __init__(self, b: Builder, core: Core, legalize: Legalize) -> None:
        self.b = b
        self.core = core
        self.legalize = legalize
        self.schedule = PrefetchSchedule()

    def take_schedule(self) -> PrefetchSchedule:
        schedule, self.schedule = self.schedule, PrefetchSchedule()
        return schedule

    def count(
        self,
        start: Value | int,
        stop: Value | int,
        step: int,
        body: Body,
        initial: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """`body` takes the counter and the carried values, and gives the values to carry."""
        first, last = (number(v) if isinstance(v, int) else v for v in (start, stop))
        return self.b.count(first, last, step, body, initial)

    def nest(self, shape: Sequence[int], body: Callable[[Position], object]) -> None:
        """Run `body` at each position in `shape`, one at a time."""

        def level(*at: Value) -> None:
            if len(at) == len(shape):
                body(at)
            else:
                self.count(0, shape[len(at)], 1, lambda i: level(*at, i))

        level()

    def legal(self, body: Body, *arguments: Value) -> Region:
        """The scalar code that `body` writes, given a builder and `arguments`."""
        b = Builder(Region(arguments))
        b.span = self.b.span
        b.region.results = list(body(b, *arguments) or ())
        return self.legalize(Function("element", b.region)).body

    def alone(self, body: Body, *arguments: object) -> list[Value]:
        """Run `body` once. It takes a builder and `arguments`."""
        return Rewriter(self.b).region(self.legal(lambda b: body(b, *arguments)))

    def together(self, first: Value, width: int, body: Body, *vectors: Value) -> list[Value]:
        """Run `body` as lanes, for `width` numbers from `first` on.

        It takes a builder, its number, and its element of each of `vectors`.
        """
        region = self.legal(body, Value(int64), *(Value(dtype_of(v.type)) for v in vectors))
        given = {**dict.fromkeys(region.arguments), region.arguments[0]: 1}
        strides = Uniformity(region, no_position, given=given)
        vectorizer = Vectorizer(self.b, width, strides, set(region.uses()), no_position)
        vectorizer.region(region, [first, *vectors])
        return list(map(vectorizer.vector, region.results))

    def along(
        self, length: int, width: int, body: Body, initial: Sequence[Value] = ()
    ) -> Sequence[Value]:
        """`body` takes the first number and the width of each vector, and the carried values."""
        whole = length - length % width
        carried = self.count(0, whole, width, lambda at, *old: body(at, width, *old), initial)
        return (body(number(whole), length - whole, *carried) or ()) if whole < length else carried

    def for_each(self, shape: Sequence[int], visit: Visit, width: int | None = None) -> None:
        """Run `visit` at each position in `shape`, in vectors along the last axis."""
        if not shape:
            self.alone(visit, ())
            return
        lanes, schedule = width or self.core.lanes, self.take_schedule()

        def row(outer: Position) -> None:
            def vector(first: Value, width: int) -> None:
                schedule.run(*self.progress(shape, [*outer, first], lanes))
                self.together(first, width, lambda b, i: visit(b, [*outer, i]))

            self.along(shape[-1], lanes, vector)

        self.nest(shape[:-1], row)

    def progress(self, shape: Sequence[int], at: Position, width: int) -> tuple[Value, int]:
        """How many vectors of `shape` come before the one that starts `at`; and how many in all."""
        b, steps = self.b, cdiv(shape[-1], width)
        step = b(ops.shr, at[-1], floor_log2(width))
        for coordinate, size in zip(at[-2::-1], shape[-2::-1], strict=True):
            step, steps = b(ops.add, step, b(ops.mul, coordinate, steps)), steps * size
        return step, steps

    def fill(self, place: Place, shape: Sequence[int], lazy: LazyTile) -> None:
        self.for_each(shape, lambda b, at: place.write(b, at, lazy(b, at)))

    def shuffle(self, x: Value, y: Value, lanes: Sequence[int]) -> Value:
        type = Lanes(dtype_of(x.type), len(lanes))
        return self.b(ops.shuffle, x, y, type=type, lanes=tuple(lanes))
