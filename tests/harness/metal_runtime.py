"""Hand-written kernels in the runtime's calling convention, and ways to move arrays."""

import numpy as np

from wootz.runtime.base import Pointer

SOURCE = """
#include <metal_stdlib>
using namespace metal;

// (a, out, n, k): out = a + k
kernel void add(constant long* words [[buffer(0)]],
                const device int* a [[buffer(1)]],
                device int* out [[buffer(2)]],
                uint i [[thread_position_in_grid]]) {
    if (i < words[2]) out[i] = a[i] + int(words[3]);
}

// (out, n, ...): out[i] = the i-th of the n further arguments
kernel void echo(constant long* words [[buffer(0)]],
                 device long* out [[buffer(1)]],
                 uint i [[thread_position_in_grid]]) {
    if (i < words[1]) out[i] = words[2 + i];
}

// 33 pointers: the last receives the sum of the first, the 30th and the 31st and 32nd.
struct Many { long bound[30]; device int* a; device int* b; device int* out; };
kernel void many(constant Many& words [[buffer(0)]],
                 const device int* first [[buffer(1)]],
                 const device int* last [[buffer(30)]]) {
    words.out[0] = first[0] + last[0] + words.a[0] + words.b[0];
}

// (out): every thread stores its own number in one place
kernel void race(device int* out [[buffer(1)]], uint i [[thread_position_in_grid]]) {
    out[0] = int(i);
}

kernel void divergent(device int* out [[buffer(1)]], uint i [[thread_position_in_grid]]) {
    if (i < 40) {
        threadgroup_barrier(mem_flags::mem_device);
        out[i] = 1;
    } else {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        out[i] = 2;
    }
}

[[kernel, max_total_threads_per_threadgroup(64)]] void narrow(device int* out [[buffer(1)]]) {
    out[0] = 1;
}

kernel void nothing() {}
"""


def load(device, name):
    return device.load(SOURCE.encode(), name)


def put(device, values, dtype=np.int32, storage=None):
    data = np.array(values, dtype).reshape(-1).view(np.uint8)
    pointer = Pointer(device.allocate(len(data), storage))
    device.upload(pointer, data)
    return pointer


def get(device, pointer, dtype=np.int32):
    data = np.empty(pointer.buffer.size - pointer.offset, np.uint8)
    device.download(data, pointer)
    return data.view(dtype).tolist()


def plus(program, a, k):
    """Queue `a + k` into a new buffer that is stored as `a` is."""
    buffer = a.buffer
    out, n = Pointer(buffer.device.allocate(buffer.size, buffer.storage)), buffer.size // 4
    program.launch([a, out, n, k], -(-n // 32), 32)
    return out
