"""A fused function reads memory when the plain one would, whoever else can write to it."""

import numpy as np
import pytest
import torch
from harness.arrays import on

import wootz as wz

X = np.float32([1, 10])


def kernels_of(function, *arguments):
    function(*arguments)
    with wz.profile() as profile:
        function(*arguments)
    return sum(event.kind == "kernel" for event in profile.events)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda scratch, device: scratch,
        lambda scratch, device: wz.asarray(scratch, device=device),
        lambda scratch, device: wz.asarray(memoryview(scratch), device=device)[::-1],
        lambda scratch, device: wz.from_dlpack(torch.from_numpy(scratch), device=device),
        lambda scratch, device: wz.asarray(scratch, device=device).mean(),
        lambda scratch, device: wz.asarray(scratch, device=device).copy(),
    ],
)
def test_a_scratch_that_is_refilled(device, wrap, size):
    @wz.fuse
    def weighed(x):
        scratch, total = np.empty(size, np.float32), x * 0
        for k in (1, 2, 3):
            scratch[:] = k
            total += x * wrap(scratch, device)
        return total

    assert weighed(on(device, X)).tolist() == [6, 60]


def test_an_argument_that_is_changed_under_another_name():
    host = X.copy()

    @wz.fuse
    def before_and_after(x):
        before, spread = x + 1, x.var()
        host[:] = 0
        return before + spread, x + 1

    for given in (host, wz.asarray(host, device="cpu"), torch.from_numpy(host)):
        host[:] = X
        found = before_and_after(given)
        assert [x.tolist() for x in found] == [(X + 1 + X.var()).tolist(), [1, 1]]


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("borrow", [torch.from_dlpack, np.asarray])
def test_our_memory_that_another_library_writes(device, borrow, is_early):
    x = on(device, X)
    early = borrow(x) if is_early else None

    @wz.fuse
    def overwriting(x):
        y = x * 2
        z = y + 1
        theirs = borrow(x) if early is None else early
        device.synchronize()
        theirs[:] = 0
        borrow(y)[:] = 0
        return z

    assert overwriting(x).tolist() == [3, 21]


def test_a_view_that_a_host_function_returned():
    x = on("cpu", X)
    tail = wz.jit(lambda x, _: x[1:])(x, np.zeros(1))
    assert wz.fuse(lambda x: (x + 1, tail.fill(0))[0])(x).tolist() == [2, 11]


def test_a_pure_function_that_reaches_numpy_by_itself():
    @wz.fuse
    def pure(x):
        host = x.numpy()
        y = x * wz.asarray(host, device="cpu")
        host[0] = 5
        return y

    for _ in range(3):
        assert pure(X.copy()).tolist() == [1, 100]


def test_a_replay_reads_shared_memory_anew():
    host = X.copy()
    weights = wz.asarray(host, device="cpu")
    scaled = wz.fuse(lambda x: x * weights + 1)
    for k in (1, 2, 3):
        host[:] = k
        assert scaled(X).tolist() == (X * k + 1).tolist()


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_arrays_that_outlive_an_exception(device, error):
    x, kept = on(device, X), []

    @wz.fuse
    def failing(x):
        kept.append(x + 1)
        raise error(x.sum())

    with pytest.raises(error) as caught:
        failing(x)
    x[...] = 0
    assert (kept[0].tolist(), caught.value.args[0].item()) == ([2, 11], 11)


def test_a_write_to_a_numpy_argument_is_never_lost(device):
    @wz.fuse
    def bump(x, counts):
        counts += 1
        return x * counts

    for counts in (np.ones(2, np.float32), np.ones(2, ">f4")):
        assert bump(on(device, X), counts).tolist() == [2, 20]
        assert counts.tolist() == [2, 2]


def test_subclasses_keep_their_meaning():
    square = wz.fuse(lambda x: x * x)
    assert square(np.ma.array(X, mask=[0, 1])).tolist() == [1, None]
    assert square(np.array([[1, 2], [3, 4]]).view(np.matrix)).tolist() == [[7, 10], [15, 22]]


def test_a_chain_stays_one_kernel_where_nobody_else_can_write():
    def chain(x, bias):
        return wz.tanh(x * bias + x) * x

    host, bias = np.ones((4, 8)), np.ones(8)
    assert kernels_of(wz.fuse(chain), host, bias) == 1
    impure = wz.fuse(lambda x: chain(x, bias))
    x = wz.asarray(host, wz.float32, device="cpu")
    np.asarray(x).sum()  # This loan has ended.
    assert kernels_of(impure, x) == 1
