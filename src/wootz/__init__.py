"""Wootz: write a GPU kernel as a plain Python function, and run it on Metal, NVIDIA or the CPU.

Importing it loads neither LLVM nor a driver; each comes with the first kernel that needs it.
"""

# ruff: noqa: F403

from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING

from wootz.native import locks as _locks  # noqa: F401  So that a fork waits for this import too.

# isort: split
from wootz.array.core import API_VERSIONS as _API_VERSIONS
from wootz.array.core import Array as Array
from wootz.array.creation import asarray as asarray
from wootz.array.creation import from_dlpack as from_dlpack
from wootz.dtypes import DType as DType
from wootz.dtypes import bfloat16 as bfloat16
from wootz.dtypes import bool_ as _bool
from wootz.dtypes import complex64 as complex64
from wootz.dtypes import complex128 as complex128
from wootz.dtypes import float16 as float16
from wootz.dtypes import float32 as float32
from wootz.dtypes import float64 as float64
from wootz.dtypes import int8 as int8
from wootz.dtypes import int16 as int16
from wootz.dtypes import int32 as int32
from wootz.dtypes import int64 as int64
from wootz.dtypes import uint8 as uint8
from wootz.dtypes import uint16 as uint16
from wootz.dtypes import uint32 as uint32
from wootz.dtypes import uint64 as uint64
from wootz.errors import CompileError as CompileError
from wootz.errors import DeviceError as DeviceError
from wootz.errors import PerformanceWarning as PerformanceWarning
from wootz.errors import RaceError as RaceError
from wootz.host import *
from wootz.language.derivatives import *
from wootz.language.elementwise import *
from wootz.language.loops import batch as batch
from wootz.language.loops import worker as worker
from wootz.language.matrices import load as load
from wootz.language.matrices import mat as mat
from wootz.language.matrices import vec as vec
from wootz.language.threads import Const as Const
from wootz.language.threads import cdiv as cdiv
from wootz.language.threads import grid_size as grid_size
from wootz.language.threads import index as index
from wootz.language.threads import local_array as local_array
from wootz.launch.kernel import Kernel as Kernel
from wootz.launch.kernel import kernel as kernel
from wootz.places import publish as _publish
from wootz.runtime.base import Device as Device
from wootz.runtime.registry import device as device
from wootz.runtime.registry import devices as devices
from wootz.runtime.registry import synchronize as synchronize
from wootz.runtime.threads import threads as threads
from wootz.runtime.threads import workers as workers

if TYPE_CHECKING:
    from wootz import fft as fft
    from wootz import linalg as linalg
    from wootz import metal as metal
    from wootz import random as random
    from wootz import testing as testing
    from wootz import tile as tile
    from wootz.array.fusion import *
    from wootz.array.inspection import *
    from wootz.array.mapping import Ref as Ref
    from wootz.interop import mlx as mlx
    from wootz.interop import torch as torch
    from wootz.interop.shapes import ShapeDtype as ShapeDtype
    from wootz.language import atomic as atomic
    from wootz.language import group as group
    from wootz.language import simd as simd
    from wootz.launch.autotune import autotune as autotune
    from wootz.numpy.associative import *
    from wootz.numpy.contraction import *
    from wootz.numpy.creation import *
    from wootz.numpy.indexing import *
    from wootz.numpy.joining import concat as concat
    from wootz.numpy.joining import concatenate as concatenate
    from wootz.numpy.joining import diff as diff
    from wootz.numpy.joining import hstack as hstack
    from wootz.numpy.joining import repeat as repeat
    from wootz.numpy.joining import roll as roll
    from wootz.numpy.joining import stack as stack
    from wootz.numpy.joining import vstack as vstack
    from wootz.numpy.logic import *
    from wootz.numpy.padding import *
    from wootz.numpy.primitives import map as map
    from wootz.numpy.products import *
    from wootz.numpy.reductions import *
    from wootz.numpy.shapes import *
    from wootz.numpy.sorting import *
    from wootz.profiling import Profile as Profile
    from wootz.profiling import Timing as Timing
    from wootz.profiling import benchmark as benchmark
    from wootz.profiling import profile as profile
    from wootz.recording import Recording as Recording
    from wootz.recording import record as record
    from wootz.scripting import from_source as from_source

__version__ = "0.1.0"

__array_api_version__ = _API_VERSIONS[-1]

bool = _bool
newaxis = None

_EAGER = [
    name
    for name, thing in globals().items()
    if name[0] != "_" and name != "TYPE_CHECKING" and not isinstance(thing, _ModuleType)
]
_MODULES = {
    **{name: name for name in ("fft", "linalg", "metal", "random", "testing", "tile")},
    **{name: f"interop.{name}" for name in ("jax", "mlx", "torch")},
    **{name: f"language.{name}" for name in ("atomic", "group", "simd")},
}
_LAZY = {
    "array.fusion": "fuse",
    "array.inspection": "__array_namespace_info__ can_cast finfo iinfo isdtype result_type",
    "array.mapping": "Ref",
    "interop.shapes": "ShapeDtype",
    "launch.autotune": "autotune",
    "profiling": "Profile Timing benchmark profile",
    "recording": "Recording record",
    "scripting": "from_source",
}
_HOMES = {name: home for home, names in _LAZY.items() for name in names.split()}

_publish(__name__, [globals()[name] for name in _EAGER])

if not TYPE_CHECKING:

    def __getattr__(name):
        """Array functions, and modules that import much, wait until they are named."""
        if name in _MODULES:
            found = _import_module(f"wootz.{_MODULES[name]}")
        elif name in _HOMES:
            module = _import_module(f"wootz.{_HOMES[name]}")
            _publish(__name__, [getattr(module, own) for own in _LAZY[_HOMES[name]].split()])
            found = getattr(module, name)
        elif name == "__all__":
            every = {*_EAGER, *_MODULES, *_HOMES, *_array_functions()}
            found = sorted(every - {"jax", "mlx", "testing", "torch"})
        elif name[0] != "_" and name in _array_functions():
            _publish(__name__, [found := _array_functions()[name]])
        else:
            raise AttributeError(f"module 'wootz' has no attribute {name!r}")
        return globals().setdefault(name, found)

    def __dir__():
        special = (name for name in globals() if name[:2] == "__")
        return sorted({*__getattr__("__all__"), *_MODULES, "array", *special})

    def _array_functions():
        return _import_module("wootz.numpy.catalogue").FUNCTIONS
