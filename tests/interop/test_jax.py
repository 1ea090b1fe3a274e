"""`wz.jax.function`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness.calculus import assert_close, normal

import wootz as wz


@wz.kernel
def wave(x, phase, speed, out):
    i, j = wz.index(2)
    out[i, j] += wz.sin(speed * x[i, j] + phase[j])


wave_op = wz.jax.function(wave, {"out": lambda x, *_: x.shape})


def reference(x, phase, speed):
    return jnp.sin(speed * x + phase)


@pytest.fixture(autouse=True)
def on_its_home(home):
    with jax.default_device(jax.devices(home)[0]):
        yield


def scanned(f, x, phase):
    return jax.lax.scan(lambda x, speed: (f(x, phase, speed), None), x, jnp.arange(1.0, 4))[0]


TRANSFORMS = {
    "plain": lambda f, x, p: f(x, p, 2),
    "jit with a traced number": lambda f, x, p: jax.jit(f)(x, p, 1.5),
    "grad": lambda f, x, p: jax.grad(lambda p: (f(x, p, 1.5) ** 2).sum())(p),
    "grad by a number": lambda f, x, p: jax.grad(lambda s: f(x, p, s).sum())(1.5),
    "jvp": lambda f, x, p: jax.jvp(lambda x, p: f(x, p, 1.5), (x, p), (x, p))[1],
    "vmap": lambda f, x, p: jax.vmap(f, (None, 1, None))(x, jnp.stack([p, -p], 1), 1.5),
    "grad of vmap": lambda f, x, p: jax.grad(
        lambda p: jax.vmap(f, (0, None, None))(x[:, None], p, 2).sum()
    )(p),
    "grad of scan": lambda f, x, p: jax.jit(jax.grad(lambda p: scanned(f, x, p).sum()))(p),
    "checkpoint": lambda f, x, p: jax.grad(jax.checkpoint(lambda x: f(f(x, p, 2), p, 2).sum()))(x),
    "hessian": lambda f, x, p: jax.hessian(lambda p: (f(x, p, 1.5) ** 2).sum())(p),
    "grad of grad": lambda f, x, p: jax.grad(
        lambda p: (jax.grad(lambda p: f(x, p, 1.5).sum())(p) ** 2).sum()
    )(p),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations_are_those_of_jax(name):
    x, phase = jnp.asarray(normal(0, 2, 3)), jnp.asarray(normal(1, 3))
    assert_close(*(np.asarray(TRANSFORMS[name](f, x, phase)) for f in (wave_op, reference)))


def test_an_output_that_is_passed_is_left_as_it_was():
    op, x = wz.jax.function(wave, "out"), jnp.ones((2, 2), jnp.bfloat16)
    slope = jax.grad(lambda x: op(x, x[0], 0, x).sum())(x)
    assert op(x, x[0] * 0, 0, x).tolist() == x.tolist() == [[1, 1], [1, 1]]
    np.testing.assert_allclose(np.float32(slope), [[1 + 2 * np.cos(1)] * 2, [1, 1]], atol=0.02)


def test_the_kernel_works_in_xlas_own_buffers(home):
    x = jnp.zeros((256, 256))
    wave_op(x, x[0], 1).block_until_ready()
    with wz.profile() as profile:
        wave_op(x, x[0], 1).block_until_ready()
    assert [event.name for event in profile.events] == ["wave"]


SCALE = 1.0


def test_a_gradient_has_what_its_own_call_captured(monkeypatch):
    @wz.kernel
    def scaled(x, out):
        out[wz.index()] = x[wz.index()] * SCALE

    def total(x):
        terms = []
        for scale in 1.0, 2.0, 3.0:
            monkeypatch.setitem(globals(), "SCALE", scale)
            terms.append(op(x).sum())
        return sum(terms)

    op = wz.jax.function(scaled, {"out": lambda x: x.shape})
    for f in jax.value_and_grad(total), jax.jit(jax.value_and_grad(total)):
        value, slope = f(jnp.ones(1))
        assert value == slope[0] == 6


def test_the_authors_backward_pass_replaces_the_generated_one():
    def backward(arguments, out, cotangent):
        return arguments[2] * out * cotangent, None, None

    op = wz.jax.function(wave, {"out": lambda x, *_: x.shape}, backward=backward)
    x, phase = jnp.ones((1, 2)), jnp.zeros(2)
    assert_close(
        np.asarray(jax.jit(jax.grad(lambda x: op(x, phase, 2).sum()))(x)), 2 * np.sin(2 * x)
    )


def test_a_fault_is_an_error_with_its_line(home):
    with pytest.raises(Exception, match=r"(?s)out of bounds.*phase\[j\]"):
        assert jnp.isnan(wave_op(jnp.ones((2, 3)), jnp.ones(2), 1)).all()
        wz.device(home).synchronize()
