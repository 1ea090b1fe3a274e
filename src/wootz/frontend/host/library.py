"""Calls of the array library from a host function.

Heavy work is not inlined. The compiled code lends its arrays to a routine of `array/routines.py`,
which runs the kernels that a `wz.Array` would. That costs some tens of microseconds, so a caller
keeps small jobs to itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int64, uint8
from wootz.frontend.context import Context
from wootz.frontend.operations import views
from wootz.frontend.values import View
from wootz.ir import ops
from wootz.ir.core import Value
from wootz.ir.types import Pointer, Space
from wootz.native.library_calls import LibraryRequest, Option, claim


def call_library(
    cx: Context, routine: str, outputs: Sequence[View], inputs: Sequence[View], **options: Option
) -> None:
    """Have `routine` fill `outputs`, which are new arrays. Its exception becomes a fault."""
    assert cx.host
    if cx.modes and any(output.dtype.kind in "fc" for output in outputs):
        cx.fail(f"`{routine}` has no derivative here", "give it a rule with `wz.custom_jvp`")
    cx.host.flush()
    b, arrays = cx.b, [*outputs, *inputs]
    request = LibraryRequest(routine, [(x.dtype.name, len(x.shape)) for x in arrays], options)
    text = b(ops.table, type=Pointer(Space.CONSTANT, uint8), data=request.encoded())
    words: list[Value] = [b(ops.address, text)]
    for k, array in enumerate(arrays):
        first = views.addresses(cx, array)[0]
        address = b(ops.lend, array.pointer, first, type=int64, writes=k < len(outputs))
        words += [address, *array.shape, *array.strides]
    ticket = b(ops.library, *words, type=int64)
    site = cx.site(lambda numbers: claim(int(next(numbers))), ticket)
    b.effect(ops.check, b(ops.eq, ticket, 0), ticket, site=site)
