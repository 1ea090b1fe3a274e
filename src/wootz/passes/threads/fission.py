"""Loop fission: runs a whole group on one CPU worker, by splitting the kernel at its barriers.

Each barrier-free stretch becomes a loop over the group, a vector of lanes at a time, as in MCUDA
(Stratton, Stone and Hwu, 2008). Branches and loops that hold a barrier are uniform, so they stay
outside those loops. A value that one stretch leaves for another waits in a slot for each vector.
Operations on tiles belong to the whole group, so they too stand between stretches, and run once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from wootz.dtypes import int32
from wootz.integers import cdiv
from wootz.ir import ops, tiles
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import Effect, Op, Region, Value, constant, defined_in
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, Pointer, Space, Tile, scalar_of
from wootz.passes.vectorize import POSITIONS, Vectorizer

Move = tuple[Value, Value]
"""A result or argument of a branch or loop, and the value that it is given."""


def run_group(b: Builder, body: Region, size: int, width: int, position: Sequence[Value]) -> None:
    """Emit code that runs `body` for all `size` threads of the group at `position`."""
    _Splitter(b, body, size, width, position).region(body, [])


class GroupCopier(Rewriter):
    """Copies code that a group runs once. Its first thread stands for all."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.thread_index:
            return [constant(op.result.type, 0)]
        return [] if op.kind is ops.barrier else super().rewrite(op)


def _within(op: Op) -> Region:
    region = Region()
    region.ops = [op]
    return region


def _tiles(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, Tile)]


def _repeatable(body: Region, strides: Uniformity) -> set[Value]:
    """The scalars that are cheaper to compute again than to keep, and then plain to LLVM."""
    found: set[Value] = set()
    kept: set[Value] = set()
    for op in body.walk():
        is_pure = op.results and not (op.regions or op.kind.effects or tiles.involves_tiles(op))
        if is_pure and strides[op.result] is not None and kept.isdisjoint(op.operands):
            found.add(op.result)
        elif op.kind is not ops.allocate:
            kept.update(op.results, *(region.arguments for region in op.regions))
    return found


