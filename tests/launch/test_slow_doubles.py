"""What Python's floats cost on Metal, and on NVIDIA as seen through a stand-in for the driver."""

import math
import struct
import warnings

import numpy as np
import pytest
from launch.test_cuda_calls import driver, gpu  # noqa: F401

import wootz as wz
from wootz.launch import performance_warnings


@pytest.fixture
def consumer(gpu, monkeypatch):  # noqa: F811
    monkeypatch.setattr(performance_warnings, "_warned", set())
    gpu.capability = 89
    return gpu


def decay(x, steps):
    total = 0.0
    for k in range(steps):
        total += math.exp(-k / steps)
    x[wz.index()] = total


def in_float32(x, steps):
    for k in range(steps):
        x[wz.index()] += wz.exp(wz.float32(-k / steps))


def by_name(x, steps):
    total = wz.float64(0)
    for k in range(steps):
        total += k / steps
    x[wz.index()] = total


def with_no_loop(x, steps):
    x[wz.index()] = math.exp(-wz.index() / steps)


def the_same_each_time(x, steps):
    for _ in range(steps):
        x[wz.index()] *= math.exp(-1 / steps)


def warnings_of(device, function, dtype=np.float32, **options):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        wz.kernel(function, **options)(wz.empty(8, dtype, device=device), 5, grid=8)
    return given


def test_doubles_in_a_loop_are_warned_of_once_at_their_line(consumer):
    (given,) = warnings_of(consumer, decay)
    assert given.category is wz.PerformanceWarning
    assert (given.filename, given.lineno) == (__file__, decay.__code__.co_firstlineno + 3)
    assert "float64" in str(given.message) and "wz.float32" in str(given.message)
    assert not warnings_of(consumer, decay, np.float16)


def test_code_from_the_cache_is_warned_of_too(consumer):
    assert warnings_of(consumer, decay)
    performance_warnings._warned.clear()
    assert warnings_of(consumer, decay)


@pytest.mark.parametrize("function", [in_float32, by_name, with_no_loop, the_same_each_time])
def test_other_kernels_are_not_warned_of(consumer, function):
    assert not warnings_of(consumer, function)


def test_there_is_no_warning_where_doubles_are_wanted_absent_or_fast(consumer):
    assert not warnings_of(consumer, decay, np.float64)
    assert not warnings_of(consumer, decay, fastmath=True)
    assert not warnings_of("cpu", decay)
    consumer.capability = 90
    assert not warnings_of(consumer, decay)


def test_metal_is_warned_of_loops_and_of_maths_functions(monkeypatch):
    def one_product(x, steps):
        x[wz.index()] = wz.index() * 0.1

    monkeypatch.setattr(performance_warnings, "_warned", set())
    metal = wz.device("emulator", compiler="air")
    for function in (decay, with_no_loop):
        assert [given.category for given in warnings_of(metal, function)] == [wz.PerformanceWarning]
    for function in (in_float32, by_name, the_same_each_time, one_product):
        assert not warnings_of(metal, function)


def test_the_dispatcher_works_out_what_a_launch_shares(gpu, driver, work):  # noqa: F811
    @wz.kernel
    def step(x, a, dt):
        x[wz.index()] *= a + x[0] * (dt * dt / 2)

    x = wz.empty(8, wz.float32, device=gpu)
    for a, dt in [(0.1, 0.3), (0.7, 1e-3), (-1e-9, 7.7)]:
        step(x, a, dt, grid=8)
        singles = {word[:4] for word in driver.launches[-1].parameters}
        assert {struct.pack("f", a), struct.pack("f", dt * dt / 2)} <= singles
    assert work["general"] == 1
