"""What a target offers to tiles."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from wootz.passes.tiles.gpu.layouts import LANE_BITS, Axis, Key, Layout, keys


class MmaKind(Enum):
    """Who shares one matrix instruction."""

    NONE = "none"
    SIMD_GROUP = "Metal's 8x8 matrices"
    WARP = "NVIDIA's `mma.sync`"
    WARPGROUP = "Hopper's `wgmma`, as well as `mma.sync`"


class LaneLayout(NamedTuple):
    """Where the elements of a matrix lie in a SIMD-group. The row and column of each are the sum of
    those of its slot, and of those in `bits` for each bit that is set in its lane's number.
    """

    bits: tuple[Key, ...]
    slots: tuple[Key, ...]

    @classmethod
    def fitted(cls, places: Sequence[Sequence[Key]], shape: Key) -> LaneLayout | None:
        """The layout that gives each lane its `places` in a matrix of `shape`, if there is one."""
        found = cls(tuple(places[1 << bit][0] for bit in range(LANE_BITS)), tuple(places[0]))
        for lane, own in enumerate(places):
            steps = [step for bit, step in enumerate(found.bits) if lane >> bit & 1]
            if list(own) != [tuple(map(sum, zip(at, *steps, strict=True))) for at in found.slots]:
                return None
        everywhere = keys(tuple(Axis((), tuple(range(size))) for size in shape))
        is_linear = all(row * column == 0 for row, column in found.bits) and all(
            weight.bit_count() == 1 and not any(at & weight for at in axis.offsets)
            for axis in found.axes
            for _, weight in axis.bits
        )
        covers = sorted(at for own in places for at in own) == everywhere
        return found if is_linear and covers else None

    @property
    def axes(self) -> Layout:
        return tuple(
            Axis(
                tuple((bit, step[n]) for bit, step in enumerate(self.bits) if step[n]),
                tuple(sorted({at[n] for at in self.slots})),
            )
            for n in range(2)
        )


class Hardware(NamedTuple):
    """`memory` is the bytes of group memory that a kernel with tiles may have. `wide` says that
    aligned neighbours move as one, and the `copies` that device memory can reach group memory in
    the background: 16 bytes for each thread, or a whole tile for one.
    """

    memory: int
    matrices: MmaKind = MmaKind.NONE
    wide: bool = False
    async_copies: bool = False
    bulk_copies: bool = False
    unaligned: bool = False
    """Whether neighbours move as one wherever they start."""
    swizzles: bool = True
    """Whether a matrix in group memory has swizzled rows, or else padded ones."""
    accumulators: int = 64
    """The elements of a product that a thread should hold, well short of spilling."""
    thin: int = 0
    """The most vectors in a product for which plain arithmetic is the faster."""
    tensors: tuple[LaneLayout, ...] = ()
    """Those of the operands and the result of `matmul2d`, where it pays."""

    def synchronous(self) -> Hardware:
        """Without all that would wait for ever on a thread that has faulted."""
        matrices = MmaKind.WARP if self.matrices is MmaKind.WARPGROUP else self.matrices
        return self._replace(matrices=matrices, async_copies=False, bulk_copies=False)
