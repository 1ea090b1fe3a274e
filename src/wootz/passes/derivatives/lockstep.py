"""What a group's threads must agree on, where they run together."""

from __future__ import annotations

from collections.abc import Collection

from wootz.dtypes import DType, bool_, int32
from wootz.errors import CompileError
from wootz.ir import ops, tiles
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Effect, Geometry, Op, Value, constant
from wootz.ir.types import Tile
from wootz.passes.derivatives.collectives import flat_thread


def has_tiles(op: Op) -> bool:
    inner = (each for region in op.regions for each in region.walk())
    return any(map(tiles.involves_tiles, (op, *inner)))


def is_collective(op: Op) -> bool:
    """Whether all of a group's threads reach `op` together."""
    return bool(op.effects & Effect.SYNCHRONISES) or has_tiles(op)


def agreed(b: Builder, value: Value) -> Value:
    """A number that is the same across the group, in a form that is seen to be."""
    if isinstance(value, Constant) or not isinstance(value.type, DType):
        return value
    word = b.convert(value, int32 if value.type is bool_ else value.type)
    return b.convert(b(ops.group_broadcast, word, constant(int32, 0)), value.type)


# A tile's cotangent is the whole group's. That of a number is the sum of what all threads hold for
# it, even where the number is uniform; but a block-level kernel counts as one thread.


def as_whole(b: Builder, geometry: Geometry, cotangent: Value) -> Value:
    is_whole = geometry.block_level or not isinstance(cotangent.type, DType)
    return cotangent if is_whole else b(ops.group_reduce, cotangent, operator="add")


def as_share(b: Builder, geometry: Geometry, cotangent: Value) -> Value:
    if geometry.block_level or not isinstance(cotangent.type, DType):
        return cotangent
    return b(ops.select, b(ops.eq, flat_thread(b, geometry), 0), cotangent, 0)


def require_one_kind(op: Op, geometry: Geometry, active: Collection[Value]) -> None:
    """Refuse to hand the user's own code the cotangents of both tiles and numbers."""
    kinds = {type(value.type) for value in (*op.operands, *op.results) if value in active}
    if (
        not geometry.block_level
        and DType in kinds
        and (Tile in kinds or (op.regions and has_tiles(op)))
    ):
        raise CompileError(
            "cannot carry this gradient between numbers and tiles in a kernel that tells its "
            "threads apart",
            op.span,
            hint="use `wz.jvp`, or differentiate the whole kernel without a `wz.custom_vjp`",
        )
