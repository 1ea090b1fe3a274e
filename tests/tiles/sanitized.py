"""The programs that `test_sanitizer.py` runs under NVIDIA's sanitizer. An argument names one."""

import sys

import numpy as np

import wootz as wz
from examples import attention, layer_norm, matmul, quantised, staged_matmul
from wootz.runtime import allocator


def _halves(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def examples(device):
    """Each example, and then the benchmarks' tiles, at edges and with enough steps to pipeline."""
    for example in (matmul, staged_matmul, attention, quantised, layer_norm):
        example.main(device)
    for tile in ((256, 128, 64), (64, 128, 64), (16, 32, 256)):
        for k in (1000, 1004, 1001):  # Rows at multiples of 16, 8 and 2 bytes.
            a, b, c = _halves(300, k), _halves(k, 200), np.empty((300, 200), np.float32)
            groups = wz.cdiv(300, tile[0]), wz.cdiv(200, tile[1])
            matmul.matmul(a, b, c, *tile, groups=groups, device=device)
            np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-2)
    for causal in (False, True):
        q, k, v, out = _halves(4, 1, 2, 600, 128)
        attention.attention(q, k, v, out, 128, causal, 128, 128, groups=(1, 2, 5), device=device)
        np.testing.assert_allclose(out, attention.reference(q, k, v, causal), atol=4e-3)


def overrun(device):
    @wz.kernel(boundscheck=False)
    def count(out):
        out[wz.index()] = wz.index()

    count(np.zeros(100, np.int32), grid=101, device=device)


def race(device):
    @wz.kernel(group_size=64)
    def mirror(out):
        t, slots = wz.group.thread(), wz.group.array(64, wz.int32)
        slots[t] = t
        out[t] = slots[63 - t]

    mirror(np.zeros(64, np.int32), groups=1, device=device)


if __name__ == "__main__":
    allocator.size_class = lambda size: max(size, 1)  # The sanitizer must see where an array ends.
    globals()[sys.argv[1]](wz.device("cuda"))
