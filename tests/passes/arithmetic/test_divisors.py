"""`share_divisors`, by example."""

from harness.passes import METAL, THREADS, run_pass

from wootz.ir import ops
from wootz.ir.core import literal


def test_a_constant_divisor_goes_with_its_reciprocal_and_a_lone_one_stays():
    text = """
        function 'f' (%x: float32, %y: float32) {
          %a: float32 = div %x, 5.0:float32
          %b: float32 = div %a, %y
          yield %b
        }
    """
    (function,) = run_pass("share_divisors", text, THREADS, METAL)
    call, division = function.body.ops
    assert (call.kind, division.kind) == (ops.call, ops.div)
    assert list(map(literal, call.operands[1:])) == [5, 0.20000000298023224]
