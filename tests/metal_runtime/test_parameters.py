"""The arguments of hand-written kernels are held to the types that those declare."""

import ml_dtypes
import numpy as np
import pytest
from harness.air import row_sums

import wootz as wz
from wootz.air.kernel import package

SOURCE = """
#include <metal_stdlib>
using namespace metal;
typedef float Real;
struct Pair { float first, second; };
struct Mixed { float mass; int steps; };

kernel void numbers(device float* out, constant Real& f, constant uint& n, constant half& h,
                    constant bool& b, constant long& l, constant bfloat& q, constant char& c) {
    out[0] = f; out[1] = n; out[2] = h; out[3] = b; out[4] = l >> 40; out[5] = q; out[6] = c;
}
static_assert(sizeof(packed_float3) + sizeof(float4x4) == 76, "instantiates both");
#define TAKING(name, parameter) kernel void name(parameter) {}
TAKING(floats, device float* x)
TAKING(halves, device half* x)
TAKING(ints, device int* x)
TAKING(uchars, device uchar* x)
TAKING(vector2, constant float2& x)
TAKING(packed, device packed_float3* x)
TAKING(square, constant float4x4& x)
TAKING(counter, device atomic_uint* x)
TAKING(pair, constant Pair& x)
TAKING(mixed, constant Mixed& x)
TAKING(anything, device void* x)
"""
NUMBERS = [10, 7, 0.5, True, 3 << 40, 1.5, -2]


@pytest.fixture
def library(metal):
    return wz.metal.compile(SOURCE, device=metal)


def test_python_numbers_take_the_declared_types(library):
    types = np.float32, np.uint32, np.float16, np.bool, np.int64, ml_dtypes.bfloat16, np.int8
    for given in (NUMBERS, [kind(n) for kind, n in zip(types, NUMBERS, strict=True)]):
        out = np.zeros(7, np.float32)
        library["numbers"](out, *given, grid=1)
        assert out.tolist() == [10, 7, 0.5, 1, 3, 1.5, -2]


@pytest.mark.parametrize(
    ("slot", "number", "error"),
    [
        (1, np.int32(10), TypeError),
        (1, np.float16(10), TypeError),
        (1, np.uint8(10), TypeError),
        (2, np.int32(7), TypeError),
        (2, 7.0, TypeError),
        (2, -1, OverflowError),
        (2, 1 << 32, OverflowError),
        (4, 2, OverflowError),
        (6, np.float16(1), TypeError),
    ],
)
def test_a_number_that_the_type_cannot_hold_is_refused(library, slot, number, error):
    arguments = [np.zeros(7, np.float32), *NUMBERS]
    arguments[slot] = number
    with pytest.raises(error, match=rf"buffer {slot} \(`\w`\) has type"):
        library["numbers"](*arguments, grid=1)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("floats", "f4 c8 u1", "i4 f2 i1 ?"),
        ("halves", "f2 u1", "f4 u2 bfloat16"),
        ("ints", "i4 u4 u1", "f4 i8 i2 c8"),
        ("uchars", "u1 i1 ? u4", "f4"),
        ("vector2", "f4 c8", "i4 f2"),
        ("packed", "f4", "i4"),
        ("square", "f4", "i4"),
        ("counter", "u4 i4", "f4 i8"),
        ("pair", "f4 c8 i4,i4", "i4"),
        ("mixed", "f4 i4 f4,i4", ""),
        ("anything", "f4 i8", ""),
    ],
)
def test_arrays(library, metal, name, right, wrong):
    for dtype in right.split():
        library[name](np.zeros(64, dtype), grid=1)
    library[name](bytes(64), grid=1)
    for dtype in wrong.split():
        for array in (np.zeros(64, dtype), wz.zeros(64, dtype, device=metal)):
            with pytest.raises(TypeError, match=r"buffer 0 \(`x`\) has type .*, but the array"):
                library[name](array, grid=1)


def test_one_number_is_no_vector_or_struct(library):
    library["vector2"](np.complex64(1), grid=1)
    for name in ("vector2", "pair", "mixed"):
        for number in (1.0, np.float32(1)):
            with pytest.raises(TypeError, match="cannot be"):
                library[name](number, grid=1)
    with pytest.raises(TypeError, match="no buffer 1"):
        library["floats"](np.zeros(1, np.float32), 2, grid=1)


def test_a_loaded_library_is_checked_too(metal):
    kernel = wz.metal.load(package(row_sums()), device=metal)["row_sums"]
    x, out = np.ones(32, np.float32), np.zeros(32, np.float32)
    kernel(x, out, 2, grid=32)
    assert out.tolist() == [64] * 32
    with pytest.raises(TypeError, match="has type float32"):
        kernel(x, out, np.int32(2), grid=32)
