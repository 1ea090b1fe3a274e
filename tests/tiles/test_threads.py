"""Tiles meet thread code in group arrays, and the compiler places the barriers between them."""

import re

import numpy as np
import pytest
from harness.tiles import assert_same, whole_numbers

import wootz as wz


@wz.kernel
def there_and_back(x, out, by_thread):
    t, size = wz.group.thread(), wz.group.size()
    slots = wz.group.array((9, 14), wz.float32)
    for _ in range(2):
        for k in range(t, 9 * 14, size):
            slots[k // 14, k % 14] = x[k // 14, k % 14] + out[k // 14, 0]
        tile = wz.tile.load(slots, (0, 0), (9, 14))
        wz.tile.store(slots, (0, 0), wz.cumsum(tile, axis=1) - wz.max(tile, axis=0))
        mine = slots[8 - t % 9, t % 14]
        by_thread[t] += mine + wz.sum(tile)
        wz.tile.store(out, (0, 0), tile[::-1] + wz.group.max(mine))


@pytest.mark.parametrize("size", [1, 32, 96, 100, 256])
def test_values_cross_between_threads_and_tiles(device, size):
    x, t = whole_numbers(0, (9, 14)), np.arange(size)
    out, by_thread = np.zeros_like(x), np.zeros(size, np.float32)
    there_and_back(x, out, by_thread, groups=1, group_size=size, device=device)
    last, total = np.zeros_like(x), 0
    for _ in range(2):
        tile = x + last[:, :1]
        mine = (np.cumsum(tile, axis=1) - tile.max(axis=0))[8 - t % 9, t % 14]
        last, total = tile[::-1] + mine.max(), total + mine + tile.sum()
    assert_same(out, last)
    assert_same(by_thread, total)


def test_a_group_of_two_axes_holds_tiles(device):
    @wz.kernel(group_size=(4, 24))
    def centre(x, out):
        (i, j), slots = wz.group.thread(2), wz.group.array((4, 24), wz.int32)
        slots[i, j] = x[wz.index(2)]
        tile = wz.tile.load(slots, (0, 0), (4, 24))
        wz.tile.store(slots, (0, 0), tile - wz.min(tile, axis=1, keepdims=True))
        out[wz.index(2)] = slots[i, j]

    x, out = whole_numbers(0, (8, 48), np.int32, most=99), np.zeros((8, 48), np.int32)
    centre(x, out, grid=x.shape, device=device)
    rows = x.reshape(16, 24)
    assert_same(out.reshape(16, 24), rows - rows.min(axis=1, keepdims=True))


def test_group_arrays_pad_clip_gather_and_add(device):
    @wz.kernel
    def stage(x, out):
        slots, k = wz.group.array((6, 10), wz.float32), wz.tile.arange(10)
        wz.tile.store(slots, (-1, -1), wz.tile.ones((8, 12)))
        wz.tile.atomic_add(slots, (2, -3), wz.tile.load(x, (0, 0), (6, 10)))
        wz.tile.scatter(slots[0], 9 - k, wz.tile.gather(slots, (k, k), fill=5))
        wz.tile.store(out, (0, 0), wz.tile.load(slots, (-1, 0), (8, 12), fill=-2))

    x, out, slots = whole_numbers(0, (6, 10)), np.zeros((8, 12), np.float32), np.ones((6, 10))
    stage(x, out, groups=1, device=device)
    slots[2:, :7] += x[:4, 3:]
    slots[0, ::-1] = [*slots.diagonal(), 5, 5, 5, 5]
    assert_same(out, np.pad(slots, ((1, 1), (0, 2)), constant_values=-2))


def test_an_overwrite_stays_behind_the_read(device):
    @wz.kernel
    def lagging(blocks, out):
        shared, total = wz.group.array((16, 16), wz.float16), wz.tile.zeros((16, 16))
        wz.tile.store(shared, (0, 0), total)
        for k in range(len(blocks)):
            total += wz.tile.load(shared, (0, 0), (16, 16)).T
            wz.tile.store(shared, (0, 0), wz.tile.load(blocks[k], (0, 0), (16, 16)))
        wz.tile.store(out, (0, 0), total)

    blocks, out = np.float16([1, 2, 3]).repeat(256).reshape(3, 16, 16), np.zeros((16, 16), "f4")
    lagging(blocks, out, groups=1, device=device)
    assert (out == 3).all()


STAGED = """
def staged(a, b, c):
    m, n = wz.group.index(2)
    {left}, {right} = wz.group.array((32, 16), a.dtype), wz.group.array((16, 32), b.dtype)
    acc = wz.tile.zeros((32, 32), wz.float32)
    for k in range(0, a.shape[1], 16):
        wz.tile.store({left}, (0, 0), wz.tile.load(a, (m * 32, k), (32, 16)))
        wz.tile.store({right}, (0, 0), wz.tile.load(b, (k, n * 32), (16, 32)))
        acc += wz.tile.load({left}, (0, 0), (32, 16)) @ wz.tile.load({right}, (0, 0), (16, 32))
    wz.tile.store(c, (m * 32, n * 32), acc)
"""


def staged(left, right):
    return wz.kernel(wz.from_source(STAGED.format(left=left, right=right), {"wz": wz}))


def staged_arguments():
    a, b = whole_numbers(0, (40, 50), np.float16), whole_numbers(1, (50, 35), np.float16)
    return a, b, np.zeros((40, 35), np.float32)


@pytest.mark.parametrize(
    "names", [("A_shared", "B_shared"), ("threadgroup", "device")], ids="-".join
)
def test_a_staged_product_is_right_whatever_its_arrays_are_called(device, names):
    a, b, c = staged_arguments()
    staged(*names)(a, b, c, groups=(2, 2), device=device)
    assert_same(c, a.astype(np.float32) @ b)


def test_renaming_group_arrays_changes_only_names_in_the_msl():
    def msl(*names):
        text = staged(*names).inspect(*staged_arguments(), groups=(2, 2), target="msl")
        return re.sub("#line.*", "", text)

    plain, marked = msl("first", "second"), msl("A_shared", "B_shared")
    assert marked.replace("A_shared", "first").replace("B_shared", "second") == plain
    assert "simdgroup_multiply_accumulate" in plain
    pointers = re.findall(r"(\w*) ?\b\w+\*", plain)
    assert {"threadgroup", "device"} <= set(pointers) <= {"threadgroup", "device", "constant"}


@pytest.mark.parametrize("compiler", ["msl", "air"])
def test_a_gpu_without_a_matrix_unit_multiplies_too(compiler):
    device = wz.device("emulator", system="hosted", compiler=compiler)
    kernel, (a, b, c) = staged("left", "right"), staged_arguments()
    kernel(a, b, c, groups=(2, 2), device=device)
    assert_same(c, a.astype(np.float32) @ b)
    code = kernel.inspect(a, b, c, groups=(2, 2), device=device, target=compiler)
    assert "simdgroup_matrix" not in code


def test_the_emulator_finds_a_race_between_the_tiles_of_two_groups():
    @wz.kernel
    def overlap(out):
        wz.tile.store(out, 30 * wz.group.index(), wz.tile.arange(32))

    with pytest.raises(wz.RaceError, match=r"(?s)data race on out.*wz\.tile\.store\(out, 30"):
        overlap(np.zeros(64, np.int32), groups=2, device="emulator")


def test_the_emulator_finds_a_tile_of_group_memory_that_nothing_wrote():
    @wz.kernel
    def careless(out):
        slots = wz.group.array(32, wz.int32)
        wz.tile.store(slots, 1, wz.tile.arange(32))
        wz.tile.store(out, 0, wz.tile.load(slots, 0, 32))

    with pytest.raises(wz.RaceError, match=r"(?s)slots\[0\].*wz\.tile\.load\(slots"):
        careless(np.zeros(32, np.int32), groups=1, device="emulator")
