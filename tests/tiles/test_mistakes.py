"""A mistake with tiles is a clear error at the user's line, and never a hang."""

import numpy as np
import pytest
from harness.tiles import assert_same, large, whole_numbers

import wootz as wz


@wz.kernel
def element(x, i, out):
    tile = wz.tile.load(x, 0, 3)
    out[0] = tile[-1]
    out[1] = tile[i]


def test_a_negative_position_wraps_and_is_checked(device):
    x, out = np.int32([10, 20, 30]), np.zeros(2, np.int32)
    for outside in (-4, 3, 2**32):
        with pytest.raises(IndexError, match=rf"(?s)index {outside} .* size 3.*= tile\[i\]"):
            element(x, outside, out, groups=1, device=device)
        assert out.tolist() == [30, 0]
    element(x, -1, out, groups=1, device=device)
    assert out.tolist() == [30, 30]


def test_an_element_that_faults_stops_its_group_and_no_other(device):
    @wz.kernel
    def divide(x, out):
        g = wz.group.index()
        wz.tile.store(out[g], 0, 60 // wz.tile.load(x[g], 0, 45))

    x, out = np.full((3, 45), 5, np.int32), np.zeros((3, 45), np.int32)
    divide(x, out, groups=3, device=device)
    assert (out == 12).all()
    x[1, 44], out[:] = 0, 0
    with pytest.raises(ZeroDivisionError, match=r"60 // wz\.tile\.load"):
        divide(x, out, groups=3, device=device)
    assert out.T.tolist() == [[12, 0, 12]] * 45


@pytest.mark.parametrize("block", [16, large(64)])
def test_a_fault_leaves_a_loop_of_products(device, block):
    @wz.kernel
    def indirect(a, starts, steps, c):
        acc = wz.tile.zeros((block, block))
        for k in range(steps):
            left = wz.tile.load(a, (0, starts[k]), (block, 16))
            acc += left @ wz.tile.load(a, (0, 16 * k), (block, 16)).T
        wz.tile.store(c, (0, 0), acc)

    a, c = whole_numbers(0, (block, 96), np.float16), np.zeros((block, block), np.float32)
    starts = np.arange(0, 96, 16)
    with pytest.raises(IndexError, match=r"starts\[k\]"):
        indirect(a, starts, 1 << 40, c, groups=1, device=device)
    assert not c.any()
    indirect(a, starts, 6, c, groups=1, device=device)
    assert_same(c, a.astype(np.float32) @ a.T)


def test_one_thread_faults_among_tile_operations(device):
    @wz.kernel(group_size=64)
    def mixed(x, where, out):
        t, slots = wz.group.thread(), wz.group.array(64, wz.float32)
        slots[t] = x[where[t]]
        tile = wz.tile.load(slots, 0, 64).reshape(8, 8)
        while wz.max(tile) > 1:
            tile = tile / 2
        wz.tile.store(out, (0, 0), tile @ tile)

    x, where, out = np.full(4, 8, np.float32), np.zeros(64, np.int32), np.zeros((8, 8), np.float32)
    where[37] = 4
    with pytest.raises(IndexError, match=r"x\[where\[t\]\]"):
        mixed(x, where, out, groups=1, device=device)
    where[37] = 3
    mixed(x, where, out, groups=1, device=device)
    assert (out == 8).all()


def refusal(body, device="cpu"):
    lines = ["def k(x, n):", "t = wz.tile.load(x, (0, 0), (4, 6))", *body.split("\n")]
    kernel = wz.kernel(wz.from_source("\n    ".join(lines), {"wz": wz}), group_size=32)
    with pytest.raises(wz.CompileError) as caught:
        kernel(np.zeros((4, 6), np.float32), 2, groups=1, device=device)
    return caught.value


STORE = "wz.tile.store(x, (0, 0), t)"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"if wz.group.thread() < 3: {STORE}", "some threads of a group may skip this tile"),
        (f"if wz.index() > n: return\n{STORE}", "some threads of a group may skip this tile"),
        (f"for _ in range(wz.simd.lane()): {STORE}", "some threads of a group may skip this tile"),
        ("wz.tile.store(x, (0, 0), t + wz.group.thread())", "differs between its threads"),
        ("wz.tile.store(x, (wz.index(), 0), t)", "differs between its threads"),
        ("x[0, 0] = t[0, wz.group.thread()]", "differs between its threads"),
        ("wz.tile.zeros((n, 4))", "must be known at compile time"),
        ("t[:n]", "must be known at compile time"),
        ("wz.tile.zeros((2, 2, 2, 2, 2))", "a tile has 1 to 4 axes"),
        ("wz.tile.zeros((0, 4))", "none of them empty"),
        ("wz.tile.zeros((1 << 20, 1 << 20))", "the limit is 65,536"),
        ("wz.tile.arange(999)[:, None] + wz.tile.arange(999)", "the limit is 65,536"),
        ("t + t.T", "could not be broadcast together with shapes (4, 6) (6, 4)"),
        ("t @ t", "shapes (4, 6) and (4, 6) cannot be multiplied"),
        ("t @ x", "a tile cannot be combined with a 2-d float32 array"),
        ("t + x", "tile"),
        ("t.reshape(5, -1)", "cannot reshape an array of size 24 into shape (5, -1)"),
        ("wz.sum(t, axis=2)", "axis 2 is out of bounds"),
        ("wz.concat([t, t.T])", "cannot be joined along axis 0"),
        ("wz.split(t, 3)", "cannot be split into 3 equal parts"),
        ("wz.diagonal(t[0])", "has no diagonal"),
        ("t[0, 0, 0]", "too many indices"),
        ("t[..., 0, ...]", "only one `...`"),
        ("t[0, 0] = 1", "tile"),
        ("x[0] = t", "cannot be assigned to an array"),
        ("x[wz.tile.arange(4), 0]", "a tile cannot be an index"),
        ("if t > 0: pass", "tile"),
        ("wz.tile.load(x, 0, 4)", "needs an offset for each axis"),
        ("wz.tile.load(x, (0.5, 0), (4, 4))", "an offset"),
        ("wz.tile.store(x[0], 0, t)", "has more axes than"),
        ("wz.tile.store(x, (0, 0), 1.0)", "a tile is needed here"),
        ("wz.tile.load(wz.local_array(4, wz.int32), 0, 4)", "belongs to one thread"),
        ("wz.tile.gather(x[0], t)", "an index"),
        (
            "wz.tile.atomic_add(wz.group.array(6, wz.float16), 0, t[0])",
            "no atomic `add` on float16",
        ),
    ],
)
def test_a_mistake_is_refused_at_its_line(body, cause):
    error = refusal(body)
    assert cause in error.cause
    assert error.span.text.strip() == body.split("\n")[-1]


def test_a_tile_cannot_change_its_shape_in_a_loop():
    error = refusal(f"for _ in range(n): t = t.T\n{STORE}")
    assert all(shape in str(error) for shape in ("4x6", "6x4"))


def test_tiles_that_outgrow_group_memory_are_refused(device):
    body = """\
    slots = wz.group.array((512, 256), wz.float32)
    wz.tile.store(slots, (n, n), t)
    wz.tile.store(x, (0, 0), wz.tile.load(slots, (n, n), (4, 6)))"""
    error = refusal(body.replace("    ", ""), device)
    assert "bytes of group memory, and the limit is" in error.cause


def test_a_read_only_array_takes_no_tile(device):
    @wz.kernel
    def clear(x):
        wz.tile.store(x, 0, wz.tile.zeros(4))

    with pytest.raises(ValueError, match=r"(?s)`x` is read-only.*wz\.tile\.store"):
        clear(np.broadcast_to(np.float32(1), 4), groups=1, device=device)


def test_tiles_exist_only_in_kernels():
    with pytest.raises(RuntimeError, match=r"tile\.load"):
        wz.tile.load(np.zeros(4), 0, 4)
