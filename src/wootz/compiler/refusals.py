"""Says in the user's terms what a target cannot do, before any pass could obscure it."""

from __future__ import annotations

from wootz.compiler.targets import Target
from wootz.dtypes import float64
from wootz.errors import CompileError, Span
from wootz.ir import ops, tiles
from wootz.ir.analyses.invariance import Invariants
from wootz.ir.core import Function, Role
from wootz.ir.types import Pointer, Space, Tile, Type, dtype_of, pointer_of
from wootz.passes.cooperation.arena import allocations, bytes_of, too_much_memory
from wootz.passes.doubles.hoist import REPORTS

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
    if not target.has_doubles:
        _refuse_doubles(function, definition, f"{target.title} has no float64 or complex128")
    for op in function.body.walk():
        is_atomic = op.kind is ops.atomic or (op.kind in tiles.WRITES and op.attributes["adds"])
        if is_atomic and 64 not in target.atomic_bits and "update" not in op.attributes:
            dtype = dtype_of(pointer_of(op.operands[0].type).element)
            if dtype.bits == 64:
                raise CompileError(
                    f"{target.title} has no 64-bit atomic `{op.attributes.get('operator', 'add')}`",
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


def _refuse_doubles(function: Function, definition: Span | None, cause: str) -> None:
    """All but those that the host can work out."""
    python_floats = set(function.having(Role.PYTHON_FLOAT))
    for parameter in function.parameters:
        if _is_double(parameter.type) and parameter not in python_floats:
            raise CompileError(
                f"{cause}, but the argument `{parameter.name}` is one",
                definition,
                hint="convert it to float32 or complex64, with `.astype(np.float32)` for instance",
            )
    invariants = Invariants(set(function.parameters))
    for op in function.body.walk():
        needed = [v for v in (*op.operands, *op.results) if _is_double(v.type)]
        if needed and op.kind not in (ops.if_, *REPORTS):
            needed += op.results
        if needed and not all(value in invariants for value in needed):
            raise CompileError(
                f"{cause}, but this needs one",
                op.span,
                hint="use float32, and turn a captured `np.float64` into a Python float",
            )


def _is_double(type: Type) -> bool:
    return (type.element if isinstance(type, Pointer | Tile) else type) is float64
