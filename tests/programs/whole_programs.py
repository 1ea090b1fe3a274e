"""Derivatives of random programs of launches and array operations, held against differences.

The reference is the same text on NumPy's float64 arrays, with each launch a loop in CPython. All
arrays are of two shapes and all kernels of one small set, so that few seeds compile anything.

`a`, `b`, `c` and `x` always name four different matrices, which keeps the launches free of races.
`v` is a view of any of them, or of one that has lost its name. `c` starts as a captured array, and
`k` is a captured constant.
"""

import contextlib
import functools
import math
import random
import re

import numpy as np
from harness import is_metal
from harness.differences import differences
from harness.storage import out_of_place_at_once
from programs.writing import Writer, indented

import wootz as wz

_SIDE = 4
_MATRICES = "abcx"
_BOUNDS = (None, None, 0, 100, 300, 1000, 3000)


def blend(i, out, p, q, t):
    out[i] = math.sin(p[i]) * q[i] + t


def update(i, out, p, q, t):
    out[i] = math.tanh(out[i] * p[i]) + t * q[i]


def sometimes(i, out, p, q, t):
    if p[i] > 0.137:
        out[i] = p[i] * math.cos(q[i] * t)


def leapfrog(i, out, p, q, t):
    out[i] = p[i] - out[i] + t * math.sin(q[i]) * (p[(i + 1) % _SIDE] - p[i - 1])


def scatter(i, out, p, q, t):
    out[int(p[i] > 0.137)] += t * math.sin(p[i] * q[i])


def exchange(i, out, p, q, t):
    out[i], p[i] = math.sin(p[i] + q[i]), out[i] * t


def diffuse(i, j, out, p, q, t):
    out[i, j] = math.sin(q[i, j]) * (p[i - 1, j] - p[i, (j + 1) % _SIDE]) + t


def oscillate(i, j, out, p, q, t):
    if 0 < i < _SIDE - 1 and j > 0:
        out[i, j] = t * q[i, j] * (p[i + 1, j] - p[i, j - 1]) - math.sin(out[i, j])


_STENCILS = diffuse, oscillate
_ELEMENTWISE = blend, update, sometimes
"""These may be given one view twice."""
_RULES = (*_ELEMENTWISE, leapfrog, scatter, exchange)


