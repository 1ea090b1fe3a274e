"""Names that mean the same in a kernel, on NumPy's values and on a `wz.Array`.

The front end knows such a name by its identity or class, or inlines its Python. On the host, an
argument that has `_wootz_functions` supplies the function of that name, so this layer need not
know what an array is.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import ParamSpec, TypeAlias

from wootz.operands import Result
from wootz.subclasses import require_plain

P = ParamSpec("P")


class Generic(ABC):
    """`name` is its path from `wootz`, such as "exp" or "linalg.det"."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.__name__ = name.rpartition(".")[2]

    @abstractmethod
    def on_host(self, *arguments: object, **keywords: object) -> Result:
        """The call that has no `wz.Array` in it."""

    def __call__(self, /, *arguments: object, **keywords: object) -> Result:
        functions = functions_of([*arguments, *keywords.values()] if keywords else arguments)
        function = self.on_host if functions is None else functions[self.name]
        return function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"wootz.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        """By its public name, which outlasts the layout of the package."""
        import pkgutil

        return pkgutil.resolve_name, (f"wootz:{self.name}",)


FunctionTable: TypeAlias = Mapping[str | Generic, Callable[..., Result]]
"""What a kind of array does for each elementwise name, and for each of NumPy's other functions."""


def functions_of(values: Iterable[object]) -> FunctionTable | None:
    for value in values:
        found: FunctionTable | None = getattr(value, "_wootz_functions", None)
        if found is None and (type(value) is list or type(value) is tuple):
            found = functions_of(value)
        if found is not None:
            return found
    return None


class _Written(Generic):
    __wrapped__: Callable[..., Result]
    is_inlined = True

    def __init__(self, function: Callable[..., Result]) -> None:
        super().__init__(function.__name__)
        functools.update_wrapper(self, function)

    def on_host(self, /, *arguments: object, **keywords: object) -> Result:
        require_plain(*arguments, *keywords.values())
        return self.__wrapped__(*arguments, **keywords)


def generic(function: Callable[P, Result], /) -> Callable[P, Result]:
    """Hand calls on a `wz.Array` to the array function of the same name."""
    return _Written(function)
