"""Writes seeded random stencils, and holds their gradients against CPython's by complex steps.

For a long search, with the device named as for the tests:

    PYTHONPATH=tests python -m programs.derivatives.stencils FIRST COUNT [DEVICE]
"""

import functools
import random
import sys

import numpy as np
from harness.storage import out_of_place_at_once

import wootz as wz

EDGES = (
    "({i} + {d}) % {n}",
    "({i} + {d} + {n}) % {n}",
    "min(max({i} + {d}, 0), {n} - 1)",
    "{i} - abs({d})",
    "abs({i} - abs({d}))",
    "({i} + {d} if 0 <= {i} + {d} < {n} else {i})",
)
TERMS = ("{}", "{}", "0.5 * {}", "c[{own}] * {}", "u[{own}] * {}", "t * {}", "c[::-1][{own}] * {}")
_STEP = 1e-30


def stencil(seed):
    """The source of `point(c, u, v, t, *position)`, its rank, and how far the grid falls short."""
    pick = random.Random(seed).choice
    rank, style = pick([1, 2, 2]), pick(["guard", "inside", "edges", "edges", "each"])
    names, layer = ["i", "j"][:rank], pick(["", "", ", 1", ", -1"])
    order = list(zip(names, ["n", "m"], strict=False))
    own = ", ".join(names) + layer

    def read(*shifts):
        edge = pick(EDGES) if style == "edges" else "{i} + {d}"
        moved = [(i, n, d) for (i, n), d in zip(order, shifts, strict=True)]
        place = ", ".join(edge.format(i=i, n=n, d=d) if d else i for i, n, d in moved)
        value = f"{pick('uuuc')}[{place}{pick([layer, ', 0']) if layer else ''}]"
        inside = " and ".join(f"0 <= {i} + {d} < {n}" for i, n, d in moved)
        return f"({value} if {inside} else 0.0)" if style == "each" else value

    def term(last=None):
        shifts = [pick([-2, -1, 0, 0, 1, 2]) for _ in names]
        return pick(TERMS).format(read(*shifts[:-1], last or shifts[-1]), own=own)

    lines = ["n, m = u.shape[0], u.shape[1 % u.ndim]"]
    if style == "guard":
        lines += [
            f"if {' or '.join(f'{i} < 2 or {i} >= {n} - 2' for i, n in order)}:",
            "    return",
        ]
    elif style == "inside":
        lines += [f"{i} += 2" for i in names]
    lines += [f"s = {' + '.join(term() for _ in range(pick([2, 3, 4])))}"]
    lines += pick([[], ["for d in range(-1, 2):", f"    s += d * {term('d')}"]])
    lines += pick([[], [], ["if i % 3:", f"    s -= {term()}"]])
    lines += [pick(["v[{0}] = s", "v[{0}] = c[{0}] * s - v[{0}]", "v[{0}] += s * s"]).format(own)]
    after = [f"v[{own}] *= c[{own}]", f"if i == 2: v[{own}] += t", f"if i == 3: v[{own}] = 0"]
    lines += pick([[], [], [pick(after)]])
    source = "\n    ".join([f"def point(c, u, v, t, {', '.join(names)}):", *lines])
    return source, rank, bool(layer), 4 if style == "inside" else pick([0, 0, 1])


def by_complex_steps(function, arrays):
    """The gradient of `function`, which may change its arguments."""
    found = [np.zeros(array.shape) for array in arrays]
    for number, gradient in enumerate(found):
        for place in np.ndindex(gradient.shape):
            moved = [array.astype(complex) for array in arrays]
            moved[number][place] += _STEP * 1j
            gradient[place] = function(*moved).imag / _STEP
    return found


def _check_program(step, point, arrays, weights, grid, seed, device):
    """A loop of launches, on two buffers or three or new ones, along one random direction."""

    def loss(xp, c, u, v, weights):
        w = u * v
        for _ in range(4):
            if xp is wz:
                step(c, u, v, 0.75, grid=grid)
            else:
                for position in np.ndindex(grid):
                    point(c, u, v, 0.75, *position)
            u, v, w = [(v, u, w), (v, w, u), (v, xp.zeros_like(u), w)][seed % 3]
        return (u * weights).sum()

    directions = np.random.default_rng(seed).uniform(-1, 1, (3, *weights.shape))
    moved = (x + _STEP * 1j * d for x, d in zip(arrays, directions, strict=False))
    expected = loss(np, *moved, weights).imag / _STEP
    ours = [wz.array(x, device=device) for x in (*arrays[:3], weights)]
    with out_of_place_at_once(moves=seed % 4 < 3):
        found = wz.grad(functools.partial(loss, wz), (0, 1, 2))(*ours)
    terms = np.array([x.numpy() for x in found]) * directions
    assert abs(terms.sum() - expected) <= 1e-5 * (1 + abs(terms).sum()), seed


def check(seed, device):
    source, rank, has_layers, short = stencil(seed)
    exec(source, plain := {})
    point, rng = wz.from_source(source, {}), np.random.default_rng(seed)
    order = random.Random(seed).choice("CCF")

    @wz.kernel
    def step(c, u, v, t):
        position = wz.index(rank)
        point(c, u, v, t, *(position if rank > 1 else (position,)))

    def solve(c, u, v, t, weights, grid, steps, point=point):
        for _ in range(steps):
            if seed % 2:
                v = v.copy()
            for position in wz.batch(grid):
                point(c, u, v, t, *position)
            u, v = v, u
        return (u * weights).sum()

    for sizes in ((41,), (7,)) if rank == 1 else ((5, 6), (6, 5)):
        shape, grid = sizes + (2,) * has_layers, tuple(size - short for size in sizes)
        *arrays, weights = (rng.uniform(-0.5, 0.5, shape).astype("f", order) for _ in range(4))
        arrays.append(np.array(0.75, "f"))

        def loss(c, u, v, t, steps=1, grid=grid, weights=weights):
            for _ in range(steps):
                for position in np.ndindex(grid):
                    plain["point"](c, u, v, t[()], *position)
                u, v = v, u
            return (u * weights).sum()

        expected = by_complex_steps(loss, arrays)
        for _ in range(2):  # The second time is the dispatcher's.
            shadows = [np.ones_like(array) for array in arrays]
            shadows[2][...] = weights
            duals = map(wz.Dual, [*(x.copy(order) for x in arrays[:3]), arrays[3][()]], shadows)
            (step.vjp if seed % 2 else step.backward)(*duals, grid=grid, device=device)
            for shadow, right, before in zip(shadows, expected, (1, 1, 0, 1), strict=True):
                np.testing.assert_allclose(shadow - before, right, atol=2e-5, err_msg=source)
    _check_program(step, plain["point"], arrays, weights, grid, seed, device)
    if device.is_host and seed % 3 == 0:
        gradient = wz.grad(wz.jit(solve), (0, 1, 2), memory=[None, 0][seed // 6 % 2])
        found = gradient(*arrays[:3], 0.75, weights, grid, 4)
        expected = by_complex_steps(lambda *own: loss(*own, steps=4), arrays)
        np.testing.assert_allclose(found, expected[:3], rtol=1e-4, atol=1e-4, err_msg=source)


if __name__ == "__main__":
    from conftest import DEVICES

    first, count = map(int, sys.argv[1:3])
    name, options = DEVICES[sys.argv[3] if sys.argv[3:] else "cpu"]
    for seed in range(first, first + count):
        print(seed, flush=True)
        check(seed, wz.device(name, **options))
