"""Apple's library as a whole: listed, built at random, and run through `wz.metal.load`."""

import random
import struct

import numpy as np
import pytest

import wootz as wz
from wootz.emulator.executor import BuildError


def test_every_kernel_is_listed(mlx):
    assert len(mlx.names) == 17912


def test_a_broad_sample_of_kernels_builds(mlx):
    for name in random.Random(0).sample(mlx.names, 60):
        constants = {slot: bytes(1 if type == 53 else 4) for slot, _, type in mlx.constants(name)}
        assert any(buffer.writable for buffer in mlx.kernel(name, constants).buffers), name


def test_arguments_are_as_the_source_declares_them(mlx):
    arguments = [buffer[:3] + buffer[5:7] for buffer in mlx.kernel("vv_Addfloat32").buffers]
    assert arguments == [
        (0, "a", "device", False, True),
        (1, "b", "device", False, True),
        (2, "c", "device", True, True),
        (3, "size", "constant", False, False),
    ]


def test_a_function_constant_without_a_value_is_named(mlx):
    with pytest.raises(BuildError, match=r"function constant `traditional` \(2\) is not set"):
        mlx.kernel("rope_single_float32", {1: b"\1"})


@pytest.mark.parametrize("api_version", ["3", "4"])
def test_a_user_can_run_a_kernel_that_has_function_constants(mlx_metallib, api_version):
    library = wz.metal.load(mlx_metallib, device=wz.device("emulator", api_version=api_version))
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 32, 32)).astype(np.float32)
    out, sizes = np.zeros_like(a), struct.pack("<8i3q3i4x", *[32] * 6, 1, 1, 0, 0, 0, 0, 2, 1)
    constants = dict.fromkeys((200, 201, 202), True) | dict.fromkeys((10, 100, 110), False)
    product = library["steel_gemm_fused_nn_float32_float32_bm32_bn32_bk16_wm2_wn2"]
    product(a, b, None, out, sizes, groups=1, group_size=(32, 2, 2), constants=constants)
    np.testing.assert_array_equal(out, a @ b)


def test_apples_metadata_gives_the_types_of_the_arguments(mlx_metallib):
    library = wz.metal.load(mlx_metallib, device="emulator")
    x = np.float32([1, 2])
    library["vv_Addfloat32"](x, x, x, 2, grid=2)
    assert x.tolist() == [2, 4]
    with pytest.raises(TypeError, match=r"buffer 0 \(`a`\) has type float32"):
        library["vv_Addfloat32"](x.astype(np.int32), x, x, 2, grid=2)
