"""Arrays in a device's memory.

Called as `wz.array(obj)`, this package is NumPy's function: `asarray`, but a copy by default.
"""

import sys
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    def __call__(self, obj: object, /, *arguments: Any, **options: Any) -> object:
        from wootz.array.creation import asarray

        options.setdefault("copy", True)
        return asarray(obj, *arguments, **options)


sys.modules[__name__].__class__ = _Callable