class _Splitter:
    """`common` has the new values that serve every vector: memory, tiles, and what those give."""

    def __init__(
        self, b: Builder, body: Region, size: int, width: int, position: Sequence[Value]
    ) -> None:
        self.b = b
        self.size = size
        self.width = width
        self.vectors = cdiv(size, width)
        self.position = position
        self.strides = Uniformity.across_threads(body, width)
        self.uses = Counter(body.uses())
        self.used = set(self.uses)
        self.slots: dict[Value, Value] = {}
        self.entry = b.region
        self.repeatable = _repeatable(body, self.strides)
        self.has_tiles = any(map(tiles.involves_tiles, body.walk()))
        self.across_group = Uniformity.across_group(body if self.has_tiles else Region())
        self.common: dict[Value, Value] = {}
        allocator = self.vectorizer(constant(int32, 0))
        for op in body.walk():
            if op.kind is ops.allocate:
                self.common[op.result] = allocator.rewrite(op)[0]

    def vectorizer(self, vector: Value) -> Vectorizer:
        first = self.b(ops.mul, vector, self.width)

        def position(op: Op) -> Value:
            return first if op.kind is ops.thread_index else self.position[op.attributes["axis"]]

        threads = self.vectors * self.width
        made = Vectorizer(self.b, self.width, self.strides, self.used, position, threads, first)
        made.values.update(self.common)
        return made

    def slot(self, value: Value) -> Value:
        if value not in self.slots:
            varies = self.strides[value] is None
            element = Lanes(scalar_of(value.type), self.width) if varies else value.type
            op = Op(ops.allocate, [], [Pointer(Space.THREAD, element)], {"count": self.vectors})
            self.entry.ops.insert(0, op)
            self.slots[value] = op.result
        return self.slots[value]

    def fetch(self, vectorizer: Vectorizer, vector: Value, value: Value) -> None:
        """Bring in a value from an earlier stretch."""
        if value in vectorizer.values:
            return
        if value in self.slots:
            vectorizer.values[value] = self.b(ops.load, self.slots[value], vector)
        elif value in self.repeatable and value.op:
            for operand in value.op.operands:
                self.fetch(vectorizer, vector, operand)
            vectorizer.run([value.op])

    def shared(self, value: Value) -> Value:
        """A value that every thread of the group has."""
        zero = constant(int32, 0)
        vectorizer = self.vectorizer(zero)
        self.fetch(vectorizer, zero, value)
        found = vectorizer[value]
        return self.b(ops.extract, found, zero) if isinstance(found.type, Lanes) else found

    def region(self, region: Region, moves: Sequence[Move]) -> None:
        waiting: list[Op] = []
        for op in region.ops:
            holds_tiles = self.has_tiles and any(map(tiles.involves_tiles, _within(op).walk()))
            if holds_tiles and (not op.regions or self.is_same_for_all(op)):
                self.stretch(waiting, [])
                self.once(op)
                waiting = []
            elif holds_tiles or op.effects & Effect.SYNCHRONISES:
                self.after(waiting, op)
                waiting = []
            elif op.kind is not ops.allocate:
                waiting.append(op)
        self.stretch(waiting, moves)

    def is_same_for_all(self, op: Op) -> bool:
        """Whether a branch or loop does nothing that each thread must do for itself."""
        part = _within(op)
        return self.across_group.is_uniform(*part.uses()) and all(
            inner.kind in (ops.load, ops.barrier, *tiles.ACCESSES)
            or not (inner.kind.effects or inner.kind in POSITIONS)
            for inner in part.walk()
        )

    def once(self, op: Op) -> None:
        copier, part = GroupCopier(self.b), _within(op)
        defined = defined_in(part)
        copier.values = {v: self.shared(v) for v in dict.fromkeys(part.uses()) if v not in defined}
        for old, new in zip(op.results, copier.rewrite(op), strict=True):
            varies = self.strides[old] is None and not isinstance(old.type, Tile)
            type = Lanes(scalar_of(old.type), self.width)
            self.common[old] = self.b(ops.splat, new, type=type) if varies else new

    def after(self, operations: list[Op], op: Op) -> None:
        """Run `operations` for the whole group, and then a barrier or what holds one."""
        if op.kind is ops.loop:
            self.stretch(operations, list(zip(op.regions[0].arguments, op.operands, strict=True)))
            entering = list(map(self.shared, _tiles(op.operands)))
            results = self.b.loop(entering, lambda *carried: self.iteration(op, *carried))
            self.common.update(zip(_tiles(op.results), results, strict=True))
        else:
            self.stretch(operations, [])
            if op.kind is ops.if_:
                self.branch(op)

    def branch(self, op: Op) -> None:
        def arm(region: Region) -> list[Value]:
            self.region(region, list(zip(op.results, region.results, strict=True)))
            return list(map(self.shared, _tiles(region.results)))

        results = self.b.if_(
            self.shared(op.operands[0]), lambda: arm(op.regions[0]), lambda: arm(op.regions[1])
        )
        self.common.update(zip(_tiles(op.results), results, strict=True))

    def iteration(self, op: Op, *entering: Value) -> list[Value]:
        (body,) = op.regions
        again, *carried = body.results
        self.common.update(zip(_tiles(body.arguments), entering, strict=True))
        self.region(body, [])
        decision = self.shared(again)
        self.stretch([], list(zip([*body.arguments, *op.results], carried * 2, strict=True)))
        return [decision, *map(self.shared, _tiles(carried))]

    def stretch(self, operations: list[Op], moves: Sequence[Move]) -> None:
        """Run `operations` and then make `moves`, for each vector of the group in turn."""
        moves = [move for move in moves if move[0] in self.used and not _tiles(move)]
        part = Region()
        part.ops, sources = operations, [source for _, source in moves]
        inside, defined = Counter(part.uses()), {v for op in part.walk() for v in op.results}
        leaving = [
            result
            for op in operations
            for result in op.results
            if result not in self.repeatable and self.uses[result] > inside[result]
        ]

        def run(vector: Value) -> None:
            vectorizer = self.vectorizer(vector)
            if self.size % self.width:
                vectorizer.limit_to(self.b(ops.sub, self.size, vectorizer.first_thread))
            for value in (*inside, *sources):
                if value not in defined:
                    self.fetch(vectorizer, vector, value)
            vectorizer.run(operations)
            targets = [*leaving, *(target for target, _ in moves)]
            values = vectorizer.in_form([*leaving, *sources], targets)
            for target, value in zip(targets, values, strict=True):
                self.b.effect(ops.store, self.slot(target), vector, value)

        if operations or moves:
            self.b.count(constant(int32, 0), constant(int32, self.vectors), 1, run)