class _Writer(Writer):
    def __init__(self, seed, device):
        super().__init__(random.Random(seed))
        self.derive = self.rng.choice([_gradient] * 6 + [_second_pullback, _tangent, _curvature])
        self.memory = self.pick(*_BOUNDS)
        self.is_first = self.derive is not _curvature
        self.ways = ["launch"] * 5 + ["on_host"] * (device.is_host and self.is_first)

    def name(self):
        return self.pick(*_MATRICES)

    def index(self):
        return self.rng.randrange(_SIDE)

    def line(self, name):
        forms = ["[{}]"] * 4 + ["[:, {}]", "[{}, ::-1]"]
        return name + self.pick(*forms).format(self.index())

    def place(self, rank, names=_MATRICES):
        name = self.pick(*names)
        if rank == 1:
            return "v" if self.chance(0.25) else self.line(name)
        return name + self.pick("", "", "", "", ".T", "[::-1]")

    def number(self):
        element = f"{self.name()}[{self.index()}, {self.index()}]"
        return self.pick("t", "0.5", element, f"{self.name()}.mean()", "v.max()")

    def value(self, rank, depth=2):
        if not depth or self.chance(0.25):
            return self.place(rank, _MATRICES + "k")
        p, q = self.value(rank, depth - 1), self.place(rank)
        forms = [f"xp.sin({p})", f"({p} * {q})", f"({p} - {self.place(1)})", f"fused({p}, {q})"]
        forms += [f"({p} * {self.number()})", f"xp.where({q} > 0.137, {p}, {q})", f"{p}.copy()"]
        if rank == 1:
            forms += [f"{self.name()}.mean(axis={self.pick(0, 1)})", f"{p}[picks]"]
            forms += [f"xp.sin({self.name()} @ {p})", f"xp.concatenate([{p}[2:], {q}[:2]])"]
        return self.pick(*forms)

    def launch(self):
        rule, (own, *others) = self.rng.choice(_RULES), self.rng.sample(_MATRICES, 4)
        if self.chance(0.25):
            rule, arrays = self.rng.choice(_STENCILS), [own, others[0], self.pick(others[1], "k")]
            factor = self.pick(0.5, 0.5, *"t" * self.is_first)
            return f"sweep({rule.__name__}, {', '.join(arrays)}, {factor})"
        way, factor = self.pick(*self.ways), self.pick(0.5, "t")
        if self.chance(0.3):
            views = [f"{own}[{row}]" for row in self.rng.sample(range(_SIDE), 3)]
        else:
            views = [self.line(name) for name in (own, others[0], self.pick(*others[1:], "k"))]
        if rule in _ELEMENTWISE and self.chance(0.4):
            views[self.pick(1, 2)] = views[0]
        elif self.chance(0.15):
            views = ["v", *(f"xp.sin({self.value(1, 1)})" for _ in range(2))]
        return f"{way}({rule.__name__}, {', '.join(views)}, {factor})"

    def assignment(self):
        rank, name = self.pick(1, 1, 2), self.name()
        place, value = self.place(rank), self.value(rank)
        return self.pick(
            f"{place}[...] = {value}",
            f"{place}[...] = {value}",
            f"{place}[...] {self.pick('+=', '-=', '*=')} xp.sin({value})",
            f"{place}[...] {self.pick('+=', '*=')} {self.place(rank)}",
            f"{place}[1:] = {place}[:-1]",
            f"{place}[{self.index()}] = {self.number()}",
            f"xp.sin({value}, out={place})",
            f"{name}[{self.index()}][order] = {self.value(1)}",
            f"{name}[{self.name()} > 0.137] = {self.pick('t', 0.5)}",
        )

    def binding(self):
        one, other = self.rng.sample(_MATRICES, 2)
        return self.pick(
            f"{one}, {other} = {other}, {one}",
            f"{one}, {other} = {other}, {one}",
            f"{one} = xp.sin({self.value(2)})",
            f"{one} = {other}.copy()",
            f"{one} = {one}.T",
            f"v = {self.line(one)}",
            f"v = xp.sin({self.value(1)})",
            f"total = total + xp.sin({self.value(1, 1)}).sum()",
        )

    def block(self, count, depth):
        lines = []
        for _ in range(count):
            if not depth or self.chance(0.8):
                lines.append(self.pick(self.launch, self.assignment, self.binding))
                continue
            body, test = self.block(self.rng.randint(1, 4), depth - 1), f"{self.number()} > 0.537"
            if self.chance(0.7):
                body += [f"if {test}: break"] * self.chance(0.5)
                lines += [f"for _ in range({self.pick(2, 3, 3 * depth)}):", *indented(body)]
            else:
                lines += [f"if {test}:", *indented(body)]
        return lines

    def program(self):
        body = self.block(self.rng.randint(4, 12), 2)
        parts = self.rng.sample(_MATRICES + "v", self.rng.randint(2, 5))
        result = " + ".join(f"({name} * k).sum()" for name in parts)
        start = "a, b, v, total = x * y, k.copy(), y, 0"
        lines = [start, *body, f"return total + {result}"]
        return "\n".join(["def program(c, x, y, t):", *indented(lines), ""])


@wz.kernel
def _kernel(rule, out, p, q, t):
    rule(wz.index(), out, p, q, t)


@wz.kernel
def _stencil(rule, out, p, q, t):
    rule(*wz.index(2), out, p, q, t)


def _sweep(rule, *arguments):
    for i, j in np.ndindex(_SIDE, _SIDE):
        rule(i, j, *arguments)


@wz.jit
def _on_host(rule, out, p, q, t):
    for i in range(_SIDE):
        rule(i, out, p, q, t)


def _in_cpython(rule, *arguments):
    for i in range(_SIDE):
        rule(i, *arguments)


def _formula(p, q):
    return p * q / (1 + p * p)


