"""A kernel as machine code, and its launch."""

from __future__ import annotations

import ctypes
import functools
import json
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, compress
from typing import NamedTuple

from wootz.emulator.counts import Counts, Snapshot
from wootz.emulator.executor import machine, signature, tensors
from wootz.emulator.executor.census import Census, census
from wootz.emulator.executor.flatten import flatten
from wootz.emulator.executor.instrument import Description, instrument
from wootz.emulator.executor.objects import Label
from wootz.emulator.executor.optimise import optimise
from wootz.emulator.executor.protocol import Access, Outcome
from wootz.emulator.executor.reachability import DEFINITION, Reachable
from wootz.emulator.executor.reports import REPORT, Report
from wootz.emulator.executor.signature import BufferArgument
from wootz.emulator.executor.views import NamedPointer
from wootz.emulator.msl.assembly import DataLayout, Metadata, SourceLine
from wootz.emulator.msl.clang import BuildError, beyond_emulator
from wootz.native import llvm, locks

_EXPORTS = ("kernel_main", "kernel_setup", "kernel_objects")
_READ, _WRITTEN = (bytes(n & bit for n in range(256)) for bit in (Access.READ, Access.WRITE))

_running = locks.new()
"""The runtime has the state of one launch."""


class HostRegion(NamedTuple):
    """Host memory that stands for one buffer. A GPU address is a host address.

    The buffer may go on for some `spare` bytes. An atomic on the region's last word may reach them,
    as one must that changes a part of that word. A copy lies `displacement` from its GPU address.
    """

    address: int
    size: int
    spare: int = 0
    displacement: int = 0


class TouchedRegions(NamedTuple):
    """The regions that a launch touched."""

    read: set[HostRegion]
    written: set[HostRegion]


def build(
    module: str,
    name: str,
    constants: Mapping[int, bytes],
    triple: str | None = None,
    *,
    counted: bool = False,
) -> bytes:
    """One kernel of a tamed AIR module, in the form that `LoadedKernel` loads.

    One that is `counted` is optimised first.
    """
    module = tensors.with_fixed_storage(module)
    metadata = Metadata(module)
    node = signature.kernels(metadata).get(name)
    if node is None:
        raise BuildError(f"the module of `{name}` has no kernel of that name in its metadata")
    entry = signature.signature(metadata, node)
    reach, values = Reachable(module, entry.symbol), {}
    for (index, constant, _), symbol, required in signature.constants(metadata):
        if index in constants:
            values[symbol] = constants[index]
        elif required and symbol in reach:
            raise BuildError(f"the function constant `{constant}` ({index}) is not set")
    flat = flatten(module, metadata, entry.symbol, reach, values)
    # Apple's compiler names itself, and moves blocks.
    as_written = "Apple" not in "".join(chain(*map(metadata.items, metadata.items("!llvm.ident"))))
    taken = None
    if counted:
        flat = optimise(flat)
        (body,) = (found[4] for found in DEFINITION.finditer(flat.text) if found[2] == entry.symbol)
        taken = census(body, DataLayout(flat.text)).encoded()
    text, description = instrument(flat, entry, as_written and not counted, counted)
    try:
        native = llvm.ParsedModule(text)
    except RuntimeError as error:
        raise BuildError(f"{beyond_emulator('this code')}\n{error}") from None
    code = llvm.object_code(native, machine.target(triple), quick=True)
    return json.dumps([taken, *description]).encode() + b"\0" + code


