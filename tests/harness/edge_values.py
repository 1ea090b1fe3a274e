"""Edge values of each type, and a comparison of many functions with NumPy in one kernel."""

import ml_dtypes
import numpy as np

import wootz as wz

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = {
            low,
            low + 1,
            -9,
            -4,
            -1,
            0,
            1,
            2,
            3,
            4,
            9,
            12,
            bits - 1,
            bits,
            100,
            high - 1,
            high,
        }
        return np.array(sorted(v for v in values if v >= low), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, float(info.tiny) * 4, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 1000, float(info.max), np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan]).astype(dtype)


def pairs(a, b):
    """Two columns that hold every pairing of an item of `a` with one of `b`."""
    return np.repeat(a, len(b)), np.tile(b, len(a))


@wz.kernel
def _tabulate(functions, inputs, outputs):
    i = wz.index()
    operands = [column[i] for column in inputs]
    for function, output in zip(functions, outputs, strict=True):
        result = function(*operands)
        assert result.dtype == output.dtype, f"{result.dtype} in place of {output.dtype}"
        output[i] = result


def assert_like_numpy(device, functions, *columns, ulps=0, signed_zeros=False):
    """Each function has NumPy's type and values."""
    with np.errstate(all="ignore"):
        wanted = [np.asarray(function(*columns)) for function in functions]
    found = tuple(np.zeros_like(w) for w in wanted)
    _tabulate(tuple(functions), columns, found, grid=len(columns[0]), device=device)
    complaints = []
    for position, (function, mine, theirs) in enumerate(zip(functions, found, wanted, strict=True)):
        for row in np.flatnonzero(~agree(mine, theirs, ulps, signed_zeros))[:3]:
            call = f"{position}: {function.__name__}{tuple(column[row] for column in columns)}"
            complaints.append(f"{call} is {mine[row]!r}, not {theirs[row]!r}")
    assert not complaints, "\n".join(complaints)


def agree(mine, theirs, ulps, signed_zeros=False):
    if theirs.dtype.kind in "biu":
        return mine == theirs
    info = ml_dtypes.finfo(theirs.dtype)
    with np.errstate(all="ignore"):
        a, b = (v.astype(np.clongdouble if v.dtype.kind == "c" else float) for v in (mine, theirs))
        # Denormals may flush.
        is_near = abs(a - b) <= ulps * float(info.eps) * abs(b) + float(info.tiny)
    same = (a == b) | (np.isnan(a) & np.isnan(b)) | (is_near & np.isfinite(b))
    return same & ((np.signbit(a) == np.signbit(b)) | (b != 0)) if signed_zeros else same
