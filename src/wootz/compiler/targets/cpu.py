"""A CPU, by way of LLVM."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from wootz.codegen.gathers import Masking
from wootz.codegen.host import host_module, is_left_to_vectorize, is_scheduled
from wootz.compiler.targets.base import Lowered, Target
from wootz.dtypes import DType, float16
from wootz.native import llvm
from wootz.native.llvm import Machine
from wootz.native.text import module_text


@dataclass(frozen=True)
class Cpu(Target):
    machine: Machine
    title = "the CPU"
    forms = ("llvm", "asm")
    is_simt = False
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
            return Masking(True, contiguous=(1, 2, 4, 8), gathers=(4, 8))
        return Masking(contiguous=(4, 8) if self._has("ymm") else ())

    @property
    def register_size(self) -> int:
        return 64 if self._has("masks") else 32 if self._has("ymm") else 16

    @property
    def atomic_size(self) -> int:
        return 16 if self.has_fma else 8

    @property
    def registers(self) -> int:
        return 16 if self.machine.triple.startswith("x86") and not self._has("masks") else 32

    def emit(self, form: str, code: Lowered) -> str:
        module = self._optimised(code)
        return str(module) if form == "llvm" else llvm.assembly(module, self.machine)

    def binary(self, code: Lowered) -> bytes:
        return llvm.object_code(self._optimised(code), self.machine)

    def _optimised(self, code: Lowered) -> llvm.ParsedModule:
        function = code.function
        text = module_text(host_module(function, masking=self.masking, tasks=code.tasks))
        passes = llvm.TIDYING if is_scheduled(function) else None
        return llvm.optimise(text, self.machine, passes, vectorize=is_left_to_vectorize(function))


@functools.cache
def _instructions(machine: Machine) -> frozenset[str]:
    """What a CPU has. One that is given by name lists no features, so LLVM is tried on it."""
    if not machine.triple.startswith("x86"):
        return frozenset({"fma", "half"} if machine.triple.startswith(("arm64", "aarch64")) else ())
    if machine.features:
        text, marks = machine.features + ",", ("+fma,", "+f16c,", "+avx2,", "+avx512bw,")
    else:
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
