"""What atomics compute."""

import numpy as np
import pytest
from harness.emulator import kernel, run

RELAXED = "memory_order_relaxed"


@pytest.mark.parametrize(("type", "dtype"), [("int", np.int32), ("uint", np.uint32)])
@pytest.mark.parametrize("space", ["device", "threadgroup"])
def test_each_integer_operation_folds_all_threads_values(space, type, dtype):
    functions = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
    functions |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    barrier = "threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);"
    updates = "".join(
        f"atomic_fetch_{name}_explicit(cells + {k}, x[i], {RELAXED});"
        for k, name in enumerate(functions)
    )
    body = f"""threadgroup atomic_{type} near[7];
        {space} atomic_{type}* cells = {"far" if space == "device" else "near"};
        if (i < 7) atomic_store_explicit(cells + i, 0x7FFFFFF0, {RELAXED});
        {barrier} {updates} {barrier}
        if (i < 7) x[i] = atomic_load_explicit(cells + i, {RELAXED});"""
    x = np.random.default_rng(0).integers(0, 2**32, 70).astype(dtype) & ~dtype(2) | dtype(16)
    expected = [f.reduce(x, initial=0x7FFFFFF0, dtype=dtype) for f in functions.values()]
    compiled = kernel(f"device {type}* x, device atomic_{type}* far", body)
    run(compiled, x, np.zeros(7, dtype), threads=70)
    assert x[:7].tolist() == expected


def test_an_update_gives_the_old_value():
    body = f"tickets[i] = atomic_fetch_add_explicit(total, 0.5, {RELAXED});"
    total, tickets = np.zeros(1, np.float32), np.zeros(100, np.float32)
    compiled = kernel("device atomic_float* total, device float* tickets", body)
    run(compiled, total, tickets, threads=100, group=16)
    assert (total[0], sorted(2 * tickets)) == (50, list(range(100)))


def test_the_greatest_of_64_bit_numbers():
    body = f"atomic_max_explicit(most, ulong(i) << 58, {RELAXED});"
    most = np.zeros(1, np.uint64)
    run(kernel("device atomic_ulong* most", body), most, threads=64)
    assert most[0] == 63 << 58


def test_a_compare_exchange_loop_meets_contention_and_loses_nothing():
    body = f"""uint old = atomic_load_explicit(total, {RELAXED});
        while (!atomic_compare_exchange_weak_explicit(total, &old, old + i, {RELAXED}, {RELAXED}))
            retries[i]++;"""
    total, retries = np.zeros(1, np.uint32), np.zeros(256, np.int32)
    compiled = kernel("device atomic_uint* total, device int* retries", body)
    run(compiled, total, retries, threads=256, group=64)
    assert total[0] == sum(range(256))
    assert np.count_nonzero(retries) > 128


def test_a_weak_compare_exchange_sometimes_fails_for_no_reason():
    body = f"""int zero = 0;
        won[i] = atomic_compare_exchange_weak_explicit(
            cells + i, &zero, 1, {RELAXED}, {RELAXED});"""
    cells, won = np.zeros((2, 256), np.int32)
    run(kernel("device atomic_int* cells, device int* won", body), cells, won, threads=256)
    assert 0 < won.sum() < 256
    np.testing.assert_array_equal(cells, won)
