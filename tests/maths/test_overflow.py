"""A Python int never wraps in silence: it gives CPython's number, or raises `OverflowError`."""

import itertools
import math
import operator
from dataclasses import dataclass

import numpy as np
import pytest
from harness import apply

import wootz as wz

NARROW = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32]
LARGEST = 2**63 - 1


def run(device, function, *arguments, **options):
    """`function` of the arguments, in one thread."""

    @wz.kernel(**options)
    def one(out, arguments):
        out[0] = function(*arguments)

    out = np.zeros(1, np.int64)
    one(out, arguments, grid=1, device=device)
    return int(out[0])


# Narrowed by a join


def in_a_loop(x):
    t = 0
    for i in range(len(x)):
        t += x[i]
    return t


def read_on_the_way(x):
    t = i = 0
    while i < len(x) and t != 1:
        t, i = t + x[i], i + 1
    return t


def in_an_unrolled_loop(x):
    t = 0
    for item in (x[0], x[1], x[2]):
        t += item
    return t


@dataclass
class Tally:
    count: int = 0


def in_a_field(x):
    tally = Tally()
    for item in x:
        tally.count += item
    return tally.count


def in_a_list(x):
    totals = [0, 0]
    for i in range(len(x)):
        totals[i // 3] += x[i]
    return totals[0]


def in_a_vector(x):
    total = wz.vec(0, 0)
    for item in x:
        total += wz.vec(item, item)
    return total.y


def in_a_tile(x):
    total = 0
    for i in range(len(x)):
        total += wz.tile.load(x, (i,), (1,))
    return wz.max(total)


SUMS = [
    *(in_a_loop, read_on_the_way, in_an_unrolled_loop, in_a_field, in_a_list, in_a_vector),
    *(lambda x: sum(x), lambda x: sum(x[k] for k in (0, 1, 2)), lambda x: sum(v for v in x if v)),
]


@pytest.mark.parametrize("total", SUMS)
def test_a_total_that_starts_as_a_python_int_fits_or_raises(device, total):
    assert run(device, total, np.uint8([200, 50, 5])) == 255
    with pytest.raises(OverflowError, match=r"`\+` .*`wz.int64\(0\)` to widen.*`wz.uint8\(0\)`"):
        run(device, total, np.uint8([200, 50, 6]))


@pytest.mark.parametrize("total", [in_a_loop, in_a_field, in_a_list, lambda x: sum(x)])
def test_so_it_does_on_the_python_device(total):
    x = np.uint8([200, 50, 6])
    with pytest.raises(OverflowError, match=r"`wz.int64\(0\)` to widen"):
        run("python", total, x)
    assert run("python", total, x, boundscheck=False) == 0
    assert run("python", lambda x: total(x[1:]) + int(x[0] * x[1]), x) == 56 + 10_000 % 256


def test_so_does_a_tile(device):
    @wz.kernel
    def total(x, out):
        out[0] = in_a_tile(x)

    out = np.zeros(1, np.int64)
    total(np.uint8([200, 55]), out, groups=1, device=device)
    assert out[0] == 255
    with pytest.raises(OverflowError, match="overflows uint8"):
        total(np.uint8([200, 56]), out, groups=1, device=device)


def test_the_advice_holds_and_the_check_can_be_turned_off(device):
    def total(x, t):
        for item in x:
            t += item
        return t

    x = np.full(1000, 200, np.uint8)
    assert run(device, lambda x: total(x, wz.int64(0)), x) == 200_000
    assert run(device, lambda x: total(x, wz.uint8(0)), x) == 200_000 % 256
    assert run(device, in_a_loop, x, boundscheck=False) == 200_000 % 256
    assert run(device, lambda x: wz.uint8(in_a_loop(x)), x) == 200_000 % 256
    assert run(device, lambda x: x[0] * 100 + x[1], x) == 20_200 % 256


def by_a_branch(n, x):
    v = x
    if n > 0:
        v = n
    return v


def by_returns(n, x):
    if n > 0:
        return n
    return x


@pytest.mark.parametrize(
    "join",
    [
        *(by_a_branch, by_returns, lambda n, x: n if n > 0 else x, lambda n, x: n or x),
        *(lambda n, x: x and n, lambda n, x: max(x, n), lambda n, x: min(n, x + 8)),
        *(lambda n, x: [x, n][int(x)], lambda n, x: {0: x, 1: n}[int(x)]),
        lambda n, x: max((x, n), key=lambda v: v),
    ],
)
def test_every_join_narrows(device, join):
    def scaled(n, x, factor):
        return (join(n, x) | 1) * factor

    assert run(device, scaled, 7, np.uint8(1), 36) == 252
    with pytest.raises(OverflowError, match=r"`\*` overflows uint8"):
        run(device, scaled, 7, np.uint8(1), 100)


OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.pow, operator.lshift),
    *(lambda a, b: -a, lambda a, b: abs(a), lambda a, b: ~a, lambda a, b: a**3),
    *(lambda a, b: 3**b, lambda a, b: a * 3, lambda a, b: a << 2, lambda a, b: 5 - a),
]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint32, np.int32, np.uint64, int])
def test_each_operation_gives_pythons_answer_if_it_fits(device, dtype):
    limits = np.iinfo(dtype)
    least, most = limits.min, min(limits.max, LARGEST)

    @wz.kernel
    def each(which, rows, like, out):
        i = wz.index()
        a, b = int(rows[i, 0]), int(rows[i, 1])
        if dtype is not int:
            a, b = (a, b) if i >= 0 * which[0] else (like[0], like[0])
        for k, operation in enumerate(tuple(OPERATIONS)):
            if k == which[0]:
                out[i] = operation(a, b)

    def launch(k, rows):
        out = np.zeros(len(rows), dtype)
        each(np.array([k]), np.array(rows), out.copy(), out, grid=len(rows), device=device)
        return out.tolist()

    root, bits = math.isqrt(limits.max), limits.bits
    ends = [least, least + 1, -root - 1, -2, -1, 0, 1, 2, 5, 6, root, root + 1, most // 3, most]
    for k, operation in enumerate(OPERATIONS):
        counts = k in (4, 5, 10)
        rights = [0, 1, 2, bits - 2, bits - 1, bits, 100] if counts else ends
        pairs = [p for p in itertools.product(ends, rights) if min(p) >= least and (p[1] or k != 3)]
        fitting = [p for p in pairs if limits.min <= operation(*p) <= limits.max]
        if fitting:
            assert launch(k, fitting) == [operation(*pair) for pair in fitting]
        nearest = sorted(set(pairs) - set(fitting), key=lambda pair: abs(operation(*pair)))
        for pair in nearest[:3] + nearest[-1:]:
            with pytest.raises(OverflowError):
                launch(k, [pair])


def test_the_int_must_fit_the_join_and_any_store(device):
    with pytest.raises(OverflowError, match=r"300 out of bounds for uint8.*`wz.int64\(0\)`"):
        run(device, by_a_branch, 300, np.uint8(1))
    n, x = np.array([0, 300]), np.int32([300, 1])
    assert apply(device, lambda n, x: int(n) or x, n[:1], x[:1], dtype=np.uint8) == 300 % 256
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        apply(device, lambda n, x: int(n) or x, n, x, dtype=np.uint8)


def test_what_is_no_longer_a_python_int_is_inverted_and_wraps_in_uint64(device):
    def checksum(x):
        h = 0
        for item in x:
            h ^= item
        return ~h

    def hashed(x):
        h = 5381
        for item in x:
            h = h * 1099511628211 + item
        return h >> 1

    assert run(device, checksum, np.uint32([1, 6])) == 2**32 - 8
    assert run(device, hashed, np.uint64([1, 2, 3])) == hashed([1, 2, 3]) % 2**63


@pytest.mark.parametrize("combine", [wz.group.sum, wz.group.cumsum, wz.simd.sum, wz.simd.prod])
def test_a_collective_of_narrowed_numbers_is_checked(device, combine):
    @wz.kernel(group_size=2)
    def total(x, out):
        t = wz.group.thread()
        out[t] = combine(wz.simd.shuffle_xor(in_a_loop(x[t]), 1))

    out = np.zeros(2, np.int64)
    total(np.uint8([[1, 1], [1, 1]]), out, groups=1, device=device)
    assert out[1] == 4
    with pytest.raises(OverflowError, match="overflows uint8"):
        total(np.uint8([[100, 100], [50, 6]]), out, groups=1, device=device)


@pytest.mark.parametrize("combine", [wz.group.sum, wz.simd.sum, wz.simd.prod])
def test_so_is_one_of_python_ints(device, combine):
    @wz.kernel(group_size=2)
    def total(x, out):
        t = wz.group.thread()
        out[t] = combine(int(x[t]))

    out = np.zeros(2, np.int64)
    total(np.int64([2**62 - 1, -2]), out, groups=1, device=device)
    assert out[1] == (2 - 2**63 if combine is wz.simd.prod else 2**62 - 3)
    for terms in ([2**62, 2**62], [-(2**63), -1]):
        with pytest.raises(OverflowError, match="64 bits"):
            total(np.int64(terms), out, groups=1, device=device)


def test_a_python_int_that_is_joined_with_an_int64_is_checked_while_it_is_one(device):
    def scaled(x):
        v = 7 if x[0] > 0 else x[1]
        return v * 2**61

    def factorial(x):
        f = 1
        for i in range(1, int(x[0])):
            f = x[1] if i == 100 else f * i
        return f

    assert run(device, scaled, np.int64([0, 7])) == -(2**61)
    assert run(device, factorial, np.int64([21, 0])) == math.factorial(20)
    for function in (scaled, factorial):
        with pytest.raises(OverflowError, match="64 bits"):
            run(device, function, np.int64([22, 7]))


def greatest(x):
    best = -math.inf
    for item in x:
        best = max(best, item)
    return best


def test_an_integer_that_a_join_rounds_cannot_become_one_again(device):
    assert run(device, greatest, np.int64([5, 2**60])) == 2**60
    for function in (greatest, lambda x: int(x[1]) if x[0] else wz.float32(0)):
        with pytest.raises(OverflowError, match="lost its last digits"):
            run(device, function, np.int64([5, 2**60 + 1]))
    x = np.int64([2**60 + 1])
    assert apply(device, lambda n: n if n else math.nan, x, dtype=np.float32) == 2.0**60


def test_derivatives_check_too(device):
    @wz.kernel
    def scale(x, counts, y):
        y[0] = x[0] * in_a_loop(counts)

    def gradient(counts):
        x, y = (wz.Dual(np.ones(1, np.float32), np.full(1, k, np.float32)) for k in (0, 1))
        scale.vjp(x, np.uint8(counts), y, grid=1, device=device)
        return x.shadow[0]

    def inside(counts):
        return wz.grad(lambda v: v * in_a_loop(counts))(wz.float32(1))

    assert gradient([200, 55]) == run(device, inside, np.uint8([200, 55])) == 255
    for overflowing in (gradient, lambda counts: run(device, inside, np.uint8(counts))):
        with pytest.raises(OverflowError, match="overflows uint8"):
            overflowing([200, 56])


# Beyond 64 bits


def factorial(n):
    product = 1
    for k in range(2, n + 1):
        product *= k
    return product


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n - 1):
        a, b = b, a + b
    return b


