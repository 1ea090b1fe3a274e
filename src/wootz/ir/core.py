"""Values, operations, regions and functions."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from wootz.errors import Span
from wootz.ir.types import Type, dtype_of
from wootz.native import locks


class Effect(IntFlag):
    """What an operation does besides giving results."""

    NONE = 0
    READS = 1
    WRITES = 2
    """Changes memory, or does anything else that must happen even if no result is used."""
    ALLOCATES = 4
    CONVERGES = 8
    """Depends on which lanes of the SIMD-group reach it together."""
    SYNCHRONISES = 16
    """Every thread of the group must reach it."""
    FAULTS = 32


@dataclass(frozen=True, eq=False)
class OpKind:
    """Everything that the IR knows of one kind of operation.

    `accepts` is the typing rule. `result` gives the result's type from the operands', where
    they decide it. `reference` is the meaning, as a function of NumPy scalars: `arity` of them,
    of one type, whose kind is among the letters of `takes`.
    """

    name: str
    accepts: Callable[[Op], bool]
    result: Callable[[Sequence[Type]], Type] | None = None
    effects: Effect = Effect.NONE
    elementwise: bool = False
    commutes: bool = False
    reference: Callable[..., Any] | None = None
    arity: int = 0
    takes: str = ""

    def __repr__(self) -> str:
        return self.name


class Value:
    """The result of `op`, or with no `op` an argument of a region. `name` is only a hint."""

    __slots__ = ("name", "op", "type")

    def __init__(self, type: Type, name: str = "", op: Op | None = None) -> None:
        self.type = type
        self.name = name
        self.op = op

    def made_by(self, kind: OpKind) -> list[Value] | None:
        """The operands of the operation that gives this value, if it is of that kind."""
        return self.op.operands if self.op and self.op.kind is kind else None


class Constant(Value):
    """A number, in every lane of its type; or with `None`, a value that nothing depends on.

    Constants belong to no region. Equal ones are the same object.
    """

    __slots__ = ("__weakref__", "value")
    value: Any


_constants: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()
_interning = locks.new()


def constant(type: Type, value: Any) -> Value:
    """`value` wrapped or rounded to `type`."""
    key: Any = value
    if value is not None:
        dtype = dtype_of(type)
        if dtype.is_float:
            value = float(value if dtype.bits == 64 else dtype(value))
            key = struct.pack("d", value)
        else:
            key = value = dtype.wrap(int(value)) if dtype.is_integer else bool(value)
    found = _constants.get((type, key))
    if found is None:
        fresh = Constant(type)
        fresh.value = value
        with _interning:
            found = _constants.setdefault((type, key), fresh)
    return found


def undefined(type: Type) -> Value:
    return constant(type, None)


def literal(value: Value) -> Any:
    """The number that `value` is known to be, or `None`."""
    return value.value if isinstance(value, Constant) else None


def is_undefined(value: Value) -> bool:
    return isinstance(value, Constant) and value.value is None


class Op:
    __slots__ = ("attributes", "kind", "operands", "regions", "results", "span")

    def __init__(
        self,
        kind: OpKind,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: dict[str, Any],
        regions: Sequence[Region] = (),
        span: Span | None = None,
    ) -> None:
        self.kind = kind
        self.operands = list(operands)
        self.results = [Value(type, "", self) for type in types]
        self.attributes = attributes
        self.regions = regions
        self.span = span

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def effects(self) -> Effect:
        """The effects of this operation and of all those within it."""
        effects = self.kind.effects
        for region in self.regions:
            for op in region.ops:
                if op.regions or op.kind.effects:
                    effects |= op.effects
        return effects


class Region:
    """Operations run in order, which take `arguments` and yield `results`."""

    __slots__ = ("arguments", "ops", "results")

    def __init__(self, arguments: Sequence[Value] = ()) -> None:
        self.arguments = list(arguments)
        self.ops: list[Op] = []
        self.results: list[Value] = []

    def walk(self) -> Iterator[Op]:
        """Every operation within, each before those that it holds."""
        pending = self.ops[::-1]
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                pending += region.ops[::-1]

    def nested(self) -> Iterator[Region]:
        """This region, and every one within it."""
        yield self
        for op in self.walk():
            yield from op.regions

    def has(self, *kinds: OpKind) -> bool:
        """Whether any operation within is of one of these kinds."""
        return any(op.kind in kinds for op in self.walk())

    def uses(self) -> Iterator[Value]:
        """Every use of a value within, yields included."""
        yield from self.results
        for op in self.walk():
            yield from op.operands
            for region in op.regions:
                yield from region.results


def defined_in(region: Region) -> set[Value]:
    """Every value that is made in `region`, at any depth: by an operation, or as an argument."""
    values = {argument for inner in region.nested() for argument in inner.arguments}
    return values.union(*(op.results for op in region.walk()))


class Role(IntEnum):
    """What a parameter is for. This is the calling convention: parameters stand in this order."""

    GRID = auto()
    """The number of threads along an axis."""
    ARGUMENT = auto()
    """A number, or an array's pointer, size or stride. It is the role that need not be stated."""
    PYTHON_FLOAT = auto()
    """A number that the launch may round to float32. It stands among the arguments."""
    HIDDEN = auto()
    """Zeros, laid out like some argument, for a derivative within the kernel."""
    WORKSPACE = auto()
    CAPACITY = auto()
    """How far the workspaces have grown."""
    SHADOW = auto()
    COUNTS = auto()
    """Where a kernel leaves the lengths that its tapes must have."""
    TAPE = auto()
    """A tape's pointer, and then its capacity."""
    PHASE = auto()
    """Whether this is the first launch of two, and then the grid as the author gave it."""
    DESCENDS = auto()
    """Whether a GPU starts with the last group, whose elements the cache may still hold."""
    HOISTED = auto()
    """A result of the prologue."""
    RECIPROCAL = auto()
    """What the launch works out so that threads can divide by another parameter."""
    RESULTS = auto()
    """Where the prologue leaves those."""
    WORKER = auto()
    """The number of the chunk whose inner loop a task runs."""
    SLOTS = auto()
    """Where each chunk leaves its part of a reduction."""
    ACTIVATION = auto()
    """A host function's record of one call."""
    STATUS = auto()
    """The status buffer, and then the host's number for the first site."""
    RANGE = auto()
    """The first item that a worker runs, and then the one after its last."""
    CHUNK = auto()
    """The number of a task's chunk, and then how many there are."""

    @property
    def rank(self) -> int:
        return Role.ARGUMENT if self is Role.PYTHON_FLOAT else self


