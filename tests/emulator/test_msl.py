"""What the emulator's MSL compiler accepts, what it refuses, and what it says of a kernel."""

import numpy as np
import pytest
from harness.emulator import kernel, library, run
from ml_dtypes import bfloat16

from wootz.emulator.executor import BuildError, compile_source

BUFFERS = "device float* x, device half* h, device bfloat* b, device uint* u, constant int& n"
LIMIT = "limit of the emulator, not of Metal"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("h[0] = *(half*)x;", "pointer type `half*` must have an explicit address space"),
        ("float a[2]; float* p = a;", "pointer type `float*` must have an explicit address space"),
        ("const float& r = x[0];", "reference type `float&` must have an explicit address"),
        ("auto p = static_cast<const float4 *>(0);", "`float4 *` must have an explicit address"),
        ("thread float* p = x; *p = 1;", "a device pointer or reference cannot become a thread"),
        ("threadgroup float s[2]; *(device float*)s = 1;", "threadgroup pointer or reference"),
        ("threadgroup float s[2]; thread float* p = s;", "threadgroup pointer or reference"),
        ("device float* p = (device float*)&n;", "a constant pointer or reference cannot become"),
        ("n = 1;", "const-qualified"),
        ("double d = x[0];", "`double` is not supported in Metal"),
        ("unsigned long long d = u[0];", "`long long` is not supported in Metal"),
        ("u[0] = 1LL;", "`long long` is not supported in Metal"),
        ("goto end; end:;", "`goto` is not supported in Metal"),
        ("b[0] = x[0];", "no float converts implicitly to it"),
        ("bfloat one = 1.0f;", "no float converts implicitly to it"),
        ("b[0] += x[0];", "no float converts implicitly to it"),
        ("h[0] = b[0];", "incompatible type"),
        ("u[0] = b[0];", "`bfloat` converts implicitly to `float` only"),
        ("x[0] = max(x[1], h[1]);", "ambiguous"),
        ("u[0] = min(u[1], n);", "ambiguous"),
        ("float4 v = int4(n);", "cannot initialize"),
        ("float4 v = float4(1, 2, 3);", "a vector needs one value, or one for each lane"),
        ("u[0] = as_type<uint>(h[0]);", "as_type needs two types of one size"),
        ("u[0] = simd_sum(n > 0);", "deleted function 'simd_sum'"),
        ("b[0] = simd_shuffle(b[1], 0);", "deleted function 'simd_shuffle'"),
        ("u[0] = simd_max(long(n));", "deleted function 'simd_max'"),
        ("u[0] = simd_ballot(true);", "simd_vote"),
        ("x[0] = erf(x[1]);", "undeclared identifier 'erf'"),
        ("atomic_fetch_add_explicit(u, 1, memory_order_relaxed);", "no matching function"),
        (
            "atomic_fetch_add_explicit((device atomic_ulong*)u, 1, memory_order_relaxed);",
            "no matching function",
        ),
        (
            "atomic_fetch_max_explicit((device atomic_float*)x, 1, memory_order_relaxed);",
            "no matching function",
        ),
        (
            "threadgroup atomic_float a; atomic_fetch_add_explicit(&a, 1, memory_order_relaxed);",
            "no matching function",
        ),
        (
            "atomic_store_explicit((device atomic_uint*)u, 1, memory_order_seq_cst);",
            "atomics take only memory_order_relaxed",
        ),
        ("static int count; u[0] = count++;", "must be `constant`"),
        ("float a[n]; x[0] = a[0];", "variable length array"),
    ],
)
def test_what_metal_refuses_is_refused(body, complaint):
    with pytest.raises(BuildError) as refusal:
        kernel(BUFFERS, f'#line 7 "mine.py"\n{body}')
    assert complaint in str(refusal.value)
    assert LIMIT not in str(refusal.value)
    assert "mine.py:7" in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("kernel int k() { return 1; }", "must return void"),
        ("kernel void k(int n) {}", "`n` must be a device, constant or threadgroup pointer"),
        ("kernel void k(thread int* p) {}", "`p` must be a device, constant or threadgroup"),
        ("kernel void k(float i [[thread_position_in_grid]]) {}", "or a uint or ushort"),
        ("kernel void k(uint3 l [[thread_index_in_simdgroup]]) {}", "or a uint or ushort"),
        ("kernel void k(device int* p [[buffer(31)]]) {}", "index 31 is used twice or is not in"),
        ("kernel void k(device int* p [[buffer(1)]], device int* q [[buffer(1)]]) {}", "twice"),
        (
            "kernel void k(uint a [[threads_per_grid]], uint2 b [[thread_position_in_grid]]) {}",
            "positions must be all scalars, or all of one length",
        ),
        ("int total; kernel void k(device int* p) { *p = total; }", "must be `constant`"),
        (
            "int f() { threadgroup int s; return s; } kernel void k(device int* p) { *p = f(); }",
            "must be declared in a kernel",
        ),
        ("int f(); kernel void k(device int* p) { *p = f(); }", "called but never defined"),
        ("int f(int n) { if (n) return 1; }", "does not return a value"),
        ("struct S { int n; }; void f(S* s) {}", "`S*` must have an explicit address space"),
    ],
)
def test_a_program_that_metal_refuses_is_refused(source, complaint):
    with pytest.raises(BuildError) as refusal:
        library(source)
    assert complaint in str(refusal.value)


