"""Makes the objects that a host function returned, or raises its fault."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wootz.dtypes import DType, int64
from wootz.frontend.function import ResultDecoder
from wootz.launch.arguments import ArrayArgument, array_argument
from wootz.native import activation
from wootz.runtime import registry, reports, sharing
from wootz.runtime.base import Device
from wootz.runtime.view import Strided, as_numpy, extent

_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


class _Allocation:
    """Memory that the function allocated, which its arrays now keep alive."""

    def __init__(self, address: int) -> None:
        self.address, self.free = address, _free

    def __del__(self) -> None:
        self.free(self.address)


def device_of(arrays: Iterable[Any]) -> Device:
    """Where a host function runs: on the "python" device if an array is there, else the CPU."""
    homes = {array._buffer.device.name for array in arrays if isinstance(array, Strided)}
    return registry.device("python" if "python" in homes else "cpu")


def receive(make: ResultDecoder, array_class: type[Strided], record: Any, *arguments: Any) -> Any:
    """`record` is the call's activation, and `arguments` are the arrays that it was given."""
    words = np.frombuffer(record, np.int64)
    arrays = _Arrays(int(words[activation.KEPT]), array_class, arguments)
    # The first word of the status holds both the fault's flag and the count of what was printed.
    if words[activation.STATUS]:
        _deliver(words[activation.STATUS :].view(np.uint32))
    return make(map(int, words[activation.RESULTS :]), arrays.make)


def _deliver(status: Any) -> None:
    if fault := reports.deliver(status):
        try:
            raise fault
        finally:
            del fault  # Or it and this frame would keep each other, and the arguments, alive.


class _Arrays:
    """Makes returned arrays out of the list of blocks that starts at `block`, and the arguments."""

    def __init__(self, block: int, array_class: type[Strided], arguments: Sequence[Any]) -> None:
        self.array_class = array_class
        self.arguments = arguments
        self.blocks = {}
        while block:
            self.blocks[block + activation.BLOCK_HEADER] = _Allocation(block)
            block = ctypes.c_int64.from_address(block).value

    def make(
        self, address: int, offset: int, dtype: DType, shape: Sequence[int], steps: Sequence[int]
    ) -> Any:
        # A stride that no index multiplies may be any number, as in `x[1::sys.maxsize]`.
        layout = dtype, tuple(shape), tuple(int64.wrap(step * dtype.itemsize) for step in steps)
        offset = 0 if 0 in shape else offset
        owner: object = self.blocks.get(address)
        writable = True
        if not owner:
            sources = self.starting_at(address)
            writable = all(source.view._writable for source in sources)
            for _, given, view, _ in sources:
                is_whole = not offset and (view._dtype, view._shape, view._strides) == layout
                if is_whole and type(given) is not Strided:
                    return given
            owner = sources, [sharing.export(source.view._buffer) for source in sources]
        low, high = extent(shape, layout[2], dtype.itemsize)
        first = address + offset * dtype.itemsize
        buffer = device_of(self.arguments).borrow(first + low, high - low, owner)
        if address not in self.blocks:
            sharing.share(buffer)
        array = self.array_class(buffer, -low, *layout, writable)
        wants_numpy = any(isinstance(argument, np.ndarray) for argument in self.arguments)
        return as_numpy(array) if wants_numpy else array

    def starting_at(self, address: int) -> list[ArrayArgument]:
        given = (array_argument("", argument, "cpu") for argument in self.arguments)
        return [a for a in given if a.view._buffer.address + a.view._offset == address]
