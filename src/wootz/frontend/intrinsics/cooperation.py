"""What threads do together: barriers, collectives, shuffles and atomics."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from wootz import dtypes
from wootz.dtypes import bool_, int32, int64
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.intrinsics.threads import flat_thread, group_shape, use_groups
from wootz.frontend.operations import matrices, numbers, objects, operators, views
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import Instance, Object, View, describe, number
from wootz.ir import ops
from wootz.ir.core import OpKind, Value, constant
from wootz.ir.types import Space, dtype_of, pointer_of
from wootz.language import atomic, group, simd

_OPERATORS = {"sum": "add", "cumsum": "add", "prod": "mul", "min": "minimum", "max": "maximum"}


def _each_part(
    cx: Context,
    value: Object,
    function: Callable[[Value], Value],
    only_real: str = "",
    when_python: Callable[[Value], Value] | None = None,
) -> Object:
    """`function` of every real number in a number, vector, matrix, tuple or dataclass.

    `only_real` names the operation, if it cannot take a complex number part by part. What is or
    may be a Python int stays so, and may have a function of its own.
    """
    group_shape(cx)

    def of_item(item: Object) -> Object:
        return _each_part(cx, item, function, only_real, when_python)

    def of_number(item: Object) -> Object:
        dtype, weak = numbers.type_of(cx, item)
        if only_real and dtype.kind == "c":
            cx.fail(f"`{only_real}` across threads is not defined for complex numbers")
        if checks.is_narrowed(item) or (dtype, weak) == numbers.INT:
            own = when_python if when_python and (weak or dtype.bits < 64) else function
            return checks.narrowed(cx, number(own(numbers.convert(cx, item, dtype)), weak))
        return numbers.from_parts([function(part) for part in numbers.parts(cx, item, dtype)], weak)

    if isinstance(value, tuple):
        return tuple.__new__(type(value), [of_item(item) for item in value])
    if isinstance(value, Instance) and value.cls is not list:
        fields = {key: of_item(objects.field(cx, value, key)) for key in value.fields}
        return Instance(value.cls, fields)
    return matrices.elementwise(cx, of_number, value)


def _collective(kind: OpKind, name: str, cx: Context, value: Object) -> Object:
    """Integers keep their type, booleans are counted, and 16-bit floats are combined in float32."""
    b, operator = cx.b, _OPERATORS[name]

    def combine(part: Value) -> Value:
        dtype = dtype_of(part.type)
        if dtype is bool_ and name in ("min", "max"):
            return b(kind, part, operator="and" if name == "min" else "or")
        if dtype.bits < 32:
            part = b.convert(part, dtypes.float32 if dtype.is_float else int32)
        return b.convert(b(kind, part, operator=operator), int64 if dtype is bool_ else dtype)

    def checked(part: Value) -> Value:
        dtype = dtype_of(part.type)
        if operator not in ("add", "mul") or not cx.boundscheck:
            return combine(part)
        if operator == "add" and dtype is int64:
            result, threads = combine(part), math.prod(group_shape(cx))
            if max(map(abs, checks.known_range(cx, part) or dtype.limits)) * threads < 1 << 63:
                return result
            # The low halves carry less than one for each thread into the sum of the high ones.
            carry = b(ops.sub, b(ops.shr, result, 32), combine(b(ops.shr, part, 32)))
            fits = b(ops.le, b(ops.abs_, carry), threads)
        elif operator == "add":
            wide = combine(b.convert(part, int64))
            result, fits = b.convert(wide, dtype), b.fits(wide, dtype)
        else:
            result = combine(part)
            fits = b.is_near(result, combine(b.convert(part, dtypes.float32)))
        checks.require(cx, name, fits, result)
        return result

    return _each_part(cx, value, combine, "" if operator == "add" else name, checked)


def _vote(kind: OpKind, operator: str, cx: Context, value: Object) -> Object:
    group_shape(cx)
    return number(cx.b(kind, operators.truth(cx, value), operator=operator), weak=False)


def _barrier(kind: OpKind, cx: Context) -> None:
    (use_groups if kind is ops.barrier else group_shape)(cx)
    cx.b.effect(kind)


def _define_collectives() -> None:
    scopes = (
        (group, ops.group_reduce, ops.group_scan, ops.barrier),
        (simd, ops.simd_reduce, ops.simd_scan, ops.simd_barrier),
    )
    for scope, reduce, scan, barrier in scopes:
        for name in filter(scope.__all__.__contains__, _OPERATORS):
            kind = scan if name == "cumsum" else reduce
            implements(getattr(scope, name))(functools.partial(_collective, kind, name))
        implements(scope.any)(functools.partial(_vote, reduce, "or"))
        implements(scope.all)(functools.partial(_vote, reduce, "and"))
        implements(scope.barrier)(functools.partial(_barrier, barrier))


_define_collectives()


@implements(group.broadcast)
def _broadcast(cx: Context, value: Object, thread: Object) -> Object:
    shape = group_shape(cx)
    indices = thread if isinstance(thread, tuple) else (thread,)
    sizes = shape if len(indices) > 1 else (math.prod(shape),)
    if len(indices) != len(sizes):
        cx.fail(f"{len(indices)} indices cannot name a thread in a group of shape {shape}")
    flat: Value = views.ZERO
    for size, index in zip(sizes, indices, strict=True):
        place = views.position(cx, index, constant(int64, size), "there is no thread {} among {}")
        flat = cx.b(ops.add, cx.b(ops.mul, flat, size), place)
    source = cx.b.convert(flat, int32)
    return _each_part(cx, value, lambda part: cx.b(ops.group_broadcast, part, source))


def _lane(cx: Context) -> Value:
    return cx.b(ops.and_, cx.b.convert(flat_thread(cx), int32), simd.size - 1)


def _shuffled(cx: Context, value: Object, source: Value) -> Object:
    lane = cx.b(ops.and_, source, simd.size - 1)
    return _each_part(cx, value, lambda part: cx.b(ops.simd_shuffle, part, lane))


@implements(simd.shuffle)
def _shuffle(cx: Context, value: Object, lane: Object) -> Object:
    return _shuffled(cx, value, numbers.as_int32(cx, lane, "a lane"))


@implements(simd.shuffle_xor)
def _shuffle_xor(cx: Context, value: Object, mask: Object) -> Object:
    return _shuffled(cx, value, cx.b(ops.xor, _lane(cx), numbers.as_int32(cx, mask, "a mask")))


def _shift(kind: OpKind, cx: Context, value: Object, delta: Object) -> Object:
    b, own, size = cx.b, _lane(cx), math.prod(group_shape(cx))
    other = b(kind, own, numbers.as_int32(cx, delta, "a distance"))
    exists = b(ops.within, other, simd.size)
    if size % simd.size:
        first = b(ops.sub, b.convert(flat_thread(cx), int32), own)
        exists = b(ops.and_, exists, b(ops.lt, b(ops.add, first, other), size))
    return _shuffled(cx, value, b(ops.select, exists, other, own))


implements(simd.shuffle_up)(functools.partial(_shift, ops.sub))
implements(simd.shuffle_down)(functools.partial(_shift, ops.add))


@implements(simd.ballot)
def _ballot(cx: Context, value: Object) -> Object:
    group_shape(cx)
    return number(cx.b(ops.simd_ballot, operators.truth(cx, value)), weak=False)


def _atomic(cx: Context, name: str, array: Object, index: Object, *operands: Object) -> Object:
    array = cx.in_memory(array)
    if not isinstance(array, View) or pointer_of(array.pointer.type).space is Space.THREAD:
        cx.fail(f"atomics work on array arguments and group arrays, not on {describe(array)}")
    element, dtype = views.select(cx, array, index), array.dtype
    if element.shape:
        cx.fail(
            f"an atomic needs one element, so {describe(array)} needs {len(array.shape)} indices"
        )
    kinds = "iu" if name in ("and", "or", "xor") else "iufc" if name in ("add", "sub") else "iuf"
    if dtype.bits < 32 or dtype.kind not in kinds:
        cx.fail(f"there is no atomic `{name}` on {dtype}", "use an array of 32-bit elements")
    columns = [numbers.parts(cx, operand, dtype) for operand in operands]
    if name == "sub":
        name, columns = "add", [[cx.b(ops.neg, part) for part in columns[0]]]
    results = []
    for address, *parts in zip(views.addresses(cx, element), *columns, strict=True):
        types = [dtypes.real_part(dtype)] * (name != "store")
        results += cx.b.append(
            ops.atomic, [array.pointer, address, *parts], types, {"operator": name}
        ).results
    return numbers.from_parts(results, weak=False) if results else None


def _update(name: str, cx: Context, array: Object, index: Object, value: Object) -> Object:
    return _atomic(cx, name, array, index, value)


for _name in ("add", "sub", "min", "max", "and_", "or_", "xor", "exchange", "store"):
    implements(getattr(atomic, _name))(functools.partial(_update, _name.rstrip("_")))


@implements(atomic.load)
def _atomic_load(cx: Context, array: Object, index: Object) -> Object:
    return _atomic(cx, "load", array, index)


@implements(atomic.compare_exchange)
def _compare_exchange(
    cx: Context, array: Object, index: Object, expected: Object, new: Object
) -> Object:
    return _atomic(cx, "compare_exchange", array, index, expected, new)


@implements(atomic.fence)
def _fence(cx: Context) -> None:
    cx.b.effect(ops.fence)
