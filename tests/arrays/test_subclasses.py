"""Subclasses of NumPy's array: those that change its meaning are refused, and the others work."""

from dataclasses import dataclass

import numpy as np
import pytest
from harness.arrays import on

import wootz as wz


class Metres(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return NotImplemented


class FromOne:
    def __getitem__(self, k):
        return super().__getitem__(k - 1)


class Fortran(FromOne, np.ndarray):
    pass


class Labelled(np.ndarray):
    def __array_finalize__(self, source):
        self.label = getattr(source, "label", None)

    def __repr__(self):
        return f"<{self.label}>"

    def shout(self):
        return self.label.upper()


@dataclass
class Holder:
    x: np.ndarray


def numbers():
    return np.float32([[1, 2], [3, 4]])


def masked():
    return np.ma.array(numbers(), mask=[[0, 1], [0, 0]])


@pytest.fixture(params=["MaskedArray", "matrix", "Metres", "Fortran"])
def odd(request):
    classes = {"matrix": np.matrix, "Metres": Metres, "Fortran": Fortran}
    return numbers().view(classes[request.param]) if request.param in classes else masked()


def refused(array, error=TypeError):
    return pytest.raises(error, match=f"cannot compute with a `{type(array).__name__}`")


@wz.kernel
def square(x):
    x[wz.index(2)] **= 2


@wz.jit
def total(x):
    return (x * x).sum()


def test_as_arguments_even_after_plain_ones(device, odd):
    for _ in range(3):
        square(numbers(), grid=(2, 2), device=device)
        assert total(numbers()) == 30
    for call in (
        lambda: square(odd, grid=(2, 2), device=device),
        lambda: square(odd, grid=(2, 2), device="python"),
        lambda: square.vjp(wz.Dual(numbers(), odd), grid=(2, 2), device=device),
        lambda: total(odd),
        lambda: wz.jit(lambda pair: pair[1].x.sum())((1, Holder(odd))),
        lambda: wz.grad(total)(odd),
        lambda: wz.vjp(total, odd),
        lambda: wz.jvp(total, (numbers(),), (odd,)),
    ):
        with refused(odd):
            call()


def test_captured_or_constant(device, odd):
    table, out = numbers(), np.zeros(1, np.float32)

    @wz.kernel
    def captured(out):
        out[0] = table[0, 1]

    @wz.kernel
    def constant(out, tables: wz.Const):
        out[0] = tables[0][0, 1]

    for _ in range(2):
        captured(out, grid=1, device=device)
        constant(out, [table], grid=1, device=device)
    table = odd
    with refused(odd, wz.CompileError):
        captured(out, grid=1, device=device)
    with refused(odd, wz.CompileError):
        constant(out, [table], grid=1, device=device)


def test_beside_arrays_of_ours(device, odd):
    a = on(device, numbers())
    for call in (
        lambda: a * odd,
        lambda: a @ odd,
        lambda: wz.multiply(a, a, out=odd),
        lambda: wz.where(a > 0, a, odd),
        lambda: wz.stack([a, odd]),
        lambda: wz.mean(odd, axis=0),
        lambda: wz.full((2, 2), odd, device=device),
        lambda: wz.map(lambda v, table: v + table[0, 1], a, wz.Ref(odd)),
        lambda: wz.mapreduce(abs, max, odd),
        lambda: wz.asarray([odd, odd], device=device),
        lambda: wz.fuse(lambda v: v * odd)(a),
        lambda: wz.random.default_rng(0, device).normal(odd),
    ):
        with refused(odd):
            call()


def test_a_mask_is_never_dropped(device):
    a, index = on(device, numbers()), np.ma.array([0, 1], mask=[0, 1])
    for call in (
        lambda: wz.asarray(masked(), device=device),
        lambda: wz.asarray([(masked()[0],)], wz.float16, device=device),
        lambda: wz.from_dlpack(masked()),
        lambda: a.__setitem__(..., masked()),
        lambda: a.__setitem__(index, 0),
        lambda: a[index],
        lambda: a[:, [index]],
        lambda: a[masked() > 0],
        lambda: wz.take(a, index, axis=0),
        lambda: wz.repeat(a, index, axis=0),
        lambda: wz.searchsorted(a[0], masked()),
        lambda: wz.sort(masked()),
        lambda: wz.allclose(a, masked()),
        lambda: wz.linalg.solve(a, masked()),
        lambda: wz.fft.fft(masked()),
        lambda: wz.random.default_rng(0, device).permutation(masked()),
    ):
        with refused(index):
            call()
    for call in (
        lambda: a + np.ma.masked,
        lambda: a.fill(np.ma.masked),
        lambda: wz.linspace(np.ma.masked, 1, device=device),
    ):
        with refused(np.ma.masked):
            call()


def test_on_the_host_numpy_keeps_the_mask_or_the_call_is_refused():
    m = masked()
    assert wz.sum(m) == 8
    assert wz.max(m[0, 1:]) is np.ma.masked
    assert wz.add(m, wz.vec(1, 1)).tolist() == [[2, None], [4, 5]]
    for function in (wz.erf, wz.int32, wz.linalg.det, wz.linalg.norm, lambda x: wz.load(x, (2, 2))):
        with refused(m):
            function(m)
    for function in (wz.dot, wz.vec, wz.mat, lambda x, y: wz.sum([x, y])):
        with refused(m):
            function(*m)


def test_a_matrix_converts_when_asked_to(device):
    assert wz.asarray(numbers().view(np.matrix), device=device).tolist() == numbers().tolist()


def test_metal_directly():
    source = "kernel void k(device float* x [[buffer(0)]]) { x[1] = 1; }"
    with refused(masked()):
        wz.metal.compile(source, device="emulator")["k"](masked(), grid=1)


@pytest.mark.parametrize("cls", [np.memmap, np.recarray, Labelled])
def test_harmless_subclasses_are_plain_arrays(device, cls, tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(2, 2)) if cls is np.memmap else numbers()
    x = x.view(cls)
    x[...] = numbers()
    for _ in range(2):
        square(x, grid=(2, 2), device=device)
    expected = numbers() ** 4
    assert x.tolist() == expected.tolist()
    assert total(x) == wz.jit(lambda: (x * x).sum())() == (expected**2).sum()
    assert (wz.asarray(x, device=device) + x).tolist() == (2 * expected).tolist()
