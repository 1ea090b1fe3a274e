"""What the tests of tiles share: NumPy's account of their operations, and data to try them on."""

import ml_dtypes
import numpy as np
import pytest

import wootz as wz
from wootz.emulator.api import SYSTEMS

bfloat16 = ml_dtypes.bfloat16

WITH_MATMUL2D = {
    f"{name}-{compiler}": ("emulator", {"compiler": compiler, "system": system})
    for name, system in {"m5": "m5", "m4": SYSTEMS["macos26"]._replace(apple10=True)}.items()
    for compiler in ("msl", "air")
}
"""Devices whose products use `matmul2d`: an M5, and one like it with the lane layout of an M4."""


def large(*values):
    """A case with tiles for NVIDIA's paths, which would take the emulator too long."""
    return pytest.param(*values, marks=pytest.mark.not_emulated)


def whole_numbers(seed, shape, dtype=np.float32, most=4):
    """Small enough that every type holds them, and float32 their sums in any order."""
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    real, imaginary = rng.integers(0 if kind in "bu" else -most, most + 1, (2, *np.r_[shape]))
    return (real % 2 if kind == "b" else real + 1j * imaginary if kind == "c" else real).astype(
        dtype
    )


def scattered(seed, values):
    """A copy of `values` whose axes lie in a random order, with gaps, and perhaps backwards.

    Its `base` holds ones in the gaps.
    """
    rng = np.random.default_rng(seed)
    order, steps = rng.permutation(values.ndim), rng.choice([-2, -1, 2, 3], values.ndim)
    base = np.ones([3 * values.shape[axis] + 2 for axis in order], values.dtype)
    view = base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(slice(1, size + 1) for size in values.shape)]
    view[...] = values
    return view


def _meeting(array, offset, shape):
    """The part of `array` that a tile covers, and the part of the tile that covers it."""
    inner, outer = [], []
    for size, start, length in zip(array.shape, map(int, offset), shape, strict=True):
        low, high = max(start, 0), min(start + length, size)
        inner.append(slice(low, high) if low < high else slice(0))
        outer.append(slice(low - start, high - start) if low < high else slice(0))
    return tuple(inner), tuple(outer)


def loaded(array, offset, shape, fill=0):
    """What `wz.tile.load` should give."""
    inner, outer = _meeting(array, offset, shape)
    tile = np.full(shape, fill, array.dtype)
    tile[outer] = array[inner]
    return tile


def store(array, offset, tile):
    """What `wz.tile.store` should do."""
    inner, outer = _meeting(array, offset, tile.shape)
    array[inner] = tile[outer]


def assert_same(found, expected, tolerance=0.0, what=""):
    """Types of 16 bits are compared as wider ones, which NumPy's testing knows."""
    wide = np.complex128 if found.dtype.kind == "c" else np.float64
    if tolerance or found.dtype.kind not in "biu":
        found, expected = found.astype(wide), np.asarray(expected).astype(wide)
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=what)


@wz.kernel
def _each(cases, shapes: wz.Const, arrays, outputs, result_shapes: wz.Const):
    tiles = [wz.tile.load(arrays[k], (0,) * len(shapes[k]), shapes[k]) for k in range(len(arrays))]
    for k in range(len(cases)):
        result, out, shape = cases[k](wz, *tiles), outputs[k], result_shapes[k]
        assert result.dtype == out.dtype, f"case {k} has the wrong type"
        if shape:
            assert result.shape == shape, f"case {k} has the wrong shape"
            wz.tile.store(out, (0,) * len(shape), result)
        else:
            out[()] = result


def assert_like_numpy(device, arrays, *cases, tolerance=0.0, group_size=None):
    """Each case is a function of a namespace and of `arrays`. One kernel gives them `wz` and tiles,
    and must find what they make of `np` and the arrays themselves, in type and shape too.
    """
    with np.errstate(all="ignore"):
        expected = [np.asarray(case(np, *arrays)) for case in cases]
    outputs = tuple(np.full(result.shape, 77).astype(result.dtype) for result in expected)
    shapes, result_shapes = (tuple(a.shape for a in each) for each in (arrays, outputs))
    launch = {"groups": 1, "group_size": group_size, "device": device}
    _each(cases, shapes, tuple(arrays), outputs, result_shapes, **launch)
    for number, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert_same(found, wanted, tolerance, f"case {number}")
