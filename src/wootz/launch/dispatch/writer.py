"""Writes down what a call must look like to run the code that one launch has run."""

from __future__ import annotations

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.captures import MISSING, Guard, HostRead
from wootz.frontend.signature import ArgumentType, ArrayType, CompoundType, ScalarType
from wootz.language.matrices import MatrixValue
from wootz.launch import pytorch
from wootz.launch.arguments import array_type, members
from wootz.launch.call import Call
from wootz.launch.dispatch import steps
from wootz.launch.parameters import Bound
from wootz.launch.prologue import Prologue
from wootz.launch.specialise import Specialisation, Variant
from wootz.native.cpython import HEAD, fields
from wootz.passes.ranges.polynomial import Divisibility
from wootz.runtime import dlpack, dlpack_metal, view
from wootz.runtime.base import Device, Pointer
from wootz.runtime.cpu import CpuDevice, CpuProgram
from wootz.runtime.cuda import CudaDevice, CudaProgram

if TYPE_CHECKING:
    from wootz.runtime.metal.program import MetalProgram

_MAX_COMPARED = 32
"""A longer constant tuple must be the same object."""
_DESCRIBE_TENSOR, _FIND_STREAM = 5, 6
_CUDA_CALLS = "cuCtxGetCurrent", "cuCtxSetCurrent", "cuLaunchKernel"
_NOTHING: dict[str, Any] = {}


class NoPlan(Exception):
    """Calls like this one must keep going the general way."""


class Placed(NamedTuple):
    """An array, and where among the kernel's parameters its pointer and its sizes are."""

    pointer: int
    sizes: int
    array: view.Strided
    is_written: bool


