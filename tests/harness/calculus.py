"""Expected derivatives, from CPython in float64."""

import copy

import numpy as np

import wootz as wz


def differences(function, point, step=1e-6):
    """The Jacobian of `function` of the numbers `point`, with the inputs along the last axis."""
    point = np.array(point, np.float64)
    columns = [
        (np.array(function(*(point + change))) - np.array(function(*(point - change)))) / (2 * step)
        for change in step * np.eye(len(point))
    ]
    return np.stack(columns, axis=-1)


def floats(*values):
    return np.array(values, np.float32)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, tolerance, tolerance, equal_nan=False)


def assert_kernel_derivatives(device, kernel, model, *arrays, extra=(), tolerance=2e-4, **launch):
    """Hold `kernel`'s results, `jvp` and `vjp` against `model`, which does its work in NumPy.

    Each array is a dual. The `extra` arguments follow them.
    """
    sizes = np.cumsum([array.size for array in arrays])

    def split(flat):
        parts = np.split(np.array(flat), sizes[:-1])
        return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]

    def after(*numbers):
        state = split(numbers)
        model(*state, *copy.deepcopy(extra))
        return np.concatenate([part.ravel() for part in state])

    point = np.concatenate([array.ravel() for array in arrays])
    jacobian, seed = differences(after, point), normal(99, len(point))
    for mode, expected in ((kernel.jvp, jacobian @ seed), (kernel.vjp, seed @ jacobian)):
        primals, shadows = split(point), split(seed)
        mode(*map(wz.Dual, primals, shadows), *copy.deepcopy(extra), device=device, **launch)
        assert_close(np.concatenate(primals, axis=None), after(*point.tolist()), tolerance)
        assert_close(np.concatenate(shadows, axis=None), expected, tolerance)
