"""Proves that the members of a team access disjoint elements of an array.

They do if an element's offset tells who accesses it. So the offset is delinearised (Maslov, 1992):
taken apart by axis, and by quotient and remainder wherever the range prover can bound the rest.
Each way down to one of the member's coordinates is a *decoding*. Accesses that have a decoding in
common for every coordinate can meet only within one member.

An array's own axes are taken not to overlap, which is for the launch to see to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import TypeAlias

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.analyses.conditions import Gap, implied
from wootz.ir.core import Function, Geometry, Op, Region, Role, Value, is_undefined, literal
from wootz.passes.ranges.polynomial import Polynomial
from wootz.passes.ranges.prover import Oracle, Prover

Decoding: TypeAlias = tuple[Hashable, ...]
"""The steps of a function of the offset. Only whether two are equal matters."""
Decodings: TypeAlias = defaultdict[Hashable, set[Decoding]]
"""For each quantity that an access's offset determines, the ways in which it does."""

_POSITIONS = (ops.index, ops.group_index, ops.thread_index)
_MAX_STEPS = 8
_COUNTER, _WORKER = "counter", (ops.worker, None)


class DisjointAccesses:
    """Decodes the `accesses` of each team, operations that take a pointer and an index."""

    def __init__(
        self,
        function: Function,
        geometry: Geometry,
        accesses: dict[Region, Collection[Op]],
        oracle: Oracle,
    ) -> None:
        self._geometry = geometry
        self._prover = Prover(function, oracle)
        self._extents: dict[Hashable, Polynomial] = {}
        for axis, threads in enumerate(function.having(Role.GRID)):
            size = Polynomial.unknown(function.parameters.index(threads))
            self._extents[ops.index, axis] = -size + 1  # It is negative if there are more.
            if geometry.group_size:
                one_group = geometry.group_shape[axis]
                self._extents[ops.group_index, axis] = -size + one_group
        strides = {stride for axes in function.signature.arrays.values() for _, stride in axes.axes}
        strides.intersection_update(function.parameters)
        self._teams = {
            region: _Team(region, self._prover, strides, geometry) for region in accesses
        }
        self._members: defaultdict[Op, list[Region]] = defaultdict(list)
        for region, own in accesses.items():
            for op in own:
                self._members[op].append(region)
        self._decodings: dict[tuple[Region, Op], Decodings] = {}
        self._walk(function.body, [])

    def are_apart(self, team: Region, accesses: Sequence[Op]) -> bool:
        """Whether no two members of `team` reach one element by these accesses to one array."""

        def is_decoded(coordinate: Hashable) -> bool:
            return bool(
                set.intersection(*(self._decodings[team, op][coordinate] for op in accesses))
            )

        undecoded = [[c for c in identity if not is_decoded(c)] for identity in self._identities()]
        return not all(undecoded) or any(all(map(self._is_constant, own)) for own in undecoded)

    def _is_constant(self, coordinate: Hashable) -> bool:
        """Whether the launch has only one position along it."""
        return coordinate in self._extents and self._prover.proves(self._extents[coordinate])

    def _identities(self) -> list[list[Hashable]]:
        """The sets of coordinates that each tell a member from all others."""
        axes = range(self._geometry.rank)
        if not axes:
            return [[_COUNTER], [_WORKER]]
        group: list[Hashable] = [(ops.group_index, axis) for axis in axes]
        if self._geometry.block_level:
            return [group]
        return [[(ops.index, axis) for axis in axes], [*group, (ops.thread_index, None)]]

    def _walk(self, region: Region, tested: list[Gap]) -> None:
        """`tested` is what the branches around `region` have found."""
        prover = self._prover
        for op in region.ops:
            if op.kind is ops.check and prover.intervals.trusts_checks:
                prover.learn(implied(op.operands[0]))
            for team in self._members.get(op, ()):
                self._decodings[team, op] = self._teams[team].decode(op.operands[1], tested)
            for inner in op.regions:
                is_arm = op.kind is ops.if_
                gaps = [*implied(op.operands[0], inner is op.regions[0])] if is_arm else []
                with prover.given(gaps):
                    self._walk(inner, tested + gaps)


