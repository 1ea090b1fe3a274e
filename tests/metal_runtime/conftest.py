import math

import pytest

from wootz.runtime.metal import metal_present, open_emulator, open_metal, queue

DEVICES = {"metal3": {"api_version": "3"}, "metal4": {"api_version": "4"}}


@pytest.fixture(autouse=True)
def timeless(monkeypatch):
    """Batches do not depend on how long the emulator takes."""
    monkeypatch.setattr(queue, "_BATCH_SECONDS", math.inf)


@pytest.fixture(params=DEVICES)
def emulator(request):
    """A new emulator under each command model."""
    return open_emulator(**DEVICES[request.param])


@pytest.fixture(params=[*DEVICES, *(["gpu3", "gpu"] if metal_present() else [])])
def metal(request):
    """The same, and on a Mac the real device too."""
    if request.param in DEVICES:
        return open_emulator(**DEVICES[request.param])
    return open_metal(api_version="3" if request.param == "gpu3" else "auto")


@pytest.fixture(params=["shared", "private"])
def storage(request):
    return request.param
