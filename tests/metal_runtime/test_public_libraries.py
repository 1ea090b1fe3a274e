"""`wz.metal.compile` and `wz.metal.load`, as a user calls them."""

import random

import ml_dtypes
import numpy as np
import pytest
from harness.air import mutations, row_sums

import wootz as wz
from wootz.air.kernel import package
from wootz.emulator.api import Misuse

SOURCE = """
#include <metal_stdlib>
using namespace metal;

constant bool negate [[function_constant(0)]];
constant float offset [[function_constant(7)]];

kernel void scale(const device float* x [[buffer(0)]], device float* out [[buffer(2)]],
                  constant float& factor [[buffer(3)]], uint i [[thread_position_in_grid]]) {
    out[i] = x[i] * factor;
}

kernel void shift(device float* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
    x[i] = (negate ? -x[i] : x[i]) + offset;
}

kernel void place(device uint* out [[buffer(0)]], uint2 at [[thread_position_in_grid]],
                  uint2 size [[threads_per_grid]]) {
    out[at.y * size.x + at.x] = 10 * at.y + at.x;
}

struct Body { float mass; int steps; };
kernel void age(device Body* bodies [[buffer(0)]], constant Body& change [[buffer(1)]],
                constant bfloat& extra [[buffer(2)]], uint i [[thread_position_in_grid]]) {
    bodies[i].mass += change.mass + float(extra);
    bodies[i].steps += change.steps;
}
"""
TWO = np.float32(2)


@pytest.fixture
def library(metal):
    return wz.metal.compile(SOURCE, device=metal)


def numbers(count=40):
    return np.arange(count, dtype=np.float32)


def test_a_library_maps_names_to_kernels(library):
    assert sorted(library.names) == sorted(library) == ["age", "place", "scale", "shift"]
    assert ("scale" in library, "scales" in library, library["age"].name) == (True, False, "age")
    with pytest.raises(KeyError, match="did you mean 'scale'"):
        library["scales"]


def test_numpy_arrays_come_back_whatever_their_strides(library):
    x, out = numbers()[::-1], np.zeros(80, np.float32)
    x.flags.writeable = False
    library["scale"](x, None, out[::2], TWO, grid=40)
    np.testing.assert_array_equal(out.reshape(40, 2), np.c_[2 * x, np.zeros(40)])


def test_one_numpy_array_may_fill_two_slots(library):
    x = numbers()
    library["scale"](x, None, x, TWO, grid=40)
    np.testing.assert_array_equal(x, 2 * numbers())


def test_device_arrays_and_their_slices_are_bound_in_place(library, metal, storage):
    x = wz.asarray(numbers(), device=metal, storage=storage)
    library["scale"](x[:8], None, x[32:], TWO, groups=2, group_size=4)
    np.testing.assert_array_equal(x.numpy(), np.r_[numbers(32), 2 * numbers(8)])


def test_each_set_of_function_constants_has_its_own_code(library):
    x = numbers()
    library["shift"](x, grid=40, constants={0: True, 7: 1.5})
    library["shift"](x, grid=40, constants={0: False, 7: np.float32(10)})
    np.testing.assert_array_equal(x, 11.5 - numbers())
    with pytest.raises(wz.CompileError, match="offset"):
        library["shift"](x, grid=40, constants={0: True})


def test_axes_are_in_metals_order(library):
    out = np.zeros((3, 5), np.uint32)
    library["place"](out, grid=(5, 3), group_size=(2, 2))
    np.testing.assert_array_equal(out, 10 * np.arange(3)[:, None] + np.arange(5))


def test_structured_arrays_and_scalars_are_structs(library):
    body = np.dtype([("mass", np.float32), ("steps", np.int32)])
    bodies, change = np.array([(1, 2), (3, 4)], body), np.array([(0.5, 10)], body)[0]
    library["age"](bodies, change, ml_dtypes.bfloat16(4), grid=2)
    assert bodies.tolist() == [(5.5, 12), (7.5, 14)]


def test_an_empty_grid_over_empty_arrays_does_nothing(library, metal):
    x, empty = numbers(), wz.zeros(0, wz.float32, device=metal)
    library["scale"](numbers(0), empty, x, TWO, grid=0)
    np.testing.assert_array_equal(x, numbers())


