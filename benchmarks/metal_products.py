"""Products and attention on Metal, counted beside MLX's kernels.

Each of MLX's kernels has the tiles that MLX itself takes for a large problem of that kind.
"""

import struct

import numpy as np

import wootz as wz
from benchmarks._yardstick import beside, metallib, mlx
from benchmarks.harness import normal, row
from examples import attention, matmul, quantised

i32, f16 = np.int32, np.float16
RUN = 64
"""This many weights share a scale and a bias."""


def _on(device, *arrays):
    return [wz.asarray(array, device=device) for array in arrays]


def _product(device, dtype, m, k, n, transposed=False):
    host = normal(m, k).astype(dtype), normal(k, n, seed=1).astype(dtype)
    a, stored = _on(device, host[0], host[1].T.copy() if transposed else host[1])
    b, out = stored.T if transposed else stored, wz.empty((m, n), dtype, device=device)
    type, groups = np.dtype(dtype).name, (wz.cdiv(m, 64), wz.cdiv(n, 64))
    library, family, step = mlx(device), "steel_gemm_fused", 16
    if on_m5 := device.has_tensor_cores:
        library = wz.metal.load(metallib("macosx_26_0_arm64"), device=device)
        family, step = "steel_gemm_fused_nax", 256
    kernel = library[f"{family}_n{'nt'[transposed]}_{type}_{type}_bm64_bn64_bk{step}_wm2_wn2"]
    sizes = m, n, k, k, stored.shape[1], n, *groups[::-1], 0, 0, 0, 0, k // step, 1
    aligned = {200: m % 64 == 0, 201: n % 64 == 0, 202: k % step == 0}
    yield from beside(
        f"{m} x {k} @ {k} x {n}{' transposed' * transposed}, {type}{', matmul2d' * on_m5}",
        lambda: kernel(
            *(a, stored, None, out, struct.pack("<8i3q3i4x", *sizes)),
            groups=groups[::-1],
            group_size=(32, 2, 2),
            constants=aligned | dict.fromkeys((10, 100, 110), False),
        ),
        out,
        np.matmul(*host, dtype=float),
        {"tiles": lambda: matmul.matmul(a, b, out, groups=groups), "array": lambda: a @ b},
    )


@row("emulator")
def counted_products(device):
    yield from _product(device, f16, 128, 512, 128)
    yield from _product(device, f16, 128, 512, 128, transposed=True)
    yield from _product(device, np.float32, 128, 512, 128)
    yield from _product(device, f16, 101, 507, 123)
    m5 = wz.device("emulator", system="m5")
    yield from _product(m5, f16, 128, 512, 128)
    yield from _product(m5, f16, 128, 512, 128, transposed=True)


@wz.kernel
def _times_vector(a, x, out, BM: wz.Const = 16, BK: wz.Const = 256):
    m, total = wz.group.index(), wz.tile.zeros(BM, wz.float32)
    for k in range(0, len(x), BK):
        total += wz.tile.load(a, (m * BM, k), (BM, BK)) @ wz.tile.load(x, k, BK)
    wz.tile.store(out, m * BM, total)


