"""The little of Objective-C and PyObjC that Metal's objects rest on."""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System

T = TypeVar("T")
Size: TypeAlias = tuple[int, int, int]


class NSObject:
    since: ClassVar[int] = 0
    """The first macOS that has the class."""

    def __init__(self, system: System) -> None:
        self.system = system

    def init(self) -> Self:
        return self

    def respondsToSelector_(self, selector: str) -> bool:
        return hasattr(self, selector.replace(":", "_"))


_identified = weakref.WeakValueDictionary[int, NSObject]()


def pyobjc_id(instance: NSObject) -> int:
    """Its address, which does not retain it."""
    _identified[id(instance)] = instance
    return id(instance)


def objc_object(*, c_void_p: int) -> NSObject:
    if (instance := _identified.get(c_void_p)) is None:
        raise Misuse(ValidationRule.OBJECT, f"{c_void_p:#x} is taken for one")
    return instance


class Class:
    """A class that callers make instances of, by `alloc().init()`."""

    def __init__(self, kind: type[NSObject], system: System) -> None:
        self._kind = kind
        self._system = system

    def alloc(self) -> NSObject:
        return self._kind(self._system)


class _Newer(Generic[T]):
    """A method that older systems lack."""

    def __init__(self, macos: int, method: Callable[..., T]) -> None:
        self.since = macos
        self.__wrapped__ = method

    def __get__(self, instance: NSObject, owner: type) -> Callable[..., T]:
        if instance.system.macos < self.since:
            name = self.__wrapped__.__name__
            raise AttributeError(f"{owner.__name__!r} object has no attribute {name!r}")
        return lambda *arguments: self.__wrapped__(instance, *arguments)


def since(macos: int) -> Callable[[Callable[..., T]], _Newer[T]]:
    """Mark a selector that came with `macos`, where that is later than the oldest pose."""
    return lambda method: _Newer(macos, method)


class NSError:
    """`underlying` is the exception that a Python program should see for it."""

    def __init__(self, description: str, underlying: Exception | None = None) -> None:
        self._description = description
        self._underlying = underlying

    def localizedDescription(self) -> str:
        return self._description

    def userInfo(self) -> dict[str, Exception]:
        return {} if self._underlying is None else {"NSUnderlyingError": self._underlying}


Result: TypeAlias = tuple[T | None, NSError | None]
"""What a selector that ends in `error:` gives."""


class DispatchData:
    """The result of `dispatch_data_create`, which copies when it is given no destructor."""

    def __init__(self, data: Any, size: int, queue: None, destructor: None) -> None:
        self.content = memory(data, size).tobytes()


class _Pools(threading.local):
    depth = 0


_pools = _Pools()


class autorelease_pool:
    def __enter__(self) -> None:
        _pools.depth += 1

    def __exit__(self, *exception: object) -> None:
        _pools.depth -= 1


def autoreleased(what: str) -> None:
    """Outside a pool, such an object lives until its thread ends."""
    if not _pools.depth:
        raise Misuse(ValidationRule.AUTORELEASE_POOL, f"{what} would leak")


def unsigned(value: int) -> int:
    """An `NSUInteger` argument."""
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"depythonifying 'unsigned long long', got {value!r}")
    return int(value)


def signed_char(value: int) -> int:
    """The byte in an argument that PyObjC declares as a `char`."""
    if not -128 <= operator.index(value) < 128:
        raise ValueError(f"depythonifying 'char', got {value!r} of wrong magnitude")
    return value & 0xFF


def size(value: Sequence[int]) -> Size:
    """An `MTLSize` argument."""
    width, height, depth = map(unsigned, value)
    return width, height, depth


def memory(data: Any, length: int) -> memoryview:
    """A `void*` argument whose length is another argument."""
    view = memoryview(data).cast("B")
    if len(view) < unsigned(length):
        raise ValueError(f"Requesting buffer of {length}, have buffer of {len(view)}")
    return view[:length]


def output(placeholder: None) -> None:
    """An `NSError**` argument."""
    if placeholder is not None:
        raise ValueError("an output argument must be None")
