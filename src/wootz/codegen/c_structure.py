"""Takes structured SSA out of SSA form, into statements such as a person would write.

A value that the author did not name and that is used once is written where it is used, as a part of
an expression. What a branch or loop yields is assigned to variables, and the arms of a branch that
ends a block assign that block's own. The subclass says how each operation is spelled.
"""

from __future__ import annotations

import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wootz.codegen import c_syntax as c
from wootz.codegen.c_syntax import BREAK, Expression, If, Loop, Simple, Statement
from wootz.codegen.names import Namer
from wootz.errors import Span
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Constant, Effect, Op, Region, Value, is_undefined, literal
from wootz.ir.types import Lanes, Pointer, Type, dtype_of

_LONGEST_PART = 64
_LONGEST_LANE = 24
# Clang refuses more than 256 levels of braces, which a long chain of early returns would reach.
# Metal has no `goto`, so deeper branches are written flat.
_DEEPEST_BRANCH = 32
_READS_EACH_ONCE = {
    *(ops.load, ops.store, ops.load_lanes, ops.store_lanes, ops.insert, ops.call, ops.if_),
    ops.mul_high,
    *(ops.loop, ops.for_, ops.simd_reduce, ops.simd_scan, ops.simd_shuffle, ops.simd_ballot),
}


class _Use(NamedTuple):
    """`op` is `None` for a yield. `writes` counts those that come before the use in `region`."""

    op: Op | None
    region: Region
    writes: int


class _Exit(NamedTuple):
    """How a block ends: `values` go to `targets`, and a loop is left unless it goes `again`."""

    targets: Sequence[Value]
    values: Sequence[Value]
    again: Value = TRUE


