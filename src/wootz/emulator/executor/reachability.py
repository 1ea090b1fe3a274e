"""Finds the part of a module that one kernel needs."""

from __future__ import annotations

import re

from wootz.emulator.msl.assembly import NAME, plain_name
from wootz.emulator.msl.clang import BuildError, beyond_emulator

DEFINITION = re.compile(rf"^define ([^@\n]*)(@{NAME})(\(.*)\{{\n((?:.*\n)*?)\}}$", re.MULTILINE)
"""A function's result, name, parameters with what follows them, and body."""
VARIABLE = re.compile(rf"^(@{NAME}) = (.*?)\b(global|constant) (.*)", re.MULTILINE)
"""A variable's name, linkage and space, kind, and type with what follows it."""

_DEEPEST_CALLS = 200


class Reachable:
    """The functions and variables that a kernel names, directly or through its calls.

    `constructors` compute the variables that depend on function constants, if it uses any.
    `lines` is the length that all this will have once inlined.
    """

    def __init__(self, module: str, kernel: str) -> None:
        self._definitions = {found[2]: found for found in DEFINITION.finditer(module)}
        if kernel not in self._definitions:
            raise BuildError(f"the module does not define the kernel {plain_name(kernel)}")
        self._sizes: dict[str, int] = {}
        self.lines = self._visit(kernel, ())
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
            named = [self._visit(name, (*callers, symbol)) for name in re.findall(f"@{NAME}", body)]
            self._sizes[symbol] = body.count("\n") + sum(named)
        return self._sizes[symbol]