@pytest.mark.parametrize(
    ("factor", "launch", "error", "message"),
    [
        ([2], {"grid": 4}, TypeError, "not a list"),
        (np.float64(2), {"grid": 4}, TypeError, "buffer 3 holds float64"),
        (np.ones(1), {"grid": 4}, TypeError, "buffer 3 holds float64"),
        (np.ones(1, ">f4"), {"grid": 4}, TypeError, "buffer 3 holds >f4"),
        (np.ones(1, object), {"grid": 4}, TypeError, "buffer 3 holds object"),
        (np.ones(1, [("a", "f8", 2)]), {"grid": 4}, TypeError, "Metal has no type for"),
        (np.str_("2"), {"grid": 4}, TypeError, "Metal has no type for"),
        (TWO, {}, TypeError, "`grid=` or `groups=`"),
        (TWO, {"grid": 4, "groups": 1}, TypeError, "not both"),
        (TWO, {"groups": 1}, TypeError, "needs `group_size=`"),
        (TWO, {"grid": -1}, ValueError, "none negative"),
        (TWO, {"grid": (1, 1, 1, 1)}, ValueError, "1 to 3 numbers"),
        (TWO, {"grid": 4, "group_size": ()}, ValueError, "1 to 3 numbers"),
        (TWO, {"grid": 4, "group_size": 2048}, ValueError, "1 to 1024 threads"),
        (TWO, {"grid": 4.0}, TypeError, "integer"),
    ],
)
def test_a_bad_call_names_its_fault_and_changes_nothing(library, factor, launch, error, message):
    out = np.zeros(4, np.float32)
    with pytest.raises(error, match=message):
        library["scale"](numbers(4), None, out, factor, **launch)
    assert not out.any()


def test_arrays_that_cannot_be_bound_as_they_are_are_refused(library, metal):
    x = numbers()
    with pytest.raises(ValueError, match="share memory"):
        library["scale"](x[1:], None, x[:-1], TWO, grid=4)
    with pytest.raises(ValueError, match="buffer 0 is not contiguous"):
        library["scale"](wz.asarray(x, device=metal)[::2], None, x, TWO, grid=4)
    with pytest.raises(ValueError, match="buffer 0 is on another device"):
        library["scale"](wz.asarray(x, device="cpu"), None, x, TWO, grid=4)


def test_the_emulator_reports_a_missing_buffer_and_a_short_one(emulator):
    scale = wz.metal.compile(SOURCE, device=emulator)["scale"]
    with pytest.raises(Misuse, match=r"slot 3 \(`factor`\) is not bound"):
        scale(numbers(), None, numbers(), grid=4)
    with pytest.raises(IndexError, match=r"out\[4\], which is out of bounds"):
        scale(numbers(), None, numbers(4), TWO, grid=5)
    out = numbers(4)
    scale(numbers(), None, out, TWO, grid=4)
    assert out.tolist() == [0, 2, 4, 6]


def test_bad_source_and_other_devices_are_refused(metal):
    with pytest.raises(wz.CompileError, match=r"program_source:2:.*nonsense"):
        wz.metal.compile("kernel void k() {\n nonsense; }", device=metal)
    with pytest.raises(TypeError, match="must be a str"):
        wz.metal.compile(SOURCE.encode(), device=metal)
    with pytest.raises(ValueError, match="not on 'cpu'"):
        wz.metal.compile(SOURCE, device="cpu")


def sums_of(library):
    out = np.zeros(64, np.float32)
    library["row_sums"](numbers(64), out, TWO, grid=64)
    return out.tolist()


SUMS = np.repeat(2 * numbers(64).reshape(2, 32).sum(1), 32).tolist()


def test_a_metallib_loads_from_a_path_or_from_bytes(metal, tmp_path):
    data, path = package(row_sums()), tmp_path / "row sums.metallib"
    path.write_bytes(data)
    for source in (path, str(path), data, bytearray(data)):
        assert sums_of(wz.metal.load(source, device=metal)) == SUMS
    with pytest.raises(FileNotFoundError):
        wz.metal.load(tmp_path / "absent.metallib", device=metal)
    with pytest.raises(wz.CompileError, match="not a metallib"):
        wz.metal.load(SOURCE.encode(), device=metal)


def test_a_damaged_metallib_is_refused_or_runs_as_it_was_written():
    refused = 0
    for data in mutations(package(row_sums()), random.Random(0), 150):
        try:
            library = wz.metal.load(data, device="emulator")
            assert "row_sums" not in library or sums_of(library) == SUMS
        except wz.CompileError:
            refused += 1
    assert refused > 100
