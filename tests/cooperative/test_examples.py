"""Each example checks itself against NumPy."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_on_the_default_device(path, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # Some draw a picture.
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.endswith("as NumPy says\n")
