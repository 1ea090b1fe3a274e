"""The interpreter's stand-ins for what is known only at run time.

Everything else is itself: a Python number is a weak constant, a NumPy scalar a typed one, and a
tuple is a tuple, whatever it holds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import NamedTuple, SupportsInt, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.errors import Span
from wootz.frontend.source import Definition, Source
from wootz.ir.core import Constant, Op, Value, literal
from wootz.ir.types import dtype_of, shape_of
from wootz.language.graph import Node
from wootz.language.matrices import has_matrix_shape

Object: TypeAlias = object
"""A value of the program being compiled: one of the classes here, or any object of the host."""

T = TypeVar("T")

clock = itertools.count()
"""Orders the births of frames and instances among the branches and loops around them."""


class Abstract:
    """What every stand-in is. No object of the host's is one."""

    __slots__ = ()


class NumberType(NamedTuple):
    """A weak type is that of Python's own numbers; its `dtype` only says how they are held."""

    dtype: DType
    weak: bool = False

    def __str__(self) -> str:
        python = {"b": "bool", "i": "int", "f": "float", "c": "complex"}
        return python[self.dtype.kind] if self.weak else self.dtype.name


@dataclass(frozen=True, slots=True)
class Scalar(Abstract):
    """A Python int that a join has narrowed has a flag `is_python`. See `checks.py`."""

    value: Value
    weak: bool
    is_python: Value | None = None

    @property
    def narrowed(self) -> bool:
        return self.is_python is not None


@dataclass(frozen=True, slots=True)
class Complex(Abstract):
    real: Value
    imag: Value
    weak: bool


@dataclass(frozen=True, slots=True)
class Matrix(Abstract):
    """A vector or matrix: numbers of one type, row after row."""

    shape: tuple[int, ...]
    items: tuple[Object, ...]


@dataclass(frozen=True, slots=True)
class TileValue(Abstract):
    """A tile of the IR, or for complex numbers two."""

    parts: tuple[Value, ...]
    weak: bool = False
    narrowed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.parts[0].type)

    @property
    def dtype(self) -> DType:
        part = dtype_of(self.parts[0].type)
        return complex_dtype(part) if len(self.parts) == 2 else part

    @property
    def type(self) -> NumberType:
        return NumberType(self.dtype, self.weak)


@dataclass(frozen=True, slots=True)
class View(Abstract):
    """An array. `offset` and `strides` count elements of `dtype`."""

    dtype: DType
    pointer: Value
    offset: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]


@dataclass(eq=False, slots=True)
class Instance(Abstract):
    """A list, or an object of the user's class. `fields` are as at its birth; the state has later
    changes. It gains fields only while it is `building`.

    Where paths meet with different objects, a `merged` instance stands for whichever it is, and
    its `family` holds all that it may be. It is `picked` if a run-time index did the choosing.
    `spilled_by` has the lists that may keep a copy of its fields in memory.
    """

    cls: type
    fields: dict[Hashable, Object]
    read_only: bool = False
    building: bool = False
    merged: bool = False
    picked: bool = False
    born: int = field(default_factory=clock.__next__)
    family: set[Instance] = field(default_factory=set)
    spilled_by: set[Instance] = field(default_factory=set)

    def aliases(self) -> list[Instance]:
        """The other instances that may be this same object at run time."""
        return [one for one in self.family if one is not self and (self.merged or one.merged)]


@dataclass(frozen=True, eq=False, slots=True)
class Spill(Abstract):
    """A list's items in memory: an array for each hole of a join's `template`. See `spills.py`."""

    template: object
    allocations: list[Op]
    born: int
    scope: Object
    batches: int


@dataclass(eq=False, slots=True)
class Frame(Abstract):
    """One call. Names not in `names` are sought in `parent`, and last in `function`.

    `calls` identifies this call and those that lead to it. A frame is `captured` if its variables
    may be read after it returns. A generator's has the `consumer` of what it yields.
    """

    function: FunctionType
    source: Source
    name: str
    names: frozenset[str]
    parent: Frame | None = None
    caller: Span | None = None
    calls: tuple[object, ...] = ()
    in_library: bool = False
    captured: bool = False
    consumer: Consumer | None = None
    born: int = field(default_factory=clock.__next__)

    def capture(self) -> None:
        self.captured = True
        if self.parent:
            self.parent.capture()


@dataclass(frozen=True, slots=True)
class Closure(Abstract):
    """A function defined inside the kernel."""

    node: Definition
    frame: Frame
    defaults: tuple[Object, ...]
    keyword_defaults: dict[str, Object]


@dataclass(frozen=True, slots=True)
class Method(Abstract):
    function: Object
    receiver: Object


@dataclass(frozen=True, slots=True)
class Super(Abstract):
    """What `super()` gives: `receiver`, with only those bases of its `own` class after `cls`."""

    cls: type
    own: type
    receiver: Object


@dataclass(frozen=True, slots=True)
class Fault(Abstract):
    """An exception that the host will make, if a thread raises it."""

    make: Callable[..., BaseException]
    arguments: tuple[Object, ...]
    keywords: dict[str, Object]


@dataclass(frozen=True, slots=True)
class Builtin(Abstract):
    """A function that the front end implements, given the context and then the arguments."""

    name: str
    implementation: Callable[..., Object]


@dataclass(frozen=True, slots=True)
class Range(Abstract):
    start: Object
    stop: Object
    step: Object


@dataclass(frozen=True, slots=True)
class BatchRange(Abstract):
    """What `wz.batch` gives: a range for each axis, and how to share them out."""

    axes: tuple[Range, ...]
    is_shape: bool
    minbatch: Value
    per: str
    stride: bool


