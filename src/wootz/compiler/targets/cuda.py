"""NVIDIA's GPUs, by way of LLVM and PTX."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from wootz.codegen import ptx
from wootz.codegen.ptx_errata import work_around_errata
from wootz.compiler.targets.base import Lowered, Target
from wootz.dtypes import DType, bfloat16, float16
from wootz.ir import ops
from wootz.ir.core import Function, OpKind
from wootz.native import llvm
from wootz.native.llvm import Machine
from wootz.native.text import module_text
from wootz.passes.tiles.gpu.hardware import Hardware, MmaKind


@dataclass(frozen=True)
class Cuda(Target):
    capability: int = 75
    title = "CUDA"
    group_memory = 48 * 1024
    forms = ("ptx",)
    has_alarm = True
    needs_member_masks = True
    has_wide_accesses = True
    has_few_predicates = True

    @classmethod
    def named(cls, arch: str) -> Cuda:
        """The GPU that NVIDIA calls "sm_80" or "sm_90a", for instance."""
        match = re.fullmatch(r"sm_([0-9]{2,3})a?", str(arch))
        if not match or int(match[1]) < cls.capability:
            raise ValueError(
                f"`arch` must name an NVIDIA GPU, from 'sm_{cls.capability}' on, not {arch!r}"
            )
        return cls(int(match[1]))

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
        matrices = MmaKind.WARPGROUP if is_hopper else MmaKind.WARP
        return Hardware(kibibytes * 1024, matrices, True, async_copies=True, bulk_copies=is_hopper)

    def instructions(self, *, fastmath: bool) -> Mapping[OpKind, str]:
        return ptx.native_instructions(self.capability, fastmath=fastmath)

    def emit(self, form: str, code: Lowered) -> str:
        text = module_text(ptx.ptx_module(code.function, code.group_size))
        passes = llvm.TIDYING if _is_simple(code.function) else None
        text = llvm.assembly(llvm.optimise(text, self.machine, passes), self.machine)
        return ptx.needs(code.function).line + work_around_errata(text)

    def binary(self, code: Lowered) -> bytes:
        return self.emit("ptx", code).encode()

    @property
    def source(self) -> tuple[str, str]:
        return "ptx", ".ptx"


def _is_simple(function: Function) -> bool:
    """Whether it has no memory of its own, and no loop that carries more than a counter."""
    return not any(
        op.kind is ops.allocate or (op.kind is ops.loop and len(op.results) > 1)
        for op in function.body.walk()
    )
