"""`use_launched_threads`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_the_first_thread_of_a_group_plus_a_thread_is_read_whole():
    before = """
        function 'f' (%n: int32) {
          %group: int32 = launched_group
          %thread: int32 = thread_index 64:int32
          %first: int32 = mul %group, 64:int32
          %i: int32 = add %first, %thread
          yield %i
        }
    """
    after = """
        function 'f' (%n: int32) {
          %i: int32 = launched_thread
          yield %i
        }
    """
    assert_pass("use_launched_threads", before, after, THREADS, METAL, group_size=64)
