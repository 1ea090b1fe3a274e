"""`inspect` shows the code for any target, whatever devices the machine has."""

import numpy as np
import pytest

import wootz as wz


@wz.kernel
def scaled(x, out, factor: wz.Const):
    out[wz.index()] = x[wz.index()] * factor


MARKS = {
    "ir": "store",
    "msl": "#include <metal_stdlib>",
    "air": "!air.kernel",
    "ptx": ".entry",
    "llvm": "define",
    "asm": ".text",
}


@pytest.mark.parametrize("target", MARKS)
def test_each_target_has_its_text_and_nothing_runs(device, target):
    x, out = wz.asarray(np.float32([1, 2]), device=device), wz.zeros(2, wz.float32, device=device)
    code = scaled.inspect(x, out, 3, grid=2, target=target)
    assert MARKS[target] in code
    assert "scaled" in code
    assert code != scaled.inspect(x, out, 5, grid=2, target=target)
    assert out.tolist() == [0, 0]


def test_a_metallib_is_bytes():
    x = np.zeros(2, np.float32)
    assert scaled.inspect(x, x, 3, grid=2, target="metallib").startswith(b"MTLB")


@pytest.mark.parametrize("options", [{"target": "msl"}, {"target": "ir", "device": "metal"}])
def test_what_a_target_refuses_it_refuses_here_too(options):
    with pytest.raises(wz.CompileError, match="no 64-bit atomic"):
        wz.kernel(lambda x: wz.atomic.store(x, 0, 1)).inspect(np.zeros(2, int), grid=2, **options)


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'ir', 'msl', .* not 'spirv'"):
        scaled.inspect(np.zeros(2), np.zeros(2), 3, grid=2, target="spirv")


def test_without_a_grid_the_code_is_that_of_one_group_of_the_kernels_rank():
    @wz.kernel
    def clear(x):
        x[wz.index(2)] = 0

    x = np.ones((2, 2), np.float32)
    assert clear.inspect(x, target="msl") == clear.inspect(x, groups=(1, 1), target="msl")


def test_a_derivative_over_arrays_that_overlap_shows_its_own_code():
    @wz.kernel
    def slope(x, scratch, out):
        def f(v):
            scratch[0] = v * v
            return x[0] * v

        out[0] = wz.grad(f)(out[0])

    x, other, out = (np.ones(1, np.float32) for _ in range(3))
    assert slope.inspect(x, x, out, grid=1) != slope.inspect(x, other, out, grid=1)
