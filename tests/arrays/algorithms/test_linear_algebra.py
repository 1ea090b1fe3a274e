"""Products, and `wz.linalg` on arrays."""

import array_api_strict
import numpy as np
import pytest
from harness.algorithms import assert_like_numpy, assert_same, integers, normal

import wootz as wz

CPU = wz.device("cpu")


def needs_pivoting(*shape, dtype=np.float32):
    """Well conditioned, but with the large elements off the diagonal."""
    size = shape[-1]
    x = normal(*shape, size, dtype=dtype) / (4 * size**0.5) + np.roll(np.eye(size), 1, 0)
    x[..., 0, 0] = 0
    return x.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_stacks_of_matrices_multiply(device, dtype):
    a, b = integers(4, 2, 1, 70, 37, dtype=dtype), integers(4, 3, 37, 67, dtype=dtype, seed=1)
    assert_like_numpy(device, lambda xp, a, b: a @ b, a, b)


@pytest.mark.parametrize(
    "product",
    [
        lambda xp, a, x: a[0] @ x,
        lambda xp, a, x: x @ a.mT.copy(),
        lambda xp, a, x: a[0, :3] @ a[1].T,
    ],
    ids=["rows", "columns of a stack", "three vectors"],
)
def test_a_matrix_multiplies_vectors(device, product):
    a, x = integers(4, 2, 19, 70, dtype=np.float16), integers(4, 70, dtype=np.float16, seed=1)
    assert_like_numpy(device, product, a, x)


def test_a_long_sum_of_products_is_shared_among_groups(device):
    assert_like_numpy(device, lambda xp, x: x.T @ x, integers(4, 9001, 5, dtype=np.float32))


def test_a_product_of_no_terms_is_zero(device):
    a, b = (wz.empty(shape, wz.float32, device=device) for shape in ((2, 0), (0, 5)))
    out = wz.full((2, 5), 9, wz.float32, device=device)
    assert wz.matmul(a, b, out=out) is out
    assert_same(out, np.zeros((2, 5), np.float32), device)


def test_vectors_multiply(device):
    a, v = normal(5, 20, dtype=np.complex64), normal(20, dtype=np.complex64, seed=1)
    assert_like_numpy(device, lambda xp, a, v: (a @ v, xp.vecdot(a, v)), a, v, tolerance=1e-6)


@pytest.mark.parametrize("size", [4, 70])
def test_elimination(device, size):
    a, b = needs_pivoting(2, size, dtype=np.complex64), normal(size, 3)

    def everything(xp, a, b):
        return xp.linalg.solve(a, b), xp.linalg.inv(a), xp.linalg.det(a), xp.linalg.slogdet(a)

    assert_like_numpy(device, everything, a, b, tolerance=2e-4)


def test_cholesky_reads_one_triangle(device):
    a = needs_pivoting(2, 40, dtype=np.complex64)
    a = np.tril(a @ a.conj().mT) + np.triu(np.full_like(a, 9), 1)
    assert_like_numpy(device, lambda xp, a: xp.linalg.cholesky(a), a, tolerance=1e-5)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        wz.linalg.cholesky(wz.asarray(a, device=device), upper=True)


def test_singular_matrices(device):
    a = needs_pivoting(2, 4, dtype=np.complex64)
    a[1, :, 2] = 0
    assert_like_numpy(device, lambda xp, a: xp.linalg.slogdet(a), a, tolerance=1e-5)
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        wz.linalg.inv(wz.asarray(a, device=device))


def test_a_determinant_overflows_only_if_its_value_does():
    a = np.diag(np.array([1e30, 1e30, 1e-30, -1e-30], np.float32))
    assert_like_numpy(CPU, lambda xp, a: xp.linalg.det(a), a, tolerance=1e-6)


def test_singular_values(device):
    a = normal(2, 7, 40, dtype=np.complex64) * 1e25
    a[1, 3] = a[1, 0]
    assert_like_numpy(device, lambda xp, a: xp.linalg.svdvals(a), a, tolerance=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: x[0, 0, :] @ x,
        lambda xp, x: xp.tensordot(x, x, axes=((2, 0), (1, 0))),
        lambda xp, x: xp.vecdot(x, x[:1, ...], axis=-2),
        lambda xp, x: xp.linalg.solve(x, x[0, 0, :]),
        lambda xp, x: xp.linalg.cholesky(x @ x.mT, upper=True),
        lambda xp, x: xp.linalg.slogdet(x[:, :0, :0]),
        lambda xp, x: xp.linalg.inv(x[:0, ...]),
        lambda xp, x: tuple(xp.linalg.matrix_power(x, n) for n in (0, 1, 6, -3)),
        lambda xp, x: xp.linalg.matrix_rank(x[:, :, :2] @ x[:, :2, :]),
        lambda xp, x: xp.linalg.cross(x, x[0, ...], axis=-2),
        lambda xp, x: xp.linalg.outer(x[0, 0, :2], x[1, 0, :]),
        lambda xp, x: xp.linalg.trace(x, offset=1),
        lambda xp, x: tuple(xp.linalg.vector_norm(x, ord=p) for p in (0, -1.5, -xp.inf)),
        lambda xp, x: tuple(
            xp.linalg.matrix_norm(x, ord=p, keepdims=True) for p in ("nuc", 2, xp.inf)
        ),
    ],
)
def test_the_standards_keywords(expression):
    x = needs_pivoting(2, 3, dtype=float)
    assert_like_numpy(CPU, expression, x, tolerance=1e-12, reference=array_api_strict)


def test_numpys_spellings_and_types():
    def everything(xp, x):
        return xp.dot(x, x), (x[0] > 1) @ (x[1] > 1), xp.linalg.norm(x, 1, (2, 0)), xp.linalg.det(x)

    assert_like_numpy(CPU, everything, integers(4, 2, 3, 3), tolerance=1e-12)


def test_mistakes_name_the_shapes(device):
    x = wz.zeros((2, 3), wz.float32, device=device)
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\) cannot be multiplied"):
        x @ x
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(1,\) differ"):
        wz.vecdot(x, x[0, :1])
    with pytest.raises(np.linalg.LinAlgError, match=r"square matrix, but the shape is \(2, 3\)"):
        wz.linalg.det(x)
    with pytest.raises(ValueError, match=r"\(2, 2\) and \(3,\) do not match"):
        wz.linalg.solve(x[:, :2], x[0])
    with pytest.raises(ValueError, match="invalid norm order 3 for matrices"):
        wz.linalg.matrix_norm(x, ord=3)


def test_a_kernel_is_told_that_it_cannot_call_a_function_of_the_host():
    @wz.kernel
    def factor(x):
        x[0] = wz.from_dlpack(x[0])

    with pytest.raises(wz.CompileError, match="`from_dlpack` cannot be called in a kernel"):
        factor(np.ones((1, 2, 2)), grid=1)


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a.swapaxes(1, 2) @ b.swapaxes(1, 2).mT,
        lambda a, b: a[:, :, :1] @ b[:1, :, :, :].mT[..., :9],
        lambda a, b: a[..., :9] @ b[0, 0, :, :9].mT[:, ::-1],
        lambda a, b: a[:, :, None].swapaxes(0, 1)[:3] @ b[None, :1, :2].mT,
    ],
)
def test_stacks_of_any_layout_are_multiplied_alike_each_time(device, product):
    rng = np.random.default_rng(0)
    for _ in range(2):
        a, b = rng.standard_normal((2, 2, 9, 10, 20), np.float32)
        found = product(*(wz.array(x, device=device) for x in (a, b)))
        np.testing.assert_allclose(found.numpy(), product(a, b), atol=1e-4)
