"""Holds a kernel from `generator.py` against the same source on NumPy."""

from types import SimpleNamespace

import numpy as np
from harness import tiles
from programs.tiles import generator

import wootz as wz


def _inside(array, indices):
    indices = np.broadcast_arrays(*indices)
    inside = np.all([(i >= 0) & (i < n) for i, n in zip(indices, array.shape, strict=True)], 0)
    return inside, tuple(i[inside] for i in indices)


def _gather(array, indices, fill):
    inside, places = _inside(array, indices)
    found = np.full(inside.shape, fill, array.dtype)
    found[inside] = array[places]
    return found


def _scatter(array, indices, tile):
    inside, places = _inside(array, indices)
    array[places] = np.broadcast_to(tile, inside.shape)[inside]


def _load(array, offset, shape, fill=0):
    whole = (1,) * (array.ndim - len(shape)) + shape
    return tiles.loaded(array, offset, whole, fill).reshape(shape)


def _store(array, offset, tile):
    tiles.store(array, offset, np.array(tile, ndmin=array.ndim))


def _model(group):
    """What stands for `wz` in one group of one thread, with every number in 64 bits."""
    tile = SimpleNamespace(
        load=_load,
        store=_store,
        gather=_gather,
        scatter=_scatter,
        arange=np.arange,
        full=np.full,
        ones=np.ones,
        atomic_add=lambda array, at, tile: _store(array, at, _load(array, at, tile.shape) + tile),
    )
    functions = "sum max min argmax cumsum where maximum concat sort roll pad".split()  # noqa: SIM905
    return SimpleNamespace(
        **{name: getattr(np, name) for name in functions},
        **{name: np.int64 if "int" in name else np.float64 for name in generator.EXACT},
        group=SimpleNamespace(
            index=lambda: group, thread=lambda: 0, size=lambda: 1, array=np.empty
        ),
        tile=tile,
    )


def _arguments(program, seed):
    rng, inputs = np.random.default_rng(seed), []
    for dtype in generator.INPUTS.values():
        sizes = rng.integers(program.longest // 2 + 2, 4 * program.longest, 2)
        sizes += -sizes % rng.choice([1, 8, 8])
        x = tiles.whole_numbers(rng, (2, *sizes), getattr(wz, dtype).dtype, generator.SMALL)
        inputs.append([x, x, x, x.mT, tiles.scattered(rng, x)][rng.integers(5)])
    scratch = tiles.whole_numbers(rng, (generator.GROUPS, 30, 40))
    outputs = tuple(np.zeros((generator.GROUPS, *shape), np.float32) for shape in program.outputs)
    return *inputs, rng.integers(0, 5, 8), 3, scratch, outputs


def difference(program, seed, launch):
    """How `launch` of the kernel differs from NumPy, or `None`."""
    *inputs, numbers, n, scratch, outputs = given = _arguments(program, seed)
    *wide, wide_scratch = (x.astype(np.float64) for x in (*inputs, scratch))
    expected = [out.copy() for out in outputs]
    for group in range(generator.GROUPS):
        exec(program.source, namespace := {"wz": _model(group)})
        namespace["kernel"](*wide, numbers, n, wide_scratch, expected)
    kernel = wz.kernel(wz.from_source(program.source, {"wz": wz}), group_size=program.group_size)
    launch(kernel, *given, groups=generator.GROUPS)
    for k, pair in enumerate(zip([*outputs, scratch], [*expected, wide_scratch], strict=True)):
        if len(wrong := np.argwhere(np.not_equal(*pair))):
            name = "scratch" if k == len(outputs) else f"outputs[{k}]"
            return f"{name} is wrong in {len(wrong)} places, from {wrong[0]}"
    return None


def on(device):
    return lambda kernel, *arguments, **launch: kernel(*arguments, **launch, device=device)


def source(seed, device):
    return _program(seed).source


def disagreement(source, seed, device):
    return difference(_program(seed)._replace(source=source), seed, on(device))


def _program(seed):
    return generator.program(seed, longest=(17, 33, 33, 72, 128)[seed % 5])
