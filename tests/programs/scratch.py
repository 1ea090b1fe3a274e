"""Random parallel loops that work in a small array, held against CPython's serial loop.

Where the iterations share that array, the loop may be refused instead. These run only on the CPU.
"""

import random
from types import SimpleNamespace

import numpy as np
from programs.writing import Writer, indented

import wootz as wz

_SHARED = {
    "before": (["s = np.zeros(3, x.dtype)"], []),
    "argument": (["s = spare[0]"], []),
    "row": (["rows = np.zeros((2, 3), x.dtype)"], ["s = rows[n % 2]"]),
}
_OWN = {
    "inside": ([], ["s = np.zeros(3, x.dtype)"]),
    "local": ([], ["s = wz.local_array(3, x.dtype)"]),
    "worker": (["rows = np.zeros((wz.workers(), 3), x.dtype)"], ["s = rows[wz.worker()]"]),
    "iteration": ([], ["s = spare[i]"]),
}
"""For each home of the scratch: the lines before the loop, and those that open its body."""
_SERIAL = SimpleNamespace(
    batch=lambda count, **options: range(count),
    local_array=np.zeros,
    workers=lambda: 1,
    worker=lambda: 0,
)


class _Writer(Writer):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.home = self.pick(*_SHARED, *_SHARED, *_OWN)
        self.type = self.pick("uint8", "int32", "int64", "float32", "float64")

    def filling(self):
        return self.pick(
            ["for j in range(3):", "    s[j] = x[i, j]"],
            ["for j in range(len(s)):", "    s[(j + n) % 3] = x[i, j]"],
            ["s[0], s[1], s[2] = x[i, 0], x[i, 1], x[i, 2]"],
            [f"s[:] = {self.pick('x[i]', 'x[i, ::-1]', 'x[i] + 1', 'x[i, 0]')}"],
            ["s[:] = 0", "for j in range(3):", "    s[j] += x[i, j]"],
        )

    def change(self):
        return self.pick(
            [f"s[{self.pick(0, 'n % 3', 'i % 3', 'k[i]')}] {self.pick('=', '+=')} x[i, 1]"],
            ["if s[0] > s[1]:", "    s[0], s[1] = s[1], s[0]"],
            ["for j in range(1, 3):", "    s[j] += s[j - 1]"],
            ["s *= 2"],
        )

    def program(self):
        before, opening = (_SHARED | _OWN)[self.home]
        body = opening + self.filling()
        body += [line for _ in range(self.pick(0, 1, 2)) for line in self.change()]
        body.append(f"out[i] = {self.pick('s[0] + s[2]', 's[k[i]]', 's.sum()', 'max(s)')}")
        if self.chance(0.2):
            body = ["if k[i]:", *indented(body)]
        options = self.pick("", ", minbatch=8", ", minbatch=8, stride=True")
        lines = [*before, f"for i in wz.batch(len(x){options}):", *indented(body)]
        return "\n".join(["def work(x, k, spare, out, n):", *indented(lines), ""])


def source(seed, device):
    return _Writer(seed).program()


def disagreement(source, seed, device):
    """How `wz.jit` departs from CPython, if it does."""
    writer, rng = _Writer(seed), np.random.default_rng(seed)
    work = wz.jit(wz.from_source(source, {"np": np}))
    exec(source, names := {"wz": _SERIAL, "np": np})
    for count in 500, 19:
        x, k = rng.integers(0, 5, (count, 3)).astype(writer.type), rng.integers(0, 3, count)
        expected, found = np.zeros((2, count), writer.type)
        names["work"](x, k, np.zeros_like(x), expected, count)
        try:
            work(x, k, np.zeros_like(x), found, count)
        except wz.CompileError as error:
            if writer.home in _SHARED and "every iteration" in str(error):
                return None
            raise
        if len(wrong := np.flatnonzero(found != expected)):
            return f"wrote {found[wrong][:6]} and not {expected[wrong][:6]} in {count} iterations"
    return None
