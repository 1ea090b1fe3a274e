"""A host function has the array library do its large products."""

import numpy as np
import pytest
from harness.jit import assert_like_python, assert_same, in_child, whole

import wootz as wz
from wootz.array import routines

LEFT, RIGHT = (96, 80), (80, 72)


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the results that the library has been asked for."""
    seen, matmul = [], routines.ROUTINES["matmul"]

    def counted(out, a, b):
        seen.append(out.shape)
        matmul(out, a, b)

    monkeypatch.setitem(routines.ROUTINES, "matmul", counted)
    return seen


def product(a, b):
    return a @ b


def test_only_large_products_go_to_the_library(calls):
    assert_like_python(product, (whole(8, 5), whole(5, 3)), (whole(1, 900), whole(900, 900)))
    assert not calls
    assert_like_python(product, (whole(*LEFT), whole(*RIGHT)))
    assert calls == [(96, 72)] * 2


@pytest.mark.parametrize("types", ["ff", "ee", "FF", "ii", "fd"])
def test_types(types, calls):
    a, b = whole(*LEFT, dtype=types[0]), np.sign(whole(*RIGHT)).astype(types[1])
    assert_like_python(product, (a * 1j if types == "FF" else a, b))
    assert calls


def test_layouts_and_expressions(calls):
    def f(a, b):
        return np.dot(a.T, b[::-1, ::2]), (a.T + 1) @ (b * 2)

    assert_like_python(f, (whole(80, 96), whole(80, 150)))
    assert len(calls) == 4


def test_stacks_broadcast(calls):
    large = (whole(3, 1, 40, 50), whole(4, 50, 30))
    assert_like_python(product, large, (whole(2, 1, 2, 3), whole(1, 3, 2)))
    assert calls == [(3, 4, 40, 30)] * 2
    assert_like_python(lambda a, v: (a @ v, v @ a), (whole(2, 3, 3), whole(3)))


def test_in_a_parallel_loop(tmp_path):
    script = """
        @wz.jit
        def f(a, b, out):
            for i in wz.batch(len(a)):
                out[i] = a[i] @ b

        a, b = np.random.default_rng(0).integers(-9, 9, (2, 12, 96, 96)).astype(float)
        for _ in range(2):
            f(a, b[0], out := np.zeros_like(a))
            print(np.array_equal(out, a @ b[0]))
    """
    assert in_child(tmp_path, script) == ["True"] * 2


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_what_the_library_raises_stops_the_function(error, monkeypatch):
    def fail(*arrays):
        raise error("from the library")

    @wz.jit
    def f(a, b, after):
        for i in wz.batch(len(after)):
            after[i] = (a @ b).sum()

    monkeypatch.setitem(routines.ROUTINES, "matmul", fail)
    with pytest.raises(error, match="from the library"):
        f(whole(*LEFT), whole(*RIGHT), after := np.zeros(4))
    assert not after.any()


def test_under_fusion_and_in_a_recording():
    a, b = whole(*LEFT), whole(*RIGHT)
    x, y, out = (wz.asarray(v, device="cpu") for v in (a, b, a @ b * 0))
    compiled = wz.jit(product)
    assert_same(wz.fuse(lambda x, y: compiled(x + 1, y) * 2)(x, y).numpy(), (a + 1) @ b * 2)

    @wz.jit
    def accumulate(out, a, b):
        out += a @ b

    with wz.record() as recording:
        accumulate(out, x, y)
    before = out.numpy().copy()
    recording.replay()
    assert_same(out.numpy() - before, a @ b)


def test_gradients(calls):
    a, b, w = whole(2, *LEFT), whole(*RIGHT), whole(2, 96, 72)
    da, db = wz.jit(lambda a, b, w: wz.grad(lambda a, b: (a @ b * w).sum(), (0, 1))(a, b))(a, b, w)
    assert_same((da, db), (w @ b.T, (a.mT @ w).sum(0)))
    assert len(calls) == 3


def test_tangents(calls):
    a, b = whole(*LEFT), whole(*RIGHT)
    assert_same(wz.jvp(product, (a, b), (a + 1, b * 2)), (a @ b, (a + 1) @ b + a @ b * 2))
    assert len(calls) == 3


def test_the_gradient_of_products_in_a_loop(calls):
    def f(a, x, steps):
        for _ in range(steps):
            x = a @ x
        return x.sum()

    a, x = whole(90, 90), whole(90, 70)
    ones = np.ones_like(x)
    compiled = wz.jit(lambda a, x, steps: wz.grad(lambda a: f(a, x, steps))(a))
    assert_same(compiled(a, x, 2), ones @ (a @ x).T + a.T @ ones @ x.T)
    assert len(calls) == 6


def test_second_derivatives():
    a, v = whole(6, 6), whole(6, 6) + 1
    ones = np.ones_like(a)
    _, found = wz.jvp(wz.grad(lambda a: (a @ a).sum()), (a,), (v,))
    assert_same(found, ones @ v.T + v.T @ ones)


def test_the_gradient_of_products_in_a_parallel_loop_and_a_branch(calls):
    def f(b, stack):
        total = 0.0
        for i in wz.batch(len(stack)):
            if i != 1:
                total += (stack[i] @ b).sum()
        return total

    b, stack = whole(*RIGHT), whole(3, *LEFT)
    assert_same(wz.grad(f)(b, stack), (stack[0] + stack[2]).T @ np.ones((96, 72)))
    assert len(calls) == 6
