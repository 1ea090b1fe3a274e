"""Metal 4's `matmul2d` on cooperative tensors, in the lane layout of either kind of GPU.

The layout is a table that a launch hands to `include/tensors.h`, so one build of a kernel serves
every GPU. Tensors in memory, and other shapes than the one with known layouts, are left out.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
from collections.abc import Callable
from typing import TypeAlias

from wootz.air import tensors
from wootz.emulator.executor.routine import SITE, Operand, Routine, i32, i64
from wootz.emulator.msl.clang import BuildError, beyond_emulator

LaneLayout: TypeAlias = Callable[[int, bool, int, int], tuple[int, int]]
"""From an operand's number, whether it is transposed, a lane and a slot, to a row and a column of
the operand as the product takes it."""

_SLOTS = 16
_STORAGE = 4 * _SLOTS
_DESCRIPTOR = re.compile(
    rf"call [^@]*@{tensors.PREFIX}cooperative_tensor_init\([^,]*"
    + r", i32 (?:noundef )?(-?\d+)" * 3
)


def m5_layout(operand: int, transposed: bool, lane: int, slot: int) -> tuple[int, int]:
    """Four neighbours in each of two rows, of each 16 x 16 block as it is stored."""
    row, pair = _in_block(lane)
    row, column = row + 8 * (slot >> 2 & 1), 2 * pair + (slot & 3)
    row, column = (column, row) if transposed else (row, column)
    return row, column + 16 * (slot >> 3)


def m4_layout(operand: int, transposed: bool, lane: int, slot: int) -> tuple[int, int]:
    """That of M2 to M4: SIMD-group matrices, in row-major order."""
    row, column = _in_block(lane)
    down, across = divmod(slot >> 1, tensors.SHAPES[operand][1] // 8)
    return 8 * down + row, 8 * across + column + (slot & 1)


def _in_block(lane: int) -> tuple[int, int]:
    return (lane >> 2 & 4) | (lane >> 1 & 3), (lane >> 1 & 4) | (lane << 1 & 2)


@functools.cache
def table(layout: LaneLayout) -> ctypes.Array[ctypes.c_char]:
    """The runtime's `Places`, which last as long as the process."""
    cases = itertools.product(range(3), (False, True), range(tensors.LANES), range(_SLOTS))
    return ctypes.create_string_buffer(bytes(n for case in cases for n in layout(*case)))


def with_fixed_storage(module: str) -> str:
    """Apple's compiler asks the driver for the size of a tensor's storage. Here it has one."""
    if tensors.PREFIX not in module:
        return module
    known = tensors.ROWS, tensors.COLUMNS, tensors.TERMS
    if any(tuple(map(int, shape)) != known for shape in _DESCRIPTOR.findall(module)):
        raise BuildError(beyond_emulator(f"`matmul2d` in another shape than {known}"))
    return re.sub(r"= alloca i8, i64 %[-\w$.]+,", f"= alloca [{_STORAGE} x i8],", module)


def operation(r: Routine, name: str) -> Operand | None:
    """The function `tensors.PREFIX + name`. Raises as `intrinsics` expects."""
    if found := re.fullmatch(r"run_cooperative_([fb]\d+)_([fb]\d+)_([fb]\d+)", name):
        types = (i32(tensors.TYPES[word]) for word in found.groups())
        r.call("void", "emulator_multiply_tensors", SITE, *r.parameters[:4], *types)
        return None
    operand, _, _, _, left_transposed, right_transposed, _, _, *rest = r.parameters

    def own(left: Operand, right: Operand, result: Operand) -> Operand:
        is_left, is_right = (r.binary("icmp eq", operand, n) for n in (0, 1))
        return r.select(is_left, left, r.select(is_right, right, result))

    slots = own(*(i32(rows * columns // tensors.LANES) for rows, columns in tensors.SHAPES))
    match name.removeprefix("cooperative_tensor_"), rest:
        case "data_size", _:
            return i64(_STORAGE)
        case "init", [storage, *_]:
            r.call("void", "emulator_fill", SITE, storage, i32(0xFF), i64(_STORAGE))
        case "num_elements", _:
            return r.resize(slots, r.result)
        case "is_valid_element", [_, slot, *_]:
            return r.binary("icmp ult", r.resize(slot, "i32"), slots)
        case "get_element_pointer", [storage, slot, left, right, result]:
            size = r.binary("lshr", r.binary("and", own(left, right, result), 0xFF), 3)
            is_whole = r.binary("icmp eq", slot, tensors.WHOLE)
            offset = r.select(is_whole, i32(0), r.binary("mul", r.resize(slot, "i32"), size))
            return r.emit("ptr", f"getelementptr i8, {storage}, {offset}")
        case "get_coordinate", [_, slot, out, *_]:
            transposed = own(left_transposed, right_transposed, Operand("i8", "0"))
            numbers = (r.resize(number, "i32") for number in (operand, transposed, slot))
            r.call("void", "emulator_locate_in_tensor", SITE, *numbers, out)
        case _:
            raise KeyError(name)
    return None
