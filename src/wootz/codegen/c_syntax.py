"""The expressions and statements of a language like C, and their layout as text."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple, Self, TypeAlias

from wootz.errors import Span

_WIDTH = 100


class Precedence(IntEnum):
    """From the tightest. Those that C orders but readers do not share a level."""

    PRIMARY = 0
    UNARY = 1
    PRODUCT = 2
    SUM = 3
    BITS = 4
    COMPARISON = 5
    LOGIC = 6
    CHOICE = 7


_LEVELS = {
    operator: level
    for level, operators in (
        (Precedence.PRODUCT, "* / %"),
        (Precedence.SUM, "+ -"),
        (Precedence.BITS, "& | ^ << >>"),
        (Precedence.COMPARISON, "== != < <= > >="),
        (Precedence.LOGIC, "&& ||"),
    )
    for operator in operators.split()
}


class Expression(str):
    """`parts` are those of a binary operation, and `negated` is the operand of a `!`.

    Where it casts an unsigned integer to a signed one of the same width, that is `unsigned`.
    """

    __slots__ = ("negated", "parts", "precedence", "unsigned")
    precedence: Precedence
    parts: tuple[str, str, str] | None
    unsigned: Expression | None
    negated: Expression | None

    def __new__(cls, text: str, precedence: Precedence = Precedence.PRIMARY) -> Self:
        self = super().__new__(cls, text)
        self.precedence = precedence
        self.parts = self.unsigned = self.negated = None
        return self

    def within(self, loosest: int) -> str:
        """As an operand in a place that takes the precedence `loosest`."""
        return self if self.precedence <= loosest else f"({self})"


def call(function: str, *arguments: str) -> Expression:
    return Expression(f"{function}({', '.join(arguments)})")


def unary(operator: str, x: Expression) -> Expression:
    loosest = Precedence.PRIMARY if operator in "-!~" else Precedence.UNARY
    return Expression(operator + x.within(loosest), Precedence.UNARY)


def negation(x: Expression) -> Expression:
    if x.negated:
        return x.negated
    if x.parts and x.parts[1] in ("==", "!="):
        a, operator, b = x.parts
        return binary(Expression(a), "!=" if operator == "==" else "==", Expression(b))
    result = unary("!", x)
    result.negated = x
    return result


def binary(a: Expression, operator: str, b: Expression) -> Expression:
    level = _LEVELS[operator]
    tighter = {Precedence.BITS: Precedence.UNARY, Precedence.COMPARISON: Precedence.SUM}
    right = tighter.get(level, level - 1)
    repeats = a.parts and a.parts[1] == operator and level is not Precedence.COMPARISON
    parts = (
        a.within(level if repeats or level <= Precedence.SUM else right),
        operator,
        b.within(right),
    )
    result = Expression(" ".join(parts), level)
    result.parts = parts
    return result


def choice(condition: Expression, a: Expression, b: Expression) -> Expression:
    parts = (part.within(Precedence.LOGIC) for part in (condition, a, b))
    return Expression("{} ? {} : {}".format(*parts), Precedence.CHOICE)


def assignment(target: str, source: Expression) -> str:
    match source.parts:
        case left, operator, right if left == target and source.precedence <= Precedence.BITS:
            return f"{target} {operator}= {right}"
    return f"{target} = {source.unsigned or source}"


class Simple(NamedTuple):
    """A statement with no block. A `span` gives its start the source's line."""

    text: str
    span: Span | None = None


class If(NamedTuple):
    condition: Expression
    then: Sequence[Statement]
    otherwise: Sequence[Statement] = ()
    span: Span | None = None


class Loop(NamedTuple):
    head: str
    body: Sequence[Statement]
    span: Span | None = None


Statement: TypeAlias = Simple | If | Loop
BREAK = Simple("break")


def lines(statements: Sequence[Statement]) -> list[str]:
    """The text of a function's body, with the `#line` directives that its spans need."""
    text: list[str] = []
    file, number = "", 0
    for depth, line, span in _layout(statements, 1):
        if span and (span.file, span.line) != (file, number):
            text.append(f"#line {span.line}" + f" {_quoted(span.file)}" * (span.file != file))
            file, number = span.file, span.line
        text.append("    " * depth + line)
        number += 1
    return text


def _layout(statements: Sequence[Statement], depth: int) -> Iterator[tuple[int, str, Span | None]]:
    for statement in statements:
        match statement:
            case Simple(text, span):
                first, *others = f"{text};".split("\n")
                yield depth, first, span
                yield from ((depth + 1, line, None) for line in others)
            case If(condition, [Simple(text, inner)], [], span) if (
                4 * depth + len(condition + text) < _WIDTH
                and "\n" not in text
                and not (span and inner and span != inner)
            ):
                yield depth, f"if ({condition}) {text};", span or inner
            case If():
                for opening in itertools.chain(["if"], itertools.repeat("} else if")):
                    yield depth, f"{opening} ({statement.condition}) {{", statement.span
                    yield from _layout(statement.then, depth + 1)
                    rest = statement.otherwise
                    if len(rest) != 1 or not isinstance(rest[0], If):
                        break
                    statement = rest[0]
                if rest:
                    yield depth, "} else {", None
                    yield from _layout(rest, depth + 1)
                yield depth, "}", None
            case Loop(head, body, span):
                yield depth, f"{head} {{", span
                yield from _layout(body, depth + 1)
                yield depth, "}", None


def _quoted(text: str) -> str:
    """A C string, in which nothing of `text` can be taken for code."""
    data = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(c) if 32 <= c < 127 and chr(c) not in '"\\?' else f"\\{c:03o}" for c in data)
        + '"'
    )
