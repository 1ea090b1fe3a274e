"""Rewrites arithmetic into the few operations that every target does alike."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from wootz import dtypes
from wootz.dtypes import DType, bool_, float16, float32, int32
from wootz.integers import floor_log2
from wootz.ir import mma, ops, overflow
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, OpKind, Region, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Tile, dtype_of
from wootz.passes import RoutineLookup
from wootz.passes.arithmetic.overflow import is_exact
from wootz.passes.dead_code import remove_dead_code

_FLAT_BEYOND = {"fast_tanh": 20.0}
"""Instructions that overflow for large arguments, at which the function no longer changes."""


def legalize(
    function: Function,
    library: RoutineLookup,
    converts: Collection[DType],
    native: Mapping[OpKind, str] | None = None,
    keeps_for: bool = False,
) -> Function:
    """`converts` has the short floats that the target can convert to and from float32. The kernel's
    own float32 operations among `native` are left, with the target's `instruction`. With
    `keeps_for`, so is a `for` that one comparison can end, without wrapping.

    Requires: no `fit`, and no lanes. Ensures: no `for`, `wrap`, `within`, `reduce` or test for
    overflow; a maths function is a `call` of a legal routine; short floats are only moved and
    converted; integers are divided unsigned; `minimum` and `maximum` take integers; a float is
    converted to an integer only if it fits; the factors of a `simd_mma` are all float16 or all
    float32.
    """
    b = Builder(Region())
    return _Legalizer(b, library, tuple(converts), native or {}, keeps_for).function(function)


def is_routine(kind: OpKind, dtype: DType) -> bool:
    """Whether the library does this operation."""
    return kind.name in ops.MATHS or (kind in (ops.floordiv, ops.mod) and dtype.is_float)


def computed_in(kind: OpKind, dtype: DType) -> DType:
    return dtype if kind is ops.nextafter else dtype.computes_in


@functools.cache
def _routine(
    library: RoutineLookup, converts: tuple[DType, ...], kind: OpKind, dtype: DType
) -> Function:
    legal = legalize(library(kind.name, *[dtype] * kind.arity), library, converts)
    legal.name = f"{kind.name}.{dtype}"
    return remove_dead_code(legal)


def _unsigned(dtype: DType) -> DType:
    return dtypes.integer(dtype.bits, signed=False)


class _Legalizer(Rewriter):
    def __init__(
        self,
        b: Builder,
        library: RoutineLookup,
        converts: tuple[DType, ...],
        native: Mapping[OpKind, str],
        keeps_for: bool = False,
    ) -> None:
        super().__init__(b)
        self.keeps_for = keeps_for
        self.native = native
        self.library = library
        self.converts = converts

    def expand(self, conversion: str, value: Value, *options: str) -> Value:
        body = self.library(conversion, value.type, *options).body
        (result,) = _Legalizer(self.b, self.library, self.converts, {}).region(body, [value])
        return result

    def rewrite(self, op: Op) -> Sequence[Value]:
        kind, operands = op.kind, self.all(op.operands)
        if kind is ops.for_:
            return self.counted_loop(op, operands)
        if op.results and isinstance(op.results[0].type, Tile):  # Its elements' turn comes later.
            return self.copy(op, operands)
        if kind is ops.convert and "small" not in op.attributes:
            return [self.convert(operands[0], dtype_of(op.result.type))]
        if kind is ops.reduce:
            combine = functools.partial(self.apply, ops.REDUCERS[op.attributes["operator"]])
            return [functools.reduce(combine, operands)]
        if kind is mma.simd_mma and any(v.type is not float16 for v in operands[:4]):
            # Metal.jl found that an M1 takes a bfloat matrix, built from its elements, for zeros.
            operands = [self.convert(operand, float32) for operand in operands]
        if kind.reference:
            return [self.apply(kind, *operands, **op.attributes)]
        return self.copy(op, operands)

    def apply(self, kind: OpKind, *operands: Value, **attributes: bool) -> Value:
        b, x, y, dtype = self.b, operands[0], operands[-1], dtype_of(operands[0].type)
        if (wide := computed_in(kind, dtype)) is not dtype:
            widened = (self.convert(operand, wide) for operand in operands)
            result = self.apply(kind, *widened, **attributes)
            return result if result.type is bool_ else self.convert(result, dtype)
        if kind in self.native and dtype is float32:
            if limit := _FLAT_BEYOND.get(self.native[kind]):
                operands = (b(ops.select, b(ops.lt, limit, x), limit, x),)
            return b(kind, *operands, instruction=self.native[kind])
        if is_routine(kind, dtype):
            callee = _routine(self.library, self.converts, kind, dtype)
            outlined = bool(attributes.get("outlined"))
            return b(ops.call, *operands, type=dtype, callee=callee, outlined=outlined)
        if kind in overflow.TESTED:
            return is_exact(b, overflow.TESTED[kind], x, y)
        match kind:
            case ops.floordiv | ops.mod:
                return self.divide(kind, x, y, attributes.get("natural") or dtype.kind == "u")
            case ops.minimum | ops.maximum if dtype.is_float:
                wins = b(ops.lt, x, y) if kind is ops.minimum else b(ops.lt, y, x)
                return b(ops.select, b(ops.or_, wins, b(ops.ne, x, x)), x, y)
            case ops.wrap:
                return b(ops.select, b(ops.lt, x, 0), b(ops.add, x, y), x)
            case ops.within:
                return b(ops.lt, b.convert(x, _unsigned(dtype)), b.convert(y, _unsigned(dtype)))
            case ops.abs_ if dtype.kind == "u":
                return x
        return b(kind, *operands)

    def divide(self, kind: OpKind, x: Value, y: Value, natural: bool) -> Value:
        """Floored division. Unsigned division cannot overflow, and Metal defines it."""
        b, dtype, known = self.b, dtype_of(x.type), literal(y) or 0

        def unsigned(kind: OpKind, x: Value, y: Value, **attributes: Any) -> Value:
            operands = (b.convert(v, _unsigned(dtype)) for v in (x, y))
            return b.convert(b(kind, *operands, **attributes), dtype)

        if known > 0 and known.bit_count() == 1:
            return (
                b(ops.and_, x, known - 1) if kind is ops.mod else b(ops.shr, x, floor_log2(known))
            )
        if natural and dtype.kind == "i" and not known:
            return unsigned(kind, x, y, natural=True)
        if natural:
            return unsigned(kind, x, y)
        if known > 0:
            flip = b(ops.shr, x, dtype.bits - 1)  # For x < 0, x // y is ~(~x // y).
            quotient = b(ops.xor, unsigned(ops.floordiv, b(ops.xor, x, flip), y), flip)
        else:
            top, bottom = b(ops.abs_, x), b(ops.abs_, y)
            whole = unsigned(ops.floordiv, top, bottom)
            is_inexact = b.convert(b(ops.ne, b(ops.mul, whole, bottom), top), dtype)
            is_negative = b(ops.lt, b(ops.xor, x, y), 0)
            quotient = b(ops.select, is_negative, b(ops.neg, b(ops.add, whole, is_inexact)), whole)
        return b(ops.sub, x, b(ops.mul, quotient, y)) if kind is ops.mod else quotient

    def convert(self, value: Value, target: DType) -> Value:
        b, source = self.b, dtype_of(value.type)
        if source is target or literal(value) is not None:
            return b.convert(value, target)
        if source.is_short:
            is_native = source in self.converts
            wide = (
                b.convert(value, float32) if is_native else self.expand("from_short_float", value)
            )
            return self.convert(wide, target)
        if target.is_short:
            is_double = source is dtypes.float64
            single = (
                self.expand("to_odd_float32", value) if is_double else self.convert(value, float32)
            )
            is_native = target in self.converts
            return (
                b.convert(single, target)
                if is_native
                else self.expand("to_short_float", single, target.name)
            )
        if target is bool_:
            return b(ops.ne, value, 0)
        if not (source.is_float and target.is_integer):
            return b.convert(value, target)
        whole = target if target.bits >= 32 else int32
        low, high = whole.limits
        below, above = b(ops.le, value, low), b(ops.le, high + 1, value)
        fits = b(ops.and_, b(ops.lt, low, value), b(ops.lt, value, high + 1))
        result = b.convert(b(ops.select, fits, value, 0), whole)
        return b.convert(b(ops.select, below, low, b(ops.select, above, high, result)), target)

    def counted_loop(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        b, (start, stop, step, *initial) = self.b, operands
        sign = op.attributes.get("sign") or literal(step)
        is_plain = op.attributes.get("bounded") or literal(step) in (1, -1)
        if self.keeps_for and sign and is_plain:
            return self.copy(op, operands)
        upwards = constant(bool_, sign > 0) if sign else b(ops.lt, 0, step)

        def precedes_stop(counter: Value) -> Value:
            return b(ops.select, upwards, b(ops.lt, counter, stop), b(ops.lt, stop, counter))

        def body(counter: Value, *carried: Value) -> list[Value]:
            again, *results = self.region(op.regions[0], [counter, *carried])
            b.span, following = op.span or b.span, b(ops.add, counter, step)
            if is_plain:
                goes_on = precedes_stop(following)
            else:
                left = b(ops.select, upwards, b(ops.sub, stop, counter), b(ops.sub, counter, stop))
                sizes = (
                    b.convert(v, _unsigned(dtype_of(v.type))) for v in (b(ops.abs_, step), left)
                )
                goes_on = b(ops.lt, *sizes)
            return [b(ops.and_, again, goes_on), following, *results]

        return b.if_(
            precedes_stop(start), lambda: b.loop([start, *initial], body)[1:], lambda: initial
        )
