"""Vectors and matrices, against the same Python on NumPy's arrays."""

import pickle

import numpy as np
import pytest
from harness import apply
from harness.vectors import check

import wootz as wz

SYMMETRIC = np.float32([[1, 2, 3, 4], [2, 5, 6, 7], [3, 6, 8, 9], [4, 7, 9, 10]])


def whole(dtype, *shapes):
    """Small whole numbers, on which every order of operations is exact."""
    rng = np.random.default_rng(0)
    return [rng.integers(1, 6, (37, *shape)).astype(dtype) for shape in shapes]


def test_threads_each_sum_a_vector(device):
    @wz.kernel
    def total(xs, by_value, out):
        i = wz.index()
        out[i] = wz.sum(wz.load(xs[i], 4)), wz.sum(by_value)

    out = np.zeros((128, 2), np.float32)
    xs = np.tile(np.float32([1, 1, 2, 3]), (128, 1))
    total(xs, wz.vec(1.0, 1.0, 2.0, 3.0), out, grid=128, device=device)
    assert (out == 7).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.uint8, np.complex64])
def test_arithmetic_broadcasts(device, dtype):
    def arithmetic(v, w, m, s):
        return (
            *(
                v + w,
                v * s,
                10 - v,
                -v,
                v**2,
                abs(v),
                v == w,
                m * v,
                m + m[:, :1],
                v + (1, 2, 3)[0],
            ),
            *(wz.where(v == w, v, 7), v.astype(wz.complex64), v[:, None] * w, v.real, wz.square(m)),
        )

    check(device, arithmetic, *whole(dtype, (3,), (3,), (2, 3), ()))


def test_functions_act_on_each_component(device):
    def functions(v, w):
        return wz.exp(v), wz.maximum(v, w), wz.clip(v, 2, w), v / w, v // w, *np.modf(v / 4), v < 3

    check(device, functions, *whole(np.float32, (4,), (4,)), tolerance=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.bool_, np.complex64])
def test_products_are_numpys(device, dtype):
    def products(v, w, a, b):
        return v @ w, a @ v, v @ b, a @ b, (a @ b).T, b.T @ a.T, wz.dot(v, w), np.dot(a, v)

    check(device, products, *whole(dtype, (3,), (3,), (2, 3), (3, 4)))


def test_cross_products_are_numpys(device):
    def ours(v, w):
        return wz.cross(v, w), wz.cross(v[:2], w[:2]), np.cross(v, w)

    def numpys(v, w):
        return np.cross(v, w), np.cross(v, w)[2], np.cross(v, w)

    check(device, ours, *whole(np.float32, (3,), (3,)), reference=numpys)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint16, np.bool_])
def test_reductions_are_numpys(device, dtype):
    def reductions(xp):
        def reduce(v, m):
            functions = (xp.sum, xp.prod, xp.min, xp.max, xp.any, xp.all)
            along = xp.sum(m, axis=0), xp.max(m, -1), m.min(axis=1, keepdims=True), m.sum()
            return *[f(v) for f in functions], *along, xp.any(v > 4), xp.all(m > 1, axis=1)

        return reduce

    check(device, reductions(wz), *whole(dtype, (4,), (2, 3)), reference=reductions(np))


def test_complex_vectors_reduce(device):
    (v,) = whole(np.complex64, (3,))
    check(device, lambda v: (wz.sum(v), wz.prod(v), wz.any(v), wz.all(v - 1j)), v * 1j)


def test_the_extremes_of_a_vector_propagate_nan(device):
    v = np.float32([[2, np.nan, 7], [np.nan, 1, 2], [1, 2, np.nan]])
    check(device, lambda v: (v.max(), v.min()), v)


def test_a_sum_of_16_bit_floats_does_not_stall(device):
    v = np.array([[256, *[1] * 14]], wz.bfloat16)
    check(device, lambda v: (wz.sum(v),), v, reference=lambda v: (wz.bfloat16(270),))


def test_indices_may_be_known_only_at_run_time(device):
    def index(v, m, i, j):
        return v[i], m[i], m[i, j], m[:, j], m[i][j], m[1:, j], m[i, ::-1], v[-1], v[1:], m.T[j, i]

    v, m = np.float32(np.random.default_rng(0).random((37, 3))), whole(np.int32, (3, 2))[0]
    check(device, index, v, m, np.arange(37) % 6 - 3, np.arange(37, dtype=np.int8) % 4 - 2)


def test_an_index_past_the_end_raises(device):
    with pytest.raises(IndexError, match="index 3 is out of range for 3 items"):
        apply(device, lambda i: wz.vec(1, 2, 3)[i], np.int32([0, 3]))


def test_values_are_built_from_parts_and_taken_apart(device):
    def ours(v):
        x, y, z, w = v
        return wz.vec(v.w, v[:2], 1), wz.mat(v, (w, z, y, x)), v.x + v.y * v.z, wz.vec(v, v, v, v)

    def numpys(v):
        first = np.float32([v[3], v[0], v[1], 1])
        return first, np.stack([v, v[::-1]]), v[0] + v[1] * v[2], np.tile(v, 4)

    check(device, ours, *whole(np.float32, (4,)), reference=numpys)


