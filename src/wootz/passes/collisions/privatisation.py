"""Atomic privatisation: a CPU's worker updates an array with plain loads and stores.

If nothing else looks at the array meanwhile, the worker may update a copy of it, and merge that
afterwards; otherwise it must be the only worker. The code is written for either, and for atomics
too. `runtime/cpu/privatisation.py` chooses among them by the sizes of the job and of the arrays.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, bool_, int32, int64, uint64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of_one, trips_of
from wootz.ir.analyses.pointers import Origins, layouts
from wootz.ir.builder import Builder
from wootz.ir.core import (
    Axes,
    Function,
    Geometry,
    Op,
    Region,
    Role,
    Value,
    constant,
    defined_in,
    literal,
    undefined,
)
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Pointer, Space, Type, dtype_of, pointer_of
from wootz.native import polling
from wootz.native import privatisation as record
from wootz.passes.collisions.queues import UpdateQueue
from wootz.passes.collisions.updates import IsApart, updates_in
from wootz.passes.host import outermost_batches
from wootz.passes.vectorize import identity

_USUAL_TRIPS = 32
_MOST_WORK, _MOST_MEMBERS = 1 << 20, 1 << 36
_MERGED_BYTES = 64
_CACHED_BYTES = 1 << 20
"""Up to a core's second level of cache, fetching ahead costs more than it saves."""
_MOST_UNSWITCHED = 400
_STAY_ATOMIC = {"takes", "rare"}
"""The attributes of a derivative's atomics that are not sums, or are too few to be worth a copy."""
_BLIND = (ops.assume, ops.address)
"""What takes a pointer and does not look at its memory."""


def mark_privatisable(function: Function, geometry: Geometry, is_apart: IsApart) -> Function:
    """Requires: no dead code. Ensures, in place: the updates and atomics that a worker need not
    make atomic have the attribute `privatise`.

    It is "copy" where the array is only ever combined with by one operator. If that leaves out
    most of them, it is "alone" for the author's `+=` and its kin, and for the sums of gradients.
    """
    batches = (loop.regions[0] for loop in outermost_batches(function.body))
    for team in [function.body] if geometry.rank else batches:
        _mark(function, team, is_apart)
    return function


def _mark(function: Function, team: Region, is_apart: IsApart) -> None:
    updates = list(updates_in(team))
    if not (updates or team.has(ops.atomic)) or team.has(ops.fence):
        return
    origins, used, known = Origins(function), set(team.uses()), layouts(function)
    local = defined_in(team).difference(function.parameters)
    operators = {update.store: update.operator for update in updates if update.operator}
    own_loads = {update.between[0] for update in updates if update.operator}
    for op in (op for op in team.walk() if _STAY_ATOMIC.isdisjoint(op.attributes)):
        if op.kind is ops.atomic and pointer_of(op.operands[0].type).space is Space.DEVICE:
            if op.attributes["operator"] not in ops.ATOMIC_COMBINERS or op.result in used:
                return  # It may be how one thread waits for another.
            operators[op] = op.attributes["operator"]
    sites: defaultdict[Value, list[Op]] = defaultdict(list)
    touched: set[Value] = set()
    for op in team.walk():
        if op in operators and op.operands[0] not in local and _is_plain(op, operators[op]):
            sites[op.operands[0]].append(op)
        elif op not in own_loads and op.kind not in _BLIND:
            touched.update(*(origins[v] for v in op.operands if isinstance(v.type, Pointer)))

    def may_copy(array: Value) -> bool:
        others = touched.union(*(origins[other] for other in sites if other is not array))
        is_alike = len({operators[op] for op in sites[array]}) == 1
        return is_alike and array in known and array not in others and is_apart(array, others)

    copied = [op for array in sites if may_copy(array) for op in sites[array]]
    alone = [op for own in sites.values() for op in own if not _is_explicit(op)]
    if 2 * len(copied) < len(alone):
        copied.clear()
    for op in copied or alone:
        op.attributes = op.attributes | {"privatise": "copy" if copied else "alone"}


def _is_explicit(op: Op) -> bool:
    """Whether the author asked for an atomic."""
    return "update" not in op.attributes and "sums" not in op.attributes


def _is_plain(op: Op, operator: str) -> bool:
    """Whether the update is one instruction, which needs no more lowering."""
    space, element = pointer_of(op.operands[0].type)
    dtype = dtype_of(element)
    is_sum = dtype.is_float and dtype.bits >= 32 and operator == "add"
    return space is Space.DEVICE and (is_sum or not dtype.is_float)


