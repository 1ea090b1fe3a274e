"""The `@wz.autotune` decorator. It loads nothing of the compiler until the kernel is first used."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from wootz.launch.kernel import Kernel
from wootz.launch.parameters import LAUNCH_KEYWORDS
from wootz.native import locks
from wootz.provenance import host_only

if TYPE_CHECKING:
    from wootz.frontend.captures import Observations
    from wootz.launch.tuning.tuner import Tuner

Config: TypeAlias = dict[str, Any]
Configs: TypeAlias = Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]]
Key: TypeAlias = str | Iterable[str] | Callable[..., Any] | None


@host_only
def autotune(configs: Configs, key: Key = None) -> Callable[[Callable[..., Any]], TunedKernel]:
    """Launch a kernel with whichever of `configs` is the fastest on the launch's device.

    Each is a dict of values for `Const` parameters and for `group_size`; one dict of lists stands
    for all their combinations. They are timed again for other types, for other compile-time values
    and for each `key`: the values of the arguments that it names (for an array, its shape), or
    what it returns if it is a function of them. By default that is the shape of every array.
    """
    if callable(configs):
        raise TypeError(
            '`wz.autotune` needs configurations, as in `@wz.autotune([{"N": 64}, ...])`'
        )
    return functools.partial(TunedKernel, configs=_read_configs(configs), key=key)


class TunedKernel(Kernel):
    """A kernel that chooses some of its own arguments. A launch that passes one overrules that.

    `grid=` and `groups=` may be functions of the choice.
    """

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **keywords: Any) -> None: ...

    def __init__(self, function: Callable[..., Any], configs: list[Config], key: Key) -> None:
        if isinstance(function, TunedKernel):
            raise TypeError(f"`{function.__name__}` is tuned already; give it one list of configs")
        if isinstance(function, Kernel):
            super().__init__(function._function, **function._options)
            self._group_size = function._group_size
        else:
            super().__init__(function)
        self._configs = configs
        self._key = key if key is None or callable(key) else _as_names(key)

        signature, tuned = inspect.signature(self._function), set[str]().union(*configs)
        self._check(signature.parameters, tuned)
        self.__signature__ = signature.replace(parameters=_left(signature.parameters, tuned))

    def _check(self, parameters: Mapping[str, inspect.Parameter], tuned: set[str]) -> None:
        keyed = self._key if isinstance(self._key, tuple) else ()
        for name in sorted(tuned - {"group_size"}) + list(keyed):
            where = "a configuration" if name in tuned else "`key`"
            if name not in parameters:
                raise ValueError(f"{where} names `{name}`, which `{self.__name__}` does not take")
            if name in tuned and (name in LAUNCH_KEYWORDS or parameters[name].kind not in _BY_NAME):
                raise ValueError(f"`{name}` cannot be tuned, since it cannot be passed by name")

    @property
    def configs(self) -> list[Config]:
        """All that it chooses among."""
        return [dict(config) for config in self._configs]

    @property
    def best_config(self) -> Config | None:
        """What its last launch chose, if it has had one."""
        return None if self._tuner.latest is None else dict(self._tuner.latest)

    @locks.once
    def _tuner(self) -> Tuner:
        from wootz.launch.tuning.tuner import Tuner

        return Tuner(super()._seeing(self._seen), self._configs, self._key)

    def _seeing(self, seen: Observations | None) -> Kernel:
        tuned = TunedKernel(super()._seeing(None), self._configs, self._key)
        tuned._seen = seen
        return tuned

    def _first_call(self, /, *arguments: Any, **keywords: Any) -> None:
        self._entry = self._tuner.launch
        self._tuner.launch(*arguments, **keywords)

    def inspect(
        self,
        /,
        *arguments: Any,
        target: str = "ir",
        after: str | None = None,
        arch: str | None = None,
        derivative: str | None = None,
        **launch: Any,
    ) -> Any:
        """The code of the choice that has been made for this launch, or else of the first
        configuration that fits. Nothing is timed.
        """
        query = {"target": target, "after": after, "arch": arch, "derivative": derivative}
        return self._tuner.inspect(query, arguments, launch)

    def _launch_derivative(self, name: str, arguments: Sequence[Any], launch: Any) -> None:
        """With the fastest configuration whose derivative fits."""
        self._tuner.differentiate(name, arguments, launch)


_BY_NAME = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


def _left(parameters: Mapping[str, inspect.Parameter], tuned: set[str]) -> list[inspect.Parameter]:
    """The parameters that a launch gives. Those after a tuned one must be given by name."""
    left, has_gap = [], False
    for name, parameter in parameters.items():
        has_gap |= name in tuned
        if has_gap and parameter.kind in _BY_NAME:
            parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        left += [parameter] * (name not in tuned)
    return sorted(left, key=lambda parameter: parameter.kind)


def _as_names(key: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(key) if isinstance(key, Iterable) and not isinstance(key, str) else (key,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"`key` must be the names of arguments, or a function of them, not {key!r}")
    return names


def _read_configs(configs: Any) -> list[Config]:
    if isinstance(configs, Mapping):
        for name, choices in configs.items():
            if isinstance(choices, str) or not isinstance(choices, Iterable):
                raise TypeError(f"`{name}` needs a list of values to choose among, not {choices!r}")
        rows = itertools.product(*configs.values())
        configs = [dict(zip(configs, row, strict=True)) for row in rows]
    found = list(configs) if isinstance(configs, Iterable) else [configs]
    for config in found:
        if not (isinstance(config, Mapping) and all(isinstance(name, str) for name in config)):
            raise TypeError(f'a configuration is a dict such as `{{"N": 64}}`, not {config!r}')
    if not found:
        raise ValueError("`wz.autotune` needs at least one configuration")
    return list(map(dict, found))
