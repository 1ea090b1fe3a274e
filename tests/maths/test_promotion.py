"""Which type a result has, and what happens to Python's numbers when they meet a type."""

import itertools
import math
import operator as op

import numpy as np
import pytest
from harness import apply, assert_like_cpython
from harness.edge_values import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_like_numpy,
    edges,
    pairs,
)

import wootz as wz

NUMPYS = [name for name in ("bool", *INTEGERS, *FLOATS, *COMPLEX) if name != "bfloat16"]
COMPARISONS = (op.eq, op.ne, op.lt, op.le, op.gt, op.ge)


def types_of(function, *arguments, capsys):
    """The names of the types of the results of `function`, which is given one-element arrays."""

    @wz.kernel
    def show(arguments):
        print(*[type(result).__name__ for result in function(*arguments)])

    show(arguments, grid=1, device="cpu")
    return capsys.readouterr().out.split()


@pytest.mark.parametrize("function", [op.add, op.truediv, lambda a, b: np.where(a, a, b)])
@pytest.mark.parametrize("doubles", [True, False])
def test_every_pair_of_types_promotes_as_in_numpy(function, doubles, capsys):
    arrays = [
        np.ones(1, name) for name in NUMPYS if doubles or name not in ("float64", "complex128")
    ]

    def combine(arrays, weak):
        typed = [array[0] for array in arrays]
        return [function(a, b) for a in typed for b in (*typed, *weak, True, 1, 1.0, 1j)]

    weak = (True, 1, 1.0, 1j)
    expected = [np.asarray(result).dtype.name for result in combine(arrays, weak)]
    assert types_of(combine, tuple(arrays), weak, capsys=capsys) == expected


def test_bfloat16_promotes_like_float16(capsys):
    def combine(b, *others):
        return [b[0] + other for other in (1, 1.0, 1j, *[array[0] for array in others])]

    names = ("bfloat16", "bool", "int8", "int16", "float16", "float32", "int64")
    found = types_of(combine, *(np.ones(1, getattr(wz, name)) for name in names), capsys=capsys)
    assert found == [*["bfloat16"] * 2, "complex64", *["bfloat16"] * 2, *["float32"] * 3, "float64"]


def test_weak_with_weak_has_pythons_type(capsys):
    def combine(*weak):
        functions = (op.add, op.mul, op.truediv, op.pow, op.eq)
        return [f(a, b) for f in functions for a in weak for b in weak] + [-weak[0], abs(weak[3])]

    weak = (True, 2, 1.5, 1j)
    assert types_of(combine, *weak, capsys=capsys) == [type(v).__name__ for v in combine(*weak)]


def test_a_variable_has_the_join_of_its_assignments(capsys):
    def joins(half, small):
        total = 0.0
        for k in range(len(half)):
            total += half[k]
        count = 0
        while count < small[0]:
            count += small[0]
        either = small[0] if half[0] > 0 else half[0]
        weak = 1 if half[0] > 0 else 2.5
        wide = wz.uint8(1) if half[0] > 0 else small[0]
        return total, count, either, weak, wide, len(half), int(half[0]), math.floor(half[0])

    found = types_of(joins, np.ones(3, np.float16), np.ones(1, np.int8), capsys=capsys)
    assert found == ["float16", "int8", "float16", "float", "int16", "int", "int", "int"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("int8", "uint8"),
        ("int32", "uint32"),
        ("int64", "uint64"),
        ("int8", "uint64"),
        ("bool", "int16"),
    ],
)
def test_integers_of_different_types_compare_exactly(device, first, second):
    a, b = pairs(edges(np.dtype(first)), edges(np.dtype(second)))
    swapped = (lambda a, b: b < a, lambda a, b: b <= a)
    assert_like_numpy(device, (*COMPARISONS, *swapped), a, b)


