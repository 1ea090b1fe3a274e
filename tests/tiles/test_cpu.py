"""What is particular to tiles on the CPU: slots, arrays read in place, and blocks of registers."""

import os
import random
import re
import threading
import types
from dataclasses import dataclass

import numpy as np
import pytest
from harness import fenced
from harness.tiles import assert_same, loaded, store, whole_numbers

import wootz as wz
from wootz.compiler.targets import Cpu
from wootz.launch import specialise
from wootz.native import llvm

ON_X86 = llvm.host().triple.startswith("x86")
PROGRAMS = int(os.environ.get("WOOTZ_TILE_PROGRAMS", "12"))


def matmul(a, b, c, BM: wz.Const, BN: wz.Const, BK: wz.Const):
    m, n = wz.group.index(2)
    acc = wz.tile.zeros((BM, BN), c.dtype)
    for k in range(0, a.shape[1], BK):
        acc += wz.tile.load(a, (m * BM, k), (BM, BK)) @ wz.tile.load(b, (k, n * BN), (BK, BN))
    wz.tile.store(c, (m * BM, n * BN), acc)


def assert_multiplies(kernel, a, b, dtype, tile):
    c = np.zeros((len(a), b.shape[1]), dtype)
    kernel(a, b, c, *tile, groups=tuple(map(wz.cdiv, c.shape, tile)))
    assert_same(c, a.astype(dtype) @ b.astype(dtype))


# Programs that overwrite what they still need, if anything can


