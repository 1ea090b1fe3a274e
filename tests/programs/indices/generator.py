"""Random kernels, and random launches of them, each from a seed.

Threads write only their own elements, so the outcome does not depend on their order. Guards are
often off by one, since that is where a range analysis goes wrong.
"""

import random
from typing import NamedTuple

import numpy as np
from programs.writing import Writer, indented

AXES = ("i", "j", "k")
EDGES = (2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63 - 1)
TYPED = {"p": "int32", "q": "int64", "u": "uint8", "w": "uint32"}
JOINED = {"g": "u", "h": "p"}
"""Variables that hold a Python int on some paths, and on others the type of one of `TYPED`."""
PARAMETERS = "x, y, z, table, rows, cells, narrow, n, m, s, shift"
BAND = 40


class Program(NamedTuple):
    source: str
    rank: int


def program(seed):
    return _Writer(random.Random(seed)).program()


class _Writer(Writer):
    def __init__(self, rng):
        super().__init__(rng)
        self.rank = rng.choice((1, 1, 1, 2, 2, 3))
        self.place = ", ".join(AXES[: self.rank])
        self.recklessness = rng.choice((0.0, 0.05, 0.2, 0.5))
        self.helpers = []
        self.counters = []
        self.arrays = ["x", "y"]
        self.in_helper = False

    def program(self):
        lines = []
        for _ in range(self.pick(0, 0, 1, 2)):
            lines += self.helper()
        self.in_helper, self.arrays = False, ["x", "y", "view", "local"]
        body = [
            f"{self.place} = wz.index({self.rank})",
            f"a, b, c = {AXES[self.rank - 1]}, {self.pick('n', '0', 'i')}, {self.small()}",
            "p, q, u, w = wz.int32(a), wz.int64(m), wz.uint8(a), wz.uint32(a)",
            "f, view, local = wz.float32(0), x, wz.local_array(4, wz.int32)",
            "g = 0",
            f"h = {self.pick('0', '1', 'n')}",
            *self.block(3, self.rng.randint(2, 6)),
            f"rows[{self.place}, 0] += {self.pick('a', 'b', 'c', 'a ^ b ^ c')}",
            f"rows[{self.place}, 1] += {self.pick('p', 'q', 'u', 'w', 'local[1]', 'int(f)')}",
            *(f"rows[{self.place}, {k}] ^= int({name})" for k, name in enumerate(JOINED, 2)),
        ]
        lines += [f"def kernel({PARAMETERS}):", *indented(body)]
        return Program("\n".join(lines) + "\n", self.rank)

    def helper(self):
        self.in_helper, name = True, self.fresh("helper")
        body = ["c = 1", *self.block(2, 2), f"return {self.integer(2)}"]
        self.helpers.append(name)
        return [f"def {name}(x, y, n, m, a, b):", *indented(body)]

    # Expressions

    def small(self):
        return str(self.pick(0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 33, -1, -1, -2, -3))

    def atom(self):
        if self.chance(self.recklessness / 4):
            return str(self.pick(*EDGES) * self.pick(1, 1, -1))
        own = () if self.in_helper else (*AXES[: self.rank], AXES[self.rank - 1], "int(s)")
        length = f"len({self.pick(*self.arrays)})"
        return self.pick(*"abcnm", *own, *own, *self.counters * 3, length, self.small, self.small)

    def affine(self):
        return self.pick(
            self.atom,
            self.atom,
            lambda: f"({self.atom()} {self.pick('+', '-')} {self.pick('1', '1', '2', self.atom)})",
            lambda: f"({self.atom()} * {self.atom()} {self.pick('+', '-')} {self.atom()})",
        )

    def divisor(self):
        if self.chance(self.recklessness):
            return self.affine()
        return self.pick("2", "3", "4", "7", "-2", "-3", lambda: f"({self.atom()} or 5)")

    def integer(self, depth):
        if depth <= 0:
            return self.affine()

        def inner():
            return self.integer(depth - self.pick(1, 1, 2))

        calls = [
            lambda name=name: f"{name}(x, y, n, m, {inner()}, {self.atom()})"
            for name in self.helpers
        ]
        typed = [] if self.in_helper else [lambda: f"int({self.typed(self.pick(*TYPED), 1)})"]
        return self.pick(
            self.affine,
            lambda: f"({inner()} {self.pick(*'++--*&|^')} {inner()})",
            lambda: f"({inner()} {self.pick('//', '%')} {self.divisor()})",
            lambda: f"({inner()} {self.pick('<<', '>>')} {self.pick(1, 2, 5, 31, '(a & 7)')})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"{self.pick('abs', '-', '~')}({inner()})",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"int({self.element(depth - 1)})",
            lambda: f"int({self.element(depth - 1)})",
            lambda: self.hashed(inner()),
            lambda: self.through_floats(inner()),
            *calls,
            *typed,
        )

    def hashed(self, value):
        """It passes 64 bits on the way, and most often only its low bits are kept."""
        spread = f"({value} * {self.pick(6364136223846793005, 2**40 + 1)} + {self.atom()})"
        kept = self.pick(
            "& 0xFFFFFFFF", "& 15", "% 1024", ">> 33 & 255", ">> 60 & 255", "& n", "% 7"
        )
        return f"({spread} {kept})"

    def through_floats(self, value):
        """Float32 would get its last digits wrong."""
        large = f"({value} % 1000 + 99_979_500)"
        return self.pick(
            f"int(math.sqrt({large}))",
            f"math.floor({large} / {self.pick(2, 3, '(len(x) + 1)')})",
            f"round(wz.int32({large}) * 0.7)",
        )

    def typed(self, name, depth):
        """An expression of the same type as the variable `name`, in arithmetic that wraps."""
        cast = f"wz.{TYPED[name]}"
        if depth <= 0:
            return self.pick(
                name,
                lambda: f"{cast}({self.pick(self.affine, *TYPED)})",
                lambda: f"{cast}({self.pick(*EDGES, 250)} - {self.pick(0, 1, 3, 20)})",
            )
        left = self.typed(name, depth - 1)
        weak = self.affine() if self.chance(self.recklessness) else self.pick("1", "2", "100")
        return self.pick(
            lambda: f"({left} {self.pick(*'++--*&|^')} {self.typed(name, depth - 1)})",
            lambda: f"({left} {self.pick(*'+-*')} {weak})",
            lambda: f"({left} {self.pick('//', '%')} {cast}({self.divisor()}))",
            lambda: f"({left} {self.pick('<<', '>>')} {self.pick(1, 3, 31, 40, 70, name)})",
            lambda: f"{self.pick('abs', '-', '~')}({left})",
        )

    def index(self, length, depth):
        raw = self.integer(depth)
        if self.chance(self.recklessness):
            typed = () if self.in_helper else [lambda: self.typed(self.pick(*TYPED), 1)]
            return self.pick(raw, self.affine, f"min({raw}, {length})", *typed)
        return self.pick(
            f"{raw} % {length}",
            f"min(max({raw}, 0), {length} - 1)",
            f"max(min({raw}, {length} - 1), -{length})",
            f"{raw} & 3",
            f"({self.atom()} {self.pick('- 1', '+ 1', f'+ {length} - 2')}) % {length}",
            self.pick("0", "-1", "a" if self.in_helper else AXES[self.rank - 1]),
            self.pick("1", *self.counters * 3),
            self.pick("2", *self.counters, *([] if self.in_helper else AXES[: self.rank]))
            + self.pick(" - 1", " + 1"),
        )

    def element(self, depth):
        if not self.in_helper and self.chance(0.2):
            row, column = (self.index(f"table.shape[{axis}]", depth - 1) for axis in (0, 1))
            return self.pick(f"table[{row}, {column}]", f"table[{row}][{column}]")
        array = self.pick(*self.arrays)
        return f"{array}[{self.index(f'len({array})', depth)}]"

    def condition(self, depth):
        def comparison():
            operator = self.pick("<", "<", "<=", ">", ">=", "==", "!=")
            return f"{self.integer(depth)} {operator} {self.affine()}"

        if depth <= 0:
            return comparison()
        typed = [] if self.in_helper else [lambda: f"{self.typed(self.pick(*TYPED), 1)} < a"]
        return self.pick(
            comparison,
            comparison,
            lambda: f"{self.atom()} % {self.pick(2, 3)} == 0",
            lambda: f"{self.atom()} <= {self.affine()} < {self.affine()}",
            lambda: f"not ({self.condition(depth - 1)})",
            lambda: f"({comparison()} {self.pick('and', 'or')} {self.condition(depth - 1)})",
            *typed,
        )

    # Statements

    def block(self, depth, count=None, *, looping=False):
        count = count or self.pick(1, 1, 2, 3)
        return [line for _ in range(count) for line in self.statement(depth, looping)]

    def nested(self, header, depth, looping):
        return [header, *indented(self.block(depth - 1, looping=looping))]

    def statement(self, depth, looping):
        simple = [self.assignment, self.assignment, self.guarded_access]
        simple += [] if self.in_helper else [self.store, self.store, self.update, self.join]
        if depth <= 0 or self.chance(0.4):
            return self.pick(*simple)
        compound = (self.branch, self.branch, self.leave, self.for_, self.for_, self.while_)
        return self.rng.choice(compound)(depth, looping)

    def assignment(self):
        name = self.pick(*"abc")
        return [
            self.pick(
                lambda: f"{name} = {self.integer(2)}",
                lambda: f"{name} {self.pick('+=', '-=', '^=')} {self.integer(1)}",
                lambda: f"{name} += {self.small()}",
                lambda: f"{name}, c = c, {name}",
            )
        ]

    def guarded_access(self):
        array, index = self.pick(*self.arrays), self.affine()
        low = self.pick("0 <=", "0 <=", "0 <", "-1 <=", f"-len({array}) <=")
        high = self.pick("<", "<", "<", "<=", "!=") + " " + self.pick(*[f"len({array})"] * 3, "n")
        use = f"{self.pick(*'abc')} ^= int({array}[{index}{self.pick('', '', ' - 1', ' + 1')}])"
        return [f"if {low} {index} {high}:", f"    {use}"]

    def store(self):
        return [
            self.pick(
                lambda: f"rows[{self.place}, {self.index('4', 0)}] = {self.integer(2)}",
                lambda: f"cells[{self.place} + shift] {self.pick('=', '^=')} {self.integer(1)}",
                lambda: f"narrow[{self.place}] = {self.integer(1)}",
                lambda: f"local[{self.index('4', 0)}] {self.pick('=', '+=')} {self.typed('p', 0)}",
            )
        ]

    def update(self):
        name = self.pick(*TYPED)
        start, stop = (self.pick("", self.affine, self.small) for _ in range(2))
        step = self.pick("", "", ":2", ":-1", ":-3", lambda: f":({self.atom()} or 1)")
        return [
            self.pick(
                lambda: f"{name} = {self.typed(name, 2)}",
                lambda: f"{name} += {self.pick(1, 1, 100)}",
                lambda: f"f = f % 64 * 2 + z[{self.index('len(z)', 0)}]",
                lambda: f"view = {self.pick('x', 'view')}[{start}:{stop}{step}]",
                lambda: f"view = table[{self.index('len(table)', 0)}]",
            )
        ]

    def join(self):
        name = self.pick(*JOINED)
        typed = self.typed(JOINED[name], 0)
        weak = self.affine() if self.chance(self.recklessness) else self.pick("1", "3", "100")
        other = self.pick(typed, f"({typed} & 7)", f"({typed} & 7)", weak)
        return [
            self.pick(
                f"{name} {self.pick('+=', '+=', '-=', '*=', '^=', '|=')} {other}",
                f"{name} {self.pick('+=', '+=', '-=')} {other}",
                f"{name} = {self.pick('min', 'max')}({self.pick(name, weak)}, {typed})",
                f"{name} = {self.pick('abs', '-', '~')}({name})",
                f"{name} = {name} {self.pick('<< 2', '>> 1', '** 2', '// 3', '% 5')}",
                f"{name} = ({name} * 33 + {other}) & {self.pick(15, 255)}",
                lambda: f"{name} = {weak} if {self.condition(0)} else {typed}",
                lambda: f"{name} = ({weak}, {typed}, {name})[{self.atom()} % 3]",
            )
        ]

    def branch(self, depth, looping):
        lines = self.nested(f"if {self.condition(1)}:", depth, looping)
        if self.chance(0.2):
            lines += self.nested(f"elif {self.condition(1)}:", depth, looping)
        return lines + (self.nested("else:", depth, looping) if self.chance(0.4) else [])

    def leave(self, depth, looping):
        exits = [f"return {self.affine()}" if self.in_helper else "return"]
        exits += ["break", "break", "continue"] * looping
        before = self.block(0, 1) if self.chance(0.3) else []
        return [f"if {self.condition(1)}:", *indented([*before, self.pick(*exits)])]

    def loop(self, header, counter, depth, looping, first=(), last=()):
        self.counters.append(counter)
        body = self.block(depth - 1, looping=not last)
        self.counters.pop()
        otherwise = self.nested("else:", depth, looping) if self.chance(0.15) else []
        return [header, *indented([*first, *body, *last]), *otherwise]

    def for_(self, depth, looping):
        counter, array, edge = self.fresh("t"), self.pick(*self.arrays), self.pick(*EDGES)
        if self.chance(0.1):
            header = f"for {counter}, v{counter} in enumerate({array}):"
            return self.loop(header, counter, depth, looping, [f"c ^= int(v{counter})"])
        step = self.pick("1", "2", "5", "-1", "-2", lambda: f"({self.atom()} or 3)")
        bounds = self.pick(
            self.pick("3", "n", f"len({array})", lambda: f"{self.integer(1)} % 6"),
            self.pick("4", "n", f"len({array})", self.affine),
            lambda: f"{self.affine()}, {self.affine()}",
            lambda: f"{self.affine()}, {self.affine()}, {step}",
            lambda: f"{self.atom()}, len({array}), {step}",
            lambda: f"len({array}) - {self.pick(1, 1, 0)}, -1, -1",
            lambda: f"int({self.element(0)}), int({self.element(0)})",
            lambda: f"{edge} - 9 + {self.atom()} % 4, {edge}, {self.pick(3, 4, 7)}",
            lambda: f"{self.atom()}, {edge}, {edge // 2 + 1}",
        )
        return self.loop(f"for {counter} in range({bounds}):", counter, depth, looping)

    def while_(self, depth, looping):
        counter, array = self.fresh("t"), self.pick(*self.arrays)
        limit = self.pick("n", "6", f"len({array})", self.atom)
        start, test, change = self.pick(
            (self.atom(), f"< {limit}", f"+= {self.pick(1, 2, 'max(m, 1)', 'm', 'a % 3 + 1')}"),
            (limit, self.pick("> 0", ">= 0"), f"-= {self.pick(1, 3)}"),
            (limit, "> 0", self.pick("//= 2", ">>= 1")),
            ("1", f"< {limit}", "*= 2"),
        )
        also = f" and {self.condition(0)}" if self.chance(0.2) else ""
        where = {self.pick("first", "last"): [f"{counter} {change}"]}
        header = f"while {counter} {test}{also}:"
        return [f"{counter} = {start}", *self.loop(header, counter, depth, looping, **where)]


