"""What Metal requires of its caller. Real Metal may abort, skip the work or give wrong data."""

from __future__ import annotations

import enum


class ValidationRule(enum.Enum):
    GROUP_SIZE = "a group has no more threads than its pipeline allows"
    GRID_SIZE = "sizes are positive, and an axis has under 2**32 threads"
    GROUP_MEMORY = "static and dynamic threadgroup memory total at most 32,768 bytes"
    GROUP_MEMORY_STEP = "a threadgroup memory length is a multiple of 16"
    SLOT = "buffer slots are 0 to 30, and within an argument table"
    INLINE_BYTES = "setBytes takes at most 4096 bytes"
    BOUND = "a dispatch has a pipeline, and every slot that it uses is bound"
    OFFSET = "a bound offset is inside its buffer, and aligned for its type"
    BUFFER_LENGTH = "a buffer has at least one byte, and no more than the device's limit"
    STORAGE = "a buffer is shared or private, and the CPU touches only shared ones"
    BLIT_RANGE = "a blit is whole 4-byte words inside its buffers"
    BLIT_OVERLAP = "the two sides of a copy do not overlap"
    SPECIALISED = "a function that has constants is specialised, with values of their types"
    OBJECT = "the address of an object is that of one which is alive"
    AUTORELEASE_POOL = "command buffers and encoders are made inside an autorelease pool"
    ONE_ENCODER = "a command buffer has one open encoder, and only that one takes commands"
    ENCODER_ENDED = "an encoder is ended before an event, a commit or its own release"
    SINGLE_USE = "a Metal 3 command buffer is committed once, and takes nothing afterwards"
    QUEUE_DEPTH = "a queue has at most 64 unfinished command buffers"
    COMMITTED = "only a committed command buffer is waited for"
    BEGIN_AND_END = "a Metal 4 command buffer is begun, encoded, ended and committed, in that order"
    ALLOCATOR_SHARED = "an allocator serves one open command buffer"
    EARLY_RESET = "an allocator is reset only when all its work is complete"
    ALIVE = "what Metal 4 work uses stays alive until the work is complete"
    RESIDENT = "a buffer that Metal 4 work uses is in a committed residency set"
    BARRIER = "a barrier stands between Metal 4 commands that depend on each other"


class Misuse(RuntimeError):
    """A caller of Metal broke `rule`. It is no `DeviceError`, so that nothing falls back on it."""

    def __init__(self, rule: ValidationRule, detail: str) -> None:
        super().__init__(rule, detail)
        self.rule = rule
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail}, but Metal requires that {self.rule.value}"
