"""All that a tuned kernel keeps between launches."""

from __future__ import annotations

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from wootz.errors import CompileError, DeviceError
from wootz.language.tracing import primitive
from wootz.launch.arguments import find_arrays
from wootz.launch.derivatives import duals
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import LAUNCH_KEYWORDS, Parameters, const_parameters
from wootz.launch.staging import choose_device
from wootz.launch.tuning import callbacks
from wootz.launch.tuning.cases import SHAPES, TYPES, VALUES, described, outline
from wootz.launch.tuning.results import ResultFile
from wootz.launch.tuning.trials import Candidate, Trials
from wootz.native import locks
from wootz.runtime import dlpack, watching

Names: TypeAlias = dict[str, Any]

MAX_CASES = 4096


class Tuner:
    """A ranking has the configurations that fit a case, the fastest first."""

    def __init__(
        self, kernel: Kernel, configs: list[Names], key: tuple[str, ...] | Callable[..., Any] | None
    ) -> None:
        self.kernel, self.configs, self.key = kernel, configs, key
        self.latest: Names | None = None
        self.rankings: dict[Hashable, list[Names]] = {}
        self._lock = locks.new()

        parameters = inspect.signature(kernel._function, follow_wrapped=False).parameters.values()
        consts, tuned = const_parameters(kernel._function), set[str]().union(*configs)
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "*")
        self.defaults = {name: value for name, value in defaults.items() if name not in tuned}
        self.tuned_defaults = {name: value for name, value in defaults.items() if name in tuned}
        self.consts = sorted(consts | tuned)
        self.usual_detail = SHAPES if key is None else TYPES
        named = key if isinstance(key, tuple) else ()
        self.details = dict.fromkeys([*self.consts, *named, "group_size"], VALUES)

    def launch(self, /, *arguments: Any, **keywords: Any) -> None:
        launch = TunedLaunch(self, arguments, keywords)
        self.latest = config = (self.rankings.get(launch.case) or self.rank(launch))[0]
        self.kernel(*arguments, **launch.completed(config))

    def differentiate(self, method: str, arguments: Sequence[Any], keywords: Names) -> None:
        launch = TunedLaunch(self, *_primals(arguments, keywords))
        case = method, launch.case
        ranking = self.rankings.get(case) or self.rankings.get(launch.case) or self.rank(launch)

        def attempt(config: Names) -> None:
            getattr(self.kernel, method)(*arguments, **launch.completed(config, keywords))

        self.latest = _first_that_fits(ranking, attempt)[0]
        if launch.case in self.rankings:
            self.rankings[case] = [self.latest]

    def inspect(self, query: Names, arguments: Sequence[Any], keywords: Names) -> str | bytes:
        launch, known = TunedLaunch(self, *_primals(arguments, keywords)), []
        with contextlib.suppress(DeviceError):  # Code can be shown for a device that is absent.
            chosen = self.rankings.get((query["derivative"], launch.case))
            known = chosen or self.rankings.get(launch.case) or TuningRun(launch).on_disk()

        def attempt(config: Names) -> Any:
            return self.kernel.inspect(*arguments, **query, **launch.completed(config, keywords))

        code: str | bytes = _first_that_fits([*known, *launch.candidates()], attempt)[1]
        return code

    @primitive
    def rank(self, launch: TunedLaunch) -> list[Names]:
        with self._lock:
            if ranking := self.rankings.get(launch.case):
                return ranking
            tuning = TuningRun(launch)
            if tuning.is_empty:
                return tuning.candidates
            ranking = self.rankings.get(tuning.identity) or tuning.on_disk() or tuning.run()
            if len(self.rankings) > MAX_CASES:
                self.rankings.clear()
            self.rankings[launch.case] = self.rankings[tuning.identity] = ranking
            return ranking


