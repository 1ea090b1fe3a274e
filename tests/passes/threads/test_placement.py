"""`place_on_workers` and `place_on_gpu`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_a_worker_loops_over_its_range():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>) {
          %i: int64 = index %n [axis=0]
          store %x, %i, 1.0:float32
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, range %begin: int64, range %end: int64) {
          %0: int32 = convert %n
          %1: int32 = convert %begin
          %2: int32 = convert %end
          %3: int32 = maximum %1, 0:int32
          %4: int32 = minimum %2, %0
          %5: int32 = minimum %4, %0
          %6: bool = lt %3, %5
          if %6 {
            %7: int32 = loop %3 (%8: int32) {
              %i: int64 = convert %8
              store %x, %i, 1.0:float32
              %9: int32 = add %8, 1:int32
              %10: bool = lt %9, %5
              yield %10, %9
            }
          } {
          }
        }
    """  # noqa: E501
    assert_pass("place_on_workers", before, after)


def test_a_thread_finds_its_place_in_the_flat_launch():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>) {
          %i: int64 = index %n [axis=0]
          store %x, %i, 1.0:float32
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>) {
          %0: int32 = convert %n
          %1: int32 = launched_group
          assume %1 [low=0, high=4194304, multiple=1]
          %2: int32 = thread_index 256:int32
          %3: int32 = mul %1, 256:int32
          %4: int32 = add %3, %2
          %5: bool = lt %4, %0
          if %5 {
            %i: int64 = convert %4
            store %x, %i, 1.0:float32
          } {
          }
        }
    """
    assert_pass("place_on_gpu", before, after, THREADS, METAL, group_size=256)
