"""The intrinsics through which threads meet: SIMD-group functions, matrices and atomics.

Each packs its operands into words and calls the runtime (`include/simd.h`, `include/atomics.h`).
"""

from __future__ import annotations

import re

from wootz.emulator.executor.protocol import Collective, Kind, Operation
from wootz.emulator.executor.routine import FLOATS, SITE, Operand, Routine, i32, i64
from wootz.emulator.msl.assembly import bits, lanes

_ZERO = i64(0)
_FOLD = re.compile(r"(?:prefix_(inclusive|exclusive)_)?(sum|product|min|max|and|or|xor|all|any)")
_FOLDS = {"sum": "add", "product": "mul", "all": "and", "any": "or"}
_MOVES = ("shuffle", "broadcast")


def _kind(r: Routine, type: str) -> Operand:
    return i32(Kind.FLOAT if type in FLOATS else Kind.SIGNED if r.signed else Kind.UNSIGNED)


def _bits(r: Routine, value: Operand) -> Operand:
    """A scalar's bits in a word."""
    integer = r.cast("bitcast", value, f"i{bits(value.type)}")
    return r.resize(integer, "i64", r.signed and value.type not in FLOATS)


def _from_bits(r: Routine, word: Operand, type: str) -> Operand:
    return r.cast("bitcast", r.resize(word, f"i{bits(type)}"), type)


def _meet(
    r: Routine, collective: str, *words: Operand, type: str = "i64", width: int = 32
) -> Operand:
    x, y, z, *_ = *words, _ZERO, _ZERO, _ZERO
    operation = i32(Collective[collective.upper()])
    return r.call(
        "i64", "emulator_collective", SITE, operation, _kind(r, type), i32(width), x, y, z
    )


def barrier(r: Routine, scope: str) -> None:
    flags = r.parameters[0]
    if scope == "wg":
        r.call("void", "emulator_barrier", SITE, flags)
    else:
        _meet(r, "barrier", r.resize(flags, "i64"))


def collective(r: Routine, name: str, width: int) -> Operand:
    """`air.simd_NAME` or `air.quad_NAME`."""

    def fold(x: Operand) -> Operand:
        assert folding
        scan, operation = folding[1] or "reduce", _FOLDS.get(folding[2], folding[2])
        type = "float" if x.type in FLOATS else x.type
        identity = _bits(
            r, Operand(type, f"{operation == 'mul':{'.1f' if type == 'float' else 'd'}}")
        )
        words = _bits(r, r.resize(x, type)), i64(Operation[operation.upper()]), identity
        total = _meet(r, scan, *words, type=type, width=width)
        return r.resize(_from_bits(r, total, type), x.type)

    def move(x: Operand, *rest: Operand) -> Operand:
        fill, *numbers = rest if "fill" in name else (_ZERO, *rest)
        lane, modulus, *_ = *(r.resize(number, "i64") for number in numbers), _ZERO, _ZERO
        selector = r.binary("or", lane, r.binary("shl", modulus, 16))
        moved = _meet(r, name, _bits(r, x), _bits(r, fill), selector, width=width)
        return _from_bits(r, moved, x.type)

    if folding := _FOLD.fullmatch(name):
        return r.lanewise(fold)
    if name.startswith(_MOVES):
        return r.lanewise(move)
    if name == "active_threads_mask":
        return r.resize(_meet(r, "ballot", i64(1), width=width), r.result)
    if name not in ("ballot", "is_first", "is_uniform"):
        raise KeyError(name)
    return r.resize(_meet(r, name, *(_bits(r, p) for p in r.parameters), width=width), r.result)


def atomic(r: Routine, name: str) -> Operand | None:
    """`air.atomic.global.NAME` or `air.atomic.local.NAME`."""
    operation = Operation[name.upper()]
    pointer, *rest = r.parameters
    hope = rest.pop(0) if name == "cmpxchg" else None
    value = None if name == "load" else rest.pop(0)
    type = value.type if value else r.result
    if bits(type) not in (32, 64) or (type in FLOATS and operation.name in "MIN MAX AND XOR"):
        raise KeyError(name)
    words = [_bits(r, value) if value else _ZERO, _bits(r, r.load(type, hope)) if hope else _ZERO]
    details = i32(bits(type) // 8), i32(operation), _kind(r, type)
    old = _from_bits(
        r, r.call("i64", "emulator_atomic", SITE, pointer, *details, *words, rest[0]), type
    )
    if hope:
        r.store(old, hope)
    return None if r.result == "void" else old


def matrix(r: Routine, name: str) -> Operand | None:
    """`air.simdgroup_matrix_8x8_NAME`. A lane holds two neighbours in a row, as lanes 0 and 1."""
    element = lanes(r.result)[1]
    match name, r.parameters:
        case "multiply_accumulate", [_, _, _] as matrices:
            pairs = [[r.resize(r.lane(m, k), "float") for k in (0, 1)] for m in matrices]
            words = [r.cast("bitcast", r.vector("<2 x float>", pair), "i64") for pair in pairs]
            sums = r.cast("bitcast", _meet(r, "matrix_multiply", *words), "<2 x float>")
            values = [r.resize(r.lane(sums, k), element) for k in (0, 1)]
        case "init_filled", [value]:
            values = [value, value]
        case "init_diag", [value]:
            zero = Operand(element, "zeroinitializer")
            values = [r.select(r.binary("icmp eq", *cell), value, zero) for cell in _cells(r)]
        case "load", [pointer, *layout]:
            values = [r.load(element, p) for p in _addresses(r, element, pointer, layout)]
        case "store", [source, pointer, *layout]:
            for k, p in enumerate(_addresses(r, lanes(source.type)[1], pointer, layout)):
                r.store(r.lane(source, k), p)
            return None
        case _:
            raise KeyError(name)
    return r.vector(r.result, values)


def _cells(r: Routine) -> list[tuple[Operand, Operand]]:
    """The row and column of this lane's two elements."""
    lane = r.resize(r.call("i32", "emulator_lane"), "i64")

    def moved(mask: int, shift: int) -> Operand:
        return r.binary("lshr" if shift > 0 else "shl", r.binary("and", lane, mask), abs(shift))

    row = r.binary("or", moved(16, 2), moved(6, 1))
    column = r.binary("or", moved(8, 1), moved(1, -1))
    return [(row, column), (row, r.binary("add", column, 1))]


def _addresses(r: Routine, element: str, pointer: Operand, layout: list[Operand]) -> list[Operand]:
    if layout[0].type == "i64":
        stride, origin, transposed = layout
        strides = [r.select(transposed, stride, i64(1)), r.select(transposed, i64(1), stride)]
        start = r.binary("add", r.lane(origin, 0), r.binary("mul", r.lane(origin, 1), stride))
    else:  # From AIR 2.8 on, the caller has done the transposing.
        _, given, origin = layout
        strides = [r.lane(given, k) for k in (0, 1)]
        start = r.binary("add", *(r.binary("mul", r.lane(origin, k), strides[k]) for k in (0, 1)))
    addresses = []
    for row, column in _cells(r):
        steps = r.binary(
            "add", r.binary("mul", column, strides[0]), r.binary("mul", row, strides[1])
        )
        index = r.binary("add", start, steps)
        addresses.append(r.emit("ptr", f"getelementptr {element}, {pointer}, {index}"))
    return addresses
