"""`check_barriers`, by example."""

import pytest
from harness.passes import GROUPS, assert_pass, run_pass

from wootz.errors import CompileError


def test_a_barrier_that_only_some_threads_reach_is_refused():
    text = """
        function 'f' (grid %n: int64) {
          %t: int64 = thread_index 64:int64
          %taken: bool = lt %t, 5:int64
          if %taken {
            barrier
          } {
          }
        }
    """
    with pytest.raises(CompileError, match="barrier"):
        run_pass("check_barriers", text, GROUPS)


def test_a_barrier_under_a_uniform_condition_stays():
    text = """
        function 'f' (grid %n: int64) {
          %taken: bool = lt %n, 5:int64
          if %taken {
            barrier
          } {
          }
        }
    """
    assert_pass("check_barriers", text, text, GROUPS)
