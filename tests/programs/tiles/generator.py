"""Writes random kernels of tiles.

Every value is a whole number within a known bound, and is wrapped before its type could round it.
So the answer is exact, whatever the order of sums, and NumPy can find it in float64.
"""

import math
import random
from typing import NamedTuple

GROUPS = 2
SMALL = 4
"""The bound of arrays and variables."""
EXACT = {"int8": 127, "bfloat16": 256, "float16": 2048, "float32": 2**24, "int32": 2**24}
INPUTS = {"a": "float16", "b": "bfloat16", "c": "float32", "d": "int8"}
"""Each has three axes. `numbers` has 8 from 0 to 4; `scratch[g]` and `shared` are a group's own."""

_LENGTHS = (1, 2, 3, 5, 7, 8, 12, 16, 16, 17, 24, 32, 32, 33, 40, 64, 64, 72, 100, 128, 128, 256)
_SHARED = (12, 20)


class Program(NamedTuple):
    source: str
    outputs: list[tuple[int, ...]]
    group_size: int | None
    longest: int


class Term(NamedTuple):
    text: str
    dtype: str
    bound: int

    def within(self, most):
        if self.bound <= most:
            return self
        wrapped = f"(({self.text}.astype(wz.int32) & 7) - {SMALL}).astype(wz.{self.dtype})"
        return Term(wrapped, self.dtype, SMALL)

    def cast(self, dtype, most=math.inf):
        text, own, bound = self.within(min(most, EXACT[dtype]))
        return Term(text if own == dtype else f"{text}.astype(wz.{dtype})", dtype, bound)


def program(seed, longest=33, statements=5):
    """No axis of a tile that is written down is longer than `longest`."""
    return _Writer(random.Random(seed), longest).program(statements)


