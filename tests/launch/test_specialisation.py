"""Code is right for what stands at the call, and is made no more often than it must be."""

import dataclasses
import functools
import math
import sys
import types

import numpy as np
import pytest
from harness.launches import copy

import wootz as wz

SCALE = 2


def helper(v, offset=0):
    return v + offset


def result(device, kernel, *arguments, **keywords):
    """What `kernel` stores in its first argument. A second launch must agree with the first."""
    first, second = (wz.zeros(1, wz.float32, device=device) for _ in range(2))
    kernel(first, *arguments, grid=1, **keywords)
    kernel(second, *arguments, grid=1, **keywords)
    assert first.numpy().tobytes() == second.numpy().tobytes()
    return second.item()


def test_code_is_not_specialised_on_sizes_or_values(device, work):
    @wz.kernel
    def scale(x, factor, offset):
        i, j = wz.index(2)
        x[i, j] = x[i, j] * factor + offset

    for n in range(1, 30):
        x = wz.ones((n + 1, 4 * n), wz.float32, device=device)
        scale(x, n / 2, n, grid=x.shape)
        assert (x.numpy() == 1.5 * n).all()
        if n == 1:
            work.clear()
    assert work["translations"] == work["builds"] == 0


def test_rebinding_a_global_a_cell_or_a_callee_gives_new_code(device, monkeypatch):
    module, cell = sys.modules[__name__], 1

    @wz.kernel
    def run(out):
        out[0] = helper(SCALE * 10) + abs(cell)

    assert result(device, run) == 21
    monkeypatch.setattr(module, "SCALE", 3)
    assert result(device, run) == 31
    cell = -2
    assert result(device, run) == 32
    monkeypatch.setattr(helper, "__defaults__", (100,))
    assert result(device, run) == 132
    monkeypatch.setattr(helper, "__code__", (lambda v, offset: v - offset).__code__)
    assert result(device, run) == -68
    monkeypatch.setattr(module, "helper", lambda v: 0)
    assert result(device, run) == 2
    monkeypatch.setattr(module, "abs", lambda v: v, raising=False)
    assert result(device, run) == -2
    monkeypatch.undo()
    assert result(device, run) == 22


def test_editing_what_is_captured_gives_new_code(device):
    items, table, entries = [1, [20]], np.float32([300]), {"a": 4000}
    settings = types.SimpleNamespace(bias=50_000)

    @wz.kernel
    def run(out):
        out[0] = items[0] + items[-1][0] + table[wz.index()] + entries["a"] + settings.bias

    assert result(device, run) == 54_321
    items[0] = 2
    assert result(device, run) == 54_322
    items[1][0] = 30
    assert result(device, run) == 54_332
    table[0] = 400
    assert result(device, run) == 54_432
    entries["a"] = 5000
    assert result(device, run) == 55_432
    settings.bias = 0
    assert result(device, run) == 5432
    del settings.bias
    with pytest.raises(wz.CompileError, match="bias"):
        result(device, run)


def test_a_kernels_own_defaults_and_code_stand_as_at_the_call(device):
    def function(out, a=1, *, b=20):
        out[0] = a + b

    def edited(out, c, a=1, *, b=20):
        out[0] = a + b + c

    run = wz.kernel(function)
    assert result(device, run) == 21
    function.__kwdefaults__["b"] = 30
    assert result(device, run) == 31
    function.__defaults__ = (2,)
    assert result(device, run) == 32
    function.__code__ = edited.__code__
    assert result(device, run, 100) == 132


def test_constants_differ_by_type_and_bits(device):
    @wz.kernel
    def run(out, value: wz.Const):
        kind = 1 if isinstance(value, bool) else 2 if isinstance(value, int) else 3
        out[0] = math.copysign(kind, value)

    for _ in range(2):
        found = [result(device, run, value) for value in (0.0, -0.0, True, 1, 1.0, math.nan)]
        assert found == [3, -3, 1, 2, 3, 3]