class Program:
    """Three square tiles that are assigned to each other, and arrays that overlap."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.side = self.rng.choice([1, 3, 8, 9, 17, 35])
        self.has_threads = seed % 3 == 0
        whole = f"({self.side}, {self.side})"
        lines = [
            f"a, b = load(x, (1, 2), {whole}), load(y, (0, 0), {whole})",
            f"c = load(x, (-1, 5), {whole})",
            f"g = group_array({whole}, xp.int32)",
            "store(g, (0, 0), b)",
            *self.block(2, 6),
            *(f"store(out[{n}], (0, 0), {name})" for n, name in enumerate("abc")),
        ]
        self.source = "\n    ".join(["def program(x, y, out, i, n):", *lines])

    def window(self):
        array = self.rng.choice(["x", "x", "y", "x.T", "g"])
        return f"{array}, ({', '.join(self.rng.choices(['0', '0', '1', 'i', '-2', '30'], k=2))})"

    def tile(self, depth):
        rng, side = self.rng, self.side
        if not depth or rng.random() < 0.2:
            return rng.choice([*"aabbcc", f"load({self.window()}, ({side}, {side}))"])
        p, q, axis = self.tile(depth - 1), self.tile(depth - 1), rng.randrange(2)
        return rng.choice(
            [
                *(f"({p} {operator} {q})" for operator in "+-*^@@"),
                f"({p} @ {q} + {rng.choice('abc')})",
                f"xp.where({p} & 1 == 0, {q}, {self.tile(0)})",
                f"{p}.T",
                f"{p}[::-1, :]",
                f"({p} + {q}[i % {side}])",
                f"({p} + {q}[0, i % {side}])",
                f"({p} - xp.max({q}, axis={axis}, keepdims=True))",
                f"xp.cumsum({p}, axis={axis}).astype(xp.int32)",
                f"xp.concat(({p}, {q}), axis=1).reshape({2 * side}, {side})[::2]",
            ]
        )

    def block(self, depth, length):
        return [line for _ in range(length) for line in self.statement(depth)]

    def statement(self, depth):
        rng = self.rng

        def inner():
            return ["    " + line for line in self.block(depth - 1, rng.randint(1, 2))]

        match rng.randrange(9 if depth else 6):
            case 0 | 1:
                return [f"{rng.choice('abc')} = {self.tile(2)}"]
            case 2:
                return [f"{', '.join(rng.sample('abc', 2))} = {self.tile(1)}, {self.tile(0)}"]
            case 3:
                return [f"store({self.window()}, {self.tile(1)})"]
            case 4:
                return [f"{rng.choice('xyg')}[0, i % {self.side}] = {self.tile(0)}[0, 0]"]
            case 5 if self.has_threads:
                return [
                    f"for t in own({self.side}):",
                    f"    {rng.choice('xg')}[t, t] += t",
                    "meet()",
                ]
            case 5:
                return ["a, b, c = b, c, a"]
            case 6:
                return [f"for i in range({rng.choice(['n', 'n - 3', 'i % 3'])}):", *inner()]
            case 7:
                return [f"if {rng.choice(['i == 1', 'a[0, 0] & 2'])}:", *inner()]
            case _:
                return ["if i != 1:", *inner(), "else:", *inner()]


def own(count):
    wz.group.barrier()
    return range(wz.group.thread(), count, wz.group.size())


IN_A_KERNEL = {
    "xp": wz,
    "load": wz.tile.load,
    "store": wz.tile.store,
    "group_array": wz.group.array,
    "own": own,
    "meet": wz.group.barrier,
}
IN_NUMPY = {
    "xp": np,
    "load": loaded,
    "group_array": np.zeros,
    "own": range,
    "meet": lambda: None,
    "store": lambda array, offset, tile: store(array, offset, tile.copy()),
}


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_tile_keeps_its_value_whatever_reuses_its_slot_or_its_array(seed):
    program, reference = Program(seed), dict(IN_NUMPY)
    exec(program.source, reference)
    kernel = wz.kernel(wz.from_source(program.source, dict(IN_A_KERNEL)))
    size = 40 if program.has_threads else None
    results = []
    for run in (reference["program"], lambda *given: kernel(*given, groups=1, group_size=size)):
        x = whole_numbers(seed, (45, 50), np.int32, 99)
        out = np.zeros((3, program.side, program.side), np.int32)
        run(x, x[1:, 3:], out, 1, 3)
        results.append(np.concatenate([x.ravel(), out.ravel()]))
    assert_same(results[1], results[0], what=program.source)


def test_nothing_is_touched_past_the_end_of_an_array():
    kernel = wz.kernel(matmul)
    for m, k, n in ((14, 22, 38), (15, 23, 39), (13, 21, 37)):
        a, b = fenced(whole_numbers(0, (m, k))), fenced(whole_numbers(1, (n, k))).T
        c = fenced(np.zeros((m, n), np.float32))
        kernel(a, b, c, 7, 19, 11, groups=(3, 3))
        assert_same(c, a @ b)


def test_the_largest_tiles_need_little_stack():
    a, b = whole_numbers(0, (300, 300), np.float64), whole_numbers(1, (300, 300), np.float64)
    kernel, c = wz.kernel(matmul), np.zeros((300, 300))
    launch = {"args": (a, b, c, 256, 256, 256), "kwargs": {"groups": (2, 2)}}
    kernel(a, b, c.copy(), 256, 256, 256, groups=(2, 2))
    before = threading.stack_size(256 * 1024)
    try:
        (thread := threading.Thread(target=kernel, **launch)).start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert_same(c, a @ b)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_cores_that_add_to_the_same_elements_lose_nothing(dtype):
    @wz.kernel
    def add(total):
        n = wz.group.index()
        wz.tile.atomic_add(total, (0, n % 8 - 2), wz.tile.ones((2, 23), total.dtype))

    total, expected = np.zeros((2, 25), dtype), np.zeros(25)
    add(total, groups=80_000)
    for start in range(-2, 6):
        expected[max(start, 0) : start + 23] += 10_000
    assert_same(total, [expected] * 2)


# The code itself


def scratch_of(code):
    return max(map(int, re.findall(r"alloca \[(\d+) x i8\]", code)))


def test_a_loop_updates_its_tile_where_it_lies():
    @wz.kernel
    def iterate(x, steps):
        tile = wz.tile.load(x, (0, 0), (64, 64))
        for step in range(steps):
            tile = wz.exp(-tile * tile) + tile * step
            if step > 3:
                tile = wz.tanh(tile)
        wz.tile.store(x, (0, 0), tile)

    code = iterate.inspect(np.zeros((64, 64), np.float32), 9, groups=1, target="llvm")
    assert scratch_of(code) == 64 * 64 * 4
    assert "llvm.masked" not in code


def innermost_loops(assembly):
    """The code from each label to a jump back to it, with no other label between."""
    return [m[2] for m in re.finditer(r"^(\.?LBB\w+):(.*\n(?:[^.L].*\n)*?\s.*\1)$", assembly, re.M)]


@pytest.mark.parametrize(
    ("cpu", "multiply_add"),
    [
        ("apple-m1", r"fmla(\.4s|\s+v\d+\.4s)"),
        *[("haswell", r"vfmadd\w+\s.*%ymm"), ("skylake-avx512", r"vfmadd\w+\s.*%zmm")] * ON_X86,
    ],
)
def test_a_block_of_the_product_stays_in_registers(cpu, multiply_add, inspect_for):
    inspect_for(cpu)
    a, c = np.zeros((99, 99), np.float16), np.zeros((99, 99), np.float32)
    assembly = wz.kernel(matmul).inspect(a, a, c, 48, 64, 32, groups=(3, 2), target="asm")
    (loop,) = (loop for loop in innermost_loops(assembly) if re.search(multiply_add, loop))
    assert len(re.findall(multiply_add, loop)) == 24
    assert not re.search(r"\bsp\b|%rsp\)", loop)


@pytest.mark.parametrize(("count", "size"), [(16, 16), (32, 16), (32, 64)], ids=str)
def test_loops_for_other_registers_are_right_on_these(count, size, monkeypatch):
    fields = {"registers": count, "register_size": size, "has_fma": count == 32, "converts": ()}
    other = dataclass(frozen=True)(
        types.new_class(f"Cpu{count}x{size}", (Cpu,), None, lambda body: body.update(fields))
    )
    monkeypatch.setattr(specialise, "Cpu", other)
    a, b = whole_numbers(0, (30, 40), np.float16), whole_numbers(1, (170, 40), np.float16).T
    assert_multiplies(wz.kernel(matmul), a, b, np.float32, (13, 83, 19))

    @wz.kernel
    def fold(x, out):
        tile = wz.tile.load(x, (0, 0), (3, 147))
        wz.tile.store(out, (0, 0), wz.cumsum(tile, axis=1) * wz.sum(tile, axis=1, keepdims=True))

    x, out = whole_numbers(2, (3, 147)), np.zeros((3, 147), np.float32)
    fold(x, out, groups=1)
    assert_same(out, x.cumsum(1) * x.sum(1, keepdims=True))