@pytest.mark.parametrize("name", ["int8", "uint8", "uint32", "int64", "uint64"])
def test_any_weak_int_compares_exactly(device, name):
    constants = (-(2**70), -129, -1, 0, 255, 256, 2**32, 2**63, 2**64 - 1, 2**64)

    def compare(x, n):
        others = (int(n), *constants)
        results = [f(x, other) for other in others for f in (op.eq, op.lt, op.ge)]
        return sum([int(result) << k for k, result in enumerate(results)])

    x, n = pairs(edges(getattr(wz, name).dtype), edges(np.dtype("int64")))
    expected = list(map(compare, x.tolist(), n.tolist()))
    assert apply(device, compare, x, n, dtype=np.int64).tolist() == expected


@pytest.mark.parametrize(
    ("name", "fits", "overflows"),
    [("int8", -128, -129), ("uint8", 255, 256), ("int32", 2**31 - 1, 2**31), ("uint64", 0, -1)],
)
def test_a_weak_int_must_fit_the_type_that_it_meets(device, name, fits, overflows):
    @wz.kernel
    def add(x, n):
        x[0] += n

    x = np.zeros(1, name)
    add(x, fits, grid=1, device=device)
    assert x[0] == fits
    with pytest.raises(OverflowError, match=f"Python integer {overflows} out of bounds for {name}"):
        add(x, overflows, grid=1, device=device)
    assert x[0] == fits


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 300,
        lambda x: int(x) + 300,
        lambda x: x if x > 1 else 300,
        lambda x: wz.where(x > 1, x, 300),
        lambda x: (wz.vec(x, x) * 300).x,
    ],
)
def test_every_way_of_meeting_a_type_is_checked(device, function):
    with pytest.raises(OverflowError, match="Python integer 300 out of bounds for uint8"):
        apply(device, function, np.uint8([0]))


def test_a_constant_that_does_not_fit_is_harmless_where_it_is_not_reached(device):
    found = apply(device, lambda x: x + 300 if x > 9 else min(x, 1000), np.uint8([1, 2]))
    assert found.tolist() == [1, 2]


def test_a_weak_int_holds_64_bits(device):
    def large(x):
        return int(x) * 2**33 + wz.index() * 3_000_000_000

    found = apply(device, large, np.int8([1, -100]), dtype=np.int64)
    assert found.tolist() == [2**33, -100 * 2**33 + 3_000_000_000]


@pytest.mark.parametrize("name", ["bool", *INTEGERS, "float16", "bfloat16", "float32"])
def test_calling_a_type_converts_alike_in_and_out_of_kernels(device, name):
    x = edges(getattr(wz, name).dtype)
    targets = tuple(getattr(wz, n) for n in ("bool", *INTEGERS, "float16", "float32", "complex64"))
    found = apply(device, lambda v: tuple([t(v) for t in targets]), x, dtype=targets)
    for target, column in zip(targets, found, strict=True):
        np.testing.assert_array_equal(column, [target(v) for v in x], str(target))
        np.testing.assert_array_equal(column, target(x), str(target))
        if name in INTEGERS:
            with np.errstate(over="ignore"):
                np.testing.assert_array_equal(column, x.astype(target), str(target))


def test_calling_a_type_wraps_integers_and_truncates_floats(device):
    def convert(n):
        wrapped = wz.uint8(300), wz.int8(int(n)), wz.uint32(-1), wz.int16(2**70 + 5)
        return *wrapped, wz.int32(-2.9), wz.int32(n / 7), wz.int32(n * 1e30), wz.uint8(True)

    expected = [44, -56, 2**32 - 1, 5, -2, 28, 2**31 - 1, 1]
    assert list(convert(200)) == expected
    found = apply(device, convert, np.int32([200]), dtype=(np.int64,) * len(expected))
    assert np.ravel(found).tolist() == expected


@pytest.mark.parametrize(
    "names",
    [
        ("int16", "float16", "bfloat16"),
        ("uint32", "float32", "int32"),
        ("int64", "float64", "uint64"),
    ],
)
def test_bitcast_keeps_the_bits(device, names):
    dtypes = [getattr(wz, name).dtype for name in names]
    bits = np.array([0, 1 << 8 * dtypes[0].itemsize - 2, 0x3C01]).astype(dtypes[0])
    for source, target in itertools.permutations(dtypes, 2):
        x = bits.view(source)
        found = apply(device, lambda v, target=target: wz.bitcast(v, target), x, dtype=target)
        assert found.tobytes() == wz.bitcast(x, target).tobytes() == bits.tobytes()


