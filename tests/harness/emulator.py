"""Runs a kernel of the executor on NumPy arrays."""

import struct

import numpy as np

from wootz.emulator.executor import HostRegion, compile_source

PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n#line 1\n"
POSITIONS = """uint i [[thread_position_in_grid]], uint t [[thread_position_in_threadgroup]],
    uint g [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]"""


def library(source, version=(3, 2), fast_math=False):
    return compile_source(PRELUDE + source, language_version=version, fast_math=fast_math)


def kernel(parameters, body, *, before="", **options):
    """A kernel with `i`, `t`, `g` and `lane` in scope, whose body starts at line 1."""
    source = f"{before}\nkernel void k({parameters}, {POSITIONS}) {{\n#line 1\n{body}\n}}"
    return library(source, **options).kernel("k")


def packed(layout, *values):
    return np.frombuffer(struct.pack(layout, *values), np.uint64).copy()


def flags(values):
    """Function constants of one byte."""
    return {index: bytes([value]) for index, value in values.items()}


def region(array):
    """The memory of an array, or of the array of which it is a view."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return HostRegion(owner.ctypes.data, owner.nbytes)


def run(kernel, *buffers, threads=1, group=None, races=True, resident=(), lengths=None):
    """Bind arrays and NumPy scalars to the slots in order. `None` skips one."""
    arrays = {slot: np.asarray(b) for slot, b in enumerate(buffers) if b is not None}
    return kernel.run(
        bindings={slot: array.ctypes.data for slot, array in arrays.items()},
        regions=list({region(array) for array in (*arrays.values(), *resident)}),
        group_lengths=lengths or {},
        threads=_three(threads),
        group_size=_three(threads if group is None else group),
        races=races,
    )


def _three(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]
