"""An integer that stands for a float has that float's derivative."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from harness.calculus import assert_close, floats

import wootz as wz


@dataclasses.dataclass
class Spring:
    k: float
    x: "float"
    coils: int = 1


class Line(NamedTuple):
    ends: tuple[float, float]
    slope: np.float32


def force(s):
    return s.k * s.x * s.coils


def test_fields_are_what_their_annotations_say():
    assert wz.grad(force)(Spring(k=2, x=3.0)) == Spring(3, 2, 0)
    assert wz.grad(force)(Spring(np.uint8(2), 3, 5)) == Spring(15, 10, 0)
    assert wz.grad(lambda s: s.k % 5 * s.x)(Spring(7, 3.0)) == Spring(3, 2, 0)
    assert wz.grad(lambda p: p.ends[0] * p.slope)(Line((2, 3), 4)) == Line((4, 0), 2)
    assert wz.jvp(force, (Spring(2, 3.0),), (Spring(1.0, 0.0, 0),)) == (6, 3)
    assert wz.vjp(force, Spring(2, 3.0))[1](2.0) == (Spring(6, 4, 0),)
    assert wz.hessian(force)(Spring(2, 3.0)).k.x == 1


def test_without_an_annotation_its_use_tells():
    assert wz.grad(lambda p: p[0] * p[0] * p[1])((2, 3.0)) == (12, 4)
    assert wz.grad(lambda p: p[1] / p[0])([2, 3.0]) == [-0.75, 0.5]
    found = wz.grad(lambda p: p["w"] @ p["x"] + p["b"])(
        {"w": np.arange(2), "x": np.ones(2), "b": 0}
    )
    assert (found["w"].tolist(), found["x"].tolist(), found["b"]) == ([1, 1], [0, 1], 1)
    assert wz.grad(lambda p: wz.sum(p[0]) * p[1])((wz.vec(1, 2), 3.0))[0].tolist() == [3, 3]


def test_what_has_to_be_whole_stays_so():
    def f(p):
        x, k, steps, seed, key = p
        for _ in range(steps):
            x *= k
        return x * ((seed * 6364136223846793 + 1) % 10) * (key == 2**60 + 1) * (key != 2**60)

    assert wz.grad(f)((1.0, 3, 2, 1001, 2**60 + 1)) == (36, 24, 0, 0, 0)


def test_integers_alone_are_refused():
    def f(k: float):
        return k * k

    for function, point in ((f, 2), (lambda p: p[0] * p[1], (2, 3))):
        with pytest.raises(wz.CompileError, match=r"write 2\.0 for 2"):
            wz.grad(function)(point)


def test_in_a_kernel(device):
    @wz.kernel
    def slopes(given, x, n, out):
        out[0] = wz.grad(force)(given).k
        out[1] = wz.grad(force)(Spring(2, x[0])).k
        out[2], out[3], out[4] = wz.grad(lambda p: p[0] * p[1] * x[p[2]])((n[0], x[0], 0))
        out[5] = wz.vjp(lambda p: p[0] * p[1], (2, x[0]))[1](1.0)[0][0]

    out = np.zeros(6, np.float32)
    slopes(Spring(2, 3.0), floats(5), np.array([2], np.int32), out, grid=1, device=device)
    assert_close(out, [3, 5, 25, 10, 0, 5])


def test_the_shadow_of_an_integer_is_refused():
    @wz.kernel
    def pull(s, out):
        out[0] = force(s)

    shadows = Spring(np.zeros(()), np.zeros(()), None)
    with pytest.raises(TypeError, match="only floats have derivatives"):
        pull.vjp(wz.Dual(Spring(2, 3.0), shadows), wz.Dual(np.zeros(1), np.ones(1)), grid=1)