class LazyArray(Node[Value, View], Abstract):
    """A whole-array expression that has not been computed. See `host/lazy.py`.

    Its function may load from `reads`. `writes` counts the writes to memory before it, `cost` the
    operations in it as a tree, and `loops` those that have computed it.
    """

    def __init__(
        self,
        shape: tuple[Value, ...],
        dtype: DType,
        function: Callable[..., Object],
        inputs: Sequence[object],
        span: Span | None,
        writes: int,
    ) -> None:
        super().__init__(shape, dtype, function, inputs)
        self.span, self.writes, self.born, self.loops = span, writes, next(clock), 0
        self.cost: int = 1 + sum(x.cost for x in inputs if isinstance(x, LazyArray))
        self.reads: Sequence[View] = ()


@dataclass(frozen=True, slots=True)
class Items(Abstract):
    """A sequence: a length, and the item at each position.

    If the items may differ in kind, the position must be a compile-time value, and `unrolled`
    is the most that there can be.
    """

    length: int | Scalar
    at: Callable[..., Object]
    unrolled: int | None = None


Consumer: TypeAlias = Callable[[Object], Object]
"""Compiles what is done with one item, and gives whether that ends the iteration."""

Producer: TypeAlias = Callable[[Consumer], None]
"""Compiles a generator's body, with the consumer's code in place of each `yield`."""


@dataclass(frozen=True, slots=True)
class OneShotIterator(Abstract):
    """An iterator. Going through it sets a field of `ticket`, so that a second use is noticed."""

    items: Items | Producer
    ticket: Instance = field(default_factory=lambda: Instance(object, {"used": False}))


Decoder: TypeAlias = Callable[[Iterator[np.generic]], object]
"""Makes a host object from the next few numbers that a kernel sent."""


@dataclass(frozen=True, slots=True)
class Text(Abstract):
    """A string that the host can `render` once it is sent `values`."""

    values: tuple[Value, ...]
    render: Callable[[Iterator[np.generic]], str]


@dataclass(frozen=True, slots=True)
class Thunk(Abstract):
    """A field or entry of a captured object. It is read, and so guarded, only if it is used."""

    get: Callable[[], Object]


def expect(value: Object, kind: type[T]) -> T:
    """`value`, which the front end has already made sure is of this `kind`."""
    assert isinstance(value, kind), f"expected a {kind.__name__}, not {describe(value)}"
    return value


def as_int(constant: Object) -> int:
    """A number that is known at compile time, as Python's."""
    return int(cast(SupportsInt, constant))


def resolved(value: Object) -> Object:
    return value.get() if isinstance(value, Thunk) else value


def number(value: Value, weak: bool) -> Object:
    """The IR's `value` as a number of the program."""
    if isinstance(value, Constant) and value.value is not None:
        return value.value if weak else dtype_of(value.type).dtype.type(value.value)
    return Scalar(value, weak)


def size_of(value: Value) -> int | Scalar:
    """The IR's `value` as a Python int of the program."""
    return (
        int(value.value)
        if isinstance(value, Constant) and value.value is not None
        else Scalar(value, weak=True)
    )


def complex_number(real: Value, imag: Value, weak: bool) -> Object:
    parts = literal(real), literal(imag)
    if None in parts:
        return Complex(real, imag, weak)
    return complex(*parts) if weak else complex_dtype(dtype_of(real.type))(complex(*parts))


def complex_dtype(part: DType) -> DType:
    return dtypes.complex128 if part.bits == 64 else dtypes.complex64


PYTHON_NUMBERS = (bool, int, float, complex)


def is_list(value: Object) -> TypeGuard[Instance]:
    return isinstance(value, Instance) and value.cls is list


def is_number(value: Object) -> bool:
    return isinstance(value, (Scalar, Complex, *PYTHON_NUMBERS)) or (
        isinstance(value, np.generic) and value.dtype.name in dtypes.BY_NAME
    )


def is_static(value: Object) -> bool:
    """Whether all of `value` is known at compile time, and means the same to CPython."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, dict):
        return all(map(is_static, value.values()))
    if isinstance(value, slice):
        return is_static((value.start, value.stop, value.step))
    return not isinstance(value, Abstract)


def is_whole_array(value: Object) -> bool:
    """Whether `value` is an array, and not a captured one that can pass for a number or vector."""
    if isinstance(value, np.ndarray):
        return bool(value.shape) and not has_matrix_shape(value.shape)
    return isinstance(value, View | LazyArray)


def describe(value: Object) -> str:
    """What kind of thing `value` is, for an error message."""
    match value:
        case Scalar(inner, weak):
            name = str(NumberType(dtype_of(inner.type), weak))
        case Complex(real, _, weak):
            name = str(NumberType(complex_dtype(dtype_of(real.type)), weak))
        case Matrix(shape):
            name = f"vector of {shape[0]}" if len(shape) == 1 else f"{shape[0]}x{shape[1]} matrix"
        case TileValue():
            name = f"{'x'.join(map(str, value.shape))} {value.dtype} tile"
        case View() | LazyArray() | np.ndarray():
            name = f"{len(value.shape)}-d {value.dtype} array"
        case Instance(cls, fields):
            name = f"list of {len(fields)}" if cls is list else cls.__name__
        case tuple() if not hasattr(value, "_fields"):
            name = f"tuple of {len(value)}"
        case FunctionType() | Closure() | Method() | Builtin():
            name = "function"
        case Range():
            name = "range"
        case OneShotIterator() | Items():
            name = "iterator"
        case str() | Text():
            name = "string" if isinstance(value, str) else "string with run-time parts"
        case Fault():
            name = "exception"
        case BatchRange():
            name = "parallel loop"
        case None:
            return "None"
        case ModuleType() | type():
            return f"`{value.__name__}`"
        case _:
            name = type(value).__name__
    return ("an " if name[0] in "aeio8AEIO" else "a ") + name
