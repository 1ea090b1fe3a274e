"""`convert_reads`, by example."""

from harness.passes import CUDA, THREADS, assert_pass

KERNEL = """
function 'f' (%x: ptr<device, float32>, %i: int64, %a: bool, phase %b: bool) {{
  {}
  store %x, %i, %y
}}
"""


def test_nested_branches_become_predicated_loads():
    before = """
        %y: float32 = if %a {
          %own: float32 = load %x, %i
          %sum: float32 = if %b {
            %first: float32 = load %x, 0:int64
            %both: float32 = add %own, %first
            yield %both
          } {
            yield %own
          }
          yield %sum
        } {
          yield 1.0:float32
        }
    """
    after = """
        %own: float32 = if %a {
          %0: float32 = load %x, %i
          yield %0
        } {
          yield 0.0:float32
        }
        %1: bool = and %a, %b
        %first: float32 = if %1 {
          %2: float32 = load %x, 0:int64
          yield %2
        } {
          yield 0.0:float32
        }
        %both: float32 = add %own, %first
        %sum: float32 = select %b, %both, %own
        %y: float32 = select %a, %sum, 1.0:float32
    """
    assert_pass("convert_reads", KERNEL.format(before), KERNEL.format(after), THREADS, CUDA)
