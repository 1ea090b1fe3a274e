"""Apple's GPUs, by way of the Metal Shading Language or of AIR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from wootz.air.kernel import package
from wootz.codegen.air import air_module
from wootz.codegen.msl import msl_source
from wootz.compiler.targets.base import Lowered, Target
from wootz.dtypes import DType, bfloat16, float16
from wootz.ir import ops
from wootz.ir.core import OpKind
from wootz.ir.types import Space
from wootz.native.text import module_text
from wootz.passes.tiles.gpu.hardware import Hardware, LaneLayout, MmaKind

_SHARED = (ops.exp, ops.exp2, ops.log, ops.log2, ops.sin, ops.cos, ops.rsqrt)
_PRECISE = {
    kind: kind.name
    for kind in (*_SHARED, ops.asin, ops.acos, ops.sinh, ops.cosh, ops.asinh, ops.acosh)
}
"""Those that MSL specifies to within 4 ulps. `log10` is too, but need not give whole numbers."""
_FAST = {kind: f"fast_{kind.name}" for kind in (*_SHARED, ops.sqrt, ops.tanh, ops.log10)}
_FAST[ops.div] = "fast_divide"


@dataclass(frozen=True)
class Metal(Target):
    """`overlapping` says that a written array shares memory with another.

    Apple's own GPUs have SIMD-group matrices, and those of Intel Macs do not. `tensors` has the
    lane layouts of `matmul2d`, where that is to be used.
    """

    compiler: str = "msl"
    language_version: tuple[int, int] = (3, 2)
    overlapping: bool = False
    has_matrices: bool = True
    tensors: tuple[LaneLayout, ...] = ()
    title = "Metal"
    group_memory = 32 * 1024
    has_doubles = False
    atomic_bits = (32,)
    adds_floats_in = (Space.DEVICE,)
    forms = ("msl", "air", "metallib")
    has_simd_reductions = True
    computes_in_halves = True
    has_packed_accesses = True
    keeps_structure = True
    has_scoped_barriers = True
    has_shuffle_patterns = True
    numbers_launched_threads = True
    divides_slowly = True
    miscompiles_divisions = True
    assumes_no_aliasing = True
    names_source_lines = True

    @property
    def has_fences(self) -> bool:
        return self.language_version >= (3, 2)

    @property
    def has_overlap(self) -> bool:
        return self.overlapping

    @property
    def converts(self) -> tuple[DType, ...]:
        return float16, bfloat16

    def instructions(self, *, fastmath: bool) -> Mapping[OpKind, str]:
        return _PRECISE | _FAST if fastmath else _PRECISE

    @property
    def for_tiles(self) -> Hardware:
        matrices = MmaKind.SIMD_GROUP if self.has_matrices else MmaKind.NONE
        return Hardware(
            self.group_memory,
            matrices,
            unaligned=True,
            swizzles=False,
            accumulators=32,
            thin=4,
            tensors=self.tensors,
        )

    def emit(self, form: str, code: Lowered) -> str | bytes:
        if form == "msl":
            return msl_source(code.function, code.group_size, overlapping=self.overlapping)
        module = air_module(code.function, code.group_size, overlapping=self.overlapping)
        return module_text(module) if form == "air" else package(module)

    def binary(self, code: Lowered) -> bytes:
        emitted = self.emit("metallib" if self.compiler == "air" else "msl", code)
        return emitted.encode() if isinstance(emitted, str) else emitted

    @property
    def source(self) -> tuple[str, str]:
        return self.compiler, ".ll" if self.compiler == "air" else ".metal"

    def with_overlap(self, overlapping: bool) -> Metal:
        return replace(self, overlapping=overlapping)
