"""IR as text, which `parser.py` reads back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from wootz.ir.core import Constant, Function, Op, Region, Value
from wootz.ir.derivatives import REQUESTS
from wootz.ir.module import Module


def function_text(function: Function, *tasks: Function, spans: bool = False) -> str:
    """`function`, any `tasks` of it, and then the rest of their module.

    With `spans`, each operation's source position follows it as a comment.
    """
    module = Module(function, *tasks)
    return "\n".join(_Printer(module, spans).function(member) for member in module.functions)


class _Printer:
    def __init__(self, module: Module, spans: bool) -> None:
        self.symbols = module.symbols
        self.spans = spans
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.counts: Counter[str] = Counter()
        self.labels: dict[Region, str] = {}

    def function(self, function: Function) -> str:
        roles, arrays = function.signature
        parameters = ", ".join(
            f"{roles[p].name.lower()} {self.define([p])}" if p in roles else self.define([p])
            for p in function.parameters
        )
        head = [f"function {self.symbols[function]!r}" + f" ({parameters})" * bool(parameters)]
        for pointer, (axes, parts) in arrays.items():
            pairs = "".join(f" ({self.use(axis)})" for axis in axes)
            head.append(f"  array {self.use([pointer])}{pairs}" + f" parts {parts}" * (parts > 1))
        self.lines.append("\n".join([*head, "{"]) if arrays else f"{head[0]} {{")
        self.region(function.body, "  ")
        return "\n".join([*self.lines, "}", ""])

    def define(self, values: Sequence[Value]) -> str:
        for value in values:
            stem = re.sub(r"\W", "_", value.name)
            stem = "" if stem[:1].isdigit() else stem
            count = self.counts[stem]
            self.counts[stem] += 1
            self.names[value] = f"%{stem}.{count}" if stem and count else f"%{stem or count}"
        return ", ".join(f"{self.names[value]}: {value.type}" for value in values)

    def use(self, values: Sequence[Value]) -> str:
        return ", ".join(
            f"{'undefined' if v.value is None else v.value}:{v.type}"
            if isinstance(v, Constant)
            else self.names.get(v, "%?")
            for v in values
        )

    def opening(self, region: Region) -> str:
        return f"({self.define(region.arguments)}) {{" if region.arguments else "{"

    def region(self, region: Region, indent: str) -> None:
        for op in region.ops:
            self.op(op, indent)
        if region.results:
            self.lines.append(f"{indent}yield {self.use(region.results)}")

    def attribute(self, value: object) -> str:
        if type(value) is Function:
            return f"@{self.symbols[value]!r}"
        if type(value) is list:  # Of values, some of which may have been dead.
            return f"[{self.use([v for v in value if v in self.names])}]"
        return repr(value)

    def op(self, op: Op, indent: str) -> None:
        rule = op.attributes.get("rule")
        attributes = ", ".join(
            f"{name}={self.attribute(value)}"
            for name, value in op.attributes.items()
            if name != "rule"
        )
        operands = self.use(op.operands)
        words = [
            self.define(op.results) + " =" if op.results else "",
            op.kind.name,
            operands,
            f"[{attributes}]" if attributes else "",
        ]
        line = indent + " ".join(filter(None, words))
        comment = f"  # {op.span.file!r}:{op.span.line}" if self.spans and op.span else ""
        if op.kind in REQUESTS:  # Several may share a region, which is written once.
            (region,) = op.regions
            if region in self.labels:
                self.lines.append(f"{line} {self.labels[region]}{comment}")
                return
            self.labels[region] = f"^{len(self.labels)}"
            line += f" {self.labels[region]}"
        outer = self.names
        if rule:  # It is closed, but its arguments may be the very values that it captures.
            line, self.names = f"{line} rule", {}
        for region in [rule] if rule else op.regions:
            self.lines.append(f"{line} {self.opening(region)}{comment}")
            self.region(region, indent + "  ")
            line, comment = indent + "}", ""
        self.names = outer
        self.lines.append(line + comment)