_NUMPY = {"xp": np, "launch": _in_cpython, "on_host": _in_cpython, "fused": _formula}
_WOOTZ = {"xp": wz, "on_host": _on_host, "fused": wz.fuse(_formula)}
_WOOTZ["launch"] = functools.partial(_kernel, grid=_SIDE)
_NUMPY["sweep"], _WOOTZ["sweep"] = _sweep, functools.partial(_stencil, grid=(_SIDE, _SIDE))
_CONSTANTS = {
    "k": np.cos(np.arange(_SIDE**2)).reshape(_SIDE, _SIDE),
    "picks": np.array([2, 0, 2, 3]),
    "order": np.array([3, 0, 2, 1]),
}


def source(seed, device):
    return _Writer(seed, device).program()


def _flat(parts):
    return np.concatenate([np.ravel(x.numpy() if isinstance(x, wz.Array) else x) for x in parts])


def _gradient(f, point, direction, memory):
    return wz.value_and_grad(f, (0, 1, 2), memory=memory)(*point)


def _second_pullback(f, point, direction, memory):
    value, pullback = wz.vjp(f, *point, memory=memory)
    pullback(3.0)
    return value, pullback(1.0)


def _tangent(f, point, direction, memory):
    value, tangent = wz.jvp(f, point, direction)
    return value, [tangent]


def _curvature(f, point, direction, memory):
    both = wz.value_and_grad(f, (0, 1, 2), memory=memory)
    (value, _), (_, product) = wz.jvp(both, point, direction)
    return value, product


def _expected(derive, f, point, direction, step):
    if derive is _curvature:
        step *= 30
        moved = ([x + s * d for x, d in zip(point, direction, strict=True)] for s in (step, -step))
        ahead, behind = (_flat(differences(f, [*map(np.array, at)], step)) for at in moved)
        return (ahead - behind) / (2 * step)
    gradient = _flat(differences(f, point, step))
    return gradient @ _flat(direction) if derive is _tangent else gradient


def disagreement(source, seed, device):
    """How `device` departs from NumPy, if it does. A second call may repeat work of the first."""
    rng, writer = np.random.default_rng(seed), _Writer(seed, device)
    call = functools.partial(_one_call, source, seed, device, rng, writer)
    return call() or call()


def _one_call(source, seed, device, rng, writer):
    derive, memory, shapes = writer.derive, writer.memory, ((_SIDE, _SIDE), _SIDE, ())
    point, direction = ([rng.uniform(-1, 1, shape) for shape in shapes] for _ in range(2))
    captured = rng.uniform(-1, 1, shapes[0])
    dtype, tolerance = (np.float32, 2e-3) if is_metal(device) and seed % 2 else (np.float64, 1e-5)

    def ours(x):
        kind = dtype if x.dtype.kind == "f" else x.dtype
        return wz.array(x, kind, device=device) if x.ndim else float(x)

    def is_far(found, expected):
        return not np.abs(found - expected).max() <= tolerance * (1 + np.abs(expected).max())

    # NumPy means to copy an overlapping right side first, but forgets for one axis of another step.
    rules, copying = (
        {f.__name__: f for f in (*_RULES, *_STENCILS)},
        re.sub(r"\] = (.*)", r"] = 1 * (\1)", source),
    )
    in_numpy = wz.from_source(copying, rules | _NUMPY | _CONSTANTS)
    constants = {name: ours(x) for name, x in _CONSTANTS.items()}
    in_wootz = wz.from_source(source, rules | _WOOTZ | constants)

    def plain(*given):
        return in_numpy(captured.copy(), *given)

    expected, again = (_expected(derive, plain, point, direction, step) for step in (1e-6, 3e-6))
    if is_far(again, expected):
        return None  # It is chaotic, or too near a jump, for differences to tell.
    value = in_numpy(ended := captured.copy(), *[x.copy() for x in point])
    state, given = ours(captured), tuple(map(ours, point))
    with out_of_place_at_once(moves=seed % 4 == 1) if seed % 2 else contextlib.nullcontext():
        found = derive(lambda *xs: in_wootz(state, *xs), given, tuple(map(ours, direction)), memory)
    for what, own, right in (
        ("value", found[:1], value),
        ("captured array", [state], ended.ravel()),
        ("input", given, _flat(point)),
        ("derivative", found[1], expected),
    ):
        if is_far(_flat(own), right):
            return f"{what} of {derive.__name__}, {memory=}, is\n{_flat(own)}, not\n{right}"
    return None