@functools.cache
def _offset_of(slot: str) -> int:
    """Where in a `Strided` an attribute lies."""
    sample, marker = object.__new__(view.Strided), b"marker"
    setattr(sample, slot, marker)
    slots = (ctypes.c_uint64 * (view.Strided.__basicsize__ // 8)).from_address(id(sample))
    return 8 * list(slots).index(id(marker))


@functools.cache
def _receiver(device: CpuDevice, waits: bool) -> Callable[[bytes], None]:
    def receive(report: bytes) -> None:
        device.status.receive(np.frombuffer(report, np.uint32))
        if waits:
            device.synchronize()

    return receive


def _are_integers(sizes: Any) -> bool:
    """Whether `sizes` can be known by its type and value, as a list or a 0-d array cannot."""
    return all(
        isinstance(n, int | np.integer) for n in (sizes if isinstance(sizes, tuple) else [sizes])
    )


class Writer:
    def __init__(
        self,
        positional: int,
        keywords: Mapping[str, Any],
        device: Device,
        specialisation: Specialisation,
    ) -> None:
        self.references: list[Any] = []
        self.keywords = keywords
        self.device = device
        self.specialisation = specialisation
        self.numbers = {name: positional + k for k, name in enumerate(keywords)}
        self.objects = positional + len(keywords)
        self.words = [
            positional,
            len(keywords),
            *(self.address(sys.intern(str(name))) for name in keywords),
            id(Exception),
        ]
        self.written: set[int] = set()
        self.given_arrays: list[tuple[int, Any]] = []

    def address(self, thing: Any) -> int:
        self.references.append(thing)
        return id(thing)

    def step(self, code: int, *operands: int) -> None:
        self.words += [code, len(operands), *operands]

    def more_objects(self, count: int) -> range:
        self.objects += count
        return range(self.objects - count, self.objects)

    def of_type(self, number: int, value: Any) -> None:
        self.step(steps.TYPE, number, self.address(type(value)))

    def items(self, number: int, value: tuple[Any, ...]) -> range:
        self.of_type(number, value)
        self.step(steps.ITEMS, number, len(value))
        return self.more_objects(len(value))

    def attribute(self, number: int, name: str) -> int:
        self.step(steps.ATTRIBUTE, number, self.address(sys.intern(name)))
        return self.more_objects(1)[0]

    def own_object(self, thing: Any) -> int:
        self.step(steps.OBJECT, self.address(thing))
        return self.more_objects(1)[0]

    def constant(self, number: int, value: Any) -> None:
        if isinstance(value, tuple) and len(value) <= _MAX_COMPARED:
            for inner, item in zip(self.items(number, value), value, strict=True):
                self.constant(inner, item)
        elif type(value) in (int, str):
            self.step(steps.EQUAL, number, self.address(value))
        elif type(value) is float:
            self.of_type(number, value)
            self.step(steps.SAME_FLOAT, number, self.address(value))
        else:
            self.step(steps.SAME, number, self.address(value))

    def most_words(self, call: Call) -> int:
        return len(call.numbers)

    def written_arrays(self, call: Call) -> set[int]:
        return {call.arrays[position] for position in self.specialisation.written}

    def arguments(self, call: Call) -> None:
        self.written = self.written_arrays(call)
        self.grid(call)
        for bound, (_, type) in zip(call.bound, call.signature.arguments, strict=True):
            if bound.source is None:
                number = self.default(bound)
            elif isinstance(bound.source, str):
                number = self.numbers[bound.source]
            else:
                number = bound.source
            self.argument(number, bound.value, type)
        for guard in self.specialisation.translation.guards:
            self.guard(guard)
        self.derivatives(call)

    def derivatives(self, call: Call) -> None:
        """Test what the derivatives and updates in the kernel rely on."""
        requirements = self.specialisation.requirements
        if requirements.hidden or requirements.workspaces or self.specialisation.overlaps:
            raise NoPlan
        if positions := sorted({position for pair in requirements.apart for position in pair}):
            self.apart([self.placed(call, position) for position in positions])

    def placed(self, call: Call, position: int) -> Placed:
        array = call.views[call.arrays[position]]
        return Placed(position, position + 1, array, position in self.specialisation.written)

    def apart(self, arrays: Sequence[Placed]) -> None:
        operands: list[int] = []
        for pointer, sizes, array, is_written in arrays:
            type = array_type(array, wants_alignment=False)
            strides = type.ndim - type.unit_stride
            operands += [pointer, sizes, type.ndim, strides, type.dtype.itemsize, is_written]
        self.step(steps.APART, len(arrays), *operands)

    def default(self, bound: Bound) -> int:
        """The front end watches what holds the defaults, but a dict can change in place."""
        defaults = self.specialisation.kernel.__kwdefaults__ or {}
        if bound.name in defaults:
            self.guard(Guard(HostRead.ENTRY, defaults, bound.name, bound.value))
        return self.own_object(bound.value)

    def grid(self, call: Call) -> None:
        own = "groups" if self.keywords.get("grid") is None else "grid"
        for name in ("grid", "groups", "group_size", "device"):
            if name in self.keywords and name != own:
                self.constant(self.numbers[name], self.keywords[name])
        given, number = self.keywords[own], self.numbers[own]
        group_size = self.keywords.get("group_size")
        if not _are_integers(given) or not (group_size is None or _are_integers(group_size)):
            raise NoPlan
        if not isinstance(given, tuple):
            numbers, sizes = [number], [given]
        else:
            numbers, sizes = [*self.items(number, given)], [*given]
        if not sizes:  # The shape of a 0-d array.
            numbers, sizes = [self.own_object(1)], [1]
        geometry, axes = self.specialisation.translation.geometry, []
        divisors = geometry.group_shape if geometry.cooperative else (1,) * geometry.rank
        for number, size, unit, divisor in zip(
            numbers, sizes, call.grid.per_unit, divisors, strict=True
        ):
            self.of_type(number, size)
            axes += [number, unit, divisor]
        self.step(steps.GRID, geometry.rank, geometry.small, *axes)

    def argument(self, number: int, value: Any, type: ArgumentType) -> None:
        if isinstance(type, ArrayType):
            self.array(number, value, type)
        elif isinstance(type, ScalarType):
            self.scalar(number, value, type)
        elif not isinstance(type, CompoundType):
            self.constant(number, value)
        elif isinstance(value, MatrixValue):
            self.small_value(number, value)
        else:
            if isinstance(value, tuple):
                numbers: Sequence[int] = self.items(number, value)
            else:
                self.of_type(number, value)
                numbers = [self.attribute(number, str(name)) for name, _ in type.members]
            for inner, (_, member), (_, kind) in zip(
                numbers, members(value) or (), type.members, strict=True
            ):
                self.argument(inner, member, kind)

    def scalar(self, number: int, value: Any, type: ScalarType) -> None:
        self.of_type(number, value)
        if type.weak and type.dtype.kind in "bi":
            self.step(steps.BOOL if type.dtype.kind == "b" else steps.INT, number, type.small)
        else:
            self.numbers_at(number, HEAD, 1, type.dtype)

    def small_value(self, number: int, value: MatrixValue) -> None:
        dtype = dtypes.as_dtype(value.dtype)
        if value.weak and dtype.kind == "i":  # Each has a class of size of its own.
            raise NoPlan
        self.of_type(number, value)
        self.constant(self.attribute(number, "weak"), value.weak)
        self.step(steps.ELEMENTS, number, self.address(value.dtype), value.ndim, *value.shape)
        self.numbers_at(self.more_objects(1)[0], 0, value.size, dtype)

    def numbers_at(self, number: int, start: int, count: int, dtype: DType) -> None:
        """Read `count` numbers that lie side by side, `start` bytes into an object."""
        part = dtypes.real_part(dtype)
        for offset in range(start, start + count * dtype.itemsize, part.itemsize):
            self.step(steps.SCALAR, number, offset, part.bits, part.kind == "i")

    def array(self, number: int, value: Any, type: ArrayType) -> None:
        flags = {
            steps.UNIT_STRIDE: type.unit_stride,
            steps.ALIGNED: type.aligned,
            steps.IS_SMALL: type.small,
            steps.WANTS_ALIGNMENT: self.device.wants_alignment,
            steps.WRITTEN: id(value) in self.written,
        }
        common = (
            number,
            sum(flag for flag, is_set in flags.items() if is_set),
            type.ndim,
            type.dtype.itemsize,
        )
        self.of_type(number, value)
        self.given_arrays.append((number, value))
        if isinstance(value, view.Strided):
            self.step(
                steps.OWN_ARRAY,
                *common,
                view.kind(self.device, type.dtype, type.ndim),
                _offset_of("_words"),
            )
        elif isinstance(value, np.ndarray) and not isinstance(value, MatrixValue):
            self.step(steps.NUMPY_ARRAY, *common, self.address(value.dtype))
        else:
            self.step(steps.EXCHANGED_ARRAY, *common, *self.exchange(number, value, type))

    def exchange(self, number: int, tensor: Any, type: ArrayType) -> tuple[int, ...]:
        """How to read a tensor through DLPack's table of C functions, and what to expect.

        Only PyTorch is known to export no read-only tensor, which the table could not mark, and to
        reuse memory in the order of its stream. Nor can the table mark what PyTorch conjugates or
        negates lazily, which is only ever a complex tensor or a part of one.
        """
        cls = tensor.__class__
        capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
        if not capsule or dlpack.library(tensor) != "torch":
            raise NoPlan
        address = dlpack.capsule_pointer(capsule, b"dlpack_exchange_api")
        table = (ctypes.c_int64 * 7).from_address(address)
        if table[0] & 0xFFFFFFFF != 1 or not table[_DESCRIBE_TENSOR]:
            raise NoPlan
        if type.dtype.kind in "fc" and type.dtype.package == "numpy":
            is_lazy = cls.is_conj if type.dtype.kind == "c" else cls.is_neg
            self.step(steps.DENIES, number, self.address(is_lazy))
        if id(tensor) in self.written:
            self.step(steps.DENIES, number, self.address(pytorch.refuses_write))
        kind, ordinal = dlpack.device_of(self.device)
        expected = type.ndim | dlpack.type_code(type.dtype) << 32, kind | ordinal << 32
        stream = 0, 0
        if kind == dlpack.CUDA:
            stream = table[_FIND_STREAM], dlpack.current_stream(tensor) or 0
        offset = self.address(cls.storage_offset) if kind == dlpack.METAL else 0
        return *expected, table[_DESCRIBE_TENSOR], *stream, offset

    def guard(self, guard: Guard) -> None:
        holds = self.address(Guard.holds), self.address(guard)
        if guard.read is HostRead.ENTRY:
            expected = 0 if guard.expected is MISSING else id(guard.expected)
            self.step(steps.ENTRY_GUARD, *holds, id(guard.holder), id(guard.key), expected)
        elif guard.read is HostRead.ATTRIBUTE and guard.expected is not MISSING:
            if offset := fields().get((type(guard.holder), guard.key)):
                step, where = steps.FIELD_GUARD, offset
            else:
                step, where = steps.ATTRIBUTE_GUARD, id(guard.key)
            self.step(step, *holds, id(guard.holder), where, id(guard.expected))
        else:
            self.step(steps.OTHER_GUARD, *holds)

    def conditions(self, variant: Variant) -> None:
        for question, answer in variant.answers.items():
            terms = [
                n for monomial, c in question.terms.items() for n in (c, len(monomial), *monomial)
            ]
            kind = steps.DIVISIBILITY if isinstance(question, Divisibility) else steps.CONDITION
            self.step(kind, answer, len(question.terms), *terms)

    def prologue(self, call: Call, prologue: Prologue) -> None:
        if self.most_words(call) + prologue.count > steps.MAX_WORDS:
            raise NoPlan
        if prologue.singles:
            self.step(steps.ROUND, len(prologue.singles), *prologue.singles)
        if prologue.count:
            self.address(prologue)
            self.step(steps.PROLOGUE, prologue.address, prologue.count)

    def launch(self, call: Call, variant: Variant, *, waits: bool) -> None:
        self.conditions(variant)
        self.prologue(call, variant.prologue)
        info, program, device = variant.info, variant.program, self.device
        if self.most_words(call) + variant.prologue.count + len(info.divisors) > steps.MAX_WORDS:
            raise NoPlan
        for divisor in info.divisors:
            self.step(steps.RECIPROCAL, *divisor)
        self.address(program)
        first_site = self.specialisation.first_site if info.reports else 0
        sizes = info.items_per_group, len(info.item), *info.item
        if isinstance(device, CpuDevice) and isinstance(program, CpuProgram):
            if self.specialisation.prints:
                raise NoPlan
            if waits:
                # An earlier launch's fault is raised by any call that waits, the general way.
                waiting = self.attribute(self.own_object(device.status._waiting), "__dict__")
                self.step(steps.EQUAL, waiting, self.address(_NOTHING))
            receiver = self.address(_receiver(device, waits)) if info.reports else 0
            where = device.pool.launch_address, device.pool.address, program.address
            self.step(steps.ON_CPU, id(None), *where, info.cost, receiver, first_site, *sizes)
            return
        if info.reports:
            self.step(steps.NUMBER, device.status.pointer.buffer.address)
            self.step(steps.NUMBER, first_site)
        touched = device.status.touched.ctypes.data if info.reports else 0
        if isinstance(device, CudaDevice) and isinstance(program, CudaProgram):
            stream = self.for_cuda(device)
            self.step(
                steps.ON_CUDA,
                id(None),
                *map(device.driver.address, _CUDA_CALLS),
                device.context,
                *stream,
                program.handle,
                info.group_size,
                touched,
                program.memory,
                ctypes.addressof(program.maps) if program.maps else 0,
                *sizes,
            )
        elif all(isinstance(array, view.Strided) for _, array in self.given_arrays):
            self.step(steps.ON_METAL, touched, *self.for_metal(call, variant), *sizes)
        else:
            self.step(steps.ON_MPS, *self.for_mps(call, variant), *sizes)

    def for_cuda(self, device: CudaDevice) -> tuple[int, int]:
        """Where the stream is found. Only the general way orders two streams with each other."""
        are_ours = [isinstance(array, view.Strided) for _, array in self.given_arrays]
        if all(are_ours):
            return device.streams.key, 0
        if (stream := device.streams.current) and any(are_ours):
            raise NoPlan
        device.streams.others.add(stream)
        self.step(steps.ZERO, device.status.alarm.ctypes.data)
        return 0, stream

    def bound_arrays(self, call: Call, variant: Variant) -> tuple[list[tuple[int, Any]], int]:
        """The arrays that Metal binds, and the most groups that a launch of them may have."""
        program, info = cast("MetalProgram", variant.program), variant.info
        arrays = self.given_arrays[: sum(isinstance(n, Pointer) for n in call.numbers)]
        words = len(call.numbers) + variant.prologue.count + len(info.divisors) + 2
        if not (most := program.most_groups(words, len(arrays) + info.reports, info.group_size)):
            raise NoPlan
        return arrays, most

    def for_mps(self, call: Call, variant: Variant) -> list[int]:
        """Only arrays that are apart have a plan."""
        program, info = cast("MetalProgram", variant.program), variant.info
        arrays, most_groups = self.bound_arrays(call, variant)
        placed = [self.placed(call, position) for position in call.arrays]
        pairs = itertools.permutations(placed, 2)
        if any(a.is_written and view.overlap(a.array, b.array) for a, b in pairs):
            raise NoPlan
        self.apart(placed)
        launch = dlpack_metal.tensor_launcher(
            self.device, program, info.group_size, reports=info.reports
        )
        numbers = [number for number, _ in arrays]
        return [self.address(launch), id(NotImplemented), most_groups, len(numbers), *numbers]

    def for_metal(self, call: Call, variant: Variant) -> list[int]:
        program, size = cast("MetalProgram", variant.program), variant.info.group_size
        queue = program.queue
        arrays, most_groups = self.bound_arrays(call, variant)
        overlapping = any(
            id(a) in self.written and view.overlap(a, b)
            for (_, a), (_, b) in itertools.permutations(arrays, 2)
        )
        if variant.info.reports:
            status = view.Strided(self.device.status.pointer.buffer, 0, dtypes.uint8, (0,), (1,))
            arrays.append((self.own_object(status), status))
        operands = [
            *map(self.address, (queue.dispatch, program.pipeline, (size, 1, 1), 0, 1, "address")),
            *map(_offset_of, ("_words", "_buffer", "_offset")),
            *(queue.binds_addresses, size, program.wave, most_groups, overlapping, len(arrays)),
        ]
        for number, array in arrays:
            operands += [
                number,
                len(array._shape),
                array._dtype.itemsize,
                id(array) in self.written,
            ]
        return operands
