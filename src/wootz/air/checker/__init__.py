"""Finds what would crash Apple's compiler, hang an Apple GPU or silently give wrong answers.

Metal loads a broken library without complaint and fails later, with no word on the cause. The
checker reads LLVM text, so it serves Wootz's own modules and anyone else's alike. `rules` lists
what it knows; each other module here looks for one group of rules.
"""

from __future__ import annotations

from typing import NamedTuple

from wootz.air.assembly import Assembly, ParsedInstruction
from wootz.air.checker import calls, control, interface, spaces, values
from wootz.air.checker.rules import Breach, Severity
from wootz.air.syntax import printable, readable

__all__ = ["Finding", "check"]

_SEARCHES = (
    interface.parameters,
    interface.variables,
    calls.external_calls,
    control.dead_ends,
    control.unended_tokens,
    spaces.lost_spaces,
    values.wide_types,
    values.memory_accesses,
    values.phis,
    values.constant_expressions,
)
_EXCERPT_WIDTH = 160


class Finding(NamedTuple):
    """One breach of a rule, on `line` of the text. `origin` is from its debug information."""

    severity: str
    rule: str
    function: str
    line: int
    code: str
    origin: str
    cause: str
    effect: str
    hint: str

    def describe(self, file: str) -> str:
        """The finding as a diagnostic about the text called `file`."""
        within = f"in `{self.function}`: " if self.function else ""
        lines = [
            f"{file}:{self.line}: {self.severity}: {within}{self.cause} [{self.rule}]",
            f"    {self.code}",
            *([f"note: compiled from {self.origin}"] if self.origin else []),
            f"note: {self.effect}",
            f"help: {self.hint}",
        ]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe("<air>")


def check(text: str, *, strict: bool = False) -> list[Finding]:
    """The findings in a module's text, in its order. Raises `FormatError` if it is not LLVM text.

    `strict` adds warnings for the rules that Apple's own compiler does not keep.
    """
    module = Assembly(text)
    producers = [str(item) for node in module.node("!llvm.ident") for item in module.items(node)]
    from_apple = any(producer.startswith("Apple metal") for producer in producers)
    breaches = [breach for search in _SEARCHES for breach in search(module)]
    lines = text.split("\n")
    findings = []
    for breach in sorted(breaches, key=lambda breach: breach.place.position):
        severity = breach.rule.from_apple if from_apple else breach.rule.severity
        if strict or severity != "strict":
            findings.append(_finding(module, lines, breach, severity))
    return findings


def _finding(module: Assembly, lines: list[str], breach: Breach, severity: Severity) -> Finding:
    rule, function, place, cause = breach
    line = module.line(place.position)
    code = lines[line - 1].strip()
    return Finding(
        "error" if severity == "error" else "warning",
        rule.name,
        readable(function.name) if function else "",
        line,
        printable(code[:_EXCERPT_WIDTH]) + ("..." if len(code) > _EXCERPT_WIDTH else ""),
        module.origin(place) if isinstance(place, ParsedInstruction) else "",
        printable(cause),
        rule.effect,
        rule.hint,
    )
