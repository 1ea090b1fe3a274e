import numpy as np
import pytest
from harness.metal_runtime import get, put

from wootz.air import kernel
from wootz.emulator.api import Misuse, ValidationRule
from wootz.errors import CompileError
from wootz.native import types
from wootz.native.builder import LLVMBuilder
from wootz.native.module import LLVMModule

SOURCE = """
#include <metal_stdlib>
using namespace metal;

kernel void scale(device float* x [[buffer(0)]],
                  constant float& by [[buffer(2)]],
                  uint i [[thread_position_in_grid]]) {
    x[i] *= by;
}

kernel void where(device uint* out [[buffer(0)]],
                  uint3 p [[thread_position_in_grid]],
                  uint3 n [[threads_per_grid]]) {
    out[(p.z * n.y + p.y) * n.x + p.x] = p.z * 100 + p.y * 10 + p.x;
}

kernel void last(device int* out [[buffer(0)]], constant int* values [[buffer(30)]]) {
    out[0] = values[values[0]];
}
"""

CONSTANTS = """
#include <metal_stdlib>
constant bool negate [[function_constant(0)]];
constant uchar count [[function_constant(1)]];
constant float step [[function_constant(7)]];

kernel void product(device float* out [[buffer(0)]]) {
    out[0] = (negate ? -step : step) * count;
}
"""


def test_a_library_lists_its_kernels(metal):
    assert sorted(metal.compile(SOURCE).names) == ["last", "scale", "where"]


def test_buffers_bytes_and_gaps_go_to_slots_in_order(metal, storage):
    x = put(metal, [1, 2, 3], np.float32, storage)
    bindings = [x, None, np.float32(1.5).tobytes()]
    metal.compile(SOURCE).dispatch("scale", bindings, threads=(3,), group_size=(2,))
    assert get(metal, x, np.float32) == [1.5, 3, 4.5]


@pytest.mark.parametrize(
    ("grid", "shape"), [({"threads": (5, 3, 2)}, (2, 3, 5)), ({"groups": (3, 1, 2)}, (2, 2, 6))]
)
def test_axes_are_x_y_z(metal, grid, shape):
    out = put(metal, np.zeros(shape))
    metal.compile(SOURCE).dispatch("where", [out], group_size=(2, 2, 1), **grid)
    assert get(metal, out) == [z * 100 + y * 10 + x for z, y, x in np.ndindex(shape)]


def test_an_empty_grid_does_nothing(metal):
    out = put(metal, [9])
    metal.compile(SOURCE).dispatch("where", [out], threads=(4, 0, 1), group_size=(1, 1, 1))
    assert get(metal, out) == [9]


@pytest.mark.parametrize("length", [1024, 1025])
def test_every_slot_can_take_bytes_launch_after_launch(metal, length):
    library, outs = metal.compile(SOURCE), [put(metal, [0]) for _ in range(12)]
    for turn, out in enumerate(outs):
        values = np.array([length - 1, *[turn] * (length - 1)], np.int32).tobytes()
        library.dispatch("last", [out, *[values] * 30], threads=(1,), group_size=(1,))
    assert [get(metal, out)[0] for out in outs] == list(range(12))


def test_a_slot_does_not_keep_the_binding_of_an_earlier_dispatch(emulator):
    library, x = emulator.compile(SOURCE), put(emulator, [1], np.float32)
    for _ in range(2):
        library.dispatch("scale", [x, None, np.float32(2).tobytes()], groups=[1], group_size=[1])
    with pytest.raises(Misuse, match=r"slot 2 \(`by`\) is not bound") as caught:
        library.dispatch("scale", [x], groups=[1], group_size=[1])
    assert caught.value.rule is ValidationRule.BOUND
    assert get(emulator, x, np.float32) == [4]


def product(device, library, constants):
    out = put(device, [0], np.float32)
    library.dispatch("product", [out], threads=(1,), group_size=(1,), constants=constants)
    return get(device, out, np.float32)[0]


