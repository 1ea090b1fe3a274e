"""Holds a kernel from `generator.py` against the same source in CPython."""

import math

import numpy as np
from harness import is_metal
from programs.typed import generator, lockstep

import wootz as wz


def source(seed, device):
    return generator.program(seed, long_atomics=not is_metal(device)).source


def disagreement(source, seed, device):
    """How `device` departs from CPython, if it does."""
    program = generator.program(seed, long_atomics=not is_metal(device))
    shape = program.group_size
    threads = 2 * math.prod(shape) if shape else 64 + seed % 37
    expected, found = (generator.arguments(program, seed, threads) for _ in range(2))
    lockstep.run(source, expected, threads, shape)
    thread = wz.from_source(source, {"wz": wz, "np": np})
    if shape:
        groups = (2, *[1] * (len(shape) - 1))
        _in_groups(thread, tuple(found), len(shape), groups=groups, group_size=shape, device=device)
    elif device.name == "cpu" and seed % 3 == 0:
        _in_a_batch(thread, tuple(found), threads)
    else:
        _alone(thread, tuple(found), grid=threads, device=device)
    for number, (mine, theirs) in enumerate(zip(found[:-1], expected[:-1], strict=True)):
        if len(wrong := np.argwhere(~_same(mine, theirs))):
            at = tuple(wrong[0].tolist())
            return f"wrote {mine[at]!r} and not {theirs[at]!r} at {at} of array {number}"
    return None


def _same(x, y):
    """Zeros must agree in sign, and NaNs need not."""
    if x.dtype.kind == "c":
        return _same(x.real, y.real) & _same(x.imag, y.imag)
    if x.dtype.kind in "iub":
        return x == y
    with np.errstate(invalid="ignore"):
        return (x == y) & (np.signbit(x) == np.signbit(y)) | np.isnan(x) & np.isnan(y)


@wz.kernel
def _alone(thread, arguments):
    thread(wz.index(), *arguments)


@wz.kernel
def _in_groups(thread, arguments, rank: wz.Const):
    if rank == 1:
        i = wz.index()
    else:
        i = 0
        for position, extent in zip(wz.index(rank), wz.grid_size(rank), strict=True):
            i = i * extent + position
    thread(i, *arguments)


@wz.jit
def _in_a_batch(thread, arguments, threads):
    for i in wz.batch(threads):
        thread(i, *arguments)
