"""The device, from which every other object comes."""

from __future__ import annotations

import mmap
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from wootz.emulator import executor
from wootz.emulator.api import constants as c
from wootz.emulator.api import metal3, metal4
from wootz.emulator.api.buffers import (
    AddressSpace,
    MTLBuffer,
    MTLResidencySet,
    MTLResidencySetDescriptor,
    reserve,
)
from wootz.emulator.api.encoding import GROUP_MEMORY
from wootz.emulator.api.libraries import (
    MTLCompileOptions,
    MTLComputePipelineState,
    MTLFunction,
    MTLLibrary,
)
from wootz.emulator.api.objects import (
    DispatchData,
    NSError,
    NSObject,
    Result,
    memory,
    output,
    since,
    unsigned,
)
from wootz.emulator.api.reflection import MTLComputePipelineReflection
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.api.timeline import MTLSharedEvent


class MTLDevice(NSObject):
    def __init__(self, system: System, races: bool) -> None:
        super().__init__(system)
        self._races = races
        self._space = AddressSpace()

    def name(self) -> str:
        return self.system.gpu

    @since(14)
    def architecture(self) -> NSObject:
        return NSObject(self.system)

    def supportsFamily_(self, family: int) -> bool:
        system = self.system
        offered = {
            c.MTLGPUFamilyApple7: system.matrices,
            c.MTLGPUFamilyApple10: system.apple10,
            c.MTLGPUFamilyMetal4: system.metal4,
        }
        return offered.get(family, False)

    def hasUnifiedMemory(self) -> bool:
        return True

    def maxBufferLength(self) -> int:
        return self.system.longest_buffer

    def recommendedMaxWorkingSetSize(self) -> int:
        return self.system.working_set

    def currentAllocatedSize(self) -> int:
        return self._space.size()

    def newBufferWithLength_options_(self, length: int, options: int) -> MTLBuffer | None:
        self._check_buffer(length, options)
        if self._space.size() + length > self.system.working_set:
            return None
        data = reserve(length)
        return None if data is None else self._buffer(data, options)

    def newBufferWithBytesNoCopy_length_options_deallocator_(
        self, pages: object, length: int, options: int, deallocator: None
    ) -> MTLBuffer | None:
        self._check_buffer(length, options)
        data = np.frombuffer(memory(pages, length), np.uint8)
        if data.ctypes.data % mmap.PAGESIZE or length % mmap.PAGESIZE:
            return None
        return self._buffer(data, options, is_borrowed=True)

    def _check_buffer(self, length: int, options: int) -> None:
        if not 0 < unsigned(length) <= self.system.longest_buffer:
            raise Misuse(ValidationRule.BUFFER_LENGTH, f"{length} bytes are asked for")
        if options not in (c.MTLResourceStorageModeShared, c.MTLResourceStorageModePrivate):
            raise Misuse(ValidationRule.STORAGE, f"the options are {options}")

    def _buffer(
        self, data: NDArray[np.uint8], options: int, *, is_borrowed: bool = False
    ) -> MTLBuffer:
        buffer = MTLBuffer(self.system, data, options == c.MTLResourceStorageModePrivate)
        (self._space.borrow if is_borrowed else self._space.add)(buffer)
        return buffer

    def newLibraryWithSource_options_error_(
        self, source: str, options: MTLCompileOptions | None, error: None
    ) -> Result[MTLLibrary]:
        output(error)
        chosen = options or MTLCompileOptions(self.system)
        version = chosen.language_version
        if version > self.system.language_version:
            return None, NSError("unsupported language version {}.{}".format(*version))
        return self._library(
            lambda: executor.compile_source(
                source, language_version=version, fast_math=chosen.fast_math
            )
        )

    def newLibraryWithData_error_(self, data: DispatchData, error: None) -> Result[MTLLibrary]:
        output(error)
        return self._library(lambda: executor.open_metallib(data.content))

    def _library(self, build: Callable[[], executor.KernelLibrary]) -> Result[MTLLibrary]:
        try:
            return MTLLibrary(self.system, build()), None
        except executor.BuildError as refusal:
            return None, NSError(str(refusal))

    def newComputePipelineStateWithFunction_error_(
        self, function: MTLFunction, error: None
    ) -> Result[MTLComputePipelineState]:
        output(error)
        try:
            kernel = function.build_kernel()
        except executor.BuildError as refusal:
            return None, NSError(str(refusal))
        if kernel.group_memory > GROUP_MEMORY:
            return None, NSError(
                f"threadgroup memory of {kernel.group_memory} bytes exceeds {GROUP_MEMORY}"
            )
        return MTLComputePipelineState(self.system, kernel), None

    def newComputePipelineStateWithFunction_options_completionHandler_(
        self, function: MTLFunction, options: int, handler: Callable[..., None]
    ) -> None:
        state, error = self.newComputePipelineStateWithFunction_error_(function, None)
        wanted = c.MTLPipelineOptionBindingInfo | c.MTLPipelineOptionBufferTypeInfo
        if state and options & wanted == wanted:
            handler(state, MTLComputePipelineReflection(state.kernel.buffers), None)
        else:
            handler(state, None, error)

    def newSharedEvent(self) -> MTLSharedEvent:
        return MTLSharedEvent(self.system)

    def newCommandQueue(self) -> metal3.MTLCommandQueue:
        return metal3.MTLCommandQueue(self.system, self._races)

    @since(15)
    def newResidencySetWithDescriptor_error_(
        self, descriptor: MTLResidencySetDescriptor, error: None
    ) -> Result[MTLResidencySet]:
        output(error)
        if not self.system.residency_sets:
            return None, NSError("this GPU has no residency sets")
        return MTLResidencySet(self.system), None

    @since(26)
    def newMTL4CommandQueue(self) -> metal4.MTL4CommandQueue | None:
        return metal4.MTL4CommandQueue(self.system, self._races) if self.system.metal4 else None

    @since(26)
    def newCommandBuffer(self) -> metal4.MTL4CommandBuffer:
        return metal4.MTL4CommandBuffer(self.system, self._space)

    @since(26)
    def newCommandAllocator(self) -> metal4.MTL4CommandAllocator:
        return metal4.MTL4CommandAllocator(self.system)

    @since(26)
    def newArgumentTableWithDescriptor_error_(
        self, descriptor: metal4.MTL4ArgumentTableDescriptor, error: None
    ) -> Result[metal4.MTL4ArgumentTable]:
        output(error)
        return metal4.MTL4ArgumentTable(self.system, descriptor.slot_count), None
