"""Wootz's view of AIR, held against a library that Apple's compiler built."""

import random
import re
import struct
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from conformance import conftest
from harness.air import llvm14
from harness.metal_kernels import samples
from tiles.test_products import matmul

import wootz as wz
from wootz.air import intrinsics, kernel, metallib
from wootz.air.assembly import Assembly
from wootz.air.checker import check
from wootz.air.files import function_texts
from wootz.air.kernel import BufferParameter, BuiltinParameter, Field, MetalType
from wootz.native.builder import LLVMBuilder
from wootz.native.module import LLVMModule
from wootz.native.types import FLOAT, I32, I64, VOID, FunctionType, Pointer, Vector

GEMM = "steel_gemm_fused_nn_float32_float32_bm32_bn32_bk16_wm2_wn2"
F32, INT = MetalType("float", 4, 4), MetalType("int", 4, 4)


@pytest.fixture(scope="module")
def library(mlx_metallib):
    return metallib.Metallib(mlx_metallib)


@pytest.fixture(scope="module")
def sample(library):
    """A seeded choice of functions that between them call every intrinsic in the library."""
    names = random.Random(0).sample(list(library), len(library))
    chosen, seen = names[:60], set()
    for name in names:
        # The names of a module's symbols lie end to end at its end.
        symbols = library[name].bitcode()[-8000:]
        called = set(re.findall(rb"air\.[a-z0-9_.]+?(?=air\.|air64|llvm\.|_[A-Z]|$)", symbols))
        if called - seen:
            chosen.append(name)
            seen |= called
    return list(dict.fromkeys(chosen))


@pytest.fixture(scope="module")
def typed_texts(library, sample):
    """The sample as LLVM 14 prints it, which keeps the pointers' types."""
    return {name: llvm14("llvm-dis", library[name].bitcode()).decode() for name in sample}


def test_the_reader_opens_apples_library(library):
    assert (len(library), library.version, library.os_version) == (17912, (1, 2, 7), (14, 0, 0))
    kinds = {(f.kind, f.air_version, f.language_version) for f in library.values()}
    assert kinds == {("kernel", (2, 6), (3, 1))}
    constants = library[GEMM].constants()
    assert [constant.slot for constant in constants] == [10, 100, 110, 200, 201, 202]
    assert constants[3] == (200, "align_M", 53)


def test_the_writer_repeats_apples_header_and_tags(library, mlx_metallib):
    theirs = mlx_metallib
    first, gemm = next(iter(library.values())), library[GEMM]
    ours = metallib.write(
        [
            metallib.Entry(f.name, f.bitcode(), (2, 6), (3, 1), constants=f.constants())
            for f in (first, gemm)
        ]
    )
    assert ours[:16] == theirs[:16]
    # Apple's group goes on with a tag for reflection data, which is optional.
    assert ours[96 : ours.index(b"ENDT")] == theirs[96 : theirs.index(b"RFLT")]
    start, size = struct.unpack_from("<2Q", ours, 40)
    assert b"CNST" in ours[start : start + size]
    assert ours[start + 8 : start + size] in theirs


def test_the_checker_finds_nothing_in_apples_output(library, sample, typed_texts):
    texts = [*typed_texts.items(), *function_texts(library, sample)]
    assert [f.describe(name) for name, text in texts for f in check(text)] == []


def test_the_checker_finds_nothing_in_apples_air_2_8():
    library = metallib.Metallib(conftest.metallib(conftest.PLATFORMS["AIR 2.8"]))
    names = random.Random(0).sample(list(library), 40)
    names += ["gated_delta_fused_chunk_float_128_128_24_24_8", "input_coherent"]
    names.append(next(name for name in library if "_nax_" in name))
    texts = dict(function_texts(library, names))
    assert [f.describe(name) for name, text in texts.items() for f in check(text)] == []
    for newer in ("air.simdgroup_matrix_8x8_load", "air.atomic.fence", "__tensorops_impl"):
        assert any(newer in text for text in texts.values())


def declarations(modules):
    """The signature and the attributes of each intrinsic."""
    found = {}
    for module in modules:
        for name, function in module.functions.items():
            if name.startswith("@air."):
                parameters = ", ".join(type for type, _ in function.parameters)
                attributes = module.attribute_groups[function.attributes.split()[-1]]
                found[name[1:]] = f"{function.result} ({parameters})", attributes
    return found


