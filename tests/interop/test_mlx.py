"""`wz.mlx.function`, against the same computation in MLX's own operations."""

import dataclasses
import gc

import cloudpickle
import mlx.core as mx
import numpy as np
import pytest
from harness.calculus import assert_close, normal

import wootz as wz


@wz.kernel
def wave(x, phase, speed, out):
    i, j = wz.index(2)
    out[i, j] = wz.sin(speed * x[i, j] + phase[j])


@wz.kernel
def largest(x, value, place):
    i, best = wz.index(), 0
    for j in range(x.shape[1]):
        if x[i, j] > x[i, best]:
            best = j
    value[i], place[i] = x[i, best], best


wave_op = wz.mlx.function(wave, outputs={"out": lambda x, *_: x.shape})
largest_op = wz.mlx.function(
    largest,
    outputs={
        "value": lambda x: x.shape[:1],
        "place": lambda x: wz.ShapeDtype(x.shape[:1], mx.int16),
    },
)
X, PHASE = POINT = [mx.array(normal(0, 4, 3), mx.float32).T, mx.array(normal(1, 4), mx.float32)]
BATCH = mx.array(normal(2, 3, 2, 4), mx.float32)


def reference(x, phase, speed):
    return mx.sin(speed * x + phase)


def flat(tree):
    return (
        [leaf for part in tree for leaf in flat(part)] if isinstance(tree, tuple | list) else [tree]
    )


