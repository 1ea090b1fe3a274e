"""`lower_atomics`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_a_float_is_exchanged_as_its_bits():
    before = """
        function 'f' (%x: ptr<device, float32>) {
          %old: float32 = atomic %x, 0:int64, 1.0:float32 [operator='exchange']
          yield %old
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>) {
          %0: ptr<device, uint32> = alias %x [offset=0]
          %1: uint32 = atomic %0, 0:int64, 1065353216:uint32 [operator='exchange']
          %old: float32 = bitcast %1
          yield %old
        }
    """
    assert_pass("lower_atomics", before, after, THREADS, METAL)
