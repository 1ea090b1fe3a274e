"""`wz.torch.function`."""

import numpy as np
import pytest
import torch
from harness.calculus import assert_close, normal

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


def test_a_second_derivative_is_an_error_and_not_zero():
    x = torch.tensor([2.0], requires_grad=True)
    (slope,) = torch.autograd.grad(cube_op(x) + x * x, x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiated again"):
        slope.backward()


def test_wrong_uses_are_refused():
    x = torch.ones(2)
    with pytest.raises(ValueError, match="`out` is read-only"):
        wz.torch.function(cube, outputs="x")(x, x)
    with pytest.raises(ValueError, match="has no parameter 'result'"):
        wz.torch.function(cube, outputs="result")
    with pytest.raises(TypeError, match="`x` must be one array of the library"):
        wz.torch.function(cube, outputs="out")(np.ones(2), x)
    with pytest.raises(TypeError, match="`x` must be one array of the library"):
        wz.torch.function(cube, outputs="out")((x, x), x)
