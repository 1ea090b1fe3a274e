"""NVIDIA's code, as `ptxas` sees it. No GPU is needed."""

import importlib.util
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness.metal_kernels import samples

import wootz as wz
from wootz.compiler.targets import Cuda


@pytest.fixture(scope="module")
def ptxas():
    package = importlib.util.find_spec("nvidia")
    wheels = (
        [f"{folder}/cuda_nvcc/bin" for folder in package.submodule_search_locations]
        if package
        else []
    )
    found = shutil.which("ptxas", path=os.pathsep.join([os.environ["PATH"], *wheels]))
    return found or pytest.skip("NVIDIA offers no ptxas for this machine")


@pytest.mark.parametrize("name", samples())
@pytest.mark.parametrize("capability", [75, 90])
def test_ptxas_assembles_it(ptxas, capability, name, tmp_path):
    ptx = samples()[name].inspect("ptx", arch=f"sm_{capability}")
    (tmp_path / "kernel.ptx").write_text(ptx)
    command = [ptxas, f"-arch={Cuda(capability).machine.cpu}", "kernel.ptx"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert f".target sm_{capability}" in ptx
    assert not re.search(r"\btrap\b|\.extern", ptx)


@wz.kernel
def scale(x, out):
    i, j = wz.index(2)
    out[i, j] = 2 * x[i, j]


def accesses(x, out):
    ptx = scale.inspect(x, out, grid=x.shape, target="ptx")
    return set(re.findall(r"\b(?:ld|st)\.global\.(v\d\.b\d+)", ptx)), ptx


@pytest.mark.parametrize("dtype", [wz.float16, wz.float32, wz.float64])
def test_aligned_rows_move_sixteen_bytes_at_a_time(dtype):
    x = wz.empty((8, 64), dtype, device="cpu")
    wide, ptx = accesses(x, x)
    assert wide and wide <= {"v4.b32", "v2.b64"}
    assert "st.global.v" in ptx


@pytest.mark.parametrize("part", [np.s_[:, 1:], np.s_[:, ::2]], ids=["offset", "strided"])
def test_other_layouts_move_one_element_at_a_time(part):
    x = wz.empty((8, 64), wz.float32, device="cpu")[part]
    assert accesses(x, x)[0] == set()


def test_only_fastmath_takes_approximate_instructions():
    def wave(x):
        x[wz.index()] = wz.sin(x[wz.index()]) / x[0]

    x = np.zeros(8, "f4")
    exact, fast = (
        wz.kernel(wave, fastmath=f).inspect(x, grid=8, target="ptx") for f in (False, True)
    )
    assert "approx" not in exact
    assert "sin.approx" in fast and "div.approx" in fast


def test_an_aligned_vector_is_one_load_and_one_store():
    @wz.kernel
    def double(xs, out):
        out[wz.index()] = 2 * wz.load(xs[wz.index()], 4)

    xs = wz.empty((64, 4), wz.float32, device="cpu")
    ptx = double.inspect(xs, xs, grid=64, target="ptx")
    assert re.findall(r"\b(ld|st)\.global\.(v\d)?", ptx) == [("ld", "v4"), ("st", "v4")]


@wz.kernel
def sum_of_eight(x, out):
    i = wz.index()
    out[i] = sum([x[i + 32 * k] if i + 32 * k < len(x) else -1 for k in range(8)])


def test_many_guarded_loads_have_a_path_with_no_guards():
    x = np.zeros(300, "f4")
    ptx = sum_of_eight.inspect(x, x, grid=256, target="ptx")
    assert len(re.findall(r"^\s*ld\.global", ptx, re.MULTILINE)) >= 8


def test_threads_on_either_path_get_their_own_elements(device):
    x, out = np.arange(300, dtype="f4"), np.empty(256, "f4")
    sum_of_eight(x, out, grid=256, device=device)
    padded = np.pad(x, (0, 200), constant_values=-1)
    np.testing.assert_array_equal(out, [padded[i : i + 256 : 32].sum() for i in range(256)])


def test_no_negation_is_left_for_ptxas_to_get_wrong(ptxas, tmp_path):
    @wz.kernel
    def negate(x, out):
        out[0], out[1], out[2] = -x[0], abs(x[1]), x[2] - x[3]
        out[3] = min(out[4], -out[5], out[6])

    ptx = negate.inspect(np.zeros(4, np.int16), np.zeros(7, np.int32), grid=1, target="ptx")
    assert ".s16" in ptx and not re.search(r"(neg|abs|sub)\.s16", ptx)
    assert ptx.count("min.s32") == ptx.count("0x3210") > 0
    (tmp_path / "kernel.ptx").write_text(ptx)
    subprocess.run([ptxas, "-arch=sm_75", "kernel.ptx"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_ptxas_assembles_called_routines(ptxas, dtype, tmp_path):
    steps = tuple(range(90))

    @wz.kernel
    def waves(x):
        v = x[wz.index()]
        for k in steps:
            v = wz.sin(v + k)
        x[wz.index()] = v

    ptx = waves.inspect(np.zeros(64, dtype), grid=64, target="ptx")
    assert ptx.count("call.uni") == len(steps)
    (tmp_path / "kernel.ptx").write_text(ptx)
    subprocess.run([ptxas, "-arch=sm_75", "kernel.ptx"], cwd=tmp_path, check=True)
