"""What kernels and host functions share. It loads nothing of the compiler until the first call."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Self

from wootz.properties import cached_property

if TYPE_CHECKING:
    from wootz.launch.launcher import Launcher


class Compiled:
    # As a slot, `__call__` can be this object's own native entry, with no Python frame before it.
    __slots__ = ("__call__", "__dict__", "__weakref__") if not TYPE_CHECKING else ()

    if TYPE_CHECKING:
        __name__: str
        __qualname__: str

        def __call__(self, /, *arguments: Any, **keywords: Any) -> Any: ...

    def __init__(self, decorator: str, function: Callable[..., Any], **options: bool) -> None:
        if isinstance(function, staticmethod):
            function = function.__func__
        if not isinstance(function, FunctionType):
            raise TypeError(f"`wz.{decorator}` takes a Python function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._decorator = decorator
        self._function = function
        self._options = {name: bool(value) for name, value in options.items()}
        object.__setattr__(self, "__call__", self._first_call)

    @cached_property
    @abstractmethod
    def _launcher(self) -> Launcher[Any]: ...

    def __reduce__(self) -> str | tuple[Any, ...]:
        from wootz.launch.pickling import reduce_compiled

        return reduce_compiled(self)

    def _first_call(self, /, *arguments: Any, **keywords: Any) -> Any:
        entry, self._launcher.owner = self._launcher.plans.entry, self
        object.__setattr__(self, "__call__", entry)
        return entry(*arguments, **keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """In a class, it is a method if its first parameter is `self`, and else static."""
        code = self._function.__code__
        is_method = code.co_argcount and code.co_varnames[0] == "self"
        return MethodType(self, instance) if is_method and instance is not None else self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<wootz {self._decorator} {self.__qualname__}>"
