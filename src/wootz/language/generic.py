"""Names that mean the same in a kernel, on NumPy's values and on a `wz.Array`.

The front end knows such a name by its identity or class, or inlines its Python. On the host, an
argument that has `_wootz_functions` supplies the function of that name, so this layer need not
know what an array is.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

from wootz.subclasses import require_plain

F = TypeVar("F", bound=Callable[..., Any])


class Generic(ABC):
    """`name` is its path from `wootz`, such as "exp" or "linalg.det"."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.__name__ = name.rpartition(".")[2]

    @abstractmethod
    def on_host(self, *arguments: Any, **keywords: Any) -> Any:
        """The call that has no `wz.Array` in it."""

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        functions = _functions_of([*arguments, *keywords.values()] if keywords else arguments)
        function = self.on_host if functions is None else functions[self.name]
        return function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"wootz.{self.name}"


def _functions_of(values: Iterable[Any]) -> Mapping[str, Callable[..., Any]] | None:
    for value in values:
        found: Mapping[str, Callable[..., Any]] | None = getattr(value, "_wootz_functions", None)
        if found is None and type(value) in (list, tuple):
            found = _functions_of(value)
        if found is not None:
            return found
    return None


class _Written(Generic):
    __wrapped__: Callable[..., Any]
    is_inlined = True

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        super().__init__(name or function.__name__)
        functools.update_wrapper(self, function)

    def on_host(self, /, *arguments: Any, **keywords: Any) -> Any:
        require_plain(*arguments, *keywords.values())
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__


@overload
def generic(function: F, /) -> F: ...
@overload
def generic(*, name: str) -> Callable[[F], F]: ...
def generic(function: Any = None, /, *, name: str | None = None) -> Any:
    """Hand calls on a `wz.Array` to the array function `name`, which is by default its own."""
    return _Written(function, name) if function else functools.partial(_Written, name=name)
