"""The worker pool, in word code: native threads that never hold the GIL.

The caller works too, and waits only for the workers that have joined it, so a worker that is
asleep or has lost its core delays nothing. Each thread starts on its own share of the items,
which keeps its cache warm from one launch to the next, and then helps with the others'. A second
caller that finds the pool busy does its work alone.

Long work polls. On the main thread that runs Python's signal handlers, as the interpreter does
between two instructions, and if one of them raises, the job fails and its workers leave it.
"""

from __future__ import annotations

import time

from wootz.native import polling
from wootz.native.cpython import (
    error_occurred,
    no_memory,
    release_gil,
    restore_gil,
    retake_gil,
    run_signal_handlers,
    take_gil,
)
from wootz.native.words import (
    Foreign,
    address_of,
    compare_and_swap,
    fetch_add,
    pause,
    routine,
    shared,
    stack,
    word,
)

# The pool's memory, in bytes. What different threads write lies in different cache lines.
LINE = 128
THREADS, CORES, LIMIT_KEY, WORKER_KEY, MAIN_THREAD, NEXT_POLL = range(0, 48, 8)
BUSY, STARTED, SEATS = range(LINE, LINE + 24, 8)
EPOCH = 2 * LINE
GATE = 3 * LINE
"""1 while a job is open, plus 2 for each worker in it."""
ENTRY, WORDS, COUNT, GRAIN, STRIP, SHARES, FAILED = range(GATE + 8, GATE + 64, 8)
SLEEPERS, MUTEX, CONDITION = range(4 * LINE, 7 * LINE, LINE)
CLAIMS_LOCK, CLAIMS = 7 * LINE, 7 * LINE + 8
"""The list of the workers that have claimed arrays, which `privatisation.py` keeps."""
NEXT = 8 * LINE
"""For each share, a line with the next item that nobody has claimed."""

SPIN = 120_000
"""Nanoseconds. A count would not do: a pause takes ten times as long on one CPU as on another."""
PAUSES_PER_LOOK = 64
WORTH_SHARING = 10_000
"""Operations. Fewer take less time than handing them over."""
WORTH_CLAIMING = 2000
CLAIMS_PER_SHARE = 16
LONGEST_CALL = 1 << 25
"""The most operations in one call of a kernel that has no safepoints."""
POLL_PERIOD = 100_000_000
"""Nanoseconds. The handlers need the GIL, which another thread may keep for 5 ms."""
STACK = 8 << 20
"""Bytes. A worker that calls the library may have to compile, and macOS would give it 512 KiB."""

call_entry = Foreign("", "w", "www")
create_thread = Foreign("pthread_create", "i", "wwww")
init_attributes = Foreign("pthread_attr_init", "i", "w")
set_stack_size = Foreign("pthread_attr_setstacksize", "i", "ww")
detach_thread = Foreign("pthread_detach", "i", "w")
init_mutex = Foreign("pthread_mutex_init", "i", "ww")
lock = Foreign("pthread_mutex_lock", "i", "w")
unlock = Foreign("pthread_mutex_unlock", "i", "w")
init_condition = Foreign("pthread_cond_init", "i", "ww")
wait = Foreign("pthread_cond_wait", "i", "ww")
wake_all = Foreign("pthread_cond_broadcast", "i", "w")
give_way = Foreign("sched_yield", "i", "")
this_thread = Foreign("pthread_self", "w", "")
create_key = Foreign("pthread_key_create", "i", "ww")
get_own = Foreign("pthread_getspecific", "w", "w")
set_own = Foreign("pthread_setspecific", "i", "ww")
read_clock = Foreign("clock_gettime", "i", "iw")


@routine
def create(pool: int, threads: int, cores: int, main_thread: int) -> None:
    """Set up zeroed memory. The workers start when they are first needed."""
    word[pool + THREADS], word[pool + CORES], word[pool + MAIN_THREAD] = threads, cores, main_thread
    create_key(pool + LIMIT_KEY, 0)
    create_key(pool + WORKER_KEY, 0)
    forget_workers(pool)


@routine
def after_fork(pool: int) -> None:
    word[pool + MAIN_THREAD] = this_thread()
    forget_workers(pool)


@routine
def forget_workers(pool: int) -> None:
    for offset in range(BUSY, NEXT, 8):
        word[pool + offset] = 0
    init_mutex(pool + MUTEX, 0)
    init_condition(pool + CONDITION, 0)


@routine
def thread_limit(pool: int) -> int:
    own = get_own(word[pool + LIMIT_KEY])
    return min(own, word[pool + THREADS]) if own else word[pool + THREADS]


@routine
def set_thread_limit(pool: int, limit: int) -> int:
    """Set the calling thread's limit, 0 for none, and give the one before."""
    before = get_own(word[pool + LIMIT_KEY])
    set_own(word[pool + LIMIT_KEY], limit)
    return before


@routine
def nanoseconds() -> int:
    clock = stack(2)
    read_clock(time.CLOCK_MONOTONIC, clock)
    return word[clock] * 1_000_000_000 + word[clock, 1]


@routine
def spin_while(address: int, value: int, is_equal: int) -> int:
    """Wait briefly while a word is `value`, or while it is not. Gives 0 if the time ran out."""
    start = 0
    while not start or nanoseconds() - start < SPIN:
        for _ in range(PAUSES_PER_LOOK):
            if (shared[address] == value) != is_equal:
                return 1
            pause()
        start = start if start else nanoseconds()
    return 0


