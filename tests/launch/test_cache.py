"""Compiled code on disk: shared, bounded, and never trusted when damaged."""

import os

import pytest
from harness.launches import output_of, start_python

from wootz.native import disk_cache

PROGRAM = """
import numpy as np, wootz as wz
from wootz.compiler import driver

def helper():
    return 4

helpers, table = [helper], np.int32([10, 20])

@wz.kernel
def run(out):
    out[0] = helpers[0]() + table[wz.index()]

compiled, original = [], driver.lower
driver.lower = lambda *given, **named: compiled.append(1) or original(*given, **named)
run(out := np.zeros(1, np.int32), grid=1)
print(out[0], len(compiled))
"""


@pytest.fixture
def start(tmp_path):
    """Starts the program, which prints its result and how many kernels it compiled."""

    def start(text=PROGRAM, folder=tmp_path / "cache"):
        script = tmp_path / "program.py"
        if not script.exists() or script.read_text() != text:
            script.write_text(text)
        return start_python(script, WOOTZ_CACHE_DIR=folder)

    return start


def test_a_later_process_compiles_only_what_has_changed(start):
    assert [output_of(start()) for _ in range(2)] == ["14 1", "14 0"]
    assert output_of(start(PROGRAM.replace("return 4", "return 6"))) == "16 1"
    assert output_of(start(PROGRAM.replace("[10, 20]", "[30, 20]"))) == "34 1"


def test_processes_fill_one_folder_at_once(start, tmp_path):
    processes = [start() for _ in range(3)]
    assert [output_of(process).split()[0] for process in processes] == ["14"] * 3
    assert output_of(start()) == "14 0"
    assert not list((tmp_path / "cache").glob("draft*"))


def test_a_folder_that_cannot_be_made_costs_only_time(start, tmp_path):
    (tmp_path / "file").touch()
    assert output_of(start(folder=tmp_path / "file" / "cache")) == "14 1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WOOTZ_CACHE_DIR", str(tmp_path))
    return tmp_path


def remembered(key, content):
    return disk_cache.remember(key, lambda: content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:10],
        lambda entry: entry[:-1],
        lambda entry: entry[:-1] + b"?",
        lambda entry: bytes(len(entry)),
    ],
)
def test_a_damaged_entry_is_made_again_and_mended(folder, damage):
    remembered("key", b"first")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [remembered("key", b"second"), remembered("key", b"third")] == [b"second"] * 2


def test_an_entry_under_another_name_is_not_believed(folder):
    remembered("a", b"a"), remembered("b", b"b")
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert [remembered("a", b"a"), remembered("b", b"b")] == [b"a", b"b"]


def test_an_entry_that_cannot_be_replaced_leaves_no_draft(folder):
    remembered("key", b"first")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert remembered("key", b"second") == b"second"
    assert list(folder.iterdir()) == [path]


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    monkeypatch.setenv("WOOTZ_CACHE_BYTES", "10000")
    for number in range(30):
        for path in folder.iterdir():  # File times are too coarse to order what follows.
            os.utime(path, (0, path.stat().st_mtime - 10))
        remembered("favourite", b"kept" if number == 0 else b"lost")
        remembered(str(number), bytes(1000))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 10_000
    assert remembered("favourite", b"lost") == b"kept"
    assert (remembered("29", b""), remembered("0", b"")) == (bytes(1000), b"")


def test_an_empty_name_turns_the_cache_off(monkeypatch):
    monkeypatch.setenv("WOOTZ_CACHE_DIR", "")
    assert [remembered("key", b"first"), remembered("key", b"second")] == [b"first", b"second"]
