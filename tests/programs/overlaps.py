"""Random assignments between views of two arguments that may overlap, held against NumPy.

Each thread keeps to its own matrix of each. A launch may be refused only if the two do overlap,
and a kernel only if it copies within one of them.
"""

import random
import re

import numpy as np
from programs.writing import Writer, indented

import wootz as wz

_SIDE = 6
_ARGUMENTS = (
    lambda memory: memory[:, _SIDE : 2 * _SIDE, :_SIDE],
    lambda memory: memory[:, :_SIDE, :_SIDE],
    lambda memory: memory[:, :_SIDE, 1 : _SIDE + 1],
    lambda memory: memory[:, 1 : _SIDE + 1, :_SIDE],
    lambda memory: memory[:, :_SIDE, _SIDE - 1 :: -1],
    lambda memory: memory[:, :_SIDE, :_SIDE].mT,
    lambda memory: memory[:, :_SIDE, ::2],
    lambda memory: memory[:, :_SIDE, _SIDE:],
)
"""Where `y` lies. `x` is the second of these."""


class _Writer(Writer):
    def __init__(self, seed, device):
        super().__init__(random.Random(seed))
        self.type = self.pick("uint8", "int16", "int32", "int64", "float32", "float64", "complex64")
        self.on_host = device.name == "cpu" and self.chance(0.5)

    def axis(self, length):
        """A slice of that length. `n` is 0 or 1."""
        start = self.rng.randint(0, _SIDE - length)
        forms = [f"{start}:{start + length}", f"{start + length - 1}:{start - 1 - _SIDE}:-1"]
        forms += [f"n:n + {length}"] * (length < _SIDE) + [":", "::-1"] * (length == _SIDE)
        return self.pick(*forms, *["::2", "n::2"] * (2 * length == _SIDE))

    def view(self, array, shape):
        axes = [self.axis(length) for length in shape]
        if len(shape) == 1:
            axes.insert(self.pick(0, 0, 1), str(self.pick(0, 1, -1, "n")))
        return f"{array}{self.pick('', '', '.T')}[{', '.join(axes)}]"

    def statement(self):
        shape = [self.pick(2, 3, 5, _SIDE, _SIDE) for _ in range(self.pick(1, 1, 2))]
        target, value = (
            self.view(name, shape) for name in self.pick("xy", "yx", self.pick("xy", "xx"))
        )
        if not self.on_host:
            return f"{target} = {value}"
        other = self.view(self.pick(*"xy"), shape[self.pick(0, -1) :])
        return f"{target} {self.pick('=', '=', '+=')} {self.pick(value, f'{value} - {other}')}"

    def program(self):
        body = [self.statement() for _ in range(self.pick(1, 1, 2, 3))]
        return "\n".join(["def move(x, y, n):", *indented(body), ""])


@wz.kernel
def _alone(move, x, y, n):
    move(x[wz.index()], y[wz.index()], n)


@wz.jit
def _on_host(move, x, y, n, is_parallel: wz.Const):
    for i in (wz.batch if is_parallel else range)(len(x)):
        move(x[i], y[i], n)


def source(seed, device):
    return _Writer(seed, device).program()


def disagreement(source, seed, device):
    """How `device` departs from NumPy, if it does."""
    writer, move, rng = _Writer(seed, device), wz.from_source(source), np.random.default_rng(seed)
    # NumPy means to copy an overlapping right side first, but forgets for one axis of another step.
    as_numpy = wz.from_source(re.sub(r" = (.*)", r" = (\1).copy()", source))
    for number in rng.permutation(len(_ARGUMENTS))[:4]:
        expected = rng.integers(0, 100, (19, 2 * _SIDE, 2 * _SIDE)).astype(writer.type)
        found, n = expected.copy(), int(rng.integers(2))
        for x, y in zip(_ARGUMENTS[1](expected), _ARGUMENTS[number](expected), strict=True):
            as_numpy(x, y, n)
        x, y = _ARGUMENTS[1](found), _ARGUMENTS[number](found)
        try:
            if writer.on_host:
                _on_host(move, x, y, n, bool(seed % 2))
            else:
                _alone(move, x, y, n, grid=len(x), device=device)
        except wz.CompileError as error:
            if "may overlap" in str(error) and re.search(r"^ *x.* = x", source, re.MULTILINE):
                return None
            raise
        except ValueError as error:
            if "overlap" in str(error) and np.shares_memory(x, y):
                continue
            raise
        if len(wrong := np.argwhere(found != expected)):
            return f"wrote {len(wrong)} wrong elements from {wrong[0]}, with view {number}, n = {n}"
    return None
