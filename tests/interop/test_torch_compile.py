"""Operators and plain launches under PyTorch's tracers."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import wootz as wz

DEFINITION = """
import torch, wootz as wz

@wz.kernel
def power(x, scale, out, N: wz.Const = 3):
    out[wz.index()] = scale * x[wz.index()] ** N

op = wz.torch.function(power, {"out": lambda x, *_: wz.ShapeDtype(x.shape, torch.float32)})
"""


@wz.kernel
def cube(x, scale, out):
    out[wz.index()] = scale * x[wz.index()] ** 3


cube_op = wz.torch.function(cube, {"out": lambda x, scale: (len(x),)})


@pytest.fixture
def compiled(home):
    """Inductor needs a C++ compiler for the CPU."""
    torch.compiler.reset()
    backend = "inductor" if home == "cuda" else "aot_eager"
    return lambda f, **options: torch.compile(f, backend=backend, **{"fullgraph": True} | options)


def test_one_graph_serves_every_size(home, compiled):
    f = compiled(lambda x: cube_op(x.sin(), scale=2.0).sum(), dynamic=True)
    for stance, size in ("default", 5), ("fail_on_recompile", 9):
        x = torch.arange(float(size), device=home, requires_grad=True)
        with torch.compiler.set_stance(stance):
            (total := f(x)).backward()
        torch.testing.assert_close(total, 2 * (x.sin() ** 3).sum())
        torch.testing.assert_close(x.grad, 6 * x.sin() ** 2 * x.cos())


def test_a_transformation_compiles(home, compiled):
    slopes = compiled(torch.func.vmap(torch.func.grad(lambda x: cube_op(x, 1).sum())))
    assert slopes(torch.tensor([[1.0], [2.0]], device=home)).tolist() == [[3], [12]]


def launching(kernel):
    def f(x):
        out = torch.zeros_like(x)
        kernel(x + 1, 2, out[1:], grid=x.shape[0] - 1)
        kernel(out, 1.0, out=x, grid=x.shape)
        return out + 1

    return f


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_plain_launch_compiles(home, compiled, is_warm):
    kernel = wz.kernel(cube.__wrapped__)
    if is_warm:
        kernel(np.ones(1), 1, np.ones(1), grid=1)
        launching(kernel)(torch.ones(2, device=home))
    f = compiled(launching(kernel))
    for size in 2, 3, 4:
        x = torch.zeros(size, device=home)
        assert f(x).tolist() == [1] + [3] * (size - 1) and x.tolist() == [0] + [8] * (size - 1)


def test_what_no_graph_can_hold_runs_between_graphs():
    @wz.jit
    def total(x):
        return x.sum()

    def f(x):
        cube(x, 1, own, grid=2)
        cube.vjp(wz.Dual(x, dx := x * 0), 1, wz.Dual(x * 0, x * 0 + 1), grid=2)
        return dx * total(x)

    own = np.zeros(2, np.float32)
    assert torch.compile(f, backend="aot_eager")(torch.tensor([1.0, 2])).tolist() == [9, 36]
    assert own.tolist() == [1, 8]


def test_the_authors_backward_pass_may_launch_kernels(home, compiled):
    def backward(arguments, _, cotangent):
        cube(arguments[0], 1, slopes := torch.empty_like(cotangent), grid=cotangent.shape)
        return slopes * cotangent

    op = wz.torch.function(cube, {"out": lambda x, _: x.shape}, backward=backward)
    x = torch.tensor([2.0], device=home, requires_grad=True)
    compiled(lambda x: op(x, 1) * 5)(x).backward()
    assert x.grad.item() == 40


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_keeps_the_call_and_not_its_value(mode):
    def plainly(x):
        cube(x, 1, out := torch.empty_like(x), grid=1)
        return out

    for f in (lambda x: cube_op(x, 1)), plainly:
        f(torch.ones(1))
        assert make_fx(f, tracing_mode=mode)(torch.ones(1))(torch.full((1,), 2.0)).item() == 8


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_has_dynamic_sizes_and_gradients(strict):
    op = wz.torch.function(cube, {"out": lambda x, _: x.shape})

    class Cube(torch.nn.Module):
        def forward(self, x):
            return op(x, 2.0)

    sizes = [{0: torch.export.Dim("n")}]
    program = torch.export.export(Cube(), (torch.ones(3),), dynamic_shapes=sizes, strict=strict)
    x = torch.arange(5.0, requires_grad=True)
    program.module()(x).sum().backward()
    assert x.grad.tolist() == [0, 6, 24, 54, 96]


def test_a_saved_program_runs_in_a_process_that_defines_the_operator(tmp_path):
    (tmp_path / "defined.py").write_text(DEFINITION)
    op = runpy.run_path(str(tmp_path / "defined.py"))["op"]

    class Power(torch.nn.Module):
        def forward(self, x):
            return op(x, 2.0, N=4)

    torch.export.save(torch.export.export(Power(), (torch.ones(2),)), tmp_path / "power.pt2")
    script = (
        "from defined import *; print(torch.export.load('power.pt2').module()(torch.ones(2) * 2))"
    )
    path = f"import sys; sys.path.append({str(Path(wz.__file__).parents[1])!r}); "
    run = subprocess.run([sys.executable, "-c", path + script], cwd=tmp_path, capture_output=True)
    assert run.stdout == b"tensor([32., 32.])\n", run.stderr.decode()


def test_the_transformer_trains_as_the_plain_one_does(home, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/transformer_in_pytorch.py"))
    example["main"](home, "inductor" if home == "cuda" else "aot_eager")
    assert capsys.readouterr().out.endswith("as PyTorch says\n")
