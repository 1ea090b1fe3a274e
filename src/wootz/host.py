"""`@wz.jit`: functions in the kernel language that run on the CPU and return their results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from wootz.array.core import Array
from wootz.language.threads import Const
from wootz.launch.compiled import Compiled
from wootz.native import locks
from wootz.provenance import host_only

if TYPE_CHECKING:
    from wootz.frontend.captures import Observations
    from wootz.launch.host.launcher import HostLauncher

__all__ = ["HostFunction", "jit"]

_MAX_ITEMS = 64
"""Each item of a list is an argument, so a longer one should be an array."""


class HostFunction(Compiled):
    """A function that is compiled for the CPU when it is called. Compiled code may call it too."""

    is_inlined = True

    def __init__(
        self, function: Callable[..., Any], *, boundscheck: bool = True, fastmath: bool = False
    ) -> None:
        super().__init__("jit", function, boundscheck=boundscheck, fastmath=fastmath)

    @locks.once
    def _launcher(self) -> HostLauncher:
        from wootz.array.routines import serve
        from wootz.launch.host.launcher import HostLauncher
        from wootz.launch.specialise import Options

        return HostLauncher(self._function, Options(**self._options), Array, serve)

    def inspect(
        self, /, *arguments: Any, target: str = "ir", after: str | None = None, **keywords: Any
    ) -> str:
        """The code that this call would run: "ir", "llvm" or "asm"; or its IR `after` a pass."""
        from wootz.launch.inspection import Query

        return str(self._launcher.inspect(Query(target, after), arguments, keywords))


@overload
def jit(
    function: Callable[..., Any], /, *, boundscheck: bool = True, fastmath: bool = False
) -> HostFunction: ...
@overload
def jit(
    *, boundscheck: bool = True, fastmath: bool = False
) -> Callable[[Callable[..., Any]], HostFunction]: ...
@host_only
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    boundscheck: bool = True,
    fastmath: bool = False,
) -> HostFunction | Callable[[Callable[..., Any]], HostFunction]:
    """Compile a function for the CPU, as `@wz.jit` or with options.

    It may allocate arrays, work on whole arrays, run `wz.batch` loops, and return results.
    `boundscheck` is as for `wz.kernel`, and `fastmath` changes nothing.
    """
    make = functools.partial(HostFunction, boundscheck=boundscheck, fastmath=fastmath)
    return make if function is None else make(function)


@jit
def derivative(function: Const, *arguments: Any) -> Any:
    return function(*_unpacked(arguments))


class _Dict(NamedTuple):
    keys: tuple[Any, ...]
    values: tuple[Any, ...]


class _List(NamedTuple):
    items: tuple[Any, ...]


def _packed(tree: Any) -> Any:
    """`tree` with its dicts and short lists as tuples, since only those can be arguments."""
    if type(tree) is dict and all(isinstance(key, str) for key in tree):
        return _Dict(tuple(tree), _packed(tuple(tree.values())))
    if type(tree) is list and len(tree) <= _MAX_ITEMS:
        return _List(_packed(tuple(tree)))
    return tuple(map(_packed, tree)) if type(tree) is tuple else tree


def _unpacked(tree: Any) -> Any:
    if isinstance(tree, _Dict):
        return {key: _unpacked(tree.values[k]) for k, key in enumerate(tree.keys)}
    if isinstance(tree, _List):
        return [_unpacked(item) for item in tree.items]
    if isinstance(tree, tuple) and not hasattr(tree, "_fields"):
        return tuple(_unpacked(item) for item in tree)
    return tree


def run(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile and call `function`, for `wz.grad` and its kin."""
    return derivative(function, *_packed(arguments))


def observe(function: Callable[..., Any], *arguments: Any) -> Observations:
    """What `run` would read of the host's objects."""
    return derivative._launcher.observe((function, *_packed(arguments)))
