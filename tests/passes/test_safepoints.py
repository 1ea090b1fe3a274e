"""`insert_safepoints`, by example."""

from harness.passes import HOST, assert_pass


def test_a_loop_that_waits_for_memory_polls():
    before = """
        function 'f' (%x: ptr<device, bool>) {
          loop {
            %again: bool = load %x, 0:int64
            store %x, 1:int64, %again
            yield %again
          }
        }
    """
    after = """
        function 'f' (%x: ptr<device, bool>) {
          loop {
            %again: bool = load %x, 0:int64
            store %x, 1:int64, %again
            safepoint 3:int64
            yield %again
          }
        }
    """
    assert_pass("insert_safepoints", before, after, HOST)
