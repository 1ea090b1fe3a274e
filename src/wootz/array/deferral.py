"""Tells array functions whether their thread is inside a `@wz.fuse` function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, Protocol, TypeVar

from wootz.dtypes import DType
from wootz.numpy.dispatch import Shape
from wootz.operands import ScalarFunction
from wootz.runtime.base import Buffer

T = TypeVar("T")
A = TypeVar("A")


class OpenFusion(Protocol[A]):
    """What they may ask of the call. `fusion/pending.py` has it."""

    def eagerly(
        self, function: Callable[..., T], /, *arguments: object, **keywords: object
    ) -> T: ...
    def elementwise(
        self, function: ScalarFunction, operands: Sequence[object], dtype: DType
    ) -> A: ...
    def replace(
        self, target: object, function: ScalarFunction, operands: Sequence[object], dtype: DType
    ) -> bool: ...
    def reduced(self, name: str, x: A, axis: Shape, keepdims: bool, dtype: DType | None) -> A: ...
    def consume(
        self,
        run: Callable[..., T],
        f: ScalarFunction,
        operands: Sequence[object],
        out: object = None,
        lead: int = 0,
    ) -> T: ...
    def release(self, buffer: Buffer) -> None: ...


fusions: dict[int, OpenFusion[Any]] = {}
"""By thread. Where time matters, a caller first tests whether there is any."""


def open_fusion() -> OpenFusion[Any] | None:
    return fusions.get(get_ident())
