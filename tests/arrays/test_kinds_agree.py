"""Arrays, `wz.jit`, tiles and a kernel's matrices give what NumPy does for the same expression."""

import warnings

import numpy as np
import pytest
from harness.arrays import on
from numpy.testing import assert_allclose

import wootz as wz

X = np.float32([[1.5, -2, 0], [4, -1, 7]])
KINDS = {
    "array": "def f(x):\n    return {}",
    "jit": "@wz.jit\ndef f(x):\n    return {}",
    "matrix": """
@wz.kernel
def f(a, out):
    x = wz.load(a, (2, 3))
    result = {}
    assert result.shape == SHAPE and result.dtype == out.dtype
    out[...] = result""",
    "tile": """
@wz.kernel
def f(a, out):
    x = wz.tile.load(a, (0, 0), (2, 3))
    result = {}
    assert result.shape == SHAPE and result.dtype == out.dtype
    wz.tile.store(out, (0,) * out.ndim, result)""",
}


def evaluate(kind, expression, device, like=X):
    names = {"xp": wz if kind == "array" else np, "SHAPE": like.shape}
    f = wz.from_source(KINDS[kind].format(expression), names)
    if kind in ("array", "jit"):
        return np.asarray(f(on(device, X) if kind == "array" else X))
    f(
        X,
        out := np.zeros_like(like),
        groups=1,
        group_size=32 if kind == "tile" else 1,
        device=device,
    )
    return out


def cases(*rows):
    return [(kind, *rest) for kinds, *rest in rows for kind in kinds.split()]


@pytest.mark.parametrize(
    ("kind", "expression"),
    cases(
        ("array jit tile", "xp.var(x, 1, correction=1)"),
        ("array jit tile", "xp.var(x, 1, ddof=xp.uint8(200))"),
        ("array jit", "xp.roll(x, xp.uint8(1), 1)"),
        ("array jit", "xp.roll(x, xp.int8(-128), 1)"),
        ("matrix tile", "xp.dot(x, x.reshape(2, 3, 1))"),
        ("array tile", "xp.concat(x)"),
        ("array tile", "xp.stack(x, 1)"),
        ("array jit tile", "xp.concat((x.astype(xp.float16), xp.int8(x), xp.uint8(abs(x))))"),
        ("array jit tile", "xp.concat((xp.int8(x), xp.uint8(abs(x)), x.astype(xp.float16)))"),
        ("array jit matrix tile", "xp.where(x * 1j, x + 1, 9)"),
    ),
)
def test_values(device, kind, expression):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        expected = eval(expression.replace("xp.uint8(200)", "200"), {"xp": np, "x": X})
    assert_allclose(evaluate(kind, expression, device, expected), expected, 1e-6, strict=True)


@pytest.mark.parametrize("kind", ["matrix", "tile"])
def test_the_cross_products_of_rows_of_two_are_numbers(device, kind):
    """The latest NumPy no longer has these, so they are written out."""
    expected = X[:, 0] * X[:, 2] - X[:, 1] * X[:, 1] + X[:, 0]
    found = evaluate(kind, "xp.cross(x[:, :2], x[:, 1:]) + x[:, 0]", device, expected)
    assert_allclose(found, expected, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("kind", "expression", "error", "message"),
    cases(
        ("array jit tile", "xp.var(x[None], 0, ddof=1, correction=1)", ValueError, "both"),
        ("array jit tile", "x[None].std(0, ddof=1, correction=0)", ValueError, "both"),
        ("jit matrix tile", "xp.clip(x, 0, 2, max=1)", ValueError, "not both"),
        ("array jit tile", "x + xp.full_like(xp.int8(x), 300)", OverflowError, "300"),
        ("array jit", "xp.arange(-2, 2, dtype=xp.uint8)", OverflowError, "-2"),
        (
            "array jit",
            "xp.arange(xp.uint64(x[1, 0]) + 2**63, xp.uint64(x[1, 2]) + 2**63)",
            OverflowError,
            None,
        ),
        ("tile", "xp.cumulative_sum(x)", wz.CompileError, "`axis` must be given"),
    ),
)
def test_errors(device, kind, expression, error, message):
    with pytest.raises(error, match=message):
        evaluate(kind, expression, device)


def test_products_of_numpys_arrays():
    cube = np.arange(8).reshape(2, 2, 2)
    assert wz.dot(cube, cube).tolist() == np.dot(cube, cube).tolist()
    assert wz.matmul(cube, cube).tolist() == (cube @ cube).tolist()
    assert wz.cross(X, X[::-1]).tolist() == np.cross(X, X[::-1]).tolist()


def test_clipping_by_nothing_gives_a_new_array():
    x = X.copy()
    wz.jit(lambda x: np.clip(x, None, None))(x)[...] = 0
    assert x.tolist() == X.tolist()