class Axes(NamedTuple):
    """The size and stride of each axis of an array. Both count items, of so many elements."""

    axes: Sequence[tuple[Value, Value]]
    parts: int = 1

    def mapped(self, new: Mapping[Value, Value]) -> Axes:
        return Axes([(new.get(n, n), new.get(step, step)) for n, step in self.axes], self.parts)


class Signature(NamedTuple):
    """What a function's parameters are: their `roles`, and for the pointers that are `arrays`, the
    parameters or constants that say how they lie. It is never changed, so functions may share one.
    """

    roles: Mapping[Value, Role] = MappingProxyType({})
    arrays: Mapping[Value, Axes] = MappingProxyType({})

    def role_of(self, parameter: Value) -> Role:
        return self.roles.get(parameter, Role.ARGUMENT)


@dataclass(eq=False)
class Function:
    """A kernel, whose body one thread runs; a host function or its task; or a routine."""

    name: str
    body: Region
    signature: Signature = field(default_factory=Signature)

    @property
    def parameters(self) -> list[Value]:
        return self.body.arguments

    def having(self, *roles: Role) -> list[Value]:
        """The parameters that have one of these roles."""
        return [p for p in self.parameters if self.signature.role_of(p) in roles]

    def with_body(self, body: Region) -> Function:
        """This function, with another `body` that takes the same parameters."""
        return Function(self.name, body, self.signature)

    def add_parameters(self, role: Role, parameters: Sequence[Value]) -> None:
        """Put them, in place, where the calling convention has them."""
        place = sum(self.signature.role_of(p).rank <= role.rank for p in self.parameters)
        self.parameters[place:place] = parameters
        roles = {**self.signature.roles, **dict.fromkeys(parameters, role)}
        self.signature = self.signature._replace(roles=roles)

    def replace_parameters(self, new: Mapping[Value, Value]) -> None:
        """Put `new` parameters in the places and roles of old ones. Their uses stay as they are."""
        self.body.arguments = [new.get(p, p) for p in self.parameters]
        roles, arrays = self.signature
        self.signature = Signature(
            {new.get(p, p): role for p, role in roles.items()},
            {new.get(p, p): axes.mapped(new) for p, axes in arrays.items()},
        )

    @property
    def effects(self) -> Effect:
        effects = Effect.NONE
        for op in self.body.walk():
            if op.kind.effects:
                effects |= op.kind.effects
        return effects


class Geometry(NamedTuple):
    """How a kernel is launched. Its grid has `rank` axes.

    A `cooperative` kernel can tell how its threads are grouped; any other may be laid out on the
    hardware in whatever way is fastest. With `small`, the number of threads fits in 30 bits.

    A block-level kernel has tiles, and cannot tell its threads apart: its body is what one group
    does, once. With `any_size`, it also leaves open how many threads really run a group.
    """

    rank: int
    group_size: tuple[int, ...] | None = None
    cooperative: bool = False
    small: bool = True
    block_level: bool = False
    any_size: bool = False

    @property
    def group_shape(self) -> tuple[int, ...]:
        """The group's size along each axis of the grid."""
        assert self.group_size
        return (1,) * (self.rank - len(self.group_size)) + self.group_size
