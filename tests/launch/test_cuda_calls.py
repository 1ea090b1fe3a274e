"""What the CUDA runtime asks of the driver, seen by a stand-in, so that no GPU is needed."""

import ctypes
import struct
from unittest import mock

import numpy as np
import pytest
from harness.cuda_driver import CAPACITY, ILLEGAL_ADDRESS, NOT_READY, SUCCESS, StandIn

import wootz as wz
from wootz.runtime import cuda


@pytest.fixture
def driver():
    return StandIn()


@pytest.fixture
def gpu(driver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", lambda name: driver.library())
        patch.setattr(cuda, "driver", cuda.driver.__wrapped__)
        return cuda.CudaDevice(7)


def address(array):
    return struct.pack("Q", array.__cuda_array_interface__["data"][0])


def scale(x, factor):
    x[wz.index()] *= factor


def test_arrays_go_there_and_back(gpu):
    host = np.arange(1000.0).reshape(10, 100)
    np.testing.assert_array_equal(wz.asarray(host, device=gpu).copy().numpy(), host)


def test_the_dispatcher_and_a_replay_launch_as_the_first_call_did(gpu, driver, monkeypatch):
    kernel, x = wz.kernel(scale, group_size=128), wz.empty(1000, wz.int64, device=gpu)
    kernel(x, 12345, grid=1000)
    with monkeypatch.context() as patch:
        patch.delattr(cuda.CudaProgram, "launch")
        kernel(x, 12345, grid=1000)
    with wz.record() as steps:
        kernel(x, 12345, grid=1000)
    steps.replay(300)
    first = driver.launches[0]
    assert driver.launches == [first] * 303
    assert first.group_size == 128 and 1 <= first.groups <= 8
    assert {address(x), struct.pack("q", 12345)} <= set(first.parameters)


def test_each_product_describes_its_own_operands_to_the_copy_engine(gpu, driver):
    operands = [wz.empty((512, 512), wz.float16, device=gpu) for _ in range(3)]
    for a in operands:
        a @ operands[0]
        assert (address(a) + struct.pack("QQ", 512, 512)).ljust(128, b"\0") in (
            driver.launches[-1].parameters
        )


def test_idle_blocks_are_given_back_before_memory_runs_out(gpu, driver):
    wz.empty(CAPACITY // 8, wz.uint8, device=gpu)
    held = wz.empty(CAPACITY * 7 // 8, wz.uint8, device=gpu)
    assert [struct.pack("Q", start) for start in driver.blocks] == [address(held)]
    with pytest.raises(MemoryError, match="cuda:7 has no room for 4,194,304 bytes"):
        wz.empty(CAPACITY // 4, wz.uint8, device=gpu)


def test_another_librarys_context_is_left_current(gpu, driver):
    kernel, x = wz.kernel(scale), wz.empty(8, device=gpu)
    kernel(x, 2, grid=8)
    driver.context = 99
    kernel(x, 2, grid=8)
    assert (driver.context, len(driver.launches)) == (99, 2)


def test_a_failure_on_the_gpu_is_raised_by_the_wait(gpu, driver):
    driver.failure = ILLEGAL_ADDRESS
    with pytest.raises(wz.DeviceError, match=r"cuStreamQuery failed.*\(700\)"):
        gpu.synchronize()


@pytest.mark.parametrize("wait", [lambda x: x.device.synchronize(), lambda x: x.numpy()])
def test_ctrl_c_ends_a_wait_for_work_that_does_not(gpu, driver, wait):
    x = wz.asarray([1, 2], device=gpu)
    driver.failure = NOT_READY
    # The stand-in is Python, and a callback would swallow an exception raised inside it.
    with mock.patch("time.sleep", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        wait(x)
    driver.failure = SUCCESS
    assert x.tolist() == [1, 2]


def test_a_thread_with_no_context_is_left_with_none(gpu, driver):
    kernel, x = wz.kernel(scale), wz.empty(8, wz.int64, device=gpu)
    for _ in range(2):
        kernel(x, 2, grid=8)
    assert driver.context == 0 and driver.queued == [(0, "launches in", gpu.context)] * 2


def test_work_on_another_stream_stays_in_order_with_the_default_one(gpu, driver):
    kernel, x = wz.kernel(scale), wz.empty(8, wz.int64, device=gpu)
    with gpu.working_on([77]):
        for _ in range(2):
            kernel(x, 2, grid=8)
    kernel(x, 2, grid=8)
    launch = "launches in", gpu.context
    there, back = (77, "waits for", 0), (0, "waits for", 77)
    assert driver.queued == [there, (77, *launch), (77, *launch), back, (0, *launch)]


def test_a_stream_that_is_being_captured_is_made_to_wait_for_nothing(gpu, driver):
    driver.captures[77] = 5
    for stream in 77, 78:
        gpu.precede(stream)
    assert driver.queued == [(78, "waits for", 0)]


def test_a_captured_graph_keeps_its_memory_until_it_is_destroyed(gpu, driver):
    driver.captures[77] = graph = 5
    with gpu.working_on([77]):
        wz.kernel(scale)(wz.empty(2**10, wz.int64, device=gpu), 2, grid=8)
        with pytest.raises(RuntimeError, match="wait for the GPU, which a CUDA graph cannot"):
            gpu.wait()
    assert driver.queued == [(77, "launches in", gpu.context)]
    gpu.wait()
    held = gpu.memory().used
    driver.destructors[graph]()
    gpu.wait()
    assert held - gpu.memory().used == 2**13
