"""Reads the text that `printer.py` writes."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any, TypeVar

from wootz import dtypes
from wootz.ir import derivatives, mma, ops, overflow, tiles  # noqa: F401 (they define kinds)
from wootz.ir.core import Axes, Function, Op, Region, Role, Signature, Value, constant
from wootz.ir.types import Lanes, Pointer, Space, Tile, Type, dtype_of, scalar_of

T = TypeVar("T")

_TOKEN = re.compile(
    r"""[ \t]+ | \#.*
    | (?P<token> b?'(?:[^'\\]|\\.)*' | b?"(?:[^"\\]|\\.)*" | [%\w.+-]+ | \S | \n)""",
    re.VERBOSE,
)
_WORDS = {"True": True, "False": False, "undefined": None}


def parse_function(text: str) -> Function:
    """The first function of a module."""
    return parse_module(text)[0]


def parse_module(text: str) -> list[Function]:
    """The functions, in the text's order. Raises `ValueError`, with the line, for other text."""
    parser = _Parser(text.strip())
    try:
        return parser.module()
    except (KeyError, ValueError, SyntaxError, IndexError, AssertionError) as error:
        line = 1 + parser.tokens[: parser.position].count("\n")
        found = parser.tokens[min(parser.position, len(parser.tokens)) - 1]
        raise ValueError(f"line {line} of the IR: cannot read {found!r}") from error


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [m["token"] for m in _TOKEN.finditer(text + "\n") if m["token"]]
        self.position = 0
        self.values: dict[str, Value] = {}
        self.labels: dict[str, Region] = {}
        self.functions: dict[str, Function] = {}
        self.undefined: dict[str, int] = {}

    def module(self) -> list[Function]:
        defined = []
        while self.position < len(self.tokens):
            if not self.accept("\n"):
                self.expect("function")
                function, self.values, self.labels = self.symbol(), {}, {}
                del self.undefined[function.name]
                self.function(function)
                defined.append(function)
        if self.undefined or not defined:
            self.position = min(self.undefined.values(), default=1)
            raise KeyError
        return defined

    def function(self, function: Function) -> None:
        roles: dict[Value, Role] = {}
        arrays: dict[Value, Axes] = {}

        def parameter() -> Value:
            role = None if self.peek().startswith("%") else Role[self.take().upper()]
            value = self.definition()
            roles.update({value: role} if role else {})
            return value

        parameters = self.bracketed(parameter)
        while self.accept("\n"):
            if self.accept("array"):
                pointer, axes = self.operand(), []
                while self.peek() == "(":
                    size, stride = self.bracketed(self.operand)
                    axes.append((size, stride))
                arrays[pointer] = Axes(axes, int(self.take()) if self.accept("parts") else 1)
        function.body, function.signature = self.block(parameters), Signature(roles, arrays)

    def symbol(self) -> Function:
        """A function may be named before it is defined."""
        name = ast.literal_eval(self.take())
        if name not in self.functions:
            self.functions[name], self.undefined[name] = Function(name, Region()), self.position
        return self.functions[name]

    def peek(self) -> str:
        return self.tokens[self.position]

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if self.take() != token:
            raise ValueError(token)

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        """A list in parentheses, if there is one."""
        if not self.accept("("):
            return []
        items = self.listed(item)
        self.expect(")")
        return items

    def type(self) -> Type:
        name = self.take()
        if not self.accept("<"):
            return dtypes.BY_NAME[name]
        first = self.take()
        self.expect(",")
        element = self.type()
        self.expect(">")
        if name == "tile":
            return Tile(dtype_of(element), tuple(map(int, first.split("x"))))
        return (
            Pointer(Space(first), element)
            if name == "ptr"
            else Lanes(scalar_of(element), int(first))
        )

    def definition(self) -> Value:
        name = self.take()
        self.expect(":")
        stem = name[1:].partition(".")[0]
        self.values[name] = Value(self.type(), "" if stem.isdigit() else stem)
        return self.values[name]

    def operand(self) -> Value:
        token = self.take()
        if token.startswith("%"):
            return self.values[token]
        self.expect(":")
        type = self.type()
        if token in _WORDS:
            return constant(type, _WORDS[token])
        return constant(type, float(token) if dtype_of(type).is_float else int(token))

    def attribute(self) -> tuple[str, Any]:
        name = self.take()
        self.expect("=")
        if self.accept("@"):
            return name, self.symbol()
        if self.accept("["):
            values = [] if self.peek() == "]" else self.listed(self.operand)
            self.expect("]")
            return name, values
        text = [self.take()]
        while text.count("(") > text.count(")"):
            text.append(self.take())
        return name, ast.literal_eval("".join(text))

    def block(self, arguments: list[Value]) -> Region:
        region = Region(arguments)
        self.expect("{")
        while not self.accept("}"):
            if self.accept("yield"):
                region.results = self.listed(self.operand)
            elif not self.accept("\n"):
                region.ops.append(self.op())
        return region

    def op(self) -> Op:
        results = []
        if self.peek().startswith("%"):
            results = self.listed(self.definition)
            self.expect("=")
        kind = ops.KINDS[self.take()]
        operands = [] if self.peek() in "[({^\n" else self.listed(self.operand)
        attributes = {}
        if self.accept("["):
            attributes = dict(self.listed(self.attribute))
            self.expect("]")
        if self.accept("rule"):
            attributes["rule"] = self.block(self.bracketed(self.definition))
        label, regions = self.take() if self.accept("^") else "", []
        while self.peek() in "({":
            regions.append(self.block(self.bracketed(self.definition)))
        if label:
            regions = [self.labels.setdefault(label, *regions) if regions else self.labels[label]]
        op = Op(kind, operands, (), attributes, regions)
        op.results = results
        for result in results:
            result.op = op
        return op