class Launch(NamedTuple):
    """`memory` has the whole of each buffer that an array among `arguments` is a view of."""

    grid: tuple
    arguments: list
    memory: list


def launch(seed, rank, number):
    """The launches of one seed share their layouts, so that most reach the same specialisation."""
    layouts, rng = random.Random(seed), random.Random(f"{seed} {number}")
    numbers, memory = np.random.default_rng([seed, number]), []

    def array(shape, dtype, low=0, high=0):
        """A view amid other elements, which show a stray read or write."""
        steps = [layouts.choice((1, 1, 1, 1, 2, -1, -3)) for _ in shape]
        sizes = [size * abs(step) for size, step in zip(shape, steps, strict=True)]
        memory.append(np.full(np.prod(sizes) + 2 * BAND, 77, dtype))
        view = memory[-1][BAND:-BAND].reshape(sizes)[tuple(slice(None, None, s) for s in steps)]
        view[...] = numbers.integers(low, high + 1, shape)
        return view

    def scalar():
        if rng.random() < 0.12:
            return rng.choice((*EDGES, 2**30 - 2, 2**29, 2**15 + 1)) * rng.choice((1, 1, -1))
        return rng.choice((last, last, last - 1, last + 1, 0, 1, 2, 3, 5, -1, -2))

    def length():
        return rng.choice((last, last, last + 1, last + 2, 2 * last + 4, last - 1, 4, 9))

    last = rng.choice((1, 2, 5, 15, 16, 17, 31, 33, 40, 67) if rank == 1 else (1, 3, 9, 17, 35))
    grid = (*(rng.randint(1, 3) for _ in range(rank - 1)), last)
    shift = rng.choice((0, 0, 0, 1, -1))
    x, y = array([length()], np.int32, -2, 9), array([length()], np.int64, -3, last)
    if len(y) and rng.random() < 0.3:
        y[rng.randrange(len(y))] = rng.choice(EDGES) * rng.choice((1, -1))
    arguments = [
        *(x, y, array([length()], np.float32, -8, 8)),
        array([rng.choice((4, 5, last)), length()], np.int32, -2, 9),
        array([*grid, 4], np.int64),
        array([*grid[:-1], last + rng.choice((0, 1, 1, -(shift >= 0)))], np.int64),
        array(grid, np.int16),
        *(scalar(), scalar(), np.int64(scalar()).astype(layouts.choice(("i4", "i8", "u1"))), shift),
    ]
    return Launch(grid, arguments, memory)