def counted_from(n):
    steps = 0
    while steps < 3:
        n, steps = n + 1, steps + 1
    return n


@pytest.mark.parametrize(
    ("function", "last"),
    [
        *((factorial, 20), (fibonacci, 92), (counted_from, LARGEST - 3)),
        *((lambda n: n * n * n, 2**21 - 1), (lambda n: 2**n, 62), (lambda n: 1 << n, 62)),
        (lambda n: sum(k << 58 for k in range(n)), 8),
        (lambda n: sum(-k << 58 for k in range(n)), 8),
        (lambda n: math.prod(range(1, n)), 21),
        (lambda n: n * n % 1000, math.isqrt(LARGEST)),
        (lambda n: n * n >> 40, math.isqrt(LARGEST)),
        (lambda n: (n * n) & -8, math.isqrt(LARGEST)),
        (lambda n: (n * n + 1) & (n % 2 - 8), math.isqrt(LARGEST)),
    ],
)
def test_a_python_int_that_passes_64_bits_raises(device, function, last):
    assert run(device, function, last) == function(last)
    with pytest.raises(OverflowError, match="overflows the 64 bits"):
        run(device, function, last + 1)


def masked_at_the_end(h, size):
    for k in range(40):
        h = (h << 5) - h + k
    return h & (size - 1)


