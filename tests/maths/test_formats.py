"""A `DType` describes its format, and the compiler needs no more than that description."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import wootz as wz
from wootz import dtypes
from wootz.library.maths import floats
from wootz.runtime import view

FLOATS = [dtype for dtype in dtypes.ALL if dtype.is_float]
ROWS = [
    dtypes.DType(name, "f", 1, exponent_bits=bits, computes_in=wz.float32, package="ml_dtypes")
    for name, bits in (("float8_e5m2", 5), ("float8_e4m3", 4))
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_format_is_what_numpy_says(dtype):
    info = ml_dtypes.finfo(dtype.dtype)
    assert (dtype.exponent_bits, dtype.mantissa_bits) == (info.nexp, info.nmant)
    assert dtype.exponent_bias == info.maxexp - 1
    assert dtype.computes_in is (wz.float32 if dtype.itemsize == 2 else dtype)
    assert pickle.loads(pickle.dumps(dtype)) is dtype


@pytest.mark.parametrize("new", ROWS, ids=str)
def test_another_short_float_needs_only_its_row(device, new, monkeypatch, request):
    monkeypatch.setitem(dtypes.BY_NAME, new.name, new)
    monkeypatch.setitem(floats.FORMATS, new.name, floats._format(new))
    monkeypatch.setitem(view._CODES, new, len(dtypes.ALL))
    request.addfinalizer(dtypes._from_numpy.cache_clear)

    @wz.kernel
    def convert(every, singles, widened, rounded, squares):
        i = wz.index()
        widened[i], rounded[i], squares[i] = every[i], singles[i], every[i] * every[i] * 1.5
        if i == 0:
            squares[i] = 2.5

    every = np.arange(256, dtype=np.uint8).view(new.dtype)
    singles = np.float32(np.cos(np.arange(256)) * 10 ** np.linspace(-7, 6, 256))
    found = np.zeros(256, np.float32), np.zeros_like(every), np.zeros_like(every)
    convert(every, singles, *found, grid=256, device=device)
    with np.errstate(all="ignore"):
        expected = every, singles.astype(new.dtype), every * every * new.type(1.5)
    expected[2][0] = 2.5
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got.astype(np.float32), wanted.astype(np.float32))