def test_the_table_has_apples_signatures_and_attributes(typed_texts):
    theirs = declarations(map(Assembly, typed_texts.values()))
    assert len(theirs) == 224
    for name, (signature, attributes) in theirs.items():
        ours = intrinsics.find(name)
        assert (name, ours and ours.signature.text) == (name, signature)
        assert set(ours.attributes) <= attributes, name
        assert ("convergent" in ours.attributes) == ("convergent" in attributes), name


def resolved(module, reference):
    """A metadata node with the nodes that it refers to written in place."""
    return [
        resolved(module, item) if re.fullmatch(r"!\d+", item) else item
        for item in module.node(reference)
    ]


def pair(library, name, types, arguments, **options):
    """Apple's module of that name, and ours for an empty kernel with those parameters."""
    module = LLVMModule()
    builder = LLVMBuilder(module, module.function(name, FunctionType(VOID, tuple(types))))
    builder.ret()
    kernel.describe(module, builder.function, arguments, **options)
    libraries = (library, metallib.Metallib(kernel.package(module)))
    return [Assembly(llvm14("llvm-dis", each[name].bitcode()).decode()) for each in libraries]


def test_a_kernels_metadata_is_what_apples_compiler_writes(library):
    theirs, ours = pair(
        library,
        "block_softmax_float32",
        [Pointer(FLOAT, 1), Pointer(FLOAT, 1), Pointer(I32, 2), I32, I32, I32, I32],
        [
            BufferParameter("in", 0, F32),
            BufferParameter("out", 1, F32, writable=True),
            BufferParameter("axis_size", 2, INT, reference=True),
            BuiltinParameter("threadgroup_position_in_grid", "gid"),
            BuiltinParameter("thread_position_in_threadgroup", "_lid"),
            BuiltinParameter("thread_index_in_simdgroup", "simd_lane_id"),
            BuiltinParameter("simdgroup_index_in_threadgroup", "simd_group_id"),
        ],
    )
    for name in ("kernel", "version", "language_version", "compile_options"):
        assert resolved(ours, f"!air.{name}") == resolved(theirs, f"!air.{name}") != []
    # The first flag is the version of the SDK that built the library.
    assert resolved(ours, "!llvm.module.flags")[1:] == resolved(theirs, "!llvm.module.flags")[1:]
    targets = [re.findall("^target .*", module.text, re.MULTILINE) for module in (ours, theirs)]
    assert targets[0] == targets[1] != []


def test_a_struct_a_vector_builtin_and_a_thread_limit_are_described_as_apple_does(library):
    fields = [
        *(Field("ldc", 0, INT), Field("fdc", 4, INT)),
        Field("batch_stride_c", 8, MetalType("long", 8, 8)),
        *(Field("alpha", 16, F32), Field("beta", 20, F32)),
    ]
    modules = pair(
        library,
        GEMM,
        [Pointer(I64, 2), Vector(I32, 3)],
        [
            BufferParameter(
                "addmm_params", 5, MetalType("mlx::steel::GEMMAddMMParams", 24, 8, fields)
            ),
            BuiltinParameter("threadgroup_position_in_grid", "tid"),
        ],
        max_threads=128,
    )
    theirs, ours = (resolved(module, "!air.kernel")[0] for module in modules)
    # Left out: each parameter's number, and the function constant that makes Apple's optional.
    assert ours[2][0][1:] == theirs[2][5][3:]
    assert ours[2][1][1:] == theirs[2][10][1:]
    assert ours[3:] == theirs[3:] != []


@pytest.fixture(scope="module")
def emitted():
    """The modules of real Wootz kernels, as LLVM 14 prints them."""
    libraries = (metallib.Metallib(sample.inspect("metallib")) for sample in samples().values())
    functions = (function for library in libraries for function in library.values())
    return [Assembly(llvm14("llvm-dis", function.bitcode()).decode()) for function in functions]


