"""Functions, objects, containers and iterators do what they do in CPython."""

import dataclasses
import enum
import functools
import itertools
import math
import operator
import typing
from dataclasses import InitVar, dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from harness import assert_like_cpython

import wootz as wz

NUMBERS = np.arange(-5, 32, dtype=np.int64)


def weigh(a, /, b=2, *rest, scale=1, **extra):
    return (a + 10 * b + 100 * sum(rest) + 1000 * len(extra) + extra.get("bias", 0)) * scale


def parameters_of_every_kind(n):
    options = {"scale": 2, **dict(bias=n)}  # noqa: C408
    return weigh(n) + weigh(n, b=n) + weigh(1, *(n, 3), 4, **options) + weigh(n, a=1)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper


@doubled
@doubled
def successor(n):
    return n + 1


@functools.cache
def remembered(n):
    return n * n


HALVED = functools.partial(weigh, b=0, scale=3)


def higher_order_functions(n):
    def twice(f):
        return lambda v: f(f(v))

    @doubled
    def local(v):
        return v - n

    late = [lambda: k for k in range(3)]  # noqa: B023
    early = [lambda k=k: k for k in range(3)]
    total = twice(twice(successor))(n) + late[0]() + early[1]() + remembered(n) + HALVED(n)
    return total + local(3) + functools.partial(operator.sub, n)(4)


@dataclass
class Vector:
    x: int
    y: int = 0

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __iter__(self):
        yield self.x
        yield self.y

    @property
    def norm(self):
        return abs(self.x) + abs(self.y)

    @norm.setter
    def norm(self, value):
        self.x, self.y = value, 0

    @classmethod
    def diagonal(cls, value):
        return cls(value, value)

    @staticmethod
    def dimensions():
        return 2


@dataclass(frozen=True)
class Offset:
    amount: int

    def __radd__(self, other):
        return Vector(other.x + self.amount, other.y)


def operators_and_properties(n):
    v = Vector(n) + -(2 * Vector.diagonal(n % 4)) + Offset(3)
    if v == Vector(3, 0) or v != v:
        v.norm = 77
    x, y = v
    return v.norm * v.dimensions() + x * y


@dataclass
class Body:
    position: Vector
    velocity: Vector = field(default_factory=lambda: Vector(1, 1))
    boost: InitVar[int] = 2

    def __post_init__(self, boost):
        self.energy = boost * self.velocity.norm

    def step(self):
        self.position += self.velocity
        self.position.y %= 5


@dataclass
class Rocket(Body):
    fuel: int = 4

    def step(self):
        if self.fuel:
            self.fuel -= 1
            self.velocity.x += 1
        super().step()


def inheritance_and_nesting(n):
    rocket = Rocket(Vector(n), fuel=n % 5)
    alias = rocket.velocity
    for _ in range(n):
        rocket.step()
    copy = dataclasses.replace(Vector(1, n), x=alias.x)
    return rocket.position.x * 100 + rocket.position.y + rocket.energy + copy.norm


class Counter:
    __step = 3

    def __init__(self, start):
        super().__init__()
        self.value = start

    def __call__(self):
        self.value += self.__step
        return self.value


def plain_classes(n):
    counter = Counter(n)
    while counter() < 20:
        pass
    return counter.value


