"""`einsum`, `pad` and `median` take NumPy's arguments. Each has one body, so these random calls run
it where that is quickest, on a host's vectors and matrices; `test_every_kind.py` has the others.
"""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wootz as wz
from wootz.language.matrices import as_value

TYPES = [np.dtype(code) for code in "?bBiLefdF"]
SEEDS = range(300)


def some(rng, shape, dtypes=TYPES):
    dtype = dtypes[rng.integers(len(dtypes))]
    real, imaginary = rng.integers(0 if dtype.kind in "bu" else -4, 5, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def assert_alike(name, *arguments, **options):
    ours = [as_value(x) if isinstance(x, np.ndarray) else x for x in arguments]
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = getattr(np, name)(*arguments, **options)
    except ValueError:
        with pytest.raises(ValueError):
            getattr(wz, name)(*ours, **options)
        return
    found, call = getattr(wz, name)(*ours, **options), repr((arguments, options))
    tolerance = 1e-2 if expected.dtype == np.float16 else 1e-6
    assert_allclose(np.asarray(found), expected, tolerance, tolerance, err_msg=call, strict=True)


def test_einsum():
    for rng in map(np.random.default_rng, SEEDS):
        sizes = dict(zip("abcD", rng.integers(1, 4, 4), strict=True))
        words, operands = [], []
        for _ in range(rng.integers(1, 4)):
            word = "".join(rng.choice(list(sizes), rng.integers(0, 4)))
            shape = [1 if rng.random() < 0.05 else sizes[letter] for letter in word]
            if rng.random() < 0.2:
                word, shape = word + "...", shape + [2, 3][rng.integers(0, 3) :]
            words.append(word)
            operands.append(some(rng, shape))
        letters = sorted(set("".join(words)) - {"."})
        kept = "".join(rng.permutation(letters)[: rng.integers(0, 4)])
        result = rng.choice(["", f"->{kept}", f"->...{kept}"])
        assert_alike("einsum", ",".join(words) + result, *operands)


def test_pad():
    def pairs(rng, ndim, least=0):
        shape = [(), (1,), (2,), (1, 2), (ndim, 1), (ndim, 2)][rng.integers(6)]
        return rng.integers(least, 8, shape).tolist()

    for rng in map(np.random.default_rng, SEEDS):
        x = some(rng, rng.integers(1, 5, rng.integers(1, 4)), TYPES[1:-1])
        style = {"reflect_type": "odd"} if rng.random() < 0.5 else {}
        lengths = {"stat_length": pairs(rng, x.ndim, 1)} if rng.random() < 0.5 else {}
        modes = {
            "constant": {"constant_values": pairs(rng, x.ndim)},
            "linear_ramp": {"end_values": pairs(rng, x.ndim)},
            **{mode: {} for mode in ("edge", "wrap")},
            **dict.fromkeys(("reflect", "symmetric"), style),
            **dict.fromkeys(("maximum", "minimum", "mean", "median"), lengths),
        }
        mode = str(rng.choice(list(modes)))
        assert_alike("pad", x, pairs(rng, x.ndim), mode, **modes[mode])
    assert_alike("pad", np.ones((2, 2)), {-1: (1, 2)})
    for mode in ("constant", "edge", "maximum"):
        assert_alike("pad", np.ones((0, 2)), ((1, 0), (0, 0)), mode)
        assert_alike("pad", np.ones((0, 2)), ((0, 0), (1, 1)), mode)


def test_median():
    for rng in map(np.random.default_rng, SEEDS):
        x = some(rng, rng.integers(0, 6, rng.integers(0, 4)))
        if x.dtype.kind == "f":
            x[rng.random(x.shape) < 0.05] = rng.choice([np.nan, np.inf])
        axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, 3)].tolist())
        if x.size or len(axes) == 1:
            axis = axes if x.ndim and (rng.random() < 0.8 or not x.size) else None
            assert_alike("median", x, axis, keepdims=bool(rng.integers(2)))


def test_their_derivatives_come_with_them():
    def f(x):
        return wz.einsum("i,i", wz.pad(x, (1, 0), "edge"), wz.pad(x, (0, 1))) + wz.median(x)

    expected = [2 * 3 + 1, 3 + 2, 1 + 1]  # Of x0 x0 + x0 x1 + x1 x2, and the median x2.
    assert wz.grad(f)(np.array([3.0, 1, 2])).tolist() == expected
    assert wz.grad(f)(wz.vec(3.0, 1, 2)).tolist() == expected


def test_a_tile_has_their_derivatives(device):
    @wz.kernel
    def k(x, out):
        t = wz.tile.load(x, 0, 3)
        out[0] = wz.einsum("i,i", wz.pad(t, (1, 0), "edge"), wz.pad(t, (0, 1))) + wz.median(t)

    x, out = wz.Dual(np.float32([3, 1, 2]), np.zeros(3, "f")), wz.Dual(*np.ones((2, 1), "f"))
    k.vjp(x, out, groups=1, device=device)
    assert x.shadow.tolist() == [7, 5, 2]
