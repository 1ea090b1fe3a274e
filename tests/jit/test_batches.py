"""Parallel loops and their reductions give what the serial loop gives."""

import numpy as np
import pytest
from harness.jit import assert_like_python, whole

import wootz as wz

SIZES = (0, 1, 37, 200_003)


@pytest.mark.parametrize(
    "options",
    [{}, {"minbatch": 1}, {"minbatch": 7, "stride": True}, {"per": "thread", "stride": True}],
    ids=str,
)
def test_every_iteration_runs_once(options):
    def count(hits, start, stop, step):
        total = 0
        for i in wz.batch(start, stop, step, **options):
            hits[i] += 1
            total += i
        return total

    bounds = [(0, 0, 1), (5, 2, 1), (3, 50_000, 1), (49_999, -1, -1), (4000, 3, -7), (-9, 9, 2)]
    assert_like_python(count, *[(np.zeros(50_000, "i"), *each) for each in bounds])


def test_a_shape_gives_index_tuples():
    def number(x, m):
        count = 0
        for i, j, k in wz.batch(x.shape, minbatch=m):
            x[i, j, k] += i * 10_000 + j * 100 + k
            count += 1
        for place in wz.batch(x.shape[:2]):
            x[place][:1] *= 2
        for (i,) in wz.batch((len(x),)):
            count += i
        for _ in wz.batch(()):
            count += 1
        return count

    shapes = [(3, 4, 5), (1, 1, 70), (70, 2, 1), (4, 0, 4)]
    assert_like_python(number, *[(whole(*shape), 2) for shape in shapes])


def test_batches_nest_and_may_be_ragged():
    def triangle(x):
        total = 0.0
        for i in wz.batch(len(x), minbatch=1):
            row = 0.0
            for j in wz.batch(i):
                row += x[i, j]
                total += 1
            x[i, i] = row
        return total

    assert_like_python(triangle, (whole(60, 60),))


def test_continue_inner_break_and_else():
    def control(x):
        total = 0
        for i in wz.batch(len(x), minbatch=4):
            if x[i] < 0:
                continue
            for k in range(9):
                if k > x[i]:
                    break
                total += k
            while x[i] > 2:
                x[i] -= 2
                total += 1
        else:
            total = -total
        return total

    assert_like_python(control, (whole(1001, dtype="l"),), (whole(0, dtype="l"),))


def test_a_variable_may_be_reused_by_each_iteration():
    def reuse(x):
        t = i = 0.5
        for i in wz.batch(len(x)):
            t = x[i] * 2
            window = wz.local_array(4, wz.float64)
            window[i % 4] = t
            x[i] = window[1] + t
        for i in wz.batch(len(x)):
            t = x[i]
            x[i] = t + 1

    x = whole(50)
    wz.jit(reuse)(x)
    assert x.tolist() == [v * (4 if i % 4 == 1 else 2) + 1 for i, v in enumerate(whole(50))]


@pytest.mark.parametrize("dtype", "bBhiIlL")
def test_integer_reductions(dtype):
    def fold(x, start):
        a = b = c = d = e = low = high = start
        for i in wz.batch(len(x), minbatch=9):
            v = x[i]
            a += v
            b = (v | 1) * b
            c &= v | 6
            d |= v & 12
            e ^= v
            low, high = min(low, v), max(v, high)
        return a, b, c, d, e, low, high

    start = np.dtype(dtype).type(3)
    assert_like_python(fold, *[(whole(n, dtype="l").astype(dtype), start) for n in (0, 1, 1037)])


@pytest.mark.parametrize("dtype", "efd")
def test_float_reductions(dtype):
    def fold(x, start):
        a = b = c = low = high = top = peak = start
        for i in wz.batch(len(x), minbatch=9):
            v = x[i]
            a += v
            b *= -1 if v < 0 else 1
            c -= v
            low, high = min(low, v), max(v, high)
            top = wz.maximum(top, v)
            if v > peak:
                peak = v
        return a, b, c, low, high, top, peak

    start = np.dtype(dtype).type(3)
    assert_like_python(fold, *[(whole(n, dtype=dtype), start) for n in (0, 1, 137)])


