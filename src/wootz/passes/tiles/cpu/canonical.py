"""Rewrites tile operations into the forms that a CPU does well."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op, Value, is_undefined, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of, shape_of, tile_of
from wootz.passes.tiles.cpu.places import long_axes


def make_canonical(function: Function) -> Function:
    """Ensures: a window that is consecutive along any long axis is so along its last. A product
    has three operands of one type, and no axis of length 1. No 16-bit float is reduced or scanned.
    """
    return _Canonical().function(function)


def transposes(op: Op) -> bool:
    """Whether `op` only reorders the axes of a tile, and so that another is the last."""
    if op.kind is not tiles.broadcast:
        return False
    named = [op.attributes["axes"][axis] for axis in long_axes(op.result.type)]
    return bool(named) and None not in named and named[-1] != max(named)


def _is_transposed(value: Value) -> bool:
    return value.op is not None and transposes(value.op)


def _in_memory_order(window: tiles.Window, tile: Value) -> tuple[tiles.Window, list[int]]:
    """`window` with a consecutive axis last, and which of its axes each then is."""
    order = list(range(len(window.extents)))
    consecutive = [n for n in long_axes(tile.type) if literal(window.extents[n].stride) == 1]
    if consecutive:
        order.append(order.pop(consecutive[-1]))
    return window._replace(extents=tuple(window.extents[axis] for axis in order)), order


def _guarded_access(branch: Op) -> Op | None:
    """The load or store that is all that `branch` does, as it is where there may be a fault."""
    then, otherwise = branch.regions
    if len(then.ops) != 1 or otherwise.ops or not all(map(is_undefined, otherwise.results)):
        return None
    (op,) = then.ops
    return op if op.kind in (tiles.load, tiles.store) and op.results == then.results else None


class _Canonical(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        b, kind, operands = self.b, op.kind, self.all(op.operands)
        if kind is ops.if_ and (access := _guarded_access(op)):
            # An access that is not to be made finds its array empty.
            pointer, offset, start, size, *rest = self.all(access.operands)
            size = b(ops.select, operands[0], size, 0)
            return self.access(access, [pointer, offset, start, size, *rest])
        if kind is tiles.broadcast:
            return [tiles.broadcast_to(b, operands[0], shape_of(op.result.type), **op.attributes)]
        if kind is tiles.load or kind is tiles.store:
            return self.access(op, operands)
        if kind is tiles.dot:
            return [self.product(*operands)]
        if kind is tiles.reduce or kind is tiles.scan:
            dtype = dtype_of(op.result.type)
            wide = dtype.computes_in
            type = tile_of(wide, shape_of(op.result.type))
            reduced = b(kind, b.convert(operands[0], wide), type=type, **op.attributes)
            return [b.convert(reduced, dtype)]
        return self.copy(op, operands)

    def permuted(self, tile: Value, order: Sequence[int]) -> Value:
        return tiles.broadcast_to(
            self.b, tile, [shape_of(tile.type)[axis] for axis in order], order
        )

    def access(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        tile = (op.results or operands)[-1]
        window, order = _in_memory_order(tiles.Window.of(operands), tile)
        if op.kind is tiles.store:
            return self.copy(op, [*window.operands, self.permuted(tile, order)])
        type = tile_of(dtype_of(tile.type), [shape_of(tile.type)[axis] for axis in order])
        loaded = self.b(tiles.load, *window.operands, operands[-1], type=type)
        return [self.permuted(loaded, [order.index(axis) for axis in range(len(order))])]

    def product(self, left: Value, right: Value, total: Value) -> Value:
        """A product with a vector uses each element once, so it is a reduction like any other."""
        b, dtype = self.b, dtype_of(total.type)
        sizes = dict(zip("mkn", (*shape_of(left.type), shape_of(right.type)[1]), strict=True))
        if min(sizes.values()) > 1:
            return b(tiles.dot, b.convert(left, dtype), b.convert(right, dtype), total)
        if sizes["m"] == 1:
            order = "mnk" if _is_transposed(right) else "mkn"
        else:
            order = "kmn" if _is_transposed(left) else "mkn"

        def factor(tile: Value, own: str) -> Value:
            axes = [own.index(name) if name in own else None for name in order]
            return b.convert(
                tiles.broadcast_to(b, tile, [sizes[name] for name in order], axes), dtype
            )

        terms = b(ops.mul, factor(left, "mk"), factor(right, "kn"))
        return b(ops.add, total, tiles.reduced(b, terms, "add", order.index("k")))
