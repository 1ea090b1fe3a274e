"""`insert_prefetches`, by example."""

from harness.passes import AVX512, THREADS, assert_pass


def test_each_line_is_fetched_ahead():
    before = """
        function 'f' (%x: ptr<device, float32>, %i: int64) {
          %v: lanes<32, float32> = load_lanes %x, %i, True:lanes<32, bool>
          yield %v
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %i: int64) {
          %0: int64 = add %i, 512:int64
          prefetch %x, %0 [level=1]
          %1: int64 = add %i, 528:int64
          prefetch %x, %1 [level=1]
          %v: lanes<32, float32> = load_lanes %x, %i, True:lanes<32, bool>
          yield %v
        }
    """
    assert_pass("insert_prefetches", before, after, THREADS, AVX512)
