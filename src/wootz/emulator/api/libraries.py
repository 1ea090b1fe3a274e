"""Libraries, functions and pipelines: Metal's face on the executor's kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

from wootz.emulator.api import constants as c
from wootz.emulator.api.objects import NSError, NSObject, Result, output, since, unsigned
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.executor import BuildError, FunctionConstant, KernelLibrary, LoadedKernel

_WIDTHS = {
    **dict.fromkeys([c.MTLDataTypeBool, c.MTLDataTypeChar, c.MTLDataTypeUChar], 1),
    **dict.fromkeys([c.MTLDataTypeShort, c.MTLDataTypeUShort], 2),
    **dict.fromkeys([c.MTLDataTypeHalf, c.MTLDataTypeBFloat], 2),
    **dict.fromkeys([c.MTLDataTypeInt, c.MTLDataTypeUInt, c.MTLDataTypeFloat], 4),
    **dict.fromkeys([c.MTLDataTypeLong, c.MTLDataTypeULong], 8),
}


class MTLCompileOptions(NSObject):
    """It starts with the worst defaults that a Python process can get."""

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.language_version = 2, 4
        self._mode = c.MTLMathModeFast
        self._functions = c.MTLMathFloatingPointFunctionsFast

    @property
    def fast_math(self) -> bool:
        return (
            self._mode == c.MTLMathModeFast
            or self._functions == c.MTLMathFloatingPointFunctionsFast
        )

    def setLanguageVersion_(self, version: int) -> None:
        self.language_version = divmod(unsigned(version), 1 << 16)

    def setFastMathEnabled_(self, enabled: bool) -> None:
        if enabled:
            self._mode, self._functions = c.MTLMathModeFast, c.MTLMathFloatingPointFunctionsFast
        else:
            self._mode, self._functions = c.MTLMathModeSafe, c.MTLMathFloatingPointFunctionsPrecise

    @since(15)
    def setMathMode_(self, mode: int) -> None:
        self._mode = mode

    @since(15)
    def setMathFloatingPointFunctions_(self, functions: int) -> None:
        self._functions = functions


class MTLFunctionConstant:
    def __init__(self, constant: FunctionConstant) -> None:
        self._constant = constant

    def index(self) -> int:
        return self._constant.slot

    def name(self) -> str:
        return self._constant.name

    def type(self) -> int:
        return self._constant.type


class MTLFunctionConstantValues(NSObject):
    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.values: dict[int, tuple[int, bytes]] = {}

    def setConstantValue_type_atIndex_(self, address: int, kind: int, index: int) -> None:
        """PyObjC has no description of the first argument, and so takes only an integer."""
        self.values[unsigned(index)] = kind, ctypes.string_at(unsigned(address), _WIDTHS[kind])


class MTLFunction(NSObject):
    """`values` is `None` until it is specialised."""

    def __init__(
        self, system: System, library: KernelLibrary, name: str, values: Mapping[int, bytes] | None
    ) -> None:
        super().__init__(system)
        self._library = library
        self._name = name
        self._values = values

    def functionType(self) -> int:
        return c.MTLFunctionTypeKernel

    def functionConstantsDictionary(self) -> dict[str, MTLFunctionConstant]:
        declared = self._library.constants(self._name) if self._values is None else ()
        return {constant.name: MTLFunctionConstant(constant) for constant in declared}

    def build_kernel(self) -> LoadedKernel:
        if self.functionConstantsDictionary():
            raise Misuse(ValidationRule.SPECIALISED, f"`{self._name}` was not specialised")
        return self._library.kernel(self._name, self._values or {}, self.system.tensor_layout)


class MTLLibrary(NSObject):
    def __init__(self, system: System, library: KernelLibrary) -> None:
        super().__init__(system)
        self._library = library

    def functionNames(self) -> list[str]:
        return list(self._library.names)

    def newFunctionWithName_(self, name: str) -> MTLFunction | None:
        if name not in self._library.names:
            return None
        try:
            self._library.constants(name)
        except BuildError:  # Metal finds that a function is damaged only when it makes a pipeline.
            return MTLFunction(self.system, self._library, name, {})
        return MTLFunction(self.system, self._library, name, None)

    def newFunctionWithName_constantValues_error_(
        self, name: str, given: MTLFunctionConstantValues, error: None
    ) -> Result[MTLFunction]:
        output(error)
        if name not in self._library.names:
            return None, NSError(f"function {name} was not found in the library")
        values = {}
        for constant in self._library.constants(name):
            if constant.slot in given.values:
                kind, values[constant.slot] = given.values[constant.slot]
                if kind != constant.type:
                    detail = f"`{constant.name}` is of type {constant.type}, not {kind}"
                    raise Misuse(ValidationRule.SPECIALISED, detail)
        return MTLFunction(self.system, self._library, name, values), None


class MTLComputePipelineState(NSObject):
    def __init__(self, system: System, kernel: LoadedKernel) -> None:
        super().__init__(system)
        self.kernel = kernel

    def maxTotalThreadsPerThreadgroup(self) -> int:
        return self.kernel.max_threads

    def threadExecutionWidth(self) -> int:
        return 32
