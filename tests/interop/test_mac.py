"""PyTorch's MPS tensors and MLX's arrays share Metal's buffers with Wootz, in the right order."""

import gc
import weakref

import mlx.core as mx
import numpy as np
import pytest
import torch
from harness.launches import Foreign
from harness.mac import CPU, METAL, Mac, Mlx, Mps, described

import wootz as wz
from wootz.runtime import dlpack
from wootz.tools.checks import libraries


@wz.kernel
def add(x, amount):
    """Other tests' kernels have plans that would take a posing tensor for one on the CPU."""
    x[wz.index()] += amount


@wz.kernel
def square(x, out):
    out[wz.index()] = x[wz.index()] ** 2


@wz.kernel
def gather(x, indices, out):
    out[wz.index()] = x[indices[wz.index()]]


on_both_apis = pytest.mark.parametrize("mac", ["3-msl", "4-air"], indirect=True)


@pytest.fixture
def mac(request, monkeypatch):
    yield Mac(monkeypatch, *getattr(request, "param", "4-air").split("-"))
    wz.synchronize()


@pytest.fixture
def mps(mac):
    return Mps(mac)


@pytest.fixture(params=["torch", "old torch", "mlx"])
def name(request):
    return request.param


@pytest.fixture
def stream(name, mac):
    return Mlx(mac) if name == "mlx" else Mps(mac, old=name == "old torch")


@pytest.fixture
def library(name, stream):
    return mx if name == "mlx" else torch


def memory(x):
    """As a GPU sees it: this waits for nothing."""
    return x.numpy() if torch.is_tensor(x) else np.asarray(memoryview(x))


def kinds(profile):
    return [(e.kind, e.device) for e in profile.events if e.kind in ("kernel", "copy")]


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_a_launch_uses_their_buffer_with_its_offset_and_strides(library, dtype):
    x = library.arange(12, dtype=getattr(library, dtype))
    with wz.profile() as p:
        add(x[3::2], 20, grid=4)
    assert kinds(p) == [("kernel", "metal")]
    assert x.tolist() == [0, 1, 2, 23, 4, 25, 6, 27, 8, 29, 10, 11]


def test_overlapping_arguments_are_the_same_memory(library):
    @wz.kernel
    def shift(source, target):
        for i in range(4):
            target[i] = source[i]

    x = library.arange(1, 6)
    shift(x[:4], x[1:], grid=1)
    assert x.tolist() == [1] * 5


def test_empty_and_zero_dimensional_arrays(library):
    @wz.kernel
    def count(empty, x, out):
        out[()] = len(empty) + x[()]

    x = library.arange(3)
    count(library.zeros(0), x[2], out := x[1], grid=1)
    assert out.item() == 2
    assert wz.from_dlpack(library.zeros((0, 2))).shape == (0, 2)


@on_both_apis
def test_a_launch_runs_between_their_earlier_and_later_work(library, stream):
    x, out = library.zeros(4), library.zeros(4)
    source, target, seen = memory(x), memory(out), []
    with stream.held():
        for value in (2, 3):
            stream.add(lambda value=value: source.fill(value))
            square(x, out, grid=4)
            stream.add(lambda: seen.append(target.tolist()))
    assert seen == [[4] * 4, [9] * 4]


@on_both_apis
def test_so_does_all_work_on_an_array_that_shares_their_buffer(mac, library, stream):
    x = library.zeros(4)
    ours, data, seen = wz.from_dlpack(x, copy=False), memory(x), []
    assert ours.device is mac.device
    works = [
        lambda: add(ours, 1, grid=4),
        lambda: ours.__iadd__(1),
        lambda: ours.__setitem__(..., ours.copy() + 1),
        lambda: ours.__setitem__(..., ours.numpy() + 1),
        lambda: ours.__setitem__(..., np.from_dlpack(ours) + 1),
    ]
    with stream.held():
        for step, work in enumerate(works * 2):
            stream.add(lambda step=step: data.fill(step))
            work()
            stream.add(lambda: seen.append(data.tolist()))
        stream.add(lambda: data.fill(7))
        ours[...] = 0
    assert seen == [[step + 1] * 4 for step in range(10)]
    assert x.tolist() == [0] * 4


