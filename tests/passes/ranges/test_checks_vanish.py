"""Ordinary kernels, launched within their arrays, pay nothing for bounds checks."""

import re

import numpy as np
import pytest

import wootz as wz
from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.ranges.narrow import narrow_integers

CASES = {}


def launched(*arguments, **launch):
    """Each tuple among `arguments` is the shape of an array."""

    def register(function):
        values = [np.zeros(a, np.float32) if isinstance(a, tuple) else a for a in arguments]
        CASES[function.__name__] = wz.kernel(function), values, launch
        return function

    return register


@launched((100,), (100,), grid=100)
def elementwise(x, out):
    i = wz.index()
    out[i] = x[i]


@launched((100,), (100,), 100, grid=128)
def guarded(x, out, n):
    i = wz.index()
    if i < n:
        out[i] = x[i]


@launched((100,), (100,), grid=128)
def returning_early(x, out):
    i = wz.index()
    if i >= len(out):
        return
    out[i] = x[i]


@launched((20, 30), (20, 30), grid=(32, 32))
def returning_early_in_two_axes(x, out):
    i, j = wz.index(2)
    if i >= out.shape[0] or j >= out.shape[1]:
        return
    out[i, j] = x[i, j]


@launched((100,), (100,), grid=100)
def mirrored(x, out):
    i = wz.index()
    out[len(out) - 1 - i] = x[i]


@launched((100,), (100,), grid=100)
def skipping_the_ends(x, out):
    i = wz.index()
    if i == 0 or i == len(x) - 1:
        return
    out[i] = x[i - 1] + x[i + 1]


@launched((20, 30), (20, 30), grid=(20, 30))
def interior_stencil(x, out):
    i, j = wz.index(2)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


