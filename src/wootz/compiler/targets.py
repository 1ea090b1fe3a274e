"""What code is compiled for. A target is a value, and all of it is part of the cache's key."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import ClassVar

from wootz.codegen.gathers import Masking
from wootz.dtypes import DType, bfloat16, float16
from wootz.ir.types import Space
from wootz.native.llvm import Machine
from wootz.passes.tiles.gpu.hardware import Hardware, Matrices


@dataclass(frozen=True)
class Target:
    """Passes ask for these capabilities, never for a vendor."""

    title: ClassVar[str]
    group_memory: ClassVar[int]
    thread_memory: ClassVar[int] = 128 * 1024
    max_parameters: ClassVar[int] = 4000
    inline_budget: ClassVar[int] = 8192
    """The operations that further copies of one routine may add. A GPU's calls are costly."""
    has_doubles: ClassVar[bool] = True
    atomic_bits: ClassVar[tuple[int, ...]] = (32, 64)
    adds_floats_in: ClassVar[tuple[Space, ...]] = (Space.DEVICE, Space.GROUP)

    @property
    def has_fma(self) -> bool:
        return True

    @property
    def has_slow_doubles(self) -> bool:
        """Whether float64 arithmetic takes many times as long as float32's."""
        return False

    @property
    def has_fences(self) -> bool:
        return True

    @property
    def atomic_size(self) -> int:
        """The most bytes that it is sure to exchange atomically."""
        return 4

    @property
    def converts(self) -> tuple[DType, ...]:
        """The 16-bit floats that it converts to and from float32."""
        return (float16,)


@dataclass(frozen=True)
class Cpu(Target):
    machine: Machine
    title = "the CPU"
    group_memory = 256 * 1024
    inline_budget = 512
    atomic_bits = (8, 16, 32, 64)

    def _has(self, instruction: str) -> bool:
        return instruction in _instructions(self.machine)

    @property
    def has_fma(self) -> bool:
        return self._has("fma")

    @property
    def converts(self) -> tuple[DType, ...]:
        return (float16,) if self._has("half") else ()

    @property
    def has_masks(self) -> bool:
        return self._has("masks")

    @property
    def masking(self) -> Masking:
        if self.has_masks:
            return Masking(True, moves=(1, 2, 4, 8), gathers=(4, 8))
        return Masking(moves=(4, 8) if self._has("ymm") else ())

    @property
    def lanes(self) -> int:
        """Two registers of float32, so that one's latency hides behind the other's."""
        return self.register_size // 2

    @property
    def register_size(self) -> int:
        """The bytes in a vector register."""
        return 64 if self._has("masks") else 32 if self._has("ymm") else 16

    @property
    def atomic_size(self) -> int:
        return 16 if self.has_fma else 8

    @property
    def registers(self) -> int:
        return 16 if self.machine.triple.startswith("x86") and not self._has("masks") else 32


@functools.cache
def _instructions(machine: Machine) -> frozenset[str]:
    """What a CPU has. One that is given by name lists no features, so LLVM is tried on it."""
    if not machine.triple.startswith("x86"):
        return frozenset({"fma", "half"} if machine.triple.startswith(("arm64", "aarch64")) else ())
    if machine.features:
        text, marks = machine.features + ",", ("+fma,", "+f16c,", "+avx2,", "+avx512bw,")
    else:
        from wootz.native import llvm

        text = llvm.assembly(llvm.optimise(_PROBE, machine, ()), machine)
        marks = ("vfmadd", "vcvtph2ps", "vpmulld\t%ymm", "vpaddb\t%zmm")
    return frozenset(
        name
        for name, mark in zip(("fma", "half", "ymm", "masks"), marks, strict=True)
        if mark in text
    )


_PROBE = """
define float @a(half %x, float %y) {
  %w = fpext half %x to float
  %r = call float @llvm.fma.f32(float %w, float %y, float %y)
  ret float %r
}
define <8 x i32> @b(<8 x i32> %x) {
  %r = mul <8 x i32> %x, %x
  ret <8 x i32> %r
}
define <64 x i8> @c(<64 x i8> %x, <64 x i8> %y) {
  %r = add <64 x i8> %x, %y
  ret <64 x i8> %r
}
"""


@dataclass(frozen=True)
class Cuda(Target):
    capability: int = 75
    title = "CUDA"
    group_memory = 48 * 1024

    @property
    def has_slow_doubles(self) -> bool:
        """Only the A100, H100 and B200 and their kin run them at half the rate of float32."""
        return self.capability not in (80, 90, 100)

    @property
    def converts(self) -> tuple[DType, ...]:
        return (float16, bfloat16) if self.capability >= 80 else (float16,)

    @property
    def machine(self) -> Machine:
        """PTX for an older GPU runs on every newer one. Only Hopper itself has `wgmma`."""
        known = max(version for version in (75, 80, 86, 89, 90) if version <= self.capability)
        return Machine(
            "nvptx64-nvidia-cuda", f"sm_{known}{'a' * (self.capability == 90)}", "+ptx81"
        )

    @property
    def for_tiles(self) -> Hardware:
        if self.capability < 80:
            return Hardware(64 * 1024, wide=True)
        is_hopper = self.capability == 90
        kibibytes = {80: 163, 87: 163, 90: 227, 100: 227}.get(self.capability, 99)
        matrices = Matrices.WARPGROUP if is_hopper else Matrices.WARP
        return Hardware(kibibytes * 1024, matrices, True, async_copies=True, bulk_copies=is_hopper)


@dataclass(frozen=True)
class Metal(Target):
    """`overlapping` says that a written array shares memory with another.

    Apple's own GPUs have SIMD-group matrices, and those of Intel Macs do not.
    """

    compiler: str = "msl"
    language_version: tuple[int, int] = (3, 2)
    overlapping: bool = False
    has_matrices: bool = True
    title = "Metal"
    group_memory = 32 * 1024
    has_doubles = False
    atomic_bits = (32,)
    adds_floats_in = (Space.DEVICE,)

    @property
    def has_fences(self) -> bool:
        return self.language_version >= (3, 2)

    @property
    def for_tiles(self) -> Hardware:
        matrices = Matrices.SIMD_GROUP if self.has_matrices else Matrices.NONE
        return Hardware(self.group_memory, matrices)
