"""Libraries of kernels, from source or from a metallib. A kernel is built when it is asked for."""

from __future__ import annotations

import abc
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType

from wootz.air import disassembly, metallib
from wootz.air.errors import FormatError
from wootz.air.metallib import FunctionConstant
from wootz.emulator import msl
from wootz.emulator.executor import kernel, signature
from wootz.emulator.executor.kernel import LoadedKernel
from wootz.emulator.executor.reachability import Reachable
from wootz.emulator.executor.tensors import LaneLayout, m4_layout
from wootz.emulator.msl import assembly, clang
from wootz.emulator.msl.clang import BuildError, beyond_emulator
from wootz.native import disk_cache, llvm


class KernelLibrary(abc.ABC):
    """Named functions. Each method raises `KeyError` for a name that is not among `names`."""

    names: Sequence[str]
    _source = ""

    @abc.abstractmethod
    def constants(self, name: str) -> Sequence[FunctionConstant]:
        """The function constants that a function can be given."""

    def kernel(
        self,
        name: str,
        constants: Mapping[int, bytes] = MappingProxyType({}),
        tensor_layout: LaneLayout = m4_layout,
    ) -> LoadedKernel:
        """A function with its constants set, each by index. Raises `BuildError`."""
        chosen = {index: bytes(value) for index, value in sorted(constants.items())}

        def built(counted: bool) -> bytes:
            with _as_build_error():
                digest = hashlib.sha256(self._content(name)).hexdigest()
                key = f"emulator kernel {digest} {name} {chosen} {counted} {llvm.host().triple}"
                return disk_cache.remember(
                    key, lambda: kernel.build(self._module(name), name, chosen, counted=counted)
                )

        return LoadedKernel(name, built, self._source, tensor_layout)

    @abc.abstractmethod
    def _content(self, name: str) -> bytes:
        """Bytes that determine a function's module, and are cheap to get."""

    @abc.abstractmethod
    def _module(self, name: str) -> str:
        """The tamed text of the module that defines a function."""


class _Compiled(KernelLibrary):
    def __init__(self, source: str, module: bytes) -> None:
        self._source = source
        self._air = module
        self._metadata = assembly.Metadata(module.decode())
        self._kernels = signature.kernels(self._metadata)
        self.names = list(self._kernels)

    def constants(self, name: str) -> Sequence[FunctionConstant]:
        symbol = signature.signature(self._metadata, self._kernels[name]).symbol
        if not (variables := signature.constants(self._metadata)):
            return []
        reach = Reachable(self._module(name), symbol)
        return [variable.constant for variable in variables if variable.symbol in reach]

    def _content(self, name: str) -> bytes:
        return self._air + self._kernels[name].encode()

    def _module(self, name: str) -> str:
        return self._air.decode()


class _Opened(KernelLibrary):
    def __init__(self, functions: metallib.Metallib) -> None:
        self._functions = functions
        self.names = list(functions)

    def constants(self, name: str) -> Sequence[FunctionConstant]:
        with _as_build_error():
            return self._functions[name].constants()

    def _content(self, name: str) -> bytes:
        function = self._functions[name]
        if function.kind != "kernel":
            raise BuildError(beyond_emulator(f"{function.kind} functions, such as `{name}`"))
        return function.bitcode()

    def _module(self, name: str) -> str:
        return assembly.tame(disassembly.disassemble(self._content(name)))


def compile_source(
    source: str, *, language_version: tuple[int, int], fast_math: bool
) -> KernelLibrary:
    """Compile a program in MSL. Raises `BuildError`."""
    key = f"emulator source {clang.identity()} {language_version} {fast_math} {source}"
    air = disk_cache.remember(key, lambda: msl.to_air(source, language_version, fast_math).encode())
    return _Compiled(source, air)


def open_metallib(data: bytes) -> KernelLibrary:
    """Read a metallib's list of functions. Raises `BuildError`."""
    with _as_build_error():
        return _Opened(metallib.Metallib(data))


@contextmanager
def _as_build_error() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise BuildError(str(error)) from None
