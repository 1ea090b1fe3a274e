"""Lets small programs take the ways that are meant for long loops over large arrays."""

import contextlib
from unittest import mock

from wootz.autodiff import cells, storage


@contextlib.contextmanager
def out_of_place_at_once(repeats=1, *, moves=True):
    """Unless it `moves` them, a launch copies the arrays that it overwrites."""
    limits = mock.patch.multiple(storage, _LEAST_BYTES=0, _REPEATS=repeats, _MOST_EXCESS=100)
    with limits, mock.patch.object(cells, "LARGEST_IN_SLAB", 0 if moves else 1 << 20):
        yield
