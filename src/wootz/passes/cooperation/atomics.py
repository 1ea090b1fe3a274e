"""Builds the atomics that a target lacks out of those on unsigned integers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from wootz import dtypes
from wootz.dtypes import uint32
from wootz.errors import CompileError
from wootz.integers import floor_log2
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Function, Op, Value, constant, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Pointer, Space, dtype_of, pointer_of
from wootz.passes.faults.reports import from_words, to_words

_LOCKED, _NAN = 0xFFF5A3C9, 0x7FF80000
"""High words of doubles. The first is a signalling NaN's, which no arithmetic gives."""


def lower_atomics(
    function: Function, adds_floats_in: Collection[Space], bits: Collection[int], size: int
) -> Function:
    """Requires: no lanes. Ensures: every atomic has one of the target's numbers of `bits`. The only
    one on floats is `add` of 32 bits or more, in the spaces given; if several such elements fit in
    the `size` bytes that the target can add to at once, it has their number as its `width`.
    """
    if not function.body.has(ops.atomic):
        return function
    return _Lowering(adds_floats_in, bits, size).function(function)


def add_run(
    b: Builder, target: tuple[Value, Value], source: tuple[Value, Value], count: Value, width: int
) -> None:
    """Add `count` consecutive elements atomically to as many. Each run is a pointer and an index.

    An aligned vector of `width` takes about as long as one element.
    """
    dtype, zero = dtype_of(pointer_of(source[0].type).element), constant(count.type, 0)

    def at(run: tuple[Value, Value], skipped: Value) -> tuple[Value, Value]:
        return run[0], b(ops.add, b.convert(run[1], dtypes.int64), skipped)

    def add_one(k: Value) -> None:
        b(ops.atomic, *at(target, k), b(ops.load, *at(source, k)), type=dtype, operator="add")

    def add_vector(k: Value) -> None:
        everyone = constant(Lanes(dtypes.bool_, width), True)
        lanes = b(ops.load_lanes, *at(source, k), everyone, type=Lanes(dtype, width))
        b.effect(ops.add_lanes, *at(target, k), lanes)

    base = b(ops.shr, b(ops.address, target[0]), floor_log2(dtype.itemsize))
    start = b(ops.minimum, b(ops.and_, b(ops.neg, at(target, base)[1]), width - 1), count)
    end = b(ops.add, start, b(ops.and_, b(ops.sub, count, start), -width))
    b.count(zero, start, 1, add_one)
    b.count(start, end, width, add_vector)
    b.count(end, count, 1, add_one)


class _Cell:
    """An element, as some bits of the unsigned integer that the target's atomics work on."""

    def __init__(self, b: Builder, pointer: Value, index: Value, bits: Collection[int]) -> None:
        space, element = pointer_of(pointer.type)
        self.b, self.dtype, self.index = b, dtype_of(element), index
        self.own = dtypes.integer(8 * self.dtype.itemsize, signed=False)
        self.word = self.own if self.own.bits in bits else uint32
        self.shift, further = constant(self.word, 0), []
        if self.word is not self.own:
            byte = b(ops.mul, b.convert(index, dtypes.int64), self.dtype.itemsize)
            skew = b(ops.and_, b(ops.add, b(ops.address, pointer), byte), self.word.itemsize - 1)
            self.shift, further = (
                b.convert(b(ops.mul, skew, 8), self.word),
                [b(ops.sub, byte, skew)],
            )
            self.index = constant(index.type, 0)
        self.words = b(ops.alias, pointer, *further, type=Pointer(space, self.word), offset=0)

    def atomic(self, operator: str, *words: Value) -> list[Value]:
        types, operands = [self.word] * (operator != "store"), [self.words, self.index, *words]
        return self.b.append(ops.atomic, operands, types, {"operator": operator}).results

    def read(self, word: Value) -> Value:
        own = self.b.convert(self.b(ops.shr, word, self.shift), self.own)
        return (self.b.bitcast if self.dtype.is_float else self.b.convert)(own, self.dtype)

    def placed(self, value: Value) -> Value:
        b = self.b
        return b(ops.shl, b.convert(b.convert(b.bits_of(value), self.own), self.word), self.shift)

    def update(self, change: Callable[[Value], Value]) -> list[Value]:
        """Gives the old word."""
        b = self.b
        others = b(ops.not_, self.placed(constant(self.own, -1)))

        def attempt(expected: Value) -> list[Value]:
            new = b(
                ops.or_, self.placed(change(self.read(expected))), b(ops.and_, expected, others)
            )
            # Most minima and maxima change nothing, and then need not contend for the element.
            (found,) = b.if_(
                b(ops.ne, new, expected),
                lambda: self.atomic("compare_exchange", expected, new),
                lambda: [expected],
            )
            return [b(ops.ne, found, expected), found]

        return b.loop(self.atomic("load"), attempt)


