"""Finds devices by name. Each is opened once, when it is first asked for."""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from wootz.errors import DeviceError
from wootz.native import locks
from wootz.provenance import host_only
from wootz.runtime import watching
from wootz.runtime.base import Device

DeviceLike: TypeAlias = Device | str

_OPTIONS = {
    "metal": ("api_version", "compiler"),
    "emulator": ("api_version", "compiler", "races", "system"),
}

_opened: dict[Any, Device] = {}
_lock = locks.new()
_inherited: list[Device] = []
"""The GPUs that a parent opened before it forked. None of their work is this process's."""


@host_only
def device(name: DeviceLike | None = None, **options: Any) -> Device:
    """The device called `name`: "metal", "emulator", "cuda", "cuda:1", "cpu" or "python".

    With no name, the one that new arrays go to. Metal and the emulator take the options
    `api_version` and `compiler`, and the emulator `races` and `system`. Raises `DeviceError` if it
    is absent.
    """
    if name is None:
        return _default(options)
    if isinstance(name, Device) and not options:
        return name
    if not isinstance(name, str):
        raise TypeError(f"a device is named by a string, such as 'cpu', not by {name!r}")
    if unknown := options.keys() - _OPTIONS.get(name, ()):
        known = ", ".join(_OPTIONS.get(name, ())) or "none"
        raise TypeError(f"the device {name!r} has no option {min(unknown)!r}; it has {known}")
    if name in _OPTIONS:
        from wootz.runtime import metal

        chosen = metal.resolve_options(options.get("api_version"), options.get("compiler"))
        options |= dict(zip(_OPTIONS["metal"], chosen, strict=True))
        opener: Callable[..., Device] = metal.open_metal if name == "metal" else metal.open_emulator
        key = name, chosen, bool(options.get("races", True)), options.get("system", "macos26")
        return _once(key, lambda: opener(**options))
    if name == "cpu":
        from wootz.runtime.cpu import CpuDevice

        return _once(name, CpuDevice)
    if name == "python":
        from wootz.runtime.cpu import PythonDevice

        return _once(name, lambda: PythonDevice(device("cpu")))  # type: ignore[arg-type]
    if match := re.fullmatch(r"cuda(?::(\d+))?", name):
        from wootz.runtime.cuda import CudaDevice

        ordinal = int(match[1] or 0)
        return _once(ordinal, lambda: CudaDevice(ordinal))
    raise DeviceError(
        f"there is no device {name!r}; "
        "the names are 'metal', 'emulator', 'cuda', 'cuda:N', 'cpu', 'python'"
    )


def device_or_cpu(name: DeviceLike) -> Device:
    """Where something that was stored on the device `name` is loaded."""
    try:
        return device(name)
    except DeviceError:
        return device("cpu")


def _default(options: dict[str, Any]) -> Device:
    if not (name := os.environ.get("WOOTZ_DEVICE")):
        best = _once("best", lambda: device([*_gpus(), "cpu"][0]))
        return device(best.name, **options) if options else best
    try:
        return device(name, **options)
    except DeviceError as error:
        raise DeviceError(f"WOOTZ_DEVICE is {name!r}, but {error}") from None


def _once(key: Any, open_device: Callable[[], Device]) -> Device:
    if key not in _opened:
        with _lock, watching.hidden():
            if key not in _opened:
                _opened[key] = open_device()
    return _opened[key]


def _gpus() -> list[str]:
    from wootz.runtime.cuda.driver import device_count

    names: list[str] = []
    if sys.platform == "darwin":
        with contextlib.suppress(DeviceError):
            names.append(device("metal").name)
    return names + [f"cuda:{n}" if n else "cuda" for n in range(device_count())]


@host_only
def devices() -> list[Device]:
    """The devices that are present, fastest first."""
    emulator = ["emulator"] if importlib.util.find_spec("ziglang") else []
    return [device(name) for name in (*_gpus(), "cpu", *emulator, "python")]


@host_only
def synchronize() -> None:
    """Wait for every device, and raise the fault of a kernel if there was one."""
    opened = _own_devices()
    for each in opened:
        each.wait()
    # Only now, so that one device's fault leaves no other's work unfinished.
    for each in opened:
        each.synchronize()


def _own_devices() -> list[Device]:
    return [each for each in _opened.copy().values() if each not in _inherited]


def _disown_gpus() -> None:
    _inherited[:] = [each for each in _opened.values() if not each.is_host]


def _report_at_exit() -> None:
    """Show what kernels printed, and any fault, if nothing waited for them."""
    for each in _own_devices():
        try:
            if each.may_report:
                each.synchronize()
        except Exception as error:
            print(f"wootz: nothing waited for this error on {each}:", file=sys.stderr)
            sys.__excepthook__(type(error), error.with_traceback(None), None)


os.register_at_fork(after_in_child=_disown_gpus)
atexit.register(_report_at_exit)
