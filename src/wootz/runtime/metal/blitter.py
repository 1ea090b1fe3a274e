"""Copies and fills at any offset and size.

On macOS a blit moves whole 4-byte words at aligned offsets. Two small kernels do the rest: the
ragged ends, and copies whose two sides start at different places within a word.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator
from typing import TypeAlias

from wootz.integers import cdiv
from wootz.runtime.metal.compiler import Compiler, Pipeline
from wootz.runtime.metal.program import fold_groups
from wootz.runtime.metal.queue import WAVE, Place, Queue

Step: TypeAlias = Callable[[], None]

_GROUP_SIZE = 64
_BYTES_PER_THREAD = 16

_SOURCE = f"""
#include <metal_stdlib>

struct Work {{ ulong size; ulong byte; }};

kernel void copy_bytes(constant Work& work [[buffer(0)]],
                       device uchar* to [[buffer(1)]],
                       const device uchar* from [[buffer(2)]],
                       uint3 position [[thread_position_in_grid]],
                       uint3 grid [[threads_per_grid]]) {{
    ulong start = (ulong(position.y) * grid.x + position.x) * {_BYTES_PER_THREAD};
    for (ulong i = start; i < start + {_BYTES_PER_THREAD} && i < work.size; ++i) to[i] = from[i];
}}

kernel void fill_end(constant Work& work [[buffer(0)]],
                     device uchar* to [[buffer(1)]],
                     uint3 position [[thread_position_in_grid]]) {{
    if (position.x < work.size) to[position.x] = uchar(work.byte);
}}
"""


class Blitter:
    """Prepares the steps that queue a copy or a fill."""

    def __init__(self, compiler: Compiler, queue: Queue) -> None:
        self._compiler = compiler
        self._queue = queue
        self._pipelines: dict[str, Pipeline] = {}

    def copying(self, destination: Place, source: Place, size: int) -> Iterator[Step]:
        in_step = (destination[1] - source[1]) % 4 == 0
        pieces = _split(destination[1], size) if in_step or not size else [(0, size, False)]
        for skip, length, whole_words in pieces:
            to, origin = (destination[0], destination[1] + skip), (source[0], source[1] + skip)
            if whole_words:
                yield functools.partial(self._queue.copy, to, origin, length)
            else:
                yield self._dispatch("copy_bytes", [to, origin], length)

    def filling(self, destination: Place, byte: int, size: int) -> Iterator[Step]:
        buffer, offset = destination
        for skip, length, whole_words in _split(offset, size):
            if whole_words:
                yield functools.partial(self._queue.fill, (buffer, offset + skip), byte, length)
            else:
                yield self._dispatch("fill_end", [(buffer, offset + skip)], length, byte)

    def _dispatch(self, name: str, places: list[Place], size: int, byte: int = 0) -> Step:
        if name not in self._pipelines:
            library = self._compiler.compile(_SOURCE)
            self._pipelines[name] = self._compiler.pipeline(library, name, {})
        pipeline = self._pipelines[name]
        pipeline.check_group(_GROUP_SIZE)
        return functools.partial(
            self._queue.dispatch,
            pipeline,
            [struct.pack("<QQ", size, byte), *map(self._queue.binding, places)],
            [buffer for buffer, _ in places],
            fold_groups(cdiv(size, _GROUP_SIZE * _BYTES_PER_THREAD), _GROUP_SIZE),
            (_GROUP_SIZE, 1, 1),
            cdiv(size, _BYTES_PER_THREAD * WAVE),
        )


def _split(offset: int, size: int) -> Iterator[tuple[int, int, bool]]:
    """Cut `size` bytes at `offset` into pieces: (start, length, whether it is whole words)."""
    head = min(-offset % 4, size)
    body = (size - head) // 4 * 4
    pieces = (0, head, False), (head, body, True), (head + body, size - head - body, False)
    return (piece for piece in pieces if piece[1])
