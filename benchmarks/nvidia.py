"""NVIDIA, beside PyTorch, Triton and CUDA C."""

import tempfile

import numpy as np

import wootz as wz
from benchmarks import kernels
from benchmarks.harness import (
    against,
    check,
    device_times,
    environment,
    first_call_time,
    normal,
    row,
    wall_times,
)

_MANDELBROT = """
extern "C" __global__ void mandelbrot(int *out, int rows, int columns, int steps) {
    int i = blockIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x, n = 0;
    if (j >= columns) return;
    float cy = -1.5f + i * (3.0f / rows), cx = -2.0f + j * (3.0f / columns), x = 0, y = 0;
    while (n < steps && x * x + y * y <= 4) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
        n++;
    }
    out[i * columns + j] = n;
}
"""


@row("cuda")
def bias_gelu(device):
    import torch

    host = normal(8192, 8192), normal(8192, seed=1)
    x, bias = (torch.tensor(array, device="cuda") for array in host)
    out, unchecked = torch.empty_like(x), kernels.unchecked(kernels.bias_gelu)
    compiled = torch.compile(lambda x, bias: kernels.gelu(x + bias, torch.tanh))
    runs = {
        "wootz": lambda: kernels.bias_gelu(x, bias, out, grid=x.shape) or out,
        "torch.compile": lambda: compiled(x, bias),
        "unchecked": lambda: unchecked(x, bias, out, grid=x.shape) or out,
    }
    expected = kernels.reference_gelu(host[0][::16], host[1])
    for name, run in runs.items():
        out.fill_(np.nan)
        check(name, run()[::16].cpu(), expected)
    times = device_times(device, runs | {"a plain copy": lambda: out.copy_(x)})
    yield from against("bias_gelu 8192²", times, {"torch.compile": 0.97, "unchecked": 0.95})


@row("cuda")
def mandelbrot(device):
    import cupy

    out, size = wz.empty((8192, 8192), wz.int32, device=device), np.int32(8192)
    peer, unchecked = (
        cupy.RawKernel(_MANDELBROT, "mandelbrot"),
        kernels.unchecked(kernels.mandelbrot),
    )
    arguments = cupy.from_dlpack(out), size, size, np.int32(kernels.STEPS)
    runs = {
        "wootz": lambda: kernels.mandelbrot(out, kernels.STEPS, grid=out.shape),
        "CUDA C": lambda: peer((size // 256, size), (256,), arguments),
        "unchecked": lambda: unchecked(out, kernels.STEPS, grid=out.shape),
    }
    for name, run in runs.items():
        out[...] = -1
        run()
        kernels.check_mandelbrot(name, out.numpy())
    yield from against(
        "mandelbrot 8192²", device_times(device, runs), {"CUDA C": 0.95, "unchecked": 0.95}
    )


@row("cuda")
def softmax(device):
    import torch

    from benchmarks import triton_kernels

    host = normal(16384, 4096)
    x = torch.tensor(host, device="cuda")
    out, (rows, columns) = torch.empty_like(x), x.shape
    kernel, by_threads = kernels.softmax_by_tiles, kernels.softmax_in_registers
    unchecked = kernels.unchecked(kernel)

    def by_triton(warps):
        triton_kernels.softmax[(rows,)](x, out, columns, BLOCK=columns, num_warps=warps)
        return out

    tried = device_times(device, {warps: lambda w=warps: by_triton(w) for warps in (4, 8, 16)})
    runs = {
        "wootz": lambda: kernel(x, out, columns, groups=rows) or out,
        "Triton": lambda: by_triton(min(tried, key=tried.get)),
        "PyTorch": lambda: torch.softmax(x, 1, out=out),
        "unchecked": lambda: unchecked(x, out, columns, groups=rows) or out,
        "Wootz, by threads": lambda: by_threads(x, out, 16, groups=rows, group_size=256) or out,
        "Wootz, three loops": lambda: kernels.softmax(x, out, groups=rows, group_size=512) or out,
    }
    for name, run in runs.items():
        out.fill_(np.nan)
        check(name, run()[::16].cpu(), kernels.reference_softmax(host[::16]))
    yield from against(
        "softmax 16384 x 4096", device_times(device, runs), {"Triton": 0.95, "unchecked": 0.95}
    )


@row("cuda")
def launch(device):
    import torch

    from benchmarks import triton_kernels

    tensors = [torch.tensor(normal(1024, seed=seed), device="cuda") for seed in range(3)]
    (x, y, out), (a, b, c) = tensors, [wz.asarray(tensor, copy=True) for tensor in tensors]
    # A kernel that has met a tensor keeps a Python frame for PyTorch's tracers.
    on_tensors = wz.kernel(kernels.add.__wrapped__)
    runs = {
        "wootz": lambda: kernels.add(a, b, c, grid=1024),
        "Triton": lambda: triton_kernels.add[(1,)](x, y, out, 1024, SCALE=1.0, BLOCK=1024),
        "PyTorch": lambda: torch.add(x, y, out=out),
        "Wootz on tensors": lambda: on_tensors(x, y, out, grid=1024),
    }
    times = wall_times(runs, calls=200)
    for result in (c.numpy(), out.cpu()):
        check("add", result, a.numpy().astype(np.float64) + b.numpy())
    yield from against("launch, host time", times, {"Triton": 1.8})


@row("cuda")
def compile_time(device):
    import torch

    from benchmarks import triton_kernels

    x, y, out = (torch.tensor(normal(1024, seed=seed), device="cuda") for seed in range(3))
    salt = int(np.random.default_rng().integers(1 << 20))  # The driver keeps a cache too.

    def ours(n):
        kernel = kernels.small_kernel(salt + n)
        return lambda: kernel(x, y, out, grid=1024)

    def theirs(n):
        return lambda: triton_kernels.add[(1,)](x, y, out, 1024, SCALE=salt + n + 2.5, BLOCK=1024)

    with (
        tempfile.TemporaryDirectory() as empty,
        environment(WOOTZ_CACHE_DIR="", TRITON_CACHE_DIR=empty),
    ):
        times = {"wootz": first_call_time(ours), "Triton": first_call_time(theirs)}
    yield from against("compile a small kernel", times, {"Triton": 1.5})