@launched((20, 30), (20, 30), grid=(20, 30))
def stencil_with_a_border(x, out):
    i, j = wz.index(2)
    h, w = x.shape
    if i == 0 or j == 0 or i == h - 1 or j == w - 1:
        out[i, j] = x[i, j]
    else:
        out[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


@launched((20, 30), (20, 30), grid=(20, 30))
def clamped_stencil(x, out):
    i, j = wz.index(2)
    h, w = x.shape
    rows = x[max(i - 1, 0), j] + x[min(i + 1, h - 1), j]
    out[i, j] = rows + x[i, max(j - 1, 0)] + x[i, min(j + 1, w - 1)]


@launched((20, 30), (20, 30), 2, grid=(20, 30))
def clamped_window(x, out, radius):
    i, j = wz.index(2)
    h, w = x.shape
    for di in range(-radius, radius + 1):
        for dj in range(-radius, radius + 1):
            out[i, j] += x[min(max(i + di, 0), h - 1), max(0, min(j + dj, w - 1))]


@launched((20, 30), (20, 30), grid=(20, 30))
def guarded_window(x, out):
    i, j = wz.index(2)
    for di in range(-1, 2):
        for dj in range(-1, 2):
            if not (0 <= i + di < x.shape[0] and 0 <= j + dj < x.shape[1]):
                continue
            out[i, j] += x[i + di, j + dj]


@launched((20, 30), (20, 30), grid=(20, 30))
def periodic_stencil(x, out):
    i, j = wz.index(2)
    h, w = x.shape
    out[i, j] = x[(i - 1) % h, j] + x[(i + 1) % h, j] + x[i, (j + w - 1) % w] + x[i, (j + 1) % w]


@launched((100,), (100,), grid=100)
def chosen_neighbours(x, out):
    i = wz.index()
    out[i] = x[i - 1 if i > 0 else len(x) - 1] + x[i + 1 if i + 1 < len(x) else 0]


@launched((104,), (5,), (100,), grid=100)
def convolution(x, weights, out):
    i = wz.index()
    for k in range(len(weights)):
        out[i] += x[i + k] * weights[k]


@launched((600,), (600,), 20, 30, grid=(20, 30))
def flat_transpose(x, out, h, w):
    i, j = wz.index(2)
    out[j * h + i] = x[i * w + j]


@launched((120,), 4, 5, 6, grid=(8, 8, 8))
def flat_volume(out, d, h, w):
    i, j, k = wz.index(3)
    if i < d and j < h and k < w:
        out[(i * h + j) * w + k] = 1


@launched((600,), (600,), 20, 30, grid=(20, 30))
def flat_stencil(x, out, h, w):
    i, j = wz.index(2)
    at = i * w + j
    if 0 < i < h - 1 and 0 < j < w - 1:
        out[at] = x[at - w] + x[at + w] + x[at - 1] + x[at + 1]


@launched((20, 30), (600,), grid=600)
def unflattened(x, out):
    i, w = wz.index(), x.shape[1]
    out[i] = x[i // w, i % w]


@launched((4, 5, 6), (120,), grid=120)
def unflattened_twice(x, out):
    i = wz.index()
    _, h, w = x.shape
    rest, column = divmod(i, w)
    out[i] = x[i // (h * w), rest % h, column] + x[rest // h, 0, 0]


@launched((600,), (600,), 20, 30, grid=600)
def unflattened_and_flattened(x, out, h, w):
    i = wz.index()
    out[i % w * h + i // w] = x[i]


@launched((20, 30), grid=600)
def unflattened_by_subtraction(out):
    i, w = wz.index(), out.shape[1]
    row = i // w
    out[row, i - row * w] = 1


@launched((1000,), (1000,), grid=64)
def grid_stride_for(x, out):
    for i in range(wz.index(), len(out), wz.grid_size()):
        out[i] = x[i]


@launched((1000,), (1000,), grid=64)
def grid_stride_while(x, out):
    i = wz.index()
    while i < len(out):
        out[i] = x[i]
        i += wz.grid_size()


@launched((1000,), 1000, 64, grid=64)
def stride_argument_for(out, n, stride):
    for i in range(wz.index(), n, stride):
        out[i] = 1


@launched((1000,), 1000, 64, grid=64)
def stride_argument_while(out, n, stride):
    i = wz.index()
    while i < n:
        out[i] = 1
        i += stride


@launched((1000,), 10, grid=100)
def chunks(out, size):
    start = wz.index() * size
    for i in range(start, min(start + size, len(out))):
        out[i] = 1


@launched((20, 30), grid=20)
def reversed_for(x):
    i = wz.index()
    for j in range(x.shape[1] - 2, -1, -1):
        x[i, j] += x[i, j + 1]


@launched((20, 30), grid=20)
def reversed_while(x):
    i, j = wz.index(), x.shape[1] - 1
    while j > 0:
        x[i, j - 1] += x[i, j]
        j -= 1


@launched((20, 30), grid=20)
def insertion_sort(x):
    row = x[wz.index()]
    for k in range(1, len(row)):
        j = k
        while j > 0 and row[j - 1] > row[j]:
            row[j - 1], row[j] = row[j], row[j - 1]
            j -= 1


@launched((20, 20), (20,), grid=20)
def triangle(x, out):
    i = wz.index()
    for j in range(i + 1):
        out[i] += x[i, j] * x[j, i - j]


@launched((20, 30), (30, 40), (20, 40), grid=(20, 40))
def matmul(a, b, c):
    i, j = wz.index(2)
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


@launched((600,), (1200,), (800,), 30, 40, grid=(20, 40))
def flat_matmul(a, b, c, depth, width):
    i, j = wz.index(2)
    for k in range(depth):
        c[i * width + j] += a[i * depth + k] * b[k * width + j]


@launched((20, 30), (20,), grid=20)
def row_view(x, out):
    i = wz.index()
    row = x[i]
    for j in range(len(row)):
        out[i] += row[j]


@launched((20, 30), (20,), grid=20)
def iterated_row(x, out):
    i = wz.index()
    for v in x[i]:
        out[i] += v


@launched((20, 30), (20,), grid=20)
def sliced_row(x, out):
    i = wz.index()
    inner = x[i, 1:-1]
    for j in range(len(inner)):
        out[i] += inner[j]


@launched((104,), (100,), grid=100)
def sliding_slice(x, out):
    i = wz.index()
    window = x[i : i + 5]
    for k in range(5):
        out[i] += window[k]


@launched((100,), (100,), grid=100)
def local_scratch(x, out):
    i = wz.index()
    scratch = wz.local_array(8, wz.float32)
    for k in range(8):
        scratch[7 - k] = x[i]
    out[i] = scratch[i & 7]


@launched((100,), (100,), grid=100)
def binary_search(x, out):
    i, low, high = wz.index(), 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < out[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@launched((1000,), (4,), groups=4, group_size=256)
def tree_reduction(x, out):
    i, t = wz.index(), wz.group.thread()
    partial = wz.group.array(256, wz.float32)
    partial[t] = x[i] if i < len(x) else 0
    wz.group.barrier()
    s = wz.group.size() // 2
    while s > 0:
        if t < s:
            partial[t] += partial[t + s]
        wz.group.barrier()
        s //= 2
    if t == 0:
        out[wz.group.index()] = partial[0]


@launched((256,), groups=1, group_size=256)
def doubling_scan(x):
    t, distance = wz.group.thread(), 1
    while distance < 256:
        before = x[t - distance] if t >= distance else 0
        wz.group.barrier()
        x[t] += before
        wz.group.barrier()
        distance *= 2


@launched((32, 48), (48, 64), (32, 64), groups=(2, 4), group_size=(16, 16))
def tiled_matmul(a, b, c):
    i, j = wz.index(2)
    y, x = wz.group.thread(2)
    left, right = wz.group.array((16, 16), wz.float32), wz.group.array((16, 16), wz.float32)
    total = 0.0
    for tile in range(a.shape[1] // 16):
        left[y, x], right[y, x] = a[i, tile * 16 + x], b[tile * 16 + y, j]
        wz.group.barrier()
        for k in range(16):
            total += left[y, k] * right[k, x]
        wz.group.barrier()
    c[i, j] = total


@launched((8, 1000), (8,), groups=8, group_size=64)
def tiled_row_sum(x, out):
    row, total = wz.group.index(), 0.0
    for start in range(0, x.shape[1], 64):
        j = start + wz.group.thread()
        if j < x.shape[1]:
            total += x[row, j]
    out[row] = wz.group.sum(total)


@launched((120,), 5, 6, grid=(5, 5, 6))
def guarded_flat_volume(out, h, w):
    i, j, k = wz.index(3)
    at = (i * h + j) * w + k
    if at < len(out):
        out[at] = 1


def specialised(name):
    kernel, arguments, launch = CASES[name]
    return kernel.inspect(*arguments, target="ir", **launch)


@pytest.mark.parametrize("name", CASES)
def test_no_check_or_wrap_is_left(name):
    assert re.findall(r"^ *check .*|.*= wrap .*", specialised(name), re.MULTILINE) == []


@pytest.mark.parametrize("name", CASES)
def test_arithmetic_is_done_in_32_bits(name):
    narrowed = remove_dead_code(narrow_integers(parse_function(specialised(name))))
    body = function_text(narrowed).partition("{\n")[2].splitlines()
    assert [line for line in body if "int64" in line and "assume" not in line] == []


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_sparse_row_is_tested_once_and_then_only_its_columns_are_checked(dtype):
    @wz.kernel
    def product(starts, columns, values, x, out):
        i = wz.index()
        for k in range(starts[i], starts[i + 1]):
            out[i] += values[k] * x[columns[k]]

    indices, floats = np.zeros(9, dtype), np.zeros(9, np.float32)
    text = product.inspect(indices, indices, floats, floats, floats, grid=8, target="ir")
    narrowed = remove_dead_code(narrow_integers(parse_function(text)))
    fast, slow = (op for op in narrowed.body.walk() if op.kind.name == "for")
    checks = [
        sum(op.kind.name == "check" for op in loop.regions[0].walk()) for loop in (fast, slow)
    ]
    assert checks == [1, 3]
    assert fast.operands[0].type is wz.int32
