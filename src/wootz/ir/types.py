"""The types of IR values: real element types, pointers, tiles, and lanes."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from wootz.dtypes import DType

CACHE_LINE = 64
"""The bytes in which a CPU's memory is taken to move."""


class Space(StrEnum):
    """Where memory lies. It is part of a pointer's type, so no pass can lose it."""

    DEVICE = "device"
    CONSTANT = "constant"
    GROUP = "group"
    THREAD = "thread"


class Pointer(NamedTuple):
    space: Space
    element: Type

    def __str__(self) -> str:
        return f"ptr<{self.space}, {self.element}>"


class Lanes(NamedTuple):
    """A value for each of `width` threads, or elements of a tile, that are worked on as one."""

    element: DType | Pointer
    width: int

    def __str__(self) -> str:
        return f"lanes<{self.width}, {self.element}>"


class Tile(NamedTuple):
    """Numbers that a whole group holds as one value. `ir/tiles.py` has their operations."""

    element: DType
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"tile<{'x'.join(map(str, self.shape))}, {self.element}>"


Type: TypeAlias = DType | Pointer | Lanes | Tile


def scalar_of(type: Type) -> DType | Pointer:
    return type.element if isinstance(type, Lanes | Tile) else type


def shape_of(type: Type) -> tuple[int, ...]:
    return type.shape if isinstance(type, Tile) else ()


def tile_of(element: DType, shape: Sequence[int]) -> Type:
    """A tile, or with no axes a number."""
    return Tile(element, tuple(shape)) if shape else element


def dtype_of(type: Type) -> DType:
    """The element type of a number, or of the numbers in lanes or a tile."""
    element = scalar_of(type)
    assert isinstance(element, DType), f"{type} holds no number"
    return element


def pointer_of(type: Type) -> Pointer:
    """The type of a pointer, or of the pointers in lanes."""
    element = scalar_of(type)
    assert isinstance(element, Pointer), f"{type} holds no pointer"
    return element


def like(model: Type, element: DType | Pointer) -> Type:
    """`element` in as many lanes as `model` has, or in a tile of its shape."""
    if isinstance(model, Tile):
        return Tile(dtype_of(element), model.shape)
    return Lanes(element, model.width) if isinstance(model, Lanes) else element


def is_integer(type: Type) -> bool:
    return isinstance(type, DType) and type.is_integer
