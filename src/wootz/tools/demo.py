"""Run two kernels on every fast device, check them against NumPy, and draw the Mandelbrot set."""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools import png

SIZE, STEPS = 768, 256


def gelu(v: Any) -> Any:
    return 0.5 * v * (1 + wz.tanh(0.7978845608 * (v + 0.044715 * v**3)))


@wz.kernel
def bias_gelu(x: Any, bias: Any, out: Any) -> None:
    i, j = wz.index(2)
    out[i, j] = gelu(x[i, j] + bias[j])


@wz.kernel
def mandelbrot(steps: int, out: Any) -> None:
    i, j = wz.index(2)
    x, y = wz.float32(3 * j / out.shape[1]), wz.float32(3 * i / out.shape[0])
    c = wz.complex64(complex(x - 2, y - 1.5))
    z, n = 0j, 0
    while n < steps and z.real**2 + z.imag**2 <= 4:
        z = z * z + c
        n += 1
    out[i, j] = n


def mandelbrot_in_numpy() -> Any:
    axis = 3 * np.arange(SIZE) / SIZE
    c = ((axis - 2) + 1j * (axis - 1.5)[:, None]).astype(np.complex64).ravel()
    z, counts, inside = np.zeros_like(c), np.zeros(c.shape, np.int32), np.arange(len(c))
    for _ in range(STEPS):
        counts[inside] += 1
        z = z * z + c
        kept = abs(z) <= 2
        z, c, inside = z[kept], c[kept], inside[kept]
    return counts.reshape(SIZE, SIZE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", type=Path, default=Path("mandelbrot.png"), help="where to draw")


def run(arguments: argparse.Namespace) -> int:
    x, bias = (
        np.random.default_rng(0).standard_normal(s, np.float32) for s in ((SIZE, SIZE), SIZE)
    )
    # Rounding moves the count of a few points on the set's boundary.
    workloads = (
        (mandelbrot, (STEPS,), mandelbrot_in_numpy, lambda a, b: np.mean(a != b) < 0.005),
        (bias_gelu, (x, bias), lambda: gelu(x + bias), functools.partial(np.allclose, atol=1e-5)),
    )
    print(f"{'kernel':<12}{'device':<10}{'first call':>12}{'later calls':>14}  agrees with NumPy")
    wrong = 0
    for kernel, inputs, in_numpy, agree in workloads:
        expected, seconds = _timed(in_numpy)
        print(f"{kernel.__name__:<12}{'NumPy':<10}{'':>12}{seconds * 1000:>11.2f} ms")
        for device in (device for device in wz.devices() if device != "python"):
            found, first, later = _measure(kernel, inputs, wz.empty_like(expected, device=device))
            wrong += not agree(found, expected)
            verdict = "yes" if agree(found, expected) else "NO"
            times = f"{first * 1000:>9.0f} ms{later * 1000:>11.2f} ms"
            print(f"{'':<12}{device.name:<10}{times}  {verdict}")
        if kernel is mandelbrot:
            arguments.image.write_bytes(png.encode(_coloured(found)))
    print(f"\nBoth are {SIZE} x {SIZE}, and the picture is in {arguments.image}.")
    print("The emulator runs Metal's code in software: its times say nothing of Apple's GPUs.")
    return int(wrong > 0)


def _measure(kernel: wz.Kernel, inputs: tuple[Any, ...], out: wz.Array) -> tuple[Any, float, float]:
    moved = [wz.asarray(v, device=out.device) if np.ndim(v) else v for v in inputs]

    def launch() -> None:
        kernel(*moved, out, grid=out.shape)
        wz.synchronize()

    first, *later = (_timed(launch)[1] for _ in range(4))
    return out.numpy(), first, min(later)


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def _coloured(counts: Any) -> Any:
    heat = np.log(counts)[..., None] / np.log(STEPS)
    return np.where(counts[..., None] < STEPS, 255 * heat ** np.array([2.2, 1.3, 0.7]), 0).astype(
        np.uint8
    )
