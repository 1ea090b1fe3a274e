"""Host functions of whole arrays that share, alias and overwrite their intermediates."""

import random

import numpy as np

import wootz as wz

ARRAYS = "abcd"
FORMS = (
    "{}[::-1]",
    "{}.T",
    "{}.copy()",
    "({0} - {0}.mean(axis=0))",
    "np.where({} > 0, {other}, s)",
    "np.tanh({})",
    "({} @ {other} * 0.1)",
    "np.roll({}, 1, 0)",
)
STATEMENTS = (
    *["{v} = {x}"] * 6,
    "{v}, {w} = {x}, {y}",
    "{v} = {w}",
    "{v}[1:] = {x}[:-1]",
    "{v}[:] = {x}",
    "{v} += {x} * 0.1",
    "{v}[0, 1] = {w}[1, 0]",
    "s = {x}.sum() * 0.02",
)
HEADS = ("if n > 0:", "if n < 0:", "for _ in range(n):")


def expression(rng, depth=2):
    if not depth or rng.random() < 0.2:
        return rng.choice([*ARRAYS * 3, "row", "column", "s"])
    array = f"({rng.choice(ARRAYS)} + {expression(rng, depth - 1)})"
    if rng.random() < 0.6:
        return f"({array} {rng.choice('+-*')} {expression(rng, depth - 1)}) * 0.3"
    return rng.choice(FORMS).format(array, other=rng.choice(ARRAYS))


def block(rng, length, depth):
    for _ in range(length):
        if depth and rng.random() < 0.15:
            yield rng.choice(HEADS)
            yield from (f"    {line}" for line in block(rng, rng.randint(1, 3), depth - 1))
        else:
            x, y = (f"({rng.choice(ARRAYS)} * 0.5 + {expression(rng)})" for _ in range(2))
            v, w = rng.sample(ARRAYS, 2)
            yield rng.choice(STATEMENTS).format(v=v, w=w, x=x, y=y)


def program(seed):
    """A function, and arguments for it."""
    lines = ["c, d = a + b, a * b", *block(random.Random(seed), 8, 2), "return a, b, c, d, s"]
    source = "\n    ".join(["def f(a, b, row, column, s, n):", *lines])
    arrays = map(np.random.default_rng(seed).random, [(4, 4), (4, 4), 4, (4, 1)])
    return wz.from_source(source, {"np": np}), (*arrays, np.float64(0.3), 2)
