"""`partition_work`, by example."""

from harness.passes import HOST, assert_pass

from wootz.passes.host.outline import Task


def test_a_task_runs_its_chunk_in_stretches():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, activation %record: ptr<device, int64>, chunk %chunk: int64, chunk %chunks: int64) {
          %i: int64 = index %n [axis=0]
          store %x, %i, 1.0:float32
        }
    """  # noqa: E501
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, activation %record: ptr<device, int64>, chunk %chunk: int64, chunk %chunks: int64) {
          %0: uint64 = convert %n
          %1: int64 = add %chunk, 1:int64
          %2: uint64 = convert %chunks
          %3: uint64 = floordiv %0, %2
          %4: int64 = convert %3
          %5: int64 = mul %4, %chunks
          %6: int64 = sub %n, %5
          %7: int64 = mul %4, %chunk
          %8: int64 = minimum %chunk, %6
          %9: int64 = add %7, %8
          %10: int64 = mul %4, %1
          %11: int64 = minimum %1, %6
          %12: int64 = add %10, %11
          %13: bool = lt %9, %12
          if %13 {
            %14: int64 = loop %9 (%15: int64) {
              %16: int64 = add %15, 1024:int64
              %17: int64 = minimum %16, %12
              %18: int64 = maximum %15, 0:int64
              %19: int64 = minimum %17, %n
              %20: int64 = minimum %19, %n
              %21: bool = lt %18, %20
              if %21 {
                %22: int64 = loop %18 (%i: int64) {
                  store %x, %i, 1.0:float32
                  %23: int64 = add %i, 1:int64
                  %24: bool = lt %23, %20
                  yield %24, %23
                }
              } {
              }
              %25: bool = lt %16, %12
              %26: int64 = volatile_load %record, 256:int64
              %27: int32 = convert %26
              %28: bool = eq %27, 0:int32
              %29: bool = and %25, %28
              yield %29, %16
            }
          } {
          }
        }
    """  # noqa: E501
    assert_pass(
        "partition_work",
        before,
        after,
        HOST,
        task=Task(None, 1, (), is_strided=False, on_lanes=False),
    )
