"""NVIDIA's paths for tiles, on a model of its hardware and through `ptxas`. No GPU is needed."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from codegen.test_ptx_output import ptxas  # noqa: F401
from harness import hopper

import wootz as wz
from wootz.compiler.targets import Cuda

EXAMPLES = Path(__file__).parents[2] / "examples"
matmul = runpy.run_path(str(EXAMPLES / "matmul.py"))["matmul"]
attention, reference = map(
    runpy.run_path(str(EXAMPLES / "attention.py")).get, ("attention", "reference")
)


def normal(*shape, dtype=np.float16, shift=0):
    """An array that starts `shift` elements past a multiple of 16 bytes."""
    count = np.prod(shape)
    room = np.random.default_rng(count).standard_normal(count + 16).astype(dtype)
    start = -room.ctypes.data % 16 // room.itemsize + shift
    return room[start : start + count].reshape(shape)


@wz.kernel
def product(a, b, c, turned: wz.Const, BM: wz.Const, BN: wz.Const, BK: wz.Const):
    m, n = wz.group.index(2)
    left, right = a.T if "a" in turned else a, b.T if "b" in turned else b
    acc = wz.tile.zeros((BM, BN), wz.float32)
    for k in range(0, left.shape[1], BK):
        acc += wz.tile.load(left, (m * BM, k), (BM, BK)) @ wz.tile.load(
            right, (k, n * BN), (BK, BN)
        )
    wz.tile.store(c, (m * BM, n * BN), acc)


def multiplied(capability, a, b, turned="", tile=(64, 64, 32), **launch):
    left, right = a.T if "a" in turned else a, b.T if "b" in turned else b
    c = np.full((len(left), right.shape[1]), np.nan, np.float32)
    groups = wz.cdiv(len(c), tile[0]), wz.cdiv(c.shape[1], tile[1])
    ran = hopper.run(
        product, a, b, c, turned, *tile, groups=groups, capability=capability, **launch
    )
    np.testing.assert_allclose(c, left.astype(float) @ right.astype(float), atol=1e-3)
    return ran


@pytest.mark.parametrize(
    ("turned", "tile"),
    [
        ("", (128, 256, 64)),
        ("a", (128, 48, 16)),
        ("b", (64, 96, 128)),
        ("ab", (256, 32, 32)),
        ("", (48, 272, 48)),
    ],
)
def test_hopper_feeds_wgmma_by_bulk_copies(turned, tile):
    a = normal(*(136, 456)[:: -1 if "a" in turned else 1])
    b = normal(*(456, 72)[:: -1 if "b" in turned else 1])
    assert {"warpgroup_mma", "bulk_copy"} <= multiplied(90, a, b, turned, tile)


@pytest.mark.parametrize("turned", ["", "ab"])
def test_ampere_feeds_mma_by_asynchronous_copies(turned):
    a, b = (
        normal(264, 264, dtype=wz.bfloat16.dtype)[:, :261],
        normal(261, 72, dtype=wz.bfloat16.dtype),
    )
    a, b = (b, a[:70]) if turned else (a[:70], b)
    assert {"warp_mma", "ldmatrix", "async_copy"} <= multiplied(80, a, b, turned)


def test_turing_multiplies_with_plain_arithmetic():
    assert not {"warp_mma", "async_copy"} & multiplied(75, normal(70, 40), normal(40, 24))


def test_float32_is_not_cut_short_and_is_still_fetched_ahead():
    ran = multiplied(90, normal(70, 260, dtype=np.float32), normal(260, 24, dtype=np.float32))
    assert "bulk_copy" in ran and not {"warp_mma", "warpgroup_mma"} & ran


def test_few_rows_take_mma_on_hopper_too():
    ran = multiplied(90, normal(16, 520), normal(520, 72), tile=(16, 64, 64))
    assert {"warp_mma", "bulk_copy"} <= ran


@pytest.mark.parametrize(
    ("make", "is_async"),
    [
        pytest.param(lambda: normal(72, 200).T, True, id="transposed"),
        pytest.param(lambda: normal(200, 72)[::-1], True, id="reversed"),
        pytest.param(lambda: normal(200, 72, shift=1), False, id="misaligned"),
        pytest.param(lambda: normal(200, 144)[:, ::2], False, id="strided"),
    ],
)
def test_an_operand_that_bulk_copies_cannot_take_goes_another_way(make, is_async):
    ran = multiplied(90, normal(70, 200, shift=0 if is_async else 3), make())
    assert "warpgroup_mma" in ran and "bulk_copy" not in ran
    assert ("async_copy" in ran) == is_async


@pytest.mark.parametrize("capability", [80, 90])
def test_a_tile_that_is_unpacked_first_is_fetched_ahead_too(capability):
    example = runpy.run_path(str(EXAMPLES / "quantised.py"))
    x, out = normal(20, 256), normal(20, 112, dtype=np.float32)
    packed, scales, weights = example["quantise"](normal(256, 112))
    ran = hopper.run(
        example["linear"], x, packed, scales, out, groups=(1, 2), capability=capability
    )
    np.testing.assert_allclose(out, x.astype(float) @ weights, atol=1e-3)
    assert ("bulk_copy" if capability == 90 else "async_copy") in ran


def test_an_empty_sum_starts_no_copy():
    assert "bulk_copy" not in multiplied(90, normal(70, 8)[:, :0], normal(8, 24)[:0])


@pytest.mark.parametrize(
    ("capability", "causal", "tile"),
    [(90, False, (128, 128)), (90, True, (64, 32)), (80, True, (64, 64))],
)
def test_attention_keeps_its_weights_in_registers(capability, causal, tile):
    q, k, v = normal(3, 1, 2, 260, 64)
    out = np.full_like(q, np.nan)
    launch = {"groups": (1, 2, wz.cdiv(260, tile[0])), "capability": capability}
    ran = hopper.run(attention, q, k, v, out, 64, causal, *tile, **launch)
    np.testing.assert_allclose(out, reference(q, k, v, causal), atol=4e-3)
    assert ("bulk_copy" if capability == 90 else "async_copy") in ran


@pytest.mark.parametrize("capability", [80, 90])
def test_a_load_is_not_fetched_ahead_of_a_write(capability):
    @wz.kernel
    def powers(x, same, m):
        for k in range(0, len(x) - 64, 64):
            step = wz.tile.load(x, (k, 0), (64, 64)) @ wz.tile.load(m, (0, 0), (64, 64))
            wz.tile.store(same, (k + 64, 0), step)

    x, m = normal(320, 64), normal(64, 64)
    m[:] = np.roll(np.eye(64), 1, 1)
    hopper.run(powers, x, x, m, groups=1, capability=capability)
    np.testing.assert_array_equal(x[256:], np.roll(x[:64], 4, 1))


@pytest.mark.parametrize(("capability", "copy"), [(80, "async_copy"), (90, "bulk_copy")])
def test_a_pipeline_starts_after_the_writes_before_its_loop(capability, copy):
    @wz.kernel
    def doubled_first(a, b, c):
        wz.tile.store(a, (0, 0), 2 * wz.tile.load(a, (0, 0), (64, 16)))
        acc = 0.0
        for k in range(0, a.shape[1], 16):
            acc += wz.tile.load(a, (0, k), (64, 16)) @ wz.tile.load(b, (k, 0), (16, 32))
        wz.tile.store(c, (0, 0), acc)

    a, b, c = normal(64, 48), normal(48, 32), normal(64, 32, dtype=np.float32)
    expected = a.astype(float) * np.repeat([2, 1, 1], 16) @ b
    assert copy in hopper.run(doubled_first, a, b, c, groups=1, capability=capability)
    np.testing.assert_allclose(c, expected, atol=1e-3)


@pytest.mark.parametrize("capability", [80, 90])
def test_a_pipeline_starts_afresh_in_each_turn_of_an_outer_loop(capability):
    @wz.kernel
    def row_of_blocks(a, b, c):
        for n in range(0, b.shape[1], 32):
            acc = 0.0
            for k in range(0, a.shape[1], 16):
                acc += wz.tile.load(a, (0, k), (64, 16)) @ wz.tile.load(b, (k, n), (16, 32))
            wz.tile.store(c, (0, n), acc)

    a, b, c = normal(64, 136), normal(136, 88), normal(64, 88)
    assert {"bulk_copy", "async_copy"} & hopper.run(
        row_of_blocks, a, b, c, groups=1, capability=capability
    )
    np.testing.assert_allclose(c, a.astype(float) @ b, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("capability", "wanted"),
    [(75, ["fma.rn.f32"]), (80, ["mma.sync", "cp.async.cg"]), (90, ["wgmma", "cp.async.bulk"])],
)
def test_ptxas_takes_the_examples_without_spilling_or_stalling(
    ptxas,  # noqa: F811
    capability,
    wanted,
    tmp_path,
):
    a, q, arch = normal(256, 256), normal(1, 1, 256, 64), f"sm_{capability}"
    programs = [
        matmul.inspect(a, a, a, target="ptx", arch=arch, groups=(4, 4)),
        attention.inspect(q, q, q, q, 64, True, target="ptx", arch=arch, groups=(1, 1, 4)),
    ]
    for ptx in programs:
        assert all(instruction in ptx for instruction in wanted)
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [ptxas, f"-arch={Cuda(capability).machine.cpu}", "-warn-spills", "kernel.ptx"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
