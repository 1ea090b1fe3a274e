"""The IR can be shown after any pass, for any target, and what is shown reads back."""

import re

import numpy as np
import pytest
from harness import varied

import wootz as wz
from wootz.compiler import manager, pipeline
from wootz.compiler.targets import Target
from wootz.ir import derivatives
from wootz.ir.parser import parse_function, parse_module
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.launch import inspection

TARGETS = {
    "cpu": {"target": "llvm"},
    "turing": {"arch": "sm_75"},
    "ampere": {"arch": "sm_80"},
    "hopper": {"arch": "sm_90a"},
    "metal": {"target": "msl"},
}
CASES = [
    *((name, target) for name in varied.KERNELS for target in ("cpu", "hopper", "metal")),
    ("matmul", "turing"),
    ("matmul", "ampere"),
    *((name, "cpu") for name in varied.HOST_FUNCTIONS),
]
PROGRAMS = varied.KERNELS | varied.HOST_FUNCTIONS


@pytest.fixture
def every_stage(monkeypatch):
    """Gives the text after each pass, from one compilation."""

    def texts(program, **options):
        found, show = {}, manager.show

        def record(name, c):
            if manager._observer.get():
                found[name] = function_text(c.function, *(task.function for task in c.tasks))
            show(name, c)

        monkeypatch.setattr(manager, "show", record)
        program.inspect(after=pipeline.STAGES[-1], **options)
        return found

    return texts


def assert_reads_back(text):
    functions = parse_module(text)
    for function in functions:
        verify(function)
    assert function_text(*functions) == text


@pytest.mark.parametrize(("name", "target"), CASES)
def test_every_stage_reads_back(every_stage, name, target):
    texts = every_stage(PROGRAMS[name], **TARGETS[target])
    assert tuple(texts) == pipeline.STAGES
    for text in set(texts.values()):
        assert_reads_back(text)


def dual(*shape):
    return wz.Dual(varied.floats(*shape), varied.floats(*shape))


@pytest.mark.parametrize("derivative", ["vjp", "jvp"])
def test_every_stage_of_a_kernels_derivative_reads_back(every_stage, derivative):
    program = varied.Program(varied.elementwise, (dual(64), 0.1, dual(64)), {"grid": 64})
    for text in set(every_stage(program, derivative=derivative).values()):
        assert_reads_back(text)


def test_a_pullback_that_is_read_back_shares_its_region_with_the_first_run():
    function = parse_function(PROGRAMS["derivatives"].inspect(after="frontend"))
    requests = [op for op in function.body.ops if op.kind in derivatives.REQUESTS]
    (pullback,) = (op for op in requests if "written" in op.attributes)
    assert requests[0].regions == pullback.regions
    assert [array.name for array in pullback.attributes["written"]] == ["x", "scratch"]


def test_each_pass_has_a_name_of_its_own():
    steps = (*pipeline.PREPARATION, *pipeline.SPECIALISATION, *pipeline.LOWERING)
    assert len(pipeline.PASSES) == sum(isinstance(step, manager.Pass) for step in steps)


@pytest.mark.parametrize(
    ("name", "operation", "last", "gone"),
    [
        ("derivatives", "jacobian", "commit_updates", "expand_derivatives"),
        ("histogram", "check", "narrow_speculated_integers", "lower_faults"),
        ("parallel_loops", "batch", "release_gil", "outline_batches"),
    ],
)
def test_an_operation_is_there_until_the_pass_that_removes_it(name, operation, last, gone):
    assert f" {operation} " in PROGRAMS[name].inspect(after=last)
    assert f" {operation} " not in PROGRAMS[name].inspect(after=gone)


def test_what_is_shown_without_a_pass_is_the_specialised_function():
    program = PROGRAMS["elementwise"]
    assert program.inspect() == program.inspect(after="hoist_doubles")


def test_the_target_decides_what_a_pass_does():
    program, after = PROGRAMS["matmul"], "lower_tiles_to_threads"
    assert "tile_dot" in program.inspect(after=after, target="llvm")
    assert "simd_mma" in program.inspect(after=after, target="msl")
    assert "warp_mma" in program.inspect(after=after, arch="sm_80")
    assert "warpgroup_mma" in program.inspect(after=after, arch="sm_90a")


def test_a_host_function_is_shown_with_its_tasks():
    text = PROGRAMS["parallel_loops"].inspect(after="partition_work")
    assert text.count("chunk %chunks: int64") == text.count(" = parallel ") >= 2


@pytest.mark.parametrize("name", ["elementwise", "parallel_loops"])
def test_an_unknown_pass_lists_the_known_ones(name):
    with pytest.raises(
        ValueError, match=r"`after` must be one of 'frontend', .*'legalize', .*'dce'"
    ):
        PROGRAMS[name].inspect(after="dce")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "sm_50"}, "from 'sm_75' on, not 'sm_50'"),
        ({"arch": 90}, "must name an NVIDIA GPU"),
        ({"arch": "sm_80", "target": "msl"}, "with `arch='sm_80'`, .* 'ir', 'ptx', not 'msl'"),
        ({"derivative": "hessian"}, "'backward' or 'jvp', not 'hessian'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        PROGRAMS["elementwise"].inspect(**options)


@pytest.mark.parametrize("derivative", ["vjp", "jvp"])
def test_a_derivative_is_shown_as_it_is_launched(device, derivative, monkeypatch):
    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    built, build = [], inspection.driver.build

    def record(function, *rest, **options):
        built.append(function_text(function))
        return build(function, *rest, **options)

    x, out = (
        wz.Dual(*(wz.asarray(np.ones(8, np.float32), device=device) for _ in range(2)))
        for _ in range(2)
    )
    text = square.inspect(x, out, grid=8, derivative=derivative)
    assert out.shadow.tolist() == [1] * 8
    monkeypatch.setattr(inspection.driver, "build", record)
    getattr(square, derivative)(x, out, grid=8)
    assert text in built


def test_a_kernel_that_runs_along_the_way_is_not_what_is_shown():
    """An array that repeats its elements is copied first, by a kernel for its type."""
    repeating = wz.Dual(np.broadcast_to(np.float16(1), 64), varied.halves(64))
    options = {"grid": 64, "derivative": "vjp", "after": "legalize"}
    assert "'elementwise" in varied.elementwise.inspect(repeating, 0.1, dual(64), **options)


class Plain(Target):
    """A GPU with only the default capabilities, whose code is the lowered IR."""

    title, forms, group_memory = "a plain GPU", ("plain",), 16 * 1024

    def emit(self, form, code):
        return function_text(code.function)


@pytest.mark.parametrize("name", varied.KERNELS)
def test_a_new_target_needs_no_change_to_the_pipeline(name, monkeypatch):
    known = inspection.targets_by_kind()
    monkeypatch.setattr(inspection, "targets_by_kind", lambda: known | {"plain": Plain()})
    text = PROGRAMS[name].inspect(target="plain")
    assert " store " in text
    assert not re.search(r"tile<| (check|for|index|group_reduce|simd_reduce|warp_\w+) ", text)


def test_a_tuned_kernel_takes_the_same_options():
    @wz.autotune([{"n": 2}])
    @wz.kernel
    def scaled(x, out, n: wz.Const):
        out[wz.index()] = n * x[wz.index()]

    text = scaled.inspect(
        dual(4), dual(4), grid=4, derivative="vjp", after="place_on_gpu", arch="sm_80"
    )
    assert "launched_group" in text and "shadow %" in text
