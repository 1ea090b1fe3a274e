"""Kernel metadata, the table of intrinsics, and packaging."""

import pytest
from harness.air import F32, read_with_llvm14, row_sums

from wootz.air import intrinsics, kernel, metallib
from wootz.air.assembly import Assembly
from wootz.air.checker import check
from wootz.air.kernel import BufferParameter, BuiltinParameter, Field, MetalType
from wootz.errors import InternalError
from wootz.native.builder import LLVMBuilder
from wootz.native.module import LLVMModule
from wootz.native.text import module_text
from wootz.native.types import FLOAT, HALF, I16, I32, VOID, FunctionType, Pointer, Struct, Vector


def described(types, arguments, body=lambda b: None, **options):
    module = LLVMModule()
    b = LLVMBuilder(module, module.function("k", FunctionType(VOID, tuple(types))))
    body(b)
    b.ret()
    kernel.describe(module, b.function, arguments, **options)
    return module


def test_a_packaged_kernel_is_a_library_that_llvm_14_verifies_and_the_checker_passes():
    (function,) = metallib.Metallib(kernel.package(row_sums())).values()
    assert (function.name, function.kind) == ("row_sums", "kernel")
    assert (function.air_version, function.language_version) == ((2, 6), (3, 1))
    text = read_with_llvm14(function.bitcode())
    assert 'target triple = "air64_v26-apple-macosx14.0.0"' in text
    assert "define void @row_sums(float addrspace(1)* %0" in text
    assert check(text, strict=True) == []


def test_options_reach_the_metadata():
    text = module_text(described([], [], max_threads=256))
    assert '!{!"air.max_work_group_size", i32 256}' in text
    assert "fast_math_disable" in text


def test_a_struct_of_pointers_is_an_indirect_buffer():
    fields = [Field("shape", 0, MetalType("int", 4, 4), 2), Field("data", 8, F32, space=1)]
    argument = BufferParameter("view", 4, MetalType("View", 16, 8, fields))
    text = module_text(described([Pointer(Struct((I32, I32, Pointer(FLOAT, 1))), 2)], [argument]))
    module = Assembly(text)
    ((_, (view,)),) = module.kernels()
    layout = module.items(view.get("air.struct_type_info"))
    assert view.kind == "indirect_buffer"
    assert layout[:6] == [0, 4, 2, "int", "shape", "air.indirect_argument"]
    assert layout[7:13] == [8, 8, 0, "float", "data", "air.indirect_argument"]
    assert module.items(layout[6])[:4] == [0, "air.indirect_constant", "air.location_index", 0]
    pointer = [1, "air.buffer", "air.location_index", 2, 1, "air.read", "air.address_space", 1]
    assert module.items(layout[13])[:8] == pointer
    assert check(text) == []


NESTED = MetalType(
    "Outer", 4, 4, [Field("inner", 0, MetalType("Inner", 4, 4, [Field("x", 0, F32)]))]
)


@pytest.mark.parametrize(
    ("types", "arguments", "message"),
    [
        ([I32], [], "`k` has 1 parameters, but 0 are described"),
        ([I32], [BufferParameter("x", 0, F32)], "the buffer `x` has the type i32"),
        ([I32], [BuiltinParameter("thread_id")], "Metal has no builtin `thread_id`"),
        (
            [Vector(I16, 2)],
            [BuiltinParameter("threads_per_simdgroup")],
            "the builtin `threads_per_simdgroup` cannot have the type <2 x i16>",
        ),
        (
            [Pointer(FLOAT, 1)],
            [BufferParameter("x", 0, NESTED)],
            "the field `inner` of `Outer` is a struct: flatten it",
        ),
    ],
)
def test_a_description_that_does_not_fit_is_refused(types, arguments, message):
    with pytest.raises(ValueError) as caught:
        described(types, arguments)
    assert str(caught.value) == message


def test_a_module_that_breaks_a_rule_is_never_packaged():
    with pytest.raises(InternalError, match=r"`llvm\.trap` is called \[trap\]"):
        kernel.package(described([], [], lambda b: b.call_named("llvm.trap", VOID)))
    with pytest.raises(ValueError, match="the module has no kernel"):
        kernel.package(LLVMModule())


@pytest.mark.parametrize(
    ("name", "version", "signature"),
    [
        ("air.fast_sincos.f32", (2, 6), "float (float, float*)"),
        ("air.clz.i16", (2, 6), "i16 (i16, i1)"),
        ("air.simd_ballot.i64", (2, 6), "i64 (i1)"),
        ("air.quad_shuffle_xor.u.v2i32", (2, 6), "<2 x i32> (<2 x i32>, i16)"),
        ("air.atomic.local.load.i32", (2, 6), "i32 (i32 addrspace(3)*, i32, i32, i1)"),
        ("air.atomic.local.load.i32", (2, 9), "i32 (i32 addrspace(3)*, i32, i32, i32, i1)"),
        (
            "air.atomic.global.cmpxchg.weak.i32",
            (2, 6),
            "i32 (i32 addrspace(1)*, i32*, i32, i32, i32, i32, i1)",
        ),
        (
            "air.simdgroup_matrix_8x8_load.v64bf16.p3bf16",
            (2, 7),
            "<64 x bfloat> (bfloat addrspace(3)*, i64, <2 x i64>, i1)",
        ),
        (
            "air.simdgroup_matrix_8x8_store.v64f16.p1f16",
            (2, 8),
            "void (<64 x half>, half addrspace(1)*, <2 x i64>, <2 x i64>, <2 x i64>)",
        ),
    ],
)
def test_a_name_and_a_version_give_the_signature(name, version, signature):
    assert intrinsics.find(name, version).signature.text == signature


@pytest.mark.parametrize(
    "name",
    [
        *("air.sqrt.f64", "air.fabs.bf16", "air.fast_fma.f32", "air.fast_exp.f16", "air.min.i32"),
        *("air.simd_sum.s.f32", "air.convert.f.i32.f.f32", "air.atomic.local.add.f32"),
        *("air.atomic.fence", "air.wg", "sqrt.f32", "air.(.f32"),
    ],
)
def test_a_name_that_air_2_6_lacks_cannot_be_declared(name):
    with pytest.raises(ValueError, match=r"^AIR 2\.6 has no intrinsic"):
        intrinsics.declare(LLVMModule(), name)


def test_an_intrinsic_is_declared_once_with_its_attributes():
    module = LLVMModule()
    name = f"air.simd_max.{intrinsics.suffix(I32, signed=False)}"
    assert intrinsics.declare(module, name) is intrinsics.declare(module, name)
    intrinsics.declare(module, f"air.fabs.{intrinsics.suffix(Vector(HALF, 2), signed=True)}")
    assert module_text(module).splitlines() == [
        'declare i32 @"air.simd_max.u.i32"(i32 %p0) convergent nounwind willreturn',
        'declare <2 x half> @"air.fabs.v2f16"(<2 x half> %p0) '
        "nofree nosync nounwind readnone willreturn",
    ]
