"""What the tests of launches and arrays share."""

import os
import subprocess
import sys
import textwrap

import wootz as wz


@wz.kernel
def copy(x, out):
    i = wz.index()
    out[i] = x[i]


@wz.kernel
def add(x, amount):
    x[wz.index()] += amount


class Foreign:
    """Another library's array: nothing but DLPack, over a NumPy array."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    """A producer from before DLPack 1."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def start_python(*arguments, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run_python(text, **variables):
    """What `text` prints in a new process, with these environment variables."""
    return output_of(start_python("-c", textwrap.dedent(text), **variables))
