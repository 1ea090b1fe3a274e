"""`expand_derivatives`, by example."""

from harness.passes import assert_pass


def test_a_jvp_becomes_arithmetic_in_which_a_held_factor_is_constant():
    before = """
        function 'f' (%a: float32, %da: float32) {
          %y: float32, %dy: float32 = jvp %a, %da [outputs=1] ^0 (%v: float32) {
            %held: float32 = stop_gradient %v
            %product: float32 = mul %v, %held
            yield %product
          }
          yield %y, %dy
        }
    """
    after = """
        function 'f' (%a: float32, %da: float32) {
          %product: float32 = mul %a, %a
          %0: bool = eq %da, 0.0:float32
          %1: float32 = select %0, 0.0:float32, %a
          %2: bool = eq %a, 0.0:float32
          %3: float32 = select %2, 0.0:float32, %da
          %dy: float32 = mul %1, %3
          yield %product, %dy
        }
    """
    assert_pass("expand_derivatives", before, after)
