"""The "python" device: a kernel's own function, run by CPython for one thread after another.

The compiler makes no code for it. So a debugger sees ordinary frames, and the results are a second
opinion on the compiled code's.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from wootz.compiler.concurrency import translating
from wootz.frontend.kernel import Translation, translate_kernel
from wootz.language.matrices import MatrixValue
from wootz.launch.arguments import members
from wootz.launch.call import Invocation
from wootz.launch.cpython.memory import CheckedArray
from wootz.launch.cpython.overflow import Overflows
from wootz.launch.cpython.threads import Scheduler
from wootz.launch.staging import note_footprint
from wootz.runtime import watching
from wootz.runtime.view import Strided, as_numpy


def launch(function: FunctionType, given: Invocation, device: Any, *, boundscheck: bool) -> None:
    """Host arrays are used where they are. A fault waits, as on any device, with its traceback."""
    bound, positional, grid, arrays = given
    call = given.in_place(wants_alignment=False)  # Refuses what no device can take.
    views = call.views
    memories = {key: as_numpy(view).view(CheckedArray) for key, view in views.items()}
    values = [b.value if b.is_const else _with_memories(b.value, memories) for b in bound]
    keywords = {bound[k].name: values[k] for k in range(positional, len(bound))}
    body = functools.partial(function, *values[:positional], **keywords)

    def translate() -> Translation:
        with translating():
            return translate_kernel(function, call.signature, boundscheck=boundscheck)

    def run() -> None:
        if fault := Scheduler(function.__name__, body, grid, Overflows(translate)).all_threads():
            device.status.keep(fault)

    note_footprint(arrays, [key for key, view in views.items() if view._writable])
    watching.call(device, function.__name__, run)
    if not all(isinstance(array.given, Strided) for array in arrays.values()):
        device.synchronize_implicitly()


def _with_memories(value: Any, memories: Mapping[int, CheckedArray]) -> Any:
    if id(value) in memories:
        return memories[id(value)]
    if isinstance(value, MatrixValue) or (parts := members(value)) is None:
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_with_memories(part, memories) for _, part in parts])
    rebuilt = copy.copy(value)
    for name, part in parts:
        object.__setattr__(rebuilt, name, _with_memories(part, memories))
    return rebuilt
