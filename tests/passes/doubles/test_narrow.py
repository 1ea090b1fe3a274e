"""`narrow_doubles`, by example."""

from harness.passes import assert_pass


def test_a_product_of_singles_that_is_rounded_to_single_needs_no_double():
    before = """
        function 'f' (%x: ptr<device, float32>) {
          %a: float32 = load %x, 0:int64
          %wide: float64 = convert %a
          %square: float64 = mul %wide, %wide
          %rounded: float32 = convert %square
          store %x, 0:int64, %rounded
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>) {
          %a: float32 = load %x, 0:int64
          %rounded: float32 = mul %a, %a
          store %x, 0:int64, %rounded
        }
    """
    assert_pass("narrow_doubles", before, after)