class _Writer:
    def __init__(self, rng, longest):
        self.rng, self.longest = rng, longest
        lengths = [n for n in _LENGTHS if n <= longest]
        self.lengths = [rng.choice(lengths[len(lengths) // 2 :]), *rng.choices(lengths, k=2)]
        self.has_threads = rng.random() < 0.3
        self.lines, self.outputs, self.variables, self.counters = [], [], {}, []
        self.names = (f"v{k}" for k in range(1000))

    def program(self, statements):
        self.line("g = wz.group.index()")
        self.line(f"shared = wz.group.array({_SHARED}, wz.float16)")
        self.line(f"wz.tile.store(shared, (0, 0), wz.tile.ones({_SHARED}))")
        for _ in range(statements):
            self.statement()
        for name, (shape, _) in self.variables.items():
            self.output(name, shape)
        self.output(f"wz.tile.load(shared, (0, 0), {_SHARED})", _SHARED)
        head = f"def kernel({', '.join(INPUTS)}, numbers, n, scratch, outputs):"
        sizes = [None] * 6 * (not self.has_threads) + [8, 32, 48, 64, 96, 100, 128, 256]
        size = self.rng.choice([s for s in sizes if not s or s >= self.longest])
        return Program("\n".join([head, *self.lines, ""]), self.outputs, size, self.longest)

    def line(self, text):
        self.lines.append("    " * (1 + len(self.counters)) + text)

    def pick(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def dtype(self):
        return self.pick(float32=4, float16=3, bfloat16=1, int32=1, int8=1)

    def shape(self):
        while True:
            rank = self.rng.choice([1, 2, 2, 2, 2, 2, 3, 4])
            shape = tuple(self.rng.choice(self.lengths + [2, 3] * (rank > 2)) for _ in range(rank))
            if self.fits(shape):
                return shape

    def fits(self, shape):
        return 1 <= len(shape) <= 4 and math.prod(shape) <= self.longest**2

    # Numbers, which are the same in every thread

    def number(self):
        """From 0 to 4."""
        counters = [name for name in self.counters if name] * 3
        return self.rng.choice(["g", "n", f"numbers[{self.rng.randrange(8)}]", "0", "1", *counters])

    def offset(self, rank):
        def one():
            step, shift = self.rng.choice([1, 3, 8, 16]), self.rng.choice([0, 0, 0, -1, -8, 2])
            return self.rng.choice(["0", f"{self.number()} * {step} + {shift}"])

        return f"({', '.join(one() for _ in range(rank))},)"

    def scalar(self, depth):
        shape = self.shape()
        text = self.tile(shape, depth - 1).cast("float32", 100).text
        position = ", ".join(f"({self.number()} - 1) % {size}" for size in shape)
        found = self.rng.choice([f"wz.sum({text})", f"wz.max({text})", f"{text}[{position}]"])
        return f"(int({found}) % 5)"

    def condition(self):
        return f"{self.number() if self.rng.random() < 0.7 else self.scalar(1)} % 2 == 0"

    # Tiles

    def tile(self, shape, depth):
        known = [name for name, (own, _) in self.variables.items() if own == shape]
        if known and self.rng.random() < (0.25 if depth > 0 else 0.7):
            name = self.rng.choice(known)
            return Term(name, self.variables[name][1], SMALL)
        while True:
            kind = self.pick(load=6, counted=1, filled=0.3)
            if depth > 0:
                moves = {"transposed": 3, "reshaped": 1, "sliced": 1.5, "indexed": 0.7, "joined": 1}
                folds = {"reduced": 3, "scanned": 1, "product": 5}
                moves |= {"reordered": 0.7, "padded": 0.7, "unpacked": 1.5}
                kind = self.pick(**moves, **folds, combined=5, chosen=1, gathered=1, load=1)
            if term := getattr(self, kind)(shape, depth - 1):
                return term

    def load(self, shape, depth):
        arrays = [(name, dtype, 3) for name, dtype in INPUTS.items()]
        views = [f"[{self.number()} % 2]", "[1].T", "[0, 1:, ::2]"]
        arrays += [(name + self.rng.choice(views), dtype, 2) for name, dtype in INPUTS.items()]
        arrays += [("shared", "float16", 2), ("scratch[g]", "float32", 2)]
        array, dtype, rank = self.rng.choice(arrays)
        if len(shape) > rank:
            return None
        offset = self.offset(2) if rank == 2 else f"({self.number()} % 2, *{self.offset(2)})"
        text = f"wz.tile.load({array}, {offset}, {shape}, fill={self.rng.choice([0, 0, 3])})"
        return Term(text, dtype, 2**16 if array == "scratch[g]" else SMALL)

    def counted(self, shape, depth):
        return Term(f"wz.tile.arange({math.prod(shape)}).reshape({shape})", "int32", 2**16)

    def filled(self, shape, depth):
        dtype = self.dtype()
        return Term(f"wz.tile.full({shape}, {self.number()}, wz.{dtype})", dtype, SMALL)

    def broadcastable(self, shape):
        kept = shape[self.rng.randrange(len(shape)) :] if self.rng.random() < 0.3 else shape
        return tuple(size if self.rng.random() < 0.7 else 1 for size in kept)

    def operands(self, shape, depth):
        """Two tiles of one type, whose product that type holds."""
        left = self.tile(shape, depth)
        dtype = left.dtype if self.rng.random() < 0.7 else self.dtype()
        pair = left, self.tile(self.broadcastable(shape), depth - self.rng.randrange(2))
        most = math.isqrt(EXACT[dtype])
        return [term.cast(dtype, most) for term in self.rng.sample(pair, 2)]

    def combined(self, shape, depth):
        x, y = self.operands(shape, depth)
        form = self.rng.choice(["({} + {})", "({} - {})", "({} * {})", "wz.maximum({}, {})"])
        bound = x.bound * y.bound if "*" in form else x.bound + y.bound
        return Term(form.format(x.text, y.text), x.dtype, bound)

    def chosen(self, shape, depth):
        x, y = self.operands(shape, depth)
        test = self.tile(self.broadcastable(shape), 0).within(SMALL).text
        return Term(f"wz.where({test} > 0, {x.text}, {y.text})", x.dtype, max(x.bound, y.bound))

    def moved(self, source, depth, form):
        if not self.fits(source):
            return None
        term = self.tile(source, depth)
        return term._replace(text=form.format(term.text))

    def transposed(self, shape, depth):
        order = self.rng.sample(range(len(shape)), len(shape)) if len(shape) != 2 else [1, 0]
        source = tuple(shape[order.index(axis)] for axis in range(len(shape)))
        return self.moved(source, depth, f"{{}}.transpose({tuple(order)})")

    def reshaped(self, shape, depth):
        count = math.prod(shape)
        first = self.rng.choice([k for k in range(1, count + 1) if count % k == 0])
        source = self.rng.choice([(count,), shape[::-1], (first, count // first)])
        return self.moved(source, depth, f"{{}}.reshape({shape})")

    def sliced(self, shape, depth):
        source, keys = [], []
        for size in shape:
            start, step = self.rng.choice(
                [(0, 1), (0, 1), (1, 1), (8, 1), (0, 2), (0, -1), (2, -1)]
            )
            source.append(start + size * abs(step))
            keys.append(f"{start}::{step}" if step > 0 else f"{-1 - start}::-1")
        return self.moved(tuple(source), depth, f"{{}}[{', '.join(keys)}]")

    def reordered(self, shape, depth):
        axis = self.rng.randrange(len(shape))
        form = self.rng.choice(
            [f"wz.sort({{}}, {axis})", f"wz.roll({{}}, {self.number()}, {axis})"]
        )
        return self.moved(shape, depth, form)

    def padded(self, shape, depth):
        source = tuple(self.rng.choice([size, self.rng.randint(1, size)]) for size in shape)
        before = [self.rng.randint(0, size - own) for size, own in zip(shape, source, strict=True)]
        widths = [(k, n - own - k) for k, n, own in zip(before, shape, source, strict=True)]
        mode = self.rng.choice(["constant", "edge", "wrap", "reflect", "symmetric", "maximum"])
        return self.moved(source, depth, f"wz.pad({{}}, {widths}, {mode!r})")

    def with_axis(self, shape):
        axis, size = self.rng.randint(0, len(shape)), self.rng.choice(self.lengths)
        return (*shape[:axis], size, *shape[axis:]), axis

    def indexed(self, shape, depth):
        source, axis = self.with_axis(shape)
        position = f"{self.number()} % {source[axis]} - 1"
        return self.moved(source, depth, f"{{}}[{':, ' * axis}{position}]")

    def joined(self, shape, depth):
        axis = self.rng.randrange(len(shape))
        if shape[axis] == 1:
            return None
        cut, dtype = (
            self.rng.choice([shape[axis] // 2, self.rng.randrange(1, shape[axis])]),
            self.dtype(),
        )
        x, y = (
            self.tile((*shape[:axis], size, *shape[axis + 1 :]), depth).cast(dtype)
            for size in (cut, shape[axis] - cut)
        )
        return Term(f"wz.concat([{x.text}, {y.text}], axis={axis})", dtype, max(x.bound, y.bound))

    def unpacked(self, shape, depth):
        """Several numbers from each that is loaded, as quantised weights are made."""
        axis, count = self.rng.randrange(len(shape)), self.rng.choice([2, 2, 4, 8])
        source = (*shape[:axis], shape[axis] // count, *shape[axis + 1 :])
        if shape[axis] % count or not (packed := self.load(source, depth)):
            return None
        text = packed.cast("int32", SMALL).text
        if len(shape) < 4 and self.rng.random() < 0.5:
            shifts = f"wz.tile.arange({count})[:{', None' * (len(shape) - axis - 1)}]"
            text = f"({text}[{':, ' * (axis + 1)}None] >> {shifts}).reshape({shape})"
        else:
            text = f"(lambda t: wz.concat([t >> k for k in range({count})], axis={axis}))({text})"
        return Term(text, "int32", SMALL)

    def summable(self, shape, depth, count):
        term = self.tile(shape, depth)
        dtype = term.dtype if SMALL * count <= EXACT[term.dtype] else "float32"
        return term.cast(dtype, EXACT[dtype] // count)

    def reduced(self, shape, depth):
        keeps = 1 in shape
        source, axis = self.with_axis(shape)
        if keeps:
            axis = shape.index(1)
            source = (*shape[:axis], self.rng.choice(self.lengths), *shape[axis + 1 :])
        if not self.fits(source):
            return None
        text, dtype, bound = self.summable(source, depth, source[axis])
        name = self.pick(sum=3, max=2, min=1, argmax=1)
        text = f"wz.{name}({text}, axis={axis}, keepdims={keeps}).astype(wz.{dtype})"
        return Term(
            text, dtype, max(bound, 1) * source[axis] if name in ("sum", "argmax") else bound
        )

    def scanned(self, shape, depth):
        axis = self.rng.randrange(len(shape))
        text, dtype, bound = self.summable(shape, depth, shape[axis])
        return Term(
            f"wz.cumsum({text}, axis={axis}).astype(wz.{dtype})", dtype, bound * shape[axis]
        )

    def product(self, shape, depth):
        if len(shape) < 2 or math.prod(shape[:-2]) > 3:
            return None
        inner, dtype = self.rng.choice(self.lengths), self.dtype()
        shapes = (*shape[:-1], inner), (inner, shape[-1])
        if not all(map(self.fits, shapes)):
            return None
        x, y = (self.tile(own, depth).cast(dtype, 100) for own in shapes)
        wide = "int32" if "int" in dtype else "float32"
        return Term(f"({x.text} @ {y.text})", wide, x.bound * y.bound * inner)

    def gathered(self, shape, depth):
        shapes = self.rng.sample([shape, self.broadcastable(shape)], 2)
        # The oracle's int8 inputs are floats, and so are their products.
        i, j = (
            f"{self.tile(own, depth).cast('int32', 30).text}.astype(wz.int32)" for own in shapes
        )
        array, dtype = self.rng.choice([("shared", "float16"), ("c[g]", "float32")])
        return Term(f"wz.tile.gather({array}, ({i} + 3, {j} + 3), fill=2)", dtype, SMALL)

    # Statements

    def statement(self):
        nests = len(self.counters) < 2
        getattr(
            self,
            self.pick(
                define=3,
                assign=4 * bool(self.variables),
                show=2,
                store=2,
                scatter=0.5,
                by_element=1.5,
                accumulate=1.5 * nests,
                branch=1.5 * nests,
                loop=2 * nests,
            ),
        )()

    def block(self, counter=None, last=None):
        outer = dict(self.variables)
        self.counters.append(counter)
        for _ in range(self.rng.randint(1, 2)):
            self.statement()
        if last:
            self.line(last())
        self.counters.pop()
        self.variables = outer

    def define(self):
        name, shape = next(self.names), self.shape()
        term = self.tile(shape, 2).within(SMALL)
        self.line(f"{name} = {term.text}")
        self.variables[name] = shape, term.dtype

    def assign(self):
        name, (shape, dtype) = self.rng.choice(list(self.variables.items()))
        term = self.tile(shape, 2).cast("float32", 2**20)
        total = Term(f"({name}.astype(wz.float32) + {term.text})", "float32", term.bound + SMALL)
        self.line(f"{name} = {self.rng.choice([term, total]).cast(dtype, SMALL).text}")

    def output(self, text, shape):
        self.line(f"wz.tile.store(outputs[{len(self.outputs)}][g], {(0,) * len(shape)}, {text})")
        self.outputs.append(shape)

    def show(self):
        shape = self.shape()
        self.output(self.tile(shape, 3).text, shape)

    def store(self):
        text = self.tile(self.shape()[-2:], 2).within(SMALL).text
        verb, array = self.rng.choice(
            [("store", "shared"), ("store", "scratch[g]"), ("atomic_add", "scratch[g]")]
        )
        self.line(f"wz.tile.{verb}({array}, {self.offset(2)}, {text})")

    def scatter(self):
        rows, columns = self.rng.choices(self.lengths, k=2)
        text = self.tile(self.broadcastable((rows, columns)), 1).within(SMALL).text
        indices = f"9 - wz.tile.arange({rows})[:, None], 2 * wz.tile.arange({columns}) - n"
        self.line(
            f"wz.tile.scatter({self.rng.choice(['shared', 'scratch[g]'])}, ({indices}), {text})"
        )

    def by_element(self):
        """A thread always has the same elements, so that threads need no barrier of their own."""
        if not self.has_threads:
            array = self.rng.choice(["shared[{}, {}]", "scratch[g, {}, {}]"])
            target, source = (array.format(self.number(), self.number()) for _ in range(2))
            self.line(f"{target} = (int({source}) + {self.scalar(1)}) % 5")
            return
        rows, columns = _SHARED
        self.line(f"step = {self.scalar(1)}")
        self.line(f"for i in range(wz.group.thread(), {rows * columns}, wz.group.size()):")
        element = f"shared[i // {columns}, i % {columns}]"
        self.line(f"    {element} = (int({element}) + i + step) % 5")

    def accumulate(self):
        """The loop that GPUs turn into a pipeline, with other statements in it now and then."""
        name, k, (m, n, depth) = (
            next(self.names),
            next(self.names),
            self.rng.choices(self.lengths, k=3),
        )
        array, form = self.pick(a=4, b=2, c=1), self.pick(matrix=4, row=1, column=1)
        m, n = 1 if form == "row" else m, 1 if form == "column" else n
        shape = (m, n) if form == "matrix" else (m * n,)

        def factor(rows, columns, row, column):
            view = f"{array}[{self.rng.choice(['0', 'g'])}]"
            if self.rng.random() < 0.15:
                return self.tile((rows, columns), 1).cast(INPUTS[array], SMALL).text
            if self.rng.random() < 0.4:
                return f"wz.tile.load({view}, ({column}, {row}), ({columns}, {rows})).T"
            return f"wz.tile.load({view}, ({row}, {column}), ({rows}, {columns}))"

        def step():
            corner, along = self.rng.choice(["0", "g * 8", "-8", "n"]), f"{k} * {depth}"
            left, right = factor(m, depth, corner, along), factor(depth, n, along, corner)
            if form != "matrix":
                left, right = (f"{left}[0]", right) if form == "row" else (left, f"{right}[:, 0]")
            return f"{name} += {left} @ {right}"

        # NumPy's `+=` would change any other variable that holds the same array.
        self.line(f"{name} = {self.tile(shape, 0).within(SMALL).text}.astype(wz.float32)")
        self.line(f"for {k} in range({self.number()}):")
        if self.rng.random() < 0.3:
            self.block(k, step)
        else:
            self.line(f"    {step()}")
        self.output(name, shape)
        self.line(f"{name} = {Term(name, 'float32', 2**20).within(SMALL).text}")
        self.variables[name] = shape, "float32"

    def branch(self):
        self.line(f"if {self.condition()}:")
        self.block()
        if self.rng.random() < 0.5:
            self.line("else:")
            self.block()

    def loop(self):
        counter = next(self.names)
        self.line(f"for {counter} in range({self.number()}):")
        leaves = self.rng.random() < 0.3
        self.block(counter, leaves and (lambda: f"if {self.condition()}: break"))
