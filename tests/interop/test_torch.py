"""`wz.torch.function`."""

import copy
import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from harness.calculus import assert_close, normal
from torch import func
from torch.utils.checkpoint import checkpoint

import wootz as wz


@wz.kernel
def layer(x, weights, gain, out):
    i, j = wz.index(2)
    total = 0.0
    for k in range(len(weights)):
        total += x[i, k] * weights[k, j]
    out[i, j] += wz.tanh(gain * total)


layer_op = wz.torch.function(layer, outputs={"out": lambda x, w, gain: (len(x), w.shape[1])})


def tensors(*shapes, **options):
    return [
        torch.tensor(normal(k, *s), requires_grad=True, **options) for k, s in enumerate(shapes)
    ]


def test_gradcheck_passes_in_both_modes():
    x, weights = tensors((3, 4), (2, 4), dtype=torch.float64)
    assert torch.autograd.gradcheck(
        lambda x, weights: layer_op(x, weights.T, 0.5), (x, weights), check_forward_ad=True
    )


def test_an_output_that_is_passed_is_an_input_too_and_is_left_as_it_was():
    x, weights, start = tensors((3, 4), (4, 2), (3, 2), dtype=torch.float64)
    op, before = wz.torch.function(layer, outputs=-1), start.detach().clone()
    assert torch.autograd.gradcheck(
        lambda *t: op(t[0], t[1], 0.5, t[2], grid=(2, 2)), (x, weights, start)
    )
    assert torch.equal(start, before)


def test_results_and_gradients_are_those_of_pytorch_on_every_device(device):
    home = device.name if device.name.startswith("cuda") else "cpu"
    x, weights = tensors((5, 4), (4, 4), device=home)
    ours = layer_op(layer_op(x, weights, 0.5, device=device), weights, gain=2, device=device)
    theirs = torch.tanh(2 * torch.tanh(0.5 * x @ weights) @ weights)
    assert_close(ours.detach().cpu(), theirs.detach().cpu())
    for found, expected in zip(
        *(torch.autograd.grad(y.sum(), (x, weights)) for y in (ours, theirs)), strict=True
    ):
        assert_close(found.cpu(), expected.cpu())


def test_several_outputs_integers_and_one_tensor_twice():
    @wz.kernel
    def pick(a, b, places, product, signs):
        i = wz.index()
        product[i], signs[i] = a[places[i]] * b[i], a[i] > 0

    makers = {
        "product": lambda a, *_: a.shape,
        "signs": lambda a, *_: torch.zeros(len(a), dtype=torch.int32),
    }
    op, places = wz.torch.function(pick, outputs=makers), torch.tensor([2, 2, 0])
    (x,) = tensors((3,), dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x: op(x, x, places)[0], (x,), check_forward_ad=True)
    assert op(x, x, places)[1].tolist() == (x > 0).tolist()


@wz.kernel
def cube(x, out):
    out[wz.index()] = x[wz.index()] ** 3


cube_op = wz.torch.function(cube, outputs={"out": lambda x: x.shape})


def test_an_input_changed_before_the_backward_pass_is_an_error():
    x = torch.tensor([2.0], requires_grad=True).clone()
    y = cube_op(x)
    x.fill_(10)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_second_derivatives_are_right_and_a_third_is_refused():
    x, weights = tensors((2, 3), (3, 2), dtype=torch.float64)
    assert torch.autograd.gradgradcheck(
        lambda *t: layer_op(*t, 0.5), (x, weights), check_fwd_over_rev=True
    )
    slope = func.grad(lambda x: cube_op(x).sum())
    with pytest.raises(wz.CompileError, match="no derivative of this order"):
        func.grad(lambda x: func.grad(lambda x: slope(x).sum())(x).sum())(torch.ones(1))


def plain_layer(x, weights, gain):
    return torch.tanh(gain * x @ weights)


