"""Each pass of the pipeline states its contract, and has an example of IR in and IR out."""

import ast
from pathlib import Path

import wootz
from wootz.compiler.pipeline import PASSES

TESTS = Path(__file__).parents[1]
REWRITES = list(dict.fromkeys(each.rewrite for each in PASSES.values()))


def examples_of(rewrite):
    """The tests are laid out as the source is."""
    _, *folders, module = rewrite.__module__.split(".")
    return TESTS.joinpath(*folders, f"test_{module}.py")


def words_in(path):
    """The names and strings that a file's functions use."""
    tree = ast.parse(path.read_text() if path.exists() else "")
    nodes = [n for top in tree.body if isinstance(top, ast.FunctionDef) for n in ast.walk(top)]
    return {node.id for node in nodes if isinstance(node, ast.Name)} | {
        node.value for node in nodes if isinstance(node, ast.Constant)
    }


def test_each_pass_says_what_it_requires_and_ensures():
    lacking = [
        f"{rewrite.__name__}: {word}"
        for rewrite in REWRITES
        for word in ("Requires", "Ensures")
        if word not in (rewrite.__doc__ or "")
    ]
    assert lacking == []


def test_each_pass_has_an_example():
    lacking = [
        f"{rewrite.__name__}: {examples_of(rewrite).relative_to(TESTS)}"
        for rewrite in REWRITES
        if rewrite.__name__ not in words_in(examples_of(rewrite))
    ]
    assert lacking == []


def test_no_pass_or_step_of_the_pipeline_names_a_vendors_target():
    source = Path(wootz.__file__).parent
    steps = [source / "compiler" / f"{name}.py" for name in ("pipeline", "decisions", "driver")]
    files = [*steps, source / "compiler" / "refusals.py", *(source / "passes").rglob("*.py")]
    naming = [
        path.name
        for path in files
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Name) and node.id in ("Cpu", "Cuda", "Metal")
    ]
    assert naming == []
