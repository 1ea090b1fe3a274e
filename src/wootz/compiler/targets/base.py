"""What a target can do, and how its code is emitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from wootz.dtypes import DType, float16
from wootz.ir.core import Function, OpKind
from wootz.ir.types import Space
from wootz.passes.tiles.cpu.loops import Core
from wootz.passes.tiles.gpu.hardware import Hardware


class Lowered(NamedTuple):
    """IR that an emitter can take: a kernel, or a host function and its `tasks`."""

    function: Function
    group_size: int = 1
    tasks: Sequence[Function] = ()


@dataclass(frozen=True)
class Target:
    """Passes ask for these capabilities, never for a vendor. The defaults are a plain GPU's."""

    title: ClassVar[str]
    forms: ClassVar[tuple[str, ...]]
    """The forms of its code that `emit` can give."""
    group_memory: ClassVar[int]
    thread_memory: ClassVar[int] = 128 * 1024
    max_parameters: ClassVar[int] = 4000
    inline_budget: ClassVar[int] = 8192
    """The operations that further copies of one routine may add. A GPU's calls are costly."""
    has_doubles: ClassVar[bool] = True
    """Whether its hardware does float64 arithmetic. If not, software does."""
    atomic_bits: ClassVar[tuple[int, ...]] = (32, 64)
    adds_floats_in: ClassVar[tuple[Space, ...]] = (Space.DEVICE, Space.GROUP)
    is_simt: ClassVar[bool] = True
    """Whether the hardware runs groups of threads. If not, they become loops and vector lanes."""
    has_simd_reductions: ClassVar[bool] = False
    has_alarm: ClassVar[bool] = False
    """Whether a fault also writes to the host's memory, as `native/status.py` says."""
    needs_member_masks: ClassVar[bool] = False
    """Whether an operation of a SIMD-group must name the lanes that take part."""
    has_wide_accesses: ClassVar[bool] = False
    """Whether a thread moves 16 aligned bytes with one instruction."""
    has_packed_accesses: ClassVar[bool] = False
    """Whether a thread moves 4 neighbours at once, however aligned, but computes on each alone."""
    keeps_structure: ClassVar[bool] = False
    """Whether its emitter takes counted loops and calls as they are."""
    has_scoped_barriers: ClassVar[bool] = False
    """Whether a barrier names the memory that it orders."""
    has_shuffle_patterns: ClassVar[bool] = False
    """Whether a shuffle by one distance for all lanes costs less than any other."""
    numbers_launched_threads: ClassVar[bool] = False
    """Whether a thread is told its number in the whole launch."""
    divides_slowly: ClassVar[bool] = False
    """Whether a division is worth avoiding by a reciprocal, where the divisor does not change."""
    computes_in_halves: ClassVar[bool] = False
    """Whether float16 has sums and products of its own, in half a register."""
    has_few_predicates: ClassVar[bool] = False
    """Whether guarded loads must wait for one another's predicate registers."""
    miscompiles_divisions: ClassVar[bool] = False
    assumes_no_aliasing: ClassVar[bool] = False
    """Whether arrays that overlap need code of their own."""
    names_source_lines: ClassVar[bool] = False

    @property
    def has_fma(self) -> bool:
        return True

    @property
    def has_slow_doubles(self) -> bool:
        """Whether float64 arithmetic takes many times as long as float32's."""
        return not self.has_doubles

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

    @property
    def has_overlap(self) -> bool:
        """Whether a written array may share memory with another."""
        return True

    @property
    def for_tiles(self) -> Hardware:
        return Hardware(self.group_memory)

    def instructions(self, *, fastmath: bool) -> Mapping[OpKind, str]:
        """The operations on float32 that it has an instruction for, in place of a routine."""
        return {}

    # These matter only where threads become lanes.

    @property
    def has_masks(self) -> bool:
        return False

    @property
    def registers(self) -> int:
        return 16

    @property
    def register_size(self) -> int:
        """The bytes in a vector register."""
        return 16

    @property
    def lanes(self) -> int:
        """Two registers of float32, so that one's latency hides behind the other's."""
        return self.register_size // 2

    @property
    def core(self) -> Core:
        return Core(self.registers, self.register_size, self.atomic_size, self.has_fma)

    # Emission

    def emit(self, form: str, code: Lowered) -> str | bytes:
        raise NotImplementedError

    def binary(self, code: Lowered) -> bytes:
        """What the target's runtime loads."""
        raise NotImplementedError

    @property
    def source(self) -> tuple[str, str] | None:
        """The form that shows what a driver is given, and the suffix of a file of it."""
        return None

    def with_overlap(self, overlapping: bool) -> Target:
        """The target of a launch in which a written array does, or does not, overlap another."""
        return self