def masked_by_a_statement(h, size):
    for _ in range(5):
        h = h * 6364136223846793005 + 1
        h %= 2**62
    return h


@pytest.mark.parametrize(
    "hashed",
    [
        masked_at_the_end,
        masked_by_a_statement,
        lambda h, size: (h * 6364136223846793005 + 1) & 0xFFFFFFFF,
        lambda h, size: (size - 1) & (h * 6364136223846793005 ^ h**5),
        lambda h, size: (h * 6364136223846793005 >> 33) & 0x7FFFFFFF,
        lambda h, size: wz.uint32(h * 6364136223846793005 >> 32),
        lambda h, size: wz.int64(h * 6364136223846793005),
    ],
)
def test_the_low_bits_of_any_int_are_pythons(device, hashed):
    assert run(device, hashed, 123456789, 1024) == hashed(123456789, 1024)


def test_so_are_those_of_a_narrowed_one(device):
    def hashed(x):
        h = 2166136261
        for item in x:
            h = ((h ^ item) * 16777619) & 0xFFFFFFFF
        return h

    assert run(device, hashed, np.uint32([1, 2, 3])) == hashed([1, 2, 3])


def test_a_negative_shift_of_a_python_int_raises(device):
    for shift in (operator.lshift, operator.rshift):
        with pytest.raises(ValueError, match="negative shift count"):
            run(device, shift, 5, -1)