def test_bitcast_takes_a_weak_float_in_the_targets_size(device):
    assert wz.bitcast(1.0, wz.int32) == 0x3F800000
    assert apply(device, lambda x: wz.bitcast(1.0, wz.int32), np.int32([0]))[0] == 0x3F800000


def test_bitcast_between_sizes_is_refused():
    with pytest.raises(wz.CompileError, match="a float32 cannot be bitcast to int16"):
        apply("cpu", lambda x: wz.bitcast(x, wz.int16), np.float32([1]))
    with pytest.raises(TypeError, match="sizes differ"):
        wz.bitcast(np.float32(1), wz.int16)


def test_tilde_negates_a_mask_of_weak_numbers_but_not_pythons_bool(device):
    def negations(n):
        weak = int(n)
        masks = ~(wz.vec(weak, 2) > 3), ~np.isnan(float(n)), ~wz.any((weak, 0)), np.invert(weak > 3)
        return masks[0].x, masks[0].y, *masks[1:], ~wz.isinf(weak)

    assert negations(7) == (False, True, True, False, False, True)
    found = apply(device, negations, np.int32([7]), dtype=(np.int32,) * 6)
    assert np.ravel(found).tolist() == [0, 1, 1, 0, 0, 1]
    assert apply(device, lambda n: ~(int(n) > 3), np.int32([7]))[0] == -2


def test_functions_give_the_same_type_and_value_outside_kernels(capsys):
    def calls(half, small, weak):
        h, s = half[0], small[0]
        return (
            *(wz.exp(h), wz.exp(s), wz.exp(weak), wz.exp(2), wz.erf(h), wz.erf(s), wz.rsqrt(4)),
            *(wz.where(h > 0, weak, 2), wz.where(True, h, 2), wz.fma(h, 2, weak), wz.fma(1, 2, 3)),
            *(wz.popcount(s), wz.popcount(-1), wz.clz(True), wz.maximum(s, 3), wz.clip(s, 0, 999)),
            *(wz.floor(weak), wz.round(s), wz.sign(weak), wz.isnan(weak), wz.isnan(h), wz.abs(-3)),
            *(wz.sum(wz.vec(h, 2)), wz.sum(wz.vec(s, 2)), wz.sum((1, 2.0)), wz.any((weak, 0))),
            *((wz.vec(weak, 2) * h).y, wz.vec(1, 2)[1], wz.dot((1, 2), wz.vec(h, h)), wz.real(s)),
            *(
                wz.linalg.norm((3, 4)),
                wz.linalg.norm(wz.vec(h, h)),
                wz.pow(2, -1),
                wz.min((True, 2)),
            ),
        )

    arguments = np.float16([1.5]), np.int8([4]), 2.5
    outside = calls(*arguments)
    assert types_of(calls, *arguments, capsys=capsys) == [type(v).__name__ for v in outside]

    @wz.kernel
    def inside(arguments, out):
        for k, result in enumerate(calls(*arguments)):
            out[k] = result

    out = np.zeros(len(outside))
    inside(arguments, out, grid=1)
    np.testing.assert_allclose(out, np.array(outside, float), rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_the_least_integer_negates_to_itself_whatever_uses_it(device, dtype):
    def negate(x, y):
        total = wz.int64(0)
        for k in range(2):
            total += dtype(k) - x
        least = x if x > 0 else ~x + 1
        return wz.int64(-x), wz.int64(abs(x)), wz.int64(least), y >= -x, x * -1 < y, total

    x, y = pairs(*[np.array([np.iinfo(dtype).min, -1, 0, 5], dtype)] * 2)
    assert_like_cpython(device, negate, x, y, dtype=(np.int64,) * 6)


def test_a_negated_integer_keeps_its_sign_among_minima_and_maxima(device):
    def extremes(x, y, z):
        return min(min(x, -y), z), max(max(x, -z), y), max(max(x, -x), z)

    columns = np.random.default_rng(0).integers(-99, 99, (3, 64), np.int32)
    assert_like_cpython(device, extremes, *columns, dtype=(np.int32,) * 3)
