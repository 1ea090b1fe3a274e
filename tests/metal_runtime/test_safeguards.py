"""Each safeguard is taken out of the runtime in turn, and the emulator shows the damage."""

import contextlib

import numpy as np
import pytest
from harness.metal_runtime import get, load, plus, put

from wootz.emulator import api
from wootz.emulator.api import Misuse, ValidationRule, metal3, metal4
from wootz.emulator.api.buffers import MTLResidencySet
from wootz.errors import RaceError
from wootz.runtime.base import Pointer
from wootz.runtime.metal import MetalDevice, open_emulator, queue
from wootz.runtime.metal.frameworks import Frameworks
from wootz.runtime.metal.queue import Queue
from wootz.runtime.metal.queue4 import Metal4Queue, _Ring


def nothing(*arguments):
    pass


def fill_and_add(device):
    """Whether a fill and (1, 2, 3, 4) + 1 are right, with all but the results dropped."""
    add, filled = load(device, "add"), Pointer(device.allocate(100_000))
    total = plus(add, put(device, [1, 2, 3, 4]), 1)
    put(device, [0, 0, 0, 0])
    device.fill(filled, 4, 100_000)
    copied = plus(add, filled, 0)
    return get(device, copied, np.uint8) == [4] * 100_000 and get(device, total) == [2, 3, 4, 5]


def count_to(device, n):
    add, value = load(device, "add"), put(device, [0])
    for k in range(n):
        add.launch([value, value, 1, k], 1, 1)
    return get(device, value) == [sum(range(n))]


@contextlib.contextmanager
def breaking(rule, device):
    with pytest.raises(Misuse) as caught:
        yield
    assert caught.value.rule is rule
    settle(device)


def settle(device):
    """Run what is left of broken work, so that none remains for the exit."""
    for _ in range(1000):
        with contextlib.suppress(Misuse):
            return device.wait()
    raise AssertionError("the queue never emptied")


def test_with_every_safeguard_all_is_right(emulator):
    assert fill_and_add(emulator)
    assert count_to(emulator, 300)


def test_without_the_wait_results_are_zeros(emulator, monkeypatch):
    monkeypatch.setattr(Queue, "_await", nothing)
    out = plus(load(emulator, "add"), put(emulator, [1, 2, 3, 4]), 1)
    assert get(emulator, out) == [0, 0, 0, 0]


def test_with_a_wait_for_the_event_alone_a_race_is_missed(emulator, monkeypatch):
    race, out = load(emulator, "race"), put(emulator, [0])
    race.launch([out], 1, 64)
    with pytest.raises(RaceError):
        emulator.wait()

    def event_alone(self, batch):
        self._event.waitUntilSignaledValue_timeoutMS_(batch.number, 1000)

    monkeypatch.setattr(Queue, "_await", event_alone)
    emulator.fill(out, 255, 4)
    race.launch([out], 1, 64)
    assert get(emulator, out)[0] in range(64)


def test_without_retention_a_new_buffer_overwrites_an_input(emulator, monkeypatch):
    def add_unheld(self, buffers, seconds):
        return add(self, (), seconds)

    add = Queue._add
    monkeypatch.setattr(Queue, "_add", add_unheld)
    assert not fill_and_add(emulator)


def test_without_retention_a_pipeline_is_freed_early(monkeypatch):
    def commit_unheld(self):
        self._open.waves.clear()
        commit(self)

    commit, device = Queue._commit, open_emulator(api_version="4")
    monkeypatch.setattr(Queue, "_commit", commit_unheld)
    a = put(device, [1])
    out = plus(load(device, "add"), a, 1)
    with breaking(ValidationRule.ALIVE, device):
        get(device, out)


def test_without_staging_an_upload_overtakes_a_kernel(emulator, monkeypatch):
    monkeypatch.setattr(Queue, "is_using", nothing)
    a = put(emulator, [1])
    out = plus(load(emulator, "add"), a, 0)
    emulator.upload(a, np.zeros(4, np.uint8))
    assert get(emulator, out) == [0]


@pytest.mark.parametrize(
    ("owner", "safeguard", "rule"),
    [
        (Metal4Queue, "admit", ValidationRule.RESIDENT),
        (MTLResidencySet, "commit", ValidationRule.RESIDENT),
        (metal4.MTL4CommandQueue, "addResidencySet_", ValidationRule.RESIDENT),
        (Metal4Queue, "_follow_earlier_commands", ValidationRule.BARRIER),
        (Metal4Queue, "_follow_earlier_batches", ValidationRule.BARRIER),
        (Queue, "_make_room", ValidationRule.EARLY_RESET),
    ],
)
def test_metal_4_needs(owner, safeguard, rule, monkeypatch):
    monkeypatch.setattr(owner, safeguard, nothing)
    device = open_emulator(api_version="4")
    with breaking(rule, device):
        count_to(device, 300)


def test_without_resets_allocators_grow(monkeypatch):
    def growth():
        device = open_emulator(api_version="4")
        sizes = []
        for _ in range(2):
            assert count_to(device, 256)
            sizes.append(sum(each.allocatedSize() for each in device._queue._allocators))
        return sizes[1] / sizes[0]

    assert growth() < 1.1
    monkeypatch.setattr(metal4.MTL4CommandAllocator, "reset", nothing)
    assert growth() > 1.9


def test_without_the_ring_later_scalars_overwrite_earlier_ones(monkeypatch):
    put_in_ring = _Ring.put

    def at_the_start(self, data, batch):
        self.start(0)
        return put_in_ring(self, data, batch)

    monkeypatch.setattr(_Ring, "put", at_the_start)
    assert not count_to(open_emulator(api_version="4"), 10)


def test_without_a_bound_on_batches_metal_3_would_block(monkeypatch):
    monkeypatch.setattr(queue, "BATCHES", 1000)
    monkeypatch.setattr(queue, "_BATCH_COMMANDS", 1)
    device = open_emulator(api_version="3")
    with breaking(ValidationRule.QUEUE_DEPTH, device):
        count_to(device, 100)


def test_without_use_resource_an_address_is_out_of_reach(monkeypatch):
    monkeypatch.setattr(metal3.MTLComputeCommandEncoder, "useResource_usage_", nothing)
    device = open_emulator(api_version="3")
    load(device, "many").launch([put(device, [0]) for _ in range(33)], 1, 1)
    with pytest.raises(IndexError):
        device.wait()


def test_without_autorelease_pools_command_buffers_leak():
    frameworks = Frameworks(*api.modules())
    frameworks.objc.autorelease_pool = contextlib.nullcontext
    device = MetalDevice("emulator", frameworks, "3", "msl")
    with breaking(ValidationRule.AUTORELEASE_POOL, device):
        count_to(device, 1)
