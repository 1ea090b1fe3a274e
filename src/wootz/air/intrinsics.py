"""The `air.*` functions: one table of their names, signatures and attributes.

A name is a family and a suffix that spells its types, as in `air.simd_sum.u.i32`, so the
signature follows from the name and the AIR version. The code generator declares intrinsics from
this table and the checker holds declarations against it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from wootz.native.module import LLVMFunction, LLVMModule
from wootz.native.types import (
    BFLOAT,
    FLOAT,
    HALF,
    I1,
    I8,
    I16,
    I32,
    I64,
    VOID,
    Float,
    FunctionType,
    Int,
    Pointer,
    Type,
    Vector,
    like,
)

__all__ = ["AIR_VERSION", "VERSIONS", "Intrinsic", "Version", "declare", "find", "suffix"]

Version: TypeAlias = tuple[int, int]

AIR_VERSION = (2, 6)
"""The version that Wootz writes where it can: that of macOS 14, the first to have `bfloat`."""

VERSIONS = tuple((2, minor) for minor in range(4, 10))
"""The versions that the table describes."""


class Intrinsic(NamedTuple):
    signature: FunctionType
    attributes: tuple[str, ...]


def find(name: str, version: Version = AIR_VERSION) -> Intrinsic | None:
    """The intrinsic called `name` in that version of AIR, if there is one."""
    family = name.removeprefix("air.").partition(".")[0]
    for row in _rows_by_family().get(family, ()):
        match = re.fullmatch(rf"air\.{family}{row.suffix}", name)
        if match and row.since <= version < row.until:
            result, *parameters = row.types(*map(_spelled_type, match.groups()))
            return Intrinsic(FunctionType(result, tuple(parameters)), row.attributes)
    return None


def declare(module: LLVMModule, name: str, version: Version = AIR_VERSION) -> LLVMFunction:
    """The intrinsic called `name`, declared in `module` with its attributes if it is new there."""
    if name not in module.functions:
        intrinsic = find(name, version)
        if intrinsic is None:
            raise ValueError(f"AIR {version[0]}.{version[1]} has no intrinsic `{name}`")
        module.function(name, intrinsic.signature).attributes += intrinsic.attributes
    return module.functions[name]


def suffix(type: Type, *, signed: bool) -> str:
    """`type` in the name of an intrinsic that tells signed from unsigned: `f32`, `u.v2i32`."""
    if isinstance(type.scalar, Float):
        return type.suffix
    return f"{'s' if signed else 'u'}.{type.suffix}"


_PURE = ("nofree", "nosync", "nounwind", "readnone", "willreturn")
_CONVERGENT = ("convergent", "nounwind", "willreturn")
_EFFECTS = ("nounwind", "willreturn")


class _Row(NamedTuple):
    """Families that share a shape. `types` maps the suffix's groups to (result, *parameters)."""

    families: str
    suffix: str
    types: Callable[..., tuple[Type, ...]]
    attributes: tuple[str, ...] = _PURE
    since: Version = (0, 0)
    until: Version = (99, 0)


_LANES = "(?:v(?:2|3|4|8|16))?"
_F = rf"\.({_LANES}f(?:16|32))"
_F32 = rf"\.({_LANES}f32)"
_BITS = rf"\.({_LANES}i(?:8|16|32|64))"
_INT = rf"\.[su]{_BITS}"
_NUMBER = rf"(?:\.[su](?=\.{_LANES}i)|(?=\.{_LANES}f))\.({_LANES}(?:f16|f32|i8|i16|i32|i64))"
_KIND = r"\.(?:[su](?=\.(?:v\d+)?i)|f(?=\.(?:v\d+)?b?f))"
_CONVERTED = rf"{_KIND}\.((?:{_LANES}|v64)(?:b?f16|f32|i(?:1|8|16|32|64)))"
_MATRIX = r"\.(v64(?:b?f16|f32))"
_ELEMENTS = r"\.(p[123](?:b?f16|f32))"
_COHERENT = r"\.system_coherent\.volatile\.(i32)\.(p1i32)"
_DEVICE_COHERENT = r"\.device_coherent\.((?:v[234])?(?:f16|f32|i8|i16|i32|i64))\.(p1\1)"
_PAIR = Vector(I64, 2)
_OPAQUE = Pointer(I8)

