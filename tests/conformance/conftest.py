"""Calibrates the emulator on kernels that Apple's compiler produced: those in the wheels of MLX and
PyTorch for macOS. A wheel is fetched once, and never installed.
"""

import fcntl
import functools
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from wootz.emulator.executor import open_metallib

RELEASE = "0.32.5"
PLATFORMS = {"AIR 2.6": "macosx_14_0_arm64", "AIR 2.8": "macosx_26_0_arm64"}
CACHE = Path(__file__).parents[2] / ".cache" / "conformance"


def from_wheel(package, release, platform, member):
    pattern = f"{package}-{release}-*-{platform}.whl"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{package}-{platform}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not any(CACHE.glob(pattern)):
            options = ["--no-deps", "--only-binary=:all:", "--platform", platform, "--dest", CACHE]
            command = [sys.executable, "-m", "pip", "download", *options, f"{package}=={release}"]
            subprocess.run(command, check=True)
    with zipfile.ZipFile(next(CACHE.glob(pattern))) as archive:
        return archive.read(member)


@functools.cache
def metallib(platform):
    """The bytes of MLX's library."""
    return from_wheel("mlx_metal", RELEASE, platform, "mlx/lib/mlx.metallib")


@pytest.fixture(scope="session")
def pytorch_metallib():
    """The later of the two libraries inside PyTorch's, which was built for AIR 2.8."""
    data = from_wheel("torch", "2.14.1", PLATFORMS["AIR 2.6"], "torch/lib/libtorch_cpu.dylib")
    start = data.rindex(b"MTLB\x01\x80")
    (size,) = struct.unpack_from("<Q", data, start + 16)
    return data[start : start + size]


@pytest.fixture(scope="session")
def pytorch(pytorch_metallib):
    return open_metallib(pytorch_metallib)


@pytest.fixture(scope="session")
def mlx_for_metal4():
    return open_metallib(metallib(PLATFORMS["AIR 2.8"]))


@pytest.fixture(scope="session")
def mlx_metallib():
    """The file that was built for AIR 2.6, the version that Wootz writes."""
    return metallib(PLATFORMS["AIR 2.6"])


@pytest.fixture(scope="session")
def mlx(mlx_metallib):
    return open_metallib(mlx_metallib)


@pytest.fixture(scope="session", params=PLATFORMS)
def each_mlx(request):
    """The library for each version of AIR. Their barriers and matrices differ."""
    return open_metallib(metallib(PLATFORMS[request.param]))
