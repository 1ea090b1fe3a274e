"""Kernels that between them use all that the Metal emitters can write."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import wootz as wz

INTEGERS = tuple(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32)))
EVERY_TYPE = (np.dtype(bool), *INTEGERS, *FLOATS)
TABLE = np.array([3, 1, 4, 1, 5, 9, 2, 6], np.int16)
N = 64


class Sample(NamedTuple):
    kernel: Any
    arguments: tuple
    grid: Any = N

    def inspect(self, target, **options):
        return self.kernel.inspect(*self.arguments, grid=self.grid, target=target, **options)


def columns(*dtypes):
    return tuple((np.arange(N) % 7 + 1).astype(dtype) for dtype in dtypes)


@wz.kernel
def saxpy(a, x, y):
    i = wz.index()
    y[i] += a * x[i]


@wz.kernel
def integers(arrays):
    i = wz.index()
    for a in arrays:
        x = a[i]
        y = max(x, ~x) + min(x, -x) * abs(x) - (x << 2) // x + (x >> x) % x
        a[i] = y ^ wz.popcount(x) | wz.clz(x) & wz.ctz(x)


@wz.kernel
def floats(arrays):
    i = wz.index()
    for a in arrays:
        x = a[i]
        y = wz.floor(x / 3) + wz.ceil(x / 5) * wz.trunc(x / 2) - wz.rint(wz.sqrt(abs(x)))
        a[i] = wz.copysign(wz.fma(x, y, x), -y)


@wz.kernel
def maths(a):
    i = wz.index()
    x = a[i]
    a[i] = wz.exp(x) + wz.sin(x) * wz.log(x) + x**x + wz.tanh(x) + x % 1.5


@wz.kernel
def conversions(sources, targets):
    i = wz.index()
    for source in sources:
        for target in targets:
            target[i] += target.dtype.type(source[i])


@wz.kernel
def scalars(values, arrays):
    for k in range(len(values)):
        arrays[k][wz.index()] = values[k]


@wz.kernel
def control(out, steps):
    i, j = wz.index(2)
    a, b, digits = 0, 1, wz.local_array(8, wz.uint8)
    for k in range(steps):
        if k == j:
            continue
        a, b = b, a + b
        while a > 100:
            a //= 3
        if b % 11 == i:
            break
    for k in range(8):
        digits[k] = TABLE[(a + k) % 8]
    out[i, j] = digits[b % 8]


@wz.kernel
def reporting(x, places):
    i = wz.index()
    if x[places[i]] < 0:
        print("negative", i, x[i])
        raise ValueError("negative")


@wz.kernel(group_size=32)
def cooperation(arrays):
    t = wz.group.thread()
    marks = wz.group.array(32, wz.uint8)
    marks[t] = t
    wz.group.barrier()
    for a in arrays:
        x = a[wz.index()]
        y = wz.simd.sum(x) + wz.simd.min(x) + wz.simd.max(x) + wz.simd.cumsum(x)
        wz.simd.barrier()
        a[wz.index()] = wz.group.sum(y) + wz.simd.shuffle(x, marks[31 - t])


@wz.kernel(group_size=32)
def atomics(arrays, total):
    for a in arrays:
        near = wz.group.array(8, a.dtype)
        if wz.group.thread() < 8:
            wz.atomic.store(near, wz.group.thread(), 0)
        wz.group.barrier()
        for memory in (a, near):
            wz.atomic.add(memory, 0, 1)
            wz.atomic.min(memory, 1, 0)
            wz.atomic.max(memory, 2, 9)
            wz.atomic.exchange(memory, 3, 9)
            wz.atomic.compare_exchange(memory, 4, 5, 9)
            wz.atomic.store(memory, 5, wz.atomic.load(memory, 6))
    wz.atomic.xor(total, 0, wz.index())


@wz.kernel
def fenced(arrays, flag):
    for a in arrays:
        a[wz.index()] = a[wz.index()] == 1
    wz.atomic.fence()
    wz.atomic.add(flag, 0, 1)


@wz.kernel(group_size=N)
def products(arrays):
    for a in arrays:
        square = wz.tile.load(a, 0, N).reshape(8, 8)
        wz.tile.store(a, 0, (square @ square).ravel())


@wz.kernel
def many(arrays):
    for k in range(1, len(arrays)):
        arrays[k][wz.index()] += arrays[k - 1][wz.index()]


def samples():
    """Each kernel with fresh arguments, by name."""
    words = (np.int32, np.uint32, np.float32)
    found = [
        Sample(saxpy, (2.0, *columns("f4", "f4"))),
        Sample(integers, (columns(*INTEGERS),)),
        Sample(floats, (columns(*FLOATS),)),
        Sample(maths, columns("f4")),
        Sample(conversions, (columns(*EVERY_TYPE), columns("i4", "u4", "i8", "u8", *FLOATS))),
        Sample(scalars, (tuple(d.type(3) for d in EVERY_TYPE), columns(*EVERY_TYPE))),
        Sample(control, (np.zeros((5, 7), "i4"), 20), grid=(5, 7)),
        Sample(reporting, columns("f4", "i4")),
        Sample(cooperation, (columns(*words, "i8"),)),
        Sample(atomics, (columns(*words), *columns("i4"))),
        Sample(fenced, (columns(*EVERY_TYPE), *columns("u4"))),
        Sample(products, (columns(*FLOATS),)),
        Sample(many, (columns(*["i4"] * 40),)),
    ]
    return {sample.kernel.__name__: sample for sample in found}
