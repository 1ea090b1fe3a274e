"""Which kernels a CPU runs as lanes."""

import numpy as np
import pytest

import wootz as wz
from wootz.ir.analyses.lanes import lanes_pay
from wootz.ir.parser import parse_function


@pytest.mark.parametrize(
    ("loop", "pays"),
    [
        ("for k in range(len(x)): out[k, i] = 2 * x[k, i]", True),
        ("for k in range(len(x)): out[i, k] = 2 * x[i, k]", False),
        ("for k in range(len(x)): total += x[i, k]", True),
        ("for k in range(3): out[i, k] += x[i, k]", False),
        ("for k in range(at[i, 0], at[i, 1]): total += x[0, k] * x[1, at[0, k]]", False),
    ],
)
def test_lanes_do_not_pay_where_they_would_mostly_gather(loop, pays):
    lines = ["def f(x, at, out):", "i, total = wz.index(), 0.0", loop, "out[0, i] = total"]
    kernel = wz.kernel(wz.from_source("\n    ".join(lines)))
    x = np.zeros((64, 64), np.float32)
    text = kernel.inspect(x, x.astype(np.int32), x.copy(), grid=64, target="ir")
    assert lanes_pay(parse_function(text).body, 1) is pays


@pytest.mark.parametrize(
    ("value", "dtype", "is_chain"),
    [
        ("wz.tanh(x[i])", np.float32, True),
        ("wz.tanh(x[i])", np.float64, False),
        ("wz.tanh(x[2 * i])", np.float32, False),
        ("2 * x[i] + 1", np.float32, False),
        ("wz.sin(x[i])", np.float32, False),
    ],
)
def test_a_long_narrow_chain_gets_more_lanes(inspect_for, value, dtype, is_chain):
    inspect_for("haswell")
    kernel = wz.kernel(wz.from_source(f"def f(x, out):\n    i = wz.index()\n    out[i] = {value}"))
    text = kernel.inspect(np.zeros(128, dtype), np.zeros(64, dtype), grid=64, target="llvm")
    assert ("<32 x " in text) is is_chain


@pytest.mark.parametrize("width", [7, 8, 31, 32, 47, 64 + 24 + 5])
def test_each_thread_of_a_row_runs_once_whatever_its_vector(width):
    def grow(x, bytes):
        for i in range(len(x)):
            for j in wz.batch(width):
                x[i, j] = wz.exp(x[i, j])
        for j in wz.batch(len(bytes)):
            bytes[j] += 1

    @wz.kernel
    def shrink(x):
        x[wz.index(2)] = wz.tanh(x[wz.index(2)])

    start = np.linspace(-2, 1, 3 * width, dtype=np.float32).reshape(3, width)
    wz.jit(grow)(x := start.copy(), bytes := np.zeros(width, np.uint8))
    shrink(x, grid=x.shape)
    np.testing.assert_allclose(x, np.tanh(np.exp(start)), rtol=1e-6)
    assert (bytes == 1).all()