@dataclass(order=True, frozen=True)
class Ranked:
    rank: int
    payload: int = field(compare=False)
    twice: int = field(init=False, compare=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", 2 * self.payload)


def ordered_dataclasses(n):
    best = Ranked(3, 0)
    for k in range(n):
        best = max(best, Ranked(k * k % 7, k))
    return best.twice + (best == Ranked(4, -1))


class Interval(NamedTuple):
    low: int
    high: int = 10

    def width(self):
        return self.high - self.low


def named_tuples(n):
    span = Interval(n)
    while span.width() < 0:
        span = span._replace(high=span.high + 4)
    low, high = span
    return span.width() + 10 * span[1] + low * high


@dataclass(frozen=True)
class Sum:
    left: object
    right: object

    def at(self, n):
        return self.left.at(n) + self.right.at(n)


@dataclass(frozen=True)
class Term:
    power: int

    def at(self, n):
        return n**self.power


POLYNOMIAL = Sum(Term(0), Sum(Term(1), Sum(Term(2), Term(3))))


def methods_of_a_captured_tree(n):
    return POLYNOMIAL.at(n)


def objects_chosen_at_run_time(n):
    a, b = Vector(1, 2), Vector(3, 4)
    chosen = (a if n % 2 else b).x
    a.x = n
    for _ in range(n):
        b.y += 1
        if b.y > 6:
            b = Vector(b.x + 1)
    return chosen + 10 * a.x + 100 * b.x + 1000 * b.y


def lists_are_shared_and_changed(n):
    counts = [0] * 4
    same = counts
    for k in range(n):
        same[k * k % 4] += k
    counts[-1], counts[0] = counts[0], counts[-1]
    return sum(c * 100**k for k, c in enumerate(counts + counts[:1]))


def lists_of_lists(n):
    rows = [[i + j for j in range(3)] for i in range(3)]
    for i in range(3):
        for j in range(3):
            rows[i][j] *= n + i
    found = rows[n % 3][n % 2]
    rows[0][0] = 5
    return found + rows[1][0] + rows[0][0]


SQUARES = [k * k for k in range(5000)]
PRICES = {1: 10, 2: 25, 5: 40}
PRIMES = {2, 3, 5, 7}


def captured_tables(n):
    total = SQUARES[n * 100] + b"wootz"[n % 5] + range(5, 50, 3)[n % 7]
    for square in SQUARES:
        total += square % (n + 6)
    total += PRICES.get(n, 0)
    return total + (n in PRIMES) + (n not in {1, n // 2}) + len({1, 2})


class Mode(enum.Enum):
    UP = "up"
    DOWN = "down"

    def sign(self):
        return 1 if self is Mode.UP else -1


class Phase(enum.IntEnum):
    SOLID = 1
    LIQUID = 2


def enums_and_strings(n):
    phase = Phase.SOLID if n < 4 else Phase.LIQUID
    total = sum(mode.sign() * len(mode.value) for mode in Mode) + Phase.LIQUID.value
    if Mode["UP"].name.lower() in ("up", "left") and f"{Mode.DOWN.value}{1}" == "down1":
        total += 100
    return total + (n if phase == Phase.LIQUID else 0)


def comprehensions(n):
    pairs = [(i, j) for i in range(4) for j in range(i) if (i + j) % 2]
    named = {name: n * k for k, name in enumerate("abc")}
    n, last = n + 1, [n for n in range(3)][-1]  # noqa: C416
    return sum([n * i - j for i, j in pairs]) + named["c"] + last


def generators_with_run_time_filters(n):
    total = sum(i * j for i in range(n) if i % 2 for j in range(i) if (i + j) % 3)
    first = next((k for k in range(2, n) if n % k == 0), -1)
    return total + 1000 * first + any(100 // k > n for k in (1, 0) if k or n > 100)


def digits(n):
    while True:
        yield n % 10
        n //= 10
        if n <= 0:
            return


def around(n):
    yield -1
    yield from digits(n * n * 37)


def generator_functions(n):
    total = 0
    for k, digit in enumerate(around(n), 1):
        if digit == 3:
            continue
        if digit == 9:
            break
        for other in digits(digit * 12):
            if other == 8:
                return -total
            total += k * other
    else:
        total += 1000
    return total


def extremes(n):
    largest = max((k * n) % 11 for k in range(abs(n) + 1))
    place = min(range(n), key=lambda k: (k * 5 + 3) % 7, default=-1)
    return largest + 100 * place + 1000 * max((n % 3, 1), (1, n % 2))[1] + min(n, 4, 9)


def sorting_is_stable(n):
    rows = [(n * k % 3, k) for k in range(5)]
    down = sorted(rows, key=lambda row: row[0], reverse=True)
    return sorted((n % 7, 3, n % 5))[1] + sum(row[1] * 10 ** (k + 1) for k, row in enumerate(down))


def iterator_tools(n):
    total = functools.reduce(lambda a, b: a * 2 + b, filter(lambda k: k % 3, range(n)), 1)
    for i, j in itertools.product(range(n % 4), (1, -1)):
        total += i * j + j
    for (i, j), k in itertools.product(np.ndindex(2, 2), reversed(range(2))):
        total += i * j * k
    total += sum(map(operator.mul, range(n), reversed(range(n)))) + math.prod(map(abs, (n, -2)))
    return total + sum(a * b for a, b in zip(range(n), (2, 3, 4), strict=False))


def questions_about_types(n):
    v = Vector(n)
    answers = (
        isinstance(v, Body | Vector),
        isinstance(n, (float, (str, np.integer))),
        hasattr(v, "z"),
        callable(successor),
        type(v) is Vector,
        getattr(v, "z", None) is None,
    )
    return sum(answer << k for k, answer in enumerate(answers))


def test_an_array_is_both_numpys_and_ours():
    ask = wz.jit(lambda x: (isinstance(x, np.ndarray), isinstance(typing.cast(int, x), wz.Array)))
    assert ask(np.zeros(1)) == (True, True)


@pytest.mark.parametrize(
    "program",
    [
        parameters_of_every_kind,
        higher_order_functions,
        operators_and_properties,
        inheritance_and_nesting,
        plain_classes,
        ordered_dataclasses,
        named_tuples,
        methods_of_a_captured_tree,
        objects_chosen_at_run_time,
        lists_are_shared_and_changed,
        lists_of_lists,
        captured_tables,
        enums_and_strings,
        comprehensions,
        generators_with_run_time_filters,
        generator_functions,
        extremes,
        sorting_is_stable,
        iterator_tools,
        questions_about_types,
    ],
)
def test_program_agrees_with_cpython(device, program):
    assert_like_cpython(device, program, NUMBERS)


def marks_and_sometimes_returns(n):
    marks = [0]

    def mark():
        if n % 3:
            return n
        marks[0] = 7

    mark()
    return marks[0]


def test_a_function_that_returns_a_value_on_some_paths_is_called_for_its_effects(device):
    assert_like_cpython(device, marks_and_sometimes_returns, NUMBERS)


def test_integers_count_their_bits_and_numbers_are_viewed_as_other_types(device):
    def bits(n):
        return int(n).bit_length(), int(n).bit_count(), np.float32(n).view(np.int32)

    assert_like_cpython(device, bits, np.append(NUMBERS, -(2**63)), dtype=(np.int64,) * 3)


def test_a_misspelt_field_cannot_be_assigned():
    @dataclasses.dataclass
    class Box:
        value: float

    @wz.kernel
    def boxed(x):
        box = Box(x[0])
        box.vaule = 2.0

    with pytest.raises(wz.CompileError, match="did you mean `value`"):
        boxed(np.ones(1), grid=1)
