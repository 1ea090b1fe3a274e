"""Tiles are values: they pass through loops, branches, calls and containers."""

from dataclasses import dataclass

import numpy as np
from harness.tiles import assert_same, whole_numbers

import wootz as wz


def assert_runs_like_cpython(device, function, arguments):
    """`function` of a tile and of each of `arguments`, which a group reads at run time."""

    @wz.kernel
    def each(x, arguments, out):
        g = wz.group.index()
        wz.tile.store(out[g], (0, 0), function(wz, wz.tile.load(x, (0, 0), (12, 12)), arguments[g]))

    x, out = whole_numbers(0, (12, 12)), np.zeros((len(arguments), 12, 12), np.float32)
    each(x, np.int32(arguments), out, groups=len(arguments), device=device)
    assert_same(out, np.array([function(np, x.copy(), n) for n in arguments]))


def test_branches_give_tiles_that_were_made_in_different_ways(device):
    def choose(xp, x, n):
        if n == 0:
            return x.T
        if n == 1:
            y = x @ x
        elif xp.sum(x[n]) > 0:
            y = x - xp.max(x, axis=0)
        else:
            y = x[::-1]
        return y + (x if n % 2 else 1)

    assert_runs_like_cpython(device, choose, range(9))


def test_loops_carry_swap_and_leave(device):
    def wander(xp, x, n):
        a, b = x, x.T
        for k in range(n):
            if k == 2:
                continue
            a, b = b, (a + b.T) % 5
            if xp.sum(b[k]) > 29:
                break
        else:
            a = a @ b
        while xp.max(a) > 3:
            a = a // 2
        return a - b

    assert_runs_like_cpython(device, wander, range(12))


def test_a_number_becomes_a_tile_in_nested_loops(device):
    def nested(xp, x, n):
        total = 0.0
        for i in range(n):
            inner = x
            for _ in range(i):
                inner = (inner @ x) % 3
            total += inner * xp.sum(inner, axis=1, keepdims=True)
        return total + x

    assert_runs_like_cpython(device, nested, [0, 1, 2, 4])


@dataclass
class Moments:
    first: object
    second: object

    def including(self, x):
        return Moments(self.first + x, self.second + x * x)


def test_tiles_sit_in_dataclasses_and_lists(device):
    def spread(xp, x, n):
        moments = Moments(x, x * x)
        for k in range(n):
            moments = moments.including(x[k])
        thirds = [moments.second[:, k : k + 4] for k in (8, 4, 0)]
        return xp.concat(thirds, axis=1) - moments.first

    assert_runs_like_cpython(device, spread, [0, 3])


def test_an_update_rebinds_and_a_loaded_tile_outlives_its_source(device):
    @wz.kernel
    def update(x, out, n):
        first = second = wz.tile.load(x, 0, 40)
        for _ in range(n):
            second += 1
            wz.tile.store(x, 0, second)
        wz.tile.store(out, 0, first[::-1])

    x, out = np.arange(40, dtype=np.int32), np.zeros(40, np.int32)
    update(x, out, 3, groups=1, device=device)
    assert (x.tolist(), out.tolist()) == (list(range(3, 43)), list(range(39, -1, -1)))


def test_scalar_effects_of_a_tile_kernel_happen_once_for_a_group(device):
    @wz.kernel
    def tally(x, sums, count):
        g = wz.group.index()
        if g == 3:
            return
        sums[g] += wz.sum(wz.tile.load(x, g * 50, 50))
        wz.tile.store(x, g * 50, wz.tile.full(50, sums[g]))
        wz.atomic.add(count, 0, 1)

    x, sums, count = np.ones(250, np.int32), np.arange(5, dtype=np.int32), np.zeros(1, np.int32)
    tally(x, sums, count, groups=5, device=device)
    assert (sums.tolist(), count.tolist()) == ([50, 51, 52, 3, 54], [4])
    assert_same(x, np.repeat([50, 51, 52, 1, 54], 50))
