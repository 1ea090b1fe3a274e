"""Chooses how each worker updates the arrays that all of them do, in word code.

An atomic takes twenty times as long as an addition, and far longer if workers contend for it. So a
worker rather has the arrays to itself, or updates copies and merges them. A copy costs time in
proportion to its size, so the larger the arrays, the fewer the blocks that a job is cut into.

Whoever updates an array *claims* its addresses first: alone, or in common with others who use
atomics. That also keeps apart the jobs of different Python threads.
"""

from __future__ import annotations

from wootz.native import privatisation as record
from wootz.native.cpython import release_gil, restore_gil, retake_gil, take_gil
from wootz.native.privatisation import ATOMIC, DIRECT, MERGE, MERGE_ATOMICALLY
from wootz.native.words import Foreign, address_of, compare_and_swap, routine, shared, word
from wootz.runtime.cpu import workers
from wootz.runtime.cpu.workers import get_own, give_way, thread_limit

# Costs, in the operations that a job's work is counted in.
ATOMIC_COST = 40
BYTE_COST = 1
"""To fill and to merge a byte of a copy."""
FRESH_BYTE_COST, LARGEST_REUSED = 4, 1 << 25
"""The system maps a larger block anew each time."""
NEGLIGIBLE = 32
"""A cost that is less than the work by this factor."""
PATIENCE = 2000
"""The attempts at a claim after which a caller lets go of the GIL."""

allocate = Foreign("malloc", "w", "w")
free = Foreign("free", "v", "w")
the_pool = Foreign("wootz_pool", "w", "")


@routine
def wootz_begin_updates(own: int) -> int:
    """Gives the mode. All the workers of a job must come to the same blocks, each on its own."""
    count, work = word[own, record.COUNT], word[own, record.WORK]
    is_alone = word[own, record.END] - word[own, record.BEGIN] == count
    team = 1 if is_alone else min(thread_limit(address_of(the_pool)), count)
    size = 0
    for k in range(word[own, record.ARRAYS]):
        size += word[array_at(own, k), record.HIGH] - word[array_at(own, k), record.LOW]
    calls = (team * workers.CLAIMS_PER_SHARE if team > 1 else 1) + work // workers.LONGEST_CALL
    is_wanted = team > 1 or word[own, record.IS_EXPLICIT]
    if is_wanted and size and size // 4 * ATOMIC_COST < work // (calls * NEGLIGIBLE):
        return begin_as(own, MERGE_ATOMICALLY)

    copy = size * (FRESH_BYTE_COST if size > LARGEST_REUSED else BYTE_COST)
    blocks = 1
    while size and blocks < team and copy < work // (blocks * (blocks + 1)):
        blocks += 1
    atomically = (work + ATOMIC_COST * word[own, record.UPDATES]) // team
    is_brief = word[own, record.IS_EXPLICIT] and work < workers.WORTH_SHARING
    if is_brief or atomically < work // blocks + copy * (blocks - 1):
        return begin_as(own, ATOMIC)
    word[own, record.BEGIN] = start_of_block(word[own, record.BEGIN], count, blocks)
    word[own, record.END] = start_of_block(word[own, record.END], count, blocks)
    if word[own, record.BEGIN] == word[own, record.END]:
        word[own, record.ARRAYS] = 0
    return begin_as(own, MERGE if word[own, record.BEGIN] and size else DIRECT)


@routine
def start_of_block(item: int, count: int, blocks: int) -> int:
    """The first at or after `item`. A block is run by the worker that is given its first item."""
    return count * ((item * blocks + count - 1) // count) // blocks


@routine
def array_at(own: int, number: int) -> int:
    return own + 8 * (record.FIRST_ARRAY + number * record.ARRAY_WORDS)


@routine
def begin_as(own: int, mode: int) -> int:
    """With no room for copies, a worker waits until it can have the arrays."""
    for k in range(word[own, record.ARRAYS]):
        array = array_at(own, k)
        word[array, record.COPY] = 0
        if mode >= MERGE:
            words = (word[array, record.HIGH] - word[array, record.LOW] + record.PADDING) // 8
            copy, neutral = allocate(8 * words), word[array, record.NEUTRAL]
            word[array, record.COPY] = copy
            for n in range(words if copy else 0):
                word[copy, n] = neutral
            mode = mode if copy else DIRECT
    word[own, record.MODE] = mode
    return mode


@routine
def wootz_copy_of(own: int, number: int) -> int:
    """Where the array's lowest element lies for this worker."""
    is_copied = word[own, record.MODE] >= MERGE and word[own, record.ARRAYS]
    return word[array_at(own, number), record.COPY if is_copied else record.LOW]


@routine
def wootz_claim(own: int, attempt: int) -> int:
    """Gives 1 if the claim is made, and else 0 after a pause."""
    if not word[own, record.ARRAYS]:
        return 1
    pool = address_of(the_pool)
    lock(pool)
    other = word[pool + workers.CLAIMS]
    while other and not conflict(own, other):
        other = word[other, record.NEXT]
    if not other:
        word[own, record.NEXT], word[pool + workers.CLAIMS] = word[pool + workers.CLAIMS], own
    shared[pool + workers.CLAIMS_LOCK] = 0
    if not other:
        return 1
    if attempt > PATIENCE and not get_own(word[pool + workers.WORKER_KEY]):
        state = take_gil()  # This thread may have it, and the other need it at a safepoint.
        thread = release_gil()
        give_way()
        retake_gil(thread)
        restore_gil(state)
    give_way()
    return 0


@routine
def lock(pool: int) -> None:
    while not compare_and_swap(pool + workers.CLAIMS_LOCK, 0, 1):
        give_way()


@routine
def conflict(own: int, other: int) -> int:
    if is_atomic(own) and is_atomic(other):
        return 0
    for j in range(word[own, record.ARRAYS]):
        for k in range(word[other, record.ARRAYS]):
            a, b = array_at(own, j), array_at(other, k)
            low = max(word[a, record.LOW], word[b, record.LOW])
            if low < min(word[a, record.HIGH], word[b, record.HIGH]):
                return 1
    return 0


@routine
def is_atomic(own: int) -> int:
    return word[own, record.MODE] == ATOMIC or word[own, record.MODE] == MERGE_ATOMICALLY


@routine
def wootz_end_updates(own: int) -> None:
    """Give up the claim, if it was made, and the copies."""
    if word[own, record.ARRAYS]:
        pool = address_of(the_pool)
        lock(pool)
        link = pool + workers.CLAIMS
        while word[link] and word[link] != own:
            link = word[link] + 8 * record.NEXT
        if word[link]:
            word[link] = word[own, record.NEXT]
        shared[pool + workers.CLAIMS_LOCK] = 0
    for k in range(word[own, record.ARRAYS]):
        free(word[array_at(own, k), record.COPY])
