"""What a kernel looks like to Metal, whether it is written in MSL or in AIR.

Buffer 0 holds an 8-byte word for every parameter. The first pointers have the other buffer slots,
and any further ones are GPU addresses in their words. `runtime/metal/program.py` is the other side.
"""

from __future__ import annotations

from typing import NamedTuple

from wootz.air.abi import BUFFER_SLOTS
from wootz.codegen.names import Namer
from wootz.dtypes import DType, bool_
from wootz.ir import ops
from wootz.ir.analyses.intervals import Intervals
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.types import Pointer, Space, Type, dtype_of

WORD = 8

BUILTINS = {
    "group": "threadgroup_position_in_grid",
    "groups": "threadgroups_per_grid",
    "position": "thread_position_in_threadgroup",
    "launched": "thread_position_in_grid",
}
"""The parameters after the buffers. Each is a `uint3`, since Metal wants them all of one width."""

SCALARS = {
    "bool": "bool",
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float16": "half",
    "bfloat16": "bfloat",
    "float32": "float",
}
_ACCESSES = (ops.load, ops.store, ops.load_lanes, ops.store_lanes)
_FAR = 1 << 16
_REDUCTIONS = {"add": "sum", "mul": "product", "minimum": "min", "maximum": "max"}


class KernelParameter(NamedTuple):
    """A parameter of the kernel. Without a `slot`, it is read from its word."""

    value: Value
    name: str
    slot: int | None

    @property
    def padding(self) -> int:
        """The bytes of its word that a number leaves over."""
        type = self.value.type
        return 0 if isinstance(type, Pointer) else WORD - dtype_of(type).itemsize


def parameters(function: Function, namer: Namer) -> list[KernelParameter]:
    pointers = [value for value in function.parameters if isinstance(value.type, Pointer)]
    slots = dict(zip(pointers, range(1, BUFFER_SLOTS), strict=False))
    return [
        KernelParameter(value, namer(value.name), slots.get(value)) for value in function.parameters
    ]


def scalar_name(dtype: DType) -> str:
    """A short float that Metal lacks is held as its bits."""
    is_missing = dtype.is_short and dtype.name not in SCALARS
    return SCALARS[f"uint{dtype.bits}" if is_missing else dtype.name]


def stored_name(type: Type) -> str:
    """Metal's name for a number in memory, where a boolean may be any byte."""
    return "uchar" if type is bool_ else scalar_name(dtype_of(type))


def simd_function(op: Op) -> str:
    """Metal's name for a `simd_reduce`, a `simd_scan` or a `simd_shuffle`."""
    if op.kind is ops.simd_shuffle:
        return "_".join(["simd_shuffle", *op.attributes.values()])
    prefix = "prefix_inclusive_" if op.kind is ops.simd_scan else ""
    return f"simd_{prefix}{_REDUCTIONS[op.attributes['operator']]}"


def ordered_spaces(op: Op) -> list[Space]:
    """The memory that a barrier or a fence orders."""
    spaces = {"device": Space.DEVICE, "group": Space.GROUP}
    return [space for name, space in spaces.items() if op.attributes.get(name, True)]


def exact_results(function: Function) -> set[Value]:
    """The integers that cannot have wrapped. Told so, a compiler sees which indices are neighbours.

    An index is in bounds, and so is far from wrapping: no small constant can have taken it there.
    """
    exact = Intervals(function).exact
    for region in function.body.nested():
        indices = {op.operands[1] for op in region.ops if op.kind in _ACCESSES}
        sums = (op for op in region.ops if op.kind is ops.add and op.result in indices)
        exact.update(op.result for op in sums if abs(literal(op.operands[1]) or _FAR) < _FAR)
    return exact


def is_fenced(function: Function) -> bool:
    """If so, its device memory must be coherent: else one group's writes need never reach another,
    whatever the fences say.
    """
    return function.body.has(ops.fence)