_UNARY = (
    "sqrt rsqrt exp exp2 exp10 log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh sinpi cospi tanpi floor ceil trunc rint round fabs fract saturate"
)
_BINARY = "pow powr atan2 fmod fmin fmax"
_TERNARY = "fmin3 fmax3 fmedian3 clamp"
_REDUCTIONS = (
    "sum product min max prefix_inclusive_sum prefix_exclusive_sum prefix_inclusive_product "
    "prefix_exclusive_product broadcast_first"
)
_SHUFFLES = "shuffle shuffle_up shuffle_down shuffle_xor shuffle_rotate_up shuffle_rotate_down"
_FILLS = "shuffle_and_fill_up shuffle_and_fill_down"


def _prefixed(prefixes: str, names: str) -> str:
    return " ".join(prefix + name for prefix in prefixes.split() for name in names.split())


def _maths() -> list[_Row]:
    rows = [
        _Row("fma", _F, lambda t: (t, t, t, t)),
        _Row("dot", r"\.(v[234]f(?:16|32))", lambda t: (t.scalar, t, t)),
        _Row("abs", _INT, lambda t: (t, t)),
        _Row("min max mul_hi", _INT, lambda t: (t, t, t)),
        _Row("min3 max3 clamp", _INT, lambda t: (t, t, t, t)),
        _Row("clz ctz", _BITS, lambda t: (t, t, I1)),
        _Row("popcount reverse_bits", _BITS, lambda t: (t, t)),
        _Row("convert", _CONVERTED * 2, lambda to, source: (to, like(to, source.scalar))),
    ]
    precise = [
        _Row(_UNARY, _F, lambda t: (t, t)),
        _Row(_BINARY, _F, lambda t: (t, t, t)),
        _Row(_TERNARY, _F, lambda t: (t, t, t, t)),
        _Row("ldexp", _F, lambda t: (t, t, like(t, I32))),
        _Row("sincos", _F, lambda t: (t, t, Pointer(t)), _EFFECTS),
    ]
    fast = [row._replace(families=_prefixed("fast_", row.families), suffix=_F32) for row in precise]
    return rows + precise + fast


def _collectives() -> list[_Row]:
    groups = "simd_ quad_"
    rows = [
        _Row("wg simdgroup", r"\.barrier", lambda: (VOID, I32, I32)),
        _Row(_prefixed(groups, _REDUCTIONS), _NUMBER, lambda t: (t, t)),
        _Row(_prefixed(groups, "and or xor"), _INT, lambda t: (t, t)),
        _Row(_prefixed(groups, _SHUFFLES + " broadcast"), _NUMBER, lambda t: (t, t, I16)),
        _Row(_prefixed(groups, _FILLS), _NUMBER, lambda t: (t, t, t, I16, I16)),
        _Row(_prefixed(groups, "any all"), "", lambda: (I1, I1)),
        _Row("simd_ballot", r"\.i64", lambda: (I64, I1)),
        _Row("simd_vote_any simd_vote_all", r"\.i64", lambda: (I1, I64)),
    ]
    return [row._replace(attributes=_CONVERGENT) for row in rows]


def _matrices() -> list[_Row]:
    rows = [
        _Row("multiply_accumulate", _MATRIX * 4, lambda *types: types),
        _Row("init_filled", _MATRIX + r"\.(b?f16|f32)", lambda m, t: (m, t)),
    ]
    # Where a matrix lies: row stride, origin and a transpose flag; later extents, strides, origin.
    old, new = (I64, _PAIR, I1), (_PAIR, _PAIR, _PAIR)
    access = _MATRIX + _ELEMENTS
    rows += [
        _Row("load", access, lambda m, p: (m, p, *old), until=(2, 8)),
        _Row("load", access, lambda m, p: (m, p, *new), since=(2, 8)),
        _Row("store", access, lambda m, p: (VOID, m, p, *old), until=(2, 8)),
        _Row("store", access, lambda m, p: (VOID, m, p, *new), since=(2, 8)),
    ]
    return [
        row._replace(families="simdgroup_matrix_8x8_" + row.families, attributes=_CONVERGENT)
        for row in rows
    ]


