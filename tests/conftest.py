"""The one fixture through which behaviour tests reach every device."""

import functools
import gc
import os
import signal
import tempfile

import pytest

os.environ["WOOTZ_VERIFY"] = "1"
if "WOOTZ_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="wootz-tests-")
    os.environ["WOOTZ_CACHE_DIR"] = _cache.name

import wootz as wz

pytest.register_assert_rewrite("harness")

from harness import NO_HARDWARE  # noqa: E402
from harness.tiles import WITH_MATMUL2D  # noqa: E402

DEVICES = {
    "cpu": ("cpu", {}),
    "metal3-msl": ("emulator", {"api_version": "3", "compiler": "msl"}),
    "metal4-air": ("emulator", {"api_version": "4", "compiler": "air"}),
    "cuda": ("cuda", {}),
    "metal": ("metal", {}),
}
USUAL_DEVICES = ",".join(DEVICES)
DEVICES |= WITH_MATMUL2D
HARDWARE = ("cuda", "metal")
OWN_DEVICES = ("metal_runtime",)
"""The folders whose tests have a `device` fixture of their own."""


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and the tests of it would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--devices", default=USUAL_DEVICES, help="the devices to test on")
    parser.addoption(
        "--all-tools", action="store_true", help="fail what would skip for want of a tool"
    )


def pytest_generate_tests(metafunc):
    if (
        "device" in metafunc.fixturenames
        and metafunc.definition.path.parent.name not in OWN_DEVICES
    ):
        metafunc.parametrize("device", metafunc.config.option.devices.split(","), indirect=True)


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        device = item.get_closest_marker("not_emulated") and item.callspec.params["device"]
        return device and DEVICES[device][0] == "emulator"

    items[:] = [item for item in items if not is_left_out(item)]


def pytest_collection_finish():
    # PyTorch, JAX and the tests themselves are many objects that no collection need visit.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.option.all_tools and NO_HARDWARE not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture
def inspect_for(monkeypatch):
    """Names the CPU whose code `inspect` shows. The device is opened first, to keep its own."""
    wz.device("cpu")
    return functools.partial(monkeypatch.setenv, "WOOTZ_CPU")


@pytest.fixture
def device(request):
    yield from _opened(*DEVICES[request.param])


@pytest.fixture
def gpu():
    """For tests of what only NVIDIA has."""
    yield from _opened(*DEVICES["cuda"])


def _opened(name, options):
    try:
        found = wz.device(name, **options)
    except wz.DeviceError as error:
        if name in HARDWARE:
            pytest.skip(f"{NO_HARDWARE}{error}")
        raise
    yield found
    found.synchronize()
