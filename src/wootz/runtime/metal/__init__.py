"""Apple GPUs, through PyObjC, and the emulator, through the very same code.

Nothing in this package imports `Metal` but `open_metal`. The rest is handed `Frameworks`, which
are PyObjC's modules or the emulator's stand-ins for them, and cannot tell which.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from typing import TYPE_CHECKING

from wootz.errors import DeviceError
from wootz.runtime.metal.device import MetalDevice
from wootz.runtime.metal.frameworks import WATCHDOG_VARIABLE, Frameworks
from wootz.runtime.metal.library import MetalLibrary
from wootz.runtime.metal.memory import MetalBuffer

if TYPE_CHECKING:
    from wootz.emulator.api import System

__all__ = [
    "MetalBuffer",
    "MetalDevice",
    "MetalLibrary",
    "metal_present",
    "open_emulator",
    "open_metal",
    "resolve_options",
]

_first_user = functools.cache(os.getpid)


def resolve_options(api_version: str | None, compiler: str | None) -> tuple[str, str]:
    """The options with their defaults filled in. Raises `ValueError` for an unknown one."""
    return (
        _choose("api_version", api_version, "WOOTZ_METAL_API_VERSION", ("auto", "3", "4")),
        _choose("compiler", compiler, "WOOTZ_METAL_COMPILER", ("msl", "air")),
    )


def _choose(option: str, given: str | None, variable: str, choices: tuple[str, ...]) -> str:
    if given is None:
        option, given = variable, os.environ.get(variable) or choices[0]
    if given not in choices:
        raise ValueError(f"{option} must be one of {', '.join(map(repr, choices))}, not {given!r}")
    return given


def metal_present() -> bool:
    """Whether this is a Mac with PyObjC's Metal installed. Loads nothing."""
    return _on_a_mac() and importlib.util.find_spec("Metal") is not None


def _on_a_mac() -> bool:
    return sys.platform == "darwin"


def open_metal(*, api_version: str | None = None, compiler: str | None = None) -> MetalDevice:
    """This Mac's GPU."""
    options = resolve_options(api_version, compiler)
    if not _on_a_mac():
        raise DeviceError(
            'the "metal" device needs a Mac; the "emulator" device runs the same code on any system'
        )
    os.environ.setdefault(WATCHDOG_VARIABLE, "1")
    try:
        import dispatch
        import Metal
        import objc
    except ImportError as error:
        raise DeviceError(
            f'the "metal" device needs PyObjC ({error}): '
            'pip install "pyobjc-framework-Metal>=13.1" "pyobjc-framework-libdispatch>=13.1"'
        ) from error
    return MetalDevice("metal", Frameworks(Metal, objc, dispatch, _first_user()), *options)


def open_emulator(
    *,
    api_version: str | None = None,
    compiler: str | None = None,
    races: bool = True,
    system: str | System = "macos26",
) -> MetalDevice:
    """A new Metal device in software, posing as `system`: a name in its `SYSTEMS`."""
    options = resolve_options(api_version, compiler)
    if importlib.util.find_spec("ziglang") is None:
        raise DeviceError(
            'the "emulator" device needs the `emulator` extra, for its C++ compiler: '
            'pip install ".[emulator]" in Wootz\'s source folder, or pip install ziglang'
        )
    from wootz.emulator.api import modules

    return MetalDevice("emulator", Frameworks(*modules(system, races=races)), *options)
