"""Kernels that come as AIR, sound or not."""

import random

import llvmlite.binding as llvm
import numpy as np
import pytest
from harness.air import mutations, row_sums
from harness.emulator import PRELUDE, run

from wootz.air import metallib
from wootz.air.bitcode import module_bitcode
from wootz.air.kernel import package
from wootz.emulator import msl
from wootz.emulator.executor import BuildError, ExecutionError, machine, open_metallib
from wootz.emulator.executor.kernel import build
from wootz.errors import RaceError

FRAME = """
define void @k(ptr addrspace(1) %out, i32 %i) {{
entry:
  %mine = getelementptr i32, ptr addrspace(1) %out, i32 %i
  {body}
  store i32 %r, ptr addrspace(1) %mine, align 4
  ret void
}}
{rest}
!air.kernel = !{{!0}}
!0 = !{{ptr @k, !{{}}, !{{!1, !2}}}}
!1 = !{{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write",
        !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_name", !"out"}}
!2 = !{{i32 1, !"air.{role}"}}
"""


def opened(bitcode, kind="kernel", name="k"):
    return open_metallib(metallib.write([metallib.Entry(name, bitcode, (2, 6), (3, 1), kind)]))


def assembled(body, rest="", role="thread_position_in_grid"):
    text = FRAME.format(body=body, rest=rest, role=role)
    return opened(llvm.parse_assembly(text, llvm.create_context()).as_bitcode()).kernel("k")


def results(body, rest=""):
    out = np.zeros(32, np.int32)
    run(assembled(body, rest), out, threads=32)
    return out


def test_a_packaged_module_runs_and_its_faults_have_lines():
    compiled = open_metallib(package(row_sums())).kernel("row_sums")
    x, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    run(compiled, x, out, np.float32(2), threads=64)
    np.testing.assert_array_equal(out, 2 * x.reshape(2, 32).sum(1).repeat(32))
    with pytest.raises(ExecutionError, match=r"^sums.py:8: thread 40 of group 0 writes out\[40\]"):
        run(compiled, x, np.zeros(40, np.float32), np.float32(2), threads=64)


def test_lanes_meet_after_a_loop_whose_exit_an_optimiser_put_first():
    body = """br label %head
    after:
      %all = call i32 @air.simd_sum.s.i32(i32 1)
      %r = mul i32 %all, %next
      br label %end
    head:
      %k = phi i32 [0, %entry], [%k1, %head]
      %total = phi i32 [0, %entry], [%next, %head]
      %some = call i32 @air.simd_sum.s.i32(i32 1)
      %next = add i32 %total, %some
      %k1 = add i32 %k, 1
      %again = icmp ult i32 %k, %i
      br i1 %again, label %head, label %after
    end:"""
    expected = 32 * np.arange(32, 0, -1).cumsum()
    np.testing.assert_array_equal(results(body, "declare i32 @air.simd_sum.s.i32(i32)"), expected)


def test_a_compare_exchange_gives_the_old_value_and_updates_the_expected_one():
    name = "@air.atomic.global.cmpxchg.weak.i32"
    body = f"""%hope = alloca i32
      store i32 %i, ptr %hope
      %old = call i32 {name}(ptr addrspace(1) %mine, ptr %hope, i32 7, i32 0, i32 0, i32 2, i1 true)
      %seen = load i32, ptr %hope
      %now = load i32, ptr addrspace(1) %mine
      %both = add i32 %old, %seen
      %r = add i32 %both, %now"""
    rest = f"declare i32 {name}(ptr addrspace(1), ptr, i32, i32, i32, i32, i1)"
    assert results(body, rest).tolist() == [7] + [0] * 31


def test_names_and_strings_are_never_taken_for_code():
    rest = r"""
    @"a, ptr @b(double" = internal addrspace(2) constant [12 x i8] c"} @x, !y \22%z"
    define internal i8 @"emulator_load #0"(i32 %double) noinline {
    "label %entry":
      %"addrspace(3)" = getelementptr i8, ptr addrspace(2) @"a, ptr @b(double", i32 %double
      %".value" = load i8, ptr addrspace(2) %"addrspace(3)"
      ret i8 %".value"
    }"""
    body = """%.t1.k = urem i32 %i, 12
      %.value = call i8 @"emulator_load #0"(i32 %.t1.k)
      %r = zext i8 %.value to i32"""
    assert bytes(results(body, rest)[:12].tolist()) == b'} @x, !y "%z'


