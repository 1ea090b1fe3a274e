"""Random short kernels over a grid, whose threads a GPU may run together with wide accesses.

They have guards at the edges, strided and repeated accesses, stores between loads, and divisions by
an argument. The arrays start anywhere, and one may be updated in place.
"""

import itertools
import random

import numpy as np

import wootz as wz

_TYPES = (np.uint8, np.int16, np.int32, np.int64)
_GRIDS = ((1, 1), (3, 4), (2, 7), (5, 13), (1, 33))
_SHAPE = 6, 3 * 33 + 8
_COLUMNS = ("j", "j", "j", "j + 1", "j + 3", "2 * j", "2 * j + 1", "3 * j + 2", "40 - j", "j // n")
_GUARDS = ("j < n", "j >= 2", "j > 0 and i > 0", "j != n", "i < j", "x[i, j] > 9", "n > 3")
_HEAD = "def cell(i, j, x, y, out, n):\n    v = y[i, j]\n"
_KERNEL = "\n\ndef grid(x, y, out, n):\n    cell(*wz.index(2), x, y, out, n)\n"


def source(seed, device):
    rng = random.Random(seed)

    def term():
        row, column = rng.choice(("i", "i", "i + 1", "0")), rng.choice(_COLUMNS)
        return rng.choice([f"x[{row}, {column}]"] * 4 + ["x[i, 0]", "x[(i + j) % n % 6, j]"])

    each = rng.choice((1, 1, 1, 2, 3))
    lines = []
    for _ in range(rng.randint(1, 4)):
        place = f"out[i, {each} * j + {rng.randrange(each)}]"
        line = rng.choice(
            [
                f"v = v {rng.choice('+-*^')} {term()}",
                f"v = {term()} if {rng.choice(_GUARDS)} else v",
                f"{place} = v + {term()}",
                f"v = v + {place}",
            ]
        )
        lines += [f"if {rng.choice(_GUARDS)}:", f"    {line}"] if rng.random() < 0.2 else [line]
    lines += [f"out[i, {each} * j + {k}] = v + {term()}" for k in rng.sample(range(each), each)]
    return f"# each {each}\n" + _HEAD + "".join(f"    {line}\n" for line in lines) + _KERNEL


def _views(memory, seed, is_in_place):
    x, y, out = (array[:, (seed + k) % 4 :] for k, array in enumerate(memory))
    return x, out if is_in_place else y, out


def disagreement(source, seed, device):
    """How `device` departs from CPython, if it does."""
    cell = wz.from_source(source.removesuffix(_KERNEL))
    kernel = wz.kernel(wz.from_source(_KERNEL, {"wz": wz, "cell": cell}))
    is_in_place = source.startswith("# each 1") and seed % 3 == 0
    for grid, n in zip(_GRIDS, (1, 5, 3, 7, 20), strict=True):
        rng = np.random.default_rng([seed, n])
        expected = list(rng.integers(0, 100, (3, *_SHAPE)).astype(_TYPES[seed % len(_TYPES)]))
        found = [wz.asarray(array, device=device, copy=True) for array in expected]
        with np.errstate(all="ignore"):
            for position in itertools.product(*map(range, grid)):
                cell(*position, *_views(expected, seed, is_in_place), n)
        kernel(*_views(found, seed, is_in_place), n, grid=grid)
        if wrong := (found[2].numpy() != expected[2]).sum():
            return f"wrote {wrong} wrong elements in a grid of {grid}"
    return None
