"""The checker's rules, as examples. A line that breaks a rule says so: `; rule: cause`.

Each example is written with typed pointers, and is also checked as current LLVM prints it.
"""

import random
import re
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from harness.air import mutations

from wootz.air import FormatError
from wootz.air.checker import check, rules

EXAMPLES = {path.stem: path.read_text() for path in Path(__file__).parent.glob("rules/*.ll")}
EXAMPLES["many_phis"] = (
    "define void @f(i8* %p) {\nbr label %next\nnext:\n"
    + "".join(f"%p{n} = phi i8* [ %p, %0 ]\n" for n in range(63))
    + "%q = phi i8* [ %p, %0 ] ; many-pointer-phis: a block has more than 63 phis of pointers\n"
    + "%r = phi i8* [ %p, %0 ]\nret void\n}"
)
APPLE = '!llvm.ident = !{!99}\n!99 = !{!"Apple metal version 32023"}\n'


def expectations(text):
    return [
        (number, *expectation.split(": ", 1))
        for number, line in enumerate(text.splitlines(), 1)
        for expectation in line.split(" ; ")[1:]
    ]


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_findings_are_exactly_the_marked_lines(name):
    found = [(f.line, f.rule, f.cause) for f in check(EXAMPLES[name], strict=True)]
    assert found == expectations(EXAMPLES[name])


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_opaque_pointers_give_the_same_findings(name):
    module = llvm.parse_assembly(EXAMPLES[name], llvm.create_context())
    module.verify()
    found = [finding.rule for finding in check(str(module), strict=True)]
    assert sorted(found) == sorted(rule for _, rule, _ in expectations(EXAMPLES[name]))


def test_every_rule_has_an_example():
    shown = {rule for text in EXAMPLES.values() for _, rule, _ in expectations(text)}
    assert shown == {rule.name for rule in vars(rules).values() if isinstance(rule, rules.Rule)}


def test_a_typed_struct_of_pointers_is_warned_of_even_if_it_is_never_read():
    text = """
        %inner = type { i8 addrspace(1)* }
        define void @k({ i64, %inner } addrspace(1)* %0) { ret void }
        !air.kernel = !{!0}
        !0 = !{void ({ i64, %inner } addrspace(1)*)* @k, !{}, !{!1}}
        !1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write"}
    """
    assert [(f.line, f.severity, f.rule) for f in check(text)] == [(6, "warning", "plain-pointers")]


def test_what_apples_compiler_also_writes_is_reported_only_on_request():
    def severities(text, **options):
        return {finding.rule: finding.severity for finding in check(text, **options)}

    assert "optimiser-intrinsic" not in severities(EXAMPLES["llvm_intrinsics"])
    memory = EXAMPLES["memory"]
    assert severities(memory)["byte-offsets"] == "error"
    assert severities(memory)["struct-phi"] == "warning"
    assert {"byte-offsets", "struct-phi"}.isdisjoint(severities(memory + APPLE))
    assert severities(memory + APPLE, strict=True)["byte-offsets"] == "warning"
    assert severities(memory + APPLE)["llvm-atomic"] == "error"
    assert severities(EXAMPLES["air_intrinsics"] + APPLE)["unknown-function"] == "warning"


def test_a_signature_is_held_to_the_version_that_the_module_states():
    text = """
        declare i32 @air.atomic.global.load.i32(ptr addrspace(1), i32, i32, i32, i1)
        define void @f(ptr addrspace(1) %p) {
          %v = call i32 @air.atomic.global.load.i32(ptr addrspace(1) %p, i32 0, i32 2, i32 0, i1 1)
          ret void
        }
    """
    version = "!air.version = !{{!0}}\n!0 = !{{i32 2, i32 {}, i32 0}}"
    assert check(text) == check(text + version.format(9)) == []
    assert [finding.rule for finding in check(text + version.format(8))] == ["signature"]


def test_layout_comments_and_odd_names_do_not_matter():
    text = """
        @"double; i128" = addrspace(2) constant [13 x i8] c"unreachable }"
        define void @"a, (b"(i32 %double,
                             i32 %"ret") { "first block": switch i32 %double, label %trap [
            i32 0, label %"un reachable" ]  ; call void @llvm.trap()
          trap: %store = add i32 %ret, 1 ret void
            #dbg_value(double 1.0, !1, !DIExpression(), !2)
          "un reachable": unreachable }
    """
    assert [(f.line, f.function, f.rule) for f in check(text)] == [(8, "a, (b", "unreachable")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it defines nothing"),
        ("kernel void f() {}\n!0 = !{}", "line 1: `kernel` is unexpected"),
        ("define void @f() {\n ret void", "line 1: the function has no end"),
        ("define void @f()", "line 1: the function has no body"),
        ("declare void f()", "line 1: the function has no name"),
        ("declare void @f(i32", "the bracket that opens `(i32` is never closed"),
        ("declare void @f()\ndeclare void @f()", "line 2: `f` appears twice"),
        ("define void @f() {\n %x = frob i32 1\n}", "line 2: `frob` is not an instruction"),
        ("define void @f() {\n %x = add i32 1, 1\n}", "line 3: the last block has no end"),
        ("define void @f() {\na:\nb:\n ret void }", "line 3: the block before this one has no end"),
        ("define void @f() {\na: ret void\na: ret void }", "line 3: two blocks have this label"),
        ("define void @f() {\n br label %gone\n}", "line 2: there is no block `gone`"),
        ("define void @f() { ret void }\n\x1b[2J", "line 2: `\\x1b[2J` is unexpected"),
    ],
)
def test_what_is_not_llvm_text_is_refused_with_its_line(text, message):
    with pytest.raises(FormatError) as caught:
        check(text)
    assert str(caught.value) == f"not LLVM text: {message}"


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_mutated_text_is_checked_or_refused(name):
    source = re.sub(" ; .*", "", EXAMPLES[name]).encode()
    refused = 0
    for data in mutations(source, random.Random(name), 150):
        text = data.decode(errors="replace")
        try:
            assert all(0 < f.line <= text.count("\n") + 1 for f in check(text, strict=True))
        except FormatError:
            refused += 1
    assert 0 < refused < 150
