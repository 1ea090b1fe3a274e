"""`wz.testing.check_grads`."""

import numpy as np
import pytest
from harness.calculus import normal

import wootz as wz


@wz.kernel
def mix(f, pair, tilt, out, *, gain, count: wz.Const = 2):
    i = wz.index()
    out[i] = out[i] * f(pair[0][i]) * gain + tilt.y * pair[1][i] ** count


def test_right_derivatives_pass_and_the_arguments_are_left_alone(device):
    x, out = wz.asarray(normal(0, 20), device=device), wz.asarray(normal(1, 20), device=device)
    wz.testing.check_grads(mix, wz.sin, (x, x), wz.vec(1.0, 2.0), out, gain=0.7, grid=20)
    np.testing.assert_array_equal(out.numpy(), normal(1, 20))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wrong_rule_is_found_unless_no_dual_reaches_it(dtype):
    wrong = wz.custom_jvp(wz.sin, lambda x, dx: (wz.sin(x[0]), 1.1 * wz.cos(x[0]) * dx[0]))
    x, y, out = normal(0, 3, 20).astype(dtype)
    with pytest.raises(AssertionError, match=r"the tangent of `out` at \(\d+,\)"):
        wz.testing.check_grads(mix, wrong, (x, y), wz.vec(1.0, 2.0), out, gain=3.0, grid=20)
    duals = (x, wz.Dual(y, y * 0)), wz.vec(1.0, 2.0), wz.Dual(out, out * 0)
    wz.testing.check_grads(mix, wrong, *duals, gain=wz.Dual(3.0, np.zeros(())), grid=20)


def test_a_stiff_kernel_raises_no_false_alarm():
    @wz.kernel
    def wave(x):
        x[0] = wz.sin(100 * x[0]) * x[1]

    wz.testing.check_grads(wave, np.array([0.5, 2.0]), grid=1, seed=3)


def test_a_rule_that_is_not_linear_fails_the_transpose_test():
    bent = wz.custom_jvp(wz.sin, lambda x, dx: (wz.sin(x[0]), wz.cos(x[0]) * dx[0] * (dx[0] != 0)))
    x, y, out = normal(0, 3, 20)
    with pytest.raises(AssertionError, match="not the transpose"):
        wz.testing.check_grads(mix, bent, (x, y), wz.vec(1.0, 2.0), out, gain=3.0, grid=20)


def test_a_tuned_kernel_chooses_its_own_constants(tmp_path, monkeypatch):
    monkeypatch.setenv("WOOTZ_TUNING_DIR", str(tmp_path))

    @wz.autotune([{"POWER": 3}])
    def raised(x, POWER: wz.Const):
        x[wz.index()] **= POWER

    wz.testing.check_grads(raised, np.array([0.5, 2.0]), grid=lambda POWER: 2)
    assert raised.best_config == {"POWER": 3}
