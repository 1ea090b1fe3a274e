"""A user's module, which the stored pickles name. Editing `spin` would outdate its tuning."""

from dataclasses import dataclass

import wootz as wz

MODULUS = 1000


@dataclass
class Line:
    slope: float
    offset: float


def squared(v):
    return v * v


@wz.kernel
def double(x):
    x[wz.index()] *= 2


@wz.jit
def total(x):
    return x.sum()


@wz.fuse
def centred(x):
    return x - x.mean()


@wz.autotune({"STEPS": [200_000, 1, 300_000], "group_size": [32]}, key="label")
@wz.kernel(boundscheck=False)
def spin(
    x, label, scale=1.5, dtype: wz.Const = wz.int32, f: wz.Const = wz.abs, STEPS: wz.Const = 0
):
    v = dtype(x[0])
    for _ in range(STEPS):
        v = f(squared(v)) % MODULUS + 1
    x[1] = STEPS if v > scale else -1
