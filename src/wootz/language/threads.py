"""A thread's place in its launch, and its own memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, cast

import numpy as np

from wootz.dtypes import as_dtype
from wootz.operands import Result

if TYPE_CHECKING:
    Const: TypeAlias = Any
else:

    class Const:
        """Annotates a kernel's parameter as a compile-time value: each value gets its own code."""

        def __class_getitem__(cls, item):
            return cls


def outside_kernel(name: str) -> NoReturn:
    raise RuntimeError(f"`wz.{name}` has a meaning only inside a kernel")


class _Running(threading.local):
    thread: Callable[..., Result] | None = None
    """On the "python" device, the kernel's thread. It does an operation, given its name."""


running = _Running()


def in_cpython(name: str, *arguments: object) -> Result:
    if running.thread is None:
        outside_kernel(name)
    return running.thread(name, *arguments)


def index(n: int = 1) -> Result:
    """The thread's position in a grid of `n` axes: an int, or for several axes a tuple."""
    return in_cpython("index", n)


def grid_size(n: int = 1) -> Result:
    """The number of threads along each of the grid's `n` axes."""
    return in_cpython("grid_size", n)


def cdiv(a: int, b: int) -> int:
    """`a / b` rounded up, for integers."""
    return a // b + (a % b != 0)


def local_array(shape: int | Sequence[int], dtype: object) -> Result:
    """A zeroed array that belongs to one thread. The shape is a compile-time value."""
    array = np.zeros(shape, as_dtype(dtype).dtype)
    return running.thread("local_array", array) if running.thread else cast(Result, array)
