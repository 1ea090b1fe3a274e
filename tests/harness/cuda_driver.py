"""Stands in for NVIDIA's driver: it has memory, and writes down the kernels that it is to run."""

import ctypes
import inspect
import re
import struct
from typing import NamedTuple

WORD = ctypes.c_uint64
CAPACITY = 1 << 24
SUCCESS, OUT_OF_MEMORY, NOT_READY, ILLEGAL_ADDRESS = 0, 2, 600, 700


class Launched(NamedTuple):
    groups: int
    group_size: int
    memory: int
    parameters: list[bytes]


def put(place, value):
    WORD.from_address(place).value = value


def half(word):
    """An argument of 32 bits, above which a register may hold anything."""
    return word & 0xFFFFFFFF


class StandIn:
    """A method takes words, and gives a status or nothing. Functions that it lacks do nothing."""

    def __init__(self):
        self.launches, self.blocks, self.handles = [], {}, [None]
        self.queued, self.captures, self.destructors = [], {}, {}
        self.context, self.failure = 0, SUCCESS

    def library(self):
        driver = self

        class Library:
            def __getattr__(self, name):
                method = getattr(driver, name, lambda: SUCCESS)
                typed = ctypes.CFUNCTYPE(
                    ctypes.c_int, *[WORD] * len(inspect.signature(method).parameters)
                )
                callback = typed(lambda *words: method(*words) or SUCCESS)
                setattr(self, name, ctypes.cast(callback, ctypes.CFUNCTYPE(ctypes.c_int)))
                return getattr(self, name)

        return Library()

    def _give(self, place, thing):
        put(place, len(self.handles))
        self.handles.append(thing)

    def _launched(self, function, groups, size, memory, places):
        sizes = self.handles[function]
        addresses = (WORD * len(sizes)).from_address(places)
        parameters = list(map(ctypes.string_at, addresses, sizes))
        return Launched(half(groups), half(size), half(memory), parameters)

    def cuDeviceGetCount(self, count):
        put(count, 8)

    def cuDeviceGetAttribute(self, value, key):
        put(value, {75: 9, 76: 0}[key])

    def cuDeviceTotalMem_v2(self, size):
        put(size, CAPACITY)

    def cuDevicePrimaryCtxRetain(self, context):
        self._give(context, "context")

    def cuCtxGetCurrent(self, context):
        put(context, self.context)

    def cuCtxSetCurrent(self, context):
        self.context = context

    def cuStreamQuery(self):
        return self.failure

    def cuMemAlloc_v2(self, address, size):
        if size + sum(map(len, self.blocks.values())) > CAPACITY:
            return OUT_OF_MEMORY
        block = ctypes.create_string_buffer(size + 255)
        start = ctypes.addressof(block) + 255 & -256
        self.blocks[start] = block
        return put(address, start)

    def cuMemHostAlloc(self, address, size):
        self.handles.append(block := ctypes.create_string_buffer(size))
        put(address, ctypes.addressof(block))

    def cuStreamGetCaptureInfo_v2(self, stream, state, _, graph):
        put(state, stream in self.captures)
        put(graph, self.captures.get(stream, 0))

    def cuEventCreate(self, event):
        self._give(event, None)

    def cuEventRecord(self, event, stream):
        self.handles[event] = stream

    def cuStreamWaitEvent(self, stream, event):
        self.queued.append((stream, "waits for", self.handles[event]))

    def cuUserObjectCreate(self, made, argument, destroy):
        self._give(made, lambda: ctypes.CFUNCTYPE(None, WORD)(destroy)(argument))

    def cuGraphRetainUserObject(self, graph, made):
        self.destructors[graph] = self.handles[made]

    def cuMemFree_v2(self, address):
        del self.blocks[address]

    def cuMemcpyHtoD_v2(self, destination, source, size):
        ctypes.memmove(destination, source, size)

    cuMemcpyDtoH_v2 = cuMemcpyDtoDAsync_v2 = cuMemcpyHtoD_v2

    def cuMemsetD8Async(self, destination, byte, size):
        ctypes.memset(destination, byte, size)

    def cuModuleLoadDataEx(self, module, code):
        header = re.search(rb"\.entry \w+\((.*?)\)", ctypes.string_at(code), re.DOTALL)[1]
        declared = re.findall(
            rb"\.param.*? \.[a-z](\d+) .*?(?:\[(\d+)\])?,?$", header, re.MULTILINE
        )
        self._give(module, [int(bits) // 8 * int(count or 1) for bits, count in declared])

    def cuModuleGetFunction(self, function, module):
        put(function, module)

    def cuTensorMapEncodeTiled(self, place, type, rank, address, sizes):
        described = struct.pack("Q", address) + ctypes.string_at(sizes, 8 * half(rank))
        ctypes.memmove(place, described.ljust(128, b"\0"), 128)

    def cuLaunchKernel(self, function, groups, _y, _z, size, _b, _c, memory, stream, places):
        self.launches.append(self._launched(function, groups, size, memory, places))
        self.queued.append((stream, "launches in", self.context))

    def cuGraphCreate(self, graph):
        self._give(graph, [])

    def cuGraphAddKernelNode(self, node, graph, after, count, description):
        layout = struct.Struct("QI8xI8xIQ")
        fields = layout.unpack(ctypes.string_at(description, layout.size))
        self.handles[graph].append(self._launched(*fields))
        self._give(node, "node")

    def cuGraphInstantiateWithFlags(self, executable, graph):
        put(executable, graph)

    def cuGraphLaunch(self, executable):
        self.launches += self.handles[executable]
