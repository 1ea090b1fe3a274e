"""A running sum or product in one pass over memory, for CUDA.

After Merrill and Garland, "Single-pass Parallel Prefix Scan with Decoupled Look-back" (2016). A
group publishes the total of its tile, adds up those of the tiles before it until it meets one that
has its whole prefix, and publishes its own. It may wait for earlier groups, which NVIDIA's GPUs
start first and never set aside. Apple promises no such thing.

Each 32 bits of a total are published in one word with their status, so no fence is needed.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from wootz.array.algorithms import reduction
from wootz.array.algorithms.accumulators import Combine, Flat, combiner, flattened
from wootz.array.algorithms.lines import Along, Chunk, Lines, Split, Spread
from wootz.array.algorithms.prefixes import ScanSetup, places_in_tile, scanned
from wootz.array.core import Array, Template
from wootz.array.engine import inference
from wootz.dtypes import DType, int32, uint32, uint64
from wootz.frontend.signature import ArgumentType, ScalarType
from wootz.language import atomic, group, simd
from wootz.language.elementwise import bitcast, ctz, where
from wootz.language.summation import in_pairs
from wootz.operands import Number, ScalarFunction, Tensor
from wootz.runtime.base import Device

_THREADS, _WIDTH, _BYTES_EACH = 256, 4, 128
_WINDOW = 64
_ABSENT, _TILE, _PREFIX = range(3)


def suits(type: ArgumentType, device: Device) -> bool:
    is_real = isinstance(type, ScalarType) and type.dtype.kind != "c" and type.dtype.bits >= 32
    return is_real and device.has_forward_progress


class LookBack:
    def __init__(
        self,
        setup: ScanSetup,
        spreads: list[Spread | None],
        lead: Spread,
        device: Device,
        family: Hashable,
    ) -> None:
        ((_, dtype),) = inference.numbers_in(setup.type)
        each = _BYTES_EACH // dtype.itemsize
        split = Split(_THREADS, each // _WIDTH, _WIDTH, _THREADS * each)
        shape = math.prod(lead.shape[:-1]), dtype.bits // 32, split.chunks(lead.shape[-1])
        self.states, self.device = Template.packed(device, uint64, shape, None), device
        self.launch = Lines(_scan, setup, split, [*spreads, None], lead, device, family)

    def run(
        self,
        f: ScalarFunction | None,
        op: ScalarFunction,
        operands: Sequence[Array],
        targets: Sequence[Array],
    ) -> None:
        states = self.states.new()
        self.device.fill(states._pointer, _ABSENT, states.nbytes)
        self.launch.run((f, op), [*operands, *targets, states])


def _scan(
    setup: ScanSetup,
    place: Chunk,
    functions: tuple[ScalarFunction, ScalarFunction],
    *values: Along,
) -> None:
    if place.count == place.split.tile:
        _scan_tile(setup, place, functions, values, is_whole=True)
    else:
        _scan_tile(setup, place, functions, values, is_whole=False)


def _scan_tile(
    setup: ScanSetup,
    place: Chunk,
    functions: tuple[ScalarFunction, ScalarFunction],
    values: Sequence[Along],
    *,
    is_whole: bool,
) -> None:
    (f, op), (*operands, output, states), lane = functions, values, simd.lane()
    read, combine = reduction.reader(f, setup.type, operands), combiner(op, setup.type)
    split, blank = place.split._replace(team=simd.size), flattened(setup.type, None)
    ahead = simd.index() * split.tile + lane * split.width
    first, left, offsets = place.start + ahead, place.count - ahead, places_in_tile(0, 0, split)
    items = tuple(read(first + (k if is_whole else min(k, left - 1))) for k in offsets)
    own = reduction.gathered(combine, in_pairs(combine, items), lane, simd.size, simd.size)

    # The first SIMD-group turns the others' totals into what precedes each.
    (shared,) = reduction.shared_totals(own)
    if simd.index() == 0:
        own = (shared[lane % len(shared)],)
        (through,) = scanned(combine, (own,), lane, Split(len(shared), 1, 1, None))
        total, within = simd.shuffle(through, len(shared) - 1), simd.shuffle_up(through, 1)
        record = states.value[place.number]
        if place.chunk > 0:
            _publish(record, place.chunk, total, _TILE)
            before = _look_back(combine, record, place.chunk, blank)
            total, within = combine(before, total), combine(before, within) if lane else before
        _publish(record, place.chunk, total, _PREFIX)
        simd.barrier()
        if lane < len(shared):
            shared[lane] = within[0]
    group.barrier()

    if lane == 0 and (place.chunk > 0 or simd.index() > 0):
        items = (combine((shared[simd.index()],), items[0]), *items[1:])
    items = scanned(combine, items, lane, split)
    for k, (number,) in zip(offsets, items, strict=True):
        if is_whole or k < left:
            output.set(first + k, number)


def _publish(record: Tensor, tile: int, total: Flat, status: int) -> None:
    (number,) = total
    bits = uint64(bitcast(number, uint32 if number.dtype.bits == 32 else uint64))
    if simd.lane() < number.dtype.bits // 32:
        word = uint64(uint32(bits >> uint64(32 * simd.lane()))) | status << 32
        atomic.store(record, (simd.lane(), tile), word)


def _published(record: Tensor, tile: int, dtype: DType) -> tuple[Number, Flat]:
    low = atomic.load(record, (0, tile))
    if dtype.bits == 32:
        return uint32(low >> 32), (bitcast(uint32(low), dtype),)
    high = atomic.load(record, (1, tile))
    status = uint32(low >> 32) if low >> 32 == high >> 32 else uint32(_ABSENT)
    return status, (bitcast(high << 32 | uint32(low), dtype),)


def _look_back(combine: Combine, record: Tensor, tile: int, before: Flat) -> Flat:
    """The total of all earlier tiles, of which each lane looks at several in one trip to memory.

    The scan can advance by no more than that window in each trip.
    """
    places, end = [k * simd.size + simd.lane() for k in range(_WINDOW // simd.size)], tile
    while True:
        seen = [_published(record, max(end - 1 - at, 0), before[0].dtype) for at in places]
        prefix, absent = (_first(seen, status) for status in (_PREFIX, _ABSENT))
        if absent < prefix:
            continue
        total = seen[0][1]
        for at, (_, other) in zip(places[1:], seen[1:], strict=True):
            total = combine(other, total) if at <= prefix else total
        total = reduction.gathered(combine, total, simd.lane(), prefix + 1, simd.size)
        before = total if end == tile else combine(total, before)
        if prefix < _WINDOW:
            return simd.shuffle(before, 0)
        end -= _WINDOW


def _first(seen: Sequence[tuple[Number, Flat]], wanted: int) -> int:
    """The place in the window of the nearest tile with that status, or else the window's size."""
    place = int32(_WINDOW)
    for k in tuple(range(len(seen)))[::-1]:
        votes = simd.ballot(seen[k][0] == wanted)
        place = where(votes, k * simd.size + int32(ctz(votes)), place)
    return place
