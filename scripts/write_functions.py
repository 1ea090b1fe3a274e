"""Writes docs/functions.md: each array function, and the kinds of array that have it.

    python scripts/write_functions.py

It finds out by translating a call of each function for each kind.
"""

import inspect
import operator
from pathlib import Path

import numpy as np

import wootz as wz
from wootz.numpy import catalogue

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
HEAD = """\
# Array functions

`python scripts/write_functions.py` makes this page, by trying each function on each kind of array.

`wz.sum`, `np.sum` and `x.sum` are one function, with NumPy's arguments, types and errors. A
[`wz.Array`](arrays.md) has them all. The last column says which of these have it too: the arrays of
[`wz.jit`](host.md#whole-arrays), [tiles](tiles.md#computing), and a kernel's
[vectors and matrices](numbers.md#vectors-and-matrices). Every kind has the operators and the
[elementwise functions](reference.md#as-in-numpy).

A tile or matrix has a shape that is known at compile time and is never empty, so it lacks what
allocates or has a size that depends on the data. In compiled code, axes and subscripts are
compile-time values, and a mistake that shows then is a `wz.CompileError` of NumPy's class too.

```python
import numpy as np
import wootz as wz


def smooth(image):
    rows = np.pad(image, ((0, 0), (1, 1)), "edge")
    return np.median(np.stack([rows[:, :-2], image, rows[:, 2:]]), axis=0)


@wz.kernel
def by_tile(image):
    wz.tile.store(image, (0, 0), smooth(wz.tile.load(image, (0, 0), (2, 4))))


image = np.float32([[1, 9, 2, 3], [4, 4, 0, 5]])
expected = smooth(image).tolist()
assert smooth(wz.asarray(image)).tolist() == wz.jit(smooth)(image).tolist() == expected
by_tile(image, groups=1)
assert image.tolist() == expected
```
"""
TITLES = {
    "creation": "Making",
    "shapes": "Shapes",
    "joining": "Joining",
    "padding": "Joining",
    "indexing": "Indexing",
    "reductions": "Reductions and statistics",
    "sorting": "Sorting and searching",
    "logic": "Comparing",
    "products": "Products",
    "contraction": "Products",
    "associative": "With your own function",
}
ARGUMENTS = {
    "3": "arange empty eye ones zeros fft.fftfreq fft.rfftfreq",
    "3, 1": "full",
    "0, 1": "linspace",
    "x, 1": "full_like pad repeat roll split tile",
    "x, 0, 1": "moveaxis swapaxes",
    "x, 2": "linalg.matrix_power",
    "x, (1, 0)": "permute_dims",
    "x, (3, 3)": "broadcast_to reshape",
    "x[:1], 0": "squeeze",
    "x[0], x[1]": "linalg.outer meshgrid searchsorted",
    "x, wz.int32(x)": "take take_along_axis",
    "x, x": "allclose array_equal cross dot isclose matmul outer tensordot vecdot linalg.cross "
    "linalg.matmul linalg.solve linalg.tensordot linalg.vecdot",
    "x[0]": "cumulative_prod cumulative_sum",
    "x.shape": "broadcast_shapes",
    "'ii', x": "einsum",
    "(x, x)": "concat concatenate hstack stack vstack",
    "abs, x": "map",
    "max, x": "reduce scan",
    "abs, max, x": "mapreduce",
}
"""Where a function does not take just the matrix `x`."""
KINDS = {
    "jit": "@wz.jit\ndef f(a):\n    x = a[:3].reshape(3, 3)\n    {}",
    "tiles": "@wz.kernel\ndef f(a):\n    x = wz.tile.load(a, (0, 0), (3, 3))\n    {}",
    "matrices": "@wz.kernel\ndef f(a):\n    x = wz.load(a, (3, 3))\n    {}",
}


def sections():
    found = {}
    for module in catalogue.MODULES:
        found.setdefault(TITLES[module.__name__.rpartition(".")[2]], []).extend(module.__all__)
    found[TITLES["associative"]].append("map")
    for module in ("linalg", "fft"):
        names = [name for name in getattr(wz, module).__all__ if name.islower()]
        found[f"`wz.{module}`"] = [f"{module}.{name}" for name in names]
    return found


def has(kind, name):
    arguments = next((given for given, names in ARGUMENTS.items() if name in names.split()), "x")
    f = wz.from_source(KINDS[kind].format(f"wz.{name}({arguments})"))
    launch = {} if kind == "jit" else {"groups": 1, "group_size": 32}
    try:
        f.inspect(np.zeros((3, 3), np.float32), target="ir", **launch)
    except wz.CompileError:
        return False
    return True


def row(name):
    function = catalogue.FUNCTIONS.get(name) or operator.attrgetter(name)(wz)
    parameters = ", ".join(
        "*" * (p.kind is p.VAR_POSITIONAL) + "**" * (p.kind is p.VAR_KEYWORD) + p.name
        for p in inspect.signature(function).parameters.values()
    )
    summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    kinds = ", ".join(kind for kind in KINDS if has(kind, name))
    return f"| `{name}({parameters})` | {summary} | {kinds} |"


def text():
    parts = [HEAD]
    for title, names in sections().items():
        rows = ["| Function | Gives | Also on |", "|---|---|---|", *map(row, sorted(names))]
        parts.append("\n".join([f"## {title}\n", *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
