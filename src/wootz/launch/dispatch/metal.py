"""The last step of a plan for Metal, in word code: hand a packed launch to `Queue.dispatch`.

Only the calls through PyObjC are left to Python, where the emulator can check them.
"""

from __future__ import annotations

from wootz.launch.dispatch.launches import count_groups
from wootz.launch.dispatch.steps import MAX_OBJECTS, MISS, OBJECT_LIST, WORD_LIST, WORDS
from wootz.native.cpython import (
    BYTES_DATA,
    TUPLE_ITEMS,
    call_python,
    decref,
    get_attribute,
    incref,
    new_bytes,
    new_int,
    new_tuple,
)
from wootz.native.words import routine, stack, word

# The step's operands: a word to set if the kernel may report; objects; where an array keeps its
# attributes; and numbers. Then come the arrays, and the sizes that `count_groups` reads.
TOUCHED, DISPATCH, PIPELINE, GROUP, ZERO, ONE, ADDRESS, AT_WORDS, AT_BUFFER, AT_OFFSET = range(10)
BINDS_ADDRESSES, GROUP_SIZE, WAVE, MOST_GROUPS, OVERLAPPING, COUNT, ARRAYS = range(10, 17)
# What the plan says of an array, and what is worked out from that: the bytes that it spans.
OBJECT, RANK, ITEMSIZE, IS_WRITTEN, ARRAY_WORDS = range(5)
LOW, HIGH, WRITES, SPAN_WORDS = range(4)


@routine
def on_metal(operands: int, state: int) -> int:
    """The code was compiled for arrays that are `OVERLAPPING`, or for ones that are not."""
    count, spans = word[operands, COUNT], stack(SPAN_WORDS * MAX_OBJECTS)
    groups = count_groups(operands + 8 * (ARRAYS + ARRAY_WORDS * count), state)
    if groups > word[operands, MOST_GROUPS]:
        return MISS
    if find_spans(operands, state, spans) != word[operands, OVERLAPPING]:
        return MISS
    arguments, grid, one = stack(6), stack(3), word[operands, ONE]
    word[grid], word[grid, 1], word[grid, 2] = new_int(groups), held(one), held(one)
    threads = groups * word[operands, GROUP_SIZE]
    word[arguments] = held(word[operands, PIPELINE])
    pack_bindings(operands, state, spans, arguments + 8)
    word[arguments, 3], word[arguments, 4] = tuple_of(grid, 3), held(word[operands, GROUP])
    word[arguments, 5] = new_int((threads - 1) // word[operands, WAVE] + 1)
    result = call_python(word[operands, DISPATCH], arguments, 6, 0) if exist(arguments, 6) else 0
    release(arguments, 6)
    if word[operands, TOUCHED]:
        word[word[operands, TOUCHED]] = 1
    return result


@routine
def pack_bindings(operands: int, state: int, spans: int, results: int) -> None:
    """Make two `results`: what each slot is bound to, and the buffers."""
    count, bindings, buffers = word[operands, COUNT], stack(MAX_OBJECTS), stack(MAX_OBJECTS)
    word[bindings] = new_bytes(state + WORD_LIST, 8 * word[state + WORDS])
    for k in range(count):
        array = word[state + OBJECT_LIST, word[operands, ARRAYS + ARRAY_WORDS * k + OBJECT]]
        word[buffers, k] = held(word[array + word[operands, AT_BUFFER]])
        word[bindings, 1 + k] = binding(operands, array, not word[spans, SPAN_WORDS * k + HIGH])
    word[results], word[results, 1] = tuple_of(bindings, 1 + count), tuple_of(buffers, count)


@routine
def binding(operands: int, array: int, is_empty: int) -> int:
    """An empty view may start outside its buffer, so the buffer's own start is bound."""
    buffer, place = word[array + word[operands, AT_BUFFER]], stack(2)
    if word[operands, BINDS_ADDRESSES]:
        if is_empty:
            return get_attribute(buffer, word[operands, ADDRESS])
        return new_int(word[word[array + word[operands, AT_WORDS]] + BYTES_DATA, 2])
    offset = word[operands, ZERO] if is_empty else word[array + word[operands, AT_OFFSET]]
    word[place], word[place, 1] = held(buffer), held(offset)
    return tuple_of(place, 2)


@routine
def find_spans(operands: int, state: int, spans: int) -> int:
    """Fill in `spans`, and give whether that of a written array meets another."""
    meets = 0
    for k in range(word[operands, COUNT]):
        facts, span = operands + 8 * (ARRAYS + ARRAY_WORDS * k), spans + 8 * SPAN_WORDS * k
        array = word[state + OBJECT_LIST, word[facts, OBJECT]]
        words, rank = word[array + word[operands, AT_WORDS]] + BYTES_DATA, word[facts, RANK]
        low, high, is_empty = word[words, 2], word[words, 2] + word[facts, ITEMSIZE], 0
        for axis in range(rank):
            reach = (word[words, 3 + axis] - 1) * word[words, 3 + rank + axis]
            low, high = low + min(reach, 0), high + max(reach, 0)
            is_empty |= not word[words, 3 + axis]
        word[span, LOW], word[span, HIGH] = low, 0 if is_empty else high
        word[span, WRITES] = word[facts, IS_WRITTEN]
        for other in range(spans, span, 8 * SPAN_WORDS):
            is_shared = max(low, word[other, LOW]) < min(word[span, HIGH], word[other, HIGH])
            meets |= is_shared and word[span, WRITES] | word[other, WRITES]
    return meets


@routine
def held(thing: int) -> int:
    incref(thing)
    return thing


@routine
def tuple_of(items: int, count: int) -> int:
    """It takes over the references. If memory ran out, for it or for an item, it is 0."""
    result = new_tuple(count) if exist(items, count) else 0
    if not result:
        release(items, count)
    for k in range(count if result else 0):
        word[result + TUPLE_ITEMS, k] = word[items, k]
    return result


@routine
def exist(items: int, count: int) -> int:
    found = 0
    for k in range(count):
        found += word[items, k] != 0
    return found == count


@routine
def release(items: int, count: int) -> None:
    for k in range(count):
        decref(word[items, k])
