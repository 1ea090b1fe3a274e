"""LLVM itself: optimises modules, compiles them for a machine and loads the host's code."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import llvmlite.binding as binding

from wootz.errors import InternalError
from wootz.native.handles import close_after, concurrent, guarded, unlocked

_LIBRARIES_PER_LINKER = 64
_USUAL_LEVEL = 2

TIDYING = ("sroa", "simplify_cfg", "instruction_combine")
"""For scheduled or simple code, where LLVM's usual passes would only add to the time to compile."""


class Machine(NamedTuple):
    """A processor that LLVM can write code for."""

    triple: str
    cpu: str
    features: str = ""


@functools.cache
@guarded
def host() -> Machine:
    """The processor that runs this process."""
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return Machine(binding.get_process_triple(), binding.get_host_cpu_name(), features)


class ParsedModule:
    """A module that has been parsed and checked. Raises `RuntimeError` if `text` spells none."""

    @guarded
    def __init__(self, text: str) -> None:
        context = binding.create_context()
        close_after(self, context.close)
        self.handle = binding.parse_assembly(text, context)
        close_after(self, self.handle.close)
        self.handle.verify()

    @concurrent
    def run(
        self, machine: Machine, passes: Iterable[str] | None, *, vectorize: bool = False
    ) -> None:
        """Run the named passes, or else LLVM's usual pipeline."""
        with _borrowed(machine) as target:
            self.handle.data_layout = str(target.target_data)
            options = binding.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization, options.slp_vectorization = vectorize, False
            builder = binding.create_pass_builder(target, options)
            if passes is None:
                manager = builder.getModulePassManager()
            else:
                manager = binding.create_new_module_pass_manager()
                for name in passes:
                    getattr(manager, f"add_{name}_pass")()
            unlocked("LLVMPY_RunNewModulePassManager")(manager, self.handle, builder)
        # The order of its bases hides this method, so closing a manager frees none of its passes.
        binding.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()

    @guarded
    def __str__(self) -> str:
        return str(self.handle)


@concurrent
def optimise(
    text: str, machine: Machine, passes: Iterable[str] | None = None, *, vectorize: bool = False
) -> ParsedModule:
    """Parse and check `text`, then run the named passes, or else LLVM's usual pipeline."""
    try:
        module = ParsedModule(text)
    except RuntimeError as error:
        raise InternalError("the LLVM emitter", str(error), text) from None
    module.handle.triple = machine.triple
    module.run(machine, passes, vectorize=vectorize)
    return module


def assembly(module: ParsedModule, machine: Machine) -> str:
    return _generate(module, machine, _USUAL_LEVEL, as_object=False).decode()


def object_code(module: ParsedModule, machine: Machine, *, quick: bool = False) -> bytes:
    """With `quick`, it comes from LLVM's simplest code generator."""
    return _generate(module, machine, 0 if quick else _USUAL_LEVEL, as_object=True)


@concurrent
def _generate(module: ParsedModule, machine: Machine, level: int, *, as_object: bool) -> bytes:
    lib, handle = binding.ffi.lib, module.handle
    with _borrowed(machine, level) as target, binding.ffi.OutputString() as error:
        handle.triple, handle.data_layout = machine.triple, str(target.target_data)
        code = unlocked("LLVMPY_TargetMachineEmitToMemory")(target, handle, as_object, error)
        if not code:
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(lib.LLVMPY_GetBufferStart(code), lib.LLVMPY_GetBufferSize(code))
    finally:
        lib.LLVMPY_DisposeMemoryBuffer(code)


class LoadedObject:
    """Object code loaded into this process. It is unloaded after this object goes.

    Symbols that it does not define come from `imports`, or else from the process.
    """

    @guarded
    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        self._tracker = _Linker.with_room().link(builder, self)

    def __getitem__(self, name: str) -> int:
        """The address of an exported symbol."""
        return int(self._tracker[name])


_idle: defaultdict[tuple[Machine, int], list[Any]] = defaultdict(list)


@contextlib.contextmanager
def _borrowed(machine: Machine, level: int = _USUAL_LEVEL) -> Iterator[Any]:
    """A target machine that no other thread is using. Each keeps tables that are slow to make."""
    idle = _idle[machine, level]
    try:
        target = idle.pop()
    except IndexError:
        target = _back_end(machine.triple).create_target_machine(
            machine.cpu, machine.features, opt=level, reloc="pic", codemodel="small"
        )
    try:
        yield target
    finally:
        idle.append(target)


@guarded
@functools.cache
def _back_end(triple: str) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    if triple.startswith(("arm64", "aarch64")) and binding.llvm_version_info[0] == 22:
        # For Apple's CPUs it splits `total -= x` into parts, and joins those with the wrong signs.
        binding.set_option("wootz", "-unroll-add-parallel-reductions=false")
    return binding.Target.from_triple(triple)


class _Linker:
    """It keeps some memory for every library that it has ever loaded. So each loads only a few,
    and goes with the last of them.
    """

    _latest: ClassVar[_Linker | None] = None

    def __init__(self) -> None:
        _back_end(host().triple)
        self._jit = binding.create_lljit_compiler(use_jit_link=True)
        close_after(self, self._jit.close)
        self._count = 0

    @classmethod
    def with_room(cls) -> _Linker:
        if not cls._latest or cls._latest._count == _LIBRARIES_PER_LINKER:
            cls._latest = cls()
        return cls._latest

    def link(self, builder: Any, owner: LoadedObject) -> Any:
        self._count += 1
        tracker = builder.link(self._jit, f"wootz{self._count}")
        close_after(owner, functools.partial(self._unload, tracker))
        return tracker

    def _unload(self, tracker: Any) -> None:
        """While this call is pending, it keeps the linker alive."""
        tracker.close()
