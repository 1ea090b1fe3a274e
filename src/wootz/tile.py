"""Tiles: blocks of numbers that a whole thread block holds as one value.

A tile's shape is known at compile time. Operations on tiles are group operations, so they need
uniform control, and the numbers that they take must be the same in every thread.

Called as `wz.tile(x, repetitions)`, this is the array API's function that repeats an array.
"""

import sys
from types import ModuleType

from wootz.language.tile import *  # noqa: F403
from wootz.language.tile import __all__ as __all__
from wootz.numpy import joining
from wootz.places import publish


class _Callable(ModuleType):
    is_inlined = True
    __call__ = __wrapped__ = staticmethod(joining.tile)


publish(__name__, map(globals().get, __all__))
sys.modules[__name__].__class__ = _Callable
