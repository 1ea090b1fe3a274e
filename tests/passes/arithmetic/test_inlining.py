"""Outlining routines and inlining calls, by example."""

import pytest
from harness.passes import MODULE, assert_rewrites, function

from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.inlining import inline_calls, outline_routines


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
