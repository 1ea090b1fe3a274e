"""Whether the threads or groups of a launch keep to their own parts of an array.

The proof is that of `collisions/disjoint.py`, which is shown a tile's access as loops over its
elements.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from wootz.dtypes import int64
from wootz.ir import ops, tiles
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Geometry, Op, Value, constant
from wootz.ir.types import shape_of
from wootz.passes.collisions.disjoint import DisjointAccesses
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.memory import ONE, ZERO


def private_arrays(kernel: Function, geometry: Geometry, arrays: Collection[Value]) -> set[Value]:
    """Those of `arrays` in which, whatever the launch, no two threads reach one element.

    Tiles need only keep to their group's part, as need all the accesses of a block-level kernel.
    """
    expander = _Expander(arrays)
    function, found = expander.function(kernel), set[Value]()
    teams = defaultdict[bool, list[Value]](list)
    for array, kinds in expander.kinds.items():
        if kinds.isdisjoint([tiles.gather, tiles.scatter, tiles.exchange]):
            teams[geometry.block_level or kinds <= {tiles.load, tiles.store}].append(array)
    for by_groups, members in teams.items():
        accesses = [op for array in members for op in expander.accesses[array]]
        team = geometry._replace(block_level=by_groups)
        proof = DisjointAccesses(function, team, {function.body: accesses}, lambda _: False)
        found.update(a for a in members if proof.are_apart(function.body, expander.accesses[a]))
    return found


class _Expander(Copier):
    """Puts a load of each element that it may reach before every access to one of `arrays`."""

    def __init__(self, arrays: Collection[Value]) -> None:
        super().__init__()
        self.arrays = arrays
        self.kinds = defaultdict[Value, set[object]](set)
        self.accesses = defaultdict[Value, list[Op]](list)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind in memory.ACCESSES and (array := op.operands[0]) in self.arrays:
            self.kinds[array].add(op.kind)
            if op.kind in (tiles.load, tiles.store):
                _, offset, extents = tiles.Window.of(self.all(op.operands))
                self.visit(array, offset, extents, shape_of((op.results or op.operands)[-1].type))
            elif op.kind not in tiles.ACCESSES:
                self.visit(array, self[op.operands[1]], (), ())
        return super().rewrite(op)

    def visit(
        self, array: Value, offset: Value, extents: Sequence[tiles.Extent], shape: Sequence[int]
    ) -> None:
        b = self.b
        if not shape:
            element = memory.element_of(array)
            self.accesses[array].append(b.append(ops.load, [array, offset], [element], {}))
            return

        def along(position: Value) -> list[Value]:
            term = b(ops.mul, b(ops.add, extents[0].start, position), extents[0].stride)
            self.visit(array, b(ops.add, offset, term), extents[1:], shape[1:])
            return [TRUE]

        b.for_([ZERO, constant(int64, shape[0]), ONE], [], along)
