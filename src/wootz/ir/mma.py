"""Matrix multiply-accumulate (MMA) instructions, and the asynchronous copies that feed them.

Only `passes/tiles/` makes these. Each thread passes the elements that it holds; which those are is
the hardware's rule, and is known to `passes/tiles/gpu/`.
"""

from __future__ import annotations

from typing import NamedTuple

from wootz.dtypes import float32, int32, uint32
from wootz.ir import ops
from wootz.ir.core import Effect, Function, Op, OpKind
from wootz.ir.types import Space, dtype_of, pointer_of
from wootz.native.ptx import TensorMap


def _in_group_memory(op: Op) -> bool:
    return pointer_of(op.operands[0].type).space is Space.GROUP and op.operands[1].type is int32


def _gives_last_operands(op: Op) -> bool:
    totals = op.operands[len(op.operands) - len(op.results) :]
    return all(value.type is float32 for value in (*totals, *op.results))


simd_mma = ops.define(
    "simd_mma",
    lambda op: (len(op.operands), len(op.results)) == (6, 2) and _gives_last_operands(op),
    effects=Effect.CONVERGES,
)
"""`a @ b + c` of 8x8 matrices, with two elements of each in every lane of the SIMD-group."""
tensor_mma = ops.define(
    "tensor_mma",
    lambda op: (len(op.operands), len(op.results)) == (40, 16) and _gives_last_operands(op),
    effects=Effect.CONVERGES,
)
"""The same of 16x16 by 16x32, by `matmul2d`: a lane has 8, 16 and 16 elements, slot by slot."""


# NVIDIA's tensor cores. A register holds two 16-bit floats of the type named `element`.

pair = ops.define(
    "pair",
    lambda op: [dtype_of(value.type).bits for value in op.operands] == [16, 16],
    result=lambda _: uint32,
)
"""Two neighbours in one register, the first in its low half."""
ldmatrix = ops.define(
    "ldmatrix",
    lambda op: _in_group_memory(op) and len(op.results) == 4,
    effects=Effect.READS | Effect.CONVERGES,
)
"""`ldmatrix`: four 8x8 matrices, maybe `transposed`, of which each lane names one row."""
warp_mma = ops.define(
    "warp_mma",
    lambda op: (len(op.operands), len(op.results)) == (10, 4) and _gives_last_operands(op),
    effects=Effect.CONVERGES,
)
"""`mma.m16n8k16`: four registers of `a`, two of `b`, and four elements of `c`."""


class MatrixDescriptor(NamedTuple):
    """An operand of `warpgroup_mma` in group memory, in bytes: a row of one panel, a whole
    panel, and where each step starts. If it is `transposed`, the summed axis runs across rows.
    """

    width: int
    panel: int
    transposed: bool
    steps: tuple[int, ...]


_BACKGROUND = Effect.READS | Effect.WRITES

warpgroup_mma = ops.define(
    "warpgroup_mma",
    lambda op: _in_group_memory(op) and _gives_last_operands(op),
    effects=_BACKGROUND | Effect.CONVERGES,
)
"""Starts `wgmma`s of 64 rows. It takes the address of the `right` matrix; that of the `left`, or
without one four registers for each step; and the totals, which only a wait makes readable."""
warpgroup_wait = ops.define("warpgroup_wait", _gives_last_operands, effects=_BACKGROUND)
"""Waits until at most `pending` products are running, and gives its operands."""


# Copies from device memory to group memory that run in the background


def _background(name: str, *, addresses: bool = True) -> OpKind:
    def accepts(op: Op) -> bool:
        return not op.results and (_in_group_memory(op) if addresses else not op.operands)

    return ops.define(name, accepts, effects=_BACKGROUND)


async_copy = _background("async_copy")
"""Fills 16 bytes at the first address: as many as the last operand from the second, then zeros."""
async_commit = _background("async_commit", addresses=False)
async_wait = _background("async_wait", addresses=False)
"""Waits for this thread's copies, but for those of its last `pending` commits."""
bulk_copy = _background("bulk_copy")
"""Once for the warp, copies to the first address the box of `map` at the last operands, with zeros
past the array's edges, and counts the bytes on the mbarrier at the second address."""
proxy_fence = _background("proxy_fence", addresses=False)
"""Orders this thread's own accesses to group memory, or with `device` to device memory, before
those of the background engines. A barrier or an mbarrier alone does not, even for a read."""

mbarrier_init = _background("mbarrier_init")
"""Makes a uint64 an `mbarrier`, each of whose phases ends with `count` arrivals."""
mbarrier_arrive = _background("mbarrier_arrive")
"""One arrival for the warp. The phase will also wait for that many `bytes` of bulk copies."""
mbarrier_wait = _background("mbarrier_wait")
"""Waits for the end of the phase that has the last operand's parity."""
mbarrier_invalidate = _background("mbarrier_invalidate")


def tensor_maps(function: Function) -> list[TensorMap]:
    """What a launch must pass after the parameters."""
    copies = (op for op in function.body.walk() if op.kind is bulk_copy)
    return list(dict.fromkeys(TensorMap(*op.attributes["map"]) for op in copies))
