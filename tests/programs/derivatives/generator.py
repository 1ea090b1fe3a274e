"""Writes seeded random programs that have derivatives and no races.

Each is a function `program(x, y, z, w, total, board, p, n)`. A thread, or a step of a batch, owns
one row of `x`, `y` and `z`; `w` is only read, `total` only added to, and each group has a row of
`board`. All values stay near 1, and a sum `s` keeps every step of a long loop in the result.
"""

import itertools
import random
from dataclasses import dataclass, replace
from typing import NamedTuple

import wootz as wz

ROW = 4
MODES = ("plain", "plain", "vjp", "vjp", "jvp", "grad")
"""A launch with derivatives inside, a kernel's own two, and the gradient of a host function."""

HELPERS = """
def wave(a):
    return a / (a * a * 0.3 + 1)

def bump(a):
    return 1 / (a * a + 1)

def mix(a, b):
    if a < b + 0.013:
        return 0.6 * a + 0.3 * wave(b)
    return 0.8 * wave(a * b)

def push(row, count, value):
    for k in range(count):
        row[k], value = 0.5 * row[k] + 0.4 * wave(value), row[k]
    return value
"""
"""These compile several times as fast as a sine would."""
FORMULAS = (
    "0.9 * wave({})",
    "0.8 * wave({}) * bump({})",
    "0.6 * {} + 0.35 * {} + 0.1",
    "{0} / (1.2 + {1} * {1})",
    "0.7 * wave({0} * {1} * in_pieces({1}) + 0.3)",
    "0.8 * wz.maximum({}, 0.7 * {} + 0.01)",
    "wz.where({0} < 0.013, 0.4 * wz.sqrt(1 + {1} * {1}), -0.7 * {1})",
    "mix({}, {})",
    "Pair({}, {}).blend()",
)


@dataclass
class Pair:
    first: float
    second: float

    def blend(self):
        return (self.first - 0.5 * self.second) / (1.5 + self.first * self.first)


@wz.custom_vjp
def backwards(a):
    """Makes `wz.grad` choose reverse mode."""
    return a


backwards.defvjp(lambda a: (a, None), lambda _, cotangent: (cotangent,))


def in_pieces(a):
    """`in_one_piece`, written so that it is always at a tie or a root of 0."""
    t = a - wz.stop_gradient(a)
    size = 1 + abs(t)
    rising = size if t >= 0 else 2 - size
    return rising + max(t, 0) - abs(t) / 2 + wz.sqrt(2 * t * t) ** 2


def in_one_piece(t):
    """Of the distance from where it is taken."""
    return 1 + 1.5 * t + 2 * t * t


class Program(NamedTuple):
    """Its launch has `groups` of `size` threads, which work together if it `cooperates`."""

    source: str
    mode: str
    groups: int
    size: int
    cooperates: bool


@dataclass(frozen=True)
class Scope:
    """What a statement may use.

    `numbers` and `rows` may be written, `constants` and `tables` only read; `boards` are the
    group's. `steady` integers are the same in all threads, and so is control if it `is_uniform`.
    """

    suffix: str
    numbers: tuple = ()
    constants: tuple = ("p",)
    rows: tuple = ()
    tables: tuple = ("w",)
    boards: tuple = ()
    sums: tuple = ("total",)
    integers: tuple = ("n",)
    steady: tuple = ("n",)
    exits: tuple = ()
    cooperates: bool = False
    is_uniform: bool = False
    may_batch: bool = False
    in_loop: bool = False
    order: int = 0

    def diverged(self):
        return replace(self, is_uniform=False, exits=()) if self.is_uniform else self


