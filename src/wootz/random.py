"""`wz.random`: streams of random numbers in kernels, and generators of random arrays."""

from wootz.array.algorithms.random import Generator, default_rng
from wootz.language.random import Stream, stream
from wootz.places import publish

__all__ = ["Generator", "Stream", "default_rng", "stream"]

publish(__name__, map(globals().get, __all__))
