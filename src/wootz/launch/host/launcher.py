"""Calls of host functions: compiled as kernels are, but with no grid, and with a result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from wootz.compiler import driver
from wootz.frontend.captures import Observations
from wootz.frontend.function import Returned, translate_function
from wootz.frontend.kernel import Translation
from wootz.frontend.signature import ArrayType, CallSignature
from wootz.launch.arguments import ArrayArgument, as_words
from wootz.launch.call import Call
from wootz.launch.dispatch import host_calls, steps
from wootz.launch.dispatch.writer import NoPlan, Writer
from wootz.launch.grid import Grid
from wootz.launch.host.results import device_of, receive
from wootz.launch.inspection import Example, Query, require_form
from wootz.launch.launcher import Launcher
from wootz.launch.specialise import Options, Specialisation, Variant, target_of
from wootz.launch.staging import Staging
from wootz.properties import cached_property
from wootz.runtime import watching
from wootz.runtime.cpu import CpuDevice, CpuProgram
from wootz.runtime.view import Strided

_NO_GRID = Grid((), None, ())
_PYTHON_NUMBERS = {"f": host_calls.FLOAT, "i": host_calls.INT, "b": host_calls.BOOL}


class HostSpecialisation(Specialisation):
    result: Returned

    def translate(self, signature: CallSignature) -> Translation:
        translation, self.result = translate_function(
            self.kernel, signature, boundscheck=self.options.boundscheck
        )
        self.requirements = driver.prepare(translation, self.target, self.overlaps)
        return translation


class HostLauncher(Launcher[HostSpecialisation]):
    """`array_class` is that of the arrays returned to a caller who passed none of NumPy's, and
    `server` answers the function's calls of the array library.
    """

    keywords = ()
    specialisation_class = HostSpecialisation

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        array_class: type[Strided],
        server: Callable[[int, int], int],
    ) -> None:
        super().__init__(function, options)
        self._array_class, self._server = array_class, server

    def _grid(self, keywords: Mapping[str, Any]) -> Grid:
        return _NO_GRID

    def _stage(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[CpuDevice, dict[int, ArrayArgument], Staging, Call]:
        given = self._bind(arguments, keywords)
        arrays = given.arrays
        cpu = device_of(array.view for array in arrays.values())
        for array in arrays.values():
            if not (device := array.view._buffer.device).is_host:
                raise ValueError(
                    f"`{self._function.__name__}` runs on the cpu, but `{array.name}` is on "
                    f"{device}; use `.to_device`, or write a kernel"
                )
        assert isinstance(cpu, CpuDevice)
        return cpu, arrays, *given.staged(cpu)

    def _prepare(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[CpuDevice, dict[int, ArrayArgument], Staging, Call, HostSpecialisation]:
        cpu, arrays, staging, call = self._stage(arguments, keywords)
        specialisation = call.fitting(self._specialisation(cpu, call.signature))
        return cpu, arrays, staging, call, specialisation

    def launch(self, /, *arguments: Any, **keywords: Any) -> Any:
        cpu, arrays, staging, call, specialisation = self._prepare(arguments, keywords)
        written = call.validate(specialisation, arrays)
        staging.validate(written)
        cpu.pool.server = self._server
        variant = specialisation.variant(cpu, call.numbers, overlapping=False)
        assert isinstance(variant.program, CpuProgram)
        finish = functools.partial(receive, specialisation.result.make, self._array_class)
        if not (staging.moved or specialisation.prints):
            writer = _HostWriter(len(arguments), keywords, cpu, specialisation)
            self.plans.write(writer, call, functools.partial(writer.finish, variant, finish))
        words = as_words(call.numbers)
        invoke = functools.partial(variant.program.invoke, words, specialisation.first_site)
        given = [array.given for array in arrays.values()]

        def run() -> Any:
            record = invoke(prints=specialisation.prints)
            staging.bring_back(written)
            return finish(record, *given, *(staging.views[key] for key in staging.moved))

        if not specialisation.result.is_none:
            what = f"use what `{specialisation.name}` returns"
            watching.refuse_to_repeat(what, "let it write its result in an array")
        return watching.call(cpu, specialisation.name, run)

    def observe(self, arguments: Sequence[Any]) -> Observations:
        """What the code for this call has read of the host's objects."""
        return Observations(self._prepare(arguments, {})[-1].translation.guards)

    def _example(
        self, query: Query, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Example:
        cpu, _, _, call = self._stage(arguments, keywords)
        require_form(query.form, [target := target_of(cpu)])
        fresh = HostSpecialisation(self._function, call.signature, self._options, target)
        return Example(call.fitting(fresh), call.numbers)


class _HostWriter(Writer):
    device: CpuDevice
    specialisation: HostSpecialisation

    @cached_property
    def arrays(self) -> list[int]:
        return []

    def grid(self, call: Call) -> None:
        pass

    def array(self, number: int, value: Any, type: ArrayType) -> None:
        self.arrays.append(number)
        super().array(number, value, type)

    def finish(self, variant: Variant, receiver: Any) -> None:
        assert isinstance(variant.program, CpuProgram)
        if len(self.arrays) > host_calls.MAX_ARRAYS:
            raise NoPlan
        self.conditions(variant)
        self.address(variant.program)
        pool, (boxing, cls) = self.device.pool, _boxing(self.specialisation.result)
        self.step(
            steps.ON_HOST,
            id(None),
            pool.services["invoke"],
            pool.address,
            variant.program.address,
            self.specialisation.first_site,
            self.address(receiver),
            boxing,
            id(cls),
            len(self.arrays),
            *self.arrays,
        )


def _boxing(result: Returned) -> tuple[int, type | None]:
    if result.is_none:
        return host_calls.NOTHING, None
    if result.number:
        dtype, weak = result.number
        if weak:
            return _PYTHON_NUMBERS[dtype.kind], None
        if issubclass(dtype.type, np.number):
            return host_calls.NUMPY_SCALAR, dtype.type
    return host_calls.BY_RECEIVER, None
