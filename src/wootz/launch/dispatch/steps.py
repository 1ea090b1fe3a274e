"""The form of a plan, and the state of one attempt to follow it.

A plan is a list of steps, each a code, a count and that many operands. Steps test objects and
append the kernel's parameters, and the last one launches.
"""

from __future__ import annotations

from wootz.native.words import routine, word

# Steps on one of the call's objects, whose number is their first operand.
(TYPE, SAME, EQUAL, SAME_FLOAT, ITEMS, ATTRIBUTE, ELEMENTS, DENIES) = range(8)
(INT, BOOL, SCALAR, NUMPY_ARRAY, OWN_ARRAY, EXCHANGED_ARRAY) = range(8, 14)
# Other steps.
(OBJECT, NUMBER, GRID, ENTRY_GUARD, ATTRIBUTE_GUARD, FIELD_GUARD, OTHER_GUARD) = range(14, 21)
(CONDITION, SAME_WORDS, KEEP_WORDS, APART, PROLOGUE, ROUND, PHASES, RECIPROCAL) = range(21, 29)
(DIVISIBILITY, ZERO, ON_CPU, ON_CUDA, ON_METAL, ON_MPS, ON_HOST) = range(29, 36)

UNIT_STRIDE, ALIGNED, IS_SMALL, WANTS_ALIGNMENT, WRITTEN = 1, 2, 4, 8, 16
MAX_OBJECTS, MAX_WORDS = 256, 512
MISS = -1

# One attempt's state: counts, then its objects, the references that it owns, and its parameters.
# If the kernel is launched twice, PHASE has the position of the one that tells it which time it is.
OBJECTS, OWNED, WORDS, PHASE = 0, 8, 16, 24
OBJECT_LIST = 32
OWNED_LIST = OBJECT_LIST + 8 * MAX_OBJECTS
WORD_LIST = OWNED_LIST + 8 * MAX_OBJECTS
STATE_WORDS = WORD_LIST // 8 + MAX_WORDS + 4


@routine
def append(counter: int, items: int, value: int) -> int:
    word[items, word[counter]] = value
    word[counter] += 1
    return 1


@routine
def add_word(state: int, value: int) -> int:
    return append(state + WORDS, state + WORD_LIST, value)


@routine
def add_object(state: int, value: int) -> int:
    return append(state + OBJECTS, state + OBJECT_LIST, value)
