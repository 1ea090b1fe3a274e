"""Stand-ins for PyObjC's `Metal`, `objc` and `dispatch` modules.

Each class has the name of the Objective-C class or protocol that it plays, and each camel-case
method is a selector, called as PyObjC would have it called. The stand-ins are at least as strict
as Metal (`ValidationRule`), and run work only when it is waited for, so that a missing wait
gives old data.
"""

from __future__ import annotations

from types import SimpleNamespace

from wootz.emulator.api import buffers, capture, constants, libraries, metal4, objects
from wootz.emulator.api.device import MTLDevice
from wootz.emulator.api.objects import Class, DispatchData
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import SYSTEMS, System

__all__ = ["SYSTEMS", "Misuse", "System", "ValidationRule", "modules"]

_CLASSES = (
    libraries.MTLCompileOptions,
    libraries.MTLFunctionConstantValues,
    buffers.MTLResidencySetDescriptor,
    capture.MTLCaptureDescriptor,
    metal4.MTL4ArgumentTableDescriptor,
    metal4.MTL4CommitOptions,
)


def modules(
    system: str | System = "macos26", *, races: bool = True
) -> tuple[SimpleNamespace, SimpleNamespace, SimpleNamespace]:
    """`Metal`, `objc` and `dispatch`, for a new device that poses as `system`."""
    if not isinstance(system, System):
        if system not in SYSTEMS:
            choices = ", ".join(map(repr, SYSTEMS))
            raise ValueError(f"system must be one of {choices}, not {system!r}")
        system = SYSTEMS[system]
    device = MTLDevice(system, races)
    metal = SimpleNamespace(
        MTLCreateSystemDefaultDevice=lambda: device,
        MTLCopyAllDevices=lambda: [device],
        MTLCaptureManager=capture.MTLCaptureManager(system),
        **{name: value for name, value in vars(constants).items() if name.startswith("MTL")},
        **{kind.__name__: Class(kind, system) for kind in _CLASSES if kind.since <= system.macos},
    )
    foundation = {"NSURL": capture.NSURL}
    objc = SimpleNamespace(
        autorelease_pool=objects.autorelease_pool,
        lookUpClass=foundation.__getitem__,
        objc_object=objects.objc_object,
        pyobjc_id=objects.pyobjc_id,
    )
    return metal, objc, SimpleNamespace(dispatch_data_create=DispatchData)
