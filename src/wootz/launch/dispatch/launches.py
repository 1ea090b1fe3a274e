"""The last step of a plan for a kernel, in word code: launch it."""

from __future__ import annotations

from wootz.launch.dispatch.steps import MAX_WORDS, MISS, WORD_LIST, WORDS, add_word
from wootz.native import status
from wootz.native.cpython import (
    call_python,
    decref,
    incref,
    new_bytes,
    release_gil,
    retake_gil,
    thread_value,
)
from wootz.native.ptx import MAX_MAPS
from wootz.native.words import Foreign, int32, routine, stack, word
from wootz.runtime.cuda import MAX_GROUPS
from wootz.runtime.cuda.tensor_maps import SPACE, describe

# The operands of each step. They end with the sizes that `count_groups` reads.
NONE = 0
RUN, POOL, ENTRY, COST, RECEIVER, FIRST_SITE, CPU_SIZES = range(1, 8)
GET_CONTEXT, SET_CONTEXT, LAUNCH, CONTEXT, STREAM_KEY, STREAM = range(1, 7)
FUNCTION, GROUP_SIZE, TOUCHED, MEMORY, MAPS, CUDA_SIZES = range(7, 13)

run_on_pool = Foreign("", "w", "wwwww")
on_context = Foreign("", "i", "w")
launch_on_gpu = Foreign("", "i", "wiiiiiiiwww")


@routine
def count_groups(sizes: int, state: int) -> int:
    """`sizes` has the items in a group, the rank, and the threads in an item along each axis."""
    items = 1
    for axis in range(word[sizes, 1]):
        threads, each = word[state + WORD_LIST, axis], word[sizes, 2 + axis]
        items *= (threads + each - 1) // each if each > 1 else threads
    return (items + word[sizes] - 1) // word[sizes] if word[sizes] > 1 else items


@routine
def on_cpu(operands: int, state: int) -> int:
    """A kernel that may fault has a `RECEIVER`, which takes the report."""
    receiver, cost, report = (
        word[operands, RECEIVER],
        word[operands, COST],
        stack(status.PRINT_RECORDS // 2),
    )
    word[report] = word[report, 1] = 0
    if receiver:
        add_word(state, report)
        add_word(state, word[operands, FIRST_SITE])
    items = count_groups(operands + 8 * CPU_SIZES, state)
    failed = run_on_pool(
        word[operands, RUN],
        word[operands, POOL],
        word[operands, ENTRY],
        state + WORD_LIST,
        items,
        cost,
    )
    if failed:
        return 0
    if int32[report, status.FAULTED]:
        word[report] = new_bytes(report, 4 * status.PRINT_RECORDS)
        result = call_python(receiver, report, 1, 0) if word[report] else 0
        decref(word[report])
        return result
    incref(word[operands, NONE])
    return word[operands, NONE]


@routine
def on_cuda(operands: int, state: int) -> int:
    """The thread's context is as before afterwards. The general way explains failures."""
    other = stack(1)
    if on_context(word[operands, GET_CONTEXT], other):
        return MISS
    if word[other] == word[operands, CONTEXT]:
        return on_stream(operands, state)
    if on_context(word[operands, SET_CONTEXT], word[operands, CONTEXT]):
        return MISS
    result = on_stream(operands, state)
    on_context(word[operands, SET_CONTEXT], word[other])
    return result


@routine
def on_stream(operands: int, state: int) -> int:
    """That is the thread's if there is a `STREAM_KEY`. A kernel that may report has the word
    `TOUCHED` to count it in.
    """
    groups, places = count_groups(operands + 8 * CUDA_SIZES, state), stack(MAX_WORDS + MAX_MAPS + 2)
    if groups > MAX_GROUPS:
        return MISS
    key = word[operands, STREAM_KEY]
    stream = thread_value(key) if key else word[operands, STREAM]
    for k in range(word[state + WORDS]):
        word[places, k] = state + WORD_LIST + 8 * k
    size, memory, table = word[operands, GROUP_SIZE], word[operands, MEMORY], word[operands, MAPS]
    after = places + 8 * word[state + WORDS]
    if table and describe(table, state + WORD_LIST, stack(SPACE), after):
        return MISS
    thread = release_gil()
    failed = launch_on_gpu(
        word[operands, LAUNCH],
        word[operands, FUNCTION],
        groups,
        1,
        1,
        size,
        1,
        1,
        memory,
        stream,
        places,
        0,
    )
    retake_gil(thread)
    if failed:
        return MISS
    if word[operands, TOUCHED]:
        word[word[operands, TOUCHED]] += 1
    incref(word[operands, NONE])
    return word[operands, NONE]
