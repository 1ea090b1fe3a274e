"""Modules and calls: their text and their rules."""

import pytest
from harness.passes import MODULE

from wootz.errors import InternalError
from wootz.ir.module import Module
from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify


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
