"""Lets small programs take the ways that are meant for long loops over large arrays."""

from unittest import mock

from wootz.autodiff import storage


def out_of_place_at_once(repeats=1):
    return mock.patch.multiple(storage, LARGEST_IN_SLAB=0, _REPEATS=repeats, _MOST_EXCESS=100)
