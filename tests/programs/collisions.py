"""Random updates such as `a[k] += v`, held against the same loop run serially by CPython.

A program's updates commute, and its floats are small whole numbers, so no order changes the
result. Many subscripts keep the threads apart, or nearly do, or do only in some launches.
"""

import random
from types import SimpleNamespace

import numpy as np
from programs.expressions import COMPLEX, FLOATS, INTEGERS, bits
from programs.typed.generator import numpy_type
from programs.writing import Writer, indented

import wootz as wz

_GROUP = 32
_PLACES = (
    *("i", "i", "i", "i + 1", "2 * i", "2 * i + 1", "3 * i + j", "n * i + j", "i + j", "i * n"),
    *("i // 2", "i % 5", "i & 31", "-1 - i", "-i", "len(a) - 1 - i", "i - 3", "i ^ 1", "min(i, 9)"),
    *("k[i]", "k[i]", "k[i] + j", "k[k[i]]", "0", "n", "j", "row", "column", "row * n + column"),
)
_SHARING = (
    lambda memory, size: memory[2 * size :],
    lambda memory, size: memory[:size],
    lambda memory, size: memory[1 : size + 1],
    lambda memory, size: memory[:size][::-1],
    lambda memory, size: memory[: 2 * size : 2],
)
"""Where `b` lies, if `a` is the first third of `memory`."""


class _Writer(Writer):
    def __init__(self, seed, device):
        super().__init__(random.Random(seed))
        types = ("bool", *INTEGERS, *FLOATS * 2, *COMPLEX)
        self.type = self.pick(*types)
        self.is_short_float = self.type in FLOATS and bits(self.type) == 16
        kinds = [("+",) if self.type == "bool" else ("+", "-")] * 2
        kinds += [("|",), ("&",), ("^",)] * (self.type not in FLOATS + COMPLEX)
        self.operators = self.pick(*kinds)
        self.is_batch = device.name == "cpu" and self.chance(0.5)
        self.rank = self.pick(1, 1, 2)
        self.in_groups = self.rank == 1 and not self.is_batch and self.chance(0.3)
        self.favourite = self.pick(*_PLACES)

    def place(self):
        return self.favourite if self.chance(0.6) else self.pick(*_PLACES)

    def amount(self):
        """Few of `v` are not zero for a 16-bit float, whose sums would soon be rounded."""
        own = ["v[i]"] * 3 + ["v[i] * 3"] * (self.type != "bool")
        others = ["v[k[i]]", "i % 3 == 0"] + ["1", "j", "n"] * (self.type != "bool")
        return self.pick(*own, *others * (not self.is_short_float))

    def update(self):
        update, array = f"{self.pick(*self.operators)}=", self.pick("a", "a", "b")
        return self.pick(
            *[lambda: [f"{array}[{self.place()}] {update} {self.amount()}"]] * 4,
            lambda: [f"{array}[::-1][{self.place()}] {update} {self.amount()}"],
            lambda: [f"(a if k[i] & 1 else b)[{self.place()}] {update} {self.amount()}"],
            lambda: [f"m[{self.place()}, {self.pick(0, 'j', 'i % 3')}] {update} {self.amount()}"],
            lambda: [f"m[{self.place()}{self.pick('', ', ::2')}] {update} {self.amount()}"],
            lambda: [f"m[{self.place()}] {update} wz.vec(v[i], v[i], v[i])"],
            lambda: [f"part = m[{self.place()}]", f"part {update} {self.amount()}"],
        )

    def statement(self):
        lines = self.update()
        if self.chance(0.3):
            lines = [f"for j in range({self.pick(3, 'n', 'k[i] % 3')}):", *indented(lines)]
        if self.chance(0.3):
            condition = self.pick("i % 2", "column == 0", "k[i] > 2", "i < n", "i == 0")
            lines = [f"if {condition}:", *indented(lines)]
        return lines

    def program(self):
        body = ["j = 0", *(line for _ in range(self.pick(1, 1, 2, 4)) for line in self.statement())]
        return "\n".join(["def step(i, row, column, a, b, m, k, v, n):", *indented(body), ""])

    def arguments(self, rng, count, number):
        """The memory that is written, and the arguments."""
        dtype, size = numpy_type(self.type), 3 * count + 8
        if self.type in INTEGERS:
            limits = np.iinfo(dtype)
            v, memory = (
                rng.integers(limits.min, limits.max, n, dtype, endpoint=True)
                for n in (count, 6 * size)
            )
        else:
            v = rng.integers(0, 3, count) * (1 + 2j if self.type in COMPLEX else 1)
            v = rng.permutation(count) < 6 if self.is_short_float else v
            v, memory = v.astype(dtype), rng.integers(0, 3, 6 * size).astype(dtype)
        k = rng.integers(0, min(count, rng.choice([3, 40, count])), count).astype(np.int32)
        b = _SHARING[rng.integers(len(_SHARING)) if number else 0](memory[: 3 * size], size)
        m = memory[3 * size :].reshape(size, 3)
        return memory, (memory[:size], b, m, k, v, int(rng.integers(4)))


@wz.kernel
def _alone(step, arguments, rank: wz.Const):
    if rank == 1:
        i = wz.index()
        step(i, i // _GROUP, i % _GROUP, *arguments)
    else:
        row, column = wz.index(2)
        step(row * _GROUP + column, row, column, *arguments)


@wz.kernel(group_size=_GROUP)
def _in_groups(step, arguments):
    step(wz.index(), wz.group.index(), wz.group.thread(), *arguments)


@wz.jit
def _in_a_batch(step, arguments, rows, rank: wz.Const):
    if rank == 1:
        for i in wz.batch(rows * _GROUP, minbatch=64):
            step(i, i // _GROUP, i % _GROUP, *arguments)
    else:
        for row, column in wz.batch((rows, _GROUP), minbatch=64):
            step(row * _GROUP + column, row, column, *arguments)


def source(seed, device):
    return _Writer(seed, device).program()


def disagreement(source, seed, device):
    """How `device` departs from CPython, if it does."""
    writer, step = _Writer(seed, device), wz.from_source(source)
    exec(source, names := {"wz": SimpleNamespace(vec=lambda *items: np.array(items))})
    most = 2 if device.name == "emulator" else 300 if seed % 8 == 7 else 20
    for number, rows in enumerate((2, most, 1, 3)):
        (expected, theirs), (found, mine) = (
            writer.arguments(np.random.default_rng([seed, number]), rows * _GROUP, number)
            for _ in range(2)
        )
        with np.errstate(all="ignore"):
            for i in range(rows * _GROUP):
                names["step"](i, *divmod(i, _GROUP), *theirs)
        if writer.is_batch:
            _in_a_batch(step, mine, rows, writer.rank)
        elif writer.in_groups:
            _in_groups(step, mine, groups=rows, device=device)
        else:
            grid = rows * _GROUP if writer.rank == 1 else (rows, _GROUP)
            _alone(step, mine, writer.rank, grid=grid, device=device)
        if len(wrong := np.flatnonzero(found != expected)):
            at = wrong[0]
            return f"wrote {found[at]!r} and not {expected[at]!r} at {at} in launch {number}"
    return None