class _Halves:
    """An element of 64 bits, as its low word and its high word."""

    def __init__(self, b: Builder, pointer: Value, index: Value) -> None:
        type = Pointer(pointer_of(pointer.type).space, uint32)
        self.b, self.words = b, b(ops.alias, pointer, type=type, offset=0)
        self.first = b(ops.mul, b.convert(index, dtypes.int64), 2)

    def atomic(self, operator: str, half: int, word: Value) -> Value:
        index = self.b(ops.add, self.first, half)
        return self.b(ops.atomic, self.words, index, word, type=uint32, operator=operator)


def _under_lock(halves: _Halves, change: Callable[[Value], Value]) -> Value:
    """Change a double, and give its old value. The element is its own lock: whoever takes its high
    word leaves `_LOCKED` there until the new value is in place.

    The atomics are relaxed, so each is made to depend on the result of the one before. The lanes of
    a SIMD-group leave together: if a compiler could move the holder's work out of the loop, the
    holder would wait there for lanes that wait for it.
    """
    b, locked, zero = halves.b, constant(uint32, _LOCKED), constant(uint32, 0)

    def update(high: Value) -> list[Value]:
        old = from_words(b, [halves.atomic("exchange", 0, zero), high], dtypes.float64)
        low, high = to_words(b, change(old))
        is_intact = b(ops.eq, halves.atomic("exchange", 0, low), 0)
        is_sound = b(ops.and_, is_intact, b(ops.ne, high, locked))
        halves.atomic("exchange", 1, b(ops.select, is_sound, high, _NAN))
        return [old]

    def attempt(waits: Value, old: Value) -> list[Value]:
        (high,) = b.if_(waits, lambda: [halves.atomic("exchange", 1, locked)], lambda: [locked])
        holds = b(ops.ne, high, locked)
        (found,) = b.if_(holds, lambda: update(high), lambda: [old])
        waits = b(ops.and_, waits, b(ops.not_, holds))
        return [b(ops.ne, b(ops.simd_ballot, waits), 0), waits, found]

    return b.loop([TRUE, undefined(dtypes.float64)], attempt)[1]


class _Lowering(Rewriter):
    def __init__(self, adds_floats_in: Collection[Space], bits: Collection[int], size: int) -> None:
        super().__init__()
        self.adds_floats_in, self.bits, self.size = adds_floats_in, bits, size

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is not ops.atomic:
            return super().rewrite(op)
        b, operator = self.b, op.attributes["operator"]
        pointer, index, *values = self.all(op.operands)
        space, dtype = pointer_of(pointer.type).space, dtype_of(pointer_of(pointer.type).element)

        def changed(old: Value) -> Value:
            if operator in ops.ATOMIC_COMBINERS:
                return b(ops.ATOMIC_COMBINERS[operator], old, values[0])
            if operator == "compare_exchange":
                is_expected = b(ops.eq, b.bits_of(old), b.bits_of(values[0]))
                return b(ops.select, is_expected, values[1], old)
            return values[0] if values else old

        if dtype.bits > max(self.bits) and dtype.is_float:
            return [_under_lock(_Halves(b, pointer, index), changed)][: len(op.results)]
        if dtype.bits > max(self.bits):
            return self.in_halves(op, _Halves(b, pointer, index), values)
        if (
            dtype.is_float
            and dtype.bits >= 32
            and operator == "add"
            and space in self.adds_floats_in
        ):
            width = self.size // dtype.itemsize
            facts = op.attributes | ({"width": width} if width > 1 else {})
            return [b(ops.atomic, pointer, index, *values, type=dtype, **facts)]
        if (dtype.is_integer and dtype.bits in self.bits) or "privatise" in op.attributes:
            return super().rewrite(op)
        cell = _Cell(b, pointer, index, self.bits)
        is_partial_swap = operator == "compare_exchange" and cell.word is not cell.own
        if operator in ops.ATOMIC_COMBINERS or is_partial_swap:
            olds = cell.update(changed)
        else:
            olds = cell.atomic(operator, *map(cell.placed, values))
        return list(map(cell.read, olds))

    def in_halves(self, op: Op, halves: _Halves, values: Sequence[Value]) -> list[Value]:
        """An update whose result is unused need be right only once all are done. So whoever
        carries out of the low half adds that to the high one.
        """
        b, operator = self.b, op.attributes["operator"]
        if "update" not in op.attributes:
            raise CompileError(
                "several threads may make this update at once, and there are no 64-bit atomics",
                op.span,
                hint="use an array of 32-bit elements",
            )
        low, high = (b.convert(half, uint32) for half in (values[0], b(ops.shr, values[0], 32)))
        old = halves.atomic(operator, 0, low)
        if operator == "add":
            high = b(ops.add, high, b.convert(b(ops.lt, b(ops.add, old, low), low), uint32))

        def update_high() -> Sequence[Value]:
            halves.atomic(operator, 1, high)
            return ()

        b.if_(b(ops.ne, high, -(operator == "and")), update_high)
        return [undefined(op.result.type)]
