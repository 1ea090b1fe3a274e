"""The plans of one kernel, and the native function through which it is called."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import sysconfig
from collections.abc import Callable, Mapping
from typing import Any

from wootz.launch.arguments import ArrayArgument
from wootz.launch.call import Call
from wootz.launch.dispatch import dispatcher, steps
from wootz.launch.dispatch.writer import NoPlan, Writer
from wootz.launch.specialise import Specialisation, Variant
from wootz.native import translate
from wootz.runtime import watching
from wootz.runtime.base import Device

MAX_PLANS = 16

_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
# The dispatcher reads objects without locks, which only the GIL makes safe.
_SUPPORTED = sys.implementation.name == "cpython" and not sysconfig.get_config_var(
    "Py_GIL_DISABLED"
)


class Plans:
    """`entry` tries each plan, newest first, and then calls `general`."""

    def __init__(self, general: Callable[..., None]) -> None:
        self._plans: list[Any] = [general]
        self.entry = _new_entry(self._plans) if _SUPPORTED else general

    def add(
        self,
        positional: int,
        keywords: Mapping[str, Any],
        call: Call,
        arrays: Mapping[int, ArrayArgument],
        device: Device,
        specialisation: Specialisation,
        variant: Variant,
        new_writer: Callable[..., Writer] | None = None,
    ) -> None:
        if watching.watchers:
            return
        writer = (new_writer or Writer)(positional, keywords, device, specialisation)
        waits = any(array.is_host for array in arrays.values())
        self.write(writer, call, lambda: writer.launch(call, variant, waits=waits))

    def write(self, writer: Writer, call: Call, last_step: Callable[[], None]) -> None:
        try:
            # While anything watches, all work goes the general way, where it can be seen.
            writer.step(steps.ITEMS, writer.own_object(watching.watchers), 0)
            writer.arguments(call)
            last_step()
            if writer.objects > steps.MAX_OBJECTS or writer.most_words(call) > steps.MAX_WORDS:
                return
            # A step may read a little past its own operands.
            packed = struct.pack(f"{len(writer.words)}q24x", *writer.words)
        except (NoPlan, struct.error):
            return
        others = [plan for plan in self._plans[1:MAX_PLANS] if plan[0] != packed]
        self._plans[1:] = [(packed, writer.references), *others]


@functools.cache
def _definition() -> Any:
    """The `PyMethodDef` of every entry, which must outlive them all."""
    code, name = translate.load(dispatcher), ctypes.create_string_buffer(b"launch")
    definition = (ctypes.c_uint64 * 4)(
        ctypes.addressof(name), code["dispatch"], _FASTCALL_WITH_KEYWORDS
    )
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((code, name, definition)))
    return definition


def _new_entry(plans: list[Any]) -> Any:
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    return signature(("PyCFunction_NewEx", ctypes.pythonapi))(_definition(), plans, None)
