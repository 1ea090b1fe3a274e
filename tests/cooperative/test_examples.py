"""Each example checks itself against NumPy, and makes no doubles by accident."""

import runpy
from pathlib import Path

import pytest

import wootz as wz
from wootz.compiler.targets import Target
from wootz.ir.types import scalar_of
from wootz.launch import performance_warnings

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
EXAMPLES = [path for path in EXAMPLES if "pytorch" not in path.stem]  # tests/interop has that.


def refuse_doubles(kernel, **_):
    uses = [op for op in kernel.body.walk() if op.kind.reference and op.span]
    assert not [op.span for op in uses if scalar_of(op.operands[0].type) is wz.float64]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_on_the_default_device(path, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # Some draw a picture.
    # On Metal, doubles that nobody asked for would be slow.
    monkeypatch.setattr(Target, "has_slow_doubles", True)
    monkeypatch.setattr(performance_warnings, "warn_of_doubles", refuse_doubles)
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.endswith("as NumPy says\n")
