"""`lower_reports`, by example."""

from harness.passes import assert_pass


def test_a_question_about_faults_reads_the_status_buffer():
    before = """
        function 'f' {
          %faulted: bool = has_faulted
          yield %faulted
        }
    """
    after = """
        function 'f' (status %status: ptr<device, uint32>, status %first_site: uint32) {
          %0: uint32 = atomic %status, 0:int32 [operator='load']
          %faulted: bool = eq %0, %first_site
          yield %faulted
        }
    """
    assert_pass("lower_reports", before, after)
