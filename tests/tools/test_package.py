"""What an installation holds, and what editors and type checkers see of it."""

import ast
import importlib
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path
from types import ModuleType

from harness.launches import run_python

import wootz as wz

ROOT, PACKAGE = Path(__file__).parents[2], Path(wz.__file__).parent


def public(owner, prefix):
    """The public functions, classes and modules in a module, and the members of those."""
    is_module = isinstance(owner, ModuleType)
    for name in owner.__all__ if is_module else [n for n in vars(owner) if n[0] != "_"]:
        thing = getattr(owner, name)
        if callable(thing) or isinstance(thing, ModuleType | property):
            yield f"{prefix}.{name}", thing
        if is_module and isinstance(thing, ModuleType | type):
            yield from public(thing, f"{prefix}.{name}")


def test_public_names_have_docstrings():
    modules = [public(getattr(wz, name), f"wz.{name}") for name in ("testing", "torch", "mlx")]
    things = dict(pair for pairs in (public(wz, "wz"), *modules) for pair in pairs)
    assert len(things) > 300
    missing = [name for name, thing in things.items() if not inspect.getdoc(thing)]
    assert not missing, " ".join(missing)


def test_every_public_name_can_be_seen_without_running_the_package():
    tree = ast.parse((PACKAGE / "__init__.py").read_text())
    bound = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    bound |= {ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            bound |= set(importlib.import_module(node.module).__all__)
    assert set(wz.__all__) - bound == set()
    assert set(wz.__all__) <= set(dir(wz))


def test_every_file_of_the_package_is_shipped():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = [path.parent for path in PACKAGE.rglob("__init__.py")]
    patterns = ["*.py", *settings["package-data"]["*"]]
    shipped = {path for folder in folders for pattern in patterns for path in folder.glob(pattern)}
    files = {path for path in PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc"}
    assert files - shipped == set()


def test_without_its_extra_the_emulator_names_the_command():
    script = "import sys; sys.modules['ziglang'] = None; import wootz; wootz.device('emulator')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "DeviceError" in done.stderr and "pip install" in done.stderr


def test_ml_dtypes_is_imported_only_for_bfloat16():
    script = """
        import sys, numpy as np, wootz as wz
        x = wz.ones(1, wz.float32, device="cpu")
        print(wz.map(lambda v: v + wz.finfo(v.dtype).eps, x).item(), "ml_dtypes" in sys.modules)
        import ml_dtypes
        print(wz.map(lambda v: v + ml_dtypes.finfo(ml_dtypes.bfloat16).eps, x).item())
        """
    assert run_python(script).split() == [str(1 + 2**-23), "False", str(1 + 2**-7)]
