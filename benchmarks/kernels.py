"""The workloads as a user would write them, and their references in float64."""

import numpy as np

import wootz as wz

STEPS = 256


def gelu(v, tanh=wz.tanh):
    return 0.5 * v * (1 + tanh(0.7978845608 * (v + 0.044715 * v**3)))


@wz.kernel
def bias_gelu(x, bias, out):
    i, j = wz.index(2)
    out[i, j] = gelu(x[i, j] + bias[j])


@wz.kernel
def mandelbrot(out, steps):
    i, j = wz.index(2)
    cy = -1.5 + wz.float32(i) * (3 / out.shape[0])
    cx = -2 + wz.float32(j) * (3 / out.shape[1])
    x = y = 0.0
    n = 0
    while n < steps and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        n += 1
    out[i, j] = n


@wz.kernel
def softmax(x, out):
    """A group takes a row. Each thread keeps the exponentials of its elements in `out`."""
    row, result = x[wz.group.index()], out[wz.group.index()]
    columns = range(wz.group.thread(), len(row), wz.group.size())
    largest = -wz.inf
    for j in columns:
        largest = max(largest, row[j])
    largest = wz.group.max(largest)
    total = 0.0
    for j in columns:
        result[j] = weight = wz.exp(row[j] - largest)
        total += weight
    scale = 1 / wz.group.sum(total)
    for j in columns:
        result[j] *= scale


@wz.kernel
def softmax_by_tiles(x, out, WIDTH: wz.Const):
    """The same, for rows of at most `WIDTH` elements."""
    row = wz.group.index()
    values = wz.tile.load(x[row], 0, WIDTH, fill=-wz.inf)
    weights = wz.exp(values - wz.max(values))
    wz.tile.store(out[row], 0, weights * (1 / wz.sum(weights)))


@wz.kernel
def softmax_in_registers(x, out, EACH: wz.Const):
    """The same, for rows of at most `EACH` elements a thread, which are read only once."""
    row, result = x[wz.group.index()], out[wz.group.index()]
    columns = [wz.group.thread() + k * wz.group.size() for k in range(EACH)]
    values = [row[j] if j < len(row) else -wz.inf for j in columns]
    largest = wz.group.max(max(values))
    weights = [wz.exp(value - largest) for value in values]
    scale = 1 / wz.group.sum(sum(weights))
    for j, weight in zip(columns, weights, strict=True):
        if j < len(row):
            result[j] = weight * scale


@wz.kernel
def add(x, y, out):
    i = wz.index()
    out[i] = x[i] + y[i]


def unchecked(kernel):
    return wz.kernel(kernel.__wrapped__, boundscheck=False)


def small_kernel(n):
    """A kernel that no cache has seen."""
    text = f"def small(x, y, out):\n    i = wz.index()\n    out[i] = {n + 2}.5 * x[i] + y[i]"
    return wz.kernel(wz.from_source(text))


def reference_gelu(x, bias):
    return gelu(x.astype(np.float64) + bias, np.tanh)


def reference_softmax(x):
    weights = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def check_mandelbrot(name, counts):
    """Rounding moves the count of a few points on the boundary, so compare 256 x 256 of them."""
    every = len(counts) // 256
    axis = np.arange(0, len(counts), every) * (3 / len(counts))
    c = (axis - 2)[None, :] + 1j * (axis - 1.5)[:, None]
    z, expected = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(STEPS):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    if (share := np.mean(np.asarray(counts)[::every, ::every] != expected)) > 0.003:
        raise SystemExit(f"{name} is wrong: {share:.1%} of its counts differ")
