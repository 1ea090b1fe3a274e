"""Source text and metallibs to pipelines, through the system's compiler."""

from __future__ import annotations

import math
import queue
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wootz.errors import CompileError, DeviceError
from wootz.runtime.metal import parameters
from wootz.runtime.metal.frameworks import Frameworks, Handle
from wootz.runtime.metal.parameters import DeclaredParameter, Number

if TYPE_CHECKING:
    from wootz.runtime.metal.foreign import ForeignKernel, ForeignQueue


@dataclass(slots=True, eq=False)
class Pipeline:
    """A kernel that is ready to dispatch. It took the GPU at most `pace` seconds for a wave.

    One that Wootz compiled has its `code`, and what the `foreign` queues have made of that.
    """

    name: str
    handle: Handle
    max_threads: int
    pace: float = math.inf
    code: bytes = b""
    foreign: dict[ForeignQueue, ForeignKernel | None] = field(default_factory=dict)

    def check_group(self, threads: int) -> None:
        """Metal skips a dispatch whose groups are too large, and reports nothing."""
        if not 0 < threads <= self.max_threads:
            raise ValueError(
                f"a group of kernel `{self.name}` can have 1 to {self.max_threads} threads "
                f"on this device, not {threads}"
            )


class Compiler:
    """Makes libraries and pipelines. Its failures are `CompileError`s that hold Metal's log."""

    def __init__(self, frameworks: Frameworks, device: Handle) -> None:
        self._metal, self._dispatch = frameworks.metal, frameworks.dispatch
        self._autorelease_pool = frameworks.autorelease_pool
        self._device = device
        # The version of macOS that a process is told depends on how Python was linked, so each
        # release is recognised by something that it added.
        options = self._metal.MTLCompileOptions.alloc().init()
        self._has_math_modes = options.respondsToSelector_("setMathMode:")
        if device.supportsFamily_(self._metal.MTLGPUFamilyMetal4):
            self.language_version = 4, 0
        elif self._has_math_modes:
            self.language_version = 3, 2
        elif device.respondsToSelector_("architecture"):
            self.language_version = 3, 1
        else:
            raise DeviceError("Wootz needs Metal Shading Language 3.1: macOS 14 or later")

    def compile(self, source: str) -> Handle:
        with self._autorelease_pool():
            options = self._options()
            return _built(*self._device.newLibraryWithSource_options_error_(source, options, None))

    def _options(self) -> Handle:
        """Metal's defaults are an old language, and maths without NaN or infinity.

        Even its relaxed mode reassociates, which would undo the maths library's exact sums.
        """
        metal = self._metal
        options = metal.MTLCompileOptions.alloc().init()
        major, minor = self.language_version
        options.setLanguageVersion_(major << 16 | minor)
        if self._has_math_modes:
            options.setMathMode_(metal.MTLMathModeSafe)
            options.setMathFloatingPointFunctions_(metal.MTLMathFloatingPointFunctionsPrecise)
        else:
            options.setFastMathEnabled_(False)
        return options

    def open(self, metallib: bytes) -> Handle:
        with self._autorelease_pool():
            data = self._dispatch.dispatch_data_create(metallib, len(metallib), None, None)
            return _built(*self._device.newLibraryWithData_error_(data, None))

    def names(self, library: Handle) -> tuple[str, ...]:
        with self._autorelease_pool():
            return tuple(map(str, library.functionNames()))

    def pipeline(self, library: Handle, name: str, constants: Mapping[int, Number]) -> Pipeline:
        with self._autorelease_pool():
            function = self._function(library, name, constants)
            state = _built(*self._device.newComputePipelineStateWithFunction_error_(function, None))
            return Pipeline(name, state, state.maxTotalThreadsPerThreadgroup())

    def reflected(
        self, library: Handle, name: str, constants: Mapping[int, Number]
    ) -> tuple[Pipeline, dict[int, DeclaredParameter]]:
        """A pipeline, and what its kernel declares for each buffer slot."""
        metal = self._metal
        options = metal.MTLPipelineOptionBindingInfo | metal.MTLPipelineOptionBufferTypeInfo
        outcome: queue.SimpleQueue[tuple[Handle, ...]] = queue.SimpleQueue()

        def completed(state: Handle, reflection: Handle, error: Handle) -> None:
            outcome.put((state, reflection, error))

        with self._autorelease_pool():
            # PyObjC does not mark the reflection as an output of the selector that waits.
            self._device.newComputePipelineStateWithFunction_options_completionHandler_(
                self._function(library, name, constants), options, completed
            )
            state, reflection, error = outcome.get()
            limit = _built(state, error).maxTotalThreadsPerThreadgroup()
            return Pipeline(name, state, limit), parameters.read(metal, reflection)

    def _function(self, library: Handle, name: str, constants: Mapping[int, Number]) -> Handle:
        function = library.newFunctionWithName_(name)
        if function is None or function.functionType() != self._metal.MTLFunctionTypeKernel:
            raise CompileError(f"the library has no kernel named {name!r}")
        if not (declared := list(function.functionConstantsDictionary().values())):
            return function
        values = self._constant_values(declared, constants)
        return _built(*library.newFunctionWithName_constantValues_error_(name, values, None))

    def _constant_values(self, declared: list[Handle], given: Mapping[int, Number]) -> Handle:
        """Each value in the type that the kernel declares. Like Metal, this ignores the others."""
        values = self._metal.MTLFunctionConstantValues.alloc().init()
        scalars = parameters.scalar_types(self._metal)
        for constant in declared:
            index, kind = constant.index(), constant.type()
            if index in given:
                what = f"function constant {index} (`{constant.name()}`)"
                if kind not in scalars:
                    raise TypeError(f"{what} is not a scalar, so it cannot be given a value")
                data = parameters.encode(what, given[index], scalars[kind])
                # PyObjC does not describe this pointer, so it takes an address and not bytes.
                values.setConstantValue_type_atIndex_(data.ctypes.data, kind, index)
        return values


def _built(handle: Handle, error: Handle) -> Handle:
    # Warnings come as an error beside a result.
    if handle is None:
        raise CompileError(
            "Metal gave no reason" if error is None else str(error.localizedDescription())
        )
    return handle
