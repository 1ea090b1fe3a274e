"""A routine that is used often is compiled once, and gives the bits that it gives in line."""

import math
import re

import numpy as np
import pytest

import wootz as wz


def repeated(expression, count, head="i = wz.index()", indent=""):
    """A function that sets row k of `out` from that of `x`, by `count` statements."""
    lines = (f"{indent}a = x[{k}, i]; out[{k}, i] = {expression}" for k in range(count))
    return wz.from_source("\n    ".join(["def rows(x, out):", head, *lines]), {"math": math})


def once(expression):
    source = f"def one(x, out):\n    k, i = wz.index(2)\n    a = x[k, i]; out[k, i] = {expression}"
    return wz.kernel(wz.from_source(source, {"math": math}))


def numbers(count, dtype):
    """Of all sizes, with a tail that fills no vector."""
    rng = np.random.default_rng(count)
    x = rng.standard_normal((count, 45)) * 10.0 ** rng.integers(-2, 3, (count, 45))
    x[0, :6] = 0, -0.0, np.inf, np.nan, 6e4, -3e4
    return x.astype(dtype)


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(v[v == v]) for v in (found, expected)))


def compare(expression, count, dtype, launch, **where):
    x = numbers(count, dtype)
    called, inlined = np.empty_like(x), np.empty_like(x)
    launch(x, called)
    once(expression)(x, inlined, grid=x.shape, **where)
    assert_same_bits(called, inlined)


@pytest.mark.parametrize(
    ("expression", "count"),
    [("wz.sin(a * a) + a", 90), ("(abs(a) ** a if a < 3 else a) + a", 50), ("math.lgamma(a)", 20)],
)
def test_a_called_routine_gives_the_same_bits(device, expression, count):
    kernel = wz.kernel(repeated(expression, count), boundscheck=False)

    def launch(x, out):
        kernel(x, out, grid=x.shape[1], device=device)

    compare(expression, count, np.float32, launch, device=device)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("loop", ["range", "wz.batch"])
def test_so_it_does_in_host_functions(loop, dtype):
    expression = "(wz.exp(a * a) + a if a < 2 else wz.log1p(a * a) - a) + wz.cos(a) + a % (a + 1)"
    function = wz.jit(
        repeated(expression, 18, f"for i in {loop}(x.shape[1]):", "    "), boundscheck=False
    )
    compare(expression, 18, dtype, function, device="cpu")


def test_so_it_does_in_tiles():
    lines = (
        f"wz.tile.store(out[{k}], 0, wz.sin(wz.tile.load(x[{k}], 0, 64)) + 1)" for k in range(8)
    )
    kernel = wz.kernel(wz.from_source("\n    ".join(["def rows(x, out):", *lines])))
    compare(
        "wz.sin(a) + 1",
        8,
        np.float32,
        lambda x, out: kernel(x, out, groups=1, device="cpu"),
        device="cpu",
    )


def definitions(function, count, target):
    x = np.zeros((count, 64), np.float32)
    text = function.inspect(x, x.copy(), grid=64, target=target)
    return re.findall(
        r'^(?:define internal|static.*noinline\S*|\.func) .*?(\w+)"?\(', text, re.MULTILINE
    )


@pytest.mark.parametrize("target", ["llvm", "ptx", "msl", "air"])
def test_a_routine_is_inlined_twice_and_called_a_hundred_times(target):
    assert not definitions(wz.kernel(repeated("wz.erfc(a)", 2), boundscheck=False), 2, target)
    names = definitions(
        wz.kernel(repeated("wz.tan(a) + wz.rsqrt(a)", 100), boundscheck=False), 100, target
    )
    assert 1 <= len(names) <= 2 and all(name.startswith("tan_float32") for name in names)


def test_the_loops_of_a_host_function_share_their_routines():
    loops = "".join("\n    for i in wz.batch(len(x)): x[i] = wz.sin(x[i])" for _ in range(8))
    text = wz.jit(wz.from_source("def many(x):" + loops)).inspect(np.zeros(9), target="llvm")
    assert 1 <= len(re.findall(r"^define .*@sin_float64", text, re.MULTILINE)) <= 2


def test_a_serial_loop_that_calls_is_still_vectorized(inspect_for):
    inspect_for("haswell")
    total = " + ".join(f"wz.erfc(x[i] + {k})" for k in range(8))
    source = f"def serial(x):\n    for i in range(len(x)): x[i] = {total}"
    text = wz.jit(wz.from_source(source)).inspect(np.zeros(9, np.float32), target="llvm")
    assert re.search(r"call .*<8 x float> @erfc_float32_x8", text)


def test_a_called_routine_counts_once_towards_the_limit():
    """Its copies would be some 220,000 operations."""
    steps = tuple(range(400))

    @wz.kernel
    def many(x, out):
        i = wz.index()
        total = 0.0
        for k in steps:
            total += math.lgamma(x[i] + k)
        out[i] = total

    x, out = np.array([0.5, 2.25]), np.empty(2)
    many(x, out, grid=2, device="cpu")
    expected = [sum(math.lgamma(v + k) for k in steps) for v in x]
    np.testing.assert_allclose(out, expected, rtol=1e-13)
