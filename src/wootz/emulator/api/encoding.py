"""What encoders of both command models share: their life, and the rules for each command."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from wootz.emulator.api.buffers import MTLBuffer
from wootz.emulator.api.libraries import MTLComputePipelineState
from wootz.emulator.api.objects import NSObject, Size, autoreleased, size, unsigned
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.counts import Snapshot, requests
from wootz.emulator.executor import HostRegion, LoadedKernel, TouchedRegions

SLOTS = 31
GROUP_MEMORY = 32768


class Dispatch(NamedTuple):
    """A kernel with its sizes and the addresses in its slots.

    If it runs without a fault, it adds a snapshot of its start to each of the `requests`.
    """

    kernel: LoadedKernel
    addresses: Mapping[int, int]
    group_lengths: Mapping[int, int]
    threads: Size
    group_size: Size
    requests: Sequence[list[Snapshot]]

    def run(self, regions: Iterable[HostRegion], races: bool) -> TouchedRegions:
        regions, sizes = list(set(regions)), (self.group_lengths, self.threads, self.group_size)
        taken = [self.kernel.snapshot(self.addresses, regions, *sizes) for _ in self.requests]
        footprint = self.kernel.run(
            bindings=self.addresses,
            regions=regions,
            group_lengths=self.group_lengths,
            threads=self.threads,
            group_size=self.group_size,
            races=races,
        )
        for request, snapshot in zip(self.requests, taken, strict=True):
            request.append(snapshot)
        return footprint


class CommandBuffer(NSObject):
    """`encoding` says whether it has an open encoder."""

    encoding = False

    def require_no_encoder(self, action: str) -> None:
        if self.encoding:
            raise Misuse(ValidationRule.ENCODER_ENDED, f"{action} while an encoder is open")


class Encoder(NSObject):
    _open = False

    def __init__(self, system: System, owner: CommandBuffer) -> None:
        super().__init__(system)
        autoreleased("an encoder")
        if owner.encoding:
            raise Misuse(ValidationRule.ONE_ENCODER, "a second encoder is opened")
        self._owner = owner
        self._open = owner.encoding = True

    def require_open(self) -> None:
        if not self._open:
            raise Misuse(ValidationRule.ONE_ENCODER, "an encoder is used after endEncoding")

    def endEncoding(self) -> None:
        self.require_open()
        self._open = self._owner.encoding = False

    def __del__(self) -> None:
        if self._open:
            raise Misuse(ValidationRule.ENCODER_ENDED, "an open encoder is released")


class ComputeEncoder(Encoder, ABC):
    """A subclass says where the addresses in the slots come from, and records dispatches."""

    def __init__(self, system: System, owner: CommandBuffer) -> None:
        super().__init__(system, owner)
        self._pipeline: MTLComputePipelineState | None = None
        self._group_lengths: dict[int, int] = {}

    def setComputePipelineState_(self, pipeline: MTLComputePipelineState) -> None:
        self.require_open()
        self._pipeline = pipeline

    def setThreadgroupMemoryLength_atIndex_(self, length: int, index: int) -> None:
        self.require_open()
        if unsigned(length) % 16:
            raise Misuse(ValidationRule.GROUP_MEMORY_STEP, f"{length} bytes are asked for")
        self._group_lengths[slot_number(index)] = length

    def dispatchThreadgroups_threadsPerThreadgroup_(
        self, groups: Sequence[int], group_size: Sequence[int]
    ) -> None:
        threads = [a * b for a, b in zip(size(groups), size(group_size), strict=True)]
        self.dispatchThreads_threadsPerThreadgroup_(threads, group_size)

    def dispatchThreads_threadsPerThreadgroup_(
        self, threads: Sequence[int], group_size: Sequence[int]
    ) -> None:
        self.require_open()
        if self._pipeline is None:
            raise Misuse(ValidationRule.BOUND, "no pipeline is set")
        kernel, threads, group_size = self._pipeline.kernel, size(threads), size(group_size)
        if not all(threads + group_size) or max(threads) >= 2**32:
            raise Misuse(
                ValidationRule.GRID_SIZE, f"{threads} threads go in groups of {group_size}"
            )
        if math.prod(group_size) > kernel.max_threads:
            raise Misuse(
                ValidationRule.GROUP_SIZE, f"groups of {group_size} pass {kernel.max_threads}"
            )
        addresses = _used_addresses(kernel, self.slot_addresses())
        lengths = _used_lengths(kernel, self._group_lengths)
        self.record_dispatch(
            self._pipeline,
            Dispatch(kernel, addresses, lengths, threads, group_size, requests.get()),
        )

    @abstractmethod
    def slot_addresses(self) -> Mapping[int, int]: ...

    @abstractmethod
    def record_dispatch(self, pipeline: MTLComputePipelineState, dispatch: Dispatch) -> None: ...


def slot_number(index: int, count: int = SLOTS) -> int:
    if unsigned(index) >= count:
        raise Misuse(ValidationRule.SLOT, f"slot {index} of {count} is set")
    return index


def _used_addresses(kernel: LoadedKernel, bound: Mapping[int, int]) -> dict[int, int]:
    addresses = {}
    for argument in kernel.buffers:
        address = bound.get(argument.slot)
        if address:
            alignment = 4 if argument.space == "constant" else argument.alignment
            if address % alignment:
                what = f"`{argument.name}` needs a multiple of {alignment}"
                raise Misuse(
                    ValidationRule.OFFSET,
                    f"{what} and its offset is {address % alignment} past one",
                )
            addresses[argument.slot] = address
        elif argument.used:
            raise Misuse(
                ValidationRule.BOUND, f"slot {argument.slot} (`{argument.name}`) is not bound"
            )
    return addresses


def _used_lengths(kernel: LoadedKernel, lengths: Mapping[int, int]) -> dict[int, int]:
    for slot in kernel.group_slots:
        if not lengths.get(slot):
            raise Misuse(ValidationRule.BOUND, f"threadgroup slot {slot} has no length")
    used = {slot: lengths[slot] for slot in kernel.group_slots}
    if (total := kernel.group_memory + sum(used.values())) > GROUP_MEMORY:
        raise Misuse(ValidationRule.GROUP_MEMORY, f"{total} bytes are needed")
    return used


def blit_range(buffer: MTLBuffer, offset: int, length: int) -> slice:
    end = unsigned(offset) + unsigned(length)
    if offset % 4 or length % 4 or not length or end > len(buffer.data):
        raise Misuse(
            ValidationRule.BLIT_RANGE, f"bytes {offset} to {end} of {len(buffer.data)} are blitted"
        )
    return slice(offset, end)


def copy_ranges(
    source: MTLBuffer, start: int, destination: MTLBuffer, to: int, length: int
) -> tuple[slice, slice]:
    ranges = blit_range(source, start, length), blit_range(destination, to, length)
    if source is destination and abs(start - to) < length:
        raise Misuse(ValidationRule.BLIT_OVERLAP, f"{length} bytes are copied from {start} to {to}")
    return ranges