TRANSFORMS = {
    "grad": lambda f, x, w: func.grad(lambda w: f(x, w).square().sum())(w),
    "a pullback called later": lambda f, x, w: func.vjp(f, x, w)[1](x[:, :2])[1],
    "jvp": lambda f, x, w: func.jvp(f, (x, w), (x, w))[1],
    "vmap": lambda f, x, w: func.vmap(f, (None, 2))(x, torch.stack([w, -w, w * w], 2)),
    "by sample": lambda f, x, w: func.vmap(func.grad(lambda w, r: f(r[None], w).sum()), (None, 0))(
        w, x
    ),
    "grad of vmap": lambda f, x, w: func.grad(
        lambda w: func.vmap(f, (0, None))(x[:, None], w).sum()
    )(w),
    "jacrev": lambda f, x, w: func.jacrev(f, 1)(x, w),
    "hessian": lambda f, x, w: func.hessian(lambda w: f(x, w).sum())(w),
    "checkpoint": lambda f, x, w: torch.autograd.grad(
        checkpoint(f, x, w.requires_grad_(), use_reentrant=False).sum(), w
    )[0],
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations_are_those_of_pytorch(home, name):
    x, w = (t.detach() for t in tensors((2, 3), (3, 2), device=home))
    ours, theirs = (
        TRANSFORMS[name](lambda x, w, f=f: f(x, w, 0.5), x, w) for f in (layer_op, plain_layer)
    )
    assert_close(ours.cpu(), theirs.cpu())


def test_opcheck_passes(home):
    found = torch.library.opcheck(layer_op, (*tensors((3, 4), (4, 2), device=home), 0.5))
    assert set(found.values()) == {"SUCCESS"} and len(found) == 4


def test_meta_tensors_and_shapes_with_types():
    @wz.kernel
    def signs(x, out):
        out[wz.index()] = x[wz.index()] > 0

    for dtype in torch.int8, wz.int8, np.int8:
        op = wz.torch.function(signs, {"out": lambda x, dtype=dtype: wz.ShapeDtype(len(x), dtype)})
        assert torch.equal(op(torch.tensor([1.0, -1])), torch.tensor([1, 0], dtype=torch.int8))
    x, weights = (torch.empty(s, device="meta", requires_grad=True) for s in ((10**9, 4), (4, 2)))
    (y := layer_op(x, weights, 1.0)).sum().backward()
    assert y.is_meta and y.shape == (10**9, 2) and x.grad.shape == x.shape


def test_autocast_gives_the_kernel_its_arguments_as_they_are(home):
    x, weights = tensors((4, 4), (4, 4), device=home)
    with torch.autocast(home, torch.bfloat16):
        y = layer_op(x @ x, weights, 0.5)
    expected = plain_layer(x @ x, weights, 0.5)
    assert y.dtype is torch.bfloat16
    for ours, theirs in zip(
        *(torch.autograd.grad(z.sum(), (x, weights)) for z in (y, expected)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, atol=0.1, rtol=0.05)


@dataclasses.dataclass
class Settings:
    scale: float


SCALE = 1.0


@wz.kernel
def scaled(x, given, constant: wz.Const, out):
    out[wz.index()] = x[wz.index()] * SCALE * given.scale * constant.scale


@pytest.mark.parametrize("where", ["global", "argument", "constant"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_backward_pass_sees_what_its_forward_pass_saw(monkeypatch, where, is_compiled):
    op = wz.torch.function(scaled, {"out": lambda x, *_: x.shape})
    x, settings, total = torch.ones(1, requires_grad=True), (Settings(1.0), Settings(1.0)), 0

    def f(x):
        return op(x, *settings)

    torch.compiler.reset()
    f = torch.compile(f, fullgraph=True, backend="aot_eager") if is_compiled else f
    for scale in 1.0, 2.0, 3.0:
        if where == "global":
            monkeypatch.setitem(globals(), "SCALE", scale)
        else:
            settings[where == "constant"].scale = scale
        total = total + f(x)
    total.backward()
    assert total.item() == x.grad.item() == 6


def test_the_authors_backward_pass_replaces_the_generated_one():
    def backward(arguments, out, cotangent):
        x, _, gain = arguments
        return None, 2 * gain * x.T @ (cotangent * (1 - out * out)), None

    op = wz.torch.function(layer, {"out": lambda x, w, _: (len(x), w.shape[1])}, backward=backward)
    x, w = (t.detach() for t in tensors((2, 3), (3, 2)))
    for name in "grad", "grad of vmap", "by sample":
        ours, theirs = (
            TRANSFORMS[name](lambda x, w, f=f: f(x, w, 0.5), x, w) for f in (op, plain_layer)
        )
        assert_close(ours, 2 * theirs)
    for wrong, error in ((x, x), "gave 2 gradients"), (w, "of shape"):
        op = wz.torch.function(cube, {"out": lambda x: x.shape}, backward=lambda *_, g=wrong: g)
        with pytest.raises((TypeError, ValueError), match=error):
            op(torch.ones(2, requires_grad=True)).sum().backward()


@pytest.mark.parametrize("groups", [lambda x, N: wz.cdiv(len(x), N), lambda N: 24 // N])
def test_a_tuned_kernel_tunes(groups):
    @wz.autotune({"N": [4, 8]})
    def squares(x, out, N: wz.Const):
        wz.tile.store(out, at := wz.group.index() * N, wz.tile.load(x, at, N) ** 2)

    op = wz.torch.function(squares, {"out": lambda x: x.shape}, groups=groups)
    for f in op, torch.compile(lambda x: op(x), fullgraph=True, backend="aot_eager"):
        (x,) = tensors((20,))
        f(x).sum().backward()
        assert_close(x.grad, 2 * x.detach())
    assert squares.best_config in squares.configs


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.tensor(normal(0, 3, 2)))
        self.op = wz.torch.function(layer, {"out": lambda x, w, gain: (x.shape[0], w.shape[1])})

    def forward(self, x):
        return self.op(x, self.weights, 0.5)


def test_a_module_that_holds_one_is_saved_and_copied(tmp_path):
    model, x = Model(), torch.ones(2, 3)
    torch.save(model, tmp_path / "model.pt")
    for twin in torch.load(tmp_path / "model.pt", weights_only=False), copy.deepcopy(model):
        assert_close(twin(x).detach(), plain_layer(x, model.weights, 0.5).detach())


def train_on_a_share(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(Model())
    model(torch.full((2, 3), rank + 1.0)).sum().backward()
    torch.save(model.module.weights.grad, folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_average_their_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    torch.multiprocessing.spawn(train_on_a_share, (tmp_path,), nprocs=2)
    weights = Model().weights
    sum(plain_layer(torch.full((2, 3), k), weights, 0.5).sum() / 2 for k in (1.0, 2.0)).backward()
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), weights.grad)


@wz.kernel
def double(x):
    x[wz.index()] *= 2


@wz.jit
def double_on_the_host(x, grid):
    x *= 2


@pytest.mark.parametrize("write", [double, double_on_the_host])
def test_autograd_knows_of_a_plain_launchs_writes(write):
    x = torch.ones(1, requires_grad=True)
    for _ in range(3):
        y = x * (saved := torch.full((1,), 5.0))
        write(saved, grid=1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()
        with pytest.raises(RuntimeError, match="`x`, a tensor in autograd's graph"):
            write(y, grid=1)
        with torch.no_grad():
            write(y, grid=1)
        assert y.item() == 10


@pytest.mark.parametrize(
    ("body", "launch", "fills"),
    [
        ("i, j = wz.index(2); out[i, j] = 1", {"grid": (4, 6)}, True),
        ("i, j = wz.index(2); out.T[i, j] = 1", {"grid": (6, 4)}, True),
        ("i, j = wz.index(2); out[i, j] = 1", {"grid": (4, 5)}, False),
        ("i, j = wz.index(2); out[i, i] = 1", {"grid": (4, 6)}, False),
        ("i, j = wz.index(2); out[i, j] += 1", {"grid": (4, 6)}, False),
        ("i, j = wz.index(2); out[i, j // 2] = 1", {"grid": (4, 6)}, False),
        ("i, j, _ = wz.index(3); out[i, j] = 1", {"grid": (4, 6, 0)}, False),
        ("i, j = wz.index(2)\n if x[j] > 0: out[i, j] = 1", {"grid": (4, 6)}, False),
        ("i, j = wz.index(2)\n if j > 3: return\n out[i, j] = 1", {"grid": (4, 6)}, False),
        ("for j in range(len(x)): out[wz.index(), j] = 1", {"grid": 4}, True),
        ("for j in range(len(x) - 1): out[wz.index(), j] = 1", {"grid": 4}, False),
        ("for j in range(0, len(x), 2): out[wz.index(), j] = 1", {"grid": 4}, False),
        ("for j in range(6):\n  out[wz.index(), j] = 1\n  if x[j] < 1: break", {"grid": 4}, False),
        ("store(out, (wz.group.index() * 2, 0), full((2, 8), 1))", {"groups": 2}, True),
        ("store(out[wz.group.index()], 0, full(8, 1))", {"groups": 4}, True),
        ("store(out, (wz.group.index() * 2, 0), full((2, 4), 1))", {"groups": 2}, False),
        ("store(out, (wz.group.index() * 2, 0), full((1, 8), 1))", {"groups": 2}, False),
        ("store(out[:3], (wz.group.index() * 2, 0), full((2, 8), 1))", {"groups": 2}, False),
    ],
)
def test_an_output_starts_as_zeros_unless_it_is_filled(monkeypatch, body, launch, fills):
    names = {"store": wz.tile.store, "full": wz.tile.full}
    kernel, x = wz.from_source(f"@wz.kernel\ndef k(x, out):\n {body}", names), torch.zeros(6)
    kernel(x, expected := torch.zeros(4, 6), **launch)
    made = []
    monkeypatch.setattr(
        torch.Tensor,
        "new_empty",
        lambda _, shape, dtype: made.append(shape) or torch.full(shape, 7, dtype=dtype),
    )
    assert torch.equal(wz.torch.function(kernel, {"out": lambda x: (4, 6)}, **launch)(x), expected)
    assert bool(made) == fills


def test_tensors_may_come_in_tuples():
    @wz.kernel
    def product(pair, *, out):
        out[wz.index()] = pair[0][wz.index()] * pair[1][wz.index()]

    op = wz.torch.function(product, {"out": lambda pair: pair[0].shape})
    x, y = tensors((3,), (3,), dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x, y: op(pair=(x, y)), (x, y))


def test_wrong_uses_are_refused():
    x = torch.ones(2)
    with pytest.raises(ValueError, match="`out` is read-only"):
        wz.torch.function(cube, outputs="x")(x, x)
    with pytest.raises(ValueError, match="has no parameter 'result'"):
        wz.torch.function(cube, outputs="result")
    with pytest.raises(TypeError, match="`x` must be one array of the library"):
        wz.torch.function(cube, outputs="out")(np.ones(2), x)
    with pytest.raises(TypeError, match="`x` must be one array of the library"):
        wz.torch.function(cube, outputs="out")(wz.ones(2), x)
    with pytest.raises(RuntimeError, match=r"use `torch\.func\.jacrev`"):
        torch.autograd.functional.jacobian(cube_op, x, vectorize=True)
    with pytest.raises(RuntimeError, match=r"use `torch\.export`"):
        torch.jit.trace(lambda x: cube_op(x), x)
