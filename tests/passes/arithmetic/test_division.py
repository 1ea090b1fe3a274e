"""`work_around_divisions`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_a_division_of_a_high_half_is_a_multiplication():
    before = """
        function 'f' (%a: uint32) {
          %high: uint32 = shr %a, 16:uint32
          %rest: uint32 = mod %high, 6:uint32
          yield %rest
        }
    """
    after = """
        function 'f' (%a: uint32) {
          %high: uint32 = shr %a, 16:uint32
          %0: uint64 = convert %high
          %1: uint64 = mul %0, 1431655766:uint64
          %2: uint64 = shr %1, 32:uint64
          %3: uint64 = add %2, %0
          %4: uint64 = shr %3, 3:uint64
          %5: uint32 = convert %4
          %6: uint32 = mul %5, 6:uint32
          %rest: uint32 = sub %high, %6
          yield %rest
        }
    """
    assert_pass("work_around_divisions", before, after, THREADS, METAL)
