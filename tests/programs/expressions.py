"""Random expressions of every element type, whose value is the same to the last bit everywhere.

So they avoid what the language leaves open: a product that an addition could fuse with, the sign
of a NaN, and which of two zeros `maximum` gives.
"""

import numpy as np
from programs.writing import Writer

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")


def bits(type):
    return int(type.lstrip("abcdefghijklmnopqrstuvwxyz") or 8)


class Expressions(Writer):
    """For each of `types` there is an array `x_T` and the variables `a_T` and `b_T`."""

    def __init__(self, rng, types):
        super().__init__(rng)
        self.types = types
        self.reals = [type for type in types if type not in COMPLEX]
        self.numbers = [type for type in self.reals if type != "bool"]
        self.counters = []
        self.helpers = []
        self.vector_type, self.lanes = self.pick(*self.numbers), self.pick(1, 2, 3, 3, 4, 5)
        self.local_type = self.pick(*types)

    def variable(self, type):
        return f"{self.pick('a', 'b')}_{type}"

    def meeting(self, left, right):
        """The type in which two others meet, if the device has it."""
        if left == right or "bfloat16" in (left, right):
            return left if left == right else None
        return np.result_type(left, right).name

    def index(self, length):
        """Always in range, though the compiler cannot always tell."""
        weak = self.pick("i", "i", "i", "u", "n", "(i + 1)", "(2 * i)", "(n - i)", *self.counters)
        return self.pick(
            f"{weak} % {length}",
            f"{weak} % {length}",
            f"~({weak} % {length})",
            f"min(order[i], {length} - 1)",
            lambda: f"int(wz.uint8({self.value(self.pick(*self.reals), 0)})) % {length}",
        )

    def value(self, type, depth):
        if depth <= 0:
            return self.leaf(type)

        def inner():
            return self.value(type, depth - self.pick(1, 1, 2))

        sources = self.types if type in COMPLEX else self.reals
        if type == "bool":
            own = [lambda: self.truth(depth - 1)]
        elif type in COMPLEX:
            own = self.complex_forms(inner)
        else:
            forms = self.integer_forms if type in INTEGERS else self.float_forms
            own = forms(type, inner) + self.number_forms(type, inner, depth)
        return self.pick(
            *own,
            *[lambda: f"wz.{type}({self.value(self.pick(*sources), depth - 1)})"] * 3,
            lambda: f"({inner()} if {self.truth(depth - 1)} else {inner()})",
            lambda: f"wz.where({self.truth(0)}, {inner()}, {inner()})",
            lambda: f"({inner()}, {self.leaf(type)}, {self.leaf(type)})[{self.index(3)}]",
            *[lambda name=name: f"{name}({inner()})" for name, t in self.helpers if t == type],
        )

    def leaf(self, type):
        element = f"x_{type}[{self.pick('i', 'i', lambda: self.index(f'len(x_{type})'))}]"
        choices = [self.variable(type)] * 3 + [element] * 2
        choices.append(f"wz.{type}({self.pick(0, 1, 3, -1, 200, 'i', 'n', *self.counters)})")
        if type == self.vector_type:
            choices.append(lambda: f"v[{self.pick(0, -1, lambda: self.index(self.lanes))}]")
        if type == self.local_type:
            choices.append(lambda: f"local[{self.pick(1, lambda: self.index(5))}]")
        return self.pick(*choices)

    def number_forms(self, type, inner, depth):
        def mixed():
            other = self.pick(*(t for t in self.reals if self.meeting(t, type) == type))
            return f"({self.value(other, depth - 1)} {self.pick('+', '-')} {inner()})"

        forms = [
            mixed,
            mixed,
            lambda: f"({inner()} {self.pick('+', '-')} {inner()})",
            lambda: f"{self.pick('abs', '-')}({inner()})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: self.plain(type, f"wz.{self.pick('minimum', 'maximum')}({inner()}, {inner()})"),
        ]
        if type == self.vector_type:
            forms += [lambda: self.reduced(depth - 1)] * 2
        return forms

    def plain(self, type, text):
        """`text`, with any negative zero made positive."""
        return f"({text} + wz.{type}(0))" if type in FLOATS else text

    def integer_forms(self, type, inner):
        def reinterpreted():
            other = self.pick(*(t for t in self.numbers if bits(t) == bits(type)))
            x = self.leaf(other)
            return f"wz.bitcast(wz.where({x} == {x}, {x}, wz.{other}(1)), wz.{type})"

        return [
            lambda: f"({inner()} {self.pick(*'**&|^')} {inner()})",
            lambda: f"({inner()} {self.pick(*'+-*&')} {self.pick(1, 2, 15, 127)})",
            lambda: f"({inner()} {self.pick('//', '%')} ({inner()} | 1))",
            lambda: f"({inner()} {self.pick('//', '%')} {self.pick(1, 2, 3, 7, 64, 100)})",
            lambda: f"({inner()} {self.pick('<<', '>>')} {self.pick(inner, 1, 7, 31, 64)})",
            lambda: f"({inner()} {self.pick('<<', '>>')} ({inner()} & {bits(type) - 1}))",
            lambda: self.pick(f"(~{inner()})", f"({inner()} ** {self.pick(2, 3)})"),
            lambda: f"wz.{type}(wz.{self.pick('popcount', 'clz', 'ctz')}({inner()}))",
            reinterpreted,
        ]

    def float_forms(self, type, inner):
        product = "abs" if bits(type) > 16 else ""
        rounding = self.pick("floor", "ceil", "trunc", "rint", "sqrt", "sign")
        forms = [
            lambda: f"{product}({inner()} * {inner()})",
            lambda: f"({inner()} / {self.pick(inner, inner, f'wz.{type}(3)')})",
            lambda: self.plain(type, f"np.{rounding}({inner()})"),
            lambda: f"np.copysign({inner()}, wz.{type}({self.truth(0)}) - wz.{type}(0.5))",
            lambda: f"({inner()} % {inner()})",
        ]
        if type != "bfloat16":  # NumPy rounds a double to that twice.
            forms.append(lambda: f"wz.{type}({self.double()})")
            forms.append(lambda: f"({inner()} {self.pick(*'+-/')} float({self.double()}))")
        if (whole := f"complex{2 * bits(type)}") in self.types:
            forms += [lambda: f"({self.value(whole, 1)}).{self.pick('real', 'imag')}"] * 2
        return forms

    def double(self):
        """A Python float, or a float64 that NumPy makes of integers."""
        left, right = (self.leaf(self.pick(*self.reals)) for _ in range(2))
        return self.pick(
            f"float({left}) / 3 - float({right})",
            f"(i + 2**24) / n - {2**24} / n",
            f"wz.int32({left}) / n + wz.int32({right})",
        )

    def complex_forms(self, inner):
        return [
            *[lambda: f"({inner()} {self.pick('+', '-')} {inner()})"] * 3,
            lambda: f"{self.pick('np.conj', '-')}({inner()})",
        ]

    def truth(self, depth):
        def comparison():
            left = self.pick(*self.types)
            alike = [t for t in self.reals if self.meeting(t, left) or {t, left} <= {*INTEGERS}]
            right = left if left in COMPLEX else self.pick(left, *alike)
            operator = self.pick("==", "!=", *["<", "<=", ">", ">="] * (left not in COMPLEX))
            return f"({self.value(left, depth)} {operator} {self.value(right, depth - 1)})"

        def positional():
            return f"wz.bool({self.pick('i % 3', 'i % 32 < 11', 'i < n', 'i & 32', 'u & 1')})"

        if depth <= 0:
            return self.pick(comparison, comparison, positional)
        joint = self.pick("and", "or", "&", "|", "^")
        return self.pick(
            comparison,
            comparison,
            positional,
            lambda: f"({self.truth(depth - 1)} {joint} {self.truth(depth - 1)})",
            lambda: f"wz.bool(not {self.value(self.pick(*self.types), depth - 1)})",
            lambda: f"np.isfinite({self.value(self.pick(*self.types), depth - 1)})",
        )

    # Vectors

    def vector(self, depth):
        type, lanes = self.vector_type, self.lanes
        if depth <= 0:
            return self.pick(
                "v",
                lambda: f"wz.vec({', '.join(self.leaf(type) for _ in range(lanes))})",
                lambda: f"wz.load(x_{type}[{self.pick('i', 'u % 7', 'order[i]')}:], {lanes})",
            )

        def inner():
            return self.vector(depth - 1)

        def matrix():
            return f"wz.mat({', '.join(self.vector(0) for _ in range(lanes))}){self.pick('', '.T')}"

        other, operator = self.pick(*self.numbers), self.pick(*("+-/" if type in FLOATS else "+*^"))
        forms = [
            lambda: f"({inner()} {operator} {self.pick(inner, lambda: self.value(type, 1))})",
            lambda: f"{self.pick('abs', '-')}({inner()})",
            lambda: f"{inner()}[::-1]",
            lambda: f"wz.{type}(wz.{other}({inner()}))",
            lambda: f"wz.where({inner()} < {inner()}, {inner()}, {inner()})",
            lambda: f"({inner()} if {self.truth(0)} else {inner()})",
            lambda: f"{matrix()}[{self.index(lanes)}]",
        ]
        if type in INTEGERS:
            forms.append(lambda: f"({matrix()} @ {inner()})")
            forms += [lambda: f"wz.cross({inner()}, {inner()})"] * (lanes == 3)
        return self.pick(*forms)

    def reduced(self, depth):
        type, vector = self.vector_type, self.vector(depth)
        forms = [self.plain(type, f"wz.{self.pick('min', 'max')}({vector})")]
        forms.append(f"wz.{type}(wz.{self.pick('any', 'all')}({vector} < v))")
        if type in INTEGERS:
            forms += [f"wz.{type}(wz.{name}({vector}))" for name in ("sum", "prod")]
            forms.append(f"wz.dot({vector}, v)")
        return self.pick(*forms)
