"""Whole-array expressions that reuse their intermediates cost what their length does."""

import numpy as np
import pytest
from harness.jit import assert_like_python
from programs import whole_arrays

import wootz as wz

STEP = "t, u = t * u + c, t - u * c"
BODIES = {
    "shared": [STEP],
    "broadcast": ["t, u = t * u + row, t - u * row"],
    "stencil": ["t = t * u + c", "t[1:-1] = (t[2:] + t[:-2]) / 2 + u[1:-1]", "u = u - t * c"],
    "reduced": [STEP, "u = u / (1 + abs(t).sum())"],
    "written": [STEP, "y[0, 0] = c"],
    "branching": ["if c > 0: " + STEP],
    "in pairs": ["p = (t * u + c, t - u * c) if c > 0 else (u + c, t - c)", "t, u = p"],
}
X = np.linspace(0, 0.1, 40).reshape(8, 5)
ARGUMENTS = X, X[::-1] / 2, X[0] + 0.01, 0.1


def written_out(body, times, end="return t, u"):
    return wz.from_source(
        "\n    ".join(["def f(x, y, row, c):", "t, u = x, y + 0", *body * times, end])
    )


def ir_of(function):
    return wz.jit(function).inspect(*ARGUMENTS)


@pytest.mark.parametrize("name", BODIES)
def test_reused_intermediates_give_numpys_values(name):
    assert_like_python(
        written_out(BODIES[name], 40 if name == "shared" else 6), ARGUMENTS, rtol=1e-9
    )


@pytest.mark.parametrize("name", BODIES)
def test_code_grows_with_the_source(name):
    short, long = (len(ir_of(written_out(BODIES[name], n)).splitlines()) for n in (8, 24))
    assert long < 3.5 * short


@pytest.mark.parametrize("name", BODIES)
def test_the_source_is_translated_twice_at_most(name, monkeypatch):
    from wootz.frontend import function

    calls, translate = [], function._translate
    monkeypatch.setattr(function, "_translate", lambda *a: calls.append(a) or translate(*a))
    ir_of(written_out(BODIES[name], 8))
    assert 1 <= len(calls) <= 2


def test_results_that_share_a_graph_come_from_one_loop():
    text = ir_of(written_out([STEP], 40))
    assert (text.count("batch"), text.count("heap")) == (2, 2)  # A `batch` for each axis.


def test_many_results_that_are_assigned_in_turn():
    end = "x[:] = t; y[:] = u; row[:] = (t * u)[0]; return t + u, t - u"
    assert_like_python(written_out([STEP], 20, end), ARGUMENTS, rtol=1e-9)


def test_a_graph_in_a_loop():
    body = ["for _ in range(len(row)):", *[f"    {STEP}"] * 20]
    assert_like_python(written_out(body, 1), ARGUMENTS, rtol=1e-9)


def test_the_gradient_of_a_graph():
    f = written_out([STEP], 20, "return (t + u).sum()")
    x, *rest = ARGUMENTS
    step = np.ones_like(x) * 1e-30j
    expected = written_out([STEP], 20, "return t + u")(x + step, *rest).imag * 1e30
    np.testing.assert_allclose(wz.grad(f)(*ARGUMENTS), expected, rtol=1e-9)


def test_a_mapped_function_sees_its_variables_as_they_were():
    def f(x):
        k = 2
        y = wz.map(lambda v: v * k, x)
        k = 3
        return y + k

    np.testing.assert_array_equal(wz.jit(f)(X), X * 2 + 3)


def test_an_array_that_is_kept_is_filled_before_anything_reads_it():
    def f(x):
        t = x * 2
        u = t[::-1] + t
        first = u[0, 0]
        v = wz.map(lambda item: item + u[1, 1], t)
        t[0] = 7
        return t, u, v, first

    t = X * 2
    u = t[::-1] + t
    expected = np.vstack([np.full(5, 7), t[1:]]), u, t + u[1, 1], u[0, 0]
    for found, wanted in zip(wz.jit(f)(X), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed):
    function, arguments = whole_arrays.program(seed)
    assert_like_python(function, arguments, rtol=1e-8)
