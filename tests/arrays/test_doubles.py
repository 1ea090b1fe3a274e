"""Arrays of doubles keep their digits on every device, and float32 work on Metal needs none."""

import math

import numpy as np
import pytest
from harness.algorithms import normal

import wootz as wz
from wootz.passes.doubles import software

OPERANDS = {
    "v": normal(4, dtype="d"),
    "m": normal(20, 20, dtype="d"),
    "long": normal(3000, dtype="d"),
    "z": normal(3, 64, dtype="D"),
    "k": np.int32([2, 0, -1, 123_456_789]),
}


def evaluated(expression, xp, operands):
    return eval(expression, {"xp": xp, "np": np, "math": math, **operands})


@pytest.mark.parametrize(
    "expression",
    [
        "xp.exp(v) * 0.1 + [0.1, 0.2, 0.3, 0.4]",
        "xp.concat([v, [0.1]])",
        "xp.searchsorted(v[:1] * 0 + 0.1, [0.1, 0.1 + 1e-12])",
        "xp.divide(k, 3, out=v)",
        "v.astype(np.float32) * np.float64(0.1)",
        "long.std()",
        "long.cumsum()",
        "xp.sort(long[:300])",
        "m @ m.T",
        "xp.linalg.solve(m, m[0])",
        "xp.fft.fft(z)",
    ],
)
def test_a_result_has_the_precision_of_numpys(device, expression):
    ours = {name: wz.asarray(x, device=device, copy=True) for name, x in OPERANDS.items()}
    expected = evaluated(expression, np, {name: x.copy() for name, x in OPERANDS.items()})
    found = evaluated(expression, wz, ours).numpy()
    np.testing.assert_allclose(found, expected, 1e-12, 1e-12, strict=True)


def test_mapped_and_fused_functions_work_in_pythons_floats(device):
    k = wz.asarray([99_980_000, 123_456_789], device=device)
    assert wz.map(lambda n: int(math.sqrt(n)), k).tolist() == [9998, 11111]
    cancelling = wz.asarray([123_456_789, -123_456_788], device=device)
    assert wz.mapreduce(lambda n: n / 2, lambda a, b: a + b, cancelling).item() == 0.5

    def mixed(k, v):
        return k / 3 + v * 0.1

    v = wz.asarray([0.1, 0.2], wz.float64, device=device)
    np.testing.assert_allclose(wz.fuse(mixed)(k, v).numpy(), mixed(k, v).numpy(), 1e-15)


def test_draws_keep_the_digits_of_their_bounds(device):
    low = wz.asarray([1 + 2.0**-40], wz.float64, device=device)
    draws = wz.random.default_rng(0, device).uniform(low, 1 + 2.0**-39, 50, wz.float64).numpy()
    assert len(set(draws)) > 40 and draws.min() >= 1 + 2.0**-40 and draws.max() < 1 + 2.0**-39


@wz.kernel
def scatter_sines(x, places, k, out):
    out[places[wz.index()]] += wz.sin(k * x[wz.index()])


def gradients(x, places):
    def loss(x, k, c):
        out = wz.zeros(3, x.dtype, device=x.device)
        scatter_sines(x, places, k, out, grid=len(x))
        return (out * c / (places[:3] + 1)).sum()

    return wz.grad(loss, (0, 1, 2))(x, 0.1, 0.1)


def assert_gradients(device, dtype, tolerance):
    x, places = normal(70, dtype=dtype), np.arange(70, dtype=np.int32) % 3
    by_x, *by_numbers = gradients(*(wz.asarray(each, device=device) for each in (x, places)))
    sines, cosines = (f(0.1 * x.astype("d")) / (places + 1) for f in (np.sin, np.cos))
    np.testing.assert_allclose(by_x.numpy(), (0.01 * cosines).astype(dtype), tolerance, strict=True)
    assert by_numbers == pytest.approx([0.1 * (x * cosines).sum(), sines.sum()], rel=tolerance)


def test_gradients_through_colliding_updates(device):
    assert_gradients(device, "d", 1e-13)


@pytest.fixture
def strict_metal(monkeypatch):
    """A Metal that may only convert doubles. No other test compiles for its system, so that none of
    its kernels comes from a cache.
    """

    def routine(library, name, *types, real=software._routine):
        assert name in ("to_float32", "from_float32"), f"float32 work uses a double's `{name}`"
        return real(library, name, *types)

    monkeypatch.setattr(software, "_routine", routine)
    return wz.device("emulator", compiler="air", system="macos14")


@pytest.mark.parametrize(
    "expression",
    [
        "k / 3 + xp.sqrt(abs(k)) * v + xp.where(v > 0.5, 0.1, 0.2) + v ** k[0] + v.round(2)",
        "xp.fuse(lambda: (k / 7 + v * 0.1).mean())()",
        "k.mean() + k.std() + long.var() + xp.median(k) + xp.linalg.norm(k) + long.cumsum()[-1]",
        "xp.linalg.solve(m @ m.T, m[0]) + xp.linalg.slogdet(m)[1] + xp.linalg.svdvals(m)",
        "xp.fft.ifft(z)[0, :3] + xp.fft.rfft(k) + xp.fft.fft(m[0, :17])[:3] + xp.exp(z[0, :3])",
        "xp.linspace(0, 1, 4, device=v.device) + xp.fft.fftfreq(4, device=v.device)",
        "(rng := xp.random.default_rng(0, v.device)).normal(v, 0.1) + rng.uniform(0.1, 0.7, 4)",
    ],
)
def test_float32_work_on_metal_needs_no_doubles(strict_metal, expression):
    narrow = {"d": "f", "D": "F", "i": "i"}
    operands = {
        name: wz.asarray(x, narrow[x.dtype.char], device=strict_metal)
        for name, x in OPERANDS.items()
    }
    found = evaluated(expression, wz, operands)
    assert found.dtype in (wz.float32, wz.complex64) and np.isfinite(found.numpy()).all()


def test_nor_do_its_gradients(strict_metal):
    assert_gradients(strict_metal, "f", 1e-4)
