"""Pure array operations that a trace may put off, and the arrays that they will make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from wootz.array.core import Array, Template
from wootz.autodiff.cells import Form, form_of
from wootz.autodiff.operations import Pure
from wootz.dtypes import DType
from wootz.language.graph import Element, StepFunction
from wootz.runtime.base import Buffer


class ReducedAxes(NamedTuple):
    """`op` combines, from `identity`, the elements that `lift` has made into `dtype`."""

    axes: tuple[int, ...]
    lift: StepFunction
    op: StepFunction
    identity: Element
    dtype: DType


class Deferrable:
    """An `operation` on operands of certain forms, whose one result is packed and like `model`.

    If it has a `function` it can be fused: that gives each element from the operands' own, or with
    a `reduction`, from a total and the `extras`. `conversions` are for numbers among those.
    """

    def __init__(
        self,
        operation: Pure,
        model: Array,
        shape: tuple[int, ...],
        dtype: DType,
        function: StepFunction | None = None,
        reduction: ReducedAxes | None = None,
        extras: Sequence[object] = (),
        conversions: Sequence[tuple[int, Callable[[Any], Any]]] = (),
    ) -> None:
        self.operation, self.function, self.reduction = operation, function, reduction
        self.extras, self.conversions = extras, conversions
        self.template = Template.packed(model.device, dtype, shape, model.storage)
        self.form = form_of(self.template.at(Placeholder(model), 0, True))

    @property
    def is_differentiable(self) -> bool:
        return self.operation.is_differentiable and self.form.is_inexact

    def converted(self, operands: Sequence[Any]) -> list[Any]:
        given = list(operands)
        for k, convert in self.conversions:
            if type(given[k]) in (int, float):
                given[k] = convert(given[k])
        return given


Describe = Callable[..., Deferrable | None]
"""Takes an operation's fixed arguments and then its operands, whose elements it must not read."""


class Placeholder(Buffer):
    """No memory, but in the place and of the kind of that of `model`."""

    def __init__(self, model: Array | Form) -> None:
        super().__init__(model.device, 0, 0)
        self.storage = model.storage


def described(
    describe: Describe, fixed: tuple[Any, ...], operands: Sequence[Any]
) -> Deferrable | None:
    """The operation, unless it has an array that is empty, complex or private."""
    forms = {k: form_of(x) for k, x in enumerate(operands) if isinstance(x, Array)}
    blanks = {k: form.at(Placeholder(form), 0, True) for k, form in forms.items()}
    kind = describe(*fixed, *[blanks.get(k, x) for k, x in enumerate(operands)]) if forms else None
    for form in (*forms.values(), kind.form) if kind else ():
        if not form.nbytes or form.dtype.kind == "c" or form.storage == "private":
            return None
    return kind


class Owner(Protocol):
    def compute(self) -> None:
        """Give memory to all its lazy arrays."""

    def viewed(self, x: Lazy, template: Template, offset: int, writable: bool) -> Lazy: ...


class Lazy(Array):
    """A view of what an operation will make. It becomes a plain `Array` when asked for its memory.

    `_pending` has its owner, the number of that operation, whether it is active, and the form of
    all that it makes.
    """

    __slots__ = ()

    _pending: tuple[Owner, int, bool, Form]

    def __getattr__(self, name: str) -> object:
        if name not in ("_buffer", "_words"):
            raise AttributeError(f"'Array' object has no attribute {name!r}")
        self._pending[0].compute()
        return getattr(self, name)

    @property
    def device(self) -> Any:
        return self._pending[3].device

    @property
    def storage(self) -> str | None:
        return self._pending[3].storage

    def _seen(self, template: Template, offset: int, writable: bool) -> Array:
        if template._dtype is not self._dtype:
            return super()._seen(template, offset, writable)
        return self._pending[0].viewed(self, template, offset, writable and self._writable)

    def become(self, whole: Array) -> None:
        self._buffer = whole._buffer
        self._words = form_of(self).at(whole._buffer, self._offset, self._writable)._words
        del self._pending
        self.__class__ = Array  # type: ignore[assignment]
