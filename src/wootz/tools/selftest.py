"""Try every feature on every device, and print a report to paste into a bug.

A driver may crash or hang, so this process runs nothing on a device. Each group of checks runs in
a child, `checks/__main__.py`, which leaves what it has done so far in a folder.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import wootz as wz
from wootz.tools.checks import GROUPS
from wootz.tools.info import installation

_MOST_AT_ONCE = 4
_MOST_EXPLAINED = 3
_MOST_KERNELS, _MOST_CODE_LINES, _MOST_ERROR_LINES = 2, 250, 40


class Configuration(NamedTuple):
    device: str
    options: dict[str, str]

    def __str__(self) -> str:
        return " ".join([self.device, *self.options.values()])


class Failure(NamedTuple):
    """`code` has the kernels that the check compiled last, by the names of their files."""

    check: str
    error: str
    code: dict[str, str]


class Verdict(NamedTuple):
    """Of one group on one configuration, which the machine may lack: then `absence` says why."""

    description: str
    passed: int
    failures: list[Failure]
    absence: str

    def __str__(self) -> str:
        if self.failures:
            return "FAILED"
        return "ok" if self.passed else "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", action="append", help="only this device; may be repeated")
    parser.add_argument("--group", action="append", choices=GROUPS, help="only these checks")
    parser.add_argument("--api-version", choices=("3", "4"), help="only this one of Metal's")
    parser.add_argument("--compiler", choices=("msl", "air"), help="only this one of Metal's")
    parser.add_argument(
        "--timeout", type=_seconds, default=120, help="seconds for each group (default: 120)"
    )


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    """Exit with 0 if all is well and 1 if a check fails. Progress goes to standard error."""
    start, configurations = time.monotonic(), list(_configurations(arguments))
    groups = list(dict.fromkeys(arguments.group or GROUPS))
    outcomes: dict[tuple[str, str], Verdict] = {}
    with tempfile.TemporaryDirectory(prefix="wootz-selftest-") as scratch:
        pool = ThreadPoolExecutor(min(wz.device("cpu").threads, _MOST_AT_ONCE))  # type: ignore[attr-defined]
        try:
            jobs = {
                pool.submit(_try, each, group, Path(scratch), arguments.timeout): (str(each), group)
                for each, group in itertools.product(configurations, groups)
            }
            for job in as_completed(jobs):
                label, group = key = jobs[job]
                outcomes[key] = job.result()
                count = f"[{len(outcomes):>{len(str(len(jobs)))}}/{len(jobs)}]"
                print(f"{count} {label:<15} {group:<12} {outcomes[key]}", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    ordered = {key: outcomes[key] for key in jobs.values()}
    print(*_report(ordered, groups, time.monotonic() - start), sep="\n")
    if any(outcome.failures for outcome in outcomes.values()):
        return 1
    return 2 if all(outcome.absence for outcome in outcomes.values()) else 0


def _configurations(arguments: argparse.Namespace) -> Iterator[Configuration]:
    from wootz.runtime.cuda.driver import device_count

    present = ["metal"] * (sys.platform == "darwin")
    present += [f"cuda:{n}" if n else "cuda" for n in range(device_count())]
    present += ["cpu", *["emulator"] * bool(importlib.util.find_spec("ziglang")), "python"]
    for name in dict.fromkeys(arguments.device or present):
        if name not in present:
            name = wz.device(name).name  # It raises, unless the name is another for one present.
        if name not in ("metal", "emulator"):
            yield Configuration(name, {})
            continue
        for version in [arguments.api_version] if arguments.api_version else ["3", "4"]:
            for compiler in [arguments.compiler] if arguments.compiler else ["msl", "air"]:
                yield Configuration(name, {"api_version": version, "compiler": compiler})


def _try(configuration: Configuration, group: str, scratch: Path, limit: float) -> Verdict:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (journal := folder / "journal").touch()
    command = [sys.executable, "-P", "-X", "faulthandler", "-m", "wootz.tools.checks"]
    command += [group, configuration.device, json.dumps(configuration.options), str(folder)]
    # A cache of their own makes the children compile, and leaves the user's as it was.
    environment = os.environ | {"WOOTZ_CACHE_DIR": str(scratch / "cache")}
    with open(folder / "output", "w+", errors="replace") as output:
        try:
            status = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                timeout=limit,
            ).returncode
            ending = _ending(status) if status else ""
        except subprocess.TimeoutExpired:
            ending = f"It was stopped after {limit:g} s."
        output.seek(0)
        printed = output.read()
    facts: dict[str, str] = {"check": "start"}
    passed, failures = 0, []
    for line in journal.read_text().split("\n")[:-1]:
        facts |= (entry := json.loads(line))
        passed += "passed" in entry
        if "error" in entry:
            failures.append(Failure(facts["check"], entry["error"], _code(folder / facts["check"])))
    if ending:
        error = f"{printed}{ending} The group's later checks did not run."
        failures.append(Failure(facts["check"], error, _code(folder / facts["check"])))
    return Verdict(facts.get("description", ""), passed, failures, facts.get("absence", ""))


def _ending(status: int) -> str:
    if status < 0:
        return f"The process was killed by a signal: {signal.strsignal(-status)}."
    return f"The process ended with status {status}."


def _code(folder: Path) -> dict[str, str]:
    """For each kernel the code that its device was given, or for the CPU the IR."""
    by_kernel = {path.stem: path for path in sorted(folder.glob("*"), key=_ir_first)}
    last = list(by_kernel.values())[-_MOST_KERNELS:]
    return {path.name.split("-", 2)[2]: path.read_text("utf-8") for path in last}


def _ir_first(path: Path) -> tuple[str, bool]:
    return path.stem, path.suffix != ".ir"


def _report(
    outcomes: dict[tuple[str, str], Verdict], groups: list[str], seconds: float
) -> Iterator[str]:
    """Markdown, which also reads well as it is."""
    labels = list(dict.fromkeys(label for label, _ in outcomes))
    yield from ("", "### wootz selftest", "", "```text", *installation(), "")
    yield "  ".join([" " * 15, *groups])
    for label in labels:
        cells = (f"{outcomes[label, group]!s:<{len(group)}}" for group in groups)
        yield "  ".join([f"{label:<15}", *cells]).rstrip()
    yield ""
    for label in labels:
        own = [outcomes[label, group] for group in groups]
        yield f"{label:<15}  {max(outcome.absence or outcome.description for outcome in own)}"
    yield from ("```", "")
    failed = [(key, failure) for key, outcome in outcomes.items() for failure in outcome.failures]
    passed = sum(outcome.passed for outcome in outcomes.values())
    yield f"{passed} checks passed and {len(failed)} failed, in {seconds:.0f} s."
    explained: Counter[str] = Counter()
    for (label, group), failure in failed:
        heading = f"{label}: {group}.{failure.check}"
        if explained[failure.check] or explained.total() >= _MOST_EXPLAINED:
            yield from ("", f"Also {heading}: `{failure.error.strip().splitlines()[-1][:200]}`")
            continue
        explained[failure.check] += 1
        yield from ("", f"#### {heading}", *_fenced(failure.error, _MOST_ERROR_LINES))
        for name, text in failure.code.items():
            yield from ("", f"`{name}`:", *_fenced(text, _MOST_CODE_LINES))


def _fenced(text: str, most: int) -> list[str]:
    lines = text.strip().splitlines()
    if len(lines) > most:
        lines[most // 2 : -(most // 2)] = [f"[{len(lines) - most} lines are left out]"]
    return ["", "```text", *lines, "```"]
