"""Complex numbers, against NumPy and `cmath`."""

import cmath
import operator as op

import numpy as np
import pytest
from harness import apply
from harness.edge_values import COMPLEX, agree, assert_like_numpy, pairs

import wootz as wz


def plane(dtype, sizes):
    """Every complex number whose parts have these sizes, with either sign: of zero too."""
    parts = np.array([*sizes, *(-size for size in sizes)])
    z = np.empty(len(parts) ** 2, dtype)
    z.real, z.imag = pairs(parts, parts)
    return z


@pytest.mark.parametrize("name", COMPLEX)
def test_operators_are_numpys(device, name):
    z = plane(np.dtype(name), [0.0, 0.75, 3.0])
    functions = (
        *(op.add, op.sub, op.mul, op.truediv, op.eq, op.ne, np.logical_and, np.logical_xor),
        lambda a, b: -a + (+b) + a.conjugate() * b.real + b.imag,
        lambda a, b: np.square(a) + a**3 + a / 2 + 1j * np.rint(b),
        lambda a, b: np.where(a == b, a, 2) + abs(b) + np.sign(a),
        lambda a, b: np.reciprocal(a + 1),
        lambda a, b: (b + 1) ** -2,
    )
    assert_like_numpy(device, functions, *pairs(z, z), ulps=4)


@pytest.mark.parametrize("name", COMPLEX)
def test_division_and_length_survive_the_ends_of_the_range(device, name):
    info = np.finfo(np.dtype(name))
    z = plane(np.dtype(name), [float(info.max) / 16, float(info.tiny) * 16, 1.0])
    functions = (op.truediv, lambda a, b: abs(a), lambda a, b: np.sqrt(a), lambda a, b: np.log(a))
    assert_like_numpy(device, functions, z, z * (1 - 2j), ulps=8)


@pytest.mark.parametrize("name", COMPLEX)
def test_functions_with_branch_cuts_take_the_side_of_the_zeros_sign(device, name):
    z = plane(np.dtype(name), [0.0, 1e-12, 0.3, 0.9, 1.0, 2.5, 1e4, 1e20])
    functions = (np.sqrt, np.log, np.log2, np.log10, np.arcsin, np.arccos, np.arctan)
    assert_like_numpy(device, (*functions, np.arcsinh, np.arccosh, np.arctanh), z, ulps=8)


@pytest.mark.parametrize("name", COMPLEX)
def test_exponential_functions_are_near_numpys(device, name):
    z = plane(np.dtype(name), [0.0, 1e-12, 0.3, 1.0, 2.5, 30.0])
    functions = (np.exp, np.expm1, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh)
    assert_like_numpy(device, functions, z, ulps=12)


@pytest.mark.parametrize("name", COMPLEX)
def test_powers_are_near_numpys(device, name):
    z = plane(np.dtype(name), [0.0, 0.5, 2.0])
    functions = (op.pow, lambda a, b: np.exp2(a), lambda a, b: np.log1p(a), lambda a, b: a**0.5)
    assert_like_numpy(device, functions, *pairs(z, z), ulps=32)


@pytest.mark.parametrize("name", COMPLEX)
def test_a_part_that_does_not_overflow_is_kept(device, name):
    dtype = np.dtype(name)
    steep = float(np.log(np.finfo(dtype).max))
    z = plane(dtype, [0.0, 1e-30, 1.5, steep + 0.5, steep * 1.5])
    found = apply(device, lambda z: (np.exp(z), np.sinh(z), np.cos(z)), z, dtype=(dtype,) * 3)
    with np.errstate(all="ignore"):
        expected = np.array([np.exp(z), np.sinh(z), np.cos(z)])
    np.testing.assert_allclose(
        np.array(found).view(z.real.dtype), expected.view(z.real.dtype), 1e-5, 1e-37
    )


def test_the_sign_of_a_huge_number_is_its_direction(device):
    z = np.complex64([complex(np.inf, 1), complex(1, -np.inf), 3e38 + 3e38j])
    np.testing.assert_allclose(apply(device, np.sign, z), [1, -1j, (1 + 1j) / 2**0.5], rtol=1e-6)


def test_whole_powers_of_i_are_exact(device):
    n = np.arange(-8, 9, dtype=np.int8)
    found = apply(device, lambda n: 1j**n, n, dtype=np.complex64)
    assert found.tolist() == [1j ** int(k) for k in n]


def test_numbers_that_are_not_finite_are_classified(device):
    z = plane(np.complex64, [1.0, np.inf, np.nan])
    assert_like_numpy(device, (np.isnan, np.isinf, np.isfinite, np.logical_not, abs), z, ulps=4)


def test_cmath_is_cpythons(device):
    def everything(z):
        return (
            *(cmath.sqrt(z), cmath.exp(z), cmath.log(z), cmath.log(z, 3), cmath.log10(z)),
            *(cmath.asin(z), cmath.atanh(z), cmath.cos(z), cmath.sqrt(z.real), cmath.phase(z)),
            *(cmath.rect(*cmath.polar(z)), cmath.isclose(z, z + 0.001, rel_tol=1e-3)),
            cmath.isfinite(z),
        )

    z = plane(np.complex64, [0.25, 2.0])
    expected = np.array([everything(complex(v)) for v in z]).astype(np.complex64).T
    found = apply(device, everything, z, dtype=(np.complex64,) * len(expected))
    assert agree(np.array(found), expected, ulps=8).all()


def test_complex_numbers_have_no_order():
    with pytest.raises(wz.CompileError, match="`less` is not defined for a complex64"):
        apply("cpu", op.lt, np.complex64([1]), np.complex64([2]))


def test_the_imaginary_part_is_never_dropped_silently():
    with pytest.raises(wz.CompileError, match="a complex64 cannot become float32"):
        apply("cpu", lambda z: z, np.complex64([1]), dtype=np.float32)
