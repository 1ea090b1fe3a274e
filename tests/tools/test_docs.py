"""The manual's examples run, page by page, and what it links to and names exists."""

import operator
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import wootz as wz

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_examples.py"
    script.write_text("\n".join(examples(page)))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_links_lead_to_files():
    prose = {page: re.sub(r"`[^`\n]*`", "", page.read_text()) for page in PAGES}
    links = [(page, to) for page in PAGES for to in re.findall(r"\]\(([-\w./]+)[#)]", prose[page])]
    assert links
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []


def test_links_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [
        (page, page.parent / (to or page.name), anchor)
        for page in PAGES
        for to, anchor in re.findall(r"\]\(([-\w./]*)#([-\w]+)\)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, to, anchor in links if anchor not in anchors(to)] == []


def test_the_files_that_pages_and_docstrings_name_exist():
    folders = [ROOT / name for name in ("src", "tests", "examples", "scripts", "benchmarks")]
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    paths = " ".join(path.as_posix() for folder in folders for path in folder.rglob("*"))
    named = {
        (path.name, name)
        for path in (*PAGES, *sources)
        for name in re.findall(r"`(\w[\w/]*(?:\.py|/))`", path.read_text())
    }
    assert named
    missing = [(at, name) for at, name in named if f"/{name}" not in paths]
    assert missing == []


def test_the_names_in_the_prose_exist():
    named = {name for page in PAGES for name in re.findall(r"`@?wz\.([\w.]*\w)", page.read_text())}
    assert named
    for name in named:
        operator.attrgetter(name)(wz)


@pytest.mark.parametrize("name", ["write_reference.py", "write_functions.py"])
def test_a_page_is_made_from_the_code(name):
    script = runpy.run_path(ROOT / "scripts" / name)
    is_current = script["PAGE"].read_text("utf-8") == script["text"]()
    assert is_current, f"run python scripts/{name}"


def test_every_public_name_can_be_looked_up():
    text = "".join((ROOT / "docs" / page).read_text() for page in ("reference.md", "functions.md"))
    assert set(wz.__all__) - set(re.findall(r"`(?:wz\.)?(\w+)[`(.]", text)) == set()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
