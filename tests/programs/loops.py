"""Random serial loops over arrays, long and plain enough for LLVM to vectorize and unroll them.

They carry totals, extremes and earlier values, and their accesses may depend on each other.
"""

import random

import numpy as np
from programs.expressions import INTEGERS
from programs.writing import Writer, indented

import wootz as wz

_LENGTHS = (0, 1, 7, 33, 70, 131)
_ROOM = 2 * max(_LENGTHS) + 8
_RANGES = ("n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "2, n, 3", "min(n, 40)", "24")
_PLACES = ("i", "i", "i", "i + 1", "i + 4", "2 * i", "2 * i + 1", "n - i", "i // 2")
_PERIODIC = ("i % 2", "i % 4", "i & 7", "i % 3", "wz.uint8(i) % 16", "0")


class _Writer(Writer):
    """`a`, `b` and the arrays are of the type `narrow`, and `total` of the type `wide`."""

    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.narrow, self.wide = (self.pick(*INTEGERS) for _ in range(2))

    def element(self, *arrays):
        return f"{self.pick(*arrays)}[{self.pick(*_PLACES, *_PLACES, *_PERIODIC)}]"

    def value(self, depth=2):
        if not depth:
            return self.pick(
                *[lambda: self.element("x", "x", "y")] * 5,
                lambda: f"KEY[{self.pick(*_PERIODIC)}]",
                f"wz.{self.narrow}(i)",
                "a",
                "b",
            )
        p, q = (self.value(self.rng.randrange(depth)) for _ in range(2))
        return self.pick(
            p,
            f"({p} {self.pick('+', '-', '*', '&', '|', '^')} {q})",
            f"({p} {self.pick('>>', '<<', '//', '%', '*', '-')} {self.pick(1, 2, 3, 7)})",
            f"{self.pick('min', 'max')}({p}, {q})",
            f"{self.pick('abs', '-', '~')}({p})",
            lambda: f"({p} if {self.truth()} else {q})",
        )

    def truth(self):
        return f"{self.value(0)} {self.pick('<', '>=', '!=')} {self.pick(3, lambda: self.value(0))}"

    def statement(self):
        update, name = self.pick("+=", "-=", "-=", "^=", "*=", "|="), self.pick("a", "b")
        widened = f"wz.{self.wide}({self.value(1)})"
        line = self.pick(
            f"{name} {update} {self.value()}",
            f"total {update} {widened}",
            f"total {update} {widened} * wz.{self.wide}({self.value(0)})",
            f"{name} = {self.pick('min', 'max')}({name}, {self.value(1)})",
            f"a, b = {self.value(1)}, a",
            f"{self.element('y')} {self.pick('=', '=', update)} {self.value()}",
            f"{self.element('y')} = {self.value(1)}",
        )
        guarded = self.pick(line, line, "found = i", "found -= 1", "break")
        return [line] if self.chance(0.7) else [f"if {self.truth()}:", f"    {guarded}"]

    def program(self):
        body = [line for _ in range(self.pick(1, 1, 2, 2, 3)) for line in self.statement()]
        if self.chance(0.15):
            body = ["for _ in range(2):", *indented(body)]
        lines = [
            f"a, b, total, found = x[0], x[1], wz.{self.wide}(1), -1",
            f"for i in range({self.pick(*_RANGES)}):",
            *indented(body),
            "out[0], out[1], out[2], out[3] = wz.int64(a), wz.int64(b), wz.int64(total), found",
        ]
        return "\n".join(["def walk(x, y, out, n):", *indented(lines), ""])


def source(seed, device):
    return _Writer(seed).program()


def _arguments(seed, dtype, n):
    """In some programs `y` is `x` from a few elements on."""
    rng, info = np.random.default_rng([seed, n]), np.iinfo(dtype)
    memory = rng.integers(info.min, info.max, 2 * _ROOM, dtype, endpoint=True)
    memory[::5], memory[3::11] = 3, info.min
    start = _ROOM if seed % 4 else seed % 7
    return memory, (memory[:_ROOM], memory[start:][:_ROOM], np.zeros(4, np.int64), n)


def disagreement(source, seed, device):
    """How `device` departs from CPython, if it does."""
    dtype = np.dtype(_Writer(seed).narrow)
    walk = wz.from_source(source, {"KEY": np.arange(16, dtype=dtype) * 7})
    kernel = wz.kernel(walk, boundscheck=False)
    host = wz.jit(walk) if device.name == "cpu" and seed % 2 else None
    for n in reversed(_LENGTHS):
        (expected, theirs), (found, mine) = (_arguments(seed, dtype, n) for _ in range(2))
        with np.errstate(all="ignore"):
            walk(*theirs)
        host(*mine) if host else kernel(*mine, grid=1, device=device)
        if (found != expected).any() or (mine[2] != theirs[2]).any():
            return f"wrote {mine[2]} and {(found != expected).sum()} wrong elements with n = {n}"
    return None
