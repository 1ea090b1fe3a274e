"""The Macs that the emulator can pose as."""

from __future__ import annotations

from typing import NamedTuple

from wootz.emulator.executor.tensors import LaneLayout, m4_layout, m5_layout


class System(NamedTuple):
    """A release of macOS and a GPU. Selectors that are newer than the release are absent."""

    macos: int
    gpu: str
    language_version: tuple[int, int]
    metal4: bool
    residency_sets: bool
    matrices: bool = True
    apple10: bool = False
    tensor_layout: LaneLayout = m4_layout
    working_set: int = 16 << 30
    longest_buffer: int = 8 << 30


SYSTEMS = {
    "macos26": System(26, "Emulated GPU", (4, 0), metal4=True, residency_sets=True),
    "macos14": System(14, "Emulated GPU, macOS 14", (3, 1), metal4=False, residency_sets=False),
    # The virtual GPU of a hosted runner has the selectors of its macOS, but not all of them work.
    "hosted": System(
        26, "Emulated paravirtual GPU", (4, 0), metal4=False, residency_sets=False, matrices=False
    ),
}
SYSTEMS["m5"] = SYSTEMS["macos26"]._replace(
    gpu="Emulated GPU, M5", apple10=True, tensor_layout=m5_layout
)