def test_a_refusal_shows_its_line():
    with pytest.raises(BuildError) as refusal:
        library("kernel void k(device float* x [[buffer(0)]]) { *(half*)x = 1; }")
    assert str(refusal.value) == (
        "program_source:1: error: pointer type `half*` must have an explicit address space "
        "qualifier\n    kernel void k(device float* x [[buffer(0)]]) { *(half*)x = 1; }"
    )


@pytest.mark.parametrize(
    ("body", "since"),
    [
        ("bfloat b;", (3, 1)),
        ("atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);", (3, 2)),
    ],
)
def test_a_feature_needs_its_language_version(body, since):
    assert kernel("device int* p", body, version=since).max_threads == 1024
    with pytest.raises(BuildError):
        kernel("device int* p", body, version=(since[0], since[1] - 1))


@pytest.mark.parametrize(
    "source",
    [
        "kernel void k(texture2d<float> t [[texture(0)]]) {}",
        "kernel void k(device atomic_bool* m) {}",
        "#include <metal_raytracing>\nkernel void k() {}",
        "vertex float4 k() { return 0; }",
        "int f(int n) { return n ? f(n - 1) : 0; } kernel void k(device int* p) { *p = f(*p); }",
        "kernel void k(device float4* p, device int4* q) { *p = (float4)*q; }",
        'kernel void k() { asm volatile("syscall"); }',
        'int run(int) asm("system"); kernel void k(device int* p) { *p = run(*p); }',
    ],
)
def test_outside_the_subset_the_limit_is_said_to_be_the_emulators(source):
    with pytest.raises(BuildError, match=LIMIT):
        library(source).kernel("k")


def test_comments_strings_and_dead_code_are_not_judged():
    source = """// double float* goto
    /* long long
       half* */
    #if 0
    double d;
    #endif
    kernel void k(device float* x) {
    #line 3 "double \\"float*\\" // [[x]] 1.0.py"
        x[0] = 2 * 1.5;
    }"""
    x = np.zeros(1, np.float32)
    run(library(source).kernel("k"), x)
    assert x[0] == 3


def test_a_kernel_describes_its_arguments():
    compiled = library("""
        struct Pair { char tag; float3 at; };
        [[kernel, max_total_threads_per_threadgroup(2 * 32)]]
        void k(const device half* a [[buffer(1)]], device Pair* b, constant long& c,
               device packed_float3* idle [[buffer(7)]], threadgroup int* s [[threadgroup(2)]]) {
            threadgroup short odd[3];
            threadgroup float even[5];
            b->tag = a[c] + s[0] + odd[c] + even[c] + sizeof(*idle);
        }""").kernel("k")
    assert compiled.buffers == [
        (1, "a", "device", 2, 2, False, True, 16, []),
        (0, "b", "device", 16, 32, True, True, 0, [45, 5]),
        (2, "c", "constant", 8, 8, False, True, 81, []),
        (7, "idle", "device", 4, 12, True, False, 0, [3, 3, 3]),
    ]
    assert (compiled.max_threads, compiled.group_slots, compiled.group_memory) == (64, [2], 28)


