"""Functions that a kernel can call but that are not Python to be inlined."""

from __future__ import annotations

import functools
import sys
from types import BuiltinMethodType
from typing import cast

import numpy as np

from wootz.dtypes import DType
from wootz.frontend.intrinsics import (  # noqa: F401  Each adds to `BUILTINS`.
    arrays,
    cooperation,
    host,
    maths,
    python,
    sequences,
    threads,
    tiles,
)
from wootz.frontend.intrinsics.derivatives import rules, transforms  # noqa: F401
from wootz.frontend.intrinsics.table import BUILTINS
from wootz.frontend.operations.views import as_operand
from wootz.frontend.values import Builtin, Object
from wootz.language.elementwise import Elementwise
from wootz.numpy.dispatch import ArrayFunction


def find(callee: Object) -> Builtin | None:
    if builtin := BUILTINS.get(id(callee)):
        return builtin
    if isinstance(callee, DType) or (isinstance(callee, type) and issubclass(callee, np.generic)):
        return Builtin(str(callee), lambda cx, x=0, /: maths.convert(cx, callee, as_operand(cx, x)))
    if isinstance(callee, Elementwise):
        return maths.ufunc(callee.__name__)
    if isinstance(callee, np.ufunc):
        found = maths.ufunc(callee.__name__)
        return found and Builtin(found.name, maths.as_in_numpy(found.implementation))
    if isinstance(callee, ArrayFunction):
        return arrays.inlined(callee)
    is_method = isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, str | tuple)
    # Importing `ml_dtypes` takes longer than compiling a kernel, so that is left to who needs it.
    if is_method or callee is getattr(sys.modules.get("ml_dtypes"), "finfo", np.finfo):
        method = cast(BuiltinMethodType, callee)
        return Builtin(method.__name__, functools.partial(python.on_host, method))
    return None
