"""What kernels and host functions share. It loads nothing of the compiler until the first call."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Self

from wootz.launch import pytorch
from wootz.properties import cached_property

if TYPE_CHECKING:
    from wootz.launch.launcher import Launcher


class Compiled:
    """Once it has been called, its class is one whose `__call__` is the slot `_entry`, with no
    Python frame before the native code. PyTorch's tracers need that frame, so a tensor brings it
    back.
    """

    __slots__ = ("__dict__", "__weakref__", "_entry") if not TYPE_CHECKING else ()

    if TYPE_CHECKING:
        __name__: str
        __qualname__: str
        _entry: Callable[..., Any]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if pytorch.is_traced():
            from wootz.interop.torch.launches import launch

            return launch(self, arguments, keywords)
        return self._entry(*arguments, **keywords)

    def __init__(self, decorator: str, function: Callable[..., Any], **options: bool) -> None:
        if isinstance(function, staticmethod):
            function = function.__func__
        if not isinstance(function, FunctionType):
            raise TypeError(f"`wz.{decorator}` takes a Python function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._decorator = decorator
        self._function = function
        self._options: dict[str, Any] = {name: bool(value) for name, value in options.items()}
        self._entry = self._first_call

    @cached_property
    @abstractmethod
    def _launcher(self) -> Launcher[Any]: ...

    def __reduce__(self) -> str | tuple[Any, ...]:
        from wootz.launch.pickling import reduce_compiled

        return reduce_compiled(self)

    def _first_call(self, /, *arguments: Any, **keywords: Any) -> Any:
        self._launcher.owner, self._entry = self, self._launcher.plans.entry
        if not pytorch.holds_tensor([*arguments, *keywords.values()]):
            self.__class__ = _frameless(self.__class__)  # type: ignore[arg-type]
        return self._entry(*arguments, **keywords)

    def _regains_frame(self, arguments: Iterable[Any]) -> bool:
        """Whether a call with these must be made again, since it has only now got its frame."""
        if self.__call__ is not self._entry or not pytorch.holds_tensor(arguments):
            return False
        self.__class__ = type(self).__bases__[0]
        return True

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


@functools.cache
def _frameless(cls: type) -> Any:
    same = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(cls.__name__, (cls,), {"__call__": Compiled._entry, "__slots__": (), **same})
