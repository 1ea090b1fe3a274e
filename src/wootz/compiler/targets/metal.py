"""Apple's GPUs, by way of the Metal Shading Language or of AIR."""

from __future__ import annotations

from dataclasses import dataclass, replace

from wootz.air.kernel import package
from wootz.codegen.air import air_module
from wootz.codegen.msl import msl_source
from wootz.compiler.targets.base import Lowered, Target
from wootz.ir.types import Space
from wootz.native.text import module_text
from wootz.passes.tiles.gpu.hardware import Hardware, LaneLayout, MmaKind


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
    miscompiles_divisions = True
    assumes_no_aliasing = True
    names_source_lines = True

    @property
    def has_fences(self) -> bool:
        return self.language_version >= (3, 2)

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
