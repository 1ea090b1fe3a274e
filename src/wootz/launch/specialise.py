"""A kernel's compiled forms: one for each signature, and within that for each set of answers to
the range analysis' questions about the launch.
"""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self

from wootz.compiler import driver
from wootz.compiler.concurrency import compiling, translating
from wootz.compiler.driver import Binary, KernelInfo
from wootz.compiler.targets import Cpu, Cuda, Metal, Target
from wootz.dtypes import float32
from wootz.errors import Span
from wootz.frontend.captures import Guard, Observations
from wootz.frontend.kernel import Translation, translate_kernel
from wootz.frontend.signature import CallSignature
from wootz.ir import ops, tiles
from wootz.ir.analyses.pointers import writes
from wootz.ir.core import Function, Role
from wootz.ir.printer import function_text
from wootz.launch import log, performance_warnings
from wootz.launch.derivatives.capacity import FULL_TAPE
from wootz.launch.derivatives.tangents import carry_tangents, with_tangents
from wootz.launch.prologue import Prologue
from wootz.native import disk_cache
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps
from wootz.passes.ranges.polynomial import Polynomial
from wootz.properties import cached_property
from wootz.runtime import reports
from wootz.runtime.base import Device, Program
from wootz.runtime.cpu import host

MAX_VARIANTS = 4
"""Past this many, a launch takes any variant that is right for it, though it may check more."""

_OTHER_SIZES = "with these sizes and numbers, other checks can be left out"
_OTHER_OVERLAP = "whether the arrays overlap has changed"


class Options(NamedTuple):
    boundscheck: bool
    fastmath: bool
    seen: Observations | None = None


class Specialised(NamedTuple):
    """The IR for the launches that give these `answers`, and what the host does before each."""

    function: Function
    prologue: Prologue
    answers: dict[Polynomial, bool]


class Variant(NamedTuple):
    """Right, and no more checked than need be, for launches that give these `answers`."""

    answers: dict[Polynomial, bool]
    prologue: Prologue
    info: KernelInfo
    program: Program

    def suits(self, numbers: Sequence[Any]) -> bool:
        return all(
            (question.at(numbers) >= 0) == answer for question, answer in self.answers.items()
        )

    def widened(self) -> Variant:
        """The same code, for every launch that it is right for."""
        return self._replace(
            answers={question: True for question, yes in self.answers.items() if yes}
        )


def target_of(device: Any, *, multiplies: bool = False) -> Target:
    """For a kernel that `multiplies` tiles, the device may first have to be probed."""
    if device.is_host:
        return Cpu(device.machine)
    if device.is_cuda:
        return Cuda(device.capability)
    version = min(device.language_version, (3, 2))
    target = Metal(device.compiler, version, has_matrices=device.has_matrices)
    if multiplies and device.has_tensor_cores:
        from wootz.launch.tensor_probe import probed

        return probed(device, target)
    return target


def targets_by_kind() -> dict[str, Target]:
    """For each kind of device, the target of one that is absent."""
    return {"metal": Metal(), "emulator": Metal(), "cuda": Cuda(), "cpu": Cpu(host.machine())}


