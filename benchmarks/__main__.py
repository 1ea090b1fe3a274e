"""Runs each workload beside its peers, checks the results, and prints medians and ratios."""

import argparse
import importlib
import pkgutil
from pathlib import Path

import benchmarks
import wootz as wz
from benchmarks import _chart, _saved
from benchmarks.harness import ROWS, keep_freed_memory

_COLUMNS = "{:<36} {:>10}  {:<20} {:>10} {:>8} {:>7}  {}"


def show_heading(device):
    print(f"\n{device}")
    print(_COLUMNS.format("workload", "Wootz", "peer", "", "ratio", "target", ""))


def show(result):
    verdict = "" if result.target is None else "met" if result.ratio >= result.target else "MISSED"
    ours, peer = (_chart.amount(value, result.unit) for value in (result.ours, result.peer))
    target = f"{result.target}x" if result.target else ""
    note = "; ".join(filter(None, (verdict, result.note)))
    print(
        _COLUMNS.format(
            result.workload, ours, result.peer_name, peer, f"{result.ratio:.2f}x", target, note
        ),
        flush=True,
    )


def measured(devices, names):
    """Each result as it comes, after the name and description of its device."""
    for device in devices:
        kind, label = device.name.partition(":")[0], f"{device.name}: {device.description}"
        own = [(name, row) for name, kinds, row in ROWS if kind in kinds and name in names]
        if own:
            show_heading(label)
        for name, measure in own:
            try:
                for result in measure(device):
                    show(result)
                    yield label, result
            except ModuleNotFoundError as error:
                print(f"{name}: not run, since {error.name} is not installed")


def main(arguments=None):
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if not module.name.startswith(("_", "triton")):
            importlib.import_module(f"benchmarks.{module.name}")
    names = sorted({name for name, _, _ in ROWS})
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"by default all of: {', '.join(names)}")
    parser.add_argument("--device", action="append", help="by default every device present")
    parser.add_argument("--save", type=Path, metavar="JSON", help="write the results here")
    parser.add_argument(
        "--load",
        type=Path,
        action="append",
        default=[],
        metavar="JSON",
        help="start from saved results, and measure only the rows and devices that are named; "
        "of two results for one workload and peer, the later counts",
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the results here")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows).difference(names):
        parser.error(f"there is no row {min(unknown)}")
    try:
        results = _saved.load(options.load)
        measures = options.rows or options.device or not options.load
        devices = [*map(wz.device, options.device or wz.devices())] if measures else []
    except (OSError, ValueError, wz.DeviceError) as error:
        parser.error(str(error))
    for label, own in results.items():
        show_heading(label)
        for result in own.values():
            show(result)
    if options.save:
        _saved.save(options.save, results)
    for label, result in measured(devices, options.rows or names):
        _saved.add(results, label, result)
        if options.save:  # At once, since a later row may never end.
            _saved.save(options.save, results)
    if options.chart:
        options.chart.write_text(_chart.draw(results), "utf-8")


if __name__ == "__main__":
    keep_freed_memory()
    main()