def test_templates_and_macros_make_named_kernels():
    compiled = library("""
        template <class T> [[kernel]] void twice(device T* x, uint i [[thread_position_in_grid]]) {
            x[i] *= 2;
        }
        #define MAKE(T) template [[host_name("twice_" #T)]] kernel void twice(device T*, uint);
        MAKE(int) MAKE(half)
        kernel void größe() {}""")
    assert sorted(compiled.names) == ["größe", "twice_half", "twice_int"]
    x = np.arange(4, dtype=np.float16)
    run(compiled.kernel("twice_half"), x, threads=4)
    run(compiled.kernel("größe"))
    assert x.tolist() == [0, 2, 4, 6]
    with pytest.raises(KeyError):
        compiled.kernel("twice")


def test_function_constants_take_the_values_that_they_are_given():
    compiled = library("""
        constant bool negate [[function_constant(0)]];
        constant float2 scale [[function_constant(5)]];
        constant float sum = scale.x + scale.y;
        kernel void k(device float* x) { *x = negate ? -sum : sum; }
        kernel void plain(device float* x) { *x = 1; }""")
    assert compiled.constants("plain") == []
    assert compiled.kernel("plain").buffers[0].used
    assert sorted(compiled.constants("k")) == [(0, "negate", 53), (5, "scale", 4)]
    x, scale = np.zeros(1, np.float32), np.float32([1.5, 2]).tobytes()
    for negate, expected in ((b"\0", 3.5), (b"\1", -3.5)):
        run(compiled.kernel("k", {0: negate, 5: scale}), x)
        assert x[0] == expected
    with pytest.raises(BuildError, match=r"`negate` \(0\) is not set"):
        compiled.kernel("k", {5: scale})
    with pytest.raises(BuildError, match="of 8 bytes is given 1"):
        compiled.kernel("k", {0: b"\0", 5: b"\0"})


def test_a_kernel_in_the_style_of_a_code_generator():
    source = """#include <metal_stdlib>
    struct Arguments { long a; int b; int pad1; float c; int pad2; device float* extra; };
    constant float table[3] = {1.5f, 2.5f, 0x1.cp+1f};
    [[kernel, max_total_threads_per_threadgroup(64)]] void name(
        constant Arguments& arguments [[buffer(0)]], device float* x_ [[buffer(1)]],
        const device bfloat* y_ [[buffer(2)]], uint3 group [[threadgroup_position_in_grid]],
        uint3 position [[thread_position_in_threadgroup]], uint lane [[thread_index_in_simdgroup]])
    {
        threadgroup uint4 arena[12];
        threadgroup half* const s_ = (threadgroup half*)((threadgroup uchar*)arena + 64);
        const int t_ = int(position.x);
        float a_[8];
        thread float* p_ = a_;
        p_[t_ & 7] = table[t_ % 3] * arguments.c;
        s_[t_] = half(float(as_type<bfloat>(as_type<ushort>(y_[t_]))));
        metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
        const long wide_ = as_type<long>(metal::simd_shuffle(as_type<uint2>(arguments.a + t_), 3));
        const ulong votes_ = ulong(metal::simd_vote::vote_t(metal::simd_ballot(lane < 5u)));
        x_[group.x * 64u + t_] = a_[t_ & 7] + float(s_[63 - t_]) + float(wide_ >> 40)
            + float(metal::popcount(uint(votes_))) + arguments.extra[arguments.b];
    }"""
    compiled = compile_source(source, language_version=(3, 1), fast_math=False).kernel("name")
    x, y, extra = np.zeros(128, np.float32), np.arange(64).astype(bfloat16), np.float32([0, 100])
    arguments = np.array((7 << 40, 1, 0, 2, 0, extra.ctypes.data), "i8,i4,i4,f4,i4,u8")
    run(compiled, arguments, x, y, threads=128, group=64, resident=[extra])
    t = np.arange(128) % 64
    np.testing.assert_array_equal(x, 2 * (1.5 + t % 3) + (63 - t) + 7 + 5 + 100)


