"""What a target offers to tiles."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class MmaKind(Enum):
    """Who shares one matrix instruction."""

    NONE = "none"
    SIMD_GROUP = "Metal's 8x8 matrices"
    WARP = "NVIDIA's `mma.sync`"
    WARPGROUP = "Hopper's `wgmma`, as well as `mma.sync`"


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

    def synchronous(self) -> Hardware:
        """Without all that would wait for ever on a thread that has faulted."""
        matrices = MmaKind.WARP if self.matrices is MmaKind.WARPGROUP else self.matrices
        return Hardware(self.memory, matrices, self.wide)
