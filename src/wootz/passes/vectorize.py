"""Runs several threads at once as the lanes of vectors, as ISPC does (Pharr and Mark, 2012).

A varying value becomes a vector. A uniform or strided one stays a scalar, that of the first lane.
Where threads part ways both ways are run, under a mask of the lanes that took each. Whenever
an operation with effects runs, at least one lane is on.
"""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from wootz.dtypes import DType, bool_, int32, int64
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import (
    Effect,
    Function,
    Op,
    Region,
    Value,
    constant,
    is_undefined,
    literal,
    undefined,
)
from wootz.ir.module import callee_of
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Pointer, Space, Type, dtype_of, pointer_of, scalar_of
from wootz.passes.cooperation.atomics import add_run
from wootz.passes.dead_code import remove_dead_code

# An arm of at most this many operations costs less to run than to test for.
_CHEAP = 16
# Each guess that an access is consecutive is a branch, and LLVM's time grows with their square.
_MAX_GUESSES = 128
_WIDEST_STRIDE = 4
# A loop with more operations gains less from running without masks than a second copy costs.
_MAX_COPIED = 128

POSITIONS = (ops.index, ops.group_index, ops.thread_index)


class Vectorizer(Rewriter):
    """Requires legal IR without barriers.

    `position` gives the first lane's value of an operation among `POSITIONS`. `used` has every
    value that is used. Thread memory is interleaved: `threads` threads share each allocation,
    and the first lane is number `first_thread` among them.
    """

    def __init__(
        self,
        b: Builder,
        width: int,
        uniformity: Uniformity,
        used: set[Value],
        position: Callable[[Op], Value],
        threads: int | None = None,
        first_thread: Value | None = None,
    ) -> None:
        super().__init__(b)
        self.width = width
        self.strides = uniformity
        self.used = used
        self.position = position
        self.threads = threads or width
        self.first_thread = first_thread or constant(int32, 0)
        self.everyone = constant(Lanes(bool_, width), True)
        self.mask: Value = self.everyone
        self.guesses = 0

    # Forms

    def lanes_type(self, type: Type) -> Lanes:
        return Lanes(scalar_of(type), self.width)

    def type_for(self, old: Value) -> Type:
        return self.lanes_type(old.type) if self.strides[old] is None else old.type

    def spread(self, first: Value, stride: int = 0) -> Value:
        """The vector that starts at `first` and goes up by `stride`."""
        b, type = self.b, self.lanes_type(first.type)
        copies = b(ops.splat, first, type=type)
        return (
            b(ops.add, copies, b(ops.mul, b(ops.lane_numbers, type=type), stride))
            if stride
            else copies
        )

    def vector(self, old: Value) -> Value:
        stride = self.strides[old]
        return self[old] if stride is None else self.spread(self[old], stride)

    def vector_or_scalar(self, old: Value) -> Value:
        return self[old] if self.strides[old] == 0 else self.vector(old)

    def in_form(self, olds: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        """Each of `olds`, as a vector if its model varies."""
        pairs = zip(olds, models, strict=True)
        return [
            self.vector(old) if self.strides[model] is None else self[old] for old, model in pairs
        ]

    def any(self, mask: Value) -> Value:
        return self.b(ops.reduce_lanes, mask, operator="or")

    def limit_to(self, count: Value) -> None:
        """Turn off all but the first `count` lanes."""
        numbers = self.b(ops.lane_numbers, type=self.lanes_type(count.type))
        self.mask = self.b(ops.lt, numbers, self.spread(count))

    # Operations

    def run(self, operations: Iterable[Op]) -> None:
        waiting = deque(operations)
        while waiting:
            op = waiting.popleft()
            if waiting and self.is_pair(op, waiting[0]):
                self.access_pair(op, waiting.popleft())
            else:
                super().run([op])

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, kind = self.b, op.kind
        if kind is ops.if_:
            return self.branch(op)
        if kind is ops.loop:
            return self.loop(op)
        if kind is ops.load or kind is ops.store:
            return self.access(op)
        if kind is ops.atomic or kind is ops.report:
            return self.one_at_a_time(op)
        if kind is ops.simd_barrier:
            return []
        if kind.effects & Effect.CONVERGES:
            return [self.across_lanes(op)]
        if kind is ops.coherent:
            fails = b(ops.and_, self.mask, b(ops.not_, self.vector(op.operands[0])))
            return [b(ops.not_, self.any(fails))]
        if kind in POSITIONS:
            return [b.convert(self.position(op), dtype_of(op.result.type))]
        if kind is ops.allocate and pointer_of(op.result.type).space is Space.THREAD:
            return [b(kind, type=op.result.type, count=op.attributes["count"] * self.threads)]
        if not op.results or self.strides[op.result] is not None:
            return super().rewrite(op)
        operands = list(map(self.vector, op.operands))
        if kind is ops.select:
            operands[0] = self.vector_or_scalar(op.operands[0])
        type = self.lanes_type(op.result.type)
        if kind is ops.call:
            return [self.call(op, operands, type)]
        return [b(kind, *operands, type=type, **op.attributes)]

    def call(self, op: Op, arguments: Sequence[Value], type: Type) -> Value:
        """A callee takes no mask. Lanes that are off get ones, which send no routine a slow way."""
        b, callee = self.b, callee_of(op)
        if callee.body.has(ops.if_, ops.loop):
            arguments = [b(ops.select, self.mask, argument, 1) for argument in arguments]
        attributes = op.attributes | {
            "callee": vector_variant(callee, self.width),
            "scalar": callee,
        }
        return b(ops.call, *arguments, type=type, **attributes)

    def branch(self, op: Op) -> Sequence[Value]:
        b, (condition,), outer = self.b, op.operands, self.mask

        def run(region: Region) -> list[Value]:
            self.run(region.ops)
            return self.in_form(region.results, op.results)

        if self.strides[condition] == 0:
            return b.if_(self[condition], lambda: run(op.regions[0]), lambda: run(op.regions[1]))

        def masked(region: Region, mask: Value) -> Sequence[Value]:
            self.mask = mask
            if self.is_cheap(region):
                return run(region)
            nothing = [undefined(self.type_for(result)) for result in op.results]
            is_entered = self.any(mask)
            if any(inner.attributes.get("fault") for inner in region.ops):
                is_entered = b(ops.not_, b(ops.likely, b(ops.not_, is_entered)))
            return b.if_(is_entered, lambda: run(region), lambda: nothing)

        taken = b(ops.and_, outer, self.vector(condition))
        skipped = b(ops.and_, outer, b(ops.not_, self.vector(condition)))
        arms = masked(op.regions[0], taken), masked(op.regions[1], skipped)
        self.mask = outer
        return [
            b(ops.select, taken, x, y)
            if self.strides[result] is None
            else y
            if is_undefined(old)
            else x
            for result, old, x, y in zip(op.results, op.regions[0].results, *arms, strict=True)
        ]

    def is_cheap(self, region: Region) -> bool:
        """Whether `region` is short, and harmless with every lane off."""
        for count, op in enumerate(region.walk()):
            if op.kind is ops.load or op.kind is ops.store:
                is_private = pointer_of(op.operands[0].type).space is Space.THREAD
                is_harmless = not (is_private or self.strides.is_uniform(*op.operands[:2]))
            else:
                is_harmless = op.kind not in (ops.loop, ops.call) and not op.kind.effects
            if count >= _CHEAP or not is_harmless:
                return False
        return True

    def loop(self, op: Op) -> Sequence[Value]:
        b, (region,), outer = self.b, op.regions, self.mask
        initial = self.in_form(op.operands, region.arguments)
        if not self.strides.diverges(op):
            return b.loop(initial, lambda *arguments: self.iteration(region, outer, arguments))

        # A lane that has left keeps its results: in the carried vector if there is one, and
        # otherwise in a vector of their own.
        count, strides = len(initial), [self.strides[value] for value in region.arguments]
        kept = [n for n in range(count) if op.results[n] in self.used]
        apart = {n: stride for n in kept if (stride := strides[n]) is not None}
        slots = {n: count + k for k, n in enumerate(apart)}

        def masked(active: Value, *arguments: Value) -> list[Value]:
            _, *carried = self.iteration(region, active, arguments[:count])
            carried += arguments[count:]
            for n in kept:
                slot, new = slots.get(n, n), self.vector(region.results[n + 1])
                carried[slot] = b(ops.select, active, new, arguments[slot])
            staying = b(ops.and_, active, self.vector(region.results[0]))
            return [self.any(staying), staying, *carried]

        if self.lanes_leave_together(region):
            state = self.while_all_stay(region, initial)
            state += [self.spread(state[1 + n], stride) for n, stride in apart.items()]
            _, *results = b.if_(self.any(state[0]), lambda: b.loop(state, masked), lambda: state)
        else:
            blanks = [undefined(self.lanes_type(op.results[n].type)) for n in apart]
            _, *results = b.loop([outer, *initial, *blanks], masked)
        self.mask = outer
        return [results[slots.get(n, n)] for n in range(count)]

    def iteration(self, body: Region, mask: Value, arguments: Sequence[Value]) -> list[Value]:
        self.mask = mask
        self.region(body, arguments)
        return [self[body.results[0]], *self.in_form(body.results[1:], body.arguments)]

    def lanes_leave_together(self, body: Region) -> bool:
        """Whether a short loop is like `range(thread, n, size)`, where only the end needs masks."""
        sides, inside = body.results[0].made_by(ops.lt), list(body.walk())
        return (
            sides is not None
            and (self.strides[sides[0]] or 0) > 0 == self.strides[sides[1]]
            and len(inside) <= _MAX_COPIED
            and not any(op.kind in (ops.loop, ops.allocate) for op in inside)
        )

    def while_all_stay(self, body: Region, initial: Sequence[Value]) -> list[Value]:
        """Run a loop without masks until a lane is off. Gives those still on, and its values."""
        b, state = self.b, [self.mask, *initial]
        assert body.results[0].op
        counter, stop = body.results[0].op.operands

        def unmasked(_: Value, *arguments: Value) -> list[Value]:
            staying, *carried = self.iteration(body, self.everyone, arguments)
            last = b(ops.add, self[counter], (self.width - 1) * (self.strides[counter] or 0))
            all_stay = b.all([b(ops.lt, self[counter], last), b(ops.lt, last, self[stop])])
            return [all_stay, staying, *carried]

        is_full = b(ops.reduce_lanes, self.mask, operator="and")
        return list(b.if_(is_full, lambda: b.loop(state, unmasked), lambda: state))

    def access(self, op: Op) -> Sequence[Value]:
        pointer, index, *stored = op.operands
        space, stride = pointer_of(pointer.type).space, self.strides[index]
        if space is Space.THREAD:
            return self.private_access(op)
        if self.strides.is_uniform(*op.operands):
            return super().rewrite(op)
        values, is_one_array = list(map(self.vector, stored)), self.strides[pointer] == 0
        if is_one_array and stride == 1:
            return self.move(op, self[index], self.mask, values)
        may_shuffle = is_one_array and space is not Space.CONSTANT
        if may_shuffle and stride == -1:
            return self.backwards(op, values)
        if may_shuffle and stride and 1 < stride <= _WIDEST_STRIDE and not values:
            return [self.load_spaced(op, stride)]
        if not may_shuffle:
            return self.move(op, self.vector(index), self.mask, values)
        return self.in_a_run(index, lambda place: self.move(op, place, self.mask, values))

    def in_a_run(self, index: Value, do: Callable[[Value], Sequence[Value]]) -> Sequence[Value]:
        """`do` at the lanes' places, or where they are consecutive, at the first."""
        b, places, is_likely = self.b, self.vector(index), self.strides.usual(index) == 1
        self.guesses += is_likely
        if not is_likely or self.guesses > _MAX_GUESSES:
            return do(places)
        # A clamped, wrapped or broadcast index is consecutive in all but a few vectors.
        first = b(ops.extract, places, constant(int32, 0))
        is_broken = self.any(b(ops.and_, self.mask, b(ops.ne, places, self.spread(first, 1))))
        return b.if_(is_broken, lambda: do(places), lambda: do(first))

    def shuffled(self, x: Value, y: Value, lanes: Iterable[int]) -> Value:
        if x is y is self.everyone:
            return x
        return self.b(ops.shuffle, x, y, type=x.type, lanes=tuple(lanes))

    def backwards(self, op: Op, values: Sequence[Value]) -> list[Value]:
        def flipped(x: Value) -> Value:
            return self.shuffled(x, x, reversed(range(self.width)))

        lowest = self.b(ops.sub, self[op.operands[1]], self.width - 1)
        loaded = self.move(op, lowest, flipped(self.mask), list(map(flipped, values)))
        return list(map(flipped, loaded))

    def load_spaced(self, op: Op, stride: int) -> Value:
        """Whole vectors and shuffles, in place of a gather.

        An element between two lanes' is read only if both are on, so it lies within the array.
        """
        b, width, mask = self.b, self.width, self.mask
        span = stride * (width - 1) + 1
        result = undefined(self.lanes_type(op.result.type))
        for start in (*range(0, span - width, width), span - width):
            elements = range(start, start + width)
            before = self.shuffled(mask, mask, (e // stride for e in elements))
            after = self.shuffled(mask, mask, (cdiv(e, stride) for e in elements))
            place = b(ops.add, self[op.operands[1]], start)
            (part,) = self.move(op, place, b(ops.and_, before, after), [])
            lanes = (
                width + k * stride - start if k * stride in elements else k for k in range(width)
            )
            result = self.shuffled(result, part, lanes)
        return result

    def is_pair(self, first: Op, second: Op) -> bool:
        """Whether two accesses cover consecutive elements between them, as those of the parts of
        complex numbers do.
        """
        if first.kind is not second.kind or first.kind not in (ops.load, ops.store):
            return False
        (pointer, index), terms = first.operands[:2], second.operands[1].made_by(ops.add)
        return (
            second.operands[0] is pointer
            and pointer_of(pointer.type).space in (Space.DEVICE, Space.GROUP)
            and (self.strides[pointer], self.strides[index]) == (0, 2)
            and bool(terms and terms[0] is index and literal(terms[1]) == 1)
        )

    def access_pair(self, first: Op, second: Op) -> None:
        """Two whole vectors and shuffles, in place of two gathers or scatters."""
        b, width, start, shuffled = self.b, self.width, self[first.operands[1]], self.shuffled
        b.span = first.span or b.span
        stored = [self.vector(value) for op in (first, second) for value in op.operands[2:]]
        halves = []
        for skipped in (0, width):
            woven = [k // 2 + k % 2 * width for k in range(skipped, skipped + width)]
            mask = shuffled(self.mask, self.mask, woven)
            values = [shuffled(stored[0], stored[1], woven)] if stored else []
            halves += self.move(first, b(ops.add, start, skipped), mask, values)
        for part, op in enumerate((first, second) if halves else ()):
            self.bind(op.results, [shuffled(halves[0], halves[1], range(part, 2 * width, 2))])

    def private_access(self, op: Op) -> Sequence[Value]:
        b, (pointer, index, *stored) = self.b, op.operands
        first = b.convert(self.first_thread, dtype_of(index.type))
        values = list(map(self.vector, stored))
        if not self.strides.is_uniform(pointer, index):
            rows = b(ops.mul, self.vector(index), self.threads)
            return self.move(op, b(ops.add, rows, self.spread(first, 1)), self.mask, values)
        # No other thread's element lies between, so a blend will do for a mask.
        place = b(ops.add, b(ops.mul, self[index], self.threads), first)
        if values and self.mask is not self.everyone:
            (old,) = self.move(op, place, self.everyone, [])
            values = [b(ops.select, self.mask, values[0], old)]
        return self.move(op, place, self.everyone, values)

    def move(self, op: Op, place: Value, mask: Value, values: Sequence[Value]) -> list[Value]:
        """Store `values`, or with none load, at a vector of places or from a scalar one on."""
        pointer, is_scattered = op.operands[0], isinstance(place.type, Lanes)
        operands = [self[pointer], place, mask, *values]
        if values:
            self.b.effect(ops.scatter if is_scattered else ops.store_lanes, *operands)
            return []
        type = self.lanes_type(pointer_of(pointer.type).element)
        return [self.b(ops.gather if is_scattered else ops.load_lanes, *operands, type=type)]

    def one_at_a_time(self, op: Op) -> Sequence[Value]:
        b, wanted = self.b, [result for result in op.results if result in self.used]
        combiner = None if wanted else ops.ATOMIC_COMBINERS.get(op.attributes.get("operator", ""))
        if combiner and self.strides.is_uniform(*op.operands[:2]):
            total = self.combined(combiner.name, op.operands[2])
            return self.serial(op, [*self.all(op.operands[:2]), total])
        if "privatise" in op.attributes and self.strides[op.operands[0]] == 0:
            pointer, index, value = op.operands

            def update(place: Value) -> Sequence[Value]:
                operands = [self[pointer], place, self.mask, self.vector(value)]
                b.effect(ops.atomic_lanes, *operands, **op.attributes)
                return []

            update(self[index]) if self.strides[index] == 1 else self.in_a_run(index, update)
            return [undefined(self.lanes_type(op.result.type))]
        if not wanted and self.may_add_run(op):
            places = self.vector(op.operands[1])
            first = b(ops.extract, places, constant(int32, 0))
            is_whole = b(ops.and_, self.mask, b(ops.eq, places, self.spread(first, 1)))
            b.if_(
                self.any(b(ops.not_, is_whole)),
                lambda: self.in_turn(op)[:0],
                lambda: self.add_run(op, first),
            )
            return [undefined(self.lanes_type(op.result.type))]
        return self.in_turn(op)

    def may_add_run(self, op: Op) -> bool:
        """Whether the lanes usually add to consecutive elements, several of which go at once."""
        if not 1 < op.attributes.get("width", 1) < self.width:
            return False
        pointer, index, _ = op.operands
        is_outer = pointer_of(pointer.type).space is Space.DEVICE
        return is_outer and self.strides[pointer] == 0 and self.strides.usual(index) == 1

    def add_run(self, op: Op, first: Value) -> Sequence[Value]:
        b, (pointer, _, value), zero = self.b, op.operands, constant(int64, 0)
        spilt = b(ops.allocate, type=Pointer(Space.THREAD, value.type), count=self.width)
        b.effect(ops.store_lanes, spilt, zero, self.everyone, self.vector(value))
        count = constant(int64, self.width)
        add_run(b, (self[pointer], first), (spilt, zero), count, op.attributes["width"])
        return []

    def in_turn(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, list(map(self.vector_or_scalar, op.operands))

        def body(left: Value, *results: Value) -> list[Value]:
            lane = b.convert(b(ops.ctz, left), int32)
            own = [b(ops.extract, v, lane) if isinstance(v.type, Lanes) else v for v in operands]
            olds = self.serial(op, own)
            left = b(ops.and_, left, b(ops.sub, left, 1))
            filled = (
                b(ops.insert, vector, lane, old) for vector, old in zip(results, olds, strict=True)
            )
            return [b(ops.ne, left, 0), left, *filled]

        blanks = [undefined(self.lanes_type(result.type)) for result in op.results]
        return b.loop([b(ops.mask_bits, self.mask), *blanks], body)[1:]

    def serial(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        """One lane's atomic or report. Group memory belongs to one worker, so needs no lock."""
        b = self.b
        if op.kind is ops.report or pointer_of(operands[0].type).space is not Space.GROUP:
            return self.copy(op, operands)
        pointer, index, *values = operands
        operator, old = op.attributes["operator"], b(ops.load, pointer, index)
        if operator == "compare_exchange":
            values = [b(ops.select, b(ops.eq, old, values[0]), values[1], old)]
        elif operator in ops.ATOMIC_COMBINERS:
            values = [b(ops.ATOMIC_COMBINERS[operator], old, values[0])]
        if values:
            b.effect(ops.store, pointer, index, values[0])
        return [old] * len(op.results)

    def neutral(self, operator: str, old: Value) -> Value:
        """The lanes of `old`, with those that are off made harmless to `operator`."""
        return self.b(
            ops.select, self.mask, self.vector(old), identity(operator, dtype_of(old.type))
        )

    def combined(self, operator: str, old: Value) -> Value:
        return self.b(ops.reduce_lanes, self.neutral(operator, old), operator=operator)

    def across_lanes(self, op: Op) -> Value:
        b, value = self.b, op.operands[0]
        if op.kind is ops.simd_reduce:
            return self.combined(op.attributes["operator"], value)
        if op.kind is ops.simd_ballot:
            return b(ops.mask_bits, b(ops.and_, self.mask, self.vector(value)))
        if op.kind is ops.simd_shuffle:
            lane = op.operands[1]
            kind = ops.extract if self.strides[lane] == 0 else ops.permute
            return b(kind, self.vector(value), self.vector_or_scalar(lane))
        total, numbers = (
            self.neutral("add", value),
            b(ops.lane_numbers, type=self.lanes_type(int32)),
        )
        for distance in (1 << n for n in range(self.width.bit_length() - 1)):
            source = b(ops.and_, b(ops.sub, numbers, distance), self.width - 1)
            added = b(ops.add, total, b(ops.permute, total, source))
            total = b(ops.select, b(ops.lt, numbers, distance), total, added)
        return total


@functools.lru_cache(256)
def vector_variant(callee: Function, width: int) -> Function:
    """`callee` for so many lanes, all of them on."""
    body = callee.body
    b = Builder(Region([Value(Lanes(dtype_of(p.type), width), p.name) for p in callee.parameters]))
    strides = Uniformity(body, no_position, given=dict.fromkeys(callee.parameters))
    vectorizer = Vectorizer(b, width, strides, set(body.uses()), no_position)
    vectorizer.region(body, b.region.arguments)
    b.region.results = list(map(vectorizer.vector, body.results))
    return remove_dead_code(Function(f"{callee.name}.x{width}", b.region))


def no_position(op: Op) -> NoReturn:
    raise AssertionError(f"code that belongs to no thread cannot hold `{op.kind}`")


def identity(operator: str, dtype: DType) -> float:
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return {"add": -0.0, "mul": 1, "minimum": high, "maximum": low, "and": -1, "or": 0, "xor": 0}[
        operator
    ]
