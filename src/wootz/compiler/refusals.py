"""Says in the user's terms what a target cannot do, before any pass could obscure it."""

from __future__ import annotations

from wootz.compiler.targets import Target
from wootz.errors import CompileError, Span
from wootz.ir import ops, tiles
from wootz.ir.core import Function
from wootz.ir.types import Space, dtype_of, pointer_of
from wootz.passes.cooperation.arena import allocations, bytes_of, too_much_memory

MAX_TABLE_BYTES = 1 << 24


def refuse_unsupported(function: Function, target: Target, definition: Span | None) -> Function:
    """Requires: no dead code. Ensures: nothing that the target lacks and no pass could build."""
    if len(function.parameters) > target.max_parameters:
        raise CompileError(
            f"the arguments fill {len(function.parameters):,} words, "
            f"and the limit is {target.max_parameters:,}",
            definition,
            hint="gather them into fewer arrays",
        )
    for op in function.body.walk():
        is_atomic = op.kind is ops.atomic or (op.kind in tiles.WRITES and op.attributes["adds"])
        if is_atomic and 64 not in target.atomic_bits and "update" not in op.attributes:
            dtype = dtype_of(pointer_of(op.operands[0].type).element)
            if dtype.is_integer and dtype.bits == 64:
                raise CompileError(
                    f"{target.title} has no 64-bit atomic `{op.attributes.get('operator', 'add')}`"
                    " on integers",
                    op.span,
                    hint="use an array of 32-bit elements",
                )
        if op.kind is ops.fence and not target.has_fences:
            raise CompileError(
                "`wz.atomic.fence` needs Metal 3.2, which came with macOS 15",
                op.span,
                hint="split the work into two launches",
            )
    tables = {op.attributes["data"]: op for op in function.body.walk() if op.kind is ops.table}
    if (total := sum(map(len, tables))) > MAX_TABLE_BYTES:
        raise CompileError(
            f"the captured arrays that are compiled into this kernel have {total:,} bytes, "
            f"and the limit is {MAX_TABLE_BYTES:,}",
            tables[max(tables, key=len)].span,
            hint="pass them as arguments",
        )
    arrays = allocations(function, Space.THREAD)
    if (total := sum(map(bytes_of, arrays))) > target.thread_memory:
        raise too_much_memory("local", arrays, total, target.thread_memory)
    return function
