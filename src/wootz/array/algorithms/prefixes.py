"""The scan of one tile, which a thread or a SIMD-group holds in its registers."""

from __future__ import annotations

from typing import NamedTuple

from wootz.array.algorithms.accumulators import Flat
from wootz.array.algorithms.lines import Split, doublings
from wootz.frontend.signature import ArgumentType
from wootz.language import simd
from wootz.operands import ScalarFunction


class ScanSetup(NamedTuple):
    """A launch's values are `operands` operands, the results, and any chunks' running totals."""

    type: ArgumentType
    operands: int


def places_in_tile(first: int, member: int, split: Split) -> tuple[int, ...]:
    """The indices of one thread's elements, run after run."""
    starts = [first + (run * split.team + member) * split.width for run in range(split.runs)]
    return tuple([start + k for start in starts for k in range(split.width)])


def scanned(
    combine: ScalarFunction, items: tuple[Flat, ...], member: int, split: Split
) -> tuple[Flat, ...]:
    """Each of the `items` at those places, combined with all that precede it in the tile."""
    if len(items) == split.width:
        return _scanned_run(combine, items, member, split.team)
    earlier = scanned(combine, items[: -split.width], member, split)
    before = earlier[-1] if split.team == 1 else simd.shuffle(earlier[-1], simd.size - 1)
    run = _scanned_run(combine, items[-split.width :], member, split.team)
    return (*earlier, *[combine(before, item) for item in run])


def _scanned_run(
    combine: ScalarFunction, items: tuple[Flat, ...], member: int, team: int
) -> tuple[Flat, ...]:
    own = items[:1]
    for item in items[1:]:
        own = (*own, combine(own[-1], item))
    last = own[-1]
    for distance in doublings(team):
        below = simd.shuffle_up(last, distance)
        last = combine(below, last) if member >= distance else last
    if len(own) == 1:
        return (last,)
    before = simd.shuffle_up(last, 1)
    return (*[combine(before, item) if member else item for item in own[:-1]], last)