@pytest.fixture(scope="module")
def pytorchs_texts(pytorch_metallib):
    """Of kernels that call what MLX's do not."""
    names = """
        index_add_int_int index_reduce_amax_int_int radix_count_uint_8bit
        cumsum_contig_decoupled_float div_trunc_dense_float_float abs_dense_char_char
        minimum_dense_char_char maximum_dense_char_char mb_sort_block_uint_tptg32
        count_nonzero_reduction_inner_chunk_char_long
    """
    library = metallib.Metallib(pytorch_metallib)
    return [llvm14("llvm-dis", library[name].bitcode()).decode() for name in names.split()]


def test_the_table_has_the_signatures_of_pytorchs_atomics(pytorchs_texts):
    theirs = declarations(map(Assembly, pytorchs_texts))
    assert sum(name.startswith("air.atomic.") for name in theirs) == 9
    for name, (signature, _) in theirs.items():
        ours = intrinsics.find(name, (2, 8))
        assert (name, ours and ours.signature.text) == (name, signature)


def test_matmul2d_is_called_as_apples_compiler_calls_it():
    def calls(text):
        """Apple's struct has a name, and its sizes come by way of one more function."""
        text = re.sub(r'%"struct.mpp[^"]*"', "{ i32, i32, i32, i8, i8, i8, i32 }", text)
        module, external = (
            Assembly(text),
            re.findall(r"^declare .*(@\S+)\(.* section (.*)", text, re.M),
        )
        declared = {
            (
                name,
                section,
                module.functions[name].result,
                *(p.type for p in module.functions[name].parameters),
            )
            for name, section in external
        }
        sizes = (
            f.attributes.split()[-1] for name, f in module.functions.items() if "MTL_SIZEAS" in name
        )
        return declared, set.union(*(set(module.attribute_groups[group]) for group in sizes))

    a, device = np.zeros((16, 32), np.float16), wz.device("emulator", system="m5", compiler="air")
    built = matmul.inspect(a, a, a, (16, 32, 16), groups=(1, 1), device=device, target="metallib")
    (ours,), newer = (
        metallib.Metallib(built).values(),
        conftest.metallib(conftest.PLATFORMS["AIR 2.8"]),
    )
    theirs = metallib.Metallib(newer)[
        "steel_gemm_fused_nax_nn_float16_float16_bm64_bn64_bk256_wm2_wn2"
    ]
    assert built[:14] == newer[:14]
    assert (ours.air_version, ours.language_version) == (
        theirs.air_version,
        theirs.language_version,
    )
    ours, theirs = (calls(llvm14("llvm-dis", f.bitcode()).decode()) for f in (ours, theirs))
    assert ours[0] == theirs[0] != set()
    assert ours[1] == theirs[1] - {"mustprogress"}


def test_real_kernels_declare_intrinsics_as_apple_does(emitted, typed_texts, pytorchs_texts):
    newer = metallib.Metallib(conftest.metallib(conftest.PLATFORMS["AIR 2.8"]))
    fenced = llvm14("llvm-dis", newer["input_coherent"].bitcode()).decode()
    theirs, ours = (
        declarations(map(Assembly, [*pytorchs_texts, fenced, *typed_texts.values()])),
        declarations(emitted),
    )
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 40
    for name in shared:
        assert (name, ours[name][0]) == (name, theirs[name][0])
        assert ours[name][1] <= theirs[name][1], name
    manual = (Path(__file__).parents[2] / "docs" / "air.md").read_text()
    listed = re.findall(r"`(air\.\S+?)`", manual.partition("## What no Apple output confirms")[2])
    unconfirmed = ours.keys() - shared
    assert [name for name in unconfirmed if not any(fnmatch(name, p) for p in listed)] == []


def argument_forms(modules):
    """The sequences of keys with which the modules describe parameters."""
    return {
        tuple(item for item in argument if str(item).startswith('!"air.'))
        for module in modules
        for argument in resolved(module, "!air.kernel")[0][2]
    }


def test_real_kernels_describe_their_parameters_as_apple_does(emitted, typed_texts):
    theirs = [Assembly(text) for text in typed_texts.values()]
    unconfirmed = argument_forms(emitted) - argument_forms(theirs)
    assert [form[0] for form in unconfirmed] == ['!"air.indirect_buffer"']
    for name in ("version", "language_version", "compile_options"):
        assert resolved(emitted[0], f"!air.{name}") == resolved(theirs[0], f"!air.{name}")
    assert all('"air-buffer-no-alias"' in module.text for module in (emitted[0], theirs[0]))
