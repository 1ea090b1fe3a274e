"""Arrays among NumPy's functions and SciPy's, in print, and in memory."""

import subprocess
import sys

import numpy as np
import pytest
from harness.arrays import assert_same, on

import wootz as wz

DATA = np.float32([[1, 4], [9, 16]])


def test_numpys_ufuncs_and_methods_run_on_the_device(device):
    calls = [
        lambda x: np.sqrt(x),
        lambda x: DATA - x,
        lambda x: np.subtract.outer(x[0], x[1]),
        lambda x: np.add.reduce(x),
        lambda x: np.sum(x, axis=0),
        lambda x: np.subtract(x, DATA.T.copy(), out=x, where=DATA > 2),
    ]
    for call in calls:
        found = call(on(device, DATA))
        assert found.device is device
        assert_same(found, call(DATA.copy()))
    host = DATA.copy()
    host -= on(device, DATA)
    assert not host.any()


def test_numpy_runs_what_the_device_cannot(device):
    x, third = on(device, DATA), DATA.astype(float) / 3
    assert np.allclose(x / 3, third) and np.array_equal(x, on("cpu", DATA))
    for found in (np.kron(x, x), np.take(x, [9], mode="clip")):
        assert type(found) is np.ndarray
    assert_same(np.concatenate([x, DATA]), np.concatenate([DATA, DATA]))
    assert_same(wz.full((1, 2), wz.vec(1, 2), device=device), [[1, 2]])


def test_a_ufunc_that_wootz_lacks_is_refused_and_not_run_on_the_host():
    with pytest.raises(TypeError, match="NotImplemented"):
        np.frompyfunc(abs, 1, 1)(on("cpu", DATA))


def test_an_array_prints_as_numpys_and_reads_only_what_it_shows(device):
    x = on(device, DATA)
    assert (str(x), str(x[0, 0]), f"{x[1, 0]:.2f}") == (str(DATA), "1.0", "9.00")
    row = np.arange(1 << 10, dtype=np.int32)
    shape = (1 << 40, len(row))
    assert str(wz.broadcast_to(on(device, row), shape)) == str(np.broadcast_to(row, shape))
    assert repr(x[:0]) == f"Array([], shape=(0, 2), dtype=float32, device={device.name!r})"


def test_only_cuda_arrays_have_the_cuda_array_interface(device):
    x = on(device, DATA)
    if device.name != "cuda":
        assert not hasattr(x, "__cuda_array_interface__")
        return
    whole, column = x.__cuda_array_interface__, x[:, 1].__cuda_array_interface__
    assert (whole["shape"], whole["typestr"], whole["strides"]) == ((2, 2), "<f4", None)
    assert (column["data"], column["strides"]) == ((whole["data"][0] + 4, False), (8,))


SCIPY = """
import os
os.environ["SCIPY_ARRAY_API"] = "1"
import numpy as np, wootz as wz
from scipy import integrate, special, stats

data = np.random.default_rng(0).random((6, 9))
calls = (
    lambda x: special.logsumexp(x, axis=1),
    lambda x: stats.zscore(x, axis=0),
    lambda x: integrate.cumulative_trapezoid(x, dx=0.5),
)
for call in calls:
    found = call(wz.asarray(data))
    assert isinstance(found, wz.Array)
    np.testing.assert_allclose(found.numpy(), call(data))
"""


def test_scipy_computes_with_these_arrays(monkeypatch):
    """SciPy reads its mode when it is imported, so this takes a process of its own."""
    monkeypatch.setenv("WOOTZ_DEVICE", "cpu")
    subprocess.run([sys.executable, "-c", SCIPY], check=True)


def test_a_view_keeps_its_memory_and_trimming_returns_the_rest(device):
    def settled():
        device.synchronize()
        return device.memory().used

    size, before = 1 << 16, settled()
    view = wz.zeros(size, wz.uint8, device=device)[5:]
    wz.full(size, 9, wz.uint8, device=device)
    assert (settled(), view[0].item()) == (before + size, 0)
    del view
    assert settled() == before
    assert device.memory().cached >= 2 * size
    device.trim()
    assert device.memory() == (before, 0)


def test_temporaries_reuse_their_memory(device):
    def held_after(steps):
        x = wz.zeros(1000, wz.int32, device=device)
        for _ in range(steps):
            x = x + 1
            device.synchronize()
        assert x[0].item() == steps
        return sum(device.memory())

    assert held_after(3) >= held_after(30)


@pytest.mark.not_emulated
def test_an_array_may_have_more_elements_than_32_bits_count(device):
    size = (1 << 31) + 16
    x = wz.empty(size, wz.uint8, device=device)
    x[...] = wz.asarray([7], wz.uint8, device=device)
    x[[size - 2, 3]] = 1
    x += 1
    assert x[[0, 3, 1 << 31, -2, -1]].tolist() == [8, 2, 8, 2, 8]
