"""`round_parameters` and `hoist_doubles`, by example."""

from harness.passes import assert_pass


def test_a_python_float_that_is_only_rounded_is_passed_rounded():
    before = """
        function 'f' (python_float %a: float64, %x: ptr<device, float32>) {
          %single: float32 = convert %a
          store %x, 0:int64, %single
        }
    """
    after = """
        function 'f' (python_float %a: float32, %x: ptr<device, float32>) {
          store %x, 0:int64, %a
        }
    """
    assert_pass("round_parameters", before, after)


def test_invariant_doubles_move_to_a_prologue():
    before = """
        function 'f' (python_float %a: float64, %x: ptr<device, float32>) {
          %square: float64 = mul %a, %a
          %single: float32 = convert %square
          store %x, 0:int64, %single
        }
    """
    after = """
        function 'f' (python_float %a: int64, %x: ptr<device, float32>, hoisted %single: float32) {
          store %x, 0:int64, %single
        }

        function 'prologue' (python_float %a: float64, %x: ptr<device, float32>, results %words: ptr<device, int64>) {
          %0: float64 = mul %a, %a
          %1: float32 = convert %0
          %2: uint32 = bitcast %1
          %3: int64 = convert %2
          store %words, 0:int64, %3
        }
    """  # noqa: E501
    assert_pass("hoist_doubles", before, after)
