"""Gradients of whole programs, in wall time: simulations beside JAX, training beside PyTorch."""

import functools
import itertools
import time

import numpy as np

import wootz as wz
from benchmarks.harness import Result, against, check, normal, peak_bytes, row, wall_times
from examples import network, thrown_body
from examples.wave_speeds import waves

INSIDE = np.s_[1:-1, 1:-1]


def _waiting(device, f, *arguments):
    return lambda: (f(*arguments), device.synchronize())[0]


def launched(speeds, first, steps):
    *_, u = waves(speeds, first, steps)
    return (u * u).sum()


def next_wave(speeds, u, v):
    curvature = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return 2 * u[1:-1, 1:-1] - v[1:-1, 1:-1] + speeds[1:-1, 1:-1] ** 2 * curvature


@wz.jit
def sliced(speeds, first, steps):
    u, v = first.copy(), first.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = next_wave(speeds, u, v)
        u, v = v, u
    return (u * u).sum()


@wz.jit
def allocating(speeds, first, steps):
    u, v = first.copy(), first.copy()
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1, 1:-1] = next_wave(speeds, u, v)
        u, v = new, u
    return (u * u).sum()


def _scanned(device, arrays, steps, *, pads=True, checkpoint=0):
    """JAX's gradient, as a function of nothing. It may keep only one step in `checkpoint`."""
    import jax

    def energy(speeds, first):
        def advance(state, count):
            def step(state, _):
                new = next_wave(speeds, *state)
                new = jax.numpy.pad(new, 1) if pads else state[1].at[INSIDE].set(new)
                return (new, state[0]), None

            return jax.lax.scan(step, state, length=count)

        if not checkpoint:
            return (advance((first, first), steps)[0][0] ** 2).sum()
        stretch = jax.checkpoint(lambda state, _: advance(state, checkpoint))
        return (jax.lax.scan(stretch, (first, first), length=steps // checkpoint)[0][0] ** 2).sum()

    gradient, doubles = jax.jit(jax.grad(energy)), arrays[0].dtype == np.float64
    with jax.enable_x64(doubles):
        theirs = jax.device_put(arrays, jax.devices("cpu" if device.is_host else "gpu")[0])

    def run():
        with jax.enable_x64(doubles):
            return gradient(*theirs).block_until_ready()

    return run


def _wave_problem(device, side, steps, dtype):
    """The speeds and the first wave, and the gradient in float64."""
    speeds, first = 0.5 + 0.1 * np.tanh(normal(side, side)), normal(side - 2, side - 2, seed=1)
    exact = [x.astype(np.float64) for x in (speeds, np.pad(first, 1))]
    expected = np.asarray(_scanned(device, exact, steps, checkpoint=20)())
    return [x.astype(dtype) for x in exact], expected


@row("cpu", "cuda")
def wave_gradient(device, size=None):
    side, steps = size or ((200, 500) if device.is_host else (2048, 400))
    dtype, tolerance = (np.float64, 1e-9) if device.is_host else (np.float32, 1e-4)
    host, expected = _wave_problem(device, side, steps, dtype)
    arrays = [wz.asarray(x, device=device, copy=True) for x in host]
    forms = {"launches": _waiting(device, wz.grad(launched), *arrays, steps)}
    if device.is_host:
        forms["slices"] = _waiting(device, wz.grad(sliced), *host, steps)
        forms["new arrays"] = _waiting(device, wz.grad(allocating), *host, steps)
    peers = {
        "JAX scan, padding": _scanned(device, host, steps),
        "JAX scan, updating": _scanned(device, host, steps, pads=False),
    }
    for name, run in (forms | peers).items():
        check(name, run(), expected, tolerance)
    times = wall_times(forms | peers)
    theirs = {name: times[name] for name in peers}
    for form in forms:
        workload = f"wave gradient {side}² x {steps}, {np.dtype(dtype)} {form}"
        yield from against(
            workload, {"wootz": times[form], **theirs}, {min(peers, key=times.get): 2}
        )
    device.trim()
    peaks = {name: peak_bytes(run) for name, run in (forms | peers).items() if device.is_host}
    for form in forms if peaks and all(peaks.values()) else ():
        workload, least = (
            f"wave gradient {side}² x {steps}, {form}, peak",
            min(peers, key=peaks.get),
        )
        yield Result(workload, peaks[form], least, peaks[least], 1, unit="B")


@row("cpu", "cuda")
def bounded_memory(device, size=None):
    """A run takes seconds, so each is timed once, after the one that is checked."""
    side, steps = size or (64 if device.is_host else 256, 10_000)
    host, expected = _wave_problem(device, side, steps, np.float64)
    arrays, times = [wz.asarray(x, device=device, copy=True) for x in host], {}
    for name, memory in ("wootz", 100 * 2 * host[0].nbytes), ("with no bound", 1 << 60):
        run = _waiting(device, wz.grad(launched, memory=memory), *arrays, steps)
        check(name, run(), expected, 1e-8)
        start = time.perf_counter()
        run()
        times[name] = time.perf_counter() - start
    device.trim()
    workload = f"wave gradient {side}² x {steps:,}, room for 100 states"
    yield from against(workload, times, {"with no bound": 0.4})


def reference_miss(throw, start, cells, steps):
    """`thrown_body.miss` in NumPy. It takes a complex throw, for the complex step."""
    x, v = start + 0 * throw, 0 * start + throw
    affine = np.zeros((len(x), 2, 2))
    f, shifts = affine + np.eye(2), np.indices((3, 3)).reshape(2, 9, 1).transpose(1, 2, 0)
    for _ in range(steps):
        near = (x.real - 0.5).astype(int) + shifts
        offsets, at = near - x, (near[..., 0], near[..., 1])
        splines = np.where(
            shifts == 1, 0.75 - offsets**2, 0.5 * (1.5 + (1 - shifts) * offsets) ** 2
        )
        weights = splines.prod(axis=-1, keepdims=True)
        volume = f[:, 0, 0] * f[:, 1, 1] - f[:, 0, 1] * f[:, 1, 0]
        stress = f @ f.mT + (np.log(volume) - 1)[:, None, None] * np.eye(2)
        push = np.einsum("pab,npb->npa", affine - 4 * thrown_body.STIFFNESS * stress, offsets)
        nodes = np.zeros((cells, cells, 3), x.dtype)
        np.add.at(nodes, at, np.concatenate([weights * (v + push), weights], axis=-1))
        nodes = nodes[..., :2] / (nodes[..., 2:] + 1e-6) - (0, thrown_body.GRAVITY)
        floor = nodes[:, : thrown_body.WALL, 1]
        floor[floor.real < 0] = 0
        shares = weights * nodes[at]
        v, affine = shares.sum(axis=0), 4 * np.einsum("npa,npb->pab", shares, offsets)
        x, f = x + v, f + affine @ f
    return ((x.mean(axis=0) - thrown_body.TARGET) ** 2).sum()


@row("cpu", "cuda")
def mpm_gradient(device, size=None):
    """NumPy would take minutes over the body that is timed, so a small one is checked."""
    side, steps = size or (32 if device.is_host else 256, 256)
    throw, small = np.array([0.05, 0.1], np.float32), thrown_body.block(4)
    expected = [reference_miss(throw + 1e-30j * e, small, 48, steps).imag * 1e30 for e in np.eye(2)]
    on_device, gradient = functools.partial(wz.asarray, device=device), wz.grad(thrown_body.miss)
    check("wootz", gradient(on_device(throw), on_device(small), 48, steps), expected, 1e-3)
    # It starts too high to meet the floor, where its own weight would crush it.
    start = thrown_body.block(side) + np.float32([0, 80])
    arguments = on_device(throw), on_device(start), side + 96, steps
    runs = {"wootz": gradient, "its forward alone": thrown_body.miss}
    times = wall_times({name: _waiting(device, f, *arguments) for name, f in runs.items()})
    workload = f"MPM gradient, {len(start):,} particles x {steps}"
    yield Result(workload, times["wootz"], "its forward alone", times["its forward alone"], 0.25)


def _training(device, workload, layers, data, ours, theirs):
    """A step is the gradient of a loss of `layers` and `data`, and then plain descent."""
    import torch

    def in_torch(dtype):
        tensor = functools.partial(torch.tensor, dtype=dtype, device=place)
        own = [[tensor(p, requires_grad=True) for p in layer] for layer in layers]
        x, labels = tensor(data[0]), torch.tensor(data[1], device=place)
        optimiser = torch.optim.SGD(itertools.chain(*own), rate)

        def step():
            optimiser.zero_grad()
            theirs(own, x, labels).backward()
            optimiser.step()
            if not device.is_host:
                torch.cuda.synchronize()
            return (p.grad.cpu() for p in itertools.chain(*own))

        return step

    def step():
        gradients = [*itertools.chain(*gradient(own, x, wanted))]
        for parameter, change in zip(itertools.chain(*own), gradients, strict=True):
            parameter -= rate * change
        return gradients

    place, rate, gradient = "cpu" if device.is_host else "cuda", 1e-3, wz.grad(ours)
    on_device = functools.partial(wz.asarray, dtype=wz.float32, device=device, copy=True)
    own = [[*map(on_device, layer)] for layer in layers]
    x, wanted = on_device(data[0]), on_device(np.eye(layers[-1][0].shape[1])[data[1]])
    runs = {"wootz": _waiting(device, step), "PyTorch eager": in_torch(torch.float32)}
    expected = np.concatenate([g.numpy().ravel() for g in in_torch(torch.float64)()])
    for name, run in runs.items():  # Rounding may put a unit on the other side of its kink.
        check(name, np.concatenate([g.numpy().ravel() for g in run()]), expected, 1e-2)
    yield from against(workload, wall_times(runs), {"PyTorch eager": 1})


@row("cpu", "cuda")
def network_step(device, batch=256):
    from torch.nn import functional

    def theirs(layers, x, labels):
        (w1, b1), (w2, b2) = layers
        return functional.cross_entropy(b2.addmm(b1.addmm(x, w1).relu(), w2), labels)

    layers = network.new_layers((784, 256, 10), np.random.default_rng(1))
    data, workload = (normal(batch, 784), np.arange(batch) % 10), "training step, 784-256-10"
    yield from _training(device, f"{workload}, batch {batch}", layers, data, network.loss, theirs)


@wz.fuse
def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / wz.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


@wz.fuse
def causal_softmax(scores, scale, is_seen):
    scores = wz.where(is_seen, scores * scale, -1e30)
    weights = wz.exp(scores - wz.stop_gradient(scores).max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def transformer(layers, x, normalised, attention, relu, heads=4):
    """The logits, in either library. Each block normalises before attention and a network."""
    batch, length, width = x.shape
    for *projections, out, up, down in layers[:-1]:
        y = normalised(x)
        q, k, v = ((y @ w).reshape(batch, length, heads, -1).swapaxes(1, 2) for w in projections)
        x = x + attention(q, k, v).swapaxes(1, 2).reshape(batch, length, width) @ out
        x = x + relu(normalised(x) @ up) @ down
    return normalised(x).reshape(-1, width) @ layers[-1][0]


@row("cpu", "cuda")
def transformer_step(device, size=(8, 128, 128)):
    from torch.nn import functional

    batch, length, width = size
    is_seen = wz.asarray(np.tri(length, dtype=bool), device=device, copy=True)

    def attention(q, k, v):
        return causal_softmax(q @ k.mT, q.shape[-1] ** -0.5, is_seen) @ v

    def ours(layers, x, wanted):
        logits = transformer(layers, x, layer_norm, attention, lambda x: wz.maximum(x, 0))
        return network.cross_entropy(logits, wanted)

    def theirs(layers, x, labels):
        normalised = functools.partial(functional.layer_norm, normalized_shape=(width,))
        attention = functools.partial(functional.scaled_dot_product_attention, is_causal=True)
        logits = transformer(layers, x, normalised, attention, functional.relu)
        return functional.cross_entropy(logits, labels)

    block, seeds = (
        [(width, width)] * 4 + [(width, 4 * width), (4 * width, width)],
        itertools.count(1),
    )
    shapes = block, block, [(width, 256)]
    layers = [[normal(m, n, seed=next(seeds)) / m**0.5 for m, n in layer] for layer in shapes]
    data = normal(*size), np.arange(batch * length) % 256
    workload = f"training step, 2-block transformer {batch}x{length}x{width}"
    yield from _training(device, workload, layers, data, ours, theirs)