class TunedLaunch:
    """One launch of a tuned kernel. `given` has its arguments by name, with their defaults."""

    __slots__ = ("arguments", "case", "given", "keywords", "outlines", "tuner")

    def __init__(self, tuner: Tuner, arguments: Sequence[Any], keywords: Names) -> None:
        self.tuner, self.arguments, self.keywords = tuner, arguments, keywords
        self.given = given = dict(zip(tuner.positional, arguments, strict=False))
        if len(arguments) > len(given):
            given[tuner.rest] = arguments[len(given) :]
        for name, value in keywords.items():
            if name not in LAUNCH_KEYWORDS or (name == "group_size" and value is not None):
                given[name] = value
        for name, value in tuner.defaults.items():
            given.setdefault(name, value)

        places, detail, usual = [keywords.get("device")], tuner.details.get, tuner.usual_detail
        self.outlines = [
            outline(value, detail(name, usual), places) for name, value in given.items()
        ]
        if callable(tuner.key):
            self.outlines.append(outline(callbacks.key(tuner.key, arguments, given), VALUES, []))
        self.case = (*given, *self.outlines, *places)

    def candidates(self) -> list[Names]:
        """The configurations, without what the launch gives itself; and each only once."""
        left = ({k: v for k, v in c.items() if k not in self.given} for c in self.tuner.configs)
        return list({_described(config): config for config in left}.values())

    def completed(self, config: Names, keywords: Names | None = None) -> Names:
        """The keywords with which the plain kernel is launched."""
        tuner, found = self.tuner, (self.keywords if keywords is None else keywords) | config
        for name in ("groups", "grid"):
            if callable(function := found.get(name)):
                given = self.given
                consts = tuner.tuned_defaults | {k: given[k] for k in tuner.consts if k in given}
                found[name] = callbacks.sizes(function, consts | config, given)
        return found


class TuningRun:
    """The choice among the candidates for one launch, when this process has not yet made it."""

    def __init__(self, launch: TunedLaunch) -> None:
        self.launch, self.kernel = launch, launch.tuner.kernel
        self.candidates = launch.candidates()
        parameters = Parameters(self.kernel._function, LAUNCH_KEYWORDS)
        bound, _ = parameters.bind(launch.arguments, launch.keywords | self.candidates[0])
        self.arrays = find_arrays(bound, launch.keywords.get("device"))
        self.device = choose_device(launch.keywords.get("device"), self.arrays.values())

        named = dict(zip([*launch.given, "key="], launch.outlines, strict=False))
        code = self.kernel._function, self.kernel._group_size, self.kernel._options
        parts = described(code), _described(named), *map(_described, self.candidates)
        self.case = ", ".join(
            f"{name}: {view._dtype}{list(view._shape)}" for name, _, view, _ in self.arrays.values()
        )
        self.identity = self.device, parts  # A new lambda makes a new case, but not a new identity.
        self.file = ResultFile(self.device, self.kernel.__name__, self.case, "\n".join(parts))

    @property
    def is_empty(self) -> bool:
        """Whether the launch does nothing, and so can tell nothing of others in its case."""
        keywords = self.launch.completed(self.candidates[0])
        sizes = keywords.get("groups", keywords.get("grid"))
        return 0 in (sizes if isinstance(sizes, tuple | list) else [sizes])

    def on_disk(self) -> list[Names]:
        return [self.candidates[k] for k in self.file.read(len(self.candidates))]

    def run(self) -> list[Names]:
        if len(self.candidates) == 1 or self.device.name == "python":
            return self.candidates
        entries = [Candidate(_label(c), self.launch.completed(c)) for c in self.candidates]
        title = f"`{self.kernel.__name__}` on {self.device}" + f" for {self.case}" * bool(self.case)
        given = [array.given for array in self.arrays.values()]
        with watching.hidden(), dlpack.on_their_streams(self.device, given):
            trials = Trials(self.kernel._launcher, self.device, self.arrays, self.launch.arguments)
            times = trials.rank(title, entries)
        self.file.write([(k, entries[k].label, seconds) for k, seconds in times.items()])
        return [self.candidates[k] for k in times]


def _first_that_fits(
    configs: Sequence[Names], attempt: Callable[[Names], Any]
) -> tuple[Names, Any]:
    errors = []
    for config in configs:
        try:
            return config, attempt(config)
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _primals(arguments: Sequence[Any], keywords: Names) -> tuple[tuple[Any, ...], Names]:
    return (
        tuple(duals.separated(f"argument {k + 1}", value, {}) for k, value in enumerate(arguments)),
        {name: duals.separated(name, value, {}) for name, value in keywords.items()},
    )


def _described(names: Mapping[str, Any]) -> str:
    return described({name: names[name] for name in sorted(names)})


def _label(config: Names) -> str:
    shown = (f"{k}={getattr(v, '__name__', None) or reprlib.repr(v)}" for k, v in config.items())
    return ", ".join(shown) or "the defaults"