class Job(NamedTuple):
    """The grid has a member for every `unit` threads. Each does about so much `work` and so many
    `updates`.
    """

    unit: int
    work: int
    updates: int

    @classmethod
    def of(cls, body: Region, unit: int = 1) -> Job:
        """Loops must still be `for`."""
        work, updates = (
            min(_total(body, count), _MOST_WORK)
            for count in (cost_of_one, lambda op: "privatise" in op.attributes)
        )
        return cls(unit, work, updates)


def _total(region: Region, count: Callable[[Op], int]) -> int:
    def trips(op: Op) -> int:
        return (trips_of(op) or _USUAL_TRIPS) if op.kind in ops.LOOPS else 1

    return sum(
        count(op) + trips(op) * sum(_total(inner, count) for inner in op.regions)
        for op in region.ops
    )


def privatise(function: Function, job: Job, item: Sequence[int] | None = None) -> Function:
    """Requires: it takes a `RANGE` of a kernel's items, each of `item` threads; or with `None`, a
    task's `CHUNK`.

    Ensures: no `privatise`, and no `atomic_lanes`.
    """
    marked = [op for op in function.body.walk() if "privatise" in op.attributes]
    if not marked:
        return function
    privatiser = _Privatiser(function, marked)
    b, (first, last) = privatiser.b, function.having(Role.RANGE, Role.CHUNK)
    sizes = function.having(Role.GRID)
    product = functools.partial(functools.reduce, functools.partial(b, ops.mul))

    def count(size: Value, each: int) -> Value:
        whole = b(ops.floordiv, b.convert(b(ops.add, size, each - 1), uint64), each)
        return b.convert(whole, int64)

    members = b(ops.minimum, count(product(sizes), job.unit), _MOST_MEMBERS)
    if item is None:
        span = first, b(ops.add, first, 1), last
    else:
        span = first, last, product(map(count, sizes, item))
    begin, end = privatiser.begin(*span, *(b(ops.mul, members, n) for n in (job.work, job.updates)))

    def run(*limits: Value) -> list[Value]:
        def copy() -> list[Value]:
            privatiser.run(op for op in function.body.ops if op.kind is not ops.assume)
            return []

        privatiser.bind([first, last], limits)
        # A short scalar loop would feel the test of the mode, so it is unswitched.
        is_short = sum(1 for _ in function.body.walk()) <= _MOST_UNSWITCHED
        is_scalar = not function.body.has(ops.atomic_lanes)
        return [*b.if_(privatiser.is_atomic, copy, copy)] if is_short and is_scalar else copy()

    if item is None:
        b.count(begin, end, 1, lambda chunk: run(chunk, last))
    else:
        b.if_(b(ops.lt, begin, end), lambda: run(begin, end))
    privatiser.end()
    return function.with_body(b.region)


class _Array(NamedTuple):
    """Its elements lie from the index `low` on, among `length`."""

    pointer: Value
    operator: str
    low: Value
    length: Value

    @property
    def dtype(self) -> DType:
        return dtype_of(pointer_of(self.pointer.type).element)

    @property
    def neutral(self) -> Any:
        number = identity(ops.ATOMIC_COMBINERS[self.operator].name, self.dtype)
        return literal(constant(self.dtype, number))


