"""Code that was chosen for one launch, or for one loop, must stay right for the next."""

import numpy as np
import pytest

import wootz as wz


def test_the_direction_of_a_loop_is_not_remembered_from_an_earlier_launch(device):
    @wz.kernel
    def walk(x, out, stop, step):
        for k in range(5, stop, step):
            out[0] += x[k]

    x = np.arange(10, dtype=np.int32)
    for bounds in ((10, 3), (-4, -1), (10, 3)):
        out = np.zeros(1, np.int32)
        walk(x, out, *bounds, grid=1, device=device)
        assert out[0] == sum(x[k] for k in range(5, *bounds))
    with pytest.raises(IndexError, match="index -11 "):
        walk(x, out, -20, -1, grid=1, device=device)


def row_sums(starts, stops, data, out):
    i = wz.index()
    for k in range(starts[i], stops[i]):
        out[i] += data[k]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_rows_that_are_empty_or_count_from_the_end_mix_with_plain_ones(device, dtype):
    rng = np.random.default_rng(0)
    starts, stops = rng.integers(-20, 21, (2, 100)).astype(dtype)
    starts[0], stops[1] = np.iinfo(dtype).max, np.iinfo(dtype).min
    data, out = rng.integers(0, 100, 20).astype(np.int32), np.zeros(100, np.int32)
    wz.kernel(row_sums)(starts, stops, data, out, grid=100, device=device)
    rows = zip(starts.tolist(), stops.tolist(), strict=True)
    assert out.tolist() == [sum(data[k] for k in range(*row)) for row in rows]


def test_a_row_that_runs_off_the_end_faults_there_and_no_earlier(device):
    starts, stops = np.array([0, 2], np.int32), np.array([2, 9], np.int32)
    data, out = np.array([1, 2, 4, 8], np.int32), np.zeros(2, np.int32)
    with pytest.raises(IndexError, match="index 4 "):
        wz.kernel(row_sums)(starts, stops, data, out, grid=2, device=device)
    assert out.tolist() == [3, 12]


def test_a_periodic_index_may_stray_by_any_number_of_periods(device):
    @wz.kernel
    def roll(x, out, by, period):
        i = wz.index()
        out[i] = x[(i + by) % period]

    x = np.arange(70, dtype=np.int32)
    for period in (70, -70):
        for by in (1, -1, 70, -70, 71, -71, 500):
            out = np.zeros_like(x)
            roll(x, out, by, period, grid=70, device=device)
            np.testing.assert_array_equal(out, x[(x + by) % period])
    with pytest.raises(ZeroDivisionError):
        roll(x, out, 1, 0, grid=70, device=device)


@pytest.mark.parametrize("size", [1, 2, 31, 64, 200])
def test_clamped_and_wrapped_neighbours_are_right_at_the_edges(device, size):
    @wz.kernel
    def neighbours(x, out):
        i, n = wz.index(), len(x)
        out[0, i], out[1, i] = x[max(i - 1, 0)], x[min(i + 1, n - 1)]
        if i % 3:
            out[2, i] = x[i - 1 - n // 2]
        out[3, (i + 1) % n] = x[i]

    x, out = np.arange(1, size + 1, dtype=np.int32), np.zeros((4, size), np.int32)
    neighbours(x, out, grid=size, device=device)
    padded, shifted = np.pad(x, 1, "edge"), np.roll(x, 1 + size // 2) * (np.arange(size) % 3 > 0)
    np.testing.assert_array_equal(out, [padded[:-2], padded[2:], shifted, np.roll(x, 1)])


def test_a_stride_argument_may_turn_negative(device):
    @wz.kernel
    def fill(out, stride):
        i = wz.index()
        while i < len(out):
            out[i] = 1
            i += stride

    out = np.zeros(10, np.int32)
    fill(out, 4, grid=1, device=device)
    assert np.flatnonzero(out).tolist() == [0, 4, 8]
    with pytest.raises(IndexError, match="index -12 "):
        fill(out, -3, grid=1, device=device)
    assert np.flatnonzero(out).tolist() == [0, 1, 4, 7, 8]


def test_a_product_that_was_small_in_one_launch_may_be_large_in_the_next(device):
    @wz.kernel
    def quotients(out, scale):
        i = wz.index()
        out[i] = i * scale // 7

    for scale in (3, 2**29, -(2**29)):
        out = np.zeros(40, np.int64)
        quotients(out, scale, grid=40, device=device)
        np.testing.assert_array_equal(out, np.arange(40) * scale // 7)
