"""Writes the samples of one release, which then never change. Only the tests of them may.

    git archive e144b71 src | tar -x -C old
    PYTHONPATH=old/src:tests python tests/stored/make.py tests/stored/e144b71

What is defined here is in `__main__`, and so goes by value.
"""

import enum
import functools
import math
import os
import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle
import numpy as np
from stored import importable

import wootz as wz
from wootz import exp, simd

TABLE = np.float32([10, 20, 30, 40])
SHIFT, TURN = wz.vec(1.0, 2.0), wz.mat([0, -1], [1, 0]).astype(wz.float32)
LINE, HALF = importable.Line(2.0, 1.0), wz.float16


class Mode(enum.IntEnum):
    KEEP = 0
    NEGATE = 1


class Pair(NamedTuple):
    first: float
    second: float = 3.0


@dataclass(frozen=True)
class Spring:
    k: float
    rest: float = field(default=1.0)

    @property
    def twice(self):
        return 2 * self.k

    @staticmethod
    def unit():
        return 1

    def force(self, x):
        return -self.twice * (x - self.rest) * self.unit()


def cube(v):
    return v * v * v


@wz.custom_jvp
def steep(v):
    return v


@steep.defjvp
def _(primals, tangents):
    return primals[0], 5 * tangents[0]


@wz.custom_vjp
def blunt(v):
    return v


blunt.defvjp(lambda v: (v, None), lambda _, cotangent: (cotangent / 4,))
SLOPE, BOTH, CURVE = wz.grad(cube), wz.value_and_grad(cube), wz.hessian(cube)
THRICE = functools.partial(lambda k, v: k * v, 3)


def scaler(factor):
    @wz.kernel(boundscheck=False, fastmath=True, group_size=2)
    def scale(x, offset=1, POWER: wz.Const = 2):
        i = wz.index()
        x[i] = x[i] ** POWER * factor + offset + 100 * wz.group.size()

    return scale


@wz.kernel
def classes(x):
    i = wz.index()
    pair = Pair(Spring(2.0).force(x[i]))
    x[i] = pair.first + pair.second + LINE.slope * Mode.NEGATE


@wz.kernel
def values(x):
    i = wz.index()
    turned = TURN @ (SHIFT * x[i])
    x[i] = HALF(turned.x) + TABLE[i] + wz.linalg.norm(wz.vec(3.0, 4.0))


@wz.kernel
def functions(x):
    i = wz.index()
    v = THRICE(x[i]) + importable.squared(x[i]) + exp(0 * x[i]) + math.floor(np.sqrt(x[i]))
    x[i] = v + simd.max(0) + wz.random.stream(1, i).integers(7, 8)


@wz.kernel
def derivatives(x):
    i = wz.index()
    v = x[i]
    x[i] = SLOPE(v) + BOTH(v)[0] + CURVE(v) + wz.grad(steep)(v) + wz.grad(blunt)(v)


@wz.autotune([{"N": 4}, {"N": 8}], key=lambda x: len(x))
@wz.kernel
def tiles(x, N: wz.Const):
    wz.tile.store(x, 0, wz.tile.load(x, 0, N) + 1)


@wz.jit(fastmath=True)
def host(x):
    out = wz.zeros(len(x), x.dtype)
    for i in wz.batch(len(x)):
        out[i] = cube(x[i])
    return importable.centred(out) + importable.total(x)


def arrays():
    grid, found = np.arange(6).reshape(2, 3), {}
    for device in ("cpu", "emulator"):
        for name in wz.__all__:
            if isinstance(dtype := getattr(wz, name), wz.DType):
                found[device, name] = wz.asarray(grid.astype(dtype.dtype), device=device)
        whole = found[device, "int16"]
        found[device, "view"] = whole.T[::-1]
        found[device, "broadcast"] = wz.broadcast_to(whole[1], (2, 3))
        found[device, "0-d"] = whole[1, 2]
        found[device, "empty"] = whole[:0]
    private = wz.asarray(grid.astype(np.int16), device="emulator", storage="private")
    return found | {("emulator", "private"): private}


def public_names():
    found = {name: getattr(wz, name) for name in [*wz.__all__, "testing"]}
    for prefix, module in list(found.items()):
        if isinstance(module, ModuleType):
            found |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return found


def capturing(things):
    @wz.jit
    def count():
        return len(things)

    return count


def objects():
    x = wz.asarray([2.0, 1.0, 2.0], device="cpu")
    stream = wz.random.stream(1, 2)
    stream.uniform()
    with wz.profile() as profile:
        x + x
    failing = wz.from_source("def f():\n    return missing\n@wz.jit\ndef g():\n    return f()\n")
    try:
        failing()
    except wz.CompileError as error:
        refusal = error
    refusal.notes = (wz.errors.Note(refusal.span, "look here"),)
    return {
        "vector": SHIFT,
        "matrix": TURN,
        "stream": stream,
        "dual": wz.Dual(x, 2 * x),
        "ref": wz.Ref(x),
        "rule": wz.custom_jvp(importable.squared),
        "method": importable.double.vjp,
        "decorators": (wz.kernel(group_size=2), wz.jit(fastmath=True), wz.autotune([{}])),
        "limits": (wz.finfo(wz.float16), wz.iinfo(wz.int8), wz.__array_namespace_info__()),
        "unique": (wz.unique_all(x), wz.unique_counts(x), wz.unique_inverse(x)),
        "slogdet": wz.linalg.slogdet(-wz.eye(1, device="cpu")),
        "timing": wz.Timing([1.0, 4.0, 2.0], 8),
        "profile": profile,
        "errors": (
            refusal,
            wz.DeviceError("absent"),
            wz.RaceError("race"),
            wz.errors.InternalError("stage", "problem"),
        ),
    }


def main(folder):
    def write(name, content):
        (folder / f"{name}.pickle").write_bytes(content)

    folder.mkdir()
    names = public_names()
    kernels = {
        "options": scaler(3),
        "from_source": wz.from_source("@wz.kernel\ndef k(x):\n    x[wz.index()] -= N", {"N": 5}),
        "gradient": wz.jit(SLOPE),
        **{k.__name__: k for k in (classes, values, functions, derivatives, tiles, host)},
        **{name: getattr(importable, name) for name in ("double", "total", "centred", "spin")},
    }
    for protocol in (0, 2, 5):
        write(f"arrays-{protocol}", pickle.dumps(arrays(), protocol))
    write("arrays-cloudpickle", cloudpickle.dumps(arrays()))
    write("kernels-2", pickle.dumps(kernels, 2))
    write("kernels-cloudpickle", cloudpickle.dumps(kernels))
    write("names-captured", pickle.dumps(capturing(names)))
    del names["tile"]  # cloudpickle knows no subclass of modules.
    write("names-cloudpickle", cloudpickle.dumps(names))
    write("names-torch", pickle.dumps({"torch.function": wz.torch.function}))
    write("names-mlx", pickle.dumps({"mlx.function": wz.mlx.function}))
    write("objects", pickle.dumps(objects()))

    os.environ["WOOTZ_TUNING_DIR"] = str(folder / "tuning")
    for device in (
        wz.device("cpu"),
        wz.device("emulator", api_version="3", compiler="msl"),
        wz.device("emulator", api_version="4", compiler="air"),
    ):
        importable.spin(np.int32([3, 0]), 7, grid=1, device=device)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
