"""A kernel's file may be in any form that Python imports, on disk or in a zip."""

import codecs
import importlib
import sys
import zipfile

import numpy as np
import pytest

import wootz as wz

TEXT = """import wootz as wz
# {0}

def shift(x):
    return x[wz.index() + 1] + len("{1}")

@wz.kernel
def good(x, out):
    out[wz.index()] = shift(x)

@wz.kernel
def bad(x):
    x[0] = "{1}" + missing
"""
PLAIN = TEXT.format("é", "é")
FORMS = {
    "bom": codecs.BOM_UTF8 + PLAIN.encode(),
    "form_feed": TEXT.format("\n\f\n", "é").encode(),
    "separators": TEXT.format("a\x0b\x1c\x85\u2028 b", "é").encode(),
    "latin_1": ("# coding: latin-1\n" + TEXT.format("\x85 b", "é")).encode("latin-1"),
    "shift_jis": ("#!/bin/python\n# coding: sjis\n" + TEXT.format("", "表")).encode("sjis"),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "unfinished_line": PLAIN.rstrip().encode(),
}


@pytest.fixture(params=["folder", "zip"])
def load(request, tmp_path, monkeypatch):
    def load(data):
        place = tmp_path / "kernels.zip" if request.param == "zip" else tmp_path
        if request.param == "zip":
            with zipfile.ZipFile(place, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("saved_kernels.py", data)
        else:
            (place / "saved_kernels.py").write_bytes(data)
        monkeypatch.syspath_prepend(place)
        return importlib.import_module("saved_kernels")

    yield load
    sys.modules.pop("saved_kernels", None)


@pytest.mark.parametrize("form", FORMS)
def test_it_runs_and_its_errors_quote_the_right_line(load, form):
    module, x, out = load(FORMS[form]), np.arange(3), np.zeros(3, int)
    for device in ("python", "cpu"):
        out[:] = 0
        module.good(x, out, grid=2, device=device)
        assert out.tolist() == [2, 3, 0]
        with pytest.raises(
            IndexError, match=r'\n    return x\[wz.index\(\) \+ 1\] \+ len\("."\)\n'
        ):
            module.good(x, out, grid=3, device=device)
    with pytest.raises(wz.CompileError, match=r'\n    x\[0\] = "." \+ missing\n {17,18}\^{7}'):
        module.bad(x, grid=1)


def test_on_every_device(load, device):
    out = np.zeros(2, np.int32)
    load(FORMS["latin_1"]).good(np.arange(3, dtype=np.int32), out, grid=2, device=device)
    assert out.tolist() == [2, 3]


def test_bytes_of_no_declared_encoding_are_named_as_the_cause(load):
    try:
        module = load(TEXT.format("é", "e").encode("latin-1"))
    except SyntaxError:  # Some versions of Python overlook such bytes in a comment.
        return
    with pytest.raises(wz.CompileError, match=r"saved_kernels\.py cannot be read as text"):
        module.good(np.arange(3), np.zeros(3), grid=2)
