"""Finds the part of a module that one kernel needs."""

from __future__ import annotations

import re

from wootz.air.syntax import closing
from wootz.emulator.executor.intrinsics import is_convergent
from wootz.emulator.msl.assembly import NAME, plain_name
from wootz.emulator.msl.clang import BuildError, beyond_emulator

DEFINITION = re.compile(rf"^define ([^@\n]*)(@{NAME})(\(.*)\{{\n((?:.*\n)*?)\}}$", re.MULTILINE)
"""A function's result, name, parameters with what follows them, and body."""
VARIABLE = re.compile(rf"^(@{NAME}) = (.*?)\b(global|constant) (.*)", re.MULTILINE)
"""A variable's name, linkage and space, kind, and type with what follows it."""

_DEEPEST_CALLS = 200
_WORTH_CALLING = 48
_NOT_ARITHMETIC = re.compile(r"getelementptr|unreachable|@air\.atomic")
_NOT_NUMBERS = re.compile(r"\b(?:ptr|void)\b|[<\[{]|[( ]%[^,)]* %")


class Reachable:
    """The functions and variables that a kernel names, directly or through its calls.

    `constructors` compute the variables that depend on function constants, if it uses any.
    `called` has the long functions that only compute a number from numbers, and `lines` is the
    length that all this will have once the others are inlined.
    """

    def __init__(self, module: str, kernel: str) -> None:
        self._definitions = {found[2]: found for found in DEFINITION.finditer(module)}
        if kernel not in self._definitions:
            raise BuildError(f"the module does not define the kernel {plain_name(kernel)}")
        self._sizes: dict[str, int] = {}
        self._arithmetic: set[str] = set()
        self.called: dict[str, int] = {}
        self.lines = self._visit(kernel, ()) + sum(self.called.values())
        self.constructors: list[str] = []
        if listed := re.search(r"^@llvm\.global_ctors = .*", module, re.MULTILINE):
            computed = re.findall(rf"^(@{NAME}) = .*addrspace\(2\) global ", module, re.MULTILINE)
            if any(name in self for name in computed):
                self.constructors = re.findall(rf"ptr (@{NAME})", listed[0])
                self.lines += sum(self._visit(name, ()) for name in self.constructors)
        self.functions = [found for name, found in self._definitions.items() if name in self]

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._sizes

    def _visit(self, symbol: str, callers: tuple[str, ...]) -> int:
        if symbol in callers:
            raise BuildError(beyond_emulator(f"recursion, as in {plain_name(symbol)}"))
        if len(callers) > _DEEPEST_CALLS:
            raise BuildError(beyond_emulator(f"calls nested over {_DEEPEST_CALLS} deep"))
        if symbol not in self:
            body = self._definitions[symbol][4] if symbol in self._definitions else ""
            named = re.findall(f"@{NAME}", body)
            size = body.count("\n") + sum([self._visit(name, (*callers, symbol)) for name in named])
            if self._is_arithmetic(symbol, body, named):
                self._arithmetic.add(symbol)
                if size >= _WORTH_CALLING and _takes_numbers(self._definitions[symbol]):
                    self.called[symbol], size = size, 0
            self._sizes[symbol] = size
        return self._sizes[symbol]

    def _is_arithmetic(self, symbol: str, body: str, named: list[str]) -> bool:
        """Whether it touches nothing but its own scalars, and waits for no other thread."""
        if symbol not in self._definitions:
            return symbol.startswith(("@llvm.", "@air.")) and not is_convergent(symbol[1:])
        return self._arithmetic.issuperset(named) and not _NOT_ARITHMETIC.search(body)


def _takes_numbers(definition: re.Match[str]) -> bool:
    result, _, parameters, _ = definition.groups()
    return "%" not in result and not _NOT_NUMBERS.search(
        result + parameters[: closing(parameters, 0)]
    )
