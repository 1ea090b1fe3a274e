"""The benchmark command saves what it measures, and the pages show what is saved."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def command(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import __main__ as command

    return command


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    """Runs the command in a copy of the pages, on rows that yield the results given."""
    from benchmarks.harness import Result

    (tmp_path / "docs").mkdir()
    for page in "README.md", "docs/benchmarks.md":
        shutil.copy(ROOT / page, tmp_path / page)
    monkeypatch.setattr(command, "ROOT", tmp_path)
    monkeypatch.setattr(command._saved, "FOLDER", tmp_path / "results")

    def run(*options, **rows):
        rows = [
            (n, ("cpu",), lambda _, own=own: [Result(*r) for r in own]) for n, own in rows.items()
        ]
        monkeypatch.setattr(command, "ROWS", rows)
        command.main(["--device", "cpu", *map(str, options)])
        return (tmp_path / "docs/benchmarks.md").read_text("utf-8")

    return run


def test_the_pages_show_the_saved_results(command):
    pages = command._pages.pages(ROOT, command._saved.load(command._saved.FOLDER))
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert stale == [], "run `python -m benchmarks --publish`"


def test_every_headline_has_a_result(command):
    readme = (ROOT / "README.md").read_text("utf-8")
    titles = [title for _, _, title in command._pages._HEADLINES]
    assert [title for title in titles if readme.count(f"| {title} |") != titles.count(title)] == []


def test_a_workload_stands_against_its_best_peer(run, tmp_path):
    peers = [("NumPy", 16.0, 7), ("NumPy's BLAS", 8.0), ("unchecked", 1.0)]
    page = run(
        "--save",
        first=[("mandelbrot 1024²", 2.0, *peer) for peer in peers],
        second=[("a < b", 2.0, "NumPy", 1.0)],
    )
    assert "| mandelbrot 1024² | 2 s | NumPy's BLAS | 8 s | 4.00x |" in page
    assert "| mandelbrot 1024² | 2 s | unchecked | 1 s | 0.50x |" in page
    assert "16 s" not in page
    assert f"with numpy {np.__version__}." in page
    assert "| NumPy's BLAS | 4.00x |" in (tmp_path / "README.md").read_text("utf-8")
    chart = ElementTree.parse(tmp_path / "docs/benchmarks.svg").getroot()
    assert {"a < b", "4.00x", "0.50x"} <= set(chart.itertext())
    bars = {shape.get("class"): shape.get("width") for shape in chart if shape.get("width")}
    assert float(bars["faster"]) == pytest.approx(2 * float(bars["slower"]), abs=0.3)


def test_saving_a_row_replaces_it_and_keeps_the_others(run, tmp_path):
    run("--save", first=[("kept", 1.0, "NumPy", 2.0)], second=[("dropped", 1.0, "NumPy", 3.0)])
    page = run("--save-to", tmp_path / "elsewhere", second=[("renamed", 1.0, "NumPy", 5.0)])
    assert "| dropped |" in page
    page = run("--publish", tmp_path / "elsewhere")
    assert [f"| {name} |" in page for name in ("kept", "dropped", "renamed")] == [True, False, True]


def test_two_runs_are_compared_with_the_worst_change_first(run, tmp_path, capsys):
    for folder, times in ("before", (1.0, 1.0, 4.0)), ("after", (0.5, 3.0, 5.0)):
        results = [(name, time, "NumPy", 1.0) for name, time in zip("abc", times, strict=True)]
        run("--save-to", tmp_path / folder, row=results)
    capsys.readouterr()
    run("--compare", tmp_path / "before", tmp_path / "after")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[3:]]
    assert [(line[0], line[-2]) for line in lines] == [
        ("b", "+200.0%"),
        ("c", "+25.0%"),
        ("a", "-50.0%"),
    ]


def test_a_file_of_something_else_is_refused(run, tmp_path, capsys):
    (tmp_path / "other.json").write_text('{"format": 2}')
    with pytest.raises(SystemExit):
        run("--publish", tmp_path / "other.json")
    assert "its format is 2" in capsys.readouterr().err
