"""A pullback is that of the function as it was at its `wz.vjp`."""

import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest
from harness.calculus import assert_close, floats

import wootz as wz

RATE = 0


def test_globals_that_have_changed_since(monkeypatch):
    pullbacks = []
    for k in (1, 2, 3):
        monkeypatch.setitem(globals(), "RATE", k)
        pullbacks.append(wz.vjp(lambda x: math.sin(RATE * x), 0.0)[1])
    assert [pull(1.0)[0] for pull in pullbacks * 2] == [1, 2, 3] * 2


@dataclasses.dataclass
class Gain:
    k: float

    def __call__(self, x):
        return self.k * x


@pytest.mark.parametrize("x", [0.0, np.zeros(3)])
def test_all_that_a_function_can_capture(x):
    cell, items, entries, table, members = 2, [3], {"k": 5}, np.full(40, 7.0), {1}
    gain, plain, rule = Gain(11), SimpleNamespace(k=13), wz.custom_vjp(lambda v: v)
    rule.defvjp(lambda v: (v, None), lambda _, g: (g * plain.k,))

    def f(v, weight):
        k = cell * items[0] * entries["k"] * table[9] * (17 if 1 in members else 1)
        return wz.sin(gain(k * v * weight[0])) + rule(np.sum(v))

    weight = np.ones(1)
    result, pull = wz.vjp(lambda v, w: f(v, w), x, weight)
    cell, items[0], entries["k"], table[:], gain.k, plain.k, weight[0] = (0,) * 7
    members.clear()
    assert_close(pull(result + 1)[0], 2 * 3 * 5 * 7 * 11 * 17 + 13 * np.size(x), 1e-12)


def test_a_function_that_is_an_object():
    gain = Gain(2.0)
    _, pull = wz.vjp(gain, 0.0)
    gain.k = 3.0
    assert (pull(1.0), wz.vjp(gain, 0.0)[1](1.0)) == ((2,), (3,))


def test_a_pullback_is_not_translated_again_for_a_new_lambda():
    def slope(x):
        return wz.vjp(lambda v: v * v, x)[1](1.0)[0]

    assert slope(1.0) == 2
    with wz.profile() as profile:
        assert slope(2.0) == 4
    assert "translate" not in {event.kind for event in profile.events}


def test_in_a_host_function_with_arrays(capsys):
    @wz.jit
    def later(x, data, calls):
        k, items, gain, doubled = 2.0, [3.0], Gain(5.0), 2 * data

        def scaled(v):
            return gain(k * items[0] * v)

        def f(v):
            nonlocal k
            print("called")
            k += 1
            calls[0] += 1
            return np.sin(scaled(v) * data * doubled * calls[0])

        _, pull = wz.vjp(f, x)
        k, items[0], gain.k, data[:], doubled[:], x[:] = 0.0, 0.0, 0.0, 0, 0, 1
        return pull(np.ones(2))[0], pull(np.ones(2))[0]

    calls = np.zeros(1, int)
    assert_close(later(np.zeros(2), np.array([1.0, 2]), calls), [[90, 360]] * 2)
    assert (calls[0], capsys.readouterr().out) == (1, "called\n")


def test_on_the_host_the_function_prints_once(capsys):
    def f(x):
        print(x)
        return x * x

    assert (wz.vjp(f, 3.0)[1](1.0), capsys.readouterr().out) == ((6,), "3.0\n")


def test_scratch_that_overlaps_is_noticed():
    @wz.jit
    def staged(x, scratch, data):
        def f(v):
            scratch[:] = v
            return v * data

        return wz.vjp(f, x)[1](x)[0]

    both = np.ones(2)
    with pytest.raises(RuntimeError, match="overlaps another"):
        staged(np.full(2, 3.0), both, both)


def test_in_a_kernel(device):
    @wz.kernel
    def later(a, out):
        k, items, cells = a[0], [a[1]], wz.local_array(2, wz.float32)
        cells[int(k)] = 5
        _, reads = wz.vjp(lambda x: wz.sin(k * items[0] * cells[1] * a[2] * x), out[0])
        _, closed = wz.vjp(lambda x: wz.sin(k * items[0] * x), out[0])
        k = items[0] = cells[1] = a[2] = 0
        out[0], out[1] = reads(1.0)[0], closed(1.0)[0]

    out = floats(0, 0)
    later(floats(1, 3, 7), out, grid=1, device=device)
    assert out.tolist() == [105, 3]
