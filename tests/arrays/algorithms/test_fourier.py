"""`wz.fft`."""

import array_api_strict
import numpy as np
import pytest
from harness.algorithms import assert_like_numpy, assert_same, normal

import wootz as wz

CPU = wz.device("cpu")


@pytest.mark.parametrize("length", [1024 * 3, 17])
def test_single_precision_is_near_its_rounding_error(device, length):
    x = normal(2, length, dtype=np.complex64)
    expected = np.fft.fft(x.astype(complex)).astype(np.complex64)
    assert_same(wz.fft.fft(wz.asarray(x, device=device)), expected, device, tolerance=5e-7)


def test_real_transforms(device):
    def both(xp, x):
        return xp.fft.rfft(x.real), xp.fft.irfft(x, 6)

    assert_like_numpy(device, both, normal(2, 6, dtype=np.complex64), tolerance=1e-6)


@pytest.mark.parametrize("length", [1, 14])
def test_other_radices_in_double_precision(length):
    assert_like_numpy(
        CPU, lambda xp, x: xp.fft.ifft(x), normal(length, dtype=complex), tolerance=2e-15
    )


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: xp.fft.fft(x, n=2, axis=1, norm="ortho"),
        lambda xp, x: xp.fft.ifft(x, n=3, axis=0, norm="forward"),
        lambda xp, x: xp.fft.hfft(x, n=3),
        lambda xp, x: xp.fft.ihfft(xp.real(x), norm="ortho"),
        lambda xp, x: xp.fft.fftn(x, s=(2, -1), axes=(2, 0)),
        lambda xp, x: xp.fft.ifftn(x[:, :2, :2]),
        lambda xp, x: xp.fft.rfftn(xp.real(x), s=(2, 4), axes=(0, 2)),
        lambda xp, x: xp.fft.irfftn(x, axes=(0, 2), norm="forward"),
        lambda xp, x: xp.fft.fft(x[:0, :, :2]),
        lambda xp, x: (xp.fft.fftshift(x), xp.fft.ifftshift(x, axes=-1)),
        lambda xp, x: tuple(xp.fft.fftfreq(n, d=0.1, device=x.device) for n in (1, 4, 5)),
        lambda xp, x: xp.fft.rfftfreq(5, dtype=xp.float64, device=x.device),
    ],
)
def test_the_standards_keywords(expression):
    x = normal(2, 3, 3, dtype=complex)
    assert_like_numpy(CPU, expression, x, tolerance=1e-14, reference=array_api_strict)


def test_mistakes_are_numpys(device):
    x = wz.zeros(4, wz.complex64, device=device)
    with pytest.raises(ValueError, match=r"number of FFT data points \(0\)"):
        wz.fft.fft(x[:0])
    with pytest.raises(ValueError, match="`norm`"):
        wz.fft.ifft(x, norm="both")
    with pytest.raises(TypeError, match="real input, not complex64"):
        wz.fft.rfft(x)
    with pytest.raises(IndexError):
        wz.fft.fftn(x, axes=(1,))
