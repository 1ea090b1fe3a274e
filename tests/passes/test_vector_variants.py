"""Vector variants of routines, by example."""

from harness.passes import MODULE

from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.passes.vector_variants import offer_vector_variants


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
