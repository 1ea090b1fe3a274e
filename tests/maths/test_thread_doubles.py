"""A thread's own Python floats are doubles, but where float32 provably gives the same bits."""

import math
import operator as op
import re

import numpy as np
import pytest

import wootz as wz

N = 257
RNG = np.random.default_rng(0)
SINGLES = np.concatenate(
    [np.float32([0, -0.0, 0.1, 0.5, 1, np.inf]), RNG.standard_normal(N - 6, np.float32)]
)
INTEGERS = np.concatenate([[99_980_000, 123_456_789, 2**24 + 1], RNG.integers(1, 2**31, N - 3)])
TABLE = tuple(math.sqrt(k) for k in range(20))


def kernel_of(function, **options):
    def each(out, x, n, a):
        i = wz.index()
        out[i] = function(i, x[i], n, a)

    return wz.kernel(each, **options)


def assert_like_python(device, function, x, n=N, a=0.1, dtype=np.float32):
    out = np.zeros(len(x), dtype)
    kernel_of(function)(out, x, n, a, grid=len(x), device=device)
    with np.errstate(all="ignore"):
        expected = np.array([function(i, v, n, a) for i, v in enumerate(x)]).astype(dtype)
    np.testing.assert_array_equal(out, expected)


def doubles_in(kernel, *arguments, **keywords):
    return re.findall(r"\S*\.f64\S*", kernel.inspect(*arguments, target="ptx", **keywords))


def running_total(i, x, n, a):
    total = 0.0
    for k in range(i):
        total += k / n + a
    return total - i * a


def running_best(i, x, n, a):
    best = a
    for k in range(i % 5):
        if k != 2:
            best = max(best, float(x) * k)
    return best


NEED_DOUBLES = [
    lambda i, x, n, a: int(math.sqrt(x)),
    lambda i, x, n, a: math.floor(x / 2),
    lambda i, x, n, a: int(x * 0.1),
    lambda i, x, n, a: int(np.sqrt(x)),
    lambda i, x, n, a: round(float(x)),
    lambda i, x, n, a: float(x) == x - 1,
    lambda i, x, n, a: int((complex(x, i) * 1j).imag),
    lambda i, x, n, a: int(wz.sum(wz.vec(float(x), a, 1.0))),
    lambda i, x, n, a: int(x * wz.float32(0.5)),
    lambda i, x, n, a: int(running_total(i, x, n, a) * 2**20 + 0.3),
    lambda i, x, n, a: int(x if i % 2 else 0.5),
]


@pytest.mark.parametrize("function", NEED_DOUBLES, ids=range(len(NEED_DOUBLES)))
def test_floats_made_of_integers_are_doubles(device, function):
    for dtype in (np.int32, np.int64):
        assert_like_python(device, function, INTEGERS.astype(dtype), dtype=np.int64)


def test_tiles_of_integers_divide_in_doubles(device):
    @wz.kernel
    def halve(x):
        values = wz.tile.load(x, 0, 4)
        wz.tile.store(x, 0, wz.floor(values / 2) + wz.tile.full(4, 0.5))

    x = np.int32(INTEGERS[:4])
    expected = x // 2
    halve(x, groups=1, device=device)
    assert x.tolist() == expected.tolist()


def test_a_derivative_at_a_python_float_is_a_double(device):
    def slope(i, x, n, a):
        return int(wz.grad(lambda v: v * v / 2)(float(x)))

    x = INTEGERS
    out = np.zeros_like(x)
    kernel_of(slope)(out, x, 0, 0.0, grid=N, device=device)
    assert out.tolist() == x.tolist()


def test_the_python_device_agrees():
    for function in NEED_DOUBLES[:3]:
        assert_like_python("python", function, INTEGERS[:4], dtype=np.int64)


