"""Modules and calls: their text, their rules, and the passes that make and remove them."""

import pytest
from harness.passes import assert_rewrites, function

from wootz.errors import InternalError
from wootz.ir.module import Module
from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.inlining import inline_calls, outline_routines
from wootz.passes.vector_variants import offer_vector_variants

MODULE = """\
function 'f' (%a: float32) {
  %b: float32 = call %a [callee=@'square', outlined=True]
  %c: float32 = call %b [callee=@'square']
  %d: float32 = add %c, %a
  yield %d
}

function 'square' (%x: float32) {
  %y: float32 = mul %x, %x
  yield %y
}
"""


def test_a_module_parses_back():
    parsed = parse_function(MODULE)
    verify(parsed)
    assert function_text(parsed) == MODULE
    assert [member.name for member in Module(parsed).functions] == ["f", "square"]


def test_functions_of_one_name_get_symbols_of_their_own():
    parsed = parse_function(MODULE)
    parsed.name = "square"
    assert list(Module(parse_function(function_text(parsed))).symbols.values()) == [
        "square",
        "square.1",
    ]


def test_a_callee_must_be_defined_once():
    with pytest.raises(ValueError, match="line 2"):
        parse_function(MODULE.replace("function 'square'", "function 'cube'"))
    with pytest.raises(ValueError, match="line 12"):
        parse_function(MODULE + MODULE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("call %a", "call %a, %a", "`call` cannot take"),
        ("  yield %y", "  barrier\n  yield %y", "must be pure"),
        ("mul %x, %x", "call %x [callee=@'f']", "is recursive"),
        ("mul %x, %x", "xor %x, %x", "`xor` cannot take"),
    ],
)
def test_the_verifier_reads_the_whole_module(old, new, cause):
    with pytest.raises(InternalError, match=cause):
        verify(parse_function(MODULE.replace(old, new)))


def test_calls_are_inlined_unless_outlined_and_no_product_is_fused_across_one():
    found = inline_calls(fuse_multiply_add(parse_function(MODULE)))
    assert function_text(found) == MODULE.replace(
        "%c: float32 = call %b [callee=@'square']", "%y: float32 = mul %b, %b"
    ).replace("add %c", "add %y")


@pytest.mark.parametrize(
    ("uses", "size", "budget", "is_outlined"),
    [(3, 50, 99, True), (3, 50, 100, False), (2, 500, 0, False), (40, 16, 0, False)],
)
def test_a_routine_is_outlined_if_its_copies_would_pass_the_budget(uses, size, budget, is_outlined):
    def chain(operation, count):
        steps = [f"%v{k + 1}: float32 = {operation.format(f'%v{k}')}" for k in range(count)]
        return "\n".join([*steps, f"yield %v{count}"])

    def library(name, dtype):
        return function("%v0: float32", chain("sqrt {}", size))

    assert_rewrites(
        lambda made: outline_routines(made, library, budget),
        "%v0: float32",
        chain("sin {}", uses),
        chain("sin {}" + " [outlined=True]" * is_outlined, uses),
    )


def test_a_call_in_a_loop_gets_a_variant_as_wide_as_the_loops_elements_allow():
    looping = """
        function 'f' (%p: ptr<device, float64>, %again: bool) {
          loop {
            %wide: float64 = load %p, 0:int64
            %a: float32 = convert %wide
            %b: float32 = call %a [callee=@'square', outlined=True]
            yield %again
          }
        }
    """
    found = offer_vector_variants(parse_function(looping + MODULE.partition("\n\n")[2]), 32)
    verify(found)
    assert function_text(found).endswith(
        "function 'square.x4' (%x: lanes<4, float32>) {\n"
        "  %y: lanes<4, float32> = mul %x, %x\n"
        "  yield %y\n}\n"
    )
