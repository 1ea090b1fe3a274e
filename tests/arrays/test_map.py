"""`wz.map`: any scalar function, over broadcast arrays."""

import dataclasses

import numpy as np
import pytest
from harness import is_metal
from harness.arrays import assert_same, on

import wootz as wz


def test_an_array_passed_whole_is_indexed_with_checks_and_nothing_hangs(device):
    x = wz.asarray([42], device=device)
    assert_same(wz.map(lambda a, i: a[i], wz.Ref(x), 0), np.int64(42))
    with pytest.raises(IndexError, match=r"index 1 is out of bounds(.|\n)*a\[i\]"):
        wz.map(lambda a, i: a[i], wz.Ref(x), 1).item()
    assert (x + 1).tolist() == [43]


def test_a_raise_in_a_helper_reaches_the_host(device):
    def checked(v):
        if v < 0:
            raise ValueError(f"{v} is negative")
        return v

    with pytest.raises(ValueError, match="-2 is negative"):
        wz.map(lambda v: checked(v) + 1, wz.asarray([1, -2], device=device)).numpy()


@dataclasses.dataclass
class Pair:
    low: object
    high: object


def test_results_keep_their_structure_and_values_are_passed_whole(device):
    def spread(x, y, scale):
        return Pair(min(x, y), x > y), wz.vec(x * scale.low, y * scale.high)

    x, y = np.float32([[1], [5]]), np.float32([2, 3, 7])
    pair, vectors = wz.map(spread, on(device, x), y, Pair(2, 0.5))
    assert_same([pair.low, pair.high], [np.minimum(x, y), x > y])
    assert_same(vectors, np.stack(np.broadcast_arrays(x * 2, y * 0.5), -1))


def test_weak_floats_are_as_wide_as_the_devices_arrays(device):
    thirds = np.array([1 / 3, 2 / 3], "f" if is_metal(device) else "d")
    assert_same(wz.map(lambda n: int(n) / 3, wz.asarray([1, 2], device=device)), thirds)


def test_out_is_right_where_the_function_reads_it_whole(device):
    x = wz.arange(100, device=device)
    assert wz.map(lambda a, k: a[99 - k], wz.Ref(x), x, out=x) is x
    assert x.tolist() == list(range(99, -1, -1))


def test_numpys_arrays_serve_as_operands_and_as_out(device):
    out = np.zeros(2, np.float32)
    assert wz.map(lambda x, y: x - y, on(device, np.float32([5, 7])), out + 1, out=out) is out
    assert out.tolist() == [4, 6]


def test_what_the_function_captures_is_read_at_each_call():
    x = wz.ones(2, wz.int32, device="cpu")
    for k in (1, 2.5, 2.5, 1):
        assert_same(wz.map(lambda v: v * k, x), np.int32([1, 1]) * k)  # noqa: B023


def test_a_result_that_no_array_can_hold_is_refused():
    with pytest.raises(wz.CompileError, match="returns a string, which an array cannot hold"):
        wz.map(lambda v: "text", wz.ones(1, device="cpu"))
    with pytest.raises(TypeError, match="`out` must be a tuple of 2"):
        wz.map(lambda v: (v, v), np.ones(1), out=wz.ones(1, device="cpu"))


def test_a_function_that_does_not_fit_its_call_is_shown(device):
    x = wz.ones(3, wz.int32, device=device)
    with pytest.raises(wz.CompileError, match=r"test_map.py:\d+:\d+: error: .* is not given `b`"):
        wz.map(lambda a, b: a + b, x)
    for mistaken in (wz.max, wz.concat):
        with pytest.raises(TypeError, match="only a 0-d integer array"):
            mistaken(x[None], x)
