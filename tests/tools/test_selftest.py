"""`wootz selftest` passes here, and says enough when a device is wrong, crashes or hangs."""

import os
import re

import pytest

from wootz.tools import cli
from wootz.tools.checks import GROUPS, expect
from wootz.tools.checks.__main__ import main as run_group

ON_METAL = ["--device", "emulator", "--api-version", "3", "--compiler", "msl"]
SABOTAGE = """
import os, sys, time
if "wootz.tools.checks" in sys.orig_argv:
    from wootz.runtime.metal import MetalDevice
    load = MetalDevice.load
    def sabotaged(self, code, entry):
        if entry.startswith("announce"):
            {}
        return load(self, code, entry)
    MetalDevice.load = sabotaged
"""


def sabotage(monkeypatch, folder, statement):
    (folder / "sitecustomize.py").write_text(SABOTAGE.format(statement))
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.mark.parametrize("group", [g for g in GROUPS if g != "libraries"])  # See `test_mac.py`.
@pytest.mark.parametrize(
    ("name", "options"),
    [("cpu", "{}"), ("python", "{}"), ("emulator", '{"api_version": "4", "compiler": "air"}')],
    ids=["cpu", "python", "emulator"],
)
def test_every_check_passes(name, options, group, tmp_path, monkeypatch):
    monkeypatch.setenv("WOOTZ_DUMP", "")
    run_group(group, name, options, str(tmp_path))
    journal = (tmp_path / "journal").read_text()
    assert '"passed"' in journal and '"error"' not in journal, journal.replace("\\n", "\n")


def test_the_report_and_the_progress(capsys):
    assert cli.main(["selftest", "--device", "python", "--group", "faults"]) == 0
    report, progress = capsys.readouterr()
    assert re.search(r"^python +ok$", report, re.MULTILINE)
    assert "2 checks passed and 0 failed" in report
    assert progress.split() == ["[1/1]", "python", "faults", "ok"]


@pytest.mark.parametrize(
    ("statement", "words", "passed"),
    [
        ("code += b'nonsense'", "DeviceError: Metal refused the code", 2),
        ("os.abort()", "killed by a signal: Abort", 1),
    ],
    ids=["refusal", "crash"],
)
def test_a_failure_comes_with_its_code(statement, words, passed, capsys, monkeypatch, tmp_path):
    sabotage(monkeypatch, tmp_path, statement)
    assert cli.main(["selftest", "--group", "faults", *ON_METAL]) == 1
    report = capsys.readouterr().out
    assert "#### emulator 3 msl: faults.raise_and_print" in report
    assert f"{passed} checks passed and 1 failed" in report
    assert words in report and "void announce_(" in report


def test_a_wrong_answer_is_pointed_out():
    nan = float("nan")
    expect([nan, 1.05], [nan, 1.0], tolerance=0.1)
    with pytest.raises(AssertionError, match=r"2 of 3 .* at \(1,\) is nan, not 2.0"):
        expect([1.0, nan, 3.5], [1.0, 2.0, 3.0], tolerance=0.1)


def test_a_hang_is_stopped(capsys, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert cli.main(["selftest", "--group", "faults", "--device", "cpu", "--timeout", "0.1"]) == 1
    assert "It was stopped after 0.1 s" in capsys.readouterr().out


def test_an_absent_device_is_an_error(capsys):
    assert cli.main(["selftest", "--device", "cuda:99"]) == 2
    assert "cuda" in capsys.readouterr().err