@routine
def poll(pool: int) -> int:
    """Whether the calling thread must give up its work."""
    if this_thread() != word[pool + MAIN_THREAD]:
        return get_own(word[pool + WORKER_KEY]) and shared[pool + FAILED]
    now = nanoseconds()
    if now < word[pool + NEXT_POLL]:
        return 0
    word[pool + NEXT_POLL] = now + POLL_PERIOD
    state = take_gil()
    has_raised = error_occurred() or run_signal_handlers()
    restore_gil(state)
    return has_raised


@routine
def raise_failure() -> int:
    """With the GIL, after a job has failed: unless a handler raised, memory ran out."""
    return 0 if error_occurred() else no_memory()


@routine
def launch(pool: int, entry: int, words: int, count: int, cost: int) -> int:
    """`run`, for a caller that holds the GIL. Gives 1 if it has set a Python exception."""
    if min(count, WORTH_SHARING) * cost < WORTH_SHARING:
        failed = call_entry(entry, words, 0, count)
    else:
        thread = release_gil()
        failed = run(pool, entry, words, count, cost)
        retake_gil(thread)
    if failed:
        raise_failure()
    return failed


@routine
def run(pool: int, entry: int, words: int, count: int, cost: int) -> int:
    """Call `entry(words, begin, end)` over `count` items of about `cost` operations each.

    Gives 1 if it failed: if any call gave 1, or a poll did.
    """
    if min(count, WORTH_SHARING) * cost < WORTH_SHARING:
        return call_entry(entry, words, 0, count)
    is_long = cost < polling.UNBOUNDED and min(count, LONGEST_CALL + 1) * cost > LONGEST_CALL
    strip = LONGEST_CALL // cost if is_long else 0
    shares = min(thread_limit(pool), count)
    if shares < 2 or not compare_and_swap(pool + BUSY, 0, 1):
        return run_items(pool, entry, words, 0, count, strip)
    if not word[pool + STARTED]:
        start_workers(pool)
    word[pool + ENTRY], word[pool + WORDS], word[pool + COUNT] = entry, words, count
    word[pool + SHARES], word[pool + STRIP], word[pool + FAILED] = shares, strip, 0
    word[pool + GRAIN] = max(count // (shares * CLAIMS_PER_SHARE), WORTH_CLAIMING // cost + 1)
    for share in range(shares):
        word[pool + NEXT + share * LINE] = count * share // shares
    fetch_add(pool + GATE, 1)
    fetch_add(pool + EPOCH, 1)
    if shared[pool + SLEEPERS]:
        lock(pool + MUTEX)
        unlock(pool + MUTEX)
        wake_all(pool + CONDITION)
    work(pool, 0)
    fetch_add(pool + GATE, -1)
    spin_while(pool + GATE, 0, False)
    while shared[pool + GATE]:
        if not shared[pool + FAILED] and poll(pool):
            shared[pool + FAILED] = 1
        else:
            give_way()
    failed = word[pool + FAILED]
    shared[pool + BUSY] = 0
    return failed


@routine
def run_items(pool: int, entry: int, words: int, begin: int, end: int, strip: int) -> int:
    """All at once, or else `strip` at a time, with a poll before each call."""
    if not strip:
        return call_entry(entry, words, begin, end)
    for first in range(begin, end, strip):
        if poll(pool) or call_entry(entry, words, first, min(first + strip, end)):
            return 1
    return 0


@routine
def start_workers(pool: int) -> None:
    word[pool + STARTED] = 1
    thread, attributes = stack(1), stack(16)
    init_attributes(attributes)
    set_stack_size(attributes, STACK)
    for _ in range(word[pool + THREADS] - 1):
        if not create_thread(thread, attributes, address_of(worker), pool):
            detach_thread(word[thread])


@routine
def work(pool: int, seat: int) -> None:
    count, shares, grain = word[pool + COUNT], word[pool + SHARES], word[pool + GRAIN]
    entry, words, strip = word[pool + ENTRY], word[pool + WORDS], word[pool + STRIP]
    for turn in range(shares):
        share = (seat + turn) % shares
        cursor, end = pool + NEXT + share * LINE, count * (share + 1) // shares
        while shared[cursor] < end:
            begin = fetch_add(cursor, grain)
            if begin < end and run_items(pool, entry, words, begin, min(begin + grain, end), strip):
                shared[pool + FAILED] = 1
                return


@routine
def worker(pool: int) -> None:
    seat, seen = fetch_add(pool + SEATS, 1) + 1, 0
    set_own(word[pool + WORKER_KEY], 1)
    while True:
        seen = next_epoch(pool, seen)
        gate = shared[pool + GATE]
        while gate & 1 and not compare_and_swap(pool + GATE, gate, gate + 2):
            gate = shared[pool + GATE]
        if gate & 1:
            if seat < word[pool + SHARES]:
                set_own(word[pool + LIMIT_KEY], word[pool + SHARES])  # For the job's code to see.
                work(pool, seat)
            fetch_add(pool + GATE, -2)


@routine
def next_epoch(pool: int, seen: int) -> int:
    """Wait for a new job: briefly by spinning, since launches come in runs, and then asleep."""
    if spin_while(pool + EPOCH, seen, True):
        return shared[pool + EPOCH]
    lock(pool + MUTEX)
    fetch_add(pool + SLEEPERS, 1)
    while shared[pool + EPOCH] == seen:
        wait(pool + CONDITION, pool + MUTEX)
    fetch_add(pool + SLEEPERS, -1)
    unlock(pool + MUTEX)
    return shared[pool + EPOCH]
