"""Finds out whether a Metal device's `matmul2d` can be trusted, and where its lanes hold elements.

Apple documents no layout, and its GPUs differ, so the device is asked for every coordinate. Then a
product is compiled for that layout, as any kernel would be, and checked. Whatever goes wrong, the
answer is no layouts, and tiles use SIMD-group matrices.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from wootz.air import tensors
from wootz.codegen import matmul2d
from wootz.compiler import driver
from wootz.compiler.concurrency import compiling
from wootz.compiler.targets import Metal
from wootz.ir.core import Geometry
from wootz.ir.parser import parse_function
from wootz.passes.tiles.gpu.hardware import LaneLayout
from wootz.runtime import watching
from wootz.runtime.base import Pointer
from wootz.runtime.metal import MetalDevice

_SIDE = 32
_WINDOW = f"0:int64, 0:int64, {_SIDE}:int64, {_SIDE}:int64, 0:int64, {_SIDE}:int64, 1:int64"
_TILE = f"tile<{_SIDE}x{_SIDE}, float32>"
_PRODUCTS = f"""
function 'probe' (grid %grid: int64, %a: ptr<device, float32>, %b: ptr<device, float32>) {{
  %x: {_TILE} = tile_load %a, {_WINDOW}, 0.0:float32
  %y: {_TILE} = tile_load %b, {_WINDOW}, 0.0:float32
  %x1: {_TILE.replace("float32", "float16")} = convert %x
  %y1: {_TILE.replace("float32", "float16")} = convert %y
  %x2: {_TILE.replace("float32", "bfloat16")} = convert %x
  %y2: {_TILE.replace("float32", "bfloat16")} = convert %y
  %first: {_TILE} = tile_dot %x1, %y1, %x
  %both: {_TILE} = tile_dot %y2, %x2, %first
  tile_store %a, {_WINDOW}, %both [adds=False]
}}
"""
_ONE_GROUP = Geometry(1, (tensors.LANES,), cooperative=True, block_level=True)


@functools.cache
def probed(device: MetalDevice, target: Metal) -> Metal:
    """`target` with the lane layouts of `matmul2d`, if that works on `device`."""
    try:
        with watching.hidden():
            return verified(device.on_trial(), target)
    except Exception:
        return target


def verified(device: MetalDevice, target: Metal) -> Metal:
    """The same, but it raises what went wrong."""
    layouts = _layouts(device, "half")
    if layouts != _layouts(device, "bfloat"):
        raise ValueError("`matmul2d` has other lane layouts for bfloat than for half")
    target = dataclasses.replace(target, tensors=layouts)
    with compiling():
        binary = driver.build(parse_function(_PRODUCTS), _ONE_GROUP, target, fastmath=False)
    # Both types hold these exactly, and their sums need most of a float32.
    a, b = np.random.default_rng(0).integers(-256, 256, (2, _SIDE, _SIDE))
    given = [_uploaded(device, x.astype(np.float32)) for x in (a, b)]
    device.load(binary.code, binary.info.entry).launch([tensors.LANES, *given], 1, tensors.LANES)
    if (_downloaded(device, given[0], a.shape, np.float32) != a + a @ b + b @ a).any():
        raise ValueError("`matmul2d` does not multiply in the lane layouts that it reports")
    return target


def _layouts(device: MetalDevice, element: str) -> tuple[LaneLayout, ...]:
    shape = 3, tensors.LANES, max(matmul2d.SLOTS), 2
    out = _uploaded(device, np.full(shape, -1, np.int32))
    library = device.compile(matmul2d.msl_locator(element))
    library.dispatch("locate", [out], groups=[1], group_size=[tensors.LANES])
    operands = _downloaded(device, out, shape, np.int32).tolist()
    found = []
    for lanes, count, matrix in zip(operands, matmul2d.SLOTS, tensors.SHAPES, strict=True):
        layout = LaneLayout.fitted([list(map(tuple, own[:count])) for own in lanes], matrix)
        if not layout:
            raise ValueError("a lane layout of `matmul2d` does not follow from a lane's bits")
        found.append(layout)
    return tuple(found)


def _uploaded(device: MetalDevice, values: Any) -> Pointer:
    pointer = Pointer(device.allocate(values.nbytes))
    device.upload(pointer, values.reshape(-1).view(np.uint8))
    return pointer


def _downloaded(device: MetalDevice, pointer: Pointer, shape: Any, dtype: Any) -> Any:
    values = np.empty(shape, dtype)
    device.download(values.reshape(-1).view(np.uint8), pointer)
    return values
