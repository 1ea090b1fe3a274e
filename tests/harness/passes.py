"""Compares what a pass makes of some IR with the IR that it should make."""

from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.passes.dead_code import remove_dead_code


def function(parameters, body):
    made = parse_function(f"function 'f' ({parameters}) {{\n{body}\n}}")
    verify(made)
    return made


def _anonymous(made):
    regions = [made.body, *(region for op in made.body.walk() for region in op.regions)]
    for region in regions:
        for value in (*region.arguments, *(v for op in region.ops for v in op.results)):
            value.name = ""
    return function_text(made)


def assert_rewrites(run, parameters, before, after):
    """Names do not count, and neither does dead code in the result."""
    result = run(function(parameters, before))
    verify(result)
    found, expected = _anonymous(remove_dead_code(result)), _anonymous(function(parameters, after))
    assert found == expected, found
