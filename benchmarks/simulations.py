"""Gradients of whole simulations: a wave beside JAX, and particles beside their own forward run."""

import numpy as np

import wootz as wz
from benchmarks.harness import Result, against, check, normal, row, wall_times

CELLS, DT, STIFFNESS = 64, 2e-4, 400.0
NEIGHBOURS = tuple((i, j) for i in range(3) for j in range(3))


@wz.kernel
def wave_step(c, u, v):
    i, j = wz.index(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]
        v[i, j] = 2 * u[i, j] - v[i, j] + c[i, j] * (around - 4 * u[i, j])


def wave_by_launches(c, start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        wave_step(c, u, v, grid=u.shape)
        u, v = v, u
    return (u * u).sum()


def following(c, u, v):
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return 2 * u[1:-1, 1:-1] - v[1:-1, 1:-1] + c[1:-1, 1:-1] * (around - 4 * u[1:-1, 1:-1])


@wz.jit
def wave_by_slices(c, start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = following(c, u, v)
        u, v = v, u
    return (u * u).sum()


@row("cpu", "cuda")
def wave_gradient(device):
    import jax

    is_cpu = device.name == "cpu"
    size, steps, real = (200, 500, np.float64) if is_cpu else (2048, 400, np.float32)
    host = [
        x.astype(real)
        for x in (0.15 + 0.05 * np.tanh(normal(size, size)), normal(size, size, seed=1))
    ]
    ours = [wz.asarray(x, device=device) for x in host]

    def by_scan(c, start):
        def step(state, _):
            u, v = state
            return (v.at[1:-1, 1:-1].set(following(c, u, v)), u), None

        return (jax.lax.scan(step, (start, start), length=steps)[0][0] ** 2).sum()

    forms = {"launches": (wz.grad(wave_by_launches), ours)}
    forms |= {"slices": (wz.grad(wave_by_slices), host)} if is_cpu else {}
    with jax.enable_x64(is_cpu):
        theirs = jax.device_put(host, jax.devices("cpu" if is_cpu else "gpu")[0])
        peer = jax.jit(jax.grad(by_scan))
        for form, (gradient, arrays) in forms.items():
            runs = {
                "wootz": lambda f=gradient, x=arrays: (f(*x, steps), device.synchronize())[0],
                "JAX scan": lambda: peer(*theirs).block_until_ready(),
            }
            found = wz.asarray(runs["wootz"]()).numpy()
            check("wootz", found, np.asarray(runs["JAX scan"](), np.float64), 1e-3)
            workload = f"wave gradient {size}² x {steps}, by {form}"
            yield from against(workload, wall_times(runs), {"JAX scan": 2})


def spline(position):
    """A particle's first cell, its place from there, and its quadratic weights along each axis."""
    base = (position * CELLS - 0.5).astype(wz.int32)
    x = position * CELLS - base.astype(wz.float32)
    return base, x, (0.5 * (1.5 - x) ** 2, 0.75 - (x - 1) ** 2, 0.5 * (x - 0.5) ** 2)


@wz.kernel
def to_grid(x, v, affine, volume, grid):
    p = wz.index()
    base, place, weights = spline(wz.load(x[p], 2))
    pressure = -4 * DT * STIFFNESS * CELLS**2 * (volume[p] - 1)
    for i, j in NEIGHBOURS:
        arm, weight = (wz.vec(i, j) - place) / CELLS, weights[i][0] * weights[j][1]
        momentum = wz.load(v[p], 2) + wz.load(affine[p], (2, 2)) @ arm + pressure * arm
        for k, amount in enumerate((momentum[0], momentum[1], 1)):
            grid[base[0] + i, base[1] + j, k] += weight * amount


@wz.kernel
def on_grid(grid, velocity):
    i, j = wz.index(2)
    mass = grid[i, j, 2] + 1e-6
    velocity[i, j] = wz.vec(grid[i, j, 0] / mass, grid[i, j, 1] / mass - 9.8 * DT)


@wz.kernel
def to_particles(velocity, x, v, affine, volume):
    p = wz.index()
    base, place, weights = spline(position := wz.load(x[p], 2))
    mean = across = down = 0 * place
    for i, j in NEIGHBOURS:
        part = weights[i][0] * weights[j][1] * wz.load(velocity[base[0] + i, base[1] + j], 2)
        arm = 4 * CELLS * (wz.vec(i, j) - place)
        mean, across, down = mean + part, across + part[0] * arm, down + part[1] * arm
    x[p], v[p], affine[p, 0], affine[p, 1] = position + DT * mean, mean, across, down
    volume[p] *= 1 + DT * (across[0] + down[1])


def throw(speeds, start, steps):
    """How far a block of material ends from the origin."""
    x, v, count = start.copy(), speeds.copy(), len(start)
    affine, volume, velocity = (
        wz.full(shape, value, wz.float32, device=x.device)
        for shape, value in (((count, 2, 2), 0), (count, 1), ((CELLS, CELLS, 2), 0))
    )
    for _ in range(steps):
        grid = wz.zeros((CELLS, CELLS, 3), wz.float32, device=x.device)
        to_grid(x, v, affine, volume, grid, grid=count)
        on_grid(grid, velocity, grid=(CELLS, CELLS))
        to_particles(velocity, x, v, affine, volume, grid=count)
    return (x * x).mean()


@row("cpu", "cuda")
def particles_gradient(device):
    count, steps = 1 << 13 if device.name == "cpu" else 1 << 18, 256
    host = np.random.default_rng(0).uniform(0.3, 0.6, (count, 2)).astype(np.float32)
    speeds, start = (wz.asarray(x, device=device) for x in (np.ones_like(host), host))
    gradient = wz.grad(throw)
    runs = {
        "forward": lambda: (throw(speeds, start, steps), device.synchronize()),
        "wootz": lambda: (gradient(speeds, start, steps), device.synchronize()),
    }
    # To add one speed to all moves the block as a whole, and gravity does the same.
    fall = np.array([0, 9.8 * DT**2 * steps * (steps + 1) / 2])
    expected = DT * steps * (host.mean(0) + DT * steps - fall)
    check("wootz", runs["wootz"]()[0].numpy().sum(0), expected, 1e-2)
    times = wall_times(runs)
    workload = f"particle-grid gradient, {count:,} x {steps} steps"
    yield Result(workload, times["wootz"], "the forward run", times["forward"], 0.25)