def test_pythons_max_passes_over_nan_and_numpys_keeps_it():
    def extremes(x):
        skipping = keeping = x[0]
        for i in wz.batch(len(x), minbatch=5):
            skipping, keeping = max(skipping, x[i]), np.maximum(keeping, x[i])
        return skipping, keeping

    assert_like_python(extremes, (np.where(np.arange(99) % 4 == 1, np.nan, whole(99)),))


def test_boolean_reductions():
    def flags(x):
        some, every, odd, count = False, True, False, 0
        for i in wz.batch(len(x), minbatch=3):
            some |= x[i] > 8
            every &= x[i] > -9
            odd ^= x[i] > 0
            count += x[i] > 0
        return bool(some), bool(every), bool(odd), int(count)

    assert_like_python(flags, *[(whole(n),) for n in SIZES])


@pytest.mark.parametrize("dtype", "FD")
def test_complex_reductions(dtype):
    def fold(z, start):
        total = product = some = start
        for i in wz.batch(len(z), minbatch=3):
            total += z[i]
            product *= z[i]
            if i % 3:
                for _ in range(i % 4):
                    some = z[i] * some
        return total, product, some

    units = (1j ** whole(203, dtype="l")).round().astype(dtype)
    assert_like_python(fold, (units, np.dtype(dtype).type(2 + 1j)))


def test_vectors_and_fields_are_reduced():
    def moments(points):
        centre, spread = wz.vec(0.0, 0.0, 0.0), wz.mat((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
        counts = [0, 0]
        for i in wz.batch(len(points), minbatch=8):
            p = wz.load(points[i], 3)
            centre += p
            spread += wz.mat(p, p * p)
            counts[0] += 1
            counts[1] += int(p.x > 0)
        return centre, spread, counts

    assert_like_python(moments, (whole(500, 3),))


def test_a_generator_over_a_batch_is_a_reduction():
    assert_like_python(lambda x: sum(x[i] * 2 for i in wz.batch(len(x))), (whole(999),))


def test_each_iteration_may_have_a_random_stream():
    def draw(x):
        for i in wz.batch(len(x)):
            rng = wz.random.stream(1, i)
            x[i] = rng.integers(0, 100) - rng.integers(0, 100)

    assert_like_python(draw, (whole(50),))


def test_atomics_are_atomic():
    @wz.jit
    def histogram(x, bins):
        for i in wz.batch(len(x)):
            wz.atomic.add(bins, x[i] + 9, 1)

    x, bins = whole(200_000, dtype="l"), np.zeros(19, np.int32)
    histogram(x, bins)
    histogram(x, bins)
    assert bins.tolist() == (2 * np.bincount(x + 9)).tolist()


def test_a_fault_names_its_line_and_iteration():
    @wz.jit
    def invert(x):
        for i, j in wz.batch(x.shape, minbatch=1):
            for k in wz.batch(2):
                x[i, j] = 1000 // (x[i, j] + k)

    for _ in range(2):
        x = np.full((40, 50), 5)
        x[31, 7] = 0
        with pytest.raises(ZeroDivisionError) as caught:
            invert(x)
        line = invert.__wrapped__.__code__.co_firstlineno + 4
        assert f"py:{line}:27: note: in iteration (31, 7, 0) of `invert`" in str(caught.value)


def test_nothing_runs_after_a_fault():
    @wz.jit
    def stop(x, out):
        for i in wz.batch(len(x), minbatch=1):
            assert x[i] == 0
        out[:] = 1

    for _ in range(2):
        out = np.zeros(9)
        with pytest.raises(AssertionError, match="iteration 900"):
            stop(np.arange(1000) == 900, out)
        assert not out.any()


@pytest.mark.parametrize(
    ("step", "least", "cause"), [(0, 1, "must not be zero"), (1, 0, "minbatch must be positive")]
)
def test_bad_options_raise(step, least, cause):
    walk = wz.jit(lambda step, least: sum(i for i in wz.batch(0, 9, step, minbatch=least)))
    for _ in range(2):
        with pytest.raises(ValueError, match=cause):
            walk(step, least)