class LoadedKernel:
    """A compute function that is ready to run. `built` gives its code, `counted` or not."""

    def __init__(
        self,
        name: str,
        built: Callable[[bool], bytes],
        source: str,
        layout: tensors.LaneLayout,
        counted: bool = False,
    ) -> None:
        described, _, code = built(counted).partition(b"\0")
        taken, arguments, labels, places, views, *rest = json.loads(described)
        self._description = description = Description(
            [BufferArgument(*argument) for argument in arguments],
            [Label(*label) for label in labels],
            [place and SourceLine(*place) for place in places],
            [view and NamedPointer(*view) for view in views],
            *rest,
        )
        self._census = Census.decoded(taken) if counted else Census([], 0)
        self._counted = functools.cache(
            functools.partial(LoadedKernel, name, built, source, layout, True)
        )
        self._name = name
        self._source = source
        self._runtime = machine.runtime()
        try:
            self._library = llvm.LoadedObject(code, _EXPORTS, self._runtime.symbols)
        except RuntimeError as error:
            raise BuildError(f"{beyond_emulator('this code')}\n{error}") from None
        self._slots = [(a.space == "threadgroup", a.slot) for a in description.arguments]
        self._head = [
            *(self._library[export] for export in _EXPORTS),
            *(len(labels) + 1, len(arguments), description.group_bytes, description.frame_bytes),
            *(description.stack_bytes, description.follows_pointers),
            ctypes.addressof(tensors.table(layout)),
        ]
        self.max_threads = description.max_threads
        self.group_memory = description.group_bytes
        self.buffers = [a for a in description.arguments if a.space != "threadgroup"]
        self.group_slots = [slot for in_group, slot in self._slots if in_group]

    def run(
        self,
        *,
        bindings: Mapping[int, int],
        regions: Sequence[HostRegion],
        group_lengths: Mapping[int, int],
        threads: tuple[int, int, int],
        group_size: tuple[int, int, int],
        races: bool,
        visits: array[int] | None = None,
    ) -> TouchedRegions:
        """Run `threads` threads, with the address in `bindings` for each buffer slot.

        The kernel may touch `regions` and nothing else. Raises `ExecutionError` or `RaceError`.
        """
        width, height, depth = group_size
        if min(group_size) < 1 or width * height * depth > self.max_threads:
            raise ValueError(f"a group of {group_size} is not 1 to {self.max_threads} threads")
        if min(threads) < 0 or max(threads) > 1 << 32:
            raise ValueError(f"a grid of {threads} is not 0 to 2**32 threads along each axis")
        touched = array("B", bytes(len(regions)))
        request = array("Q", self._head)
        request.extend((races, *threads, *group_size, len(regions)))
        request.extend((len(visits) // 3, visits.buffer_info()[0]) if visits else (0, 0))
        request.append(touched.buffer_info()[0])
        given = (bindings, group_lengths)
        request.extend([given[in_group].get(slot, 0) for in_group, slot in self._slots])
        request.extend(chain.from_iterable(regions))
        with _running:
            outcome = self._runtime.launch(request.buffer_info()[0])
            while outcome == Outcome.PAUSED:  # Here Python handles signals.
                outcome = self._runtime.resume()
            data = ctypes.string_at(self._runtime.report, REPORT.size)
        if outcome != Outcome.FINISHED:
            report = Report(data, self._name, self._description, self._source, threads, group_size)
            raise report.error(Outcome(outcome))
        flags = touched.tobytes()
        return TouchedRegions(
            set(compress(regions, flags.translate(_READ))),
            set(compress(regions, flags.translate(_WRITTEN))),
        )

    def snapshot(
        self,
        bindings: Mapping[int, int],
        regions: Sequence[HostRegion],
        group_lengths: Mapping[int, int],
        threads: tuple[int, int, int],
        group_size: tuple[int, int, int],
    ) -> Snapshot:
        """Copy the memory that a launch can reach, so that its work can be counted later."""
        copies = {
            region: array("B", ctypes.string_at(region.address, region.size) + bytes(region.spare))
            for region in regions
            if self._description.follows_pointers
            or any(0 <= address - region.address <= region.size for address in bindings.values())
        }

        def count() -> Counts:
            counted = self._counted()
            visits = array("Q", [0] * 3 * len(counted._census.blocks))
            moved = [
                region._replace(displacement=(copy.buffer_info()[0] - region.address) % 2**64)
                for region, copy in copies.items()
            ]
            counted.run(
                bindings=bindings,
                regions=moved,
                group_lengths=group_lengths,
                threads=threads,
                group_size=group_size,
                races=False,
                visits=visits,
            )
            return counted._census.total(visits)

        return Snapshot(sum(map(len, copies.values())), count)