class Specialisation:
    """`written` has, by the position of its pointer, a line that may write each written array.

    The code takes only the arrays in `overlaps` to share memory, and `requirements` says where that
    matters.
    """

    requirements: LaunchRequirements

    def __init__(
        self,
        kernel: FunctionType,
        signature: CallSignature,
        options: Options,
        target: Target,
        overlaps: Overlaps = (),
    ) -> None:
        self.overlaps = overlaps
        self._sharing: dict[Overlaps, Self] = {}
        self.kernel = kernel
        self.name = kernel.__name__
        self.signature = signature
        self.options = options
        self.target = target
        with translating():
            self.translation = self.translate(signature)
        function = self.translation.function
        arrays = {*function.signature.arrays, *function.having(Role.SHADOW)}
        positions = {p: position for position, p in enumerate(function.parameters) if p in arrays}
        self.written: dict[int, Span | None] = {
            positions[origin]: op.span for origin, op in writes(function) if origin in positions
        }
        self.prints = function.body.has(ops.report)
        self._variants: dict[bool, list[Variant]] = {False: [], True: []}

    def interpret(self, signature: CallSignature) -> Translation:
        """What the front end makes of the kernel."""
        found = translate_kernel(self.kernel, signature, **self.options._asdict())
        return carry_tangents(found, signature) if self.kernel is with_tangents else found

    def translate(self, signature: CallSignature) -> Translation:
        translation = self.interpret(signature)
        self.requirements = driver.prepare(translation, self.target, self.overlaps)
        return translation._replace(sites=[*translation.sites, FULL_TAPE])

    def sharing(self, overlaps: Overlaps) -> Self:
        if overlaps not in self._sharing:
            parts = self.kernel, self.signature, self.options, self.target
            self._sharing[overlaps] = type(self)(*parts, overlaps)
        return self._sharing[overlaps]

    def compile(
        self, function: Function, device: Device, target: Target
    ) -> tuple[KernelInfo, Program]:
        geometry, fastmath = self.translation.geometry, self.options.fastmath
        binary = driver.build(function, geometry, target, fastmath=fastmath)
        return binary.info, _load(device, binary)

    def rebound(self, signature: CallSignature, guards: tuple[Guard, ...]) -> Self:
        """The same code for other compile-time arguments, right for as long as `guards` hold."""
        other = copy.copy(self)
        other.signature, other.translation = signature, self.translation._replace(guards=guards)
        return other

    @cached_property
    def first_site(self) -> int:
        translation = self.translation
        return reports.register(
            translation.sites, translation.function.name, translation.geometry.rank
        )

    def specialised(self, numbers: Sequence[Any] | None) -> Specialised:
        """The IR for a launch, or with `None` for any launch."""
        answers: dict[Polynomial, bool] = {}

        def oracle(question: Polynomial) -> bool:
            return numbers is not None and answers.setdefault(question, question.at(numbers) >= 0)

        prepared, geometry = self.translation.function, self.translation.geometry
        function, hoisted = driver.specialise(prepared, geometry, self.target, oracle)
        rounded = {p for p in function.having(Role.PYTHON_FLOAT) if p.type is float32}
        singles = [k for k, parameter in enumerate(function.parameters) if parameter in rounded]
        return Specialised(function, Prologue(singles, hoisted), answers)

    def texts(self, numbers: Sequence[Any] | None, target: Target) -> dict[str, str]:
        """The IR for a launch and what a GPU is given for it, by the suffixes of their files."""
        with compiling():
            function = self.specialised(numbers).function
            texts = {".ir": function_text(function)}
            if target.source:
                geometry, fastmath = self.translation.geometry, self.options.fastmath
                code, _ = driver.lower(function, geometry, target, fastmath=fastmath)
                form, suffix = target.source
                texts[suffix] = str(target.emit(form, code))
        return texts

    def variant(self, device: Device, numbers: Sequence[Any], *, overlapping: bool) -> Variant:
        variants = self._variants[overlapping]
        for variant in variants:
            if variant.suits(numbers):
                return variant
        is_full = len(variants) >= MAX_VARIANTS
        found = next(
            (wide for v in variants if is_full and (wide := v.widened()).suits(numbers)), None
        )
        if not found:
            multiplies, start = self.translation.function.body.has(tiles.dot), time.perf_counter()
            target = target_of(device, multiplies=multiplies).with_overlap(overlapping)
            log.dump(self.name, lambda: self.texts(None if is_full else numbers, target))
            with compiling(), disk_cache.lookups() as hits:
                function, before, answers = self.specialised(None if is_full else numbers)
                found = Variant(answers, before, *self.compile(function, device, target))
                before.load()
            if target.has_slow_doubles and self.translation.hides_doubles:
                performance_warnings.warn_of_doubles(function, in_software=not target.has_doubles)
            why = _OTHER_SIZES if variants else _OTHER_OVERLAP * any(self._variants.values())
            log.report("cache hit" if hits[0] else "compile", self.name, device, start, lambda: why)
        variants.append(found)
        return found


@functools.lru_cache(256)
def _load(device: Device, binary: Binary) -> Program:
    program = device.load(binary.code, binary.info.entry)
    program.cost = binary.info.cost
    return program
