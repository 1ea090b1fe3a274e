"""Random kernels over every element type, whose threads may cooperate.

They have no faults and no races, and their sums are of whole numbers, so no order changes them.
"""

import math
import random
from typing import NamedTuple

import ml_dtypes
import numpy as np
from programs.expressions import COMPLEX, FLOATS, INTEGERS, Expressions, bits
from programs.writing import indented

_GROUP_SIZES = (32, 64, 64, 96, 128, 8, 20, 33, 70, (4, 8), (8, 8), (3, 20), (2, 3, 16))
_GROUP_BYTES = 24 * 1024


class Program(NamedTuple):
    """`source` defines `thread(i, *arguments)`. Without a `group_size` each thread is alone."""

    source: str
    types: tuple
    total: str
    group_size: tuple | None


class _Place(NamedTuple):
    """What may stand at a point: `is_uniform` if all of the group's threads reach it together."""

    is_uniform: bool
    exits: tuple


def program(seed, *, long_atomics):
    """Without `long_atomics`, none is on a 64-bit integer."""
    rng = random.Random(seed)
    present = ["bool", *INTEGERS, *FLOATS * 2, *COMPLEX]
    numbers = [type for type in present if type in INTEGERS + FLOATS]
    types = dict.fromkeys([rng.choice(numbers), *rng.sample(present, rng.randint(1, 3))])
    return _Writer(rng, tuple(types), long_atomics).program()


