"""Word code: the subset of Python in which the runtime's own native routines are written.

The worker pool and the dispatcher must be machine code, and there is no C compiler at run time.
So they are Python functions over one type, the signed 64-bit word, as in BCPL. Such a function
may use assignment, `if`, `while`, `for` over `range` with a positive step, `break`, `continue`,
`return`, integer operators, `min`, `max`, the module's integer constants, other `@routine`s,
`Foreign` functions and the primitives below. `//` and `%`
truncate, and `and` and `or` give 0 or 1. `translate.py` compiles them; CPython never runs them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

F = TypeVar("F", bound=Callable[..., object])


def _native_only() -> NoReturn:
    raise TypeError("word code runs only after it has been compiled")


def routine(function: F) -> F:
    """Mark `function` as word code."""
    function.is_routine = True  # type: ignore[attr-defined]
    return function


@dataclass(frozen=True)
class Foreign:
    """A C function of this process, or with no name one whose address is the first argument.

    Types are letters: `w` a word or pointer, `i` a C int, `d` a double (as its bits), `v` void.
    """

    name: str
    result: str
    parameters: str

    def __call__(self, *arguments: object) -> int:
        _native_only()


@dataclass(frozen=True)
class WordMemory:
    """All of memory as integers of one width. `word[p]` is at address p; `word[p, k]` is k on."""

    bits: int
    signed: bool = True
    atomic: bool = False

    def __getitem__(self, address: int | tuple[int, int]) -> int:
        _native_only()

    def __setitem__(self, address: int | tuple[int, int], value: int) -> None:
        _native_only()


word = WordMemory(64)
int32 = WordMemory(32)
uint16 = WordMemory(16, signed=False)
byte = WordMemory(8, signed=False)
shared = WordMemory(64, atomic=True)
"""Words that other threads use too. Accesses are sequentially consistent."""


def fetch_add(address: int, amount: int) -> int:
    """Add to a word atomically, and give its old value."""
    _native_only()


def compare_and_swap(address: int, expected: int, new: int) -> bool:
    """Replace a word atomically if it is as expected, and say whether it was."""
    _native_only()


def address_of(code: Callable[..., object]) -> int:
    """The address of a routine, or of the symbol that a `Foreign` names."""
    _native_only()


def stack(words: int) -> int:
    """The address of a constant number of words that last until the routine returns."""
    _native_only()


def product_overflows(a: int, b: int) -> bool:
    _native_only()


def to_float32(double: int) -> int:
    """The bits of the float32 nearest to the float64 with these bits."""
    _native_only()


def pause() -> None:
    """Tell the processor that this is a spin loop."""
    _native_only()
