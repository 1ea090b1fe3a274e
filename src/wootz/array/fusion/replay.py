"""Repeats a fused call's launches without running its Python.

That is right where the function is pure, is given arrays of the same forms and the same other
values, and does nothing to a device but compute its results.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from wootz.array.core import Array
from wootz.array.fusion.graph import Run
from wootz.array.layouts import StridedLayout
from wootz.dtypes import DType


class _Source(NamedTuple):
    """The array with this `number`, or the view of it that `layout` gives from its own start."""

    number: int
    layout: StridedLayout | None = None
    dtype: DType | None = None
    writable: bool = True

    def view(self, arrays: Sequence[Array]) -> Array:
        base = arrays[self.number]
        if not self.layout:
            return base
        offset, shape, strides = self.layout
        moved = StridedLayout(base._offset + offset, shape, strides)
        return base._viewed(moved, self.dtype, writable=self.writable)


class Replay:
    """The launches of one call. Its arrays are numbered: the arguments, those that the function
    names, and then the launches' results. A replay that `is_spoilt` cannot be replayed.
    """

    def __init__(self, arguments: Sequence[Any], named: Sequence[Array]) -> None:
        self.is_spoilt = False
        self._named, self._count = named, len(arguments)
        self._arrays = [*arguments, *named]
        self._launches: list[tuple[Run, list[Any]]] = []
        self._result: Any = None

    def write(self, run: Run, operands: Sequence[object], results: Sequence[Array]) -> None:
        self._launches.append((run, [self._source(operand) for operand in operands]))
        self._arrays += results

    def close(self, result: object) -> None:
        """Note what the function returned, and let go of this call's arrays."""
        items = result if type(result) is tuple else [result]
        self.is_spoilt |= not all(type(item) is Array for item in items)
        sources = [] if self.is_spoilt else [self._source(item) for item in items]
        self._result = sources if type(result) is tuple else next(iter(sources), None)
        self._arrays = []

    def _source(self, value: object) -> Any:
        if not isinstance(value, Array):
            return value
        arrays = [(k, x) for k, x in enumerate(self._arrays) if isinstance(x, Array)]
        found = [(k, x) for k, x in arrays if x is value]
        found = found or [(k, x) for k, x in arrays if x._buffer is value._buffer]
        # Another call passes one array twice where this does, but need share no other memory.
        if len({(id(x), k < self._count) for k, x in found}) != 1:
            self.is_spoilt = True
            return None
        index, base = found[0]
        if base is value:
            return _Source(index)
        layout = value._layout._replace(offset=value._offset - base._offset)
        return _Source(index, layout, value._dtype, value._writable)

    def run(self, arguments: Sequence[Any]) -> object:
        arrays = [*arguments, *self._named]
        for run, sources in self._launches:
            arrays += run([x.view(arrays) if type(x) is _Source else x for x in sources])
        if type(self._result) is list:
            return tuple([source.view(arrays) for source in self._result])
        return self._result.view(arrays)
