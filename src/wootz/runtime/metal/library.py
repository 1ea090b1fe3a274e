"""Kernels that were written by hand or by another compiler, dispatched in Metal's own terms."""

from __future__ import annotations

import difflib
import math
import operator
from collections.abc import Mapping, Sequence

from wootz.integers import cdiv
from wootz.runtime.base import Device, Pointer
from wootz.runtime.metal.compiler import Compiler, Pipeline
from wootz.runtime.metal.frameworks import AXIS_LIMIT, INLINE_LIMIT, SLOTS, Handle, Size
from wootz.runtime.metal.memory import bindable, staged
from wootz.runtime.metal.parameters import DeclaredParameter, Number
from wootz.runtime.metal.queue import WAVE, Binding, Queue


class MetalLibrary:
    """The functions of one source text or metallib. Each is built when it is first dispatched."""

    def __init__(self, device: Device, queue: Queue, compiler: Compiler, handle: Handle) -> None:
        self.device = device
        self.names = compiler.names(handle)
        self._queue = queue
        self._compiler = compiler
        self._handle = handle
        self._pipelines: dict[object, tuple[Pipeline, dict[int, DeclaredParameter]]] = {}

    def require(self, name: str) -> None:
        if name not in self.names:
            close = difflib.get_close_matches(str(name), self.names, n=3)
            hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise KeyError(f"the library has no function named {name!r}{hint}")

    def dispatch(
        self,
        name: str,
        bindings: Sequence[Pointer | bytes | None],
        *,
        threads: Sequence[int] | None = None,
        groups: Sequence[int] | None = None,
        group_size: Sequence[int],
        constants: Mapping[int, Number] | None = None,
    ) -> None:
        """Queue a kernel over exactly `threads` threads or over `groups` groups, as (x, y, z).

        `bindings` go to the slots in order, and `None` leaves one unbound. Missing axes are 1, and
        an empty grid does nothing. An unknown name is a `KeyError`.
        """
        if (threads is None) == (groups is None):
            raise TypeError("give the number of threads or the number of groups, and not both")
        if len(bindings) > SLOTS:
            raise ValueError(f"Metal has {SLOTS} buffer slots, and {len(bindings)} were given")
        group = _size("the group size", group_size)
        if groups is None:
            grid = extent = _size("the grid", threads or ())
        else:
            grid = _size("the number of groups", groups)
            extent = grid[0] * group[0], grid[1] * group[1], grid[2] * group[2]
        if max(extent) > AXIS_LIMIT:
            raise ValueError(
                f"an axis of a Metal grid has under 2**32 threads, not {max(extent):,}"
            )
        pipeline, _ = self.built(name, constants or {})
        pipeline.check_group(math.prod(group))
        bound = [self._binding(slot, binding) for slot, binding in enumerate(bindings)]
        if all(grid):
            buffers = [binding[0] for binding in bound if isinstance(binding, tuple)]
            bound = [self._queue.binding(b) if isinstance(b, tuple) else b for b in bound]
            sizes = grid, group, cdiv(math.prod(extent), WAVE)
            self._queue.dispatch(pipeline, bound, buffers, *sizes, exact=groups is None)

    def built(
        self, name: str, constants: Mapping[int, Number]
    ) -> tuple[Pipeline, dict[int, DeclaredParameter]]:
        """A function's pipeline, and its parameters by slot."""
        # Equality would confuse 1 with 1.0 and 0.0 with -0.0, and never find a NaN again.
        key = name, frozenset((operator.index(i), repr(value)) for i, value in constants.items())
        if key not in self._pipelines:
            self.require(name)
            self._pipelines[key] = self._compiler.reflected(self._handle, name, constants)
        return self._pipelines[key]

    def _binding(self, slot: int, binding: Pointer | bytes | None) -> Binding:
        if binding is None:
            return None
        if isinstance(binding, Pointer):
            return bindable(self.device, binding)
        if not isinstance(binding, bytes):
            raise TypeError(f"slot {slot} cannot be bound to a {type(binding).__name__}")
        if not binding:
            raise ValueError(f"slot {slot} cannot be bound to no bytes")
        return binding if len(binding) <= INLINE_LIMIT else (staged(self.device, binding), 0)


def _size(what: str, axes: Sequence[int]) -> Size:
    if not 1 <= len(axes) <= 3 or min(map(operator.index, axes)) < 0:
        raise ValueError(f"{what} must be 1 to 3 numbers, none negative, not {tuple(axes)}")
    x, y, z = map(operator.index, (*axes, 1, 1)[:3])
    return x, y, z