def _atomics(space: int, tail: tuple[Type, ...], since: Version, until: Version) -> list[_Row]:
    """The atomics of one address space. `tail` is the order, the scope and the flags."""
    where = r"\.global" if space == 1 else r"\.local"

    def update(t: Type) -> tuple[Type, ...]:
        return t, Pointer(t, space), t, *tail

    shapes: dict[str, Callable[[Type], tuple[Type, ...]]] = {
        r"\.(?:add|sub|min|max|and|or|xor)\.[su]\.(i32)": update,
        r"\.xchg\.([if]32)": update,
        r"\.load\.([if]32)": lambda t: (t, Pointer(t, space), *tail),
        r"\.store\.([if]32)": lambda t: (VOID, Pointer(t, space), t, *tail),
        r"\.cmpxchg\.weak\.([if]32)": lambda t: (t, Pointer(t, space), Pointer(t), t, I32, *tail),
    }
    if space == 1 or since >= (2, 9):
        shapes[r"\.(?:add|sub)\.(f32)"] = update
    return [
        _Row("atomic", where + operation, types, _EFFECTS, since, until)
        for operation, types in shapes.items()
    ]


def _tensors() -> list[_Row]:
    """What Metal 4's tensor operations call. Their handles are pointers to an opaque type."""
    p = _OPAQUE
    rows = [
        _Row("get_descriptor_size_tensor", "", lambda: (I16, I16, I16)),
        _Row("get_extent_private_tensor", _BITS, lambda t: (t, p, I16, I16)),
        _Row("slice_private_tensor_private_tensor", _INT, lambda _: (VOID, p, p, I16, p, p)),
        _Row(
            "init_strided_private_tensor",
            _BITS + r"\.(global|local)",
            lambda _, data: (VOID, p, I16, data, p, p, I8),
        ),
    ]
    return [row._replace(attributes=_EFFECTS, since=(2, 8)) for row in rows]


@functools.cache
def _rows_by_family() -> dict[str, list[_Row]]:
    rows = [
        *_maths(),
        *_collectives(),
        *_matrices(),
        *_tensors(),
        _Row("get_simdgroup_size get_thread_index_in_simdgroup", r"\.(i16|i32)", lambda t: (t,)),
        _Row("is_uniform", r"\.(i1|i8|i16|i32|i64|f16|f32)", lambda t: (I1, t)),
        _Row("normalize_function_constant_predicate", _BITS, lambda t: (I8, t)),
        _Row("atomic", r"\.fence", lambda: (VOID, I32, I32, I32), _EFFECTS, since=(2, 7)),
        _Row("load", _DEVICE_COHERENT, lambda t, p: (t, p), _EFFECTS, since=(2, 7)),
        _Row("store", _DEVICE_COHERENT, lambda t, p: (VOID, t, p), _EFFECTS, since=(2, 7)),
        _Row("load", _COHERENT, lambda t, p: (t, p), _EFFECTS, since=(2, 8)),
        _Row("store", _COHERENT, lambda t, p: (VOID, t, p), _EFFECTS, since=(2, 8)),
    ]
    for space in (1, 3):
        rows += _atomics(space, (I32, I32, I1), (0, 0), (2, 9))
        rows += _atomics(space, (I32, I32, I32, I1), (2, 9), (99, 0))
    table: dict[str, list[_Row]] = {}
    for row in rows:
        for family in row.families.split():
            table.setdefault(family, []).append(row)
    return table


_WORDS = {
    "f16": HALF,
    "bf16": BFLOAT,
    "f32": FLOAT,
    "global": Pointer(I8, 1),
    "local": Pointer(I8, 3),
}


def _spelled_type(word: str) -> Type:
    """The type that a part of a name stands for: `i32`, `v4f16`, `p1f32`."""
    if compound := re.fullmatch(r"([vp])(\d+)(.+)", word):
        kind, number, element = compound.groups()
        return (Vector if kind == "v" else Pointer)(_spelled_type(element), int(number))
    return _WORDS.get(word) or Int(int(word[1:]))
