"""Gradients of random formulas of arrays, which are deferred and fused, held against differences.

The writer runs each line in NumPy, and keeps those whose shapes fit. A gradient is taken three
times, with other arrays and numbers, so that the later calls repeat the first one's launches.
"""

import random

import numpy as np
from harness.differences import differences
from programs.writing import Writer, indented

import wootz as wz

_SHAPES = {"x": (2, 3, 4), "w": (4, 3), "b": (4,)}
_CONSTANTS = {"k": (3, 4), "m": (3, 3)}
_LARGEST = 200
_BOUNDS = None, None, 1 << 40, 1 << 40, 30_000
"""With a bound, a pure function is traced and not staged."""


def _values(rng):
    """The inputs, and the other arguments."""
    point = [rng.uniform(-1, 1, shape) for shape in _SHAPES.values()]
    others = [rng.uniform(-1, 1, shape) for shape in _CONSTANTS.values()]
    return point, [*others, rng.integers(-2, 2, 3), rng.uniform(0.5, 1.5), int(rng.integers(1, 4))]


_HEADER = f"def program({', '.join([*_SHAPES, *_CONSTANTS])}, picks, t, n):"


class _Writer(Writer):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        point, others = _values(np.random.default_rng(seed))
        names = [*_SHAPES, *_CONSTANTS, "picks", "t", "n"]
        self.scope = {"xp": np, **dict(zip(names, point + others, strict=True))}
        self.scope["picks"] = np.array([-2, 1, 0])  # The extremes of any call's.
        self.arrays, self.made = [*_SHAPES, *_CONSTANTS], []

    def name(self):
        return self.rng.choice(self.arrays[-3:] if self.chance(0.6) else self.arrays)

    def view(self):
        forms = [
            ".T",
            ".mT",
            "[..., None]",
            "[None]",
            "[..., ::-1]",
            "[1:]",
            "[0, ...]",
            "[..., :1]",
        ]
        forms += [".reshape(-1)", ".reshape(2, -1)", ".reshape(-1, 3)", ".swapaxes(0, 1)", "[:, 1]"]
        return self.name() + self.pick(*forms) * self.chance(0.3)

    def axes(self):
        return f"axis={self.pick(-1, -1, -1, 0, 1, None, (0, -1))}, keepdims={self.chance(0.6)}"

    def value(self):
        p, q, number = self.view(), self.view(), self.pick("t", "n", "0.75", "2")
        reduction = self.pick("sum", "mean", "max", "min", "var")
        return self.pick(
            f"{p} {self.pick(*'+-*')} {q}",
            f"{p} {self.pick(*'+-*')} {q}",
            f"{p} {self.pick(*'+-*/')} {number}",
            f"{number} / (2 + xp.cos({p}))",
            f"xp.{self.pick('tanh', 'sin', 'exp', 'abs', 'negative')}({p})",
            f"xp.{self.pick('log', 'sqrt')}({p} ** 2 + {number})",
            f"xp.where({p} > 0.137, {self.pick(q, number)}, {p})",
            f"xp.maximum({p}, 0.137)",
            f"{p}.{reduction}({self.axes()})",
            f"{p} - {p}.{reduction}({self.axes()})",
            f"xp.exp({p}) / xp.exp({p}).sum({self.axes()})",
            f"xp.broadcast_to({p}, (2, *{p}.shape)) * {number}",
            f"{p} @ {q}",
            f"{p} @ {q}",
            f"{p}[{self.pick('picks', '..., picks', 'picks, picks')}]",
            f"{p}.copy()",
        )

    def line(self):
        name = self.fresh("v")
        if not self.made or self.chance(0.9):
            return name, f"{name} = {self.value()}"
        own = self.pick(self.rng.choice(self.made), self.rng.choice(self.arrays))
        return None, self.pick(
            f"{own} {self.pick(*'+*')}= xp.sin({self.view()})",
            f"{own} {self.pick(*'+*')}= xp.sin({self.view()})",
            f"{own}[0] = t",
            f"if {self.name()}.mean() > 0.137: {own} = {own} * t",
        )

    def fits(self, name, line):
        try:
            exec(
                line,
                trial := {k: np.copy(x) if k in self.arrays else x for k, x in self.scope.items()},
            )
        except (ValueError, IndexError, AttributeError, TypeError):
            return False
        values = [trial[own] for own in [*self.arrays, *[name] * bool(name)]]
        if not all(np.ndim(x) and 0 < x.size <= _LARGEST and np.abs(x).max() < 8 for x in values):
            return False
        self.scope = trial
        return True

    def program(self):
        lines, count = [], self.rng.randint(6, 24)
        while len(lines) < count:
            name, line = self.line()
            if self.fits(name, line):
                lines.append(line)
                self.arrays += [name] * bool(name)
                self.made += [name] * bool(name)
        parts = {self.arrays[-1], *self.rng.sample(self.arrays, 3)}
        result = " + ".join(f"xp.sin({name} + 1).mean()" for name in sorted(parts))
        return "\n".join([_HEADER, *indented([*lines, f"return {result}"]), ""])


def source(seed, device):
    return _Writer(seed).program()


def disagreement(source, seed, device):
    """How `device` departs from NumPy, if it does."""
    rng, memory = np.random.default_rng(seed), random.Random(seed).choice(_BOUNDS)
    dtype, tolerance = (np.float64, 1e-5) if device.has_doubles and seed % 4 else (np.float32, 3e-3)
    in_numpy, in_wootz = (wz.from_source(source, {"xp": xp}) for xp in (np, wz))
    gradient = wz.value_and_grad(in_wootz, (0, 1, 2), memory=memory)

    def ours(x):
        if not isinstance(x, np.ndarray):
            return x
        return wz.array(x, dtype if x.dtype.kind == "f" else x.dtype, device=device)

    def is_far(found, expected):
        return not np.abs(found - expected).max() <= tolerance * (1 + np.abs(expected).max())

    for call in range(3):
        point, others = _values(rng)

        def plain(*given, others=others):
            return in_numpy(*[x.copy() if np.ndim(x) else x for x in (*given, *others)])

        expected, again = (
            np.concatenate([plain(*point), *differences(plain, point, step)], None)
            for step in (1e-6, 3e-6)
        )
        value, found = gradient(*map(ours, point + others))
        found = np.concatenate([x.numpy() for x in (value, *found)], None)
        if is_far(found, expected) and not is_far(again, expected):
            return f"call {call}, {memory=}, gives\n{found}, not\n{expected}"
    return None
