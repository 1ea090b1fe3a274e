"""The loop that replays a recording on the CPU, in word code."""

from __future__ import annotations

from wootz.native.cpython import release_gil, retake_gil
from wootz.native.words import Foreign, routine, word
from wootz.runtime.cpu.workers import raise_failure, run

# A row of the table of steps, in words.
ENTRY, WORDS, ITEMS, COST, ROW = range(5)

move_bytes = Foreign("memmove", "w", "www")
set_bytes = Foreign("memset", "w", "wiw")


@routine
def repeat(pool: int, table: int, rows: int, times: int) -> int:
    """For a caller that holds the GIL. It sets a Python exception if a step fails."""
    thread = release_gil()
    failed = run_steps(pool, table, rows, times)
    retake_gil(thread)
    return raise_failure() if failed else 0


@routine
def run_steps(pool: int, table: int, rows: int, times: int) -> int:
    for _ in range(times):
        for row in range(table, table + 8 * ROW * rows, 8 * ROW):
            if run(pool, word[row, ENTRY], word[row, WORDS], word[row, ITEMS], word[row, COST]):
                return 1
    return 0


# These two are entered as kernels are. Their words are the arguments of the device's methods.


@routine
def copy(words: int, begin: int, end: int) -> int:
    move_bytes(word[words], word[words, 1], word[words, 2])
    return 0


@routine
def fill(words: int, begin: int, end: int) -> int:
    set_bytes(word[words], word[words, 1], word[words, 2])
    return 0
