"""Holds the derivatives of a function of arrays against NumPy's central differences."""

import numpy as np

import wootz as wz


def differences(f, point, step=1e-6):
    """The gradient of a function of NumPy's float64 arrays, which gets copies."""
    gradients = [np.zeros_like(x) for x in point]
    for k, gradient in enumerate(gradients):
        for at in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = [x.copy() for x in point]
                moved[k][at] += sign * step
                gradient[at] += sign * f(*moved) / (2 * step)
    return gradients


def check_gradient(f, point, device, *, forwards=False, **options):
    """`f` takes `np` or `wz`, and then arrays. Its result is summed with uneven weights."""
    dtype, tolerance = (np.float64, 1e-6) if device.is_host else (np.float32, 2e-3)
    shape = np.shape(f(np, *[x.copy() for x in point]))
    weights = np.cos(np.arange(np.prod(shape))).reshape(shape)
    expected = differences(lambda *given: (f(np, *given) * weights).sum(), point)
    *arrays, ours = [wz.array(x, dtype, device=device) for x in (*point, weights)]

    def total(*given):
        return (f(wz, *given) * ours).sum()

    found = wz.grad(total, range(len(point)), **options)(*arrays)
    for own, gradient in zip(found, expected, strict=True):
        np.testing.assert_allclose(own.numpy(), gradient, rtol=tolerance, atol=tolerance)
    if forwards:
        slope = sum((x * gradient).sum() for x, gradient in zip(point, expected, strict=True))
        tangent = wz.jvp(total, arrays, arrays)[1]
        np.testing.assert_allclose(float(tangent), slope, rtol=tolerance, atol=tolerance)
