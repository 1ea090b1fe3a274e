"""The last step of a plan for a host function, in word code: call it, and box what it returns."""

from __future__ import annotations

from wootz.native import activation, status
from wootz.native.cpython import (
    HEAD,
    call_python,
    decref,
    incref,
    new_bool,
    new_bytes,
    new_float,
    new_int,
    new_object,
)
from wootz.native.words import Foreign, int32, routine, stack, word

# How a result becomes an object.
NOTHING, FLOAT, INT, BOOL, NUMPY_SCALAR, BY_RECEIVER = range(6)
# The step's operands. Then come the numbers of the objects that are arrays.
NONE, INVOKE, POOL, ENTRY, FIRST_SITE, RECEIVER, BOXING, CLASS, ARRAYS = range(9)

RECORD_WORDS = activation.STATUS + status.PRINT_RECORDS // 2
MAX_ARRAYS = 64

invoke = Foreign("", "w", "wwwww")


@routine
def on_host(operands: int, words: int, count: int, objects: int) -> int:
    record = stack(RECORD_WORDS)
    word[record, activation.FIRST_SITE] = word[operands, FIRST_SITE]
    invoker, pool, entry = word[operands, INVOKE], word[operands, POOL], word[operands, ENTRY]
    if invoke(invoker, pool, entry, words, count, record):
        return 0
    boxing, value = word[operands, BOXING], word[record, activation.RESULTS]
    if boxing == BY_RECEIVER or int32[record + 8 * activation.STATUS, status.FAULTED]:
        return receive(operands, record, objects)
    if boxing == FLOAT:
        return new_float(value)
    if boxing == INT:
        return new_int(value)
    if boxing == BOOL:
        return new_bool(value)
    if boxing == NUMPY_SCALAR:
        scalar = new_object(word[operands, CLASS], 0)
        if scalar:
            word[scalar + HEAD] = value
        return scalar
    incref(word[operands, NONE])
    return word[operands, NONE]


@routine
def receive(operands: int, record: int, objects: int) -> int:
    """Hand the activation and the array arguments to Python."""
    arguments, arrays = stack(MAX_ARRAYS + 1), word[operands, ARRAYS]
    word[arguments] = new_bytes(record, 8 * RECORD_WORDS)
    if not word[arguments]:
        return 0
    for k in range(arrays):
        word[arguments, 1 + k] = word[objects, word[operands, ARRAYS + 1 + k]]
    result = call_python(word[operands, RECEIVER], arguments, 1 + arrays, 0)
    decref(word[arguments])
    return result
