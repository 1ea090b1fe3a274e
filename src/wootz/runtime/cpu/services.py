"""What a compiled host function calls on, in word code: memory, the pool, and the GIL."""

from __future__ import annotations

import mmap

from wootz.native import activation, status
from wootz.native.activation import BLOCK_HEADER
from wootz.native.cpython import error_occurred, release_gil, retake_gil
from wootz.native.words import Foreign, address_of, int32, routine, stack, word
from wootz.runtime.cpu import workers
from wootz.runtime.cpu.workers import call_entry, raise_failure, run, set_thread_limit, thread_limit

SEPARATELY = 1 << 30
"""A cost that makes the pool hand out its items one at a time."""
HUGE_PAGE = 1 << 21
USE_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)

advise = Foreign("madvise", "i", "wwi")
allocate = Foreign("aligned_alloc", "w", "ww")
allocate_zeros = Foreign("calloc", "w", "ww")
free = Foreign("free", "v", "w")


@routine
def invoke(pool: int, entry: int, words: int, count: int, record: int) -> int:
    """Call a host function whose own `count` parameters are in `words`, which has room for three
    more. The caller has set the activation's FIRST_SITE.

    Gives 1 if it has set a Python exception.
    """
    threads = thread_limit(pool)
    word[record, activation.POOL], word[record, activation.THREADS] = pool, threads
    word[record, activation.CORES] = min(threads, word[pool + workers.CORES])
    word[record, activation.KEPT] = word[record, activation.PYTHON_THREAD] = 0
    word[record, activation.STATUS] = word[record, activation.STATUS + 1] = 0
    word[words, count], word[words, count + 1] = record, record + 8 * activation.STATUS
    word[words, count + 2] = word[record, activation.FIRST_SITE]
    failed = call_entry(entry, words, 0, 0)
    if word[record, activation.PYTHON_THREAD]:
        retake_gil(word[record, activation.PYTHON_THREAD])
    if failed:
        raise_failure()
    failed = error_occurred() != 0
    if failed or int32[record + 8 * activation.STATUS, status.FAULTED]:
        wootz_collect(record + 8 * activation.KEPT)
    return failed


@routine
def wootz_release_gil(record: int) -> None:
    if not word[record, activation.PYTHON_THREAD]:
        word[record, activation.PYTHON_THREAD] = release_gil()


@routine
def wootz_parallel(record: int, task: int, words: int, shares: int) -> int:
    job = stack(3)
    word[job], word[job, 1], word[job, 2] = task, words, shares
    pool, team = word[record, activation.POOL], word[record, activation.TEAM]
    if shares == 1 or shares <= team:
        return run(pool, address_of(run_shares), job, shares, SEPARATELY)
    before = set_thread_limit(pool, team)
    failed = run(pool, address_of(run_shares), job, shares, SEPARATELY)
    set_thread_limit(pool, before)
    return failed


@routine
def run_shares(job: int, begin: int, end: int) -> int:
    for share in range(begin, end):
        if call_entry(word[job], word[job, 1], share, word[job, 2]):
            return 1
    return 0


# A scope is the head of a list of blocks.


@routine
def wootz_heap(scope: int, size: int) -> int:
    room = (size + 2 * BLOCK_HEADER - 1) & -BLOCK_HEADER
    return adopt(scope, allocate(BLOCK_HEADER, room), size)


@routine
def wootz_zeros(scope: int, size: int) -> int:
    """The system gives a large block its pages only as they are touched."""
    return adopt(scope, allocate_zeros(1, size + BLOCK_HEADER), size)


@routine
def adopt(scope: int, block: int, size: int) -> int:
    """To fault in a large block by small pages would take several times as long as to fill it.

    Its start keeps them, since a pool may use no more.
    """
    if not block:
        return 0
    first = (block + 2 * HUGE_PAGE) & -HUGE_PAGE
    if first + HUGE_PAGE <= block + size:
        advise(first, (block + size - first) & -HUGE_PAGE, USE_HUGE_PAGES)
    word[block], word[block, 1], word[scope] = word[scope], 0, block
    return block + BLOCK_HEADER


@routine
def wootz_keep(scope: int, array: int) -> None:
    """Spare an array from the next collection, if it belongs to this scope."""
    block = word[scope]
    while block:
        word[block, 1] |= block + BLOCK_HEADER == array
        block = word[block]


@routine
def wootz_collect(link: int) -> None:
    while word[link]:
        block = word[link]
        if word[block, 1]:
            word[block, 1], link = 0, block
        else:
            word[link] = word[block]
            free(block)


@routine
def wootz_release(scope: int, heir: int) -> None:
    """End a scope. What it still holds passes to `heir`."""
    while word[scope]:
        block = word[scope]
        word[scope] = word[block]
        word[block], word[heir] = word[heir], block
