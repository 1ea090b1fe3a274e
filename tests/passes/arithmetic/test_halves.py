"""`narrow_to_halves`, by example."""

from harness.passes import GROUPS, METAL, assert_pass


def test_what_is_rounded_to_a_half_at_once_is_computed_as_one():
    before = """
        function 'f' (%n: int32, %x: float16) {
          %0: float32 = convert %n
          %1: float16 = convert %0
          %2: float32 = convert %1
          %3: float32 = convert %x
          %4: float32 = mul %2, %3
          %5: float16 = convert %4
          %6: float32 = add %3, 0.5:float32
          %7: float16 = convert %6
          %8: float32 = add %3, 2049.0:float32
          %9: float16 = convert %8
          yield %5, %7, %9
        }
    """
    after = """
        function 'f' (%n: int32, %x: float16) {
          %0: float16 = convert %n
          %1: float32 = convert %x
          %2: float16 = mul %0, %x
          %3: float16 = add %x, 0.5:float16
          %4: float32 = add %1, 2049.0:float32
          %5: float16 = convert %4
          yield %2, %3, %5
        }
    """
    assert_pass("narrow_to_halves", before, after, GROUPS, METAL)


def test_a_byte_less_a_zero_point_needs_no_conversion():
    before = """
        function 'f' (%n: uint8) {
          %0: float32 = convert %n
          %1: float16 = convert %0
          %2: float32 = convert %1
          %3: float32 = sub %2, 8.0:float32
          %4: float16 = convert %3
          yield %4
        }
    """
    after = """
        function 'f' (%n: uint8) {
          %0: uint16 = convert %n
          %1: uint16 = or %0, 25600:uint16
          %2: float16 = bitcast %1
          %3: float16 = sub %2, 1032.0:float16
          yield %3
        }
    """
    assert_pass("narrow_to_halves", before, after, GROUPS, METAL)