class StructuredWriter(ABC):
    def __init__(self, namer: Namer) -> None:
        self.namer = namer
        self.expressions: dict[Value, Expression] = {}
        self.statements: list[Statement] = []
        self.span: Span | None = None
        self.uses = Counter[Value]()
        self._users: dict[Value, _Use] = {}
        self._writes_before: dict[Op, int] = {}
        self._exits: dict[Region, _Exit] = {}
        self._loops: dict[Region, Op | None] = {}
        self._tails: set[Op] = set()
        self._reading: set[Value] = set()
        self._is_located = False
        self._temporaries = itertools.count(1)
        self._depth = 0
        self._guard: Expression | None = None

    @abstractmethod
    def type(self, type: Type) -> str: ...

    @abstractmethod
    def constant(self, value: Constant) -> Expression: ...

    @abstractmethod
    def write(self, op: Op, *operands: Expression) -> str | None:
        """The expression or statement for an operation with no regions, unless it adds its own."""

    def body(self, region: Region) -> list[Statement]:
        """That of a function, whose parameters already have names of their own."""
        caller = self._depth, self._guard, self.span, self._is_located, self.statements
        temporaries, self._temporaries = self._temporaries, itertools.count(1)
        self._depth, self._guard, self.span, self.statements = 0, None, None, []
        self._plan(region, _Exit((), region.results))
        self._run(region)
        for result in region.results:
            self.statement(f"return {self.value(result)}")
        statements = self.statements
        self._depth, self._guard, self.span, self._is_located, self.statements = caller
        self._temporaries = temporaries
        return statements

    # What to write in line

    def _plan(self, region: Region, exit: _Exit, loop: Op | None = None) -> bool:
        """Count the uses in `region`, and give whether it writes."""
        writes, last = 0, region.ops[-1] if region.ops else None
        self._exits[region], self._loops[region] = exit, loop
        for op in region.ops:
            self._writes_before[op] = writes
            if op.kind is ops.assume:
                continue
            self._use(op.operands, _Use(op, region, writes))
            if op.kind is ops.for_:
                self.uses.update(op.operands[1:3])  # Each iteration reads them.
            exits = self._tail_exits(op, exit) if op is last else None
            if exits:
                self._tails.add(op)
            around = itertools.repeat(op if op.kind in ops.LOOPS else loop)
            inner = list(map(self._plan, op.regions, exits or _exits_of(op), around))
            writes += any(inner) or bool(op.kind.effects & Effect.WRITES)
        if last not in self._tails:
            self._use([*exit.values, exit.again], _Use(None, region, writes))
        return bool(writes)

    def _use(self, values: Sequence[Value], use: _Use) -> None:
        self.uses.update(values)
        self._users.update(dict.fromkeys(values, use))

    def _tail_exits(self, op: Op, exit: _Exit) -> list[_Exit] | None:
        """Those of the arms of a block's last operation, if they can end the block themselves."""
        if op.kind is not ops.if_ or len(exit.targets) < len(exit.values):
            return None
        exits = []
        for arm, truth in zip(op.regions, (TRUE, FALSE), strict=True):
            known = {op.operands[0]: truth, **dict(zip(op.results, arm.results, strict=True))}
            pairs = zip(exit.targets, exit.values, strict=True)
            if any(value not in known and value is not target for target, value in pairs):
                return None
            again = known.get(exit.again, exit.again if exit.again is TRUE else None)
            # A compiler moves code that leads only to a `break` out of the loop, and its lanes.
            if not again or (
                again is not TRUE and any(o.effects & Effect.CONVERGES for o in arm.ops)
            ):
                return None
            exits.append(_Exit(exit.targets, [known.get(v, v) for v in exit.values], again))
        return exits

    def _is_inlined(self, op: Op, region: Region, text: str) -> bool:
        value, use = op.result, self._users.get(op.result)
        if not use or self.uses[value] > 1 or self._loops[use.region] is not self._loops[region]:
            return False
        user = use.op.kind if use.op else None
        if op.kind.effects & ~Effect.READS or isinstance(value.type, Pointer | Lanes):
            return False
        if value.name and user not in (None, *ops.LOOPS):
            return False
        if user and len(text) > (_LONGEST_LANE if user is ops.insert else _LONGEST_PART):
            return False
        if user and not (user.elementwise or user in _READS_EACH_ONCE):
            return False
        # Within one expression, a compiler may fuse a product and a sum.
        is_product = op.kind is ops.mul and dtype_of(value.type).is_float
        if is_product and user in (ops.add, ops.sub, ops.neg):
            return False
        if value not in self._reading:
            return True
        is_on_line = not use.op or _line(use.op.span or self.span) == _line(self.span)
        is_unchanged = (use.region, use.writes) == (region, self._writes_before[op])
        return is_on_line and is_unchanged and user is not ops.insert

    def _destination(self, result: Value) -> Expression | None:
        """The variable of an outer branch, if to be yielded to that is all the use of `result`."""
        use = self._users.get(result)
        if not use or use.op or self.uses[result] > 1 or result.op not in use.region.ops:
            return None
        pairs = zip(*self._exits[use.region][:2], strict=False)
        return next((self.value(to) for to, value in pairs if value is result and to.op), None)

    # Statements

    def value(self, value: Value) -> Expression:
        return self.constant(value) if isinstance(value, Constant) else self.expressions[value]

    def name(self, value: Value, hint: str = "") -> Expression:
        self.expressions[value] = self.fresh(value.name or hint)
        return self.expressions[value]

    def fresh(self, name: str = "") -> Expression:
        return Expression(self.namer(name) if name else f"t{next(self._temporaries)}")

    def statement(self, text: str) -> None:
        self._add(Simple(text, self._location))

    def define(self, type: Type | str, name: Expression, text: str) -> Expression:
        declaration = f"{type if isinstance(type, str) else self.type(type)} {name}"
        source = (isinstance(text, Expression) and text.unsigned) or text
        if self._guard:
            self.statements.append(Simple(declaration))
        self.statement(f"{name if self._guard else declaration} = {source}")
        return name

    @property
    def _location(self) -> Span | None:
        """Only what has effects can be at fault, and so needs its line."""
        return self.span if self._is_located else None

    def _add(self, statement: Statement) -> None:
        self.statements.append(If(self._guard, [statement]) if self._guard else statement)

    def _run(self, region: Region) -> None:
        for op in region.ops:
            if op.kind is ops.assume:
                continue
            self.span = op.span or self.span
            self._is_located = bool(op.kind.effects) or not self._reading.isdisjoint(op.operands)
            write: Callable[..., str | None] = self.write
            if op.regions:
                write = self._branch if op.kind is ops.if_ else self._loop
            if op.kind is ops.launched_group and not self.uses[op.result]:
                continue  # Only a promise has kept it.
            if not (text := write(op, *map(self.value, op.operands))):
                continue
            if not (op.results and self.uses[op.result]):
                self.statement(text)
                continue
            if self._is_located:
                self._reading.add(op.result)
            if isinstance(text, Expression) and self._is_inlined(op, region, text):
                self.expressions[op.result] = text
            else:
                self._reading.discard(op.result)
                self.define(op.result.type, self.name(op.result, _hint(op)), text)

    def _block(self, region: Region, guard: Expression | None = None) -> list[Statement]:
        """Without the assignments at its end. With a `guard`, each statement tests that."""
        outside = self.statements, self._depth, self._guard, self.span
        self.statements, self._depth, self._guard = [], self._depth + (not guard), guard
        self._run(region)
        statements = self.statements
        self.statements, self._depth, self._guard, self.span = outside
        return statements

    def _ending(self, region: Region, guard: Expression | None = None) -> list[Statement]:
        """The assignments at the end of a block, which all read before any writes."""
        if region.ops and region.ops[-1] in self._tails:
            return []
        outside = self.statements, self._guard, self.span
        self.statements, self._guard = [], guard
        targets, values, again = self._exits[region]
        moves = [
            (self.value(target), value)
            for target, value in zip(targets, values, strict=True)
            if self.value(target) != self.value(value)
            and not (is_undefined(value) and target.op is None)
        ]
        sources: list[Expression] = []
        for position, value in enumerate([*(value for _, value in moves), again]):
            source = self.value(value)
            self._locate(value)
            if not {target for target, _ in moves[:position]}.isdisjoint(
                re.findall(r"\w+", source)
            ):
                source = self.define(value.type, self.fresh(), source)
            sources.append(source)
        for (target, value), source in zip(moves, sources, strict=False):
            self._locate(value)
            self.statement(c.assignment(target, source))
        self._locate(again)
        if again is not TRUE:
            self._add(
                BREAK
                if again is FALSE
                else If(c.negation(sources[-1]), [BREAK], (), self._location)
            )
        statements = self.statements
        self.statements, self._guard, self.span = outside
        return statements

    def _locate(self, value: Value) -> None:
        self._is_located = value in self._reading
        self.span = (value.op and value.op.span) or self.span

    def _branch(self, op: Op, condition: Expression) -> Expression | None:
        span, is_tail, outer = self._location, op in self._tails, self._guard
        guards: list[Expression | None] = [None, None]
        if self._depth >= _DEEPEST_BRANCH:
            for arm in range(2):
                condition = c.unary("!", condition) if arm else condition
                test = c.binary(outer, "&&", condition) if outer else condition
                condition = self.fresh()
                self.statements.append(Simple(f"bool {condition} = {test}", span))
                guards[arm] = condition
        given = {r: to for r in op.results if not is_tail and (to := self._destination(r))}
        self.expressions |= given
        variables = [] if is_tail else [given.get(r) or self.name(r) for r in op.results]
        then, otherwise = map(self._block, op.regions, guards)
        if len(variables) == 1 and not (then or otherwise or guards[0]):
            a, b = (arm.results[0] for arm in op.regions)
            if not any(arm.ops[-1] in self._tails for arm in op.regions if arm.ops):
                self._is_located = bool(span or self._reading & {a, b})
                return c.choice(condition, self.value(a), self.value(b))
        has_defaults = not (is_tail or op.regions[1].ops or guards[0])
        for variable, (result, _, default) in zip(variables, ops.merged(op), strict=False):
            place = variable if result in given else f"{self.type(result.type)} {variable}"
            if has_defaults or result not in given:
                text = f"{place} = {self.value(default)}" if has_defaults else place
                self.statements.append(Simple(text))
        then += self._ending(op.regions[0], guards[0])
        otherwise += [] if has_defaults else self._ending(op.regions[1], guards[1])
        if guards[0]:
            self.statements += then + otherwise
        elif otherwise[-1:] == [BREAK] or not then:
            self.statements += [If(c.negation(condition), otherwise, (), span), *then]
        elif then[-1] is BREAK:
            self.statements += [If(condition, then, (), span), *otherwise]
        else:
            self.statements.append(If(condition, then, otherwise, span))
        return None

    def _loop(self, op: Op, *operands: Expression) -> None:
        (body,), span = op.regions, self._location
        for first, argument, _, result in ops.carried(op):
            name = self.name(argument, result.name)
            self.expressions[result] = self.define(argument.type, name, self.value(first))
        head = "while (true)"
        if op.kind is ops.for_:
            (start, stop, step), counter = operands[:3], self.name(body.arguments[0])
            is_upwards = (op.attributes.get("sign") or literal(op.operands[2])) > 0
            test = c.binary(counter, "<" if is_upwards else ">", stop)
            steps = {1: f"{counter}++", -1: f"{counter}--"}
            advance = steps.get(literal(op.operands[2]), f"{counter} += {step}")
            head = f"for ({self.type(op.operands[0].type)} {counter} = {start}; {test}; {advance})"
        statements = self._block(body) + self._ending(body)
        match statements:
            case [If(leaves, [only], [], where), *rest] if only is BREAK and op.kind is ops.loop:
                head, statements, span = f"while ({c.negation(leaves)})", rest, where
        self._add(Loop(head, statements, span))


def _exits_of(op: Op) -> list[_Exit]:
    if op.kind is ops.if_ or not op.regions:
        return [_Exit(op.results, arm.results) for arm in op.regions]
    again, *values = op.regions[0].results
    return [_Exit([argument for _, argument, _, _ in ops.carried(op)], values, again)]


def _line(span: Span | None) -> object:
    return span and (span.file, span.line)


def _hint(op: Op) -> str:
    """A name for a value that has none, after what it is read from."""
    array = op.operands[0].name if op.kind in (ops.load, ops.load_lanes) else ""
    return array and f"{array}_item" + "s" * (op.kind is ops.load_lanes)
