"""A float that becomes an index is usually small, and must be right when it is not."""

import math

import numpy as np
import pytest
from harness import assert_like_cpython

import wootz as wz

TABLE = np.arange(100, 197, dtype=np.int32)


@pytest.mark.parametrize("whole", [int, math.floor, round])
def test_floats_of_every_magnitude_side_by_side(device, whole):
    magnitudes = np.float32([0.5, 7.5, 2**30 - 64, 2**30, 2**31, 2**40, 2**62])
    x = np.concatenate([np.linspace(-50, 50, 70, dtype=np.float32), magnitudes, -magnitudes])

    def look_up(x, y):
        return TABLE[whole(x) % 97] * TABLE[(whole(y) + 1) % 5]

    assert_like_cpython(device, look_up, x, x[::-1].copy(), dtype=np.int32)


@pytest.mark.parametrize(
    ("bad", "error"), [(2.0**40, IndexError), (97, IndexError), (math.nan, ValueError)]
)
def test_one_that_is_no_index_faults(device, bad, error):
    @wz.kernel
    def look_up(x, table):
        i = wz.index()
        x[i] = table[int(x[i])]

    x = np.full(64, 3, np.float32)
    x[21] = bad
    with pytest.raises((error, OverflowError) if bad != bad else error, match="in thread 21"):
        look_up(x, TABLE, grid=64, device=device)
