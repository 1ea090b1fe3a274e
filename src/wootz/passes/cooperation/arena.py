"""Lays out a kernel's group arrays in one arena of bytes, each reached through a typed alias.

Arrays that are never in use together may share their bytes. The arena is then cut wherever no
array straddles, so that the emulator sees an unchecked access that strays from one to the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wootz.dtypes import uint8
from wootz.errors import CompileError
from wootz.integers import round_up
from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins
from wootz.ir.core import Effect, Function, Op, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space, dtype_of, pointer_of

ALIGNMENT = 16

# Less than this never limits how many groups run at once. Keeping such arrays apart lets the
# emulator see a read of one that was never written.
_WORTH_SHARING = 16 * 1024


def bytes_of(allocation: Op) -> int:
    element = dtype_of(pointer_of(allocation.result.type).element)
    return int(allocation.attributes["count"]) * element.itemsize


def allocations(function: Function, space: Space) -> list[Op]:
    found = (op for op in function.body.walk() if op.kind is ops.allocate)
    return [op for op in found if pointer_of(op.result.type).space is space]


def too_much_memory(what: str, arrays: Sequence[Op], total: int, limit: int) -> CompileError:
    sizes = ", ".join(
        f"{f'`{op.result.name}`' if op.result.name else 'one'} of {bytes_of(op):,}" for op in arrays
    )
    return CompileError(
        f"this kernel needs {total:,} bytes of {what} memory, and the limit is {limit:,}: {sizes}",
        max(arrays, key=bytes_of).span,
        hint="use smaller arrays or a narrower type",
    )


@dataclass(eq=False)
class _Array:
    """`steps` runs from the first step that uses the array to the last."""

    allocation: Op
    steps: range = range(0)
    offset: int = 0

    @property
    def size(self) -> int:
        return round_up(bytes_of(self.allocation), ALIGNMENT)

    @property
    def alignment(self) -> int:
        return int(self.allocation.attributes.get("align", ALIGNMENT))

    @property
    def end(self) -> int:
        return self.offset + self.size

    def shares_bytes_with(self, other: _Array) -> bool:
        return self.offset < other.end and other.offset < self.end

    def is_in_use_with(self, other: _Array) -> bool:
        return self.steps.start < other.steps.stop and other.steps.start < self.steps.stop


def merge_group_arrays(function: Function, limit: int) -> Function:
    """Requires: barriers under uniform control.

    Ensures: group allocations are of bytes, in multiples of `ALIGNMENT`, and at most `limit` in
    all. A barrier lies between the uses of any two arrays that share bytes.
    """
    arrays, uses = _lifetimes(function)
    if not arrays:
        return function
    if (size := _place(arrays)) > limit:
        raise too_much_memory("group", [array.allocation for array in arrays], size, limit)
    handovers: set[Op] = set()
    _find_handovers(function.body, uses, set(), handovers)
    return _Merger(arrays, handovers).function(function)


def arena_size(function: Function) -> int:
    """The bytes that the group arrays of `function` will take."""
    arrays, _ = _lifetimes(function)
    return _place(arrays) if arrays else 0


def _lifetimes(function: Function) -> tuple[list[_Array], dict[Op, set[_Array]]]:
    """The group arrays, and those that each step uses."""
    arrays = {op.result: _Array(op) for op in allocations(function, Space.GROUP)}
    if not arrays:
        return [], {}
    origins = Origins(function)
    uses: dict[Op, set[_Array]] = {}
    for number, step in enumerate(_steps(function.body)):
        uses[step] = {arrays[origin] for origin in _accessed(step, origins) if origin in arrays}
        for array in uses[step]:
            array.steps = range(array.steps.start if array.steps else number, number + 1)
    return list(arrays.values()), uses


def _is_group_branch(op: Op) -> bool:
    return op.kind is ops.if_ and bool(op.effects & Effect.SYNCHRONISES)


def _steps(region: Region) -> Iterator[Op]:
    """The operations before which a barrier may stand. A loop is one step."""
    for op in region.ops:
        if _is_group_branch(op):
            for inner in op.regions:
                yield from _steps(inner)
        else:
            yield op


def _accessed(step: Op, origins: Origins) -> Iterator[Value]:
    for op in (step, *(inner for region in step.regions for inner in region.walk())):
        if op.kind.effects:
            for pointer in (v for v in op.operands if isinstance(v.type, Pointer)):
                yield from origins[pointer]


def _place(arrays: Sequence[_Array]) -> int:
    """Give each array, largest first, the lowest offset that is free. Returns the bytes taken."""
    may_share = sum(array.size for array in arrays) > _WORTH_SHARING
    placed: list[_Array] = []
    for array in sorted(arrays, key=lambda array: -array.size):
        for other in sorted(placed, key=lambda other: other.offset):
            if array.shares_bytes_with(other) and (not may_share or array.is_in_use_with(other)):
                array.offset = round_up(other.end, array.alignment)
        placed.append(array)
    return max(array.end for array in arrays)


def _find_handovers(
    region: Region, uses: dict[Op, set[_Array]], recent: set[_Array], found: set[Op]
) -> set[_Array]:
    """Add to `found` the steps that need a barrier, because they take over another array's bytes.

    `recent` has the arrays that may have been used since the last barrier, as does the result.
    """
    for op in region.ops:
        if _is_group_branch(op):
            then, otherwise = (_find_handovers(arm, uses, recent, found) for arm in op.regions)
            recent = then | otherwise
        elif op.kind is ops.barrier:
            recent = set()
        elif any(new.shares_bytes_with(old) for new in uses[op] for old in recent - {new}):
            found.add(op)
            recent = uses[op]
        else:
            recent = recent | uses[op]
    return recent


def _blocks(arrays: Sequence[_Array]) -> list[list[_Array]]:
    """The arrays, parted at every offset that none straddles, unless that would misalign one."""
    is_whole = any(array.alignment > ALIGNMENT for array in arrays)
    blocks: list[list[_Array]] = []
    for array in sorted(arrays, key=lambda array: array.offset):
        if blocks and (is_whole or any(map(array.shares_bytes_with, blocks[-1]))):
            blocks[-1].append(array)
        else:
            blocks.append([array])
    return blocks


class _Merger(Rewriter):
    def __init__(self, arrays: Sequence[_Array], handovers: set[Op]) -> None:
        super().__init__()
        self.handovers = handovers
        self.aliases: dict[Op, Value] = {}
        for block in _blocks(arrays):
            start, end = block[0].offset, max(array.end for array in block)
            memory = self.b(ops.allocate, type=Pointer(Space.GROUP, uint8), count=end - start)
            memory.name = "arena"
            if (alignment := max(array.alignment for array in block)) > ALIGNMENT:
                self.b.region.ops[-1].attributes["align"] = alignment
            for array in block:
                # The number keeps two arrays at one offset from becoming one alias with one name.
                self.aliases[array.allocation] = self.b(
                    ops.alias,
                    memory,
                    type=array.allocation.result.type,
                    offset=array.offset - start,
                    number=len(self.aliases),
                )

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.handovers:
            self.b.effect(ops.barrier)
        return [self.aliases[op]] if op in self.aliases else super().rewrite(op)
