"""The graph of deferred array operations, and how one element of it is computed.

`@wz.fuse` builds it from arrays on a device, and a host function from arrays in the IR. Nodes are
shared, so a graph is flattened to a `StraightLine` with a step for each, and never walked as a
tree. `evaluated` follows the steps. A fused kernel inlines it, and the front end runs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from wootz.dtypes import DType

Size = TypeVar("Size")
Memory = TypeVar("Memory")

Element: TypeAlias = Any
"""A number, or a tuple of them, in whatever form the steps' functions take it."""

StepFunction: TypeAlias = Callable[..., Element]

LoopPlaces: TypeAlias = tuple[int | None, ...] | None
"""For each axis of a value, the loop's axis that it runs along, counted from -1 backwards. An
axis of size 1 may have `None`. In place of them all, `None` lines them up as broadcasting does.
"""


class Domain(NamedTuple):
    """The shape that a reduction reads, and the axes that it reduces."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def kept(self) -> tuple[int, ...]:
        """The shape of a result that keeps its axes."""
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.shape))


class Node(Generic[Size, Memory]):
    """An array in a graph. Once it has its `array` in memory, it is a leaf. Until then it is:

    - `function` of the matching elements of `inputs`, which are nodes and other operands;
    - with a `domain`, its one input reduced by `function` from `identity`, keeping the axes; or
    - with `axes`, a view of its one input, where that has the axis `axes[k]` as its own axis `k`.
    """

    array: Memory | None = None
    domain: Domain | None = None
    identity: Element = None
    axes: tuple[int | None, ...] | None = None

    def __init__(
        self,
        shape: tuple[Size, ...],
        dtype: DType,
        function: StepFunction | None = None,
        inputs: Sequence[object] = (),
    ) -> None:
        self.shape, self.dtype, self.function, self.inputs = shape, dtype, function, inputs

    def become_leaf(self, array: Memory) -> None:
        self.array, self.inputs, self.domain, self.axes = array, (), None, None


N = TypeVar("N", bound=Node[Any, Any])


def reached(
    roots: Iterable[object], kind: type[N], enters: Callable[[N], object] | None = None
) -> list[N]:
    """Each node that `roots` are made from, once, and after its inputs.

    `enters` sees a node first, and says whether its inputs matter.
    """
    found: list[N] = []
    seen: set[N] = set()
    path: list[N] = []
    stack = [iter(roots)]
    while stack:
        for node in stack[-1]:
            if isinstance(node, kind) and node not in seen:
                seen.add(node)
                path.append(node)
                stack.append(iter(node.inputs if not enters or enters(node) else ()))
                break
        else:
            stack.pop()
            if path:
                found.append(path.pop())
    return found


Step: TypeAlias = tuple[StepFunction, tuple[int, ...], Element]
"""A function, its inputs, and for a reduction its identity. An input is the number of an earlier
step, or `~k` for the operand `k`.
"""


class CannotFuse(Exception):
    """A reduction does not lie in the program's domain."""


class StraightLine(Generic[Size, Memory]):
    """Steps and their operands. It can hold only the reductions over its `domain`."""

    def __init__(self, domain: Domain | None = None) -> None:
        self.steps: dict[Step, int] = {}
        self.dtypes: dict[int, DType] = {}
        self.operands: list[object] = []
        self._domain = domain
        self._known: dict[tuple[int, LoopPlaces], int] = {}

    def operand(self, value: object) -> int:
        self.operands.append(value)
        return -len(self.operands)

    def given(self, node: Node[Size, Memory], number: int) -> None:
        """Say where a reduction's result is to be found."""
        self._known[id(node), None] = number

    def add(self, node: object, places: LoopPlaces = None) -> int:
        """The number of `node`'s value."""
        if not isinstance(node, Node):
            return self.operand(node)
        if places is not None:
            own = places[len(places) - len(node.shape) :]
            places = tuple([None if n == 1 else at for n, at in zip(node.shape, own, strict=True)])
            if all(at in (None, k) for k, at in enumerate(places, -len(places))):
                places = None
        key = id(node if node.array is None else node.array), places
        if key not in self._known:
            self._known[key] = self._translate(node, places)
        return self._known[key]

    def _translate(self, node: Node[Size, Memory], places: LoopPlaces) -> int:
        if node.array is not None:
            return self.operand(self.placed(node.array, places))
        if node.axes is not None:
            (base,), own = node.inputs, places or range(-len(node.shape), 0)
            assert isinstance(base, Node)
            found = dict(zip(node.axes, own, strict=True))
            return self.add(base, tuple(map(found.get, range(len(base.shape)))))
        if node.domain and (places is not None or node.domain != self._domain):
            raise CannotFuse
        assert node.function
        step = node.function, tuple([self.add(x, places) for x in node.inputs]), node.identity
        number = self.steps.setdefault(step, len(self.steps))
        self.dtypes[number] = node.dtype
        return number

    def placed(self, array: Memory, places: LoopPlaces) -> Memory:
        """`array` along the loop's axes. A graph with no views needs nothing done."""
        return array


class Elements(Protocol):
    def __getitem__(self, number: int, /) -> Element: ...


def evaluated(
    steps: Sequence[Step],
    operands: Elements,
    totals: Sequence[Element] = (),
    known: tuple[int | None, Element] = (None, None),
) -> list[Element]:
    """The value of each step. `totals` has those of the reductions, and `known` the number and
    value of one more.
    """
    values: list[Element] = [None for _ in steps]
    for k, (function, inputs, identity) in enumerate(steps):
        if k == known[0]:
            values[k] = known[1]
        elif identity is None:
            values[k] = function(*[value_of(number, values, operands) for number in inputs])
        else:
            values[k], totals = totals[0], totals[1:]
    return values


def value_of(number: int, values: Elements, operands: Elements) -> Element:
    return values[number] if number >= 0 else operands[~number]
