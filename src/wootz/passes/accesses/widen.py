"""Load and store vectorization: makes one wide access of a thread's neighbours in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wootz.dtypes import bool_, int32
from wootz.integers import floor_power
from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.core import Effect, Function, Op, Region, Value, constant, literal, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Space, dtype_of, like, pointer_of

WIDEST = 16
"""Bytes that one access can move."""
PACKED = 4
"""The most elements that a packed vector has. It is aligned only as they are."""


class _Run(NamedTuple):
    """`lanes` has the lane of each access, in the order of the program."""

    lanes: dict[Op, int]
    base: Value | None
    start: int
    align: int


def widen_accesses(function: Function, packs: bool = False, overlapping: bool = True) -> Function:
    """Requires: `align` is set. Ensures: aligned neighbours that follow one another, with no effect
    between, are one access of lanes.

    If the target `packs` them, they need no alignment, and are gathered past other loads. Unless
    arrays may be `overlapping`, they also pass any access to another array.
    """
    finder = _Finder(function, packs, overlapping)
    found = (run for region in function.body.nested() for run in finder.runs(region))
    runs = {op: run for run in found for op in run.lanes}
    return _Widener(runs).function(function) if runs else function


def place_of(op: Op) -> tuple[Value | None, int]:
    """What an index has in common with its neighbours, and the constant that it has not."""
    index = op.operands[1]
    base, offset = index.made_by(ops.add) or (None, index)
    return (index, 0) if literal(offset) is None else (base, literal(offset))


class _Finder:
    def __init__(self, function: Function, packs: bool, overlapping: bool) -> None:
        self.origins = Origins(function)
        self.packs = packs
        self.overlapping = overlapping
        self.spaces = set(Space) - {Space.THREAD}
        if self.packs and function.body.has(ops.fence):  # Such accesses must be coherent.
            self.spaces.discard(Space.DEVICE)

    def runs(self, region: Region) -> Iterator[_Run]:
        """A chain has accesses that may all be made at the first if they load, or else the last."""
        chains: dict[object, list[Op]] = {}
        for op in region.ops:
            touches = op.effects & ~Effect.CONVERGES if self.packs else op.regions or op.effects
            if not touches:
                continue
            is_plain = op.kind in (ops.load, ops.store)
            key = (op.kind, op.operands[0], place_of(op)[0]) if is_plain else None
            for other in [k for k, chain in chains.items() if k != key and self.ends(chain[0], op)]:
                yield from self.split(chains.pop(other))
            if is_plain:
                chains.setdefault(key, []).append(op)
        for chain in chains.values():
            yield from self.split(chain)

    def ends(self, chain: Op, op: Op) -> bool:
        """Whether accesses like `chain` cannot be moved past `op`."""
        if not self.packs or op.kind not in (ops.load, ops.store):
            return True
        if chain.kind is op.kind is ops.load:
            return False
        a, b = chain.operands[0], op.operands[0]
        if (space := pointer_of(a.type).space) is not pointer_of(b.type).space:
            return False
        is_apart = set(self.origins[a]).isdisjoint(self.origins[b])
        return not is_apart or (self.overlapping and space is Space.DEVICE)

    def split(self, chain: Sequence[Op]) -> Iterator[_Run]:
        space, element = pointer_of(chain[0].operands[0].type)
        if space not in self.spaces or isinstance(element, Lanes):
            return
        if element is bool_ and not self.packs:
            return
        size, order = dtype_of(element).itemsize, {op: n for n, op in enumerate(chain)}
        at: dict[int, list[Op]] = {}
        for op in chain:
            at.setdefault(place_of(op)[1], []).append(op)
        for start in sorted(at):
            if start not in at:
                continue
            aligned = min(at[start][0].attributes["align"] or WIDEST, WIDEST // size)
            most = max(aligned, min(PACKED, WIDEST // size) * self.packs)
            count = floor_power(next((k for k in range(most) if start + k not in at), most))
            if self.packs and PACKED < count < WIDEST // size:
                count = PACKED  # A longer vector is four words.
            lanes = {op: lane for lane in range(count) for op in at.pop(start + lane)}
            if count > 1:
                lanes = {op: lanes[op] for op in sorted(lanes, key=order.__getitem__)}
                yield _Run(lanes, place_of(chain[0])[0], start, count if count <= aligned else 1)


class _Widener(Rewriter):
    def __init__(self, runs: dict[Op, _Run]) -> None:
        super().__init__()
        self.runs = runs
        self.loaded: dict[Op, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (run := self.runs.get(op)):
            return super().rewrite(op)
        b, pointer, (first, *_, last) = self.b, self[op.operands[0]], run.lanes
        index = constant(op.operands[1].type, run.start)
        index = b(ops.add, self[run.base], index) if run.base else index
        type = Lanes(dtype_of(pointer_of(pointer.type).element), max(run.lanes.values()) + 1)
        operands = pointer, index, constant(like(type, bool_), True)
        if op.kind is ops.load:
            if op is first:
                self.loaded[op] = b(ops.load_lanes, *operands, type=type, align=run.align)
            return [b(ops.extract, self.loaded[first], constant(int32, run.lanes[op]))]
        if op is last:
            values = undefined(type)
            for store, lane in run.lanes.items():
                values = b(ops.insert, values, constant(int32, lane), self[store.operands[2]])
            b.effect(ops.store_lanes, *operands, values, align=run.align)
        return []
