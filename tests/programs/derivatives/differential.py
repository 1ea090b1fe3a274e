"""Holds the derivatives of random programs against the oracle's, and shrinks those that differ.

For a long search, with the device named as for the tests:

    PYTHONPATH=tests python -m programs.derivatives.differential FIRST COUNT [DEVICE]
"""

import collections
import functools
import math
import random
import sys

import numpy as np
from programs.derivatives import generator, oracle
from programs.derivatives.duals import Dual, Meaningless, plain, slopes_at
from programs.derivatives.generator import ROW
from programs.shrinking import shrunk

import wootz as wz

LENGTHS = (3, 2, 6)
"""The `n` of each launch. With these, a long loop fills its tape never, once and twice."""
TOLERANCES = {np.float32: 5e-4, np.float64: 1e-9}
REFUSALS = ("again and again", "chosen at run time")
"""Those that the manual lists."""


class Layout:
    """Where the arguments lie in one stretch of memory, and which of them have shadows."""

    def __init__(self, seed, program, device):
        choose = random.Random(seed).choice
        threads = program.groups * program.size
        self.real = np.float32 if device.is_cuda else choose([np.float32, np.float64, np.float64])
        self.shapes = [(threads, ROW)] * 3 + [(ROW,), (ROW,), (program.groups, program.size), ()]
        self.length = sum(map(math.prod, self.shapes))
        self.turn = choose([lambda y: y] * 3 + [lambda y: y[::-1, ::-1]])
        self.alias = choose([None] * 4 + [lambda x: x, lambda x: x[:, ::-1]])
        self.duals = [0, *(k for k in range(1, len(self.shapes)) if choose([True, True, False]))]
        if program.mode == "grad":
            self.duals = [k for k in self.duals if not (self.alias and k in (0, 2))] or [6]

    def views(self, memory):
        parts = np.split(memory, np.cumsum([math.prod(shape) for shape in self.shapes])[:-1])
        x, y, z, *rest = map(np.reshape, parts, self.shapes)
        return [x, self.turn(y), self.alias(x) if self.alias else z, *rest]

    def arguments(self, memory):
        *arrays, p = self.views(memory)
        return [*arrays, p[()]]

    def is_active(self):
        mask = np.zeros(self.length, bool)
        for k in self.duals:
            self.views(mask)[k][...] = True
        return mask


def in_cpython(program, layout, memory, n):
    """The memory afterwards and then the result, and their Jacobian by the memory before."""
    seeds = np.diag(layout.is_active() * (program.mode != "plain")).astype(float)
    slopes = ({0: seed} if seed.any() else {} for seed in seeds)
    cells = oracle.cells(map(functools.partial(Dual, 0), memory.tolist(), slopes))
    names = {"Pair": generator.Pair, "backwards": lambda a: a, "real": None}
    names["in_pieces"] = lambda a: generator.in_one_piece(a - plain(a))
    is_host = program.mode == "grad"
    machine = oracle.Machine(program.source, names, 1 if is_host else program.size)
    *arrays, p = layout.arguments(cells)
    arrays = [oracle.Array(machine, array) for array in arrays]
    result = machine.launch(1 if is_host else program.groups, *arrays, p.value, n)
    after = [*(cell.value for cell in cells), result if is_host else 0.0]
    jacobian = np.array([slopes_at(0, y).get(0, np.zeros(len(memory))) for y in after])
    if not np.abs(jacobian).max() < 100:
        raise Meaningless  # Rounding would be magnified as much.
    return np.array([plain(y) for y in after], float), jacobian


def comparisons(compiled, program, layout, device, n):
    """For one launch, the name of each thing that is compared, what was found and what is right."""
    memory, shadow = np.random.default_rng(n).uniform(-1, 1, (2, layout.length)).astype(layout.real)
    after, jacobian = in_cpython(program, layout, memory, n)
    arguments, is_active = layout.arguments(memory), layout.is_active()
    if program.mode == "grad":
        value, gradients = compiled(*arguments, n)
        yield "value", value, after[-1]
        for k, gradient in zip(layout.duals, gradients, strict=True):
            yield "gradient", gradient, layout.views(jacobian[-1])[k]
        return
    launch = {"grid": program.groups * program.size, "device": device}
    launch["group_size"] = program.size if program.cooperates else None
    if program.mode == "plain":
        compiled(*arguments, n, **launch)
        yield "value", memory, after[:-1]
        return
    matrix = jacobian[:-1] if program.mode == "jvp" else jacobian[:-1].T
    expected = np.where(is_active, matrix @ (shadow * is_active), shadow)
    for k in layout.duals:
        arguments[k] = wz.Dual(arguments[k], layout.views(shadow)[k])
    if program.mode == "vjp":
        before = memory.copy(), shadow.copy()
        compiled.backward(*arguments, n, **launch)
        yield "array after backward", memory, before[0]
        yield "shadow after backward", shadow, expected
        shadow[:] = before[1]
    getattr(compiled, program.mode)(*arguments, n, **launch)
    yield "value", memory, after[:-1]
    yield "shadow", shadow, expected


def outcome(program, seed, device):
    """One of "right", "meaningless" and "refused", or else what went wrong."""
    layout, verdict = Layout(seed, program, device), "meaningless"
    names = {**vars(generator), "real": getattr(wz, layout.real.__name__)}
    function = wz.from_source(program.source, names)
    if program.mode == "grad":
        compiled = wz.value_and_grad(wz.jit(function), tuple(layout.duals))
    else:
        compiled = wz.kernel(function)
    for n in LENGTHS:
        try:
            for what, found, expected in comparisons(compiled, program, layout, device, n):
                error = np.abs(found - expected).max()
                if not error <= TOLERANCES[layout.real] * max(1, np.abs(expected).max()):
                    return f"wrong {what}\nby {error:.2g} in {layout.real.__name__} with n = {n}"
            verdict = "right"
        except Meaningless:
            continue
        except wz.CompileError as error:
            if any(cause in str(error) for cause in REFUSALS):
                return "refused"
            raise
    return verdict


def _kind(problem):
    return "".join(c for c in problem.splitlines()[0].split("error:")[-1] if not c.isdigit())[:60]


def search(seeds, device, tally):
    """A report on each of `seeds` that fails. `tally` counts the outcomes."""
    for seed in seeds:
        program = generator.program(seed)
        if program.mode == "grad" and not device.is_host:
            continue

        def attempt(source, program=program, seed=seed):
            try:
                return outcome(program._replace(source=source), seed, device)
            except Exception as error:
                return f"{type(error).__name__} {error}"

        first = attempt(program.source)
        tally[kind := _kind(first)] += 1
        if first not in ("right", "meaningless", "refused"):
            source = program.source
            if tally[kind] == 1 or kind.startswith("wrong"):
                source = shrunk(source, lambda text, kind=kind: _kind(attempt(text)) == kind)
            yield f"seed {seed}, {program.mode}: {attempt(source)}\n{source}\n"


if __name__ == "__main__":
    from conftest import DEVICES

    first, count, tally = *map(int, sys.argv[1:3]), collections.Counter()
    name, options = DEVICES[sys.argv[3] if sys.argv[3:] else "cpu"]
    for report in search(range(first, first + count), wz.device(name, **options), tally):
        print(report, flush=True)
    print(dict(tally))
