"""Repeats launches without running the Python that chose them.

For a fused call, that is right where the function is pure, is given arrays of the same forms and
the same other values, and does nothing to a device but compute its results.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wootz.array.core import Array, Template
from wootz.array.fusion.graph import Run
from wootz.runtime.base import Buffer


class _Repeated(NamedTuple):
    """Fills the registers at `results`, and then empties the `dead` ones."""

    run: Run
    operands: Callable[[list[object]], Sequence[object]]
    results: slice
    dead: list[int]


class Replay:
    """The launches of one call, over registers: the arguments, the arrays that the function names,
    and then constants, views and results. A replay that `is_spoilt` cannot be replayed.
    """

    def __init__(self, arguments: Sequence[object], named: Sequence[Array] = ()) -> None:
        self.is_spoilt = False
        self._count, self._values = len(arguments), list[object]()
        self._registers: dict[int, int] = {}
        self._homes: dict[Buffer, dict[tuple[int, bool], int]] = {}
        self._start: list[object] = []
        self._instructions: list[_Repeated] = []
        self._last_uses: dict[int, _Repeated] = {}
        self._result: Callable[[list[object]], Any] = tuple
        for value in (*arguments, *named):
            self._add(value, is_fixed=True, is_base=True)

    def write(self, run: Run, operands: Sequence[object], results: Sequence[Array]) -> None:
        self._append(run, [*map(self._register, operands)], results, are_bases=True)

    def close(self, result: object) -> None:
        """Note what the function returned, and let go of this call's arrays."""
        items = result if type(result) is tuple else (result,)
        self.is_spoilt |= not all(type(item) is Array for item in items)
        if not self.is_spoilt:
            kept = [*map(self._register, items)]
            self._result = _getter(kept) if items is result else operator.itemgetter(*kept)
            for register in self._last_uses.keys() - kept:
                self._last_uses[register].dead.append(register)
        self._start = self._start[self._count :]
        self._values, self._registers, self._homes, self._last_uses = [], {}, {}, {}

    def run(self, arguments: Sequence[object]) -> Any:
        registers = [*arguments, *self._start]
        for run, operands, results, dead in self._instructions:
            registers[results] = run(operands(registers))
            for register in dead:
                registers[register] = None
        return self._result(registers)

    def _add(self, value: object, *, is_fixed: bool, is_base: bool) -> int:
        register = len(self._values)
        self._values.append(value)
        self._start.append(value if is_fixed else None)
        self._registers.setdefault(id(value), register)
        if is_base and isinstance(value, Array):
            bases = self._homes.setdefault(value._buffer, {})
            bases.setdefault((id(value), register < self._count), register)
        return register

    def _append(
        self, run: Run, operands: list[int], results: Sequence[Array], *, are_bases: bool
    ) -> None:
        first = len(self._values)
        made = [self._add(x, is_fixed=False, is_base=are_bases) for x in results]
        instruction = _Repeated(run, _getter(operands), slice(first, first + len(made)), [])
        self._instructions.append(instruction)
        self._last_uses |= dict.fromkeys((*operands, *made), instruction)

    def _register(self, value: object) -> int:
        register = self._registers.get(id(value))
        if not isinstance(value, Array):
            return self._add(value, is_fixed=True, is_base=False) if register is None else register
        # Another call passes one array twice where this does, but need share no other memory.
        homes = self._homes.get(value._buffer, {})
        bases = [k for (own, _), k in homes.items() if own == id(value)] or [*homes.values()]
        if len(bases) != 1:
            self.is_spoilt = True
            return 0
        if register is not None:
            return register
        base = self._values[bases[0]]
        assert isinstance(base, Array)
        if base._words == value._words:
            return bases[0]
        template = value._template()
        run = functools.partial(_view, template, value._offset - base._offset, value._writable)
        self._append(run, bases, [value], are_bases=False)
        return len(self._values) - 1


def _view(template: Template, offset: int, writable: bool, bases: Sequence[Any]) -> list[Array]:
    (base,) = bases
    return [template.at(base._buffer, base._offset + offset, writable and base._writable)]


def _getter(registers: list[int]) -> Callable[[list[object]], tuple[object, ...]]:
    if len(registers) > 1:
        return operator.itemgetter(*registers)
    return lambda values: tuple([values[k] for k in registers])