def test_their_arrays_mix_with_ours_and_with_the_hosts(mac, library, stream):
    x, host = library.arange(4, dtype=library.float32), np.zeros(4, np.float32)
    other = wz.device("metal", api_version="3", compiler="air")
    for device in (mac.device, other):
        with stream.held():
            ours = wz.full(4, 3, wz.float32, device=device)
            square(ours, x, grid=4)
            square(x, ours, grid=4)
            add(ours, 1, grid=4)
            assert ours.tolist() == [82] * 4
        assert wz.from_dlpack(x, device=device, copy=False).device is device
    with stream.held():
        square(x, host, grid=4)
        assert host.tolist() == [81] * 4


def test_a_derivative_takes_them_too(library):
    x, out = library.arange(4, dtype=library.float32), library.zeros(4)
    slope, seed = library.zeros(4), library.ones(4)
    square.vjp(wz.Dual(x, slope), wz.Dual(out, seed), grid=4)
    assert (out.tolist(), slope.tolist()) == ([0, 1, 4, 9], [0, 2, 4, 6])


@pytest.mark.parametrize("name", ["torch", "mlx"])
def test_the_cpu_reaches_shared_storage(library, stream):
    @wz.jit
    def doubled(x):
        x *= 2
        return x[1:]

    x = library.zeros(3)
    data = memory(x)
    with stream.held():
        stream.add(lambda: data.fill(1))
        for device in ("cpu", "python"):
            add(x, 1, grid=3, device=device)
        assert doubled(x).tolist() == [6, 6]
    assert x.tolist() == [6, 6, 6]
    kept = np.asarray(wz.from_dlpack(x, device="cpu"))
    assert kept.tolist() == [6, 6, 6] and np.shares_memory(kept, data) == (library is mx)


@pytest.mark.parametrize("name", ["old torch"])
def test_the_cpu_does_not_reach_private_storage(library):
    with pytest.raises(ValueError, match="`x` is on another device"):
        add(torch.zeros(3), 1, grid=3, device="cpu")
    assert wz.from_dlpack(torch.arange(3)[1:], device="cpu").tolist() == [1, 2]


@on_both_apis
def test_kernels_on_tensors_go_to_pytorchs_queue_and_nothing_waits(mps):
    x, indices, out = torch.arange(4.0), torch.tensor([3, 2, 1, 0]), torch.zeros(4)
    gather(x, indices, out, grid=4)
    launches, waits = mps.launches, mps.waits
    with mps.held():
        for _ in range(5):
            gather(x, indices, out, grid=4)
            add(x, 1, grid=4)
        assert (mps.launches - launches, mps.waits - waits) == (10, 0)
    assert out.tolist() == [7, 6, 5, 4]


def test_later_launches_on_tensors_are_native_unless_their_arrays_may_meet(mac, mps, monkeypatch):
    @wz.kernel
    def shift(source, target, amount):
        for i in range(3):
            target[i] = source[i] + amount

    general, borrow = [], dlpack.borrow
    monkeypatch.setattr(dlpack, "borrow", lambda *a, **k: general.append(1) or borrow(*a, **k))

    def shifted(source, target):
        general.clear()
        shift(source, target, 10, grid=1)
        return target.tolist(), bool(general)

    ours = wz.arange(3, device=mac.device)
    for source in (torch.arange(3), ours):
        shifted(source, torch.arange(3))
    x = torch.arange(8)
    assert shifted(x[1:4], x[5:]) == ([11, 12, 13], False)
    assert shifted(x[:3], torch.arange(9)[1:4]) == ([10, 11, 12], False)
    assert shifted(ours + 1, torch.arange(3)) == ([11, 12, 13], False)
    assert shifted(x[:3], x[1:4]) == ([10, 20, 30], True)
    x = torch.arange(8)
    assert shifted(wz.from_dlpack(x)[:3], x[1:4]) == ([10, 20, 30], True)

    def gradient(value):
        x, slope = torch.full((2,), value), torch.zeros(2)
        general.clear()
        square.backward(wz.Dual(x, slope), wz.Dual(torch.zeros(2), torch.ones(2)), grid=2)
        return slope.tolist(), bool(general)

    assert [gradient(1.0), gradient(3.0)] == [([2, 2], True), ([6, 6], False)]


