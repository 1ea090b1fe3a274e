"""The MSL of real kernels. With `WOOTZ_UPDATE_SNAPSHOTS=1`, the snapshots are written anew."""

import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest

import wootz as wz

SNAPSHOTS = Path(__file__).with_name("snapshots")
KERNELS = {
    "saxpy": """
def saxpy(x, y):
    i = wz.index()
    y[i] += 2 * x[i]
""",
    "mirror": """
def mirror(x, y):
    t = wz.group.thread()
    tile = wz.group.array(64, wz.float16)
    tile[t] = x[wz.index()]
    wz.group.barrier()
    y[wz.index()] = wz.simd.sum(wz.float32(tile[63 - t]))
""",
    "halvings": """
def halvings(x, y):
    value = x[wz.index()]
    while value > 1:
        value /= 2
        wz.atomic.add(y, 0, 1)
""",
}


def msl_of(source, **options):
    kernel = wz.kernel(group_size=64, **options)(wz.from_source(source, {"wz": wz}))
    return kernel.inspect(*np.ones((2, 64), np.float32), grid=64, target="msl")


def without_lines(text):
    return re.sub(r"^#line .*\n", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize("name", KERNELS)
def test_a_small_kernel_is_written_as_it_was_reviewed(name):
    text, path = without_lines(msl_of(KERNELS[name])), SNAPSHOTS / f"{name}.metal"
    if os.environ.get("WOOTZ_UPDATE_SNAPSHOTS"):
        path.write_text(text)
    assert text == path.read_text()


def test_renaming_a_group_array_changes_nothing_but_its_name():
    plain = without_lines(msl_of(KERNELS["mirror"]))
    renamed = without_lines(msl_of(KERNELS["mirror"].replace("tile", "device_shared")))
    assert renamed == plain.replace("tile_", "device_shared_") != plain


def test_a_statement_stands_under_its_python_line():
    assert re.search(r'(?s)#line 4 "[^\n]*"\n.*#line 4\n +y_\[', msl_of(KERNELS["saxpy"]))


def test_branches_deeper_than_clang_allows_are_written_flat():
    cases = "".join(f"    if n == {k}:\n        return {3 * k}\n" for k in range(300))
    source = f"""
def pick(n, counts):
{cases}
    a, b = 0, 1
    for _ in range(n - 300):
        a, b = b, a
        if a:
            wz.atomic.compare_exchange(counts, n - 300, 0, n)
    return -a

def choose(out, counts):
    out[wz.index()] = pick(wz.index(), counts)
"""
    kernel = wz.kernel(wz.from_source(source, {"wz": wz}))
    out, counts = np.zeros(304, np.int32), np.zeros(4, np.int32)
    braces = re.findall("[{}]", kernel.inspect(out, counts, grid=304, target="msl"))
    assert max(itertools.accumulate(1 if brace == "{" else -1 for brace in braces)) < 64
    kernel(out, counts, grid=304, device=wz.device("emulator", compiler="msl"))
    assert out.tolist() == [*range(0, 900, 3), 0, -1, 0, -1]
    assert counts.tolist() == [0, 301, 302, 303]


def test_a_bfloat16_constant_is_written_as_its_bits():
    @wz.kernel
    def fill(x):
        x[wz.index()] = 1.5

    text = fill.inspect(np.zeros(4, wz.bfloat16), grid=4, target="msl")
    assert "as_type<bfloat>(ushort(0x3fc0))" in text and "1.5f" not in text
