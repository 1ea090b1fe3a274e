"""The numbers and names by which a kernel and Metal agree."""

from typing import NamedTuple

THREAD, DEVICE, CONSTANT, THREADGROUP = range(4)
SPACE_NAMES = {THREAD: "thread", DEVICE: "device", CONSTANT: "constant", THREADGROUP: "threadgroup"}

BUFFER_SLOTS = 31


class Release(NamedTuple):
    """The versions that came with one version of AIR."""

    macos: int
    language: tuple[int, int]
    container: tuple[int, int, int]


RELEASES = {
    (2, 6): Release(14, (3, 1), (1, 2, 7)),
    (2, 7): Release(15, (3, 2), (1, 2, 8)),
    (2, 8): Release(26, (4, 0), (1, 2, 9)),
}
"""The versions of AIR that Wootz writes."""

LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-f32:32:32-f64:64:64"
    "-v16:16:16-v24:32:32-v32:32:32-v48:64:64-v64:64:64-v96:128:128-v128:128:128"
    "-v192:256:256-v256:256:256-v512:512:512-v1024:1024:1024-n8:16:32"
)

# The parameters that Metal fills in, and the most components that each can have.
BUILTINS = {
    "thread_position_in_grid": 3,
    "thread_position_in_threadgroup": 3,
    "threadgroup_position_in_grid": 3,
    "threadgroups_per_grid": 3,
    "threads_per_grid": 3,
    "threads_per_threadgroup": 3,
    "dispatch_threads_per_threadgroup": 3,
    "grid_origin": 3,
    "grid_size": 3,
    "thread_index_in_threadgroup": 1,
    "thread_index_in_simdgroup": 1,
    "thread_index_in_quadgroup": 1,
    "simdgroup_index_in_threadgroup": 1,
    "quadgroup_index_in_threadgroup": 1,
    "simdgroups_per_threadgroup": 1,
    "quadgroups_per_threadgroup": 1,
    "dispatch_simdgroups_per_threadgroup": 1,
    "dispatch_quadgroups_per_threadgroup": 1,
    "threads_per_simdgroup": 1,
    "thread_execution_width": 1,
}


def builtin_types(name: str) -> dict[str, str]:
    """The LLVM types that a builtin can have, each with its name in Metal's language."""
    types = {"i32": "uint", "i16": "ushort"}
    return types | {
        f"<{count} x {scalar}>": f"{spelling}{count}"
        for scalar, spelling in types.items()
        for count in range(2, BUILTINS[name] + 1)
    }
