"""`matmul2d` in Apple-compiled kernels. Each assumes one GPU's lane layout: it must be right in
that one, and wrong in the other.
"""

import numpy as np
import pytest
from harness.algorithms import normal
from harness.emulator import flags, packed, run
from ml_dtypes import bfloat16

from wootz.emulator.executor import BuildError
from wootz.emulator.executor.tensors import m4_layout, m5_layout


@pytest.mark.parametrize(
    ("order", "dtype", "error"),
    [*((order, np.float16, 0.02) for order in ("nn", "nt", "tn", "tt")), ("nn", bfloat16, 0.13)],
)
def test_mlx_multiplies_in_the_layout_of_an_m5(mlx_for_metal4, order, dtype, error):
    m, n, k, type = 50, 70, 40, np.dtype(dtype).name
    a, b = normal(m, k, dtype=dtype), normal(k, n, seed=1, dtype=dtype)
    stored = [x.T.copy() if way == "t" else x for x, way in zip((a, b), order, strict=True)]
    strides = (x.shape[1] for x in stored)
    parameters = packed("<8i3q3i4x", m, n, k, *strides, n, 2, 1, 0, 0, 0, 0, k // 256, 1)
    name = f"steel_gemm_fused_nax_{order}_{type}_{type}_bm64_bn64_bk256_wm2_wn2"
    constants = flags(dict.fromkeys((10, 100, 110, 200, 201, 202), 0))

    def error_in(layout):
        kernel, out = mlx_for_metal4.kernel(name, constants, layout), np.zeros((m, n), dtype)
        run(kernel, *stored, None, out, parameters, threads=(64, 2, 2), group=(32, 2, 2))
        return abs(out.astype(float) - a.astype(float) @ b.astype(float)).max()

    assert error_in(m5_layout) < error
    assert error_in(m4_layout) > 10


@pytest.mark.parametrize(
    ("gpu", "own", "other"), [("a10", m5_layout, m4_layout), ("a9", m4_layout, m5_layout)]
)
def test_pytorch_has_attention_for_each_layout(pytorch, gpu, own, other):
    q, k, v = (normal(n, 64, seed=seed, dtype=np.float16) for seed, n in enumerate((20, 40, 40)))
    weights = np.exp(q.astype(float) @ k.T / 8)
    expected = weights / weights.sum(1, keepdims=True) @ v
    parameters = packed("<6i2f12q", 1, 1, 64, 20, 40, 1, 0.125, 1, *[0, 0, 64] * 4)
    name = f"prefill_attention_mpp_{gpu}_float16_bq64_bk32_bd64_wm4_wn1_hm0_dc0_maskfloat16"

    def error_in(layout):
        kernel, out = pytorch.kernel(name, {}, layout), np.zeros_like(q)
        run(kernel, q, k, v, out, parameters, np.zeros(4, np.int64), q, threads=(32, 4))
        return abs(out - expected).max()

    assert error_in(own) < 0.001
    assert error_in(other) > 0.5


def test_a_shape_whose_layout_nobody_knows_is_refused(pytorch):
    with pytest.raises(BuildError, match="limit of the emulator"):
        pytorch.kernel("applySYRKTrailingU_64_64_4")
