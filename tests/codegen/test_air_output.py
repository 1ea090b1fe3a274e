"""The AIR of real kernels, as LLVM 14's tools read it."""

import functools
import re

import numpy as np
import pytest
from harness.air import read_with_llvm14
from harness.metal_kernels import Sample, many, samples, saxpy

import wootz as wz
from wootz.air import metallib
from wootz.air.checker import check

NAMES = list(samples())


def only_function(data):
    (function,) = metallib.Metallib(data).values()
    return function


@functools.cache
def verified(name):
    return read_with_llvm14(only_function(samples()[name].inspect("metallib")).bitcode())


def opcodes(text):
    return re.findall(r"^  (?:%\S+ = )?([a-z]\w*)", text, re.MULTILINE)


@pytest.mark.parametrize("name", NAMES)
def test_llvm_14_verifies_the_bitcode_and_reads_what_inspect_shows(name):
    assert opcodes(verified(name)) == opcodes(samples()[name].inspect("air")) != []


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_in_it_that_apples_back_end_fails_on(name):
    text = verified(name)
    assert not re.search(
        r"@llvm\.|unreachable|noreturn|addrspacecast|inttoptr|[su]itofp|fpto", text
    )
    assert opcodes(text).count("ret") == 1
    assert [finding.describe(name) for finding in check(text, strict=True)] == []


def test_short_floats_have_their_own_types():
    assert {"store half", "store bfloat"} <= set(re.findall(r"store \w+", verified("scalars")))


def test_instructions_have_their_python_lines():
    text, first = verified("saxpy"), saxpy.__wrapped__.__code__.co_firstlineno
    (node,) = re.findall(r"store float .*!dbg (!\d+)", text)
    assert f"{node} = !DILocation(line: {first + 3}," in text
    assert "metal_kernels.py" in text


@pytest.mark.parametrize(
    ("name", "versions"),
    [
        ("atomics", ((1, 2, 7), (14, 0, 0), (2, 6), (3, 1))),
        ("fenced", ((1, 2, 8), (15, 0, 0), (2, 7), (3, 2))),
    ],
)
def test_only_a_fence_needs_a_system_newer_than_macos_14(name, versions):
    library = metallib.Metallib(samples()[name].inspect("metallib"))
    (function,), (_, (macos, *_), (major, minor), _) = library.values(), versions
    found = library.version, library.os_version, function.air_version, function.language_version
    assert found == versions
    assert f'"air64_v{major}{minor}-apple-macosx{macos}.0.0"' in verified(name)


def test_a_fenced_kernel_reaches_device_memory_only_coherently():
    text = verified("fenced")
    assert "@air.load.device_coherent.i8" in text and "@air.store.device_coherent.i64" in text
    assert not re.search(r"  (%\S+ = load|store) .*addrspace\(1\)\* %", text)


def test_buffers_are_said_not_to_alias_only_if_they_do_not():
    x, y = np.ones((2, 8), np.float32)
    apart, together = (Sample(saxpy, (2.0, x, other), 8) for other in (y, x))
    assert apart.inspect("air").count('"air-buffer-no-alias"') == 3
    assert "no-alias" not in together.inspect("air")
    assert "volatile" not in apart.inspect("msl")
    assert together.inspect("msl").count("volatile device float*") == 2


def test_arrays_beyond_the_slots_are_described_as_indirect():
    text = verified(many.__name__)
    assert text.count('!"air.indirect_buffer"') == 1
    assert text.count('!"air.buffer"') == 40


def test_no_reduction_intrinsic_comes_of_summing_a_vector():
    @wz.kernel(fastmath=True)
    def total(rows, out):
        out[wz.index()] = wz.sum(wz.load(rows[wz.index()], 4))

    rows, out = np.tile(np.float32([1, 1, 2, 3]), (128, 1)), np.zeros(128, np.float32)
    assert "reduce" not in total.inspect(rows, out, grid=128, target="air")
    total(rows, out, grid=128, device=wz.device("emulator", compiler="air"))
    assert (out == 7).all()


def test_an_early_return_and_a_raise_in_a_helper_leave_by_the_one_exit():
    def checked(value):
        if value < 0:
            raise ValueError("negative")
        return value

    @wz.kernel
    def answer(out, values):
        for i in range(wz.index(), 1000, wz.grid_size()):
            if i >= out.size:
                return
            out[()] = checked(values[i])

    out, device = np.zeros((), np.int64), wz.device("emulator", compiler="air")
    text = answer.inspect(out, np.int64([42]), grid=32, target="air")
    assert opcodes(text).count("ret") == 1 and not re.search("trap|unreachable", text)
    with pytest.raises(ValueError, match="negative"):
        answer(out, np.int64([-1]), grid=32, device=device)
    answer(out, np.int64([42]), grid=32, device=device)
    assert out == 42
