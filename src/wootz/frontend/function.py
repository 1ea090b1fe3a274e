"""Translates a whole host function, with what it returns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, bool_, float64, int64
from wootz.errors import CompileError, Span
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.host.arrays import WholeArrays
from wootz.frontend.kernel import Translation, call_with_arguments, with_signature
from wootz.frontend.operations import numbers, objects, text
from wootz.frontend.operations.overflow.pruning import prune_checks
from wootz.frontend.operations.overlap import space_of
from wootz.frontend.signature import CallSignature
from wootz.frontend.syntax.calls import Interpreter
from wootz.frontend.values import (
    Instance,
    LazyArray,
    Matrix,
    NumberType,
    Object,
    Scalar,
    View,
    describe,
    is_number,
    is_static,
    resolved,
)
from wootz.ir import ops
from wootz.ir.core import Geometry, Region, Role, Value, constant
from wootz.ir.types import Pointer, Space, dtype_of
from wootz.language.matrices import MatrixValue
from wootz.native import activation

OUT_OF_MEMORY = 0
"""The site of the fault that no line of the function causes."""

ArrayMaker: TypeAlias = Callable[[int, int, DType, Sequence[int], Sequence[int]], object]
"""Takes the address of some memory, and an offset, type, shape and strides in elements."""
ResultDecoder: TypeAlias = Callable[[Iterator[int], ArrayMaker], object]


class Returned(NamedTuple):
    """`make` builds the returned object from the activation's result words.

    If that is one real number, `number` is its type; if it is always `None`, `is_none` is set.
    """

    make: ResultDecoder
    number: NumberType | None = None
    is_none: bool = False


def translate_function(
    function: FunctionType, signature: CallSignature, *, boundscheck: bool
) -> tuple[Translation, Returned]:
    """The IR also takes the activation, and it yields the pointers that it returns."""
    kept: set[Span | None] = set()
    while True:
        cx = Interpreter(function, Region(), float64, boundscheck=boundscheck)
        cx.host = host = WholeArrays(cx, kept)
        try:
            translation, result = _translate(cx, host, function, signature)
        except CompileError:
            if not host.is_draft:
                raise
        if not host.is_draft:
            prune_checks(translation.function)
            return translation, result


def _translate(
    cx: Context, host: WholeArrays, function: FunctionType, signature: CallSignature
) -> tuple[Translation, Returned]:
    body, span = cx.b.region, cx.b.span
    cx.order = 0  # Only a kernel can be differentiated as a whole.
    cx.site(lambda _: MemoryError("there is no memory for the function's local arrays"))
    record = Value(Pointer(Space.DEVICE, int64), "activation")
    result = Returned(lambda words, make_array: None, is_none=True)
    with contextlib.suppress(Unreachable):
        value = call_with_arguments(cx, function, signature)
        decoder = _Returner(cx, host, record).decoder(value)
        host.flush()
        result = Returned(decoder, _real_type(cx, value), value is None)
    translated = with_signature(function.__name__, body, signature)
    translated.add_parameters(Role.ACTIVATION, [record])
    return Translation(translated, Geometry(0), cx.sites, cx.captures.guards, span), result


def _real_type(cx: Context, value: Object) -> NumberType | None:
    """The type of `value`, if it is a real number that is known only at run time."""
    return numbers.type_of(cx, value) if isinstance(value, Scalar) else None


class _Returner:
    """Sends the run-time parts of a value to the activation, and says how to rebuild it."""

    def __init__(self, cx: Context, host: WholeArrays, record: Value) -> None:
        self.cx = cx
        self.host = host
        self.record = record
        self.count = 0
        self.stored: dict[LazyArray, View] = {}

    def send(self, *values: Value) -> None:
        b = self.cx.b
        for value in values:
            if self.count == activation.MAX_RESULTS:
                cause = f"a function can return at most {activation.MAX_RESULTS} numbers"
                self.cx.fail(cause, "return an array")
            dtype = dtype_of(value.type)
            word = dtypes.integer(dtype.bits, signed=False)
            bits = b.bitcast(value, word) if dtype.is_float else value
            place = constant(int64, activation.RESULTS + self.count)
            with self.host.unseen():
                b.effect(ops.store, self.record, place, b.convert(bits, int64))
            self.count += 1

    def of_parts(
        self, build: Callable[[list[object]], object], parts: Sequence[Object]
    ) -> ResultDecoder:
        decoders = [self.decoder(resolved(part)) for part in parts]
        return lambda words, make_array: build([make(words, make_array) for make in decoders])

    def decoder(self, value: Object) -> ResultDecoder:
        cx = self.cx
        match value:
            case View() | LazyArray() | np.ndarray():
                return self.array(value)
            case tuple():
                return self.of_parts(lambda parts: tuple.__new__(type(value), parts), value)
            case dict():
                return self.of_parts(
                    lambda parts: dict(zip(value, parts, strict=True)), list(value.values())
                )
            case Matrix(shape, items):
                return self.of_parts(
                    lambda parts: np.array(parts).reshape(shape).view(MatrixValue), items
                )
            case Instance(cls, fields):
                contents = [objects.field(cx, value, key) for key in fields]
                return self.of_parts(lambda parts: text.rebuilt(cls, list(fields), parts), contents)
        if is_static(value):
            return lambda words, make_array: value
        if not is_number(value):
            cx.fail(f"{describe(value)} cannot be returned")
        dtype, weak = numbers.type_of(cx, value)
        self.send(*numbers.parts(cx, value, dtype))
        return lambda words, make_array: _number(words, dtype, weak)

    def array(self, value: Object) -> ResultDecoder:
        if isinstance(value, LazyArray):  # One that is returned twice is still one array.
            view = self.stored[value] = self.stored.get(value) or self.host.stored(value)
        elif isinstance(value, View) and space_of(value) is Space.DEVICE:
            view = value
        else:
            view = self.host.stored(value)
        self.send(self.cx.b(ops.address, view.pointer), view.offset, *view.shape, *view.strides)
        self.cx.b.region.results.append(view.pointer)

        def make(words: Iterator[int], make_array: ArrayMaker) -> object:
            address, offset, rank = next(words), next(words), len(view.shape)
            shape, strides = ([next(words) for _ in range(rank)] for _ in range(2))
            return make_array(address, offset, view.dtype, shape, strides)

        return make


def _number(words: Iterator[int], dtype: DType, weak: bool) -> Any:
    if dtype.kind == "c":
        value = complex(*(_number(words, dtypes.real_part(dtype), True) for _ in range(2)))
        return value if weak else dtype(value)
    data = next(words).to_bytes(8, "little", signed=True)
    scalar = np.bool_(any(data)) if dtype is bool_ else np.frombuffer(data, dtype.dtype, 1)[0]
    return scalar.item() if weak else scalar