def test_two_kernels_of_one_name_keep_their_own_code(device):
    triple = wz.kernel(wz.from_source("def step(x): x[wz.index()] *= 3"))
    lower = wz.kernel(wz.from_source("def step(x): x[wz.index()] -= 1"))
    a, b = wz.asarray([1, 2], device=device), wz.asarray([1, 2], device=device)
    triple(a, grid=2)
    lower(b, grid=2)
    assert (a.tolist(), b.tolist()) == ([3, 6], [0, 1])


def test_a_check_that_was_hoisted_returns_when_sizes_need_it(device):
    for size, room in [(8, 8), (8, 9), (9, 8), (8, 8), (9, 8), (1, 0)]:
        x, out = wz.ones(size, wz.int16, device=device), wz.zeros(16, wz.int16, device=device)
        copy(x, out[:room], grid=size)
        if size > room:
            with pytest.raises(IndexError):
                device.synchronize()
        assert not out.numpy()[min(size, room) :].any()


@dataclasses.dataclass
class Scaler:
    factor: int

    def scale(self, v):
        return v * self.factor


def times(factor):
    return lambda v: v * factor


@pytest.mark.parametrize(
    "make",
    [
        times,
        lambda n: lambda v, factor=n: v * factor,
        lambda n: (lambda inner: lambda v: inner(v))(times(n)),
        lambda n: (lambda items: lambda v: v * items[0]["n"])([{"n": n}]),
        lambda n: (lambda table: lambda v: v * table[0])(np.int32([n])),
        lambda n: functools.partial(lambda a, b: a * b, n),
        lambda n: Scaler(n).scale,
    ],
)
def test_a_function_made_anew_is_translated_once_for_each_content(make, work):
    @wz.kernel
    def run(out, f):
        out[0] = f(10)

    assert [result("cpu", run, make(n)) for n in (1, 2, 1, 1, 2, 3)] == [10, 20, 10, 10, 20, 30]
    assert work["translations"] == 3


def test_an_equal_constant_list_is_not_translated_again(work):
    @wz.kernel
    def run(out, taps: wz.Const):
        out[0] = math.copysign(taps[0], taps[-1])

    first, second = [1, 0.0], [1, 0.0]
    assert [result("cpu", run, taps) for taps in (first, second, [1, 0.0])] == [1, 1, 1]
    assert work["translations"] == 1
    first[0] = 5
    assert result("cpu", run, second) == 1
    second[1] = -0.0
    assert [result("cpu", run, taps) for taps in (second, first, [1, 0.0])] == [-1, 5, 1]


def test_functions_that_are_alike_are_still_told_apart_by_identity():
    special = times(1)

    @wz.kernel
    def run(out, f, g):
        out[0] = (f is special) + 2 * (f is g)

    plain = times(1)
    calls = [(times(1), times(1)), (special, plain), (plain, plain), (times(1), plain)]
    assert [result("cpu", run, *call) for call in calls] == [0, 1, 2, 0]


def test_a_cell_shared_with_one_lambda_stays_guarded_for_the_next():
    def make(n):
        def change(value):
            nonlocal n
            n = value

        @wz.kernel
        def run(out, f):
            out[0] = 10 * n + f()

        return run, (lambda: n), change

    (run, own, change), (_, other, _) = make(1), make(1)
    assert [result("cpu", run, f) for f in (own, other)] == [11, 11]
    change(2)
    assert [result("cpu", run, f) for f in (other, own)] == [21, 22]


def test_a_derivative_keeps_its_code_for_a_lambda_that_is_written_in_the_call(work):
    @wz.kernel
    def apply(x, f):
        x[0] = f(x[0])

    def slope(power):
        x = wz.Dual(np.float32([2]), np.float32([1]))
        apply.jvp(x, lambda v: v**power, grid=1, device="cpu")
        return x.shadow[0]

    assert ([slope(3), slope(3), slope(3)], work["translations"]) == ([12, 12, 12], 1)
    assert (slope(2), work["translations"]) == (4, 2)
