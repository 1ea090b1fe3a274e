"""What runs when an exported tensor is given back, in word code.

A consumer may call a deleter from any thread, while an exception is in flight, or as the
interpreter shuts down. A ctypes callback survives none of those.
"""

from __future__ import annotations

from wootz.native.cpython import (
    capsule_name,
    capsule_pointer,
    decref,
    is_initialized,
    restore_gil,
    take_gil,
)
from wootz.native.words import byte, routine, word

CONTEXT, VERSIONED_CONTEXT = 48, 8


FIRST_LETTER_OF_USED = ord("u")


@routine
def let_go(held: int) -> None:
    if is_initialized():
        state = take_gil()
        decref(held)
        restore_gil(state)


@routine
def delete(managed: int) -> None:
    let_go(word[managed + CONTEXT])


@routine
def delete_versioned(managed: int) -> None:
    let_go(word[managed + VERSIONED_CONTEXT])


@routine
def unconsumed(capsule: int) -> int:
    """The tensor in a capsule that no consumer has renamed, or 0."""
    name = capsule_name(capsule)
    return capsule_pointer(capsule, name) if name and byte[name] != FIRST_LETTER_OF_USED else 0


@routine
def destroy(capsule: int) -> None:
    if unconsumed(capsule):
        delete(unconsumed(capsule))


@routine
def destroy_versioned(capsule: int) -> None:
    if unconsumed(capsule):
        delete_versioned(unconsumed(capsule))
