"""What becomes of a value that has a derivative, and leaves for Python or another library.

Nothing can follow a Python float, but all that comes back into the function's arrays or its result
passes the trace. So once a value has left, only those floats may come in that were there before:
the same objects, and host memory that has not changed. Integers have no derivative, and may.
"""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable, Iterable
from types import FrameType, FunctionType

import numpy as np
from numpy.lib.array_utils import byte_bounds

from wootz.array.core import Array
from wootz.autodiff.reach import named_by, reached
from wootz.autodiff.refusals import refusal, refuse
from wootz.errors import CompileError
from wootz.frontend.source import nested_code
from wootz.launch.arguments import is_array
from wootz.runtime import dlpack, sharing, view
from wootz.runtime.base import Buffer

_MOST_OBJECTS, _MOST_BYTES = 1 << 14, 1 << 24
"""That are noted as having been there before."""


class Escape:
    """A value leaves now, while the user's `frames` are running."""

    def __init__(
        self, cause: str, hint: str, frames: list[FrameType], is_active: Callable[[Array], bool]
    ) -> None:
        self._error = refusal(cause, hint)
        self._is_active = is_active
        self._floats: dict[int, object] = {}
        self._memory: list[tuple[int, bytes, object]] = []
        found = reached([x for frame in frames for x in named_by(frame).values()], _MOST_OBJECTS)
        codes = [x.f_code for x in frames] + [x.__code__ for x in found if type(x) is FunctionType]
        self.allow([*found, *reached(own.co_consts for code in codes for own in nested_code(code))])

    def allow(self, values: Iterable[object]) -> None:
        """These are constants, as they are now."""
        room = _MOST_BYTES
        for x in filter(self._may_carry, values):
            if not is_array(x):
                self._floats[id(x)] = x
            elif (span := _span(x)) and span[1] <= room:
                self._memory.append((span[0], ctypes.string_at(*span), x))
                room -= span[1]

    def admit(self, values: Iterable[object]) -> None:
        """Refuse if these may have been made from what has left."""
        for x in filter(self._may_carry, reached(values)):
            if id(x) not in self._floats and not self._is_as_before(x):
                raise self.error()

    def error(self) -> CompileError:
        return self._error()

    def _may_carry(self, x: object) -> bool:
        if isinstance(x, Array):
            is_inexact = type(x) is Array and x.dtype.kind in "fc"
            return is_inexact and sharing.is_shared(x._buffer) and not self._is_active(x)
        if is_array(x):
            return "int" not in (name := str(getattr(x, "dtype", ""))) and "bool" not in name
        return isinstance(x, numbers.Number | np.inexact) and not isinstance(x, numbers.Integral)

    def _is_as_before(self, x: object) -> bool:
        if not (span := _span(x)):
            return False
        start, now = span[0], ctypes.string_at(*span)
        return any(
            low <= start and data.startswith(now, start - low) for low, data, _ in self._memory
        )


def _span(x: object) -> tuple[int, int] | None:
    """The address and size of an array's memory, if that is the host's."""
    if isinstance(x, memoryview | bytearray):
        x = np.asarray(x)
    if isinstance(x, np.ndarray):
        low, high = byte_bounds(x)
    elif own := _on_host(x):
        low, high = view.span(own)
    else:
        return None
    return low, high - low


def _on_host(x: object) -> view.Strided | None:
    try:
        own = x if isinstance(x, Array) else dlpack.borrow(x, view.Strided) if is_array(x) else None
    except (BufferError, RuntimeError, TypeError):  # Its library will not lend it.
        return None
    return own if own is not None and own._buffer.device.is_host else None


def require_out_of_reach(buffer: Buffer, frames: list[FrameType]) -> None:
    """Refuse if these frames' code can get at another library's array that lies in `buffer`."""
    for name, root in [item for frame in frames for item in named_by(frame).items()]:
        for x in reached([root]):
            start, size = (not isinstance(x, Array) and _span(x)) or (0, 0)
            if max(start, buffer.address) < min(start + size, buffer.address + buffer.size):
                where = f"NumPy's `{name}`" if x is root else f"an array that `{name}` leads to"
                refuse(
                    f"this writes a value that has a derivative where {where} can read it",
                    "make the array with `wz.array`, which copies",
                )
