"""Doubles in software give the bits that hardware gives. Any NaN stands for any other."""

import functools
import operator as op

import numpy as np
import pytest
from harness import apply
from harness.edge_values import INTEGERS, edges

import wootz as wz
from wootz.library import softfloat

SIGN = np.uint64(1 << 63)
EXPONENTS = [0, 1, 2, 53, 511, 873, 896, 897, 970, 1021, 1022, 1023, 1024, 1074, 1075, 1150, 1535]
FRACTIONS = [0, 1, 1 << 28, 3 << 28, 1 << 51, (1 << 52) - 1]
MAGNITUDES = np.uint64([e << 52 | f for e in (*EXPONENTS, 2045, 2046, 2047) for f in FRACTIONS])
EDGES = np.concatenate([MAGNITUDES, MAGNITUDES | SIGN]).view(np.float64)
SPECIAL = np.array([0, -0.0, 5e-324, -1, 1, 2.5, 1.7e308, -1e-308, np.inf, -np.inf, np.nan])


def random_doubles(rng, count):
    """Fractions with long runs of ones or zeros, which make ties, and exponents of every range."""
    runs = np.uint64(2**64 - 1) >> rng.integers(12, 64, (2, count), np.uint64)
    noise = rng.integers(0, 1 << 52, count, np.uint64)
    kinds = [noise, runs[0] ^ runs[1], noise & ~runs[0], noise | runs[0]]
    ranges = [(0, 2048), (0, 60), (960, 1090), (1020, 1027), (860, 910), (2000, 2047)]
    exponents = [rng.integers(*span, count, np.uint64) for span in ranges]
    fraction, exponent = (np.choose(rng.integers(0, len(c), count), c) for c in (kinds, exponents))
    sign = rng.integers(0, 2, count, np.uint64) << 63
    return (sign | exponent << 52 | fraction).view(np.float64)


def nudged(rng, x):
    """Near `x`, by a distance of any size."""
    steps = rng.integers(-(2**56), 2**56, len(x)) >> rng.integers(0, 60, len(x))
    return (x.view(np.int64) + steps).view(np.float64)


@functools.cache
def operands(count, pool, seed=0):
    """Three columns: edge values, unrelated numbers, and those that cancel or come out exact."""
    rng = np.random.default_rng(seed)
    x, y, z = (random_doubles(rng, count) for _ in range(3))
    with np.errstate(all="ignore"):
        rows = [
            [column.ravel() for column in np.meshgrid(SPECIAL, SPECIAL, SPECIAL)],
            [c.ravel() for c in np.meshgrid(EDGES, EDGES[::pool], EDGES[:: 17 * pool])],
            (x, y, z),
            (x, nudged(rng, -x), nudged(rng, x * x)),
            (nudged(rng, x * y), y, nudged(rng, -x * y * y)),
            (x * x, x, -(x * x) * x),
        ]
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


def assert_same_bits(found, expected, *columns):
    is_same = found.view(f"u{found.itemsize}") == expected.view(f"u{expected.itemsize}")
    wrong = np.flatnonzero(~(is_same | (found != found) & (expected != expected)))[:3]
    assert not len(wrong), [[repr(c[k]) for c in (*columns, found, expected)] for k in wrong]


def on_the_cpu(function, *columns):
    """The CPU's own instructions, for the one operation that NumPy lacks."""
    return apply("cpu", function, *columns)


ROUTINES = {
    "add": op.add,
    "mul": op.mul,
    "div": op.truediv,
    "copysign": np.copysign,
    "eq": op.eq,
    "ne": op.ne,
    "lt": op.lt,
    "le": op.le,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "fma": functools.partial(on_the_cpu, wz.fma),
    "to_float32": np.float32,
}


@pytest.mark.parametrize("name", ROUTINES)
def test_a_routine_on_a_million_operands(name):
    routine = getattr(softfloat, name)
    columns = operands(50_000, 1)[: routine.__code__.co_argcount]
    with np.errstate(all="ignore"):
        expected = ROUTINES[name](*columns)
    dtype = np.uint64 if expected.dtype == np.float64 else expected.dtype
    bits = [column.view(np.uint64) for column in columns]
    found = apply("cpu", routine, *bits, dtype=dtype, boundscheck=False)
    assert_same_bits(found.view(expected.dtype), expected, *columns)


def assert_like_numpy(device, functions, *columns):
    with np.errstate(all="ignore"):
        expected = [function(*columns) for function in functions]
    dtypes = tuple(column.dtype for column in expected)
    found = apply(device, lambda *row: tuple(f(*row) for f in functions), *columns, dtype=dtypes)
    for mine, theirs in zip(found, expected, strict=True):
        assert_same_bits(mine, theirs, *columns)


def test_arithmetic_and_comparisons(device):
    functions = op.add, op.sub, op.truediv, np.copysign, np.fmod, op.mod, op.floordiv, np.nextafter
    comparisons = op.eq, op.ne, op.lt, op.le, op.gt, op.ge
    columns = operands(1000, 11)
    assert_like_numpy(device, (*functions, op.mul, *comparisons), *columns[:2])
    assert_same_bits(apply(device, wz.fma, *columns), on_the_cpu(wz.fma, *columns), *columns)


def test_functions_of_one_double(device):
    x = np.concatenate([EDGES, np.arange(-20, 20) / 4, operands(1000, 11)[0][-4000:]])
    whole = np.floor, np.ceil, np.trunc, np.rint
    others = np.sqrt, op.neg, abs, np.isnan, np.isinf, np.signbit, np.float32, np.float16, np.bool_
    assert_like_numpy(device, (*whole, *others), x)


def test_narrower_floats_widen_exactly(device):
    singles = np.random.default_rng(0).integers(0, 2**32, 2048, np.uint32)
    singles = np.concatenate([singles, singles >> singles % 32]).view(np.float32)
    for x in (np.concatenate([singles, edges(singles.dtype)]), singles.view(np.float16)):
        assert_like_numpy(device, [np.float64], x)


def test_integers_convert_both_ways(device):
    rng, dtypes = np.random.default_rng(0), tuple(map(np.dtype, INTEGERS))
    wide = rng.integers(-(2**63), 2**63, 2000) >> rng.integers(0, 64, 2000)
    ties = np.int64([2**k + 2 ** (k - 53) * odd for k in range(53, 63) for odd in (1, 3)])
    wide = np.concatenate([wide, ties, ties + 1, -ties, edges(wide.dtype)])
    casts = [lambda n, t=t.type: np.float64(t(n)) for t in (*dtypes, np.dtype(bool))]
    assert_like_numpy(device, casts, wide)

    def truncated(value, dtype):
        """The manual's rule, where NumPy's result is undefined."""
        limits = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
        return 0 if value != value else int(max(limits.min, min(value, limits.max)))

    x = np.concatenate([EDGES, wide / 3, wide.view(np.uint64) * 1.0, [2.0**31, 2.0**32, 2.0**64]])
    found = apply(device, lambda v: tuple(t.type(v) for t in dtypes), x, dtype=dtypes)
    for column, dtype in zip(found, dtypes, strict=True):
        low_bits = np.uint64([truncated(value, dtype) % 2**64 for value in x.tolist()])
        assert_same_bits(column, low_bits.astype(dtype), x)
