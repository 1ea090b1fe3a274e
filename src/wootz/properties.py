"""`functools.cached_property`, less the lock that Python 3.11 gives it and a fork could inherit."""

import contextlib
import functools
import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, compute):
            super().__init__(compute)
            self.lock = contextlib.nullcontext()