def test_values_are_carried_through_loops_and_branches(device):
    def carry(v, m, n):
        total, power = 0, m
        for k in range(n):
            total = total + (v if k % 2 else m @ v)
            if wz.sum(power) > 200:
                break
            power = power @ m
        return total + 0 * v, power

    check(device, carry, *whole(np.int32, (2,), (2, 2), ()))


def test_augmented_assignment_rebinds(device):
    def ours(v):
        other = v
        other += 1
        other *= 0.5
        return v, other

    check(device, ours, *whole(np.float32, (3,)), reference=lambda v: (v, (v + 1) / 2))


def test_a_weak_vector_takes_the_type_that_it_meets(device):
    def ours(v):
        return v * wz.vec(0.5, 2.0), wz.vec(1, 2) + v.x, wz.mat((0, 1), (1, 0)) @ v, v - (1, 2)

    def numpys(v):
        one_two = np.float16([1, 2])
        return v * np.float16([0.5, 2]), one_two + v[0], v[::-1], v - one_two

    check(device, ours, *whole(np.float16, (2,)), reference=numpys)


def test_a_captured_array_is_a_vector_or_matrix(device):
    row = SYMMETRIC[1]

    def captured(x, i):
        chosen = row if i > 2 else x
        return (
            SYMMETRIC @ x,
            wz.dot(x, SYMMETRIC @ x),
            row * x,
            SYMMETRIC[i % 4, 1],
            chosen,
            row.sum(),
        )

    check(device, captured, *whole(np.float32, (4,)), *whole(np.int32, ()))


def test_stores_convert_and_follow_strides(device):
    @wz.kernel
    def update(vs, ms, columns, step, turn):
        i = wz.index()
        v = wz.load(vs[i], 2)
        vs[i] += turn @ v * step
        ms[i] = wz.linalg.outer(v, step)
        columns[:, i] = v + 0.75

    (vs,) = whole(np.float32, (4,))
    ms, columns, before = np.zeros((37, 2, 2), np.float16), np.zeros((2, 37), np.int32), vs.copy()
    step, turn = wz.vec(0.5, 2.0), wz.mat(np.float32([0, -1]), np.float32([1, 0]))
    update(vs[:, ::2], ms, columns, step, turn, grid=37, device=device)
    v = before[:, ::2]
    np.testing.assert_array_equal(vs[:, ::2], v + v[:, ::-1] * [-0.5, 2])
    np.testing.assert_array_equal(vs[:, 1::2], before[:, 1::2])
    np.testing.assert_array_equal(ms, v[:, :, None] * [0.5, 2])
    np.testing.assert_array_equal(columns, v.T)


def test_a_load_or_store_of_the_wrong_length_raises(device):
    @wz.kernel
    def copy(source, target):
        target[0] = wz.load(source[0], 3)

    with pytest.raises(IndexError, match="out of bounds"):
        copy(np.ones((1, 2), "f"), np.ones((1, 3), "f"), grid=1, device=device)
    with pytest.raises(ValueError, match="cannot store 3 values along an axis of size 4"):
        copy(np.ones((1, 4), "f"), np.ones((1, 4), "f"), grid=1, device=device)


@pytest.mark.parametrize(
    ("function", "cause", "error"),
    [
        (lambda x: wz.vec(x, x) + wz.vec(x, x, x), "cannot be broadcast together", ValueError),
        (lambda x: wz.vec(x, x) @ wz.vec(x, x, x), "`@` cannot multiply a vector of 2", ValueError),
        (lambda x: wz.vec(*[x] * 17), "has 1 to 16 numbers", ValueError),
        (lambda x: wz.vec(), "has 1 to 16 numbers", ValueError),
        (lambda x: wz.mat((x, x), (x,)), "must have one length", ValueError),
        (lambda x: wz.mat(x, x), "must be a vector or a tuple", TypeError),
        (lambda x: wz.vec(x, x).z, "a vector of 2 has no attribute `z`", IndexError),
        (lambda x: wz.vec(x, x)[2], "index 2 is out of", IndexError),
        (lambda x: wz.sum(wz.vec(x, x), axis=1), "a vector of 2 has no axis 1", IndexError),
        (lambda x: 1 if wz.vec(x, x) else 0, "neither true nor false", ValueError),
    ],
)
def test_misuse_is_refused_in_and_out_of_kernels(function, cause, error):
    with pytest.raises(wz.CompileError, match=cause):
        apply("cpu", function, np.float32([1]))
    with pytest.raises(error):
        function(np.float32(1))


def test_a_value_on_the_host_is_an_array_that_keeps_its_weakness():
    v = pickle.loads(pickle.dumps(wz.vec(1.0, 2.0)))
    assert (v * np.float16(2)).dtype == np.float16
    assert (v.astype(np.float64) * np.float16(2)).dtype == np.float64
    assert (v * np.float64(2) * np.float16(2)).dtype == np.float64
    assert list(v) == [1.0, 2.0] and np.mean(v) == 1.5 and "[1., 2.]" in repr(v)
    np.testing.assert_allclose(v, [1, 2])
    np.testing.assert_array_equal(v, wz.vec(1, 2))
