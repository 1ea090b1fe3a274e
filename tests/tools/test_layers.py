"""The parts of Wootz meet through imports, which `import-linter` sees, and in no other way."""

import ast
import re
from pathlib import Path

import pytest

import wootz as wz

PACKAGE = Path(wz.__file__).parent
MAY_ASK_WHERE = ("provenance.py", "launch/pickling.py")
"""The first tells the user's code from Wootz's. The second stores the names of the user's."""
SUSPECTS = (ast.Attribute, ast.Call, ast.Compare, ast.ImportFrom, ast.Subscript)


def text_of(node):
    return ast.unparse(node)


def class_names(trees):
    return {node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}


def asks_where(node):
    """Reads the name of the module in which something was defined."""
    match node:
        case ast.Attribute(attr="__module__", ctx=ast.Load()):
            return True
        case ast.Call(ast.Name("getattr"), [_, ast.Constant("__module__"), *_]):
            return True
        case ast.Call(ast.Attribute(scope, "get"), [ast.Constant("__name__"), *_]):
            return text_of(scope).endswith(("__globals__", "f_globals"))
        case ast.Subscript(scope, ast.Constant("__name__")):
            return text_of(scope).endswith(("__globals__", "f_globals"))
    return False


def knows_by_name(node, classes):
    """Compares a name with that of one of our classes or modules."""
    is_affix = isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("swith")
    if not (is_affix or isinstance(node, ast.Compare)):
        return False
    words = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    if any(re.match(r"wootz\.", str(word)) for word in words):
        return True
    text = text_of(node) if words & classes else ""
    return "__name__" in text and "package_of" not in text


def reads_our_module(node):
    match node:
        case ast.Subscript(ast.Attribute(ast.Name("sys"), "modules"), key):
            return "wootz" in text_of(key)
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "modules"), method), given):
            return method != "get" or "wootz" in text_of(given[0])
    return False


def patches(statements, imported):
    """The statements that, at import, assign an attribute of something imported."""
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            continue
        match node:
            case ast.Attribute(owner, ctx=ast.Store()) | ast.Call(ast.Name("setattr"), [owner, *_]):
                if re.match(r"\w*", text_of(owner))[0] in imported or "import" in text_of(owner):
                    yield node
        yield from patches(ast.iter_child_nodes(node), imported)


def tricks(tree, classes, may_ask_where=False):
    nodes = [node for node in ast.walk(tree) if isinstance(node, SUSPECTS)]
    ours = (n for n in nodes if isinstance(n, ast.ImportFrom) and "wootz" in n.module)
    imported = {"wootz", *(alias.asname or alias.name for node in ours for alias in node.names)}
    yield from patches(tree.body, imported)
    for node in nodes:
        is_nosy = asks_where(node) and not may_ask_where
        if is_nosy or knows_by_name(node, classes) or reads_our_module(node):
            yield node


def test_no_part_knows_another_by_name_or_patches_it():
    sources = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    trees = {name: ast.parse(path.read_text("utf-8")) for name, path in sources.items()}
    classes = class_names(trees.values())
    found = [
        f"{name}:{node.lineno}: {text_of(node)}"
        for name, tree in trees.items()
        for node in tricks(tree, classes, name in MAY_ASK_WHERE)
    ]
    assert found == []


@pytest.mark.parametrize(
    "trick",
    [
        "type(f).__module__ == home",
        "f.__globals__.get('__name__')",
        "type(f).__name__.endswith('Kernel')",
        "type(f).__name__ == 'Kernel'",
        "home.startswith(('wootz.array', 'numpy'))",
        "sys.modules['wootz'].Array",
        "[name for name in sys.modules.copy()]",
        "from wootz.language import derivatives\nderivatives.Host.run = f",
        "from wootz.language import tile\nif f: setattr(tile, 'x', f)",
    ],
)
def test_a_trick_is_noticed(trick):
    assert list(tricks(ast.parse(trick), {"Kernel"}))


def test_no_cached_property_has_a_lock_that_a_fork_could_inherit():
    locked = re.compile(r"@functools\.cached_property|from functools import .*cached_property")
    found = [path.name for path in PACKAGE.rglob("*.py") if locked.search(path.read_text("utf-8"))]
    assert found == ["properties.py"]
