"""The container: what is written reads back, and a damaged file gets a clear error."""

import hashlib
import random
import struct
import tracemalloc

import pytest
from harness.air import mutations

from wootz.air import FormatError, metallib
from wootz.air.metallib import Entry, FunctionConstant, Metallib

ENTRIES = [
    Entry("first", b"one module" * 8, (2, 6), (3, 1)),
    Entry(
        "zweite_größe",
        b"another" * 16,
        (2, 8),
        (4, 0),
        "fragment",
        [FunctionConstant(10, "has_batch", 53), FunctionConstant(65535, "scale", 3)],
    ),
]
FILE = metallib.write(ENTRIES)


def entries(data):
    return [
        Entry(f.name, f.bitcode(), f.air_version, f.language_version, f.kind, f.constants() or ())
        for f in Metallib(data).values()
    ]


def patched(offset, layout, value):
    copy = bytearray(FILE)
    struct.pack_into(layout, copy, offset, value)
    return bytes(copy)


def test_a_library_reads_back_from_a_file(tmp_path):
    (tmp_path / "a.metallib").write_bytes(FILE)
    library = metallib.read(tmp_path / "a.metallib")
    assert list(library) == ["first", "zweite_größe"]
    assert (library.version, library.os_version) == ((1, 2, 7), (14, 0, 0))
    assert entries(FILE) == ENTRIES
    assert entries(metallib.write([])) == []


def test_sections_follow_each_other_to_the_end_of_the_file():
    size, *extents = struct.unpack_from("<9Q", FILE, 16)
    listing, public, private, modules = zip(extents[::2], extents[1::2], strict=True)
    assert listing[0] == 88
    assert FILE[sum(listing) : sum(listing) + 10] == b"ENDTUUID\x10\0"
    assert (sum(public), sum(private), sum(modules)) == (private[0], modules[0], size)
    assert size == len(FILE)
    assert b"HASH \0" + hashlib.sha256(ENTRIES[0].bitcode).digest() in FILE


def test_only_equal_libraries_share_a_uuid():
    def uuid(data):
        return data.partition(b"UUID")[2][2:18]

    edited = [ENTRIES[0]._replace(bitcode=b"one modulE" * 8), ENTRIES[1]]
    assert uuid(FILE) == uuid(metallib.write(ENTRIES)) != uuid(metallib.write(edited))


def test_a_damaged_module_spoils_only_its_own_function():
    library = Metallib(FILE[:-1] + b"?")
    assert library["first"].bitcode() == ENTRIES[0].bitcode
    with pytest.raises(FormatError, match="the module of 'zweite_größe' does not match its hash"):
        library["zweite_größe"].bitcode()


def test_without_a_size_tag_the_wrapper_gives_the_size():
    module = struct.pack("<5I", 0x0B17C0DE, 0, 20, 8, 0xFFFFFFFF) + b"BC\xc0\xdeabcd" + bytes(4)
    data = metallib.write([Entry("old", module, (2, 0), (2, 0)), ENTRIES[0]])
    assert Metallib(data.replace(b"MDSZ", b"XXXX", 1))["old"].bitcode() == module


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a metallib: it does not start with MTLB"),
        (FILE[:40], "truncated metallib: 40 bytes cannot hold its header"),
        (FILE[:100], f"truncated metallib: it has 100 of its {len(FILE)} bytes"),
        (patched(32, "<Q", 2**63), "the function list runs past the end of the file"),
        (patched(88, "<I", 2**32 - 1), "the function list is too short"),
        (patched(92, "<I", 0), "function 0 has no end tag"),
        (FILE.replace(b"HASH", b"HUSH"), "function 0 has no HASH tag"),
        (FILE.replace(b"first\0", b"first!"), "a name in function 0 has no end"),
        (FILE.replace(b"first", b"\xffirst"), "a name in function 0 is not UTF-8"),
        (metallib.write(ENTRIES[:1] * 2), "two functions are named 'first'"),
        (
            patched(FILE.index(b"MDSZ") + 6, "<Q", 2**40),
            "the module of 'first' runs past the end of the module section",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause(data, message):
    with pytest.raises(FormatError) as caught:
        entries(data)
    assert str(caught.value).removeprefix("corrupt metallib: ") == message


def test_mutated_files_are_refused_or_give_the_true_modules_in_little_memory():
    refused = 0
    tracemalloc.start()
    try:
        for data in mutations(FILE, random.Random(1), 4000):
            try:
                assert {entry.bitcode for entry in entries(data)} <= {e.bitcode for e in ENTRIES}
            except FormatError:
                refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 2000 < refused < 4000
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("name", "message"),
    [("a\0b", "cannot hold a NUL"), ("n" * 70000, "cannot hold 70001 bytes")],
    ids=["NUL", "long"],
)
def test_a_name_that_the_format_cannot_hold_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        metallib.write([ENTRIES[0]._replace(name=name)])
