"""`wz.fft`: discrete Fourier transforms of arrays, at any length."""

from wootz.numpy.fft import *  # noqa: F403
from wootz.numpy.fft import __all__ as __all__
