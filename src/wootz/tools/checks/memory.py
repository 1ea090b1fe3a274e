"""Buffers, copies, and what keeps them alive and in order."""

from __future__ import annotations

import mmap
import tempfile
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect, only_on

_LARGE = 1 << 14
"""So many int32 are wrapped for Metal, and not copied."""


@wz.kernel
def plus_one(x: Any, out: Any) -> None:
    out[wz.index()] = x[wz.index()] + 1


@wz.kernel
def add_all(out: Any, *arrays: Any) -> None:
    out[wz.index()] = sum([x[wz.index()] for x in arrays])


def _storages(device: wz.Device) -> tuple[str | None, ...]:
    return ("shared", "private") if device.name in ("metal", "emulator") else (None,)


def check_fills_and_copies(device: wz.Device) -> None:
    data = np.arange(251, dtype=np.uint8)
    for storage in _storages(device):
        expect(wz.full(100_000, 4, wz.uint8, device=device, storage=storage), 4)
        expect(wz.asarray(data, device=device, storage=storage)[3:250].copy(), data[3:250])


def check_a_chain_of_dropped_temporaries(device: wz.Device) -> None:
    for storage in _storages(device):
        x = wz.asarray([1, 2, 3, 4], wz.int32, device=device, storage=storage)
        for _ in range(200):
            before, x = x, wz.empty_like(x)
            plus_one(before, x, grid=4)
        expect(x, [201, 202, 203, 204])


def check_host_arrays_with_strides(device: wz.Device) -> None:
    x, out = np.arange(10, dtype=np.float32), np.zeros(20, np.float32)
    plus_one(x[::-1], out[::2], grid=10, device=device)
    expect(out.reshape(10, 2), np.stack([x[::-1] + 1, 0 * x], axis=1))


@only_on("metal", "emulator")
def check_large_host_arrays_are_wrapped(device: wz.Device) -> None:
    """They share pages, have never been touched, or lie where others did."""
    for turn in range(3):
        x = np.zeros(3 * _LARGE, np.int32)
        expect(device.wrap(x.ctypes.data + 4, x.nbytes - 4, x) is not None, True)
        first, second = x[1:][:_LARGE], x[_LARGE + 2 :][:_LARGE]
        first[-1] = turn
        plus_one(first, second, grid=_LARGE, device=device)
        expect([x.sum(), second[-1]], [_LARGE + 2 * turn, turn + 1])


@only_on("metal", "emulator")
def check_mapped_files(device: wz.Device) -> None:
    """A private mapping must take the writes, and its file must not."""
    data = np.arange(_LARGE, dtype=np.int32)
    with tempfile.TemporaryFile(buffering=0) as file:
        data.tofile(file)
        frozen, private, public = (
            np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), np.int32)
            for access in (mmap.ACCESS_READ, mmap.ACCESS_COPY, mmap.ACCESS_WRITE)
        )
        plus_one(frozen, private, grid=_LARGE, device=device)
        expect([frozen, private], [data, data + 1])
        plus_one(private, public, grid=_LARGE, device=device)
        file.seek(0)
        expect(np.fromfile(file, np.int32), data + 2)


def check_more_arrays_than_slots(device: wz.Device) -> None:
    out = np.zeros(2, np.int32)
    add_all(out, *(np.full(2, k, np.int32) for k in range(33)), grid=2, device=device)
    expect(out, sum(range(33)))


@only_on("cpu", "metal", "emulator")
def check_dlpack(device: wz.Device) -> None:
    x = wz.zeros(3, wz.int32, device=device)
    shared = np.from_dlpack(x)
    plus_one(x, x, grid=3)
    device.synchronize()
    expect(shared, 1)
