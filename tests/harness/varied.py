"""Small kernels and host functions that between them give work to every pass."""

from typing import Any, NamedTuple

import numpy as np

import wootz as wz


class Program(NamedTuple):
    function: Any
    arguments: tuple
    launch: dict

    def inspect(self, **options):
        return self.function.inspect(*self.arguments, **self.launch, **options)


@wz.kernel
def elementwise(x, dt, out):
    i = wz.index()
    out[i] += wz.exp(x[i]) * (dt * dt / 2) + x[i // 3]


@wz.kernel
def histogram(x, counts):
    counts[int(x[wz.index()])] += 1
    for k in range(len(x)):
        counts[k % 4] += x[k % 8] > 3


@wz.kernel
def cooperation(x, total):
    shared = wz.group.array(64, wz.float32)
    shared[wz.group.thread()] = x[wz.index()]
    wz.group.barrier()
    wz.atomic.add(total, 0, wz.group.sum(shared[0]) + wz.simd.shuffle(x[0], 3))
    print("thread", wz.index())


@wz.kernel
def matmul(a, b, out):
    m, n = wz.group.index(2)
    total = wz.tile.zeros((64, 16), wz.float32)
    for k in range(0, a.shape[1], 16):
        total += wz.tile.load(a, (m * 64, k), (64, 16)) @ wz.tile.load(b, (k, n * 16), (16, 16))
    wz.tile.store(out, (m * 64, n * 16), total)


@wz.kernel
def tiles_and_threads(x, out):
    out[wz.index()] = wz.tile.load(x, 0, 64).sum() * x[wz.group.thread()]


@wz.custom_vjp
def cube(x):
    return x * x * x


cube.defvjp(lambda x: (cube(x), x), lambda x, change: (3 * x * x * change,))


@wz.kernel
def derivatives(x, scratch, out):
    def f(v):
        scratch[0] = v * out[0]
        return cube(v) * wz.stop_gradient(v) + scratch[0] * out[1]

    value, pullback = wz.vjp(lambda v: wz.group.sum(v * x[1]), x[0])
    x[2] = 1
    out[2] = wz.grad(f)(x[0]) + pullback(value)[0] + wz.jvp(wz.sqrt, (x[0],), (x[1],))[1]


@wz.jit
def parallel_loops(x):
    total, found, counts = 0.0, False, np.zeros(4)
    for i in wz.batch(len(x)):
        total += np.sin(x[i]) * x[i % 4]
        found = found or x[i] > 3
    for i in wz.batch(len(x)):
        counts[int(x[i])] += 1
    for k in range(len(x)):
        counts[0] += x[k % 4] * x[k % 8]
    return total, found, counts


@wz.jit
def host_derivative(x):
    return wz.grad(lambda v: (v * v).sum())(x)


def floats(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def halves(*shape):
    return floats(*shape, dtype=np.float16)


_GROUP = {"groups": 1, "group_size": 64}

KERNELS = {
    "elementwise": Program(elementwise, (floats(64), 0.1, floats(64)), {"grid": 64}),
    "histogram": Program(histogram, (floats(64), floats(8, dtype=np.int32)), {"grid": 64}),
    "cooperation": Program(cooperation, (floats(64), floats(1)), _GROUP),
    "matmul": Program(matmul, (halves(64, 64), halves(64, 16), floats(64, 16)), {"groups": (1, 1)}),
    "tiles_and_threads": Program(tiles_and_threads, (floats(64), floats(64)), _GROUP),
    "derivatives": Program(derivatives, (floats(4), floats(4), floats(4)), _GROUP),
}
HOST_FUNCTIONS = {
    "parallel_loops": Program(parallel_loops, (floats(64),), {}),
    "host_derivative": Program(host_derivative, (floats(64),), {}),
}