def indented(lines):
    return [f"    {line}" for line in lines]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.names = itertools.count(1)
        self.mode = MODES[seed % len(MODES)]
        self.cooperates = self.mode != "grad" and self.chance(0.4)
        self.groups, self.size = (1, 34) if self.cooperates and self.chance(0.1) else (2, 4)
        self.budget = self.random.randint(3, 9)

    def chance(self, probability):
        return self.random.random() < probability

    def index(self, integers, length=ROW):
        if self.chance(0.3):
            return str(self.random.randrange(length))
        return f"({self.pick(integers)} + {self.random.randrange(length)}) % {length}"

    def element(self, scope, rows):
        return f"{self.pick(rows)}[{self.index(scope.integers)}]"

    def place(self, scope):
        if scope.rows and self.chance(0.45):
            return self.element(scope, scope.rows)
        return self.pick(scope.numbers)

    def operand(self, scope):
        if scope.boards and self.chance(0.25):
            return f"{self.pick(scope.boards)}[{self.index(scope.integers, self.size)}]"
        if self.chance(0.25):
            return self.pick([self.element(scope, scope.tables), self.pick(scope.constants)])
        return self.place(scope)

    def value(self, scope):
        return self.pick(FORMULAS).format(self.operand(scope), self.operand(scope))

    def condition(self, scope, *, uniform=False):
        by_count = f"({self.pick(scope.steady if uniform else scope.integers)} + 1) % 4 < 2"
        number = self.pick(["p", f"w[{self.index(scope.steady)}]"])
        return self.pick([by_count, f"{number if uniform else self.operand(scope)} < 0.217"])

    def block(self, scope):
        count = self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(scope)]

    def statement(self, scope):
        self.budget -= 1
        kinds = [self.assign] * 3 + [self.accumulate, self.add_atomically]
        kinds += [self.leave] * 2 * bool(scope.exits)
        kinds += [self.on_rows] * 2 * bool(scope.rows)
        kinds += [self.collective] * 2 * scope.cooperates
        if self.budget > 0:
            kinds += [self.branch, self.branch, self.loop, self.loop, self.loop]
            kinds += [self.function] * (scope.order < 2) * (3 if self.mode == "plain" else 1)
            kinds += [self.phase] * 3 * bool(scope.is_uniform and scope.boards)
            kinds += [self.batch] * 5 * scope.may_batch
        return self.pick(kinds)(scope)

    def assign(self, scope):
        place = self.place(scope)
        if self.chance(0.25):
            return [f"{place} *= bump({self.operand(scope)})"]
        return [f"{place} = {self.value(scope)}"]

    def accumulate(self, scope):
        return [f"s{scope.suffix} += 0.1 * ({self.value(scope)})"]

    def add_atomically(self, scope):
        row = self.pick(scope.sums + tuple(row for row in scope.rows if row[0] == "u"))
        index, amount = self.index(scope.integers), f"0.1 * ({self.value(scope)})"
        if row == "total" and len(amount) % 2:
            return [f"total[{index}] += {amount}"]
        return [f"wz.atomic.add({row}, {index}, {amount})"]

    def leave(self, scope):
        condition = self.condition(scope, uniform=scope.is_uniform)
        return [f"if {condition}:", f"    {self.pick(scope.exits)}"]

    def on_rows(self, scope):
        row, other, number = self.pick(scope.rows), self.pick(scope.rows), self.pick(scope.numbers)
        loaded, u, v = f"wz.load({other}, {ROW})", f"u{scope.suffix}", f"v{scope.suffix}"
        forms = [
            f"{number} = push({row}, {self.pick(['3', 'n % 4'])}, {self.operand(scope)})",
            f"{number} = push({row}[::-1][1:], 2, {self.operand(scope)})",
            f"{number} = wave(0.3 * wz.dot({loaded}, wz.load({row}, {ROW})))",
            f"{row}[:] = wave({loaded} * {self.operand(scope)})",
        ]
        if self.mode == "grad":
            forms += [f"{number} = wave(({row} * {other}).sum() * 0.3)"]
            forms += [f"{row}[:] = wave({other}[::-1] * {self.operand(scope)})"]
        if {u, v} <= {*scope.rows}:
            forms += [f"{u}, {v} = {v}, {u}", f"{u} = {u}[::-1]"]
            forms += [f"{u} = wave({other} * {number})"] * 2 * (self.mode == "grad")
        return [self.pick(forms)]

    def collective(self, scope):
        share, lane = round(1 / self.size, 3), self.index(scope.integers, 2)
        forms = ["simd.sum({0} * {1})", "simd.cumsum({0} * {1})", "simd.max({0} + 0.01 * t)"]
        if scope.is_uniform:
            forms += [form.replace("simd", "group") for form in forms]
            forms += [f"group.broadcast({{0}}, {self.index(scope.steady)})"]
            forms += [f"simd.shuffle({{0}}, {lane})", "simd.shuffle_xor({0}, 1)"]
            forms += ["simd.shuffle_up({0}, 1)"]
        return [f"{self.place(scope)} = wz.{self.pick(forms).format(self.operand(scope), share)}"]

    def phase(self, scope):
        """Between two barriers, the threads write a board that at other times they all read."""
        board = self.pick(scope.boards)
        inner = replace(scope, boards=tuple(b for b in scope.boards if b != board), exits=())
        if self.chance(0.3):
            body = self.add_atomically(replace(inner, sums=(board,), rows=()))
        else:
            inner = replace(inner, numbers=(*scope.numbers, f"{board}[t]"))
            body = [f"{board}[t] = {self.value(inner)}", *self.statement(inner)]
        return ["wz.group.barrier()", *body, "wz.group.barrier()"]

    def branch(self, scope):
        uniform = scope.is_uniform and self.chance(0.6)
        inner = scope if uniform else scope.diverged()
        lines = [f"if {self.condition(scope, uniform=uniform)}:", *indented(self.block(inner))]
        return [*lines, "else:", *indented(self.block(inner))] if self.chance(0.5) else lines

    def loop(self, scope):
        k, uniform = f"k{next(self.names)}", scope.is_uniform and self.chance(0.65)
        inner = scope if uniform else scope.diverged()
        count = self.pick(scope.steady if uniform else scope.integers)
        lengths = ["3", f"{count} % 4", "n", f"{count} % 2 + 2"]
        length = self.pick(lengths if scope.in_loop else [*lengths, "n * 23", "n * 23"])
        returns = tuple(way for way in inner.exits if way.startswith("return"))
        inner = replace(
            inner,
            integers=(*scope.integers, k, k),
            steady=(*scope.steady, k, k) if uniform else scope.steady,
            exits=("break", "continue", *returns),
            in_loop=True,
        )
        body = indented(self.block(inner) + self.accumulate(inner) * self.chance(0.6))
        if self.chance(0.65):
            bounds = self.pick([length, length, f"{length}, 0, -1", f"1, {length} + 2, 2"])
            return [f"for {k} in range({bounds}):", *body]
        also = f" and {self.operand(scope)} < 0.817" * (not uniform and self.chance(0.4))
        return [f"{k} = 0", f"while {k} < {length}{also}:", f"    {k} += 1", *body]

    def opened(self, outer, a, b, **changes):
        """A scope with variables of its own, which start from `a` and `b`; and its first lines."""
        suffix = str(next(self.names))
        constants = (*outer.constants, *(name for name in outer.numbers if "[" not in name))
        numbers = f"a{suffix}", f"b{suffix}"
        scope = replace(
            outer, suffix=suffix, numbers=numbers, constants=constants, exits=(), **changes
        )
        lines = [f"a{suffix}, b{suffix}, s{suffix} = {a}, {b}, 0.0"]
        if self.chance(0.35):
            maker = "zeros" if self.mode == "grad" and self.chance(0.5) else "local_array"
            lines += [f"m{suffix} = wz.{maker}({ROW}, real)"]
            lines += [f"m{suffix}[{self.index(scope.integers)}] = {numbers[0]}"]
            scope = replace(scope, rows=(*scope.rows, f"m{suffix}"))
        if scope.is_uniform and self.chance(0.5):
            lines += [f"g{suffix} = wz.group.array({self.size}, real)", "wz.group.barrier()"]
            lines += [f"g{suffix}[t] = {numbers[1]}", "wz.group.barrier()"]
            scope = replace(scope, boards=(*scope.boards, f"g{suffix}"))
        return scope, lines

    def summary(self, scope):
        a, b = scope.numbers
        return f"wave({a}) * {b} + s{scope.suffix} + 0.3 * {self.operand(scope)}"

    def function(self, scope):
        """A closure, which is then called or differentiated."""
        f, a, b = f"f{next(self.names)}", self.operand(scope), self.operand(scope)
        many = ", ".join(self.operand(scope) for _ in range(6))
        point, first, second = self.pick(
            [
                (a, "{}", "bump({})"),
                (f"({a}, {b})", "{}[0]", "{}[1]"),
                (f"Pair({a}, {b})", "{}.first", "{}.second"),
                *[(f"wz.vec({a}, {b}, {many})", "{}[0]", "wave(0.2 * wz.dot({0}, {0}))")] * 2,
            ]
        )
        together, writes = scope.is_uniform and self.chance(0.7), self.chance(0.5)
        inner, lines = self.opened(
            scope,
            first.format("q"),
            second.format("q"),
            rows=scope.rows if writes else (),
            tables=scope.tables + (() if writes else scope.rows),
            cooperates=together,
            is_uniform=together,
            may_batch=scope.may_batch and writes,
            order=scope.order + 1,
        )
        inner = replace(inner, exits=(f"return {self.summary(inner)}",))
        end = self.pick(["return {}", "return {}", "return backwards({})"])
        lines += [*self.block(inner), *self.statement(inner), end.format(self.summary(inner))]
        d, pull = f"d{inner.suffix}", f"pull{inner.suffix}"
        weight, result = self.operand(scope), self.place(scope)
        use = f"{result} = wave(0.3 * {first.format(d)} + 0.2 * {second.format(d)})"
        ways = [
            [f"{result} = wave({f}({point}))"],
            [f"{d} = {point}", f"{result} = wave(0.3 * wz.jvp({f}, ({d},), ({d},))[1])"],
            [f"{d} = wz.grad({f})({point})", use],
            [f"{self.pick(scope.numbers)}, {d} = wz.value_and_grad({f})({point})", use],
            [
                f"{pull} = wz.vjp({f}, {point})[1]",
                *self.assign(scope) * self.chance(0.3),
                f"{d} = {pull}({weight})[0]",
                use,
            ],
        ]
        return [f"def {f}(q):", *indented(lines), *self.pick(ways)]

    def owner(self, outer, i, **changes):
        """The scope of a thread or a step that has the rows number `i`."""
        scope, lines = self.opened(outer, f"x[{i}, 0]", f"y[{i}, 1]", rows=(), **changes)
        u, v = f"u{scope.suffix}", f"v{scope.suffix}"
        rows = (*scope.rows, u, v, f"z[{i}]")
        return replace(scope, rows=rows), [f"{u}, {v} = x[{i}], y[{i}]", *lines]

    def batch(self, scope):
        i = f"i{next(self.names)}"
        changes = {"integers": (*scope.integers, i), "tables": ("w",), "may_batch": False}
        inner, lines = self.owner(scope, i, **changes)
        s, value = f"s{scope.suffix}", self.summary(inner)
        reductions = [f"{s} += 0.2 * ({value})"] * 3 + [f"{s} = wz.maximum({s}, {value})"]
        lines += [*self.block(inner), self.pick(reductions)]
        return [f"for {i} in wz.batch(len(x), minbatch=1):", *indented(lines)]

    def program(self):
        if self.mode == "grad":
            lines, (scope, body) = [], self.owner(Scope(""), "1", may_batch=True)
        else:
            lines, outer = ["i = wz.index()"], Scope("", integers=("n", "i"))
            if self.cooperates:
                lines += ["t, h = wz.group.thread(), board[wz.group.index()]"]
                outer = replace(outer, boards=("h",), cooperates=True, is_uniform=True)
            scope, body = self.owner(outer, "i")
        result = self.summary(scope)
        if self.mode == "grad":
            end = f"return {result} + (x[0] * y[1]).sum() + (x[2] * z[1]).sum() + total[1]"
            scope = replace(scope, exits=(end,))
        else:
            end = f"u{scope.suffix}[0] += {result}"
            scope = replace(scope, exits=("return",))
        body += self.function(scope) if self.mode == "plain" else self.statement(scope)
        while self.budget > 0:
            body += self.statement(scope)
        lines = ["def program(x, y, z, w, total, board, p, n):", *indented([*lines, *body, end])]
        source = "\n".join([HELPERS, *lines])
        return Program(source, self.mode, self.groups, self.size, self.cooperates)


def program(seed):
    return Writer(seed).program()