class _Privatiser(Rewriter):
    """`places` has for each array that may be copied where this worker's updates of it go."""

    def __init__(self, function: Function, marked: Sequence[Op]) -> None:
        super().__init__(Builder(Region(function.parameters)))
        self.run(op for op in function.body.ops if op.kind is ops.assume)
        known = layouts(function)
        copied = {op.operands[0]: op for op in marked if op.attributes["privatise"] == "copy"}
        self.arrays = [
            _Array(pointer, op.attributes["operator"], *self.extent(known[pointer]))
            for pointer, op in copied.items()
        ]
        self.is_explicit = any(map(_is_explicit, marked))
        words = record.FIRST_ARRAY + len(self.arrays) * record.ARRAY_WORDS
        self.record = self.b(ops.allocate, type=Pointer(Space.THREAD, int64), count=words)
        self.places: dict[Value, Value] = {}
        self.scatters = [op.operands for op in marked if op.kind is ops.atomic_lanes]
        self.queues: dict[tuple[Value, Type, Type], UpdateQueue] = {}

    def extent(self, layout: Axes) -> tuple[Value, Value]:
        b, low, count = self.b, constant(int64, 0), constant(int64, 1)
        for size, stride in layout.axes:
            reach = b(ops.mul, b(ops.maximum, b(ops.sub, size, 1), 0), stride)
            low = b(ops.add, low, b(ops.minimum, reach, 0))
            count = b(ops.add, count, b(ops.abs_, reach))
        is_full = b.all(b(ops.lt, 0, size) for size, _ in layout.axes)
        return b(ops.mul, low, layout.parts), b(
            ops.mul, b(ops.select, is_full, count, 0), layout.parts
        )

    def service(self, name: str, *arguments: Value, type: Pointer | DType = int64) -> Value:
        return self.b(ops.service, self.record, *arguments, type=type, name=name)

    def begin(self, *facts: Value) -> list[Value]:
        """Takes the record's words from `BEGIN` to `UPDATES`, and gives the items to run."""
        b = self.b
        words = [*facts, constant(int64, self.is_explicit), constant(int64, len(self.arrays))]
        for array in self.arrays:
            size, neutral = array.dtype.itemsize, array.neutral
            low = b(ops.add, b(ops.address, array.pointer), b(ops.mul, array.low, size))
            filler = np.full(8 // size, neutral, array.dtype.dtype).view(np.int64)[0]
            high = b(ops.add, low, b(ops.mul, array.length, size))
            words += [low, high, constant(int64, filler), constant(int64, 0)]
        for position, word in enumerate(words, record.BEGIN):
            b.effect(ops.store, self.record, constant(int32, position), word)
        self.mode = b(
            ops.service, self.record, type=int64, name="begin_updates", undo="end_updates"
        )
        self.is_atomic = b(ops.eq, self.mode, record.ATOMIC)
        b.if_(b(ops.lt, self.mode, record.MERGE), self.claim)
        for number, array in enumerate(self.arrays):
            type = pointer_of(array.pointer.type)
            lowest = self.service("copy_of", constant(int64, number), type=type)
            back = b(ops.mul, array.low, -array.dtype.itemsize)
            self.places[array.pointer] = b(ops.alias, lowest, back, type=type, offset=0)
            self.make_queues(array)
        return [b(ops.load, self.record, constant(int32, k)) for k in (record.BEGIN, record.END)]

    def make_queues(self, array: _Array) -> None:
        """One for each kind of vector that is scattered into `array`."""
        b, place = self.b, self.places[array.pointer]
        update = functools.partial(self.plainly, place, operator=array.operator)
        for pointer, indices, _, values in self.scatters:
            key = pointer, indices.type, values.type
            if pointer is not array.pointer or key in self.queues or array.dtype is bool_:
                continue
            if isinstance(indices.type, Lanes) and isinstance(values.type, Lanes):
                is_large = b(ops.lt, _CACHED_BYTES // array.dtype.itemsize, array.length)
                types = indices.type, values.type
                self.queues[key] = UpdateQueue(b, place, types, is_large, update)

    def claim(self) -> Sequence[Value]:
        b = self.b

        def attempt(number: Value) -> list[Value]:
            is_refused = b(ops.eq, self.service("claim", number), 0)
            b.effect(ops.safepoint, b(ops.select, is_refused, constant(int64, polling.INTERVAL), 0))
            return [is_refused, b(ops.add, number, 1)]

        return b.loop([constant(int64, 0)], attempt)[:0]

    def end(self) -> None:
        b = self.b

        def merge() -> list[Value]:
            self.claim()
            for array in self.arrays:
                b.if_(
                    b(ops.eq, self.mode, record.MERGE),
                    functools.partial(self.merge, array),
                    functools.partial(self.merge_atomically, array),
                )
            return []

        for queue in self.queues.values():
            queue.drain()
        has_copies = b(ops.lt, 0, b(ops.load, self.record, constant(int32, record.ARRAYS)))
        b.if_(b(ops.and_, b(ops.le, record.MERGE, self.mode), has_copies), merge)
        self.service("end_updates")

    def has_changed(self, array: _Array, value: Value) -> Value:
        """An element that has not may belong to another array, or lie past the end."""
        neutral = constant(value.type, array.neutral)
        return self.b(ops.ne, self.b.bits_of(value), self.b.bits_of(neutral))

    def merge(self, array: _Array) -> Sequence[Value]:
        b, lanes = self.b, Lanes(array.dtype, min(_MERGED_BYTES // array.dtype.itemsize, 32))
        everyone = constant(Lanes(bool_, lanes.width), True)

        def vector(index: Value) -> None:
            own = b(ops.load_lanes, self.places[array.pointer], index, everyone, type=lanes)
            changed = self.has_changed(array, own)

            def apply(mask: Value) -> Sequence[Value]:
                return self.combine_lanes(array.pointer, index, mask, own, array.operator)

            b.if_(
                b(ops.reduce_lanes, changed, operator="and"),
                lambda: apply(everyone),
                lambda: b.if_(b(ops.reduce_lanes, changed, operator="or"), lambda: apply(changed)),
            )

        return b.count(array.low, b(ops.add, array.low, array.length), lanes.width, vector)

    def merge_atomically(self, array: _Array) -> Sequence[Value]:
        b = self.b

        def element(index: Value) -> None:
            own = b(ops.load, self.places[array.pointer], index)
            apply = functools.partial(self.atomically, array.pointer, index, own, array.operator)
            b.if_(self.has_changed(array, own), apply)

        return b.count(array.low, b(ops.add, array.low, array.length), 1, element)

    # The updates

    def rewrite(self, op: Op) -> Sequence[Value]:
        if "privatise" not in op.attributes:
            return super().rewrite(op)
        b, operator = self.b, op.attributes["operator"]
        pointer, *operands = self.all(op.operands)
        place = self.places.get(pointer, pointer)
        if op.kind is ops.atomic:
            b.if_(
                self.is_atomic,
                lambda: self.atomically(pointer, operands[0], operands[1], operator),
                lambda: self.plainly(place, operands[0], operands[1], operator),
            )
            return [undefined(op.result.type)]
        indices, mask, values = operands

        def in_turn(update: Callable[..., Sequence[Value]], array: Value) -> Sequence[Value]:
            def lane(left: Value) -> list[Value]:
                number = b.convert(b(ops.ctz, left), int32)
                update(array, self.lane(indices, number), self.lane(values, number), operator)
                left = b(ops.and_, left, b(ops.sub, left, 1))
                return [b(ops.ne, left, 0), left]

            return b.loop([b(ops.mask_bits, mask)], lane)[:0]

        def unrolled() -> Sequence[Value]:
            assert isinstance(mask.type, Lanes)
            if queue := self.queues.get((pointer, indices.type, values.type)):
                return queue.push(indices, values)
            for number in (constant(int32, n) for n in range(mask.type.width)):
                self.plainly(place, self.lane(indices, number), self.lane(values, number), operator)
            return ()

        def singly() -> Sequence[Value]:
            atomically = functools.partial(in_turn, self.atomically, pointer)
            return b.if_(self.is_atomic, atomically, lambda: in_turn(self.plainly, place))

        is_plain = b(ops.not_, self.is_atomic)
        if isinstance(indices.type, Lanes):
            is_full = b(ops.eq, b(ops.mask_bits, mask), (1 << indices.type.width) - 1)
            return b.if_(b(ops.likely, b(ops.and_, is_plain, is_full)), unrolled, singly)
        at_once = functools.partial(self.combine_lanes, place, indices, mask, values, operator)
        return b.if_(is_plain, at_once, singly)

    def lane(self, lanes: Value, number: Value) -> Value:
        """One of a vector, or of the consecutive numbers from a scalar on."""
        if isinstance(lanes.type, Lanes):
            return self.b(ops.extract, lanes, number)
        return self.b(ops.add, lanes, self.b.convert(number, dtype_of(lanes.type)))

    def atomically(self, array: Value, index: Value, value: Value, operator: str) -> list[Value]:
        if value.type is bool_:
            array = self.b(ops.alias, array, type=Pointer(Space.DEVICE, dtypes.uint8), offset=0)
            value = self.b.convert(value, dtypes.uint8)
        self.b(ops.atomic, array, index, value, type=value.type, operator=operator)
        return []

    def plainly(self, array: Value, index: Value, value: Value, operator: str) -> list[Value]:
        new = self.b(ops.ATOMIC_COMBINERS[operator], self.b(ops.load, array, index), value)
        self.b.effect(ops.store, array, index, new)
        return []

    def combine_lanes(
        self, array: Value, first: Value, mask: Value, values: Value, operator: str
    ) -> list[Value]:
        old = self.b(ops.load_lanes, array, first, mask, type=values.type)
        new = self.b(ops.ATOMIC_COMBINERS[operator], old, values)
        self.b.effect(ops.store_lanes, array, first, mask, new)
        return []