class _Team:
    """`varying` has the values that may differ between members, or within one."""

    def __init__(
        self, region: Region, prover: Prover, strides: set[Value], geometry: Geometry
    ) -> None:
        self.prover, self.strides, self.is_host = prover, strides, not geometry.rank
        self.counter = region.arguments[0] if self.is_host else None
        self.varying = set(region.arguments if self.is_host else ())
        self.progressions: dict[Value, tuple[Value, Value]] = {}
        self.workers = {op.result for op in region.walk() if op.kind is ops.worker}
        for op in region.walk():
            is_own = op.regions or op.kind.effects or op.kind in _POSITIONS
            if is_own or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results, *(inner.arguments for inner in op.regions))
            if op.kind in ops.LOOPS:
                self.progressions.update(_progressions(op))

    def decode(self, offset: Value, tested: Sequence[Gap]) -> Decodings:
        found: Decodings = defaultdict(set)
        for decoding, subscript in self.subscripts(offset):
            self.split(subscript, decoding, found)
        for low, high, least in tested:  # As in `if thread == 0`.
            is_equal = least == 0 and Gap(high, low, 0) in tested
            if is_equal and low in self.varying and high not in self.varying:
                self.split(self.expand(low), ("equals", self.expand(high)), found)
        return found

    # From an offset to polynomials

    def expand(self, value: Value) -> Polynomial:
        """Offsets are right modulo 2^64, so unlike the prover this need not rule out wrapping."""
        op, prover = value.op, self.prover
        if op and op.kind is ops.wrap:
            subscript = prover.polynomial(op.operands[0])
            if op.operands[0] in self.workers or prover.proves(subscript):
                return subscript
        if op and op.kind in (ops.add, ops.mul) and self.is_address(value, _MAX_STEPS * 2):
            a, b = map(self.expand, op.operands)
            return a + b if op.kind is ops.add else a * b
        return prover.polynomial(value)

    def is_address(self, value: Value, depth: int) -> bool:
        """Whether `value` is a short sum of products, with a stride or a subscript in it."""
        parts = value.made_by(ops.add) or value.made_by(ops.mul)
        if not (parts and depth):
            return value in self.strides or value.made_by(ops.wrap) is not None
        return self.is_address(parts[1], depth // 2) or self.is_address(parts[0], depth - 1)

    def subscripts(self, offset: Value) -> Iterator[tuple[Decoding, Polynomial]]:
        """The subscript of each axis whose stride is not a constant, and then what is left."""
        prover, rest, strides, lengths = self.prover, self.expand(offset), set(self.strides), []
        for term in _terms(offset):
            factors = term.made_by(ops.mul)
            if wrapped := term.made_by(ops.wrap):
                lengths.append((term, wrapped[1]))
            elif factors and factors[0].made_by(ops.wrap) and factors[1] not in self.varying:
                strides.add(factors[1])
        used = [n for n in sorted(rest.unknowns) if prover.value(n) in strides]
        for number in used:
            subscript = rest.coefficient(number)
            rest -= subscript * Polynomial.unknown(number)
            yield ("axis", number), subscript
        # A host function can see one array in two shapes, whose last axes are not the same.
        shape = [n for n in used if self.is_host or prover.value(n) not in self.strides]
        yield ("last axis", *shape), rest
        for last, size in lengths:
            subscript, length = self.expand(last), prover.polynomial(size)
            if not self.varies(length) and (rest - subscript).is_multiple_of(length):
                yield ("modulo", length), subscript

    def varies(self, polynomial: Polynomial) -> bool:
        return any(self.prover.value(n) in self.varying for n in polynomial.unknowns)

    def parts(self, polynomial: Polynomial) -> tuple[dict[int, Polynomial], Polynomial]:
        """The steady coefficient of each varying unknown that has one, and the steady terms."""
        varying = {n for n in polynomial.unknowns if self.prover.value(n) in self.varying}
        coefficients = {n: polynomial.coefficient(n) for n in sorted(varying)}
        steady = [(m, c) for m, c in polynomial.terms.items() if varying.isdisjoint(m)]
        return {n: c for n, c in coefficients.items() if not self.varies(c)}, Polynomial(steady)

    def at_start(self, polynomial: Polynomial) -> Polynomial:
        """`polynomial` in the first iteration of the member's own loops."""
        for number in sorted(polynomial.unknowns, reverse=True):
            if progression := self.progressions.get(self.prover.value(number)):
                change = self.prover.polynomial(progression[0]) - Polynomial.unknown(number)
                polynomial += polynomial.coefficient(number) * change
        return polynomial

    # From a polynomial that the offset determines to others

    def split(self, known: Polynomial, decoding: Decoding, found: Decodings) -> None:
        if len(decoding) > _MAX_STEPS or not self.varies(known):
            return
        if known == Polynomial.unknown(known.last_unknown):
            self.note(self.prover.value(known.last_unknown), decoding, found)
        for model in dict.fromkeys((known, self.at_start(known))):
            coefficients, steady = self.parts(model)
            for radix in sorted(dict.fromkeys(coefficients.values()), key=_weight, reverse=True):
                quotient = Polynomial([((n,), 1) for n, c in coefficients.items() if c == radix])
                rest = known - quotient * radix
                if quotient != known and (bases := self.bases(rest, radix, steady)):
                    for base in bases:
                        self.split(quotient, (*decoding, ("//", radix, base)), found)
                        if model is known:
                            self.split(rest, (*decoding, ("%", radix, base)), found)
                    break

    def bases(self, rest: Polynomial, radix: Polynomial, steady: Polynomial) -> list[Polynomial]:
        """Steady values that `rest` is sure to be at or above, by less than `radix`'s magnitude."""
        proves = self.prover.proves
        width = -radix if all(c < 0 for c in radix.terms.values()) else radix
        rounded = steady if width.degree else steady - steady.constant % width.constant
        candidates = dict.fromkeys((rounded, steady, Polynomial()) if width != _ONE else (steady,))
        return [b for b in candidates if proves(rest - b) and proves(width - 1 - (rest - b))]

    def note(self, value: Value, decoding: Decoding, found: Decodings) -> None:
        """`value` is known. Go on to what it was made from."""
        op, polynomial = value.op, self.prover.polynomial
        if value is self.counter:
            found[_COUNTER].add(decoding)
        elif op and (op.kind in _POSITIONS or value in self.workers):
            found[op.kind, op.attributes.get("axis")].add(decoding)
        elif value in self.progressions:  # As in `range(thread, n, size)`.
            start, step = map(polynomial, self.progressions[value])
            if self.varies(start) and not self.varies(step):
                for base in self.bases(start, step, self.parts(start)[1]):
                    self.split(start, (*decoding, ("%", step, base)), found)
        elif op and (half := _half(op, self.prover)) and op.operands[1] not in self.varying:
            is_quotient, divisor = half
            whole = polynomial(op.operands[0])
            found[is_quotient, whole, divisor].add(decoding)
            for other in list(found[not is_quotient, whole, divisor]):
                pair = (decoding, other) if is_quotient else (other, decoding)
                self.split(whole, (("divmod", divisor, *pair),), found)


_ONE = Polynomial.of(1)


def _weight(radix: Polynomial) -> tuple[int, int]:
    """A guess at which radix is the greater."""
    return radix.degree, sum(map(abs, radix.terms.values()))


def _terms(offset: Value) -> Iterator[Value]:
    """Those of a sum that subscripts have built up, one after another."""
    for _ in range(2 * _MAX_STEPS):
        if not (parts := offset.made_by(ops.add)):
            break
        offset, term = parts
        yield term
    yield offset


def _half(op: Op, prover: Prover) -> tuple[bool, Polynomial] | None:
    """If `op` gives a quotient or a remainder: whether it is the quotient, and the divisor."""
    if op.kind in (ops.floordiv, ops.mod):
        return op.kind is ops.floordiv, prover.polynomial(op.operands[1])
    known = literal(op.operands[-1]) if op.operands else None
    if op.kind is ops.shr and known is not None and 0 <= known < 63:
        return True, Polynomial.of(1 << known)
    if op.kind is ops.and_ and known and known > 0 and not known & (known + 1):
        return False, Polynomial.of(known + 1)
    return None


def _progressions(loop: Op) -> Iterator[tuple[Value, tuple[Value, Value]]]:
    """The values that a loop moves only by a step, each with its start and that step."""
    if loop.kind is ops.for_:
        yield loop.regions[0].arguments[0], (loop.operands[0], loop.operands[2])
    for initial, argument, following, _ in ops.carried(loop):
        steps, pending, seen = set[Value | None](), [following], {argument}
        while pending and argument.type is int64 and not is_undefined(initial):
            value = pending.pop()
            if value in seen or is_undefined(value):
                continue
            seen.add(value)
            if value.op and value.op.kind in (ops.if_, ops.select):
                pending += ops.arms(value)
            else:
                terms = value.made_by(ops.add) or []
                steps.add(terms[terms[0] is argument] if argument in terms else None)
        if len(steps) == 1 and (step := steps.pop()):
            yield argument, (initial, step)
