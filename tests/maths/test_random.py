"""Counter-based random numbers."""

import math

import numpy as np
import pytest
from harness import apply

import wootz as wz
from wootz.language.random import _philox

# The `philox4x32 10` lines of Random123's tests/kat_vectors: counter, key, result.
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def test_the_generator_gives_the_published_answers(device):
    def block(a, b, c, d, key_0, key_1):
        return _philox((a, b, c, d), (key_0, key_1))

    inputs = np.uint32([counter + key for counter, key, _ in KNOWN_ANSWERS])
    expected = [result for _, _, result in KNOWN_ANSWERS]
    assert (
        np.transpose(apply(device, block, *inputs.T, dtype=(np.uint32,) * 4)).tolist() == expected
    )
    assert [list(block(*row)) for row in inputs] == expected


def test_a_stream_gives_the_generators_words_in_order():
    rng = wz.random.stream(0, 0)
    assert [rng.integers(0, 2**32) for _ in range(4)] == KNOWN_ANSWERS[0][2]


def draw(seed, i):
    rng = wz.random.stream(seed, i)
    first = rng.uniform(), rng.normal(), rng.integers(-3, 4)
    for _ in range(i % 5):
        rng.uniform()
    return *first, rng.integers(-(2**62), 2**62 + 1), rng.integers(0, i % 7 + 2**31), rng.normal()


def test_the_bits_are_those_of_the_host(device):
    seeds = np.repeat(np.uint64([0, 7, 2**32, 2**64 - 1]), 12)
    indices = np.tile(np.array([*range(9), 2**32, 2**40 + 1, -1]), 4)
    expected = np.array(list(map(draw, seeds.tolist(), indices.tolist())), object).T
    assert len(set(expected[3])) == len(seeds)
    for real in (np.float32, np.float64):
        dtypes = (real, real, np.int64, np.int64, np.int64, real)
        found = apply(device, draw, seeds, indices, dtype=dtypes)
        assert [column.tolist() for column in found] == expected.tolist()


def test_the_bits_do_not_depend_on_the_grid(device):
    @wz.kernel
    def fill(out, seed):
        for i in range(wz.index(), len(out), wz.grid_size()):
            out[i] = wz.random.stream(seed, i).uniform()

    expected = [wz.random.stream(42, i).uniform() for i in range(100)]
    for grid in (1, 7, 100):
        out = np.zeros(100, np.float32)
        fill(out, 42, grid=grid, device=device)
        assert out.tolist() == expected


def test_a_stream_passed_to_a_function_advances_for_the_caller(device):
    def skip(rng, count):
        for _ in range(count):
            rng.uniform()

    def after(count):
        rng = wz.random.stream(5, 0)
        skip(rng, count)
        return rng.uniform()

    rng = wz.random.stream(5, 0)
    expected = [rng.uniform() for _ in range(10)]
    assert apply(device, after, np.arange(10), dtype=np.float32).tolist() == expected


def distance(samples, cdf):
    """Kolmogorov and Smirnov's statistic, which exceeds 1.95 once in a thousand."""
    ranks = (np.arange(len(samples)) + 0.5) / len(samples)
    return abs(cdf(np.sort(samples).astype(float)) - ranks).max() * math.sqrt(len(samples))


def test_the_distributions_are_right():
    def sample(i):
        rng = wz.random.stream(2024, i)
        return rng.uniform(), rng.normal(), rng.integers(0, 3 << 30), rng.integers(0, 3 << 61)

    dtypes = (np.float32, np.float32, np.int64, np.int64)
    uniform, normal, narrow, wide = apply("cpu", sample, np.arange(200_000), dtype=dtypes)
    assert uniform.min() >= 0 and uniform.max() < 1
    assert distance(uniform, lambda x: x) < 1.95
    assert distance(normal, np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)) < 1.95
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 0.01
    # Without rejection, a remainder favours the first third of these ranges, and a product one
    # residue of three.
    for integers, count in ((narrow, 3 << 30), (wide, 3 << 61)):
        assert distance(integers, lambda x, count=count: x / count) < 1.95
        np.testing.assert_allclose(np.bincount(integers % 3) / len(integers), 1 / 3, atol=0.005)


def test_normal_is_the_box_muller_transform():
    for i in range(200):
        words = wz.random.stream(1, i)
        u, v = (words.integers(0, 2**32) for _ in range(2))
        radius = math.sqrt(-2 * math.log((u | 1) / 2**32))
        expected = radius * math.sin(math.pi * int(wz.int32(v)) / 2**32)
        assert wz.random.stream(1, i).normal() == pytest.approx(expected, abs=2e-6)


def test_an_empty_range_of_integers_raises(device):
    with pytest.raises(ValueError, match="no integer from 3 up to 3"):
        apply(device, lambda n: wz.random.stream(0, 0).integers(3, n), np.int32([3]))


def test_a_seed_that_is_no_integer_raises():
    with pytest.raises(TypeError, match="must be integers"):
        apply("cpu", lambda x: wz.random.stream(x, 0).uniform(), np.float32([0.5]))
    with pytest.raises(TypeError, match="must be integers"):
        wz.random.stream(0.5, 0)
