"""Threads as lanes, by example. `%first` is the first lane's thread."""

import pytest
from harness.passes import assert_rewrites, function

from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Region
from wootz.passes.vectorize import Vectorizer

PARAMETERS = "%first: int32, %n: int32, %x: ptr<device, int32>"
THREAD = "%i: int32 = thread_index %n\n"


def in_four_lanes(made):
    b, body = Builder(Region(made.parameters)), made.body
    strides = Uniformity.across_threads(body, 4)
    vectorizer = Vectorizer(b, 4, strides, set(body.uses()), lambda op: made.parameters[0])
    vectorizer.region(body, made.parameters)
    return Function(made.name, b.region)


def test_uniform_values_stay_scalar_and_consecutive_elements_move_together():
    before = """
        %shared: int32 = load %x, %n
        %place: int32 = add %i, %shared
        store %x, %place, %shared
    """
    after = """
        %shared: int32 = load %x, %n
        %place: int32 = add %first, %shared
        %copies: lanes<4, int32> = splat %shared
        store_lanes %x, %place, True:lanes<4, bool>, %copies
    """
    assert_rewrites(in_four_lanes, PARAMETERS, THREAD + before, after)


def test_a_uniform_store_in_a_branch_runs_only_if_some_lane_takes_it():
    before = """
        %own: int32 = load %x, %i
        %taken: bool = lt %own, 0:int32
        if %taken {
          store %x, %n, 1:int32
        } {
        }
    """
    after = """
        %own: lanes<4, int32> = load_lanes %x, %first, True:lanes<4, bool>
        %taken: lanes<4, bool> = lt %own, 0:lanes<4, int32>
        %some: bool = reduce_lanes %taken [operator='or']
        if %some {
          store %x, %n, 1:int32
        } {
        }
    """
    assert_rewrites(in_four_lanes, PARAMETERS, THREAD + before, after)


def test_a_clamped_index_is_tested_for_being_consecutive():
    before = """
        %place: int32 = minimum %i, 9:int32
        store %x, %place, 1:int32
    """
    after = """
        %firsts: lanes<4, int32> = splat %first
        %lanes: lanes<4, int32> = lane_numbers
        %i: lanes<4, int32> = add %firsts, %lanes
        %places: lanes<4, int32> = minimum %i, 9:lanes<4, int32>
        %start: int32 = extract %places, 0:int32
        %starts: lanes<4, int32> = splat %start
        %consecutive: lanes<4, int32> = add %starts, %lanes
        %strays: lanes<4, bool> = ne %places, %consecutive
        %some: bool = reduce_lanes %strays [operator='or']
        if %some {
          scatter %x, %places, True:lanes<4, bool>, 1:lanes<4, int32>
        } {
          store_lanes %x, %start, True:lanes<4, bool>, 1:lanes<4, int32>
        }
    """
    assert_rewrites(in_four_lanes, PARAMETERS, THREAD + before, after)


@pytest.mark.parametrize(
    ("operation", "stride"),
    [
        ("int32 = sub %n, %i", -1),
        ("int32 = mul %i, 3:int32", 3),
        ("int32 = mul %i, %n", None),
        ("int32 = shl %i, 2:int32", 4),
        ("int32 = shl %i, -1:int32", None),
        ("int32 = shr %i, 2:int32", 0),
        ("int32 = shr %i, 1:int32", None),
        ("int32 = shr %i, -1:int32", None),
        ("int32 = mod %i, 8:int32", 1),
        ("int32 = mod %i, 6:int32", None),
        ("int32 = mod %i, -8:int32", None),
        ("int32 = floordiv %i, -8:int32", None),
        ("int8 = convert %i", None),
    ],
)
def test_the_stride_of_an_operation_on_the_thread_number(operation, stride):
    body = function(PARAMETERS, f"{THREAD} %y: {operation}\n yield %y").body
    assert Uniformity.across_threads(body, 4)[body.results[0]] == stride


def test_a_counter_is_uniform_in_a_divergent_loop_but_not_after_it():
    loop = """
        %last: int32 = loop 0:int32 (%k: int32) {
          %next: int32 = add %k, 1:int32
          %again: bool = lt %next, %i
          yield %again, %next
        }
    """
    body = function(PARAMETERS, THREAD + loop).body
    strides, op = Uniformity.across_threads(body, 4), body.ops[-1]
    assert (strides[op.regions[0].arguments[0]], strides[op.result]) == (0, None)