def agree(transform, ours=wave_op):
    found, expected = (flat(transform(f)) for f in (ours, reference))
    for one, other in zip(found, expected, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        assert_close(one, other)


def loss(f):
    return lambda x, phase=PHASE: (f(x * 2, phase, 1.5) ** 2).sum()


def slope(f):
    return mx.grad(loss(f))


def test_values_and_gradients(device):
    agree(
        lambda f: mx.value_and_grad(loss(f), (0, 1))(*POINT), lambda *a: wave_op(*a, device=device)
    )


TRANSFORMS = {
    "jvp": lambda f: mx.jvp(lambda *a: f(*a, 2), POINT, POINT),
    "jvp of one argument": lambda f: mx.jvp(lambda phase: f(X, phase, 2), [PHASE], [PHASE]),
    "grad of grad": lambda f: mx.grad(lambda x: (slope(f)(x) * x).sum())(X),
    "jvp of grad": lambda f: mx.jvp(slope(f), [X], [X]),
    "grad of jvp": lambda f: mx.grad(lambda x: mx.jvp(loss(f), [x], [x])[1][0])(X),
    "grad through another's grad": lambda f: mx.grad(
        lambda x: loss(f)(slope(reference)(x + 1) / 9)
    )(X),
    "checkpoint": lambda f: mx.grad(mx.checkpoint(loss(f)))(X),
    "vmap": lambda f: mx.vmap(lambda x: f(f(x, PHASE, 2), PHASE, 3), 1, 2)(BATCH),
    "vmap of vmap": lambda f: mx.vmap(lambda p: mx.vmap(lambda x: f(x, p, 2))(BATCH))(X),
    "vmap of grad": lambda f: mx.vmap(slope(f))(BATCH),
    "grad of vmap": lambda f: mx.grad(lambda p: mx.vmap(lambda x: loss(f)(x, p))(BATCH).sum())(
        PHASE
    ),
    "vmap of compile": lambda f: mx.vmap(mx.compile(loss(f)))(BATCH),
    "vmap of nothing": lambda f: mx.vmap(lambda x: f(x, PHASE, 2))(BATCH[:0]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations_compose(name):
    agree(TRANSFORMS[name])


def wave_backward(arguments, out, cotangent):
    x, phase, speed = arguments
    inner = cotangent * mx.cos(speed * x + phase)
    return speed * inner, inner.sum(0), None


@pytest.mark.parametrize("name", ["grad of grad", "jvp", "vmap of grad", "grad of vmap"])
def test_the_authors_backward_composes_too(name):
    ours = wz.mlx.function(wave, outputs={"out": lambda x, *_: x.shape}, backward=wave_backward)
    agree(TRANSFORMS[name], ours)


def test_the_authors_backward_is_the_one_that_runs():
    def straight_through(arguments, out, cotangent):
        return cotangent * out, None, None

    ours = wz.mlx.function(wave, outputs={"out": lambda x, *_: x.shape}, backward=straight_through)
    by_x, by_phase = mx.grad(lambda *a: ours(*a, 2).sum(), (0, 1))(*POINT)
    assert_close(by_x, reference(*POINT, 2))
    assert by_phase.tolist() == [0] * 4


def test_outputs_of_integers_have_their_type_and_no_derivative():
    value, place = largest_op(X)
    assert place.dtype == mx.int16
    assert (value.tolist(), place.tolist()) == (X.max(1).tolist(), X.argmax(1).tolist())
    chosen = X.max(1, keepdims=True) == X
    assert mx.grad(lambda x: largest_op(x)[0].sum())(X).tolist() == chosen.tolist()
    _, tangents = mx.jvp(largest_op, [X], [X])
    assert [t.tolist() for t in tangents] == [value.tolist(), [0] * 3]


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16, mx.float64], ids=str)
def test_other_floats(dtype):
    with mx.stream(mx.cpu):
        x, phase = mx.full((2, 3), 0.1, dtype), mx.zeros(3, dtype)
        out, (by_x,) = mx.vjp(lambda x: wave_op(x, phase, 1), [x], [mx.ones_like(x)])
    assert out[0].dtype == by_x.dtype == dtype
    tolerance = 1e-15 if dtype == mx.float64 else 1e-2
    np.testing.assert_allclose(by_x.tolist(), np.cos(x.tolist()), rtol=tolerance)


def test_a_given_output_is_copied_and_arguments_are_never_written():
    @wz.kernel
    def accumulate(x, total):
        total[wz.index()] += x[wz.index()]

    start = mx.broadcast_to(mx.array(1.0), (4,))
    assert_close(wz.mlx.function(accumulate, outputs="total")(PHASE, start), PHASE + 1)
    assert start.tolist() == [1] * 4
    with pytest.raises(ValueError, match="`total` is read-only"):
        wz.mlx.function(accumulate, outputs="x")(PHASE, start)


def test_captured_values_are_those_of_the_forward_pass():
    @dataclasses.dataclass
    class Settings:
        scale: float

    captured, passed = Settings(0.0), Settings(0.0)

    @wz.kernel
    def scaled(x, settings, out):
        out[wz.index()] = x[wz.index()] * (captured.scale + 10 * settings.scale)

    operation = wz.mlx.function(scaled, outputs={"out": lambda x, _: x.shape})

    def total(x):
        terms = []
        for captured.scale, passed.scale in [(1.0, 1.0), (2.0, 2.0), (3.0, 3.0)]:
            terms.append(operation(x, passed))
        return sum(terms).sum()

    assert mx.grad(total)(mx.ones(1)).item() == 66
    assert mx.vmap(total)(mx.ones((2, 1))).tolist() == [66, 66]


@pytest.mark.parametrize("inner", [loss, slope, lambda f: mx.vmap(lambda x: loss(f)(x[None]))])
def test_compiling_is_refused(inner):
    with pytest.raises(RuntimeError, match="`wave` needs the values"):
        mx.compile(inner(wave_op))(X)


def test_compiling_within_vmap_never_keeps_a_placeholder():
    compiled = mx.compile(loss(wave_op))
    with pytest.raises((RuntimeError, ValueError), match="Attempting to eval"):
        mx.eval(mx.vmap(lambda x: x + compiled(X))(PHASE))


def test_compiled_parts_may_come_before_and_after():
    before, after = mx.compile(lambda x: x * 2), mx.compile(lambda y: (y**2).sum())
    agree(lambda f: mx.value_and_grad(lambda x: after(f(before(x), PHASE, 1)))(X))


def test_a_fault_is_raised_by_the_call(device):
    with pytest.raises(IndexError, match="`wave`"):
        wave_op(X, PHASE[:2], 1, device=device)


def test_a_function_that_has_been_called_can_be_sent_to_a_worker():
    wave_op(*POINT, 1)
    agree(lambda f: f(*POINT, 1), cloudpickle.loads(cloudpickle.dumps(wave_op)))


def test_a_training_loop_holds_no_memory():
    def used(steps):
        for _ in range(steps):
            mx.eval(slope(wave_op)(X))
        return mx.get_active_memory(), wz.device("cpu").memory().used

    gc.disable()
    try:
        assert used(2) == used(5)
    finally:
        gc.enable()