SAME_IN_SINGLE = [
    lambda i, x, n, a: a * x,
    lambda i, x, n, a: x * (a * a / 2),
    lambda i, x, n, a: x * math.exp(-a / n),
    lambda i, x, n, a: i / n,
    lambda i, x, n, a: (i + 0.5) / n,
    lambda i, x, n, a: (2 * i - 1) / (n + 1),
    lambda i, x, n, a: -abs(i / 3),
    lambda i, x, n, a: i * 0.25 - 7,
    lambda i, x, n, a: math.sqrt(i),
    lambda i, x, n, a: math.sqrt(abs(x)),
    lambda i, x, n, a: float(x),
    lambda i, x, n, a: float(x) * float(x),
    lambda i, x, n, a: float(x) + i,
    lambda i, x, n, a: x * (i % 7 / 7),
    lambda i, x, n, a: wz.uint8(i % 256) / 255,
    lambda i, x, n, a: 0.1 if x > 0 else 0.7,
    lambda i, x, n, a: x * (a if i % 2 else 1 / n),
    lambda i, x, n, a: TABLE[i % 20],
    lambda i, x, n, a: max(float(x), 0.5),
    lambda i, x, n, a: float(x) < 0.1,
    lambda i, x, n, a: i < n * a,
    lambda i, x, n, a: math.isnan(x),
    lambda i, x, n, a: complex(x, i).imag,
    lambda i, x, n, a: wz.random.stream(n, i).uniform(),
    lambda i, x, n, a: wz.random.stream(n, i).uniform() < a,
    lambda i, x, n, a: 2 * wz.random.stream(n, i).uniform() - 1,
    lambda i, x, n, a: wz.random.stream(n, i).normal(),
]


@pytest.mark.parametrize("function", SAME_IN_SINGLE, ids=range(len(SAME_IN_SINGLE)))
def test_float32_serves_where_its_bits_are_the_same(function):
    assert_like_python("cpu", function, SINGLES)
    assert not doubles_in(kernel_of(function), SINGLES.copy(), SINGLES, N, 0.1, grid=N)


NOT_THE_SAME = [
    lambda i, x, n, a: i * a,
    lambda i, x, n, a: i * 0.1,
    lambda i, x, n, a: i / n / 3,
    lambda i, x, n, a: i / n - 0.5,
    lambda i, x, n, a: float(x) * float(x) * 3,
    lambda i, x, n, a: (i + 2**24) / 3,
    lambda i, x, n, a: (i + 2.0**23 + 0.5) / 3,
    lambda i, x, n, a: (2.0**24 - i * 0.5) / 3,
    lambda i, x, n, a: (i * 2.0**16 + 0.5) / 3,
    lambda i, x, n, a: float(i * 31) * float(i * 33) / 3,
    lambda i, x, n, a: wz.float16(1 + 2.0**-11 + i * 2.0**-40),
    lambda i, x, n, a: i / n < 1 / n,
    lambda i, x, n, a: math.floor((2**24 - 1 + 0 * i) / (i + 2)),
    running_best,
]


@pytest.mark.parametrize("function", NOT_THE_SAME, ids=range(len(NOT_THE_SAME)))
def test_float32_does_not_serve_elsewhere(function):
    assert_like_python("cpu", function, SINGLES)


@pytest.mark.parametrize("compare", [op.lt, op.le, op.gt, op.ge, op.eq, op.ne])
def test_a_float32_compares_exactly_with_a_double(compare):
    kernel = kernel_of(lambda i, x, n, a: compare(float(x), a))
    x = np.float32([0.1, 0.7, 0.5, 0, np.inf, -np.inf, np.nan, 3.4028235e38])
    out = np.zeros(len(x), bool)
    for a in (0.1, 0.7, 0.5, 1e-60, -1e-60, 1e60, -1e60, math.inf, math.nan):
        kernel(out, x, 0, a, grid=len(x), device="cpu")
        assert out.tolist() == [compare(v, a) for v in x.tolist()]


def test_a_launch_with_large_integers_gets_doubles():
    def quotient(i, x, n, a):
        return (i + n) / 3

    kernel, out = kernel_of(quotient), np.zeros(N, np.float32)
    for n in (5, 2**24, 5, -(2**29), 2**40):
        kernel(out, SINGLES, n, 0.0, grid=N, device="cpu")
        assert out.tolist() == np.float32([(i + n) / 3 for i in range(N)]).tolist()
        assert bool(doubles_in(kernel, out, SINGLES, n, 0.0, grid=N)) == (n != 5)


def test_tiles_of_small_integers_need_no_doubles():
    @wz.kernel
    def ramp(x, n):
        places = wz.group.index() * 64 + wz.tile.arange(64)
        wz.tile.store(x, wz.group.index() * 64, (places + 0.5) / n)

    x = np.zeros(128, np.float32)
    ramp(x, 7, groups=2, device="cpu")
    assert x.tolist() == np.float32((np.arange(128) + 0.5) / 7).tolist()
    assert not doubles_in(ramp, x, 7, groups=2)


def test_fastmath_holds_a_threads_floats_in_float32():
    arguments = SINGLES.copy(), SINGLES, N, 0.1
    assert doubles_in(kernel_of(running_total), *arguments)
    assert not doubles_in(kernel_of(running_total, fastmath=True), *arguments)
