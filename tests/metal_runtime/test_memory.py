import gc

import numpy as np
import pytest
from harness.metal_runtime import get, load, plus, put

from wootz.emulator.api import SYSTEMS
from wootz.runtime.base import Pointer
from wootz.runtime.metal import open_emulator

MIB = 1 << 20


def small_emulator(version):
    system = SYSTEMS["macos26"]._replace(working_set=32 * MIB, longest_buffer=24 * MIB)
    return open_emulator(api_version=version, system=system)


def test_storage_is_shared_unless_private_is_asked_for(metal):
    assert metal.allocate(4).storage == "shared"
    assert metal.allocate(4, "private").storage == "private"
    with pytest.raises(ValueError, match="'shared' or 'private', not 'managed'"):
        metal.allocate(4, "managed")


def test_empty_buffers_can_be_made_moved_and_bound(metal, storage):
    empty, other = put(metal, [], storage=storage), put(metal, [7] * 128, storage=storage)
    assert empty.buffer.address % 64 == 0
    metal.fill(empty, 1, 0)
    metal.copy(Pointer(other.buffer, 1), empty, 0)
    load(metal, "add").launch([empty, Pointer(other.buffer, 512), 0, 1], 1, 32)
    assert get(metal, empty) == []
    assert get(metal, other) == [7] * 128


@pytest.mark.parametrize("size", [10_000, 100_000])
def test_a_fill_is_seen_with_all_else_dropped(metal, storage, size):
    filled, kept = Pointer(metal.allocate(size, storage)), Pointer(metal.allocate(size, storage))
    metal.fill(filled, 4, size)
    metal.copy(kept, filled, size)
    del filled
    put(metal, np.zeros(size), np.uint8, storage)
    assert get(metal, kept, np.uint8) == [4] * size


def test_a_sum_is_seen_with_its_input_and_program_dropped(metal, storage):
    out = plus(load(metal, "add"), put(metal, [1, 2, 3, 4], storage=storage), 1)
    put(metal, [0, 0, 0, 0], storage=storage)
    assert get(metal, out) == [2, 3, 4, 5]


def test_uploads_take_the_bytes_as_they_are_at_the_call(metal, storage):
    buffer = metal.allocate(12, storage)
    metal.fill(Pointer(buffer), 9, 12)
    for i in range(3):
        temporary = np.array([i + 1], np.int32)
        metal.upload(Pointer(buffer, 4 * i), temporary.view(np.uint8))
        temporary[0] = -1
        put(metal, [-1])
    assert get(metal, Pointer(buffer)) == [1, 2, 3]


def test_an_upload_does_not_overtake_a_kernel_that_reads_the_old_bytes(metal):
    a = put(metal, [1, 2])
    out = plus(load(metal, "add"), a, 10)
    metal.upload(a, np.array([5, 6], np.int32).view(np.uint8))
    assert (get(metal, out), get(metal, a)) == ([11, 12], [5, 6])


def test_moves_at_any_offset_and_size_agree_with_numpy(metal):
    random = np.random.default_rng(1)
    models = [random.integers(0, 256, 1201, np.uint8) for _ in range(3)]
    storages = ["shared", "private", "private"]
    buffers = [put(metal, m, np.uint8, s).buffer for m, s in zip(models, storages, strict=True)]
    for _ in range(400):
        to, origin = random.integers(3, size=2)
        size = int(random.choice([random.integers(10), random.integers(1202)]))
        start, source = map(int, random.integers(1202 - size, size=2))
        there, model = Pointer(buffers[to], start), models[to][start : start + size]
        action = random.integers(7)
        if action < 2:
            model[:] = byte = int(random.integers(256))
            metal.fill(there, byte, size)
        elif action < 4:
            model[:] = random.integers(0, 256, size, np.uint8)
            metal.upload(there, model)
        elif action < 6 and (to != origin or abs(start - source) >= size):
            model[:] = models[origin][source : source + size]
            metal.copy(there, Pointer(buffers[origin], source), size)
        else:
            found = np.empty(size, np.uint8)
            metal.download(found, there)
            assert found.tolist() == model.tolist()
    assert [get(metal, Pointer(b), np.uint8) for b in buffers] == [m.tolist() for m in models]


def test_large_private_transfers_go_in_pieces(metal):
    data = np.random.default_rng(2).integers(0, 256, 17 * MIB + 3, np.uint8)
    there, found = Pointer(metal.allocate(len(data) + 1, "private"), 1), np.empty_like(data)
    metal.upload(there, data)
    metal.download(found, there)
    assert np.array_equal(found, data)


def test_a_buffer_of_over_4_gib_is_reached_at_its_end(emulator):
    end = Pointer(emulator.allocate(2**32 + 16), 2**32 - 1)
    emulator.fill(end, 7, 17)
    assert get(emulator, end, np.uint8) == [7] * 17


def test_moves_outside_a_buffer_are_refused(metal):
    buffer = metal.allocate(10)
    with pytest.raises(ValueError, match="8 bytes at offset 4 do not fit a buffer of 10"):
        metal.fill(Pointer(buffer, 4), 0, 8)
    with pytest.raises(ValueError, match="do not fit"):
        metal.upload(Pointer(buffer, -1), np.zeros(2, np.uint8))
    with pytest.raises(ValueError, match="overlap"):
        metal.copy(Pointer(buffer, 2), Pointer(buffer), 4)
    with pytest.raises(ValueError, match="0 to 255"):
        metal.fill(Pointer(buffer), 256, 4)
    with pytest.raises(ValueError, match="cannot have -1 bytes"):
        metal.allocate(-1)


def test_a_dropped_buffer_is_pooled_once_its_work_has_finished(metal, storage):
    idle = metal.bytes_held()[1]
    buffer = metal.allocate(4096, storage)
    address = buffer.address
    metal.fill(Pointer(buffer), 1, 4096)
    del buffer
    assert metal.bytes_held() == (4096, idle)
    metal.wait()
    assert metal.bytes_held() == (0, idle + 4096)
    assert metal.allocate(4000, storage).address == address


@pytest.mark.parametrize("version", "34")
def test_running_out_of_memory_leaves_the_device_usable(version):
    device = small_emulator(version)
    with pytest.raises(MemoryError, match="its largest buffer has 25,165,824"):
        device.allocate(1 << 70)
    held = device.allocate(20 * MIB)
    with pytest.raises(MemoryError, match="20,971,520 of its 33,554,432 are in use"):
        device.allocate(20 * MIB)
    assert get(device, put(device, [3], storage="private")) == [3]
    del held
    assert device.allocate(20 * MIB).size == 20 * MIB


@pytest.mark.parametrize("version", "34")
def test_memory_held_by_queued_work_or_the_other_pool_is_reclaimed(version):
    device = small_emulator(version)
    for storage in ["shared", "private", "private", "shared"]:
        device.fill(Pointer(device.allocate(20 * MIB, storage)), 1, 4)
    assert device.bytes_held() == (20 * MIB, 0)


def test_the_block_of_a_buffer_that_died_in_a_cycle_can_be_used_again(metal):
    cycle = [put(metal, [1, 2])]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert get(metal, plus(load(metal, "add"), put(metal, [3, 4]), 1)) == [4, 5]