@pytest.mark.parametrize(
    ("body", "rest", "complaint"),
    [
        (
            "%r = call i32 @air.levitate.i32(i32 %i)",
            "declare i32 @air.levitate.i32(i32)",
            "does not support the function `i32 air.levitate.i32(i32)`",
        ),
        (
            "%r = call i32 @air.min.s.i32()",
            "declare i32 @air.min.s.i32()",
            "does not support the function `i32 air.min.s.i32()`",
        ),
        ("%r = call i32 @getpid()", "declare i32 @getpid()", "the function `i32 getpid()`"),
        ("%r = call i32 @llvm.vector.reduce.add.v2i32(<2 x i32> <i32 1, i32 2>)", "", "Apple's"),
        ("%r = atomicrmw add ptr addrspace(1) %out, i32 1 monotonic", "", "air.atomic"),
        ("%d = sitofp i32 %i to double\n%r = fptosi double %d to i32", "", "no type `double`"),
        ('%r = call i32 asm "ud2", "=r"()', "", "inline assembly"),
        ("%f = inttoptr i32 %i to ptr\n%r = call i32 %f()", "", "a call through a pointer"),
        ("%r = load i32, ptr @environ", "@environ = external global i32", "never defined"),
        ("%a = alloca i32, i32 %i\n%r = load volatile i32, ptr %a", "", "only at run time"),
        (
            "%r = load volatile i32, ptr addrspace(2) @big",
            "@big = addrspace(2) constant [99999999999 x i32] zeroinitializer",
            "over 64 MiB",
        ),
    ],
)
def test_what_cannot_run_is_a_clear_error(body, rest, complaint):
    with pytest.raises(BuildError) as refusal:
        assembled(body, rest)
    assert complaint in str(refusal.value)


def test_only_compute_functions_with_known_parameters_are_built():
    with pytest.raises(BuildError, match=r"the \[\[texture\]\] parameter"):
        assembled("%r = add i32 %i, 1", role="texture")
    with pytest.raises(BuildError, match="vertex functions"):
        opened(module_bitcode(row_sums("k")), "vertex").kernel("k")
    with pytest.raises(BuildError, match="no kernel of that name"):
        opened(module_bitcode(row_sums())).kernel("k")


def test_a_damaged_file_is_refused():
    data = package(row_sums())
    with pytest.raises(BuildError, match="truncated"):
        open_metallib(data[:-1])
    with pytest.raises(BuildError, match="does not match its hash"):
        open_metallib(data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]).kernel("row_sums")


def test_damaged_bitcode_with_a_true_hash_runs_or_is_refused():
    bitcode, outcomes = module_bitcode(row_sums("k")), set()
    for damaged in mutations(bitcode, random.Random(0), 40):
        try:
            compiled = opened(damaged).kernel("k")
            run(compiled, *np.zeros((3, 32), np.float32), threads=32)
            outcomes.add("ran")
        except (BuildError, ExecutionError, RaceError) as error:
            outcomes.add(type(error).__name__)
    assert "BuildError" in outcomes


@pytest.mark.parametrize("triple", ["arm64-apple-macosx14.0.0", "aarch64-unknown-linux-gnu"])
def test_the_runtime_and_a_kernel_compile_for_arm64(triple):
    source = """kernel void k(device bfloat* b, device half4* h) {
        *b = bfloat(simd_sum(exp(*h).x)) * *b;
    }"""
    built = build(msl.to_air(PRELUDE + source, (3, 1), False), "k", {}, triple)
    machines = {b"\x7fELF": (18, b"\xb7\0"), b"\xcf\xfa\xed\xfe": (4, b"\x0c\0\0\1")}
    for code in (built.partition(b"\0")[2], machine.compile_runtime(triple)):
        offset, number = machines[code[:4]]
        assert code[offset:].startswith(number)
