"""Other libraries' arrays on an NVIDIA GPU. Each test needs the GPU and its library."""

import contextlib
import gc

import numpy as np
import pytest
from harness.launches import add, copy

import wootz as wz

pytestmark = pytest.mark.usefixtures("gpu")

N = 1 << 16
SLOW = 2_000_000
"""Steps that keep the GPU busy for far longer than the host needs to queue what follows."""


@wz.kernel
def late_copy(x, out, steps):
    noise = wz.uint32(1)
    for _ in range(steps):
        # Xorshift never reaches zero, but no compiler can tell.
        noise ^= noise << 13
        noise ^= noise >> 17
        noise ^= noise << 5
    for i in range(wz.index(), len(out), wz.grid_size()):
        out[i] = x[i] if noise else 0


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        if not self.module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.synchronize = self.module.cuda.synchronize

    def full(self, value):
        return self.module.full((N,), value, dtype=self.module.float32, device="cuda")

    def side_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def stall(self):
        self.module.cuda._sleep(50 * SLOW)


class Cupy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.synchronize = self.module.cuda.runtime.deviceSynchronize

    def full(self, value):
        return self.module.full(N, value, np.float32)

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def stall(self):
        text = """extern "C" __global__ void stall(long long n) {
            for (long long start = clock64(); clock64() - start < n;) {}
        }"""
        self.module.RawKernel(text, "stall")((1,), (1,), (np.int64(50 * SLOW),))


@pytest.fixture(params=[Torch, Cupy])
def library(request):
    return request.param()


def test_their_arrays_are_arguments_in_place(library):
    x = library.full(1)
    for _ in range(3):
        add(x, 1, grid=N)
        add(x[1::2], 10, grid=N // 2)
    assert x.tolist() == [4, 34] * (N // 2)


def test_dlpack_shares_memory_both_ways(library, gpu):
    theirs, ours = library.full(1), wz.zeros(N, wz.float32, device=gpu)
    borrowed, lent = wz.from_dlpack(theirs), library.module.from_dlpack(ours[::2])
    add(borrowed, 1, grid=N)
    lent += 5
    assert borrowed.device is gpu
    assert set(theirs.tolist()) == {2}
    assert ours.tolist() == [5, 0] * (N // 2)
    del theirs, ours
    gc.collect()
    wz.full(N, 9, wz.float32, device=gpu), library.full(9)
    assert (set(borrowed.tolist()), set(lent.tolist())) == ({2}, {5})


# Each of these runs more than once: compiling, on either side, would hide a missing order.


def test_a_launch_waits_for_their_current_stream(library, gpu):
    out = wz.zeros(N, wz.float32, device=gpu)
    copy(library.full(0), out, grid=N)
    for value in (1, 2, 3):
        with library.side_stream():
            x = library.full(0)
            library.stall()
            x += value
            copy(x, out, grid=N)
        assert set(out.tolist()) == {value}


def test_their_current_stream_waits_for_a_launch(library, gpu):
    for value in (1, 2, 3):
        x = wz.full(N, value, wz.float32, device=gpu)
        with library.side_stream():
            out = library.full(0)
            late_copy(x, out, SLOW, grid=32)
            assert set((out + 0).tolist()) == {value}


def test_their_stream_waits_for_an_array_that_it_takes(library, gpu):
    for value in (1, 2, 3):
        x, out = (wz.full(N, fill, wz.float32, device=gpu) for fill in (value, 0))
        late_copy(x, out, SLOW, grid=32)
        with library.side_stream():
            assert set((library.module.from_dlpack(out) + 0).tolist()) == {value}


def test_a_dropped_temporary_lasts_until_its_launch_ends(library, gpu):
    out = wz.zeros((6, N), wz.float32, device=gpu)
    for row in range(3):
        late_copy(library.full(row), out[row], SLOW, grid=32)
        library.full(-1)
    with library.side_stream():
        for row in range(3, 6):
            late_copy(library.full(row), out[row], SLOW, grid=32)
            library.full(-1)
    library.synchronize()
    assert [set(row) for row in out.tolist()] == [{row} for row in range(6)]


def test_host_tensors_are_brought_to_the_gpu_and_back():
    torch = Torch().module
    for x in (torch.zeros(4), torch.zeros(4).pin_memory()):
        add(x, 1, grid=4, device="cuda")
        assert x.tolist() == [1] * 4
    with pytest.raises(ValueError, match="two devices"):
        copy(x, torch.zeros(4, device="cuda"), grid=4)


def test_a_lazily_negated_tensor_is_refused_on_the_native_way_too():
    pairs = Torch().full(1) * 1j
    add(pairs.imag, 1, grid=N)
    with pytest.raises(BufferError, match="resolve_neg"):
        add(pairs.conj().imag, 1, grid=N)


def test_jax_arrays_are_read_in_place_and_never_written(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    x, out = jax.numpy.arange(N, dtype="float32") * 2, wz.zeros(N, wz.float32, device=gpu)
    copy(x, out, grid=N)
    assert jax.numpy.from_dlpack(out).tolist() == list(range(0, 2 * N, 2))
    for frozen in (x, wz.from_dlpack(x)):
        with pytest.raises(ValueError, match="read-only"):
            add(frozen, 1, grid=N)


@wz.kernel
def pick(x, places, out):
    out[wz.index()] = x[places[wz.index()]] ** 2


def test_a_launch_does_not_wait_behind_the_default_stream():
    library = Torch()
    torch, x, stream = library.module, library.full(0), library.module.cuda.Stream()
    for is_stalled in False, True:
        library.synchronize()
        if is_stalled:
            torch.cuda._sleep(500 * SLOW)
        with torch.cuda.stream(stream):
            add(x, 1, grid=N)
        stream.synchronize()
    assert not torch.cuda.default_stream().query()
    assert set(x.tolist()) == {2}


@pytest.mark.parametrize("is_warm", [False, True])
def test_launches_and_both_passes_of_an_operator_are_captured(gpu, is_warm):
    torch = Torch().module
    own = wz.kernel(pick.__wrapped__)
    op = wz.torch.function(own, {"out": lambda x, places: places.shape})
    x, places = torch.ones(4, device="cuda"), torch.tensor([3, 3, 0], device="cuda")

    def step():
        add(x, 1, grid=4)
        every_other = torch.stack([x, x], 1)[:, 0].requires_grad_()  # Its shadow is Wootz's.
        return torch.autograd.grad(op(every_other, places).sum(), every_other)[0]

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2 * is_warm):
            step()
        x.fill_(0)
    with torch.cuda.graph(graph, stream=stream):
        slopes = step()
    for value in 1, 2, 3:
        graph.replay()
        assert slopes.tolist() == [2 * value, 0, 0, 4 * value]
    places.fill_(4)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(IndexError):
        gpu.synchronize()


@pytest.mark.parametrize("on_a_side", [False, True])
def test_a_fault_spoils_the_outputs_and_arrives_at_the_next_call(on_a_side):
    library = Torch()
    torch, op = library.module, wz.torch.function(pick, {"out": lambda x, places: places.shape})
    with library.side_stream() if on_a_side else contextlib.nullcontext():
        x, good, bad = library.full(3), *(torch.tensor([0, k], device="cuda") for k in (1, N))
        for _ in range(3):
            assert op(x, good).tolist() == [9, 9]
            library.stall()  # Or that very call might raise.
            assert op(x, bad).isnan().all()
            with pytest.raises(IndexError, match="in thread 1 of `pick`"):
                op(x, good)
