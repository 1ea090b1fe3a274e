"""Finds the throw that bounces a soft body onto a target, by the material point method (MPM).

Lengths are in cells and times in steps. It draws the body's flight in thrown_body.png.
"""

from pathlib import Path

import numpy as np

import wootz as wz
from wootz.tools import png

GRAVITY, STIFFNESS, WALL = 0.003, 0.03, 3
CELLS, STEPS, TARGET = 48, 100, (40.0, 10.0)


def spline(d, k):
    """The weight of the `k`th of a particle's three nodes along an axis, which is `d` ahead."""
    return 0.75 - d * d if k == 1 else 0.5 * (1.5 + (1 - k) * d) ** 2


def node(x, a, b):
    """One of the nine nodes around `x`: its indices, its offset and its weight."""
    i, j = int(x.x - 0.5) + a, int(x.y - 0.5) + b
    offset = wz.vec(i, j) - x
    return i, j, offset, spline(offset.x, a) * spline(offset.y, b)


@wz.kernel
def to_grid(positions, velocities, affines, strains, nodes):
    """Each node gets the momentum and the mass of the particles near it."""
    p = wz.index()
    x, v, f = wz.load(positions[p], 2), wz.load(velocities[p], 2), wz.load(strains[p], (2, 2))
    stress = f @ f.T + (wz.log(wz.linalg.det(f)) - 1) * wz.mat((1.0, 0.0), (0.0, 1.0))
    affine = wz.load(affines[p], (2, 2)) - 4 * STIFFNESS * stress
    for a in range(3):
        for b in range(3):
            i, j, offset, weight = node(x, a, b)
            momentum = weight * (v + affine @ offset)
            wz.atomic.add(nodes, (i, j, 0), momentum.x)
            wz.atomic.add(nodes, (i, j, 1), momentum.y)
            wz.atomic.add(nodes, (i, j, 2), weight)


@wz.kernel
def on_grid(nodes):
    """Turns momentum into velocity, which gravity adds to and the floor stops."""
    i, j = wz.index(2)
    v = wz.load(nodes[i, j], 2) / (nodes[i, j, 2] + 1e-6)
    nodes[i, j, 0] = v.x
    nodes[i, j, 1] = max(v.y - GRAVITY, 0) if j < WALL else v.y - GRAVITY


@wz.kernel
def to_particles(positions, velocities, affines, strains, nodes):
    p = wz.index()
    x, f = wz.load(positions[p], 2), wz.load(strains[p], (2, 2))
    v, affine = 0 * x, 0 * f
    for a in range(3):
        for b in range(3):
            i, j, offset, weight = node(x, a, b)
            share = weight * wz.load(nodes[i, j], 2)
            v, affine = v + share, affine + 4 * wz.linalg.outer(share, offset)
    positions[p], velocities[p], affines[p], strains[p] = x + v, v, affine, f + affine @ f


def flight(throw, start, cells, steps):
    """Yields the particles' positions after each step."""
    positions, affines = (
        start.copy(),
        wz.zeros((len(start), 2, 2), start.dtype, device=start.device),
    )
    strains = affines + wz.eye(2, dtype=start.dtype, device=start.device)
    body = positions, wz.zeros_like(start) + throw, affines, strains
    for _ in range(steps):
        nodes = wz.zeros((cells, cells, 3), start.dtype, device=start.device)
        to_grid(*body, nodes, grid=len(start))
        on_grid(nodes, grid=(cells, cells))
        to_particles(*body, nodes, grid=len(start))
        yield positions


def miss(throw, start, cells=CELLS, steps=STEPS):
    *_, last = flight(throw, start, cells, steps)
    x, y = last.mean(axis=0)
    return (x - TARGET[0]) ** 2 + (y - TARGET[1]) ** 2


def block(side):
    """A square of `side` cells near the corner, with four particles to a cell."""
    return 5.2 + np.indices((2 * side, 2 * side), np.float32).reshape(2, -1).T.copy() / 2


def main():
    start, throw = wz.asarray(block(5)), wz.asarray([0.1, -0.2], wz.float32)
    rates = np.array([4e-5, 8e-4], np.float32)  # The bounce takes most of a downward throw.
    for _ in range(6):
        throw -= rates * wz.grad(miss)(throw, start)

    i, j = np.indices((10 * CELLS, 10 * CELLS)) / 10
    picture = np.full((*i.shape, 3), 255, np.uint8)
    picture[j < WALL - 1] = 160
    picture[abs(np.hypot(i - TARGET[0], j - TARGET[1]) - 4) < 0.2] = 220, 40, 40
    path = [x.numpy() for x in flight(throw, start, CELLS, STEPS)]
    for t in range((STEPS - 1) % 19, STEPS, 19):
        for x, y in (10 * path[t]).astype(int):
            picture[x - 2 : x + 2, y - 2 : y + 2] = 200 - 2 * t, 210 - t, 230
    Path("thrown_body.png").write_bytes(png.encode(np.rot90(picture)[CELLS * 5 :]))
    error = np.linalg.norm(path[-1].mean(axis=0) - TARGET)
    assert error < 0.3, error
    print(f"the body in thrown_body.png ends {error:.2f} cells from its target, as NumPy says")


if __name__ == "__main__":
    main()
