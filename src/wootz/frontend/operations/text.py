"""Messages. A kernel sends only numbers; the host makes the text, with Python's own formatting."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.frontend.context import Context
from wootz.frontend.operations import objects, tile_indexing
from wootz.frontend.values import (
    Complex,
    Decoder,
    Fault,
    Instance,
    Matrix,
    Object,
    Scalar,
    Text,
    TileValue,
    describe,
    expect,
    is_static,
    resolved,
)
from wootz.ir.core import Value
from wootz.ir.types import dtype_of

MAX_VALUES = 256

_CONVERSIONS: dict[str, Callable[[object], object]] = {
    "": lambda v: v,
    "s": str,
    "r": repr,
    "a": ascii,
}


def computed(cx: Context, make: Callable[..., str], *operands: Object) -> str | Text:
    """The string `make(*operands)`. A bad format is found now, by trying it on ones."""
    sent: list[Value] = []
    make_operands = decoder(cx, operands, sent)
    text = Text(tuple(sent), lambda numbers: make(*expect(make_operands(numbers), tuple)))
    try:
        sample: str = text.render(dtype_of(value.type)(1) for value in sent)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        cx.fail(f"this text cannot be formatted: {error}")
    return text if sent else sample


def field(cx: Context, value: Object, conversion: str = "", spec: Object = "") -> str | Text:
    """One field of an f-string."""
    return computed(cx, lambda v, spec: format(_CONVERSIONS[conversion](v), spec), value, spec)


def concatenate(cx: Context, pieces: Sequence[Object]) -> str | Text:
    return computed(cx, lambda *parts: "".join(parts), *pieces)


def decoder(cx: Context, value: Object, sent: list[Value]) -> Decoder:
    """How to make `value` on the host. Adds the numbers that this needs to `sent`."""

    def of_parts(build: Callable[[list[Any]], Any], parts: Sequence[Object]) -> Decoder:
        decoders = [decoder(cx, resolved(part), sent) for part in parts]
        if len(sent) > MAX_VALUES:
            cx.fail(f"a message can hold at most {MAX_VALUES} numbers")
        return lambda numbers: build([make(numbers) for make in decoders])

    match value:
        case _ if is_static(value):
            return lambda numbers: value
        case Scalar(inner, weak):
            sent.append(inner)
            return lambda numbers: _as_python(next(numbers), weak)
        case Complex(real, imag, weak):
            kind = complex if weak else np.result_type(dtype_of(real.type).dtype, 1j).type
            return of_parts(lambda p: kind(complex(*p)), [Scalar(real, weak), Scalar(imag, weak)])
        case Matrix(shape, items):
            return of_parts(lambda parts: np.array(parts).reshape(shape), items)
        case TileValue() if math.prod(value.shape) <= MAX_VALUES:
            items = tuple(tile_indexing.subscript(cx, value, at) for at in np.ndindex(value.shape))
            return decoder(cx, Matrix(value.shape, items), sent)
        case tuple():
            return of_parts(lambda parts: tuple.__new__(type(value), parts), value)
        case Instance(cls, fields):
            contents = [objects.field(cx, value, key) for key in fields]
            return of_parts(lambda parts: rebuilt(cls, list(fields), parts), contents)
        case dict():
            return of_parts(lambda parts: dict(zip(value, parts, strict=True)), [*value.values()])
        case Fault(make, arguments, keywords):
            return of_parts(lambda parts: make(*parts[0], **parts[1]), [arguments, keywords])
        case Text(values, render):
            sent += values
            return render
    cx.fail(f"{describe(value)} cannot be put in a message", "show its elements, or use `wz.load`")


def _as_python(number: np.generic, weak: bool) -> object:
    if dtypes.as_dtype(number.dtype).package != "numpy":
        number, weak = np.float32(str(number)), True
    if not weak:
        return number
    # The shortest digits that tell a float32 from its neighbours, not those of a float64.
    return float(str(number)) if number.dtype.kind == "f" else number.item()


def rebuilt(cls: type, names: Sequence[Hashable], parts: list[object]) -> object:
    """A real list or instance with these parts."""
    if cls is list:
        return parts
    instance: object = object.__new__(cls)
    for name, part in zip(names, parts, strict=True):
        object.__setattr__(instance, str(name), part)
    return instance
