"""The runtime's calls and the emulator's answers, against tables made from Apple's SDK.

The tables, `metal-selectors.tsv` and `metal-constants.tsv`, are in `$WOOTZ_METAL_REFERENCE`.
"""

import ast
import csv
import functools
import inspect
import os
import re
from pathlib import Path

import numpy as np
import pytest
from harness.metal_runtime import get, load, plus, put
from metal_runtime import test_library

import wootz as wz
import wootz.runtime.metal
from wootz.emulator import api
from wootz.emulator.api import (
    buffers,
    capture,
    constants,
    device,
    libraries,
    metal3,
    metal4,
    reflection,
    timeline,
)
from wootz.errors import CompileError, RaceError
from wootz.runtime.base import Pointer
from wootz.runtime.metal import MetalDevice
from wootz.runtime.metal.frameworks import Frameworks

FOLDER = os.environ.get("WOOTZ_METAL_REFERENCE")
pytestmark = pytest.mark.skipif(not FOLDER, reason="WOOTZ_METAL_REFERENCE is not set")

# What the tables leave out: Foundation, PyObjC itself, MTLFunctionConstant and structs.
UNLISTED = {
    "NSObject": {"init", "respondsToSelector:"},
    "Class": {"alloc"},
    "NSError": {"localizedDescription", "userInfo"},
    "_Contents": {"as:buffer"},
    "MTLFunctionConstant": {"index", "name", "type"},
    "MTLStructType": {"members"},
    "MTLStructMember": {"dataType"},
}
FUNCTIONS = {"MTLCreateSystemDefaultDevice", "MTLCopyAllDevices"}


@functools.cache
def table(name):
    lines = Path(FOLDER, name).read_text().splitlines()
    return list(csv.DictReader((x for x in lines if x[0] != "#"), delimiter="\t"))


@functools.cache
def selectors(owner):
    """The rows of `owner` and its ancestors, by selector."""
    rows = [row for row in table("metal-selectors.tsv") if row["owner"] == owner]
    inherited = [selectors(parent) for parent in rows[0]["parent"].split(",")] if rows else []
    return functools.reduce(dict.__or__, [*inherited, {row["selector"]: row for row in rows}])


def release(row):
    return float(".".join(row["min_macos"].split(".")[:2]))


def is_selector(name):
    """Selectors are in camel case, and the emulator's other names in snake case."""
    return name[0].islower() and (name.endswith("_") or "_" not in name)


class Watched:
    """Stands before an emulated object, and checks each call as it passes."""

    def __init__(self, target, macos, seen):
        self.__dict__.update(_target=target, _macos=macos, _seen=seen)

    def _wrap(self, value):
        if isinstance(value, tuple | list):
            return type(value)(map(self._wrap, value))
        if isinstance(value, dict):
            return {key: self._wrap(each) for key, each in value.items()}
        ours = type(value).__module__.startswith("wootz.emulator.api")
        return Watched(value, self._macos, self._seen) if ours else value

    def _unwrap(self, value):
        if isinstance(value, list):
            return list(map(self._unwrap, value))
        if inspect.ismethod(value) or inspect.isfunction(value):
            return lambda *arguments: value(*self._wrap(arguments))
        return value._target if isinstance(value, Watched) else value

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if not callable(value):
            return self._wrap(value)

        def call(*arguments):
            result = value(*map(self._unwrap, arguments))
            if name not in FUNCTIONS:
                self._check(name.replace("_", ":"), arguments, result)
            self._seen.add(name)
            return self._wrap(result)

        return call

    def _check(self, selector, arguments, result):
        owner = type(self._target).__name__
        if selector in UNLISTED.get(owner, UNLISTED["NSObject"]):
            return
        row = selectors(owner).get(selector)
        assert row, f"{owner} has no {selector}"
        kind = "class" if selector.startswith("shared") else "instance"
        assert (row["kind"], int(row["argc"])) == (kind, len(arguments)), selector
        assert release(row) <= self._macos, selector
        assert row["deprecated"] == "-" or float(row["deprecated"]) > self._macos, selector
        if row["out_args"] != "-":
            assert arguments[int(row["out_args"])] is None and len(result) == 2, selector


