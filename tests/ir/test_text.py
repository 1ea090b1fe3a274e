"""The printer and the parser undo each other."""

import math

import numpy as np
import pytest
from programs.indices import generator

import wootz as wz
from wootz.compiler import driver
from wootz.compiler.concurrency import compiling
from wootz.compiler.targets import Cpu, Cuda, Metal
from wootz.ir.core import Function, Geometry, Region, Value, constant
from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.runtime.cpu import host

TARGETS = {"cpu": Cpu(host.machine()), "cuda": Cuda(), "metal": Metal()}


def assert_round_trip(text):
    function = parse_function(text)
    verify(function)
    assert function_text(function) == text


def assert_round_trip_at_both_ends(text, geometry, target):
    assert_round_trip(text)
    with compiling():
        lowered, _ = driver.lower(parse_function(text), geometry, target, fastmath=False)
    assert_round_trip(function_text(lowered.function))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_kernel_reads_back_before_and_after_lowering(seed):
    source, rank = generator.program(seed)
    launch, kernel = (
        generator.launch(seed, rank, 0),
        wz.kernel(wz.from_source(source, {"wz": wz, "math": math})),
    )
    text = kernel.inspect(*launch.arguments, grid=launch.grid, target="ir")
    assert_round_trip_at_both_ends(text, Geometry(rank), TARGETS["cpu"])


@pytest.mark.parametrize("target", TARGETS)
def test_tables_atomics_and_collectives_read_back(target):
    quotes = np.frombuffer(b"'\"\\#\n[]{}" * 3, np.uint8)

    @wz.kernel
    def kernel(x, total):
        größe = wz.group.sum(x[wz.index()]) + wz.simd.shuffle(x[0], 3)
        wz.atomic.add(total, 0, größe * quotes[int(x[1])])

    x = np.zeros(64, np.float32)
    text = kernel.inspect(x, x, groups=1, group_size=64, target="ir")
    assert_round_trip_at_both_ends(text, Geometry(1, (64,), cooperative=True), TARGETS[target])


@pytest.mark.parametrize("number", [-0.0, 1e-45, 1e38, math.inf, -math.inf, math.nan, None])
def test_a_float_constant_keeps_its_value(number):
    body = Region()
    body.results = [constant(wz.float32, number)]
    assert parse_function(function_text(Function("f", body))).body.results == body.results


def test_any_name_is_only_text():
    names = ["x", "x", "x.1", "1", "", "a b}", "yield"]
    body = Region([Value(wz.int32, name) for name in names])
    body.results = body.arguments[::-1]
    parsed = parse_function(function_text(Function("it's {\n", body)))
    assert parsed.name == "it's {\n"
    assert parsed.body.results == parsed.parameters[::-1]


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("%y: int32 = frobnicate %x", "frobnicate"),
        ("%y: int32 = neg %z", "%z"),
        ("%y: int33 = neg %x", "int33"),
        ("%y: ptr<int32> = allocate", ">"),
    ],
)
def test_unreadable_text_is_refused_with_its_line(line, token):
    with pytest.raises(ValueError, match=f"line 2 of the IR: cannot read '{token}'"):
        parse_function(f"function 'f' (%x: int32) {{\n  {line}\n}}")
