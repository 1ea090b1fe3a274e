"""Small linear algebra, against NumPy's."""

import numpy as np
import pytest
from harness import apply
from harness.vectors import check

import wootz as wz


def shuffled_systems(size, dtype):
    """Well-conditioned matrices that cannot be solved without pivoting, and right-hand sides."""
    rng = np.random.default_rng(size)
    shape = (5, size, size)
    noise = rng.uniform(-1, 1, shape) + (1j * rng.uniform(-1, 1, shape) if dtype.kind == "c" else 0)
    matrices = np.array([rng.permutation(np.eye(size) + m / (2 * size)) for m in noise])
    matrices[abs(matrices[:, 0, 0]) < 0.5, 0, 0] = 0
    return [x.astype(dtype) for x in (matrices, noise[:, 0], noise[:, :, :2])]


def everything(linalg):
    def compute(m, v, b):
        solutions = linalg.inv(m), linalg.solve(m, v), linalg.solve(m, b)
        return *solutions, linalg.det(m), linalg.norm(v), linalg.norm(b), linalg.outer(v, b[0])

    return compute


@pytest.mark.parametrize(
    ("size", "name"),
    [
        *((size, "float32") for size in (1, 2, 3, 4, 5)),
        *((3, "float64"), (5, "float64"), (3, "complex64")),
    ],
)
def test_results_are_numpys(device, size, name):
    dtype = np.dtype(name)
    systems, tolerance = shuffled_systems(size, dtype), 32 * np.finfo(dtype).eps
    check(
        device,
        everything(wz.linalg),
        *systems,
        reference=everything(np.linalg),
        tolerance=tolerance,
    )


def test_the_largest_matrix_is_solved(device):
    def solution(linalg):
        return lambda m, v: (linalg.solve(m, v), linalg.det(m))

    m, v, _ = shuffled_systems(16, np.dtype("float32"))
    check(device, solution(wz.linalg), m, v, reference=solution(np.linalg), tolerance=1e-5)


def test_numpys_names_work_in_kernels(device):
    def compute(m, v, b):
        return *everything(np.linalg)(m, v, b), np.outer(v, v)

    check(device, compute, *shuffled_systems(3, np.dtype("float32")), tolerance=1e-5)


def test_16_bit_floats_are_worked_in_float32(device):
    def reference(*operands):
        results = everything(np.linalg)(*(x.astype(np.float32) for x in operands))
        return [result.astype(np.float16) for result in results]

    m, v, b = shuffled_systems(3, np.dtype("float16"))
    check(device, everything(wz.linalg), m, v * 400, b, reference=reference, tolerance=1e-3)


def test_integers_and_pythons_numbers_are_taken_as_floats(device):
    def compute(n):
        m = wz.mat((0, 2), (n, 1))
        weak = wz.linalg.solve(((0, 2), (int(n), 1)), (4, 10))
        return wz.linalg.det(m), wz.linalg.inv(m)[0, 1], weak.x, wz.linalg.norm(wz.vec(3, n))

    assert compute(np.int32(4)) == (-8, 0.25, 2, 5)
    found = apply(device, compute, np.int32([4]), dtype=(np.float32,) * 4)
    assert np.ravel(found).tolist() == [-8, 0.25, 2, 5]


@pytest.mark.parametrize("size", [2, 4, 5])
def test_a_singular_matrix_has_determinant_zero_and_no_finite_inverse(device, size):
    def compute(x):
        m = wz.mat(*[[x] * size] * size)
        return wz.linalg.det(m), wz.all(wz.isfinite(wz.linalg.inv(m)))

    found = apply(device, compute, np.float32([0, 3]), dtype=(np.float32, np.float32))
    assert not np.any(found)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: wz.linalg.det(wz.mat((x, x))), r"square matrix, but the shape is \(1, 2\)"),
        (lambda x: wz.linalg.inv(wz.vec(x, x))[0], "square matrix"),
        (
            lambda x: wz.linalg.solve(wz.mat((x,)), (x, x))[0],
            r"shapes \(1, 1\) and \(2,\) do not match",
        ),
    ],
)
def test_shapes_that_do_not_fit_raise(function, message):
    with pytest.raises(ValueError, match=message):
        apply("cpu", function, np.float32([1]))
    with pytest.raises(ValueError, match=message):
        function(np.float32(1))
