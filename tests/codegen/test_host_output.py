"""The CPU's code for machines other than this one."""

import ctypes
import re

import numpy as np
import pytest
from harness.launches import run_python
from harness.metal_kernels import samples

import wootz as wz
from wootz.native import llvm
from wootz.runtime.cpu import host

ON_X86 = llvm.host().triple.startswith("x86")
# What every C library has. The compiler's own routines, such as `__extendhfsf2`, may be absent.
PROVIDED = re.compile(
    r"_?(fma|floor|ceil|trunc|rint|memset|memcpy|aligned_alloc|free|wootz_poll)f?"
)


@wz.kernel
def escape(c, steps):
    i = wz.index()
    x, n = c[i], 0
    while n < 50 and abs(x) < 4:
        x, n = x * x + wz.tanh(c[i]), n + 1
    steps[i] = n


def escape_code():
    return escape.inspect(np.zeros(99, "f4"), np.zeros(99, "i4"), grid=99, target="asm")


def called(assembly):
    return set(re.findall(r"^\s+(?:callq?|bl)\s+\*?([\w.]+)", assembly, re.MULTILINE))


@pytest.mark.parametrize("name", samples())
@pytest.mark.parametrize("cpu", ["apple-m1", *["x86-64"] * ON_X86])
def test_code_calls_nothing_that_a_machine_may_lack(cpu, name, inspect_for):
    inspect_for(cpu)
    assembly = samples()[name].inspect("asm")
    assert re.search(rf"^_?{name}_:", assembly, re.MULTILINE)
    assert [callee for callee in called(assembly) if not PROVIDED.fullmatch(callee)] == []


def test_a_divergent_loop_with_maths_runs_on_neon_lanes(inspect_for):
    inspect_for("apple-m1")
    assembly = escape_code()
    assert re.search(r"fmla(\.4s|\s+v\d+\.4s)", assembly)
    assert called(assembly) == {"_wootz_poll"}


if ON_X86:

    @pytest.mark.parametrize(
        ("cpu", "instruction", "absent"),
        [
            ("x86-64", r"mulps\s+%xmm", "ymm"),
            ("haswell", r"vfmadd\d+ps\s+%ymm", "zmm"),
            ("skylake-avx512", r"vfmadd\d+ps\s+%zmm", "vfmadd213ss"),
        ],
    )
    def test_a_divergent_loop_uses_the_widest_registers(cpu, instruction, absent, inspect_for):
        inspect_for(cpu)
        assembly = escape_code()
        assert re.search(instruction, assembly)
        assert absent not in assembly
        assert "gather" not in assembly


def test_an_unknown_cpu_is_refused_before_llvm_can_abort(inspect_for):
    inspect_for("pentium-9000")
    with pytest.raises(wz.DeviceError, match="LLVM knows no CPU called 'pentium-9000'"):
        escape_code()


@wz.kernel
def move_some(x, places, out):
    i = wz.index()
    if x[i] > 0:
        out[places[i]] = x[places[i]]


@pytest.mark.parametrize("dtype", ["i1", "f4"])
@pytest.mark.parametrize("cpu", ["apple-m1", *["x86-64", "znver3", "skylake-avx512"] * ON_X86])
def test_a_masked_access_has_no_branch_for_each_lane(cpu, dtype, inspect_for):
    inspect_for(cpu)
    arrays = np.zeros(99, dtype), np.zeros(99, "i4"), np.zeros(99, dtype)
    assembly = move_some.inspect(*arrays, grid=99, target="asm")
    assert 0 < len(re.findall(r"^\s+(j[a-z]+|b\.\w+|[ct]bn?z)\s", assembly, re.MULTILINE)) < 40


if ON_X86:

    def test_a_divergent_loop_keeps_its_masks_wide(inspect_for):
        inspect_for("haswell")
        assert "vtestps" in escape_code() and "vpacksswb" not in escape_code()

    @pytest.mark.parametrize(("cpu", "is_masked"), [("haswell", False), ("skylake-avx512", True)])
    def test_one_pass_fetches_ahead_only_under_masks(cpu, is_masked, inspect_for):
        inspect_for(cpu)
        assert ("prefetcht0" in escape_code()) is is_masked

    def test_a_batch_fetches_ahead_only_under_masks():
        @wz.jit
        def double(x):
            for i in wz.batch(len(x)):
                x[i] *= 2

        assembly = double.inspect(np.zeros(99, "f4"), target="asm")
        assert ("prefetcht0" in assembly) is ("{%k" in assembly)

    def test_code_for_another_architecture_is_shown_and_not_run():
        script = """
            import numpy as np, wootz as wz
            k = wz.from_source("@wz.kernel\\ndef k(x):\\n    x[wz.index()] += 1")
            print("fadd" in k.inspect(x := np.zeros(99), grid=99, target="asm"))
            try:
                k(x, grid=99)
            except wz.DeviceError as error:
                print(error)
            """
        assert run_python(script, WOOTZ_CPU="apple-m1").splitlines() == [
            "True",
            "WOOTZ_CPU names apple-m1, whose code this machine cannot run",
        ]


_COUNTDOWN = """
define i64 @countdown(ptr %x, i64 %n) {
start:
  br label %loop
loop:
  %i = phi i64 [0, %start], [%next, %loop]
  %total = phi i64 [0, %start], [%less, %loop]
  %place = getelementptr i64, ptr %x, i64 %i
  %term = load i64, ptr %place
  %less = sub i64 %total, %term
  %next = add i64 %i, 1
  %again = icmp slt i64 %next, %n
  br i1 %again, label %loop, label %end
end:
  ret i64 %less
}
"""


def test_a_loop_of_subtractions_is_right_once_unrolled_for_apples_cpu():
    unrolled = str(llvm.optimise(_COUNTDOWN, host.machine("apple-m1")))
    assert unrolled.count("load i64") > 2
    portable = re.sub(r"(?m)^target .*", "", unrolled)
    code = llvm.object_code(llvm.optimise(portable, llvm.host(), ()), llvm.host())
    library, x = llvm.LoadedObject(code, ["countdown"]), np.arange(30) ** 2
    countdown = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(library["countdown"])
    assert countdown(x.ctypes.data, len(x)) == -x.sum()
