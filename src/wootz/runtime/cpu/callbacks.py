"""The way from a compiled host function back into Python, in word code. Any thread may take it."""

from __future__ import annotations

from wootz.native.cpython import (
    as_long,
    call_python,
    decref,
    error_occurred,
    new_int,
    restore_gil,
    take_gil,
)
from wootz.native.words import Foreign, address_of, routine, stack, word

the_server = Foreign("wootz_server", "w", "")
"""A Python function of the two addresses."""


@routine
def wootz_library(request: int, words: int) -> int:
    """Gives the server's answer, or -1 if it raised, as a signal's handler can make it."""
    state, arguments, answer = take_gil(), stack(3), -1
    word[arguments], word[arguments, 1] = new_int(request), new_int(words)
    if not error_occurred():
        result = call_python(address_of(the_server), arguments, 2, 0)
        if result:
            answer = as_long(result, arguments + 16)
            decref(result)
    decref(word[arguments])
    decref(word[arguments, 1])
    restore_gil(state)
    return answer
