"""NVIDIA's `compute-sanitizer` finds nothing in the examples, and does find what is planted."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOUND = 77
HERE = Path(__file__).parent


def sanitized(tool, program):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("no compute-sanitizer")
    paths = [str(HERE.parents[1]), *filter(None, sys.path)]
    command = [sanitizer, "--tool", tool, "--error-exitcode", str(FOUND)]
    return subprocess.run(
        [*command, sys.executable, HERE / "sanitized.py", program],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_the_examples_are_clean(gpu, tool):
    run = sanitized(tool, "examples")
    assert run.returncode == 0, run.stdout[:6000]
    assert " 0 errors" in run.stdout.splitlines()[-1].replace("(", " "), run.stdout


@pytest.mark.parametrize(
    ("tool", "program", "report"),
    [("memcheck", "overrun", "Invalid __global__ write"), ("racecheck", "race", "Race reported")],
)
def test_a_planted_fault_is_found(gpu, tool, program, report):
    run = sanitized(tool, program)
    assert run.returncode and report in run.stdout, run.stdout