def test_the_outputs_of_an_operator_that_faulted_are_not_taken_for_results(mps):
    operation = wz.torch.function(gather, outputs={"out": lambda x, indices: indices.shape})
    for _ in range(2):
        assert operation(torch.arange(3.0), torch.tensor([2, 1])).tolist() == [2, 1]
    with mps.held():
        out = operation(torch.arange(3.0), torch.tensor([2, 9]))
    assert out.isnan().all()
    with pytest.raises(IndexError, match="9"):
        operation(torch.arange(3.0), torch.tensor([2, 1]))


@on_both_apis
def test_fast_maths_in_pytorch_is_not_used(mac, mps, monkeypatch):
    monkeypatch.setenv("PYTORCH_MPS_FAST_MATH", "1")
    add(x := torch.zeros(2), 1, grid=2)
    assert (x.tolist(), mps.launches) == ([1, 1], mac.device.compiler == "air")


def test_a_fault_arrives_at_a_wait_or_at_a_launch_after_its_kernel_has_ended(mps):
    x, indices = torch.zeros(4), torch.tensor([0, 9])
    gather(x, indices, torch.zeros(2), grid=1)
    for later in (wz.synchronize, lambda: add(x, 1, grid=4)):
        wz.synchronize()
        with mps.held():
            gather(x, indices, torch.zeros(2), grid=2)
            torch.mps.synchronize()
            with pytest.raises(IndexError, match="9"):
                later()


