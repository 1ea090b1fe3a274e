"""Removing checks, by example."""

from harness.passes import assert_rewrites, function

from wootz.ir.printer import function_text
from wootz.passes.ranges.checks import remove_checks

PARAMETERS = "%grid: int64, %n: int64, %x: ptr<device, float32>"


START = """
    assume %grid [low=1, high=1073741823]
    assume %n [low=0, high=1073741823]
    %i: int64 = index %grid [axis=0]
"""


CHECKED = """
    %wrapped: int64 = wrap %i, %n
    %fits: bool = within %wrapped, %n
    check %fits [site=0]
    store %x, %wrapped, 1.0:float32
"""


def for_launch(*numbers):
    return lambda made: remove_checks(made, lambda question: question.at(numbers) >= 0)


def test_a_check_goes_if_the_launch_stays_within_the_array():
    after = "store %x, %i, 1.0:float32"
    assert_rewrites(for_launch(100, 100), PARAMETERS, START + CHECKED, START + after)


def test_only_the_wrap_goes_if_the_launch_is_one_thread_too_long():
    after = """
        %fits: bool = within %i, %n
        check %fits [site=0]
        store %x, %i, 1.0:float32
    """
    assert_rewrites(for_launch(101, 100), PARAMETERS, START + CHECKED, START + after)


def test_a_guard_settles_a_check_without_a_question():
    def guarded(body):
        return f"{START} %inside: bool = lt %i, %n \n if %inside {{\n {body} \n}} {{\n}}"

    def run(made):
        return remove_checks(made, lambda question: False)

    assert_rewrites(run, PARAMETERS, guarded(CHECKED), guarded("store %x, %i, 1.0:float32"))


def test_a_sum_that_may_wrap_proves_nothing():
    body = """
        %next: int64 = add %n, 1:int64
        %grew: bool = lt %n, %next
        check %grew [site=0]
    """
    assert_rewrites(for_launch(1, 2**63 - 1), PARAMETERS, body, body)
    assert_rewrites(for_launch(1, 5), PARAMETERS, body, "")


def test_the_function_is_left_as_it_was_for_other_launches():
    loop = "for 0:int64, 9:int64, %n (%k: int64) {\n store %x, %k, 1.0:float32\n yield True:bool\n}"
    made = function(PARAMETERS, loop)
    before = function_text(made)
    assert "sign=1" in function_text(for_launch(1, 2)(made))
    assert function_text(made) == before
