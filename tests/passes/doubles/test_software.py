"""`lower_doubles`, by example."""

from harness.passes import METAL, THREADS, assert_pass, run_pass

from wootz.ir.module import Module, calls_in
from wootz.ir.printer import function_text


def test_doubles_become_their_bits_and_short_routines_are_inlined():
    before = """
        function 'f' (%a: float64, %x: ptr<device, float64>) {
          %v: float64 = load %x, 0:int64
          %is_nan: bool = ne %a, %a
          %negated: float64 = neg %v
          %chosen: float64 = select %is_nan, 1.0:float64, %negated
          store %x, 0:int64, %chosen
        }
    """
    after = """
        function 'f' (%a: uint64, %x: ptr<device, uint64>) {
          %v: uint64 = load %x, 0:int64
          %magnitude: uint64 = and %a, 9223372036854775807:uint64
          %is_nan: bool = lt 9218868437227405312:uint64, %magnitude
          %negated: uint64 = xor %v, 9223372036854775808:uint64
          %chosen: uint64 = select %is_nan, 4607182418800017408:uint64, %negated
          store %x, 0:int64, %chosen
        }
    """
    assert_pass("lower_doubles", before, after, THREADS, METAL)


def test_arithmetic_calls_one_copy_of_its_routine_from_callees_too():
    text = """
        function 'f' (%a: float64, %x: ptr<device, float64>) {
          %b: float64 = call %a [callee=@'twice', outlined=True]
          %c: float64 = sub %b, %a
          store %x, 0:int64, %c
        }

        function 'twice' (%x: float64) {
          %y: float64 = add %x, %x
          yield %y
        }
    """
    (lowered,) = run_pass("lower_doubles", text, THREADS, METAL)
    assert [f.name for f in Module(lowered).functions] == ["f", "twice", "soft.add"]
    assert all(call.attributes["outlined"] for call in calls_in(lowered))
    assert "float64" not in function_text(lowered)