def _vector_products(device, dtype, n=256, k=2048):
    host = normal(n, k).astype(dtype), normal(k, seed=1).astype(dtype)
    a, x, turned = _on(device, *host, host[0].T.copy())
    out, type = wz.empty(n, dtype, device=device), np.dtype(dtype).name

    def theirs(name, matrix, **launch):
        kernel, no_batch = mlx(device)[f"{name}_tm4_tn4_nc0_axpby0"], (1, 1, 0, 0)
        return lambda: kernel(
            matrix, x, None, out, k, n, matrix.shape[1], 1, 0, *no_batch, **launch
        )

    yield from beside(
        f"{n} x {k} @ vector, {type}",
        theirs(f"gemv_{type}_bm4_bn1_sm1_sn32", a, groups=n // 16, group_size=(32, 1, 4)),
        out,
        np.matmul(*host, dtype=float),
        {"tiles": lambda: _times_vector(a, x, out, groups=n // 16), "array": lambda: a @ x},
    )
    yield from beside(
        f"vector @ {k} x {n}, {type}",
        theirs(f"gemv_t_{type}_bm1_bn4_sm8_sn4", turned, groups=n // 64, group_size=(32, 4)),
        out,
        np.matmul(*host, dtype=float),
        {
            "tiles": lambda: _times_vector(turned.T, x, out, 64, 64, groups=n // 64),
            "array": lambda: x @ turned,
        },
    )


@row("emulator")
def counted_vector_products(device):
    yield from _vector_products(device, f16)
    yield from _vector_products(device, np.float32)


@wz.kernel
def _times_words(x, words, scales, biases, out, BM: wz.Const, BN: wz.Const, BK: wz.Const):
    """`x` times the transpose of weights in MLX's format, which has eight in each word."""
    m, n = wz.group.index(2)
    total, shifts = wz.tile.zeros((BM, BN), wz.float32), 4 * wz.tile.arange(8).astype(wz.uint32)
    for k in range(0, x.shape[1], BK):
        packed = wz.tile.load(words, (n * BN, k // 8), (BN, BK // 8))
        levels = (packed[:, :, None] >> shifts & 15).reshape(BN, BK // RUN, RUN).astype(x.dtype)
        scale = wz.tile.load(scales, (n * BN, k // RUN), (BN, BK // RUN))[:, :, None]
        bias = wz.tile.load(biases, (n * BN, k // RUN), (BN, BK // RUN))[:, :, None]
        total += wz.tile.load(x, (m * BM, k), (BM, BK)) @ (levels * scale + bias).reshape(BN, BK).T
    wz.tile.store(out, (m * BM, n * BN), total)


def _words(levels):
    eights = levels.reshape(len(levels), -1, 8).astype(np.uint32)
    return np.bitwise_or.reduce(eights << np.arange(0, 32, 4, np.uint32), axis=2)


def _quantised(device, m, tile, name, launch, k=2048, n=128):
    """Both formats hold the same weights: whole numbers from -8 to 7, times a scale."""
    levels, x = np.random.default_rng(0).integers(0, 16, (n, k)), normal(m, k).astype(f16)
    scales = np.exp2(np.rint(normal(n, k // RUN, seed=1))).astype(f16)
    expected = x.astype(float) @ ((levels - 8) * scales.repeat(RUN, 1)).T
    low, high = np.split(levels.T.reshape(-1, quantised.RUN, n).astype(np.uint8), 2, axis=1)
    in_bytes = (low | high << 4).reshape(-1, n), scales.T.repeat(RUN // quantised.RUN, 0)
    in_bytes, (x, *in_words) = (
        _on(device, *in_bytes),
        _on(device, x, _words(levels), scales, -8 * scales),
    )
    out, kernel = wz.empty((m, n), f16, device=device), mlx(device)[name]
    no_batch = 0, 0, 0, 0, 0, 0, 0, 0
    yield from beside(
        f"{m} x {k} @ {k} x {n} of 4 bits",
        lambda: kernel(*in_words, x, out, k, n, *[m] * (m > 1), *no_batch, **launch),
        out,
        expected,
        {
            "words": lambda: _times_words(x, *in_words, out, *tile, groups=(1, n // tile[1])),
            "bytes": lambda: quantised.linear(x, *in_bytes, out, m, groups=(1, n // 64)),
        },
    )


@row("emulator")
def counted_4_bit_products(device):
    name = "affine_qmv_fast_float16_t_gs_64_b_4_hgs_0_batch_0_pr_0_r_4"
    yield from _quantised(device, 1, (1, 8, 1024), name, {"groups": (1, 16), "group_size": (32, 2)})
    name = "affine_qmm_t_float16_t_gs_64_b_4_hgs_0_alN_1_batch_0_bm_32_bn_32"
    yield from _quantised(device, 32, (32, 64, 64), name, {"groups": 4, "group_size": (32, 2, 2)})


def _attention(device, depth, causal, length=256):
    host = [normal(1, 1, length, depth, seed=seed).astype(f16) for seed in range(3)]
    given, out = _on(device, *host), wz.empty(host[0].shape, f16, device=device)
    keys = 32 if depth < 128 else 16
    name = f"steel_attention_float16_bq32_bk{keys}_bd{depth}_bv{depth}_wm4_wn1_maskfloat16"
    blocks, strides = [length // 32, length // keys] * 2, [0, 0, depth] * 4
    sizes = 1, 1, depth, length, length, 1, depth**-0.5, *blocks, 0, 0, 0, *strides
    constants = {200: True, 201: True, 300: False, 301: causal, 302: False, 303: False, 304: 0}
    yield from beside(
        f"{'causal ' * causal}attention {length} x {depth}",
        lambda: mlx(device)[name](
            *(*given, out, struct.pack("<6if7i12q", *sizes)),
            groups=length // 32,
            group_size=(32, 4),
            constants=constants,
        ),
        out,
        attention.reference(*host, causal),
        {
            "tiles": lambda: attention.attention(
                *given, out, depth, causal, groups=(1, 1, length // 64)
            )
        },
    )


@row("emulator")
def counted_attention(device):
    yield from _attention(device, 64, False)
    yield from _attention(device, 128, False)
    yield from _attention(device, 128, True, 512)
