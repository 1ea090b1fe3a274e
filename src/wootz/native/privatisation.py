"""The record in which a worker's code and the runtime agree how it updates shared arrays.

These are positions in an array of 64-bit words.
"""

from __future__ import annotations

NEXT = 0
"""The next record among those that hold a claim."""
MODE = 1
BEGIN, END, COUNT = 2, 3, 4
"""The worker's items, which the runtime may change, and how many the job has."""
WORK, UPDATES = 5, 6
"""Guesses at the operations in the whole job, and at how many of them update the arrays."""
IS_EXPLICIT = 7
"""Whether the author asked for atomics, and so may mean them for other jobs too."""
ARRAYS = 8
"""How many arrays follow. With none, the arrays cannot be copied."""
FIRST_ARRAY = 9

LOW, HIGH, NEUTRAL, COPY, ARRAY_WORDS = range(5)
"""An array's addresses from and to, the word that fills a new copy, and that copy."""
PADDING = 256
"""A copy has so many neutral bytes after its end."""

ATOMIC, DIRECT, MERGE, MERGE_ATOMICALLY = range(4)
"""The modes. A worker updates the arrays themselves, atomically or because it has them to itself;
or it updates copies, and then merges them in one of those two ways.
"""