def exercise(system, version, seen, folder):
    """Take the runtime down every path on which it calls Metal."""
    metal, objc, dispatch = api.modules(system)
    watched = Watched(metal, api.SYSTEMS[system].macos, seen)
    gpu = MetalDevice("emulator", Frameworks(watched, objc, dispatch), version, "msl")
    a = put(gpu, [1, 2], storage="private")
    with gpu.capture(str(folder / f"{system}-{version}.gputrace")), wz.profile():
        gpu.fill(Pointer(a.buffer, 4), 0, 4)
    gpu.fill(Pointer(a.buffer, 4), 0, 4)
    assert get(gpu, plus(load(gpu, "add"), a, 1)) == [2, 1]
    load(gpu, "many").launch([a] * 32 + [put(gpu, [0])], 1, 1)
    library = gpu.compile(test_library.CONSTANTS)
    assert test_library.product(gpu, library, {0: True, 1: 2, 7: np.float32(3)}) == -6
    gpu.compile("struct S { int n; }; kernel void k(device S* s) {}").built("k", {})
    with pytest.raises(CompileError):
        gpu.open_library(b"MTLB")
    load(gpu, "race").launch([a], 1, 64)
    with pytest.raises(RaceError):
        gpu.wait()
    assert gpu.wrap((host := np.zeros(1 << 20, np.uint8)).ctypes.data, len(host), host)
    theirs = watched.MTLCreateSystemDefaultDevice().newBufferWithLength_options_(4, 0)
    gpu.foreign.adopt(gpu, objc.pyobjc_id(theirs), None, None)
    gpu.allocate(4 << 30)
    gpu.allocate(1 << 20)


def runtime_attributes():
    """Every `x.name` in the runtime's source."""
    return {
        node.attr
        for path in Path(wootz.runtime.metal.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
    }


def test_every_selector_that_the_runtime_sends_is_apples(monkeypatch, tmp_path):
    monkeypatch.setenv("MTL_CAPTURE_ENABLED", "1")
    seen = {"lookUpClass", "fileURLWithPath_"}  # PyObjC's own, and Foundation's.
    for system, version in [("macos26", "3"), ("macos26", "4"), ("macos14", "3"), ("hosted", "3")]:
        exercise(system, version, seen, tmp_path)
    written = {name for name in runtime_attributes() if re.match(r"[a-z]+[A-Z]|[a-z]\w*_$", name)}
    assert len(written) > 50
    assert written - seen == set()


def test_every_constant_and_class_that_the_runtime_names_is_apples():
    names = {name for name in runtime_attributes() if name.startswith("MTL")} - FUNCTIONS
    known = {row["name"] for row in table("metal-constants.tsv")}
    known |= {row["owner"] for row in table("metal-selectors.tsv")}
    assert len(names) > 25
    assert names - known == set()


def test_the_emulators_constants_have_apples_values():
    apples = {row["name"]: int(row["value"]) for row in table("metal-constants.tsv")}
    ours = {name: value for name, value in vars(constants).items() if name.startswith("MTL")}
    assert ours == {name: apples[name] for name in ours}


CLASSES = {
    kind
    for module in (buffers, capture, device, libraries, metal3, metal4, reflection, timeline)
    for name, kind in vars(module).items()
    if name.startswith("MTL") and name not in UNLISTED
}


@pytest.mark.parametrize("kind", sorted(CLASSES, key=str), ids=lambda kind: kind.__name__)
def test_the_emulator_answers_only_apples_selectors_and_only_from_their_release(kind):
    rows = selectors(kind.__name__)
    assert rows
    for name, method in inspect.getmembers_static(kind):
        function, selector = inspect.unwrap(method), name.replace("_", ":")
        if inspect.isfunction(function) and is_selector(name):
            if selector in UNLISTED["NSObject"]:
                continue
            assert selector in rows
            assert len(inspect.signature(function).parameters) - 1 == int(rows[selector]["argc"])
            since = max(getattr(method, "since", 0), kind.since, 13)
            assert since == max(release(rows[selector]), 13), selector
