"""`wz.mlx.function`."""

import mlx.core as mx
import pytest
from harness.calculus import assert_close, normal

import wootz as wz


@wz.kernel
def wave(x, phase, speed, out):
    i, j = wz.index(2)
    out[i, j] = wz.sin(speed * x[i, j] + phase[j])


wave_op = wz.mlx.function(wave, outputs={"out": lambda x, *_: x.shape})
POINT = [mx.array(normal(0, 4, 3)).T, mx.array(normal(1, 4))]


def reference(x, phase, speed):
    return mx.sin(speed * x + phase)


@pytest.mark.parametrize("where", ["cpu", "emulator"])
def test_values_and_gradients_are_those_of_mlx(where):
    def loss(f):
        return mx.value_and_grad(lambda x, phase: (f(x * 2, phase, 1.5) ** 2).sum(), (0, 1))(*POINT)

    ours, theirs = loss(lambda *a: wave_op(*a, device=where)), loss(reference)
    for found, expected in zip((ours[0], *ours[1]), (theirs[0], *theirs[1]), strict=True):
        assert_close(found, expected)


def test_tangents_are_those_of_mlx():
    ours, theirs = (mx.jvp(lambda *a, f=f: f(*a, 2), POINT, POINT)[1] for f in (wave_op, reference))
    assert_close(ours[0], theirs[0])


def test_second_derivatives_are_those_of_mlx():
    def curvature(f):
        slope = mx.grad(lambda x: f(x, POINT[1], 1.5).sum())
        return mx.grad(lambda x: slope(x).sum())(POINT[0])

    assert_close(curvature(wave_op), curvature(reference))
