"""What behaviour tests share."""

import ctypes
import mmap

import numpy as np

import wootz as wz

NO_HARDWARE = "no hardware: "
"""Opens the only reason for which a test may be skipped in CI."""


def is_metal(device):
    return device.name in ("metal", "emulator")


def fenced(values):
    """A copy of `values` that ends where a page begins that nobody may touch."""
    pages = wz.cdiv(values.nbytes, mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + pages)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[pages - values.nbytes : pages].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def apply(device, function, *columns, dtype=None, **options):
    """`function` of each row of `columns`, computed by one thread a row.

    The result has `dtype`, by default the first column's. A tuple gives one column for each item.
    """
    arrays = tuple(np.asarray(column) for column in columns)
    dtypes = dtype if isinstance(dtype, tuple) else (dtype or arrays[0].dtype,)
    outputs = tuple(np.zeros(len(arrays[0]), kind) for kind in dtypes)

    @wz.kernel(**options)
    def each(inputs, outputs):
        i = wz.index()
        result = function(*[column[i] for column in inputs])
        for output, item in zip(outputs, result if isinstance(result, tuple) else (result,)):  # noqa: B905
            output[i] = item

    each(arrays, outputs, grid=len(arrays[0]), device=device)
    return outputs if isinstance(dtype, tuple) else outputs[0]


def in_cpython(function, *columns, dtype=None):
    """What `apply` should give: the same function on NumPy scalars."""
    arrays = tuple(np.asarray(column) for column in columns)
    with np.errstate(all="ignore"):
        rows = [function(*row) for row in zip(*arrays, strict=True)]
        if isinstance(dtype, tuple):
            return tuple(
                np.array(c).astype(d) for c, d in zip(zip(*rows, strict=True), dtype, strict=True)
            )
        return np.array(rows).astype(dtype or arrays[0].dtype)


def assert_like_cpython(device, function, *columns, dtype=None, rtol=0.0):
    found = apply(device, function, *columns, dtype=dtype)
    expected = in_cpython(function, *columns, dtype=dtype)
    for mine, theirs in (
        zip(found, expected, strict=True) if isinstance(dtype, tuple) else [(found, expected)]
    ):
        if rtol:
            np.testing.assert_allclose(mine, theirs, rtol=rtol)
        else:
            np.testing.assert_array_equal(mine, theirs)
