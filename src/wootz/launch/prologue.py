"""What the host works out once for a launch, so that the threads need no doubles for it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence

from wootz.codegen.names import identifier
from wootz.compiler import prologue
from wootz.dtypes import float32
from wootz.ir import ops
from wootz.ir.core import Function
from wootz.launch.arguments import as_words
from wootz.native import llvm
from wootz.runtime.base import Pointer

_ENTRY = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)


class Prologue:
    """The Python floats at the positions `singles` are rounded to float32. Then, if there is a
    `function`, its code at `address` adds `count` words to the kernel's parameters.

    The dispatcher's steps `ROUND` and `PROLOGUE` must agree with `words`.
    """

    def __init__(self, singles: Sequence[int] = (), function: Function | None = None) -> None:
        self.singles = singles
        self.function = function
        self.count = sum(op.kind is ops.store for op in function.body.ops) if function else 0
        self.address = 0

    def load(self) -> None:
        if self.function:
            entry = identifier(self.function.name)
            self._library = _load(prologue.build(self.function), entry)
            self.address = self._library[entry]

    def words(self, numbers: Sequence[float | Pointer]) -> list[int | Pointer]:
        words, given = as_words(numbers), len(numbers)
        for position in self.singles:
            words[position] = int(float32(numbers[position]).view("u4"))
        if self.count:
            space = (ctypes.c_int64 * (given + self.count))(
                *[0 if isinstance(word, Pointer) else word for word in words]
            )
            space[given] = ctypes.addressof(space) + 8 * given
            _ENTRY(self.address)(ctypes.addressof(space), 0, 0)
            words += space[given:]
        return words


@functools.lru_cache(256)
def _load(code: bytes, entry: str) -> llvm.LoadedObject:
    return llvm.LoadedObject(code, [entry])
