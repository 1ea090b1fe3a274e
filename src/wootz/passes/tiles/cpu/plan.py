"""Decides which tiles are stored, and finds for how long each of those is needed.

Any other tile is lazy: the loop that wants one of its elements computes it there and then.
That is all the fusion there is. A tile is stored if computing it again would cost more than that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from wootz.ir import ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.core import Constant, Function, Op, Region, Value, defined_in
from wootz.ir.types import Space, Tile, dtype_of, pointer_of
from wootz.passes.tiles.cpu.canonical import transposes
from wootz.passes.tiles.cpu.places import long_axes
from wootz.passes.tiles.cpu.windows import is_direct

_CHEAP = {
    *(ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.and_, ops.or_, ops.xor, ops.not_),
    *(ops.shl, ops.shr, ops.select, ops.convert, ops.bitcast, ops.within, *ops.COMPARISONS),
}
_WORTH_STORING = 6
"""Cheap operations."""
_MAX_SOURCES = 8
"""Each takes a register for its address, and holds its slot until the loop has run."""


def keeps_positions(op: Op) -> bool:
    """Whether each element of the result comes from those at the same position."""
    if op.kind is not tiles.broadcast:
        return op.kind.elementwise
    named = [op.attributes["axes"][axis] for axis in long_axes(op.result.type)]
    return isinstance(op.operands[0].type, Tile) and named == long_axes(op.operands[0].type)


def _can_be_lazy(op: Op) -> bool:
    is_local = op.kind.elementwise or op.kind in (tiles.arange, tiles.broadcast, tiles.slice_)
    return is_local and isinstance(op.result.type, Tile) and not transposes(op)


def _tiles_among(values: Iterable[Value]) -> list[Value]:
    return [v for v in values if isinstance(v.type, Tile) and not isinstance(v, Constant)]


class StoragePlan:
    """`lazy` has the operations whose results are not stored.

    `live` has, for each other operation, the stored tiles that are needed after it; and for each
    loop's region, those from outside that are needed in or after the loop. The `lent` tiles are
    loads that may be read in their arrays, since nothing changes those while they are needed.
    """

    def __init__(self, function: Function) -> None:
        self.lazy = _choose_lazy(function.body)
        self._sources: dict[Value, dict[Value, bool]] = {}
        self.live: dict[Op | Region, frozenset[Value]] = {}
        self.lent = {
            op.result: pointer_of(op.operands[0].type).space
            for op in function.body.walk()
            if op.kind is tiles.load and is_direct(tiles.Window.of(op.operands), op.result.type)
        }
        self._look_back(function.body, frozenset())

    def sources(self, value: Value) -> dict[Value, bool]:
        """The stored tiles that `value` reads, and for each whether only at its own position."""
        if not _tiles_among([value]):
            return {}
        if value.op is None or value.op not in self.lazy:
            return {value: True}
        if value not in self._sources:
            self._sources[value] = self.inputs(value.op)
        return self._sources[value]

    def inputs(self, op: Op) -> dict[Value, bool]:
        """As `sources`, for all the operands of `op`."""
        found: dict[Value, bool] = {}
        for position, operand in enumerate(op.operands):
            is_aligned = (
                position == 2
                if op.kind is tiles.dot
                else keeps_positions(op) or op.kind in (tiles.scan, tiles.gather, tiles.store)
            )
            for source, flag in self.sources(operand).items():
                found[source] = found.get(source, True) and flag and is_aligned
        return found

    def read_by(self, values: Iterable[Value]) -> frozenset[Value]:
        return frozenset(source for value in values for source in self.sources(value))

    def _look_back(self, region: Region, live: frozenset[Value]) -> frozenset[Value]:
        """What is needed before `region`, given what is needed after it."""
        live |= self.read_by(region.results)
        for op in reversed(region.ops):
            if op in self.lazy:
                continue
            self.live[op] = live = live.difference(op.results)
            if op.kind is ops.if_:
                live = frozenset().union(*(self._look_back(arm, live) for arm in op.regions))
            elif op.regions:
                (body,) = op.regions
                self.live[body] = live = live | self.read_by(body.uses()) - defined_in(body)
                self._look_back(body, live)
            elif spaces := _changed_spaces(op):
                # A plain store makes sure at run time that it is apart from what it reads.
                is_careful = op.kind is tiles.store and not op.attributes["adds"]
                for tile in live if is_careful else live | self.read_by(op.operands):
                    if self.lent.get(tile) in spaces:
                        del self.lent[tile]
            live |= self.read_by(op.operands)
        return live


def _changed_spaces(op: Op) -> Collection[Space]:
    """After a fence or an atomic, what other groups have written may show."""
    if op.kind is ops.fence or op.kind is ops.atomic:
        return list(Space)
    writes = is_write(op) or op.kind in (ops.store_lanes, ops.scatter)
    return [pointer_of(op.operands[0].type).space] if writes else []


def _choose_lazy(body: Region) -> set[Op]:
    cheap, crowded, lazy = _cheap(body), _crowded(body), set()
    # For each tile, the loops that want its elements, each with its region. None wants them often.
    wanted: defaultdict[Value, set[tuple[object, Region | None]]] = defaultdict(set)

    def visit(region: Region) -> None:
        for position, value in enumerate(region.results):
            wanted[value].add((position, region))
        for op in reversed(region.ops):
            for inner in op.regions:
                visit(inner)
            users = wanted[op.result] if _can_be_lazy(op) and op not in crowded else set()
            if users and (op in cheap or [where for _, where in users] == [region]):
                lazy.add(op)
                for operand in op.operands:
                    wanted[operand] |= users if keeps_positions(op) else {(op, None)}
            else:
                repeats = _can_be_lazy(op) and not keeps_positions(op)
                for position, operand in enumerate(op.operands):
                    is_apart = op.regions or op.kind in (tiles.concat, tiles.dot)
                    user = (op, position) if is_apart else op
                    wanted[operand].add((user, None if repeats else region))

    visit(body)
    return lazy


def _crowded(body: Region) -> set[Op]:
    """The operations at which a chain is cut, so that no loop reads many tiles."""
    found, sources = set(), dict[Value, set[Value]]()
    for op in filter(_can_be_lazy, body.walk()):
        read = {each for tile in _tiles_among(op.operands) for each in sources.get(tile, [tile])}
        if len(read) > _MAX_SOURCES:
            found.add(op)
        else:
            sources[op.result] = read
    return found


def _cheap(body: Region) -> set[Op]:
    """The operations that may be done again for each use.

    A product of floats may not: it might fuse into a sum in one loop and be rounded in another.
    """
    costs: dict[Op, int] = {}
    for op in filter(_can_be_lazy, body.walk()):
        rounds = op.kind is ops.mul and dtype_of(op.result.type).is_float
        if not op.kind.elementwise:
            costs[op] = max((costs.get(v.op, 0) for v in op.operands[:1] if v.op), default=0)
        elif op.kind in _CHEAP and not rounds:
            cost = 1 + sum(costs.get(v.op, 0) for v in set(op.operands) if v.op)
            if cost < _WORTH_STORING and all(v.op in costs or not _is_open(v) for v in op.operands):
                costs[op] = cost
    return set(costs)


def _is_open(value: Value) -> bool:
    """Whether `value` would have to be stored if it were used twice, and else need not be."""
    return value.op is not None and _can_be_lazy(value.op)
