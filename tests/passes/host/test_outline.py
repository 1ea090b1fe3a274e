"""`outline_batches`, by example."""

from harness.passes import HOST, assert_pass


def test_the_body_of_a_parallel_loop_becomes_a_task():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          for 0:int64, %size, 1:int64 (%i: int64) {
            batch 0:int64 [axis=0, per='core', stride=False]
            store %x, %i, 1.0:float32
            yield True:bool
          }
        }
    """  # noqa: E501
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %0: int64 = maximum %size, 0:int64
          %1: bool = eq %0, 0:int64
          if %1 {
          } {
            %cores: int64 = load %record, 2:int64
            %2: int64 = floordiv %0, 53334:int64 [natural=True]
            %3: int64 = minimum %2, %cores
            %team: int64 = maximum %3, 1:int64
            store %record, 6:int64, %team
            %alone: bool = eq %team, 1:int64
            %chunks: int64 = if %alone {
              yield %team
            } {
              %4: int64 = mul %team, 16:int64
              %most: int64 = minimum %4, 1024:int64
              %5: int64 = floordiv %0, 853334:int64 [natural=True]
              %bounded: int64 = minimum %5, %most
              %some: int64 = maximum %bounded, 1:int64
              %wanted: int64 = maximum %some, %team
              %odd: int64 = mod %wanted, %team [natural=True]
              %even: int64 = sub %wanted, %odd
              yield %even
            }
            %6: ptr<device, uint32> = alias %record [offset=2048]
            %7: int64 = load %record, 3:int64
            %8: uint32 = convert %7
            %9: int64 = parallel %record, %chunks, %0, %x, %record, %6, %8 [task=0]
            %10: uint32 = load %6, 0:int32
            %11: bool = eq %10, 0:uint32
            %12: bool = eq %9, 0:int64
            %13: bool = and %11, %12
            check %13 [site=0]
          }
        }

        function 'task' (grid %size: int64, %x: ptr<device, float32>, activation %record: ptr<device, int64>, chunk %chunk: int64, chunk %chunks: int64) {
          assume %size [low=1, high=9223372036854775807, multiple=1]
          assume %x [small=True, multiple=1]
          %i: int64 = index %size [axis=0]
          store %x, %i, 1.0:float32
        }
    """  # noqa: E501
    assert_pass("outline_batches", before, after, HOST)
