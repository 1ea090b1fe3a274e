"""`wz.reduce`, `wz.mapreduce` and `wz.scan` with the user's own functions."""

import functools
import itertools
import operator
from dataclasses import dataclass

import numpy as np
import pytest
from harness.algorithms import assert_same, integers

import wootz as wz
from wootz.array.algorithms import lookback


def compose(f, g):
    """Of the maps `x -> a * x + b` on integers that wrap, `f` and then `g`."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def maps(*shape):
    return 2 * integers(1 << 30, *shape, dtype=np.uint32) + 1, integers(
        1 << 30, *shape, dtype=np.uint32, seed=1
    )


def running(a, b, axis):
    """The scan of `compose`, one step after another."""
    with np.errstate(over="ignore"):
        steps = zip(np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0), strict=True)
        columns = zip(*itertools.accumulate(steps, compose), strict=True)
        return tuple(np.stack(column, axis) for column in columns)


def on(device, *arrays):
    return tuple(wz.asarray(x, device=device) for x in arrays)


@pytest.mark.parametrize(("shape", "axis"), [((17_001,), 0), ((20, 33), 0)])
def test_operands_keep_their_order(device, shape, axis):
    a, b = maps(*shape)
    expected = running(a, b, axis)
    assert_same(wz.scan(compose, on(device, a, b), axis), expected, device)
    last = tuple(np.take(part, -1, axis) for part in expected)
    assert_same(wz.reduce(compose, on(device, a, b), axis), last, device)


def test_several_axes_are_reduced_in_row_major_order(device):
    a, b = maps(5, 2, 7)
    rows = (np.moveaxis(part, 1, 0).reshape(2, 35) for part in (a, b))
    expected = tuple(part[:, -1].reshape(1, 2, 1) for part in running(*rows, 1))
    assert_same(wz.reduce(compose, on(device, a, b), (2, 0), keepdims=True), expected, device)


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    count: int


def join(a, b):
    assert a.last + 1 == b.first, "only neighbours may meet"
    return Span(a.first, b.last, a.count + b.count)


def test_a_dataclass_accumulates_and_the_initial_value_counts_once(device):
    def spans(x):
        return wz.mapreduce(lambda i: Span(i, i, 1), join, x, initial=Span(-9, -1, 100))

    for size in (0, 9001):
        found = spans(wz.arange(size, dtype=wz.int32, device=device))
        assert isinstance(found, Span)
        assert (int(found.first), int(found.last), int(found.count)) == (-9, size - 1, 100 + size)
    with pytest.raises(AssertionError, match="only neighbours"):
        spans(wz.arange(1, 9002, dtype=wz.int32, device=device)).count.item()


def test_arguments_broadcast_and_a_ref_is_checked(device):
    def gathered(picks):
        weigh = lambda table, i, weight, bias: table[i] * weight + bias  # noqa: E731
        return wz.mapreduce(weigh, operator.add, wz.Ref(table), picks, weights, 2, axis=1)

    host = integers(9, 6), integers(6, 5), integers(9, 4, 1)
    table, picks, weights = on(device, *host)
    expected = (host[0][host[1]] * host[2] + 2).sum(1, dtype=np.int32)
    assert_same(gathered(picks), expected, device)
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        gathered(*on(device, np.full(5, 6, np.int32))).numpy()


def test_matrices_accumulate(device):
    entries = integers(3, 11)
    found = wz.mapreduce(lambda v: wz.mat((v, 1), (1, 0)), operator.matmul, *on(device, entries))
    matrices = (np.array([[v, 1], [1, 0]], np.int32) for v in entries)
    assert_same(found, functools.reduce(operator.matmul, matrices), device)


def test_the_running_maximum_keeps_a_nan(device):
    (x,) = on(device, np.array([2, np.nan, 7], np.float32))
    assert np.isnan(x.max().item())
    assert_same(wz.scan(wz.maximum, x), np.array([2, np.nan, np.nan], np.float32), device)


def test_a_function_is_read_as_it_stands_at_each_call(device):
    def scaled(v):
        return v * scale

    (x,) = on(device, np.array([1, 2], np.int32))
    for scale in (2, 0.25):
        assert wz.mapreduce(scaled, operator.add, x).item() == 3 * scale


def test_mistakes_are_named(device):
    x = wz.zeros((2, 0), wz.int32, device=device)
    with pytest.raises(ValueError, match=r"no elements needs `initial`; the shape is \(2, 0\)"):
        wz.reduce(operator.add, x, axis=1)
    with pytest.raises(np.exceptions.AxisError):
        wz.scan(operator.add, x, axis=2)
    with pytest.raises(ValueError, match="repeated axis"):
        wz.reduce(operator.add, x, axis=(0, 0))
    with pytest.raises(OverflowError, match="out of bounds for int32"):
        wz.reduce(operator.add, x, initial=1 << 40).item()
    with pytest.raises(TypeError, match="a function is needed"):
        wz.reduce(x, operator.add)
    with pytest.raises(wz.CompileError, match=r"`op` must give what it takes"):
        wz.reduce(lambda a, b: (a, b), x, axis=0)


def test_looking_back_stops_at_the_nearest_whole_prefix():
    @wz.kernel(group_size=32)
    def look(record, tiles, out):
        k, add = wz.group.index(), lambda a, b: (a[0] + b[0],)
        (out[k],) = lookback._look_back(add, record, tiles[k], (wz.int32(0),))

    totals, tiles = integers(1000, 700), np.array([1, 2, 33, 128, 129, 400, 401, 402, 700])
    record = totals.astype(np.uint64) | lookback._TILE << 32
    for k in (0, 400):
        record[k] = int(totals[: k + 1].sum()) | lookback._PREFIX << 32
    out = np.zeros(len(tiles), np.int32)
    look(record[None], tiles, out, groups=len(tiles))
    assert out.tolist() == [totals[:k].sum() for k in tiles]


def test_the_scan_that_waits_for_earlier_groups(monkeypatch):
    """It is meant for CUDA, but one of the CPU's workers also takes the groups in order."""
    monkeypatch.setattr(lookback, "suits", lambda type, device: True)
    monkeypatch.setattr(lookback, "_BYTES_EACH", 32)
    x = integers(1 << 62, 2, 20_007, dtype=np.int64)
    with wz.threads(1):
        assert_same(wz.cumsum(wz.asarray(x, device="cpu"), 1), np.cumsum(x, 1), wz.device("cpu"))
