"""Runs one expression on Wootz's arrays and on NumPy's, and compares the results."""

import numpy as np

import wootz as wz
from harness import is_metal


def normal(*shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    real, imag = rng.standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real, dtype)


def integers(high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng(seed).integers(high, size=shape).astype(dtype)


def assert_same(found, expected, device, tolerance=0.0, has_doubles=False):
    """The shapes and types are equal, and the values within `tolerance` of the largest.

    On Metal a result is a double only if an operand `has_doubles`.
    """
    if isinstance(expected, tuple):
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, device, tolerance, has_doubles)
        return
    expected = np.asarray(expected)
    dtype = expected.dtype.name
    if is_metal(device) and not has_doubles:
        dtype = {"float64": "float32", "complex128": "complex64"}.get(dtype, dtype)
    assert (found.shape, found.dtype.name, found.device) == (expected.shape, dtype, device)
    if not tolerance:
        np.testing.assert_array_equal(found.numpy(), expected)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=tolerance * float(scale))


def assert_like_numpy(device, function, *arrays, tolerance=0.0, reference=np):
    """`function(namespace, *arrays)` gives the same for Wootz as for `reference`."""
    found = function(wz, *(wz.asarray(x, device=device, copy=True) for x in arrays))
    with np.errstate(all="ignore"):
        expected = function(reference, *map(reference.asarray, arrays))
    has_doubles = any(np.asarray(x).dtype.char in "dD" for x in arrays)
    assert_same(found, expected, device, tolerance, has_doubles)