# Parallel loops


@wz.jit
def batched_sum(x, convert: wz.Const):
    t = 0
    for i in wz.batch(len(x), minbatch=16):
        for j in range(x.shape[1]):
            if j:
                t -= convert(x[i, j])
            else:
                following = t + convert(x[i, j])
                t = following
    return t


@pytest.mark.parametrize("dtype", [*NARROW, int])
def test_a_parallel_sum_is_checked(dtype):
    convert, most = int if dtype is int else operator.pos, np.iinfo(dtype).max
    x = np.zeros((101, 2), dtype)
    x[:100, 0], x[100] = most // 100, (most % 100 + 1, 1)
    assert batched_sum(x, convert) == most
    x[100, 1] = 0
    with pytest.raises(OverflowError, match="overflows"):
        batched_sum(x, convert)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, int])
def test_a_parallel_product_is_checked(dtype):
    @wz.jit
    def product(x):
        t = 1
        for i, j in wz.batch(x.shape):
            t *= int(x[i, j]) if dtype is int else x[i, j]
        return t

    x, doublings = np.ones((50, 50), dtype), int(np.iinfo(dtype).max).bit_length() - 1
    x.flat[:doublings] = 2
    assert product(x) == 2**doublings
    x[-1, -1] = 2
    with pytest.raises(OverflowError, match="overflows"):
        product(x)
    x[:], x[-1, -1] = 100, 0
    assert product(x) == 0


def test_a_parallel_maximum_may_start_from_infinity():
    @wz.jit
    def largest(x):
        best = -math.inf
        for i in wz.batch(len(x)):
            best = max(best, x[i])
        return int(best)

    assert largest(np.arange(100)) == 99
    with pytest.raises(OverflowError, match="lost its last digits"):
        largest(np.arange(100) + 2**60)


# What the checks cost


def mandelbrot(c, out, limit):
    i = wz.index()
    z, count = c[i], 0
    while count < limit and abs(z) < 2:
        z, count = z * z + c[i], count + 1
    out[i] = count


def nested_counts(x, out, n):
    count = total = 0
    for j in range(n):
        while x[count] > j:
            count, total = count + 1, total + j
    out[wz.index()] = total


def flat_index(x, out, n):
    i = wz.index()
    for j in range(n):
        out[i] += x[((i * n + j) * n + 1) * n]


@pytest.mark.parametrize("function", [mandelbrot, nested_counts, flat_index])
def test_counters_and_indices_need_no_check(function):
    x, out = np.zeros(999, np.float32), np.zeros(4, np.int64)
    assert "_fits" not in wz.kernel(function).inspect(x, out, 3, grid=4, target="ir", device="cpu")


def test_a_sum_is_checked_only_after_its_loop():
    text = wz.jit(in_a_loop).inspect(np.zeros(9, np.int32), target="ir")
    assert text.count("check") == 1
    assert text.index("yield") < text.index("check")