def test_function_constants_take_the_types_that_the_kernel_declares(metal):
    library = metal.compile(CONSTANTS)
    assert product(metal, library, {0: False, 1: 200, 7: 0.5}) == 100
    assert product(metal, library, {0: np.True_, 1: np.int64(3), 7: 2, 99: 0}) == -6
    zeros = [product(metal, library, {0: False, 1: 1, 7: zero}) for zero in (0.0, -0.0)]
    assert np.signbit(zeros).tolist() == [False, True]


@pytest.mark.parametrize(
    ("constants", "error", "message"),
    [
        ({1: 256}, OverflowError, r"constant 1 \(`count`\) has type uint8, which cannot hold 256"),
        ({1: -1}, OverflowError, "cannot hold -1"),
        ({0: 2}, OverflowError, "has type bool"),
        ({1: 1.0}, TypeError, "has type uint8, and cannot be 1.0"),
        ({7: "1"}, TypeError, "has type float32"),
    ],
)
def test_a_constant_that_does_not_fit_is_refused(metal, constants, error, message):
    with pytest.raises(error, match=message):
        product(metal, metal.compile(CONSTANTS), {0: False, 1: 1, 7: 1.0} | constants)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"name": "were"}, KeyError, "no function named 'were'; did you mean 'where'"),
        ({"bindings": [None] * 32}, ValueError, "31 buffer slots, and 32 were given"),
        ({"bindings": [1.5]}, TypeError, "slot 0 cannot be bound to a float"),
        ({"bindings": [b""]}, ValueError, "no bytes"),
        ({"threads": None}, TypeError, "threads or the number of groups"),
        ({"groups": (1,)}, TypeError, "not both"),
        ({"threads": (-1,)}, ValueError, "none negative"),
        ({"threads": (1, 1, 1, 1)}, ValueError, "1 to 3 numbers"),
        ({"threads": (1.0,)}, TypeError, "integer"),
        ({"threads": (2**32,)}, ValueError, r"under 2\*\*32 threads"),
        ({"threads": None, "groups": (1, 2**31), "group_size": (1, 2)}, ValueError, "under 2"),
        ({"group_size": (0,)}, ValueError, "not 0"),
        ({"group_size": (32, 33)}, ValueError, "not 1056"),
    ],
)
def test_a_bad_dispatch_names_its_fault_and_leaves_the_device_usable(metal, change, error, message):
    library, out = metal.compile(SOURCE), put(metal, [9])
    sound = {"name": "where", "bindings": [out], "threads": (1,), "group_size": (1,)}
    with pytest.raises(error, match=message):
        library.dispatch(**sound | change)
    library.dispatch(**sound)
    assert get(metal, out) == [0]


def test_a_compile_error_carries_the_log(metal):
    with pytest.raises(CompileError, match=r"program_source:2:.* error: .*mistake"):
        metal.compile("kernel void k() {\n mistake(); }")


@pytest.mark.parametrize("data", [b"", b"kernel void k() {}", b"MTLB", b"MTLB" + b"\xff" * 300])
def test_what_is_not_a_metallib_is_refused(metal, data):
    with pytest.raises(CompileError):
        metal.open_library(data)


def squaring_metallib():
    """`x[i] *= x[i]`, for the array in slot 1."""
    module = LLVMModule()
    signature = types.FunctionType(types.VOID, (types.Pointer(types.I32, 1), types.I32))
    function = module.function("square", signature)
    builder = LLVMBuilder(module, function)
    element = builder.address(*function.parameters)
    value = builder.load(element, 4)
    builder.store(builder.binary("mul", value, value), element, 4)
    builder.ret()
    x = kernel.BufferParameter("x", 1, kernel.MetalType("int", 4, 4), writable=True)
    kernel.describe(module, function, [x, kernel.BuiltinParameter("thread_position_in_grid", "i")])
    return kernel.package(module)


def test_a_metallib_runs_as_a_library_and_as_a_program(metal):
    data, x = squaring_metallib(), put(metal, [2, 3])
    library = metal.open_library(data)
    assert library.names == ("square",)
    library.dispatch("square", [None, x], threads=(2,), group_size=(2,))
    metal.load(data, "square").launch([x], 1, 2)
    assert get(metal, x) == [16, 81]
