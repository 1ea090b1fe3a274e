"""How a compiled Wootz kernel takes its arguments and finds its place in the grid.

Slot 0 holds one 8-byte word for each argument. The first 30 pointers are bound to slots 1 to 30;
later ones are found only by the addresses in their words. Groups are numbered along x, and along
y too where x alone would pass 2**32 threads; the kernel ignores the groups that this adds.
`launch/dispatch/metal.py` must agree with this.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence

from wootz.errors import DeviceError
from wootz.integers import cdiv
from wootz.runtime.base import Device, Pointer, Program
from wootz.runtime.metal.compiler import Pipeline
from wootz.runtime.metal.frameworks import AXIS_LIMIT, INLINE_LIMIT, SLOTS, Size
from wootz.runtime.metal.memory import MetalBuffer, bindable, staged
from wootz.runtime.metal.queue import WAVE, Binding, Queue


class MetalProgram(Program):
    wave = WAVE

    def __init__(self, device: Device, queue: Queue, pipeline: Pipeline) -> None:
        self._device = device
        self.queue = queue
        self.pipeline = pipeline

    def most_groups(self, words: int, pointers: int, group_size: int) -> int:
        """How many groups a plain launch may have: one row, with all its arguments in slots."""
        self.pipeline.check_group(group_size)
        return AXIS_LIMIT // group_size if 8 * words <= INLINE_LIMIT and pointers < SLOTS else 0

    def launch(self, arguments: Sequence[int | Pointer], groups: int, group_size: int) -> None:
        self.bind(arguments, groups, group_size)()

    def bind(
        self, arguments: Sequence[int | Pointer], groups: int, group_size: int
    ) -> Callable[[], None]:
        self.pipeline.check_group(group_size)
        grid = fold_groups(groups, group_size)
        device = self._device
        words: list[int] = []
        bindings: list[Binding] = [None]
        buffers: list[MetalBuffer] = []
        for argument in arguments:
            if isinstance(argument, Pointer):
                place = buffer, offset = bindable(device, argument)
                words.append(buffer.address + offset)
                bindings.append(self.queue.binding(place))
                buffers.append(buffer)
            else:
                words.append(argument)
        unbound = buffers[SLOTS - 1 :]
        if unbound:
            del bindings[SLOTS:]
            if not unbound[0].address:
                raise DeviceError(
                    f"this GPU has no buffer addresses, so a kernel can take {SLOTS - 1} arrays"
                )
        bindings[0] = block = struct.pack(f"<{len(words)}q", *words) or bytes(8)
        if len(block) > INLINE_LIMIT:
            buffers.append(staged(device, block))
            bindings[0] = self.queue.binding((buffers[-1], 0))
        waves = cdiv(groups * group_size, WAVE)
        launch = self.pipeline, bindings, buffers, grid, (group_size, 1, 1), waves
        return functools.partial(self.queue.dispatch, *launch, False, unbound)


def fold_groups(groups: int, group_size: int) -> Size:
    """At least `groups` groups, in as few rows as keep each axis within Metal's limit."""
    rows = cdiv(groups, AXIS_LIMIT // group_size)
    if not 0 < rows <= AXIS_LIMIT:
        raise ValueError(f"Metal cannot launch {groups:,} groups of {group_size} threads")
    return cdiv(groups, rows), rows, 1
