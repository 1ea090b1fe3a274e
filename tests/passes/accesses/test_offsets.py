"""`separate_offsets`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_constants_come_out_of_sums_and_multiples():
    before = """
        function 'f' (%x: ptr<device, float32>, %row: int32, %j: int32) {
          %0: int32 = add %j, 1:int32
          %1: int32 = mul %0, 3:int32
          %2: int32 = sub %row, %1
          %a: float32 = load %x, %2
          %b: float32 = load %x, %j
          yield %a, %b
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %row: int32, %j: int32) {
          %0: int32 = mul %j, 3:int32
          %1: int32 = sub %row, %0
          %2: int32 = add %1, -3:int32
          %a: float32 = load %x, %2
          %b: float32 = load %x, %j
          yield %a, %b
        }
    """
    assert_pass("separate_offsets", before, after, THREADS, METAL)