class _Writer(Expressions):
    def __init__(self, rng, types, long_atomics):
        super().__init__(rng, types)
        self.style = self.pick("alone", "lanes", "group")
        self.shape = tuple(np.atleast_1d(self.pick(*_GROUP_SIZES)).tolist())
        self.size = math.prod(self.shape)
        wide = ("int64", "uint64") * long_atomics
        self.total = self.pick("int32", "uint32", "float32", *wide, "float64")
        logic = ("and_", "or_", "xor") * (self.total in INTEGERS)
        self.atomic = self.pick("add", "add", "sub", "min", "max", *logic)
        self.has_tally = self.style == "group" and self.chance(0.3)
        self.room = _GROUP_BYTES

    def program(self):
        body = [f"a_{t}, b_{t} = x_{t}[i], x_{t}[order[i]]" for t in self.types]
        body += [
            f"u, local = n, wz.local_array(5, wz.{self.local_type})",
            f"v = wz.load(x_{self.vector_type}[i:], {self.lanes})",
        ]
        if self.style != "alone":
            body.append(f"t, group = i % {self.size}, i // {self.size}")
        if self.style == "group":
            body[-1] = f"t, group = {self.flat('thread', 'size')}, {self.flat('index', 'count')}"
            body.append("u = n + group")
        if self.has_tally:
            body += [f"tally = wz.group.array(8, wz.{self.total})", "if t < 8:", "    tally[t] = 5"]
            body.append("wz.group.barrier()")
        if self.chance(0.3):
            body += self.helper()
        exits = () if self.style == "group" else ("return",)
        body += self.block(3, _Place(self.style == "group", exits), self.rng.randint(2, 5))
        if self.has_tally:
            body += ["wz.group.barrier()", "seen[i] = tally[t % 8]"]
        body += [f"y_{t}[i, 0], y_{t}[i, 1] = a_{t}, b_{t}" for t in self.types]
        body.append(f"y_{self.vector_type}[i, 4 : {4 + self.lanes}] = v")
        arrays = ", ".join(f"x_{t}, y_{t}" for t in self.types)
        lines = [f"def thread(i, {arrays}, order, totals, seen, n):", *indented(body), ""]
        group_size = None if self.style == "alone" else self.shape
        return Program("\n".join(lines), self.types, self.total, group_size)

    def flat(self, position, extent):
        """A position on the group's axes as one number."""
        rank = len(self.shape)
        if rank == 1:
            return f"wz.group.{position}()"
        text = f"wz.group.{position}({rank})[0]"
        for axis in range(1, rank):
            text = f"({text}) * wz.group.{extent}({rank})[{axis}]"
            text += f" + wz.group.{position}({rank})[{axis}]"
        return text

    def helper(self):
        name, type = self.fresh("helper"), self.pick(*self.types)
        body = [
            f"for _ in range({self.index(3)}):",
            f"    if {self.truth(0)} and p != {self.leaf(type)}:",
            f"        return {self.value(type, 1)}",
            f"    p = {self.value(type, 1)}",
            "return p",
        ]
        self.helpers.append((name, type))
        return [f"def {name}(p):", *indented(body)]

    def block(self, depth, place, count=None):
        count = count or self.pick(1, 2, 2, 3)
        return [line for _ in range(count) for line in self.statement(depth, place)]

    def statement(self, depth, place):
        if depth > 0 and self.chance(0.4):
            return self.rng.choice((self.branch, self.loop, self.loop))(depth - 1, place)
        choices = [self.assignment] * 3 + [self.store, self.atomic_update]
        choices += [lambda: self.leave(place)] * bool(place.exits)
        choices += [self.across_lanes] * {"alone": 0, "lanes": 4, "group": 1}[self.style]
        choices += [self.across_group, self.exchange] * 3 * place.is_uniform
        return self.pick(*choices)

    # Control

    def uniform_truth(self):
        return self.pick("u % 3", "u & 1", "u < n", "group", "order[group] & 1")

    def branch(self, depth, place):
        stays = place.is_uniform and self.chance(0.5)
        # A barrier may follow, so the threads of a group must not part for good.
        inner = place if stays or not place.is_uniform else _Place(False, ())
        lines = [f"if {self.uniform_truth() if stays else self.truth(1)}:"]
        lines += indented(self.block(depth, inner))
        return lines + (["else:", *indented(self.block(depth, inner))] if self.chance(0.4) else [])

    def leave(self, place):
        condition = self.uniform_truth() if place.is_uniform else self.truth(1)
        before = self.block(0, place._replace(exits=()), 1) if self.chance(0.3) else []
        return [f"if {condition}:", *indented([*before, self.pick(*place.exits)])]

    def loop(self, depth, place):
        stays, counter = place.is_uniform and self.chance(0.6), self.fresh("k")
        bound = self.pick("3", "u % 4", "n % 3 + 1", *[lambda: self.index(4)] * 4 * (not stays))
        returns = ("return",) * (stays or ("return" in place.exits and not place.is_uniform))
        lines, first = [f"for {counter} in range({bound}):"], []
        if self.chance(0.3):
            also = "" if stays else self.pick("", lambda: f" and {self.truth(0)}")
            lines = [f"{counter} = 0", f"while {counter} < {bound}{also}:"]
            first = [f"{counter} += 1"]
        self.counters.append(counter)
        body = self.block(depth, _Place(stays, ("break", "break", "continue", *returns)))
        self.counters.pop()
        otherwise = ["else:", *indented(self.assignment())] if self.chance(0.15) else []
        return [*lines, *indented(first + body), *otherwise]

    # One thread's work

    def assignment(self):
        type = self.pick(*self.types)
        target = self.variable(type)
        return [
            self.pick(
                *[lambda: f"{target} = {self.value(type, 2)}"] * 4,
                lambda: f"a_{type}, b_{type} = b_{type}, {self.value(type, 1)}",
                lambda: f"v = {self.vector(self.pick(1, 1, 2))}",
            )
        ]

    def store(self):
        type = self.pick(*self.types)
        return [
            self.pick(
                lambda: f"y_{type}[i, 2 + {self.index(2)} % 2] = {self.value(type, 2)}",
                lambda: f"local[{self.index(5)}] = {self.value(self.local_type, 1)}",
            )
        ]

    def whole(self, type, limit):
        """A value that can be added in any order. For floats, that is a small whole number."""
        value = self.value(self.pick(*self.reals), 1)
        return f"wz.{type}({value if type in INTEGERS else f'wz.uint8({value}) % {limit}'})"

    def atomic_update(self):
        array = self.pick("totals", *["tally"] * 2 * self.has_tally)
        index = self.pick("0", "u % 8", lambda: self.index(8))
        return [f"wz.atomic.{self.atomic}({array}, {index}, {self.whole(self.total, 9)})"]

    # Cooperation

    def collective(self, scope):
        type = self.pick(*self.numbers)
        names = ("sum", "cumsum", *["prod"] * (scope == "simd" and type in INTEGERS))
        call = self.pick(
            lambda: f"wz.{scope}.{self.pick(*names)}({self.whole(type, 2)})",
            lambda: self.plain(
                type, f"wz.{scope}.{self.pick('min', 'max')}({self.value(type, 1)})"
            ),
            lambda: f"wz.{type}(wz.{scope}.{self.pick('any', 'all')}({self.truth(0)}))",
        )
        return f"{self.variable(type)} = {call}"

    def across_lanes(self):
        type, number = self.pick(*self.types), self.pick(*self.numbers)
        target, active = self.pick((self.variable(type), self.value(type, 1)), ("v", "v"))
        lane, mask = self.fresh("lane"), self.fresh("mask")
        shuffle, source = self.pick(
            ("shuffle", f"{lane}"),
            ("shuffle_xor", f"{lane} ^ wz.simd.lane()"),
        )
        wanted = self.pick("t + 1", "t - 3", "t ^ 1", "n", "order[i]")
        # A shuffle from a lane that is not active gives no particular value.
        shuffling = [
            f"{mask}, {lane} = wz.simd.ballot(True), int({wanted}) % 32",
            f"{lane} = {lane} if {mask} >> {lane} & 1 else wz.simd.lane()",
            f"{target} = wz.simd.{shuffle}({active}, {source})",
        ]
        ballot = f"{self.variable(number)} = wz.{number}(wz.simd.ballot({self.truth(0)}) >> 16)"
        return self.pick([self.collective("simd")], [self.collective("simd")], shuffling, [ballot])

    def across_group(self):
        type, source = self.pick(*self.types), self.pick("0", "u", "n + 40")
        broadcast = f"wz.group.broadcast({self.value(type, 1)}, ({source}) % {self.size})"
        shift = f"wz.simd.shuffle_{self.pick('up', 'down')}({self.value(type, 1)}, u % 19)"
        choices = [
            *[lambda: self.collective("group")] * 3,
            f"{self.variable(type)} = {broadcast}",
            lambda: f"u = int(wz.group.sum(wz.int32({self.truth(0)})))",
            *[f"{self.variable(type)} = {shift}"] * (self.size % 32 == 0),
        ]
        return [self.pick(*choices)]

    def exchange(self):
        """Each thread writes one element of group or device memory, and reads another's."""
        type, size, shared = self.pick(*self.types), self.size, self.fresh("shared")
        length = size + self.pick(0, 0, 3, 9000 * 8 // bits(type))
        if self.chance(0.2) or length * bits(type) // 8 > self.room:
            array = f"y_{type}[group * {size} : (group + 1) * {size}, 9]"
        else:
            array = f"wz.group.array({length}, wz.{type})"
            self.room -= length * bits(type) // 8 + 16
        own = self.pick("t", f"{size - 1} - t", f"(t + u) % {size}")
        other = self.pick(f"(t + 1) % {size}", f"u % {size}", f"order[i] % {size}", "t // 2")
        return [
            f"{shared} = {array}",
            f"{shared}[{own}] = {self.value(type, 1)}",
            "wz.group.barrier()",
            f"{self.variable(type)} = {shared}[{other}]",
            "wz.group.barrier()",
        ]


def numpy_type(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def arguments(program, seed, threads):
    """What follows `i` in a call of `thread`."""
    rng, arrays = np.random.default_rng([seed, threads]), []
    for type in program.types:
        step = random.Random(f"{seed} {type}").choice((1, 1, 1, 2, -1))
        arrays.append(_numbers(rng, numpy_type(type), (threads + 8) * abs(step))[::step])
        arrays.append(np.zeros((threads, 10), numpy_type(type)))
    order = rng.permutation(threads).astype(np.int32)
    totals, seen = np.full(8, 6, program.total), np.zeros(threads, program.total)
    return [*arrays, order, totals, seen, int(rng.integers(2, 60))]


def _numbers(rng, dtype, count):
    """Small numbers, which often tie, among large ones and those at the type's edges."""
    if dtype.kind == "c":
        return _numbers(rng, np.dtype(f"f{dtype.itemsize // 2}"), 2 * count).view(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        edges = np.array([info.min, info.min + 1, info.max, info.max // 2 + 1], dtype)
        large = rng.integers(info.min, info.max, count, dtype, endpoint=True)
    else:
        edges = np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 2.5, 2.0**31, 2.0**63, 65504])
        large = rng.normal(size=count) * 10 ** rng.uniform(-2, 5, count)
    with np.errstate(all="ignore"):
        kinds = [
            x.astype(dtype) for x in (rng.integers(-4, 9, count), large, rng.choice(edges, count))
        ]
    return np.stack(kinds)[rng.choice(3, count, p=(0.45, 0.45, 0.1)), np.arange(count)]
