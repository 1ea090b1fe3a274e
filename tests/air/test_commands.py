"""`wootz check` and `wootz dump`, with their output compared whole."""

import argparse
from pathlib import Path

import pytest
from harness.air import row_sums

from wootz.air import kernel, metallib
from wootz.air.bitcode import module_bitcode
from wootz.errors import Span
from wootz.native.builder import LLVMBuilder
from wootz.native.module import LLVMModule
from wootz.native.text import module_text
from wootz.native.types import FLOAT, FunctionType, Vector
from wootz.tools import check, dump


@pytest.fixture
def wootz(tmp_path, monkeypatch, capsys):
    """Runs a command on a file with the given contents, and gives its status and its output."""
    monkeypatch.chdir(tmp_path)

    def run(command, contents, name, *options):
        if contents is not None:
            Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        status = command.run(parser.parse_args([name, *options]))
        output, errors = capsys.readouterr()
        assert not (errors if status < 2 else output)
        return status, output + errors

    return run


def reduction():
    module = LLVMModule()
    b = LLVMBuilder(module, module.function("largest", FunctionType(FLOAT, (Vector(FLOAT, 4),))))
    b.span = Span("model.py", 12)
    b.ret(b.call_named("llvm.vector.reduce.fmax.v4f32", FLOAT, *b.function.parameters))
    return module


def library(**modules):
    entries = [metallib.Entry(name, bitcode, (2, 6), (3, 1)) for name, bitcode in modules.items()]
    return metallib.write(entries)


SOUND, UNSOUND = module_bitcode(row_sums()), module_bitcode(reduction())
REDUCTION = """\
{}:3: error: in `largest`: `llvm.vector.reduce.fmax.v4f32` is called [vector-reduction]
    %2 = call float @llvm.vector.reduce.fmax.v4f32(<4 x float> %0), !dbg !7
note: compiled from model.py:12
note: Apple's compiler crashes when the pipeline is created
help: extract the lanes and combine them one by one, after the last optimisation

{}: 1 error, 0 warnings
"""


@pytest.mark.parametrize(
    ("name", "contents"),
    [("k.ll", module_text(row_sums())), ("k.air", SOUND), ("k.metallib", library(row_sums=SOUND))],
    ids=["text", "bitcode", "metallib"],
)
def test_check_passes_a_sound_file_of_each_kind(wootz, name, contents):
    assert wootz(check, contents, name) == (0, f"{name}: 0 errors, 0 warnings\n")


def test_check_gives_the_place_the_effect_and_the_mend(wootz):
    assert wootz(check, UNSOUND, "k.bc") == (1, REDUCTION.format("k.bc", "k.bc"))


def test_check_names_the_function_of_a_library_and_can_choose_one(wootz):
    both = library(row_sums=SOUND, largest=UNSOUND)
    assert wootz(check, both, "lib") == (1, REDUCTION.format("lib(largest)", "lib"))
    assert wootz(check, both, "lib", "row_sums") == (0, "lib: 0 errors, 0 warnings\n")


def test_a_warning_is_a_finding_too(wootz):
    text = "define void @f() {\n  call void @llvm.assume(i1 true)\n  ret void\n}\n"
    assert wootz(check, text, "f.ll") == (0, "f.ll: 0 errors, 0 warnings\n")
    assert wootz(check, text, "f.ll", "--strict") == (
        1,
        """\
f.ll:2: warning: in `f`: `llvm.assume` is called [optimiser-intrinsic]
    call void @llvm.assume(i1 true)
note: GPUCompiler.jl keeps it from Apple's compiler, though Apple's own output has some of these
help: drop a hint; call `air.min` or `air.max` for an integer minimum or maximum

f.ll: 0 errors, 1 warning
""",
    )


@pytest.mark.parametrize(
    ("command", "contents", "options", "reason"),
    [
        (check, None, [], "No such file or directory"),
        (check, b"\x7fELF\0", [], "not a metallib, LLVM bitcode or LLVM text"),
        (check, "print('hello')", [], "not LLVM text: it defines nothing"),
        (check, SOUND[:64], [], "corrupt bitcode: Invalid bitcode wrapper header"),
        (check, SOUND, ["row_sums"], "only a metallib has functions to choose from"),
        (
            check,
            library(good=SOUND, bad=SOUND[:64]),
            [],
            "`bad`: corrupt bitcode: Invalid bitcode wrapper header",
        ),
        (dump, None, [], "No such file or directory"),
        (dump, SOUND, [], "not a metallib: it does not start with MTLB"),
        (dump, library(k=SOUND), ["other"], "the library has no function `other`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_that_cannot_be_read_exits_with_2(wootz, command, contents, options, reason):
    name = command.__name__.rpartition(".")[2]
    assert wootz(command, contents, "in", *options) == (2, f"wootz {name}: in: {reason}\n")


def test_dump_lists_functions_arguments_and_versions(wootz):
    constants = [metallib.FunctionConstant(7, "unrolled", 53)]
    contents = metallib.write(
        [metallib.Entry("row_sums", SOUND, (2, 6), (3, 1), "kernel", constants)]
    )
    assert wootz(dump, contents, "k.metallib") == (
        0,
        """\
metallib 1.2.7 for OS 14.0.0, 1 function
kernel row_sums (AIR 2.6, Metal 3.1)
    buffer(0) device const float x
    buffer(1) device float out
    buffer(2) constant float scale
    thread_position_in_grid uint i
    function_constant(7) unrolled
""",
    )


def test_dump_reads_the_modules_of_a_large_library_only_when_asked(wootz):
    contents = library(**{f"k{n}\x1b": SOUND for n in range(65)})
    assert wootz(dump, contents, "big")[1].splitlines()[-2:] == [
        "kernel k64\\x1b (AIR 2.6, Metal 3.1)",
        "Pass --arguments to list the arguments too.",
    ]
    assert wootz(dump, contents, "big", "--arguments")[1].count("float scale") == 65


def test_dump_disassembles_one_function(wootz):
    status, text = wootz(dump, kernel.package(row_sums()), "k.metallib", "row_sums")
    assert status == 0
    assert "%9 = call float @air.simd_sum.f32(float %8)" in text


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark_do_not_change_the_findings(wootz, line_end):
    text = "; A comment ends with its line.\n" + module_text(reduction())
    status, findings = wootz(check, text, "k.ll")
    assert status == 1
    assert wootz(check, "\ufeff" + text.replace("\n", line_end), "k.ll") == (status, findings)
