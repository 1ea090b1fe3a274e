"""Writes saved results into the benchmarks page, its chart and the README's table.

A page is prose around a part that is generated, which lies between `_START` and `_END`.
"""

import re

from benchmarks import _chart, _peers
from benchmarks._chart import amount, times

_START = "<!-- `python -m benchmarks --publish` writes from here -->\n"
_END = "<!-- to here. -->\n"
_HEADLINES = (
    ("cuda", "matmul float16 4096x4096x4096", "float16 [matmul](examples/matmul.py) 4096³"),
    ("cuda", "attention 4x16x4096x128", "[Attention](examples/attention.py)"),
    ("cuda", "pendulum gradient 2^20", "One kernel's gradient (pendulums)"),
    ("cuda", "wave gradient 2048² x 400, float32 launches", "A wave simulation's gradient"),
    ("cuda", "training step, 2-block transformer 8x128x128", "A transformer's training step"),
    ("cuda", "launch, host time", "A launch, host time"),
    ("cpu", "mandelbrot 1024²", "Mandelbrot"),
    ("cpu", "matmul 2048 x 2048 x 2048, tiles of 128x128x128", "float32 matmul 2048³"),
    ("cpu", "pendulum gradient 2^16", "One kernel's gradient (pendulums)"),
    ("cpu", "wave gradient 200² x 500, float64 launches", "A wave simulation's gradient"),
    ("cpu", "training step, 2-block transformer 8x128x128", "A transformer's training step"),
)
"""The README's rows: a kind of device, a workload, and its title there."""
_PROCESSORS = {"znver3": "AMD Zen 3 (AVX2)", "znver5": "AMD Zen 5 (AVX-512)"}
_KINDS = "cuda", "metal", "cpu", "emulator"


def pages(root, results):
    """The text that each file under `root` should have, by its path."""
    ordered = sorted(results, key=lambda label: (_KINDS.index(_kind(label)), label))
    results = {label: results[label] for label in ordered}
    sections = "\n".join(_section(label, own) for label, own in results.items())
    best = {_hardware(label): _peers.best(own) for label, own in results.items()}
    readme, page = root / "README.md", root / "docs/benchmarks.md"
    return {
        readme: _filled(readme, _headlines(results)),
        page: _filled(page, sections),
        page.with_suffix(".svg"): _chart.draw(best),
    }


def _filled(path, text):
    before, _, rest = path.read_text("utf-8").partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise ValueError(f"{path} has no place for results")
    return f"{before}{_START}\n{text}\n{_END}{after}"


def _kind(label):
    return label.partition(":")[0]


def _hardware(label):
    description = re.sub(r", sm_\d+", "", label.partition(": ")[2])
    return re.sub(r"\w+", lambda word: _PROCESSORS.get(word[0], word[0]), description)


def _headlines(results):
    """Each from the machine that measured it last."""
    rows = []
    for kind, workload, title in _HEADLINES:
        found = [
            (label, result)
            for label, own in results.items()
            for result in _peers.best(own)
            if (_kind(label), result.workload) == (kind, workload)
        ]
        if found:
            label, result = max(found, key=lambda pair: pair[1].date)
            rows.append((title, _hardware(label), result.peer_name, times(result.ratio)))
    return _table(("With bounds checks on", "On", "Best peer", "Speed against it"), rows)


def _section(label, results):
    first, *_, last = sorted(2 * [result.date for result in results])
    when = f"on {first}" if first == last else f"between {first} and {last}"
    versions = ", ".join(sorted({result.version for result in results} - {""}))
    parts = [f"## {_hardware(label)}\n", f"Measured {when}{versions and ', with '}{versions}.\n"]
    for heading, own in (
        ("Best peer", _peers.best(results)),
        ("Baseline", _peers.baselines(results)),
    ):
        if own:
            columns = "Workload", "Wootz", heading, "Its figure", "Ratio", "Note"
            parts.append(_table(columns, map(_cells, own)))
    return "\n".join(parts)


def _cells(result):
    workload = re.sub(r"(?<=\s)([*<])(?=\s)", r"\\\1", result.workload)
    against = result.peer_name, amount(result.peer, result.unit), times(result.ratio)
    if result.peer_name == "limit":  # That is a target, and was not measured.
        against = "", "", ""
    return workload, amount(result.ours, result.unit), *against, result.note


def _table(columns, rows):
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in (columns, *rows))
    return "".join([head, "|---" * len(columns) + "|\n", *body])
