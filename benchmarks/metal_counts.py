"""Elementwise work, reductions and softmax on Metal, counted beside MLX's kernels.

Each of MLX's kernels is chosen and launched as MLX itself would do it for these sizes.
"""

import numpy as np

import wootz as wz
from benchmarks import kernels
from benchmarks._yardstick import beside, mlx
from benchmarks.harness import normal, row

u32, u64, i32, i64 = np.uint32, np.uint64, np.int32, np.int64


def _threads_for(length):
    """MLX gives a thread 4 elements of a row."""
    return min(32 * wz.cdiv(length, 4 * 32), 1024)


@wz.kernel
def _exp(x, out):
    i = wz.index()
    out[i] = wz.exp(x[i])


@wz.kernel
def _add_bias(x, bias, out):
    i, j = wz.index(2)
    out[i, j] = x[i, j] + bias[j]


@wz.kernel
def _row_sums(x, out):
    row, total = x[wz.group.index()], 0.0
    for j in range(wz.group.thread(), len(row), wz.group.size()):
        total += row[j]
    total = wz.group.sum(total)
    if wz.group.thread() == 0:
        out[wz.group.index()] = total


def _flat(device, dtype, n=70_001):
    host = normal(n).astype(dtype), normal(n, seed=1).astype(dtype)
    x, y = (wz.asarray(array, device=device) for array in host)
    out, name, threads = wz.empty_like(x), np.dtype(dtype).name, wz.cdiv(n * x.itemsize, 8)
    yield from beside(
        f"x + y, {n:,} {name}",
        lambda: mlx(device)[f"vvn_Add{name}"](x, y, out, u32(n), grid=threads),
        out,
        np.add(*host, dtype=float),
        {"kernel": lambda: kernels.add(x, y, out, grid=n), "array": lambda: x + y},
    )
    yield from beside(
        f"exp, {n:,} {name}",
        lambda: mlx(device)[f"vn_Exp{name}{name}"](x, out, u32(n), grid=threads),
        out,
        np.exp(host[0], dtype=float),
        {"kernel": lambda: _exp(x, out, grid=n), "array": lambda: wz.exp(x)},
    )


@row("emulator")
def counted_elementwise(device):
    yield from _flat(device, np.float32)
    yield from _flat(device, np.float16)
    host = normal(150, 500), normal(500, seed=1)
    x, bias = (wz.asarray(array, device=device) for array in host)
    out, strides = wz.empty_like(x), (np.array([500, 1], i64), np.array([0, 1], i64))
    yield from beside(
        "x + bias, 150 x 500",
        lambda: mlx(device)["g2_Addfloat32"](x, bias, out, *strides, grid=(500, 150)),
        out,
        np.add(*host, dtype=float),
        {"kernel": lambda: _add_bias(x, bias, out, grid=x.shape), "array": lambda: x + bias},
    )


def _their_total(device, x, out):
    kernel, parts = mlx(device)["all_reduce_sumfloat32"], wz.empty(128, x.dtype, device=device)
    each = wz.cdiv(x.size, 128)
    kernel(x, parts, u64(x.size), u64(each), groups=(1, 128), group_size=_threads_for(each))
    kernel(parts, out, u64(128), u64(128), groups=1, group_size=32)


def _their_row_sums(device, x, out):
    rows, length = x.shape
    size = 32 if length <= 512 else 128 if length <= 1024 else _threads_for(length)
    kernel = mlx(device)["row_reduce_simple_sumfloat32"]
    kernel(x, out, u64(length), i64(rows), groups=(1, wz.cdiv(rows, 4)), group_size=size)


def _their_column_sums(device, x, out):
    rows, length = x.shape
    no_axes, one_axis = (i32(0), i64(0), i32(0)), (i32(rows), i64(length), i32(1))
    kernel = mlx(device)["col_reduce_looped_1_32_32_reduce_sumfloat32"]
    sizes = u64(rows), i64(length), *no_axes, *one_axis, u64(1), i64(0)
    kernel(x, out, *sizes, groups=wz.cdiv(length, 32), group_size=256)


@row("emulator")
def counted_reductions(device):
    host = normal(200, 1500) + 1
    x, exact = wz.asarray(host, device=device), host.astype(float)
    one, by_row, by_column = (wz.empty(n, x.dtype, device=device) for n in (1, *x.shape))
    yield from beside(
        "sum of 300,000", lambda: _their_total(device, x, one), one, exact.sum(), {"array": x.sum}
    )
    yield from beside(
        "row sums, 200 x 1500",
        lambda: _their_row_sums(device, x, by_row),
        by_row,
        exact.sum(1),
        {
            "kernel": lambda: _row_sums(x, by_row, groups=len(x), group_size=64),
            "array": lambda: x.sum(1),
        },
    )
    yield from beside(
        "column sums, 200 x 1500",
        lambda: _their_column_sums(device, x, by_column),
        by_column,
        exact.sum(0),
        {"array": lambda: x.sum(0)},
    )


@wz.fuse
def _softmax(x):
    weights = wz.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


@row("emulator")
def counted_softmax(device):
    host = normal(64, 1000)
    x = wz.asarray(host, device=device)
    out, kernel = wz.empty_like(x), mlx(device)["block_softmax_float32"]
    yield from beside(
        "softmax 64 x 1000",
        lambda: kernel(x, out, i32(1000), groups=len(x), group_size=_threads_for(1000)),
        out,
        kernels.reference_softmax(host),
        {
            "loops": lambda: kernels.softmax(x, out, groups=len(x), group_size=256),
            "tiles": lambda: kernels.softmax_by_tiles(x, out, 1024, groups=len(x)),
            "fused arrays": lambda: _softmax(x),
        },
    )
