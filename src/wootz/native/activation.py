"""The record that one call of a host function shares with its loops and with the runtime.

These are positions in an array of 64-bit words.
"""

from __future__ import annotations

POOL = 0
THREADS, CORES = 1, 2
"""How many threads may share a loop: with `per="thread"`, and with `per="core"`."""
FIRST_SITE = 3
KEPT = 4
"""The scope that receives the arrays which the function returns."""
PYTHON_THREAD = 5
"""CPython's thread state while the GIL is released, and until then zero."""
TEAM = 6
"""How many threads may share the chunks of the loop that is starting."""
RESULTS = 8
MAX_RESULTS = 248
STATUS = RESULTS + MAX_RESULTS
"""Where the status buffer starts."""

MAX_THREADS = 1024
BLOCK_HEADER = 64
"""The bytes before an allocated array: the next block in its scope, and whether to keep it."""