def test_vectors_structs_and_helpers():
    before = """
        struct Body { packed_float3 at; float mass; float weight() const { return 2 * mass; } };
        constant float2 shift = float2(10, 20);
        template <class T> T square(T v) { return v * v; }
        void scale(thread float3& v, constant float& by) { v *= by; }"""
    body = """
        Body copy = bodies[i];
        float3 at = bodies[i].at;
        scale(at, by);
        bodies[i].at = cross(at, float3(0, 0, 1));
        array<int, 2> whole = {int(copy.weight()), 1};
        float4 joined = float4(square(at.zx) + shift, float2(int2(whole[0], whole[1])));
        out[i] = select(joined, -joined, joined > 100) + float4(joined < 2) + dot(at, at.yzx);"""
    compiled = kernel(
        "device Body* bodies, device float4* out, constant float& by", body, before=before
    )
    bodies, out = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]]), np.zeros((2, 4), np.float32)
    at = 2 * bodies[:, :3]
    joined = np.c_[at[:, [2, 0]] ** 2 + [10, 20], 2 * bodies[:, 3], [1, 1]]
    dots = (at * at[:, [1, 2, 0]]).sum(1, keepdims=True)
    run(compiled, bodies, out, np.float32(2), threads=2)
    np.testing.assert_array_equal(
        out, np.where(joined > 100, -joined, joined) + (joined < 2) + dots
    )
    np.testing.assert_array_equal(bodies, np.c_[np.cross(at, [0, 0, 1]), [4, 8]])


def test_matrices_are_columns_in_every_address_space():
    source = """#include <metal_stdlib>
    using namespace metal;
    struct Scene { float4x4 view; };
    kernel void k(constant Scene& scene, device float4x4* m, device float4* x) {
        threadgroup float4x4 kept;
        kept = scene.view;
        float2x4 pair = float2x4(x[0], m[0][1]);
        x[1] = scene.view * x[0] + x[0] * m[0];
        x[2] = float4(transpose(pair) * x[0], determinant(kept), scene.view[1][2]);
        m[1] = kept * m[0] - 2 * float4x4(half4x4(3.0h));
        m[1][3].x = 9;
    }"""
    rng = np.random.default_rng(0)
    view, m, x = (rng.integers(-4, 5, s).astype(np.float32) for s in [(4, 4), (2, 4, 4), (3, 4)])
    run(library(source).kernel("k"), view, m, x)
    assert x[1].tolist() == (view.T @ x[0] + x[0] @ m[0].T).tolist()
    assert x[2].tolist() == [x[0] @ x[0], m[0, 1] @ x[0], round(np.linalg.det(view)), view[1, 2]]
    expected = (view.T @ m[0].T - 6 * np.eye(4)).T
    expected[3, 0] = 9
    assert m[1].tolist() == expected.tolist()


def test_vectors_are_built_and_tested_in_each_of_their_spellings():
    source = """#include <metal_stdlib>
    using namespace metal;
    float2 twice(float2);
    float2 twice(float2 v) { return 2 * v; }
    kernel void k(device float4* x[[buffer(0)]], uint i[[thread_position_in_grid]]) {
        float4 given = x[i];
        float2 pair(given.x * 3, given.y);
        bool4 is_big = given > 1.5;
        x[1] = float4(twice(pair), static_cast<float2>(vec<int, 2>(pair.y, 7)));
        x[2] = select(float4(-1), given, is_big && bool4(true, false, true, true));
        x[3] = float4(any(isnan(given)), all(is_big), float2(!bool2(is_big.z, 0)));
    }"""
    x = np.zeros((4, 4), np.float32)
    x[0] = 1, 2.5, 3, np.nan
    run(library(source).kernel("k"), x)
    assert x[1:].tolist() == [[6, 5, 2, 7], [-1, -1, 3, -1], [1, 0, 0, 1]]
