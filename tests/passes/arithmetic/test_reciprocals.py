"""`divide_by_reciprocals`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_a_quotient_is_the_high_half_of_a_product_or_one_more():
    before = """
        function 'f' (%x: uint32, %n: int32) {
          %d: uint32 = convert %n
          %q: uint32 = floordiv %x, %d [natural=True]
          yield %q
        }
    """
    after = """
        function 'f' (%x: uint32, %n: int32, reciprocal %m: uint32) {
          %d: uint32 = convert %n
          %0: uint32 = mul_high %x, %m
          %1: uint32 = mul %0, %d
          %2: uint32 = sub %x, %1
          %3: bool = le %d, %2
          %4: uint32 = convert %3
          %q: uint32 = add %0, %4
          yield %q
        }
    """
    assert_pass("divide_by_reciprocals", before, after, THREADS, METAL)
