"""Takes a launch's arguments apart into what another library's graph can hold, and back.

Arrays and numbers are a graph's values. All else is a `skeleton` of tuples and strings, and a list
of constants. PyTorch's compiler traces the taking apart, which must therefore stay plain Python.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from wootz.interop.shapes import ShapeDtype

Node: TypeAlias = str | tuple[Any, ...]

ARRAY, CONSTANT, INT, FLOAT = "array", "constant", "int", "float"
NEW, TUPLE, NAMED_TUPLE, OBJECT, SCALAR = "new", "tuple", "named tuple", "object", "scalar"

_MAX_DEPTH = 32


class Leaves:
    """`kind_of` knows the library's own classes: it gives `ARRAY`, `INT`, `FLOAT` or `None`.

    An array's place is its number among the arrays, the `new` ones included. The sizes of those
    are among the `ints`.
    """

    def __init__(self, kind_of: Callable[[Any], str | None]) -> None:
        self.kind_of = kind_of
        self.arrays: list[Any] = []
        self.ints: list[Any] = []
        self.floats: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any) -> Node:
        self.constants.append(value)
        return CONSTANT

    def sizes(self, sizes: Any) -> Node:
        """Those of a grid or of an array."""
        if not isinstance(sizes, tuple | list):
            return self.add(sizes)
        self.ints.extend(sizes)
        return TUPLE, *[INT] * len(sizes)

    def new(self, model: ShapeDtype) -> Node:
        self.constants.append(model.dtype)
        self.ints.extend(model.shape)
        return NEW, len(model.shape)

    def add(self, value: Any, depth: int = 0) -> Node:
        cls = type(value)
        kind = INT if cls is int else FLOAT if cls is float else self.kind_of(value)
        if kind is not None:
            found = self.arrays if kind == ARRAY else self.ints if kind == INT else self.floats
            found.append(value)
            return kind
        if depth > _MAX_DEPTH:
            raise ValueError(f"an argument is nested more than {_MAX_DEPTH} deep")
        if isinstance(value, tuple):
            head: tuple[Any, ...] = (TUPLE,)
            if hasattr(value, "_fields"):
                self.constants.append(cls)
                head = (NAMED_TUPLE,)
            return *head, *[self.add(item, depth + 1) for item in value]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            self.constants.append(cls)
            names = tuple([field.name for field in dataclasses.fields(value)])
            return OBJECT, names, *[self.add(getattr(value, name), depth + 1) for name in names]
        if isinstance(value, np.integer | np.floating):
            self.constants.append(cls)
            return SCALAR, self.add(value.item())
        return self.constant(value.copy() if isinstance(value, np.ndarray) else value)


class Builder:
    """Puts arguments together again. `place` gives each array: from `None`, or from its shape and
    type if it is new.
    """

    __slots__ = ("constants", "floats", "ints", "place")

    def __init__(
        self,
        place: Callable[[ShapeDtype | None], Any],
        ints: Sequence[Any],
        floats: Sequence[Any],
        constants: Sequence[Any],
    ) -> None:
        self.place = place
        self.ints: Iterator[Any] = iter(ints)
        self.floats, self.constants = iter(floats), iter(constants)

    def call(self, skeleton: Any) -> tuple[list[Any], dict[str, Any]]:
        positional, named = skeleton
        return [*map(self.build, positional)], {name: self.build(node) for name, node in named}

    def build(self, node: Node) -> Any:
        if isinstance(node, str):
            if node == ARRAY:
                return self.place(None)
            return next(
                self.ints if node == INT else self.floats if node == FLOAT else self.constants
            )
        kind = node[0]
        if kind == TUPLE:
            return tuple(map(self.build, node[1:]))
        cls = next(self.constants)
        if kind == NEW:
            return self.place(ShapeDtype([next(self.ints) for _ in range(node[1])], cls))
        if kind == NAMED_TUPLE:
            return tuple.__new__(cls, map(self.build, node[1:]))
        if kind == SCALAR:
            return cls(self.build(node[1]))
        made = object.__new__(cls)
        for name, field in zip(node[1], node[2:], strict=True):
            object.__setattr__(made, name, self.build(field))
        return made


def skeleton_of(
    leaves: Leaves,
    positional: Sequence[tuple[str, Any]],
    named: Mapping[str, Any],
    consts: Collection[str],
) -> Node:
    """Takes each argument with its parameter's name, and the names of those that are `Const`."""

    def node(name: str, value: Any) -> Node:
        if name in consts:
            return leaves.constant(value)
        return leaves.new(value) if type(value) is ShapeDtype else leaves.add(value)

    def keyword(name: str, value: Any) -> Node:
        if name in ("grid", "groups"):
            return leaves.sizes(value) if type(value) is not Choices else leaves.add(value)
        return leaves.constant(value) if name in ("group_size", "device") else node(name, value)

    return (
        tuple([node(name, value) for name, value in positional]),
        tuple([(name, keyword(name, value)) for name, value in named.items()]),
    )


@dataclasses.dataclass
class Choices:
    """The `grid=` or `groups=` of a tuned kernel, for each of its configurations."""

    sizes: tuple[Any, ...]
