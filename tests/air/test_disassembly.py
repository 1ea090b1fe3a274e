"""Foreign bitcode is read in a child process, so nothing in it can harm this one."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.air import mutations, row_sums

from wootz.air import FormatError, disassemble, disassembly
from wootz.air.bitcode import module_bitcode

BITCODE = module_bitcode(row_sums())


def test_several_modules_come_back_in_order_with_or_without_the_wrapper():
    bare = BITCODE[20 : 20 + int.from_bytes(BITCODE[12:16], "little")]
    texts = list(map(disassemble, [module_bitcode(row_sums("other")), BITCODE, bare]))
    assert "define void @other(ptr addrspace(1) %0" in texts[0]
    assert "define void @row_sums(ptr addrspace(1) %0" in texts[1]
    assert texts[1] == texts[2]


def test_other_data_is_not_given_to_llvm():
    with pytest.raises(FormatError, match=r"^not LLVM bitcode"):
        disassemble(b"define void @f()")


def test_truncated_bitcode_is_refused():
    with pytest.raises(FormatError, match=r"^corrupt bitcode: Invalid bitcode wrapper header$"):
        disassemble(BITCODE[:200])


def test_a_reader_that_runs_out_of_time_is_stopped():
    with pytest.raises(FormatError, match=r"^LLVM did not finish reading the bitcode in 0 s$"):
        disassemble(BITCODE, seconds=0)


def test_a_killed_server_is_replaced():
    text = disassemble(BITCODE)
    for server in disassembly._idle[os.getpid()]:
        server.kill()
        server.wait()
    assert disassemble(BITCODE) == text


def test_threads_get_their_own_answers():
    names = [f"kernel{k}" for k in range(8)]
    with ThreadPoolExecutor(3) as pool:
        texts = pool.map(disassemble, [module_bitcode(row_sums(name)) for name in names])
    assert all(f"@{name}(" in text for name, text in zip(names, texts, strict=True))


def test_mutated_bitcode_is_read_or_refused():
    refused = 0
    for data in mutations(BITCODE, random.Random(2), 40):
        try:
            assert "define void" in disassemble(data)
        except FormatError:
            refused += 1
    assert refused > 20
