"""Recovers a map of wave speeds from a few sensors' recordings, by the gradient of a simulation.

It draws the true map and the recovered one in wave_speeds.png.
"""

from pathlib import Path

import numpy as np

import wootz as wz
from wootz.tools import png

SIZE, STEPS = 40, 80
SENSORS = np.s_[2::5, 2::5]


@wz.kernel
def step(speeds, u, v):
    """`v` holds the wave of the step before `u`, and gets that of the step after."""
    i, j = wz.index(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        curvature = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
        v[i, j] = 2 * u[i, j] - v[i, j] + speeds[i, j] ** 2 * curvature


def waves(speeds, first, steps):
    u, v = first.copy(), first.copy()
    for _ in range(steps):
        step(speeds, u, v, grid=u.shape)
        u, v = v, u
        yield u


def recordings(speeds, first):
    return wz.stack([u[SENSORS].copy() for u in waves(speeds, first, STEPS)])


def misfit(speeds, first, observed):
    roughness = ((speeds[1:] - speeds[:-1]) ** 2).sum()
    roughness += ((speeds[:, 1:] - speeds[:, :-1]) ** 2).sum()
    return ((recordings(speeds, first) - observed) ** 2).sum() + 3 * roughness


def blob(row, column, radius):
    i, j = np.indices((SIZE, SIZE), np.float32)
    return np.exp(-((i - row) ** 2 + (j - column) ** 2) / radius**2)


def main():
    truth = 0.5 + 0.08 * blob(14, 15, 6) - 0.08 * blob(26, 25, 5)
    first = wz.asarray(sum(blob(row, column, 2) for row in (7, 32) for column in (7, 32)))
    observed = recordings(wz.asarray(truth), first)

    speeds, velocity = wz.full_like(first, 0.5), wz.zeros_like(first)
    for _ in range(30):
        velocity = 0.8 * velocity - 0.01 * wz.grad(misfit)(speeds, first, observed)
        speeds += velocity

    found = speeds.numpy()
    level = np.kron((np.hstack([truth, found]) - 0.5) / 0.08, np.ones((8, 8)))
    colours = np.stack([1 + level, 1 - abs(level), 1 - level], axis=-1).clip(0, 1)
    Path("wave_speeds.png").write_bytes(png.encode((255 * colours).astype(np.uint8)))
    error = np.linalg.norm(found - truth) / np.linalg.norm(truth - 0.5)
    assert error < 0.2, error
    print(f"the map in wave_speeds.png is right to within {error:.0%}, as NumPy says")


if __name__ == "__main__":
    main()
