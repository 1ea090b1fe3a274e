"""How AIR calls Metal 4's `matmul2d` on cooperative tensors, as Apple's compiler writes it.

A cooperative tensor is a matrix whose elements are spread over the lanes of a SIMD-group. Each
lane has them in storage whose size and order only the GPU's driver knows, so all goes through
functions that the driver supplies.
"""

from __future__ import annotations

PREFIX = "__tensorops_impl_matmul2d_op_"
SECTION = "air.externally_defined"
VERSION = (2, 8)
"""The first version of AIR that has them."""

ROWS, COLUMNS, TERMS = 16, 32, 16
"""The one product whose lane layouts are known, from MLX's and PyTorch's kernels."""
SHAPES = (ROWS, TERMS), (TERMS, COLUMNS), (ROWS, COLUMNS)
"""Of its operands, by their numbers: the left, the right and the result."""
LANES = 32

TYPES = {"f16": 0x1000_0010, "b16": 0x9000_0010, "f32": 0x1000_0020}
"""The number of each type of element, by its name in that of a `run` function."""
MULTIPLY_ACCUMULATE = 1
WHOLE = -1
"""The slot that stands for all of a lane's storage."""

SIZE_ATTRIBUTES = (
    "nofree",
    "nosync",
    "readnone",
    "speculatable",
    "willreturn",
    '"deferred-static-alloca-size"',
)
"""Those of the function that gives the size of a tensor's storage."""
