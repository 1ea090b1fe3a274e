"""`Kernel.inspect`: the code for any target, on any machine."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from wootz.compiler import emit, pipeline
from wootz.compiler.targets import Cpu, Cuda, Metal, Target
from wootz.errors import DeviceError
from wootz.ir.printer import function_text
from wootz.launch.specialise import Specialisation, target_of
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.runtime.cpu import host

FORMS = ("ir", "msl", "air", "metallib", "ptx", "llvm", "asm")


def target_for(form: str, device: Device | str | None) -> Target:
    """The target that has `form`: the device's own if it is of that kind, and else the oldest."""
    if form not in FORMS:
        raise ValueError(f"`target` must be one of {', '.join(map(repr, FORMS))}, not {form!r}")
    own = _own_target(device)
    if form == "ptx":
        return own if isinstance(own, Cuda) else Cuda()
    if form == "ir" and own:
        return own
    if form in ("ir", "llvm", "asm"):
        return Cpu(host.machine())
    metal = own if isinstance(own, Metal) else Metal()
    return dataclasses.replace(metal, compiler="msl" if form == "msl" else "air")


def _own_target(device: Device | str | None) -> Target | None:
    if device is None or device == "cpu":
        return None
    with contextlib.suppress(DeviceError):
        return target_of(registry.device(device))
    kind = str(device).partition(":")[0]
    if kind not in ("cuda", "metal", "emulator"):
        raise DeviceError(f"there is no device {device!r}")
    return Cuda() if kind == "cuda" else Metal()


def code(
    form: str, specialisation: Specialisation, numbers: Sequence[Any], target: Target
) -> str | bytes:
    with pipeline.compiling():
        function = specialisation.specialised(numbers).function
        if form == "ir":
            return function_text(function)
        geometry, fastmath = specialisation.translation.geometry, specialisation.options.fastmath
        lowered, layout = pipeline.lower(function, geometry, target, fastmath=fastmath)
        if form == "llvm":
            assert isinstance(target, Cpu)
            return str(emit.optimised(lowered, layout.group_size, target))
        write = emit.binary if form == "metallib" else emit.assembly
        return write(lowered, layout.group_size, target)