@pytest.mark.parametrize("name", ["old torch", "mlx"])
def test_a_fault_arrives_at_once_from_our_own_queue(library):
    with pytest.raises(IndexError, match="9"):
        gather(library.zeros(4), library.arange(8, 10) // 9 * 9, library.zeros(2), grid=2)


def test_our_buffers_are_not_reused_while_their_queue_may_use_them(mac, mps):
    out = torch.zeros(4)
    with mps.held():
        square(wz.asarray(np.float32([1, 2, 3, 4]), device=mac.device), out, grid=4)
        wz.asarray(np.zeros(4, np.float32), device=mac.device)
    assert out.tolist() == [1, 4, 9, 16]
    with mps.held():
        lent = torch.from_dlpack(wz.full(4, 5, wz.float32, device=mac.device), device="mps")
        data, seen = mps.buffer_of(lent).data[:16].view(np.float32), []
        mps.add(lambda: seen.extend(data.tolist()))
        del lent
        for _ in range(2):
            wz.asarray(np.zeros(4, np.float32), device=mac.device).numpy()
    assert seen == [5] * 4


def test_each_side_keeps_the_others_memory_and_then_lets_go(mac, mps):
    tensor = torch.arange(4.0)
    ours, storage = wz.from_dlpack(tensor)[1:], weakref.ref(tensor.untyped_storage())
    del tensor
    add(ours, 1, grid=3)
    assert storage() is not None and ours.tolist() == [2, 3, 4]
    del ours
    gc.collect()
    assert storage() is None
    before = mac.device.memory().used
    tensor = torch.from_dlpack(wz.ones(1024, wz.float32, device=mac.device), device="mps")
    mac.device.synchronize()
    assert mac.device.memory().used == before + 4096
    del tensor
    mac.device.synchronize()
    assert mac.device.memory().used == before


@pytest.mark.parametrize("storage", ["shared", "private"])
@on_both_apis
def test_pytorch_takes_our_buffer_and_gives_it_back(mac, mps, storage):
    ours = wz.asarray(np.arange(6, dtype=np.float32), device=mac.device, storage=storage)
    add(ours, 1, grid=6)
    tensor = torch.from_dlpack(ours[1::2], device="mps", copy=False)
    assert (mps.received, tensor.tolist()) == (METAL, [2, 4, 6])
    with mps.held():
        mps.add(tensor.neg_)
        ours += 1
        mps.add(lambda: tensor.mul_(10))
        square(tensor, ours[::2], grid=3)
        assert ours.tolist() == [100, -10, 900, -30, 2500, -50]
    assert torch.from_dlpack(ours).tolist() == ours.tolist() and mps.received == CPU


def test_a_tensor_comes_back_as_one_on_mps(mps):
    tensor = torch.arange(6.0)[2:]
    back = torch.from_dlpack(wz.from_dlpack(tensor))
    assert (mps.received, back.data_ptr()) == (METAL, tensor.data_ptr())


@pytest.mark.parametrize("storage", ["shared", "private"])
def test_a_capsule_for_metal_has_the_buffer_and_an_offset(mac, storage):
    ours = wz.asarray(np.arange(6, dtype=np.int16), device=mac.device, storage=storage)
    tensor = described(capsule := ours[2:].__dlpack__(dl_device=(METAL, 0)))
    buffer = mac.objc.objc_object(c_void_p=tensor.data)
    assert (tensor.device_type, tensor.byte_offset) == (METAL, 4)
    assert buffer.data[4:12].view(np.int16).tolist() == [2, 3, 4, 5]
    del capsule
    emulated = wz.zeros(1, device="emulator", storage=storage)
    with pytest.raises(BufferError, match="cannot be shared"):
        emulated.__dlpack__(dl_device=(METAL, 0))


@pytest.mark.parametrize("place", ["cpu", "metal"])
def test_mlx_gets_memory_of_its_own_to_read_later_or_to_overwrite(mac, place):
    stream, ours = Mlx(mac), wz.arange(4, device=place)
    assert mx.from_dlpack(ours).tolist() == [0, 1, 2, 3]
    ((kind, address),) = stream.received
    assert kind == (CPU if place == "cpu" else METAL)
    shared = np.from_dlpack(ours)
    assert address != shared.ctypes.data
    ours += 1
    ours.device.synchronize()
    assert shared.tolist() == [1, 2, 3, 4]


def test_a_tensor_whose_storage_was_freed_is_refused(mps):
    add(x := torch.zeros(2), 1, grid=2)
    x.untyped_storage().resize_(0)
    with pytest.raises((BufferError, RuntimeError), match=r"no memory|not allocated"):
        add(x, 1, grid=2)


def test_another_librarys_metal_array_is_only_read(mac):
    class OnMetal(Foreign):
        def __dlpack_device__(self):
            return METAL, 0

    out = wz.zeros(3, wz.int64, device=mac.device)
    square(OnMetal(np.arange(3)), out, grid=3)
    assert out.tolist() == [0, 1, 4]
    with pytest.raises(ValueError, match="`copy` is false"):
        wz.from_dlpack(OnMetal(np.arange(3)), copy=False)
    with pytest.raises(ValueError, match="read-only"):
        square(out, OnMetal(np.arange(3)), grid=3)


def test_the_self_tests_checks(mac, mps, monkeypatch):
    Mlx(mac)
    monkeypatch.setattr(libraries, "_SIZE", 64)
    monkeypatch.setattr(libraries, "_on_mps", torch.tensor)
    for title, check in vars(libraries).items():
        if title.startswith("check_"):
            assert check.devices == ("metal",)
            check(mac.device)


def test_an_operator_of_pytorch_runs_in_its_queue(mps):
    operation = wz.torch.function(square, outputs={"out": lambda x: x.shape})
    x = torch.arange(4.0, requires_grad=True)
    operation(x)
    with wz.profile() as p:
        operation(x).sum().backward()
    assert x.grad.tolist() == [0, 2, 4, 6]
    assert mps.launches and set(kinds(p)) == {("kernel", "metal")}
    waits, x.grad = mps.waits, None
    operation(x).sum().backward()
    assert (x.grad.tolist(), mps.waits) == ([0, 2, 4, 6], waits)
    (slope,) = torch.autograd.grad(operation(x).sum(), x, create_graph=True)
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [2] * 4


def test_an_operation_of_mlx_gives_it_metals_buffers(mac):
    stream = Mlx(mac)
    operation = wz.mlx.function(square, outputs={"out": lambda x: x.shape})
    with wz.profile() as p:
        slope = mx.grad(lambda x: operation(x).sum())(mx.arange(4.0))
    assert slope.tolist() == [0, 2, 4, 6]
    assert [kind for kind, _ in stream.received] == [METAL, METAL]
    assert not {"upload", "download"} & {event.name for event in p.events}
    assert {device for _, device in kinds(p)} == {"metal"}
    assert mx.vmap(operation)(mx.arange(4.0).reshape(2, 2)).tolist() == [[0, 1], [4, 9]]
    with mx.stream(mx.cpu):
        assert operation(mx.array([0.1], mx.float64)).tolist() == [0.1**2]
