"""What the tests of host functions share."""

import copy
import dataclasses
import os
import subprocess
import sys
import textwrap

import numpy as np

import wootz as wz


def assert_same(found, expected, rtol=0.0):
    """Equal in structure, type and value."""
    assert type(found) is type(expected)
    if dataclasses.is_dataclass(found):
        assert_same(vars(found), vars(expected), rtol)
    elif isinstance(found, dict):
        assert_same(list(found.items()), list(expected.items()), rtol)
    elif isinstance(found, tuple | list):
        for mine, theirs in zip(found, expected, strict=True):
            assert_same(mine, theirs, rtol)
    elif rtol and isinstance(found, np.ndarray | np.inexact | float | complex):
        np.testing.assert_allclose(found, expected, rtol=rtol, strict=True)
    elif isinstance(found, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert found == expected


def assert_like_python(function, *calls, rtol=0.0):
    """Each tuple of arguments gives the result, and leaves the arrays, that CPython does.

    Every call is made twice, since the second takes the native way.
    """
    compiled = wz.jit(function)
    for arguments in calls:
        theirs = copy.deepcopy(arguments)
        with np.errstate(all="ignore"):
            expected = function(*theirs)
        for _ in range(2):
            ours = copy.deepcopy(arguments)
            assert_same(compiled(*ours), expected, rtol)
            assert_same(ours, theirs, rtol)


def whole(*shape, dtype=np.float64):
    """Small whole numbers, so that no order of adding them rounds."""
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(dtype)


def in_child(folder, script, threads=4):
    """What `script` prints in a process of its own, which must end well and say nothing else."""
    path = folder / "child.py"
    prelude = "import os, signal, sys, threading, time\nimport numpy as np\nimport wootz as wz\n"
    path.write_text(prelude + textwrap.dedent(script))
    environment = os.environ | {"WOOTZ_NUM_THREADS": str(threads or "")}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.splitlines()
