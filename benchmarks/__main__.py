"""Runs each workload beside its peers, checks the results, and prints medians and ratios."""

import argparse
import datetime
import importlib
import pkgutil
from pathlib import Path

import benchmarks
import wootz as wz
from benchmarks import _pages, _peers, _saved
from benchmarks._chart import amount, times
from benchmarks.harness import ROWS, keep_freed_memory

ROOT = Path(__file__).parents[1]
_COLUMNS = "{:<52} {:>10}  {:<20} {:>10} {:>8} {:>7}  {}"


def show(result):
    verdict = "" if result.target is None else "met" if result.ratio >= result.target else "MISSED"
    ours, peer = (amount(value, result.unit) for value in (result.ours, result.peer))
    target = f"{result.target}x" if result.target else ""
    note = "; ".join(filter(None, (verdict, result.note)))
    cells = result.workload, ours, result.peer_name, peer, times(result.ratio), target, note
    print(_COLUMNS.format(*cells), flush=True)


def label_of(device):
    kind = device.name.partition(":")[0]
    host = f", on {wz.device('cpu').description}" if kind == "emulator" else ""
    return f"{kind}: {device.description}{host}"


def measured(device, names):
    """The results of each row, as it ends. They are shown as they come."""
    kind, today = device.name.partition(":")[0], datetime.date.today().isoformat()
    own = [(name, row) for name, kinds, row in ROWS if kind in kinds and name in names]
    if own:
        print(f"\n{label_of(device)}")
        print(_COLUMNS.format("workload", "Wootz", "peer", "", "ratio", "target", ""))
    for name, measure in own:
        results = []
        try:
            for result in measure(device):
                show(result)
                results.append(
                    result._replace(row=name, date=today, version=_peers.version(result))
                )
        except ModuleNotFoundError as error:
            print(f"{name}: not run, since {error.name} is not installed")
        else:
            yield results


def compare(before, after):
    """Prints Wootz's own figures in two saved runs, with the greatest loss first.

    The peer's change stands beside ours, since it shows how much of that is the machine's.
    """
    columns = "{:<64} {:>10} {:>10} {:>8} {:>8}"
    shared = [label for label in after if label in before]
    if not shared:
        raise ValueError("the two runs have no device in common")
    for label in shared:
        earlier = {(result.workload, result.peer_name): result for result in before[label]}
        pairs = {}
        for new in _peers.best(after[label]) + after[label]:
            if old := earlier.get((new.workload, new.peer_name)):
                pairs.setdefault(new.workload, (old, new))
        print(f"\n{label}\n{columns.format('workload', 'before', 'after', 'change', 'peer')}")
        for old, new in sorted(pairs.values(), key=lambda pair: pair[0].ours / pair[1].ours):
            figures = (amount(result.ours, result.unit) for result in (old, new))
            changes = f"{new.ours / old.ours - 1:+.1%}", f"{new.peer / old.peer - 1:+.1%}"
            print(columns.format(new.workload, *figures, *changes))


def publish(paths):
    """Takes the rows in `paths` into the repository's results, and writes the pages anew."""
    for path in paths:
        for label, results in _saved.load(path).items():
            if not all(result.row and result.date for result in results):
                raise ValueError(f"{path} does not say which row gave each result, and when")
            _saved.update(_saved.FOLDER, label, results)
    for path, text in _pages.pages(ROOT, _saved.load(_saved.FOLDER)).items():
        path.write_text(text, "utf-8")


def make_parser(names):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"by default all of: {', '.join(names)}")
    parser.add_argument("--device", action="append", help="by default every device present")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--save", action="store_true", help="keep these rows in benchmarks/results, and publish")
    add("--save-to", type=Path, metavar="FOLDER", help="keep these rows in another folder")
    add(
        "--publish",
        type=Path,
        nargs="*",
        metavar="SAVED",
        help="measure nothing: take in the rows of these files or folders, if any, and write the "
        "benchmarks page, its chart and the README's table",
    )
    add(
        "--compare",
        type=Path,
        nargs=2,
        metavar=("BEFORE", "AFTER"),
        help="measure nothing: show Wootz's figures in two files or folders, worst change first",
    )
    return parser


def main(arguments=None):
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if not module.name.startswith(("_", "triton")):
            importlib.import_module(f"benchmarks.{module.name}")
    names = sorted({name for name, _, _ in ROWS})
    parser = make_parser(names)
    options = parser.parse_args(arguments)
    if unknown := set(options.rows).difference(names):
        parser.error(f"there is no row {min(unknown)}")
    try:
        if options.compare:
            return compare(*map(_saved.load, options.compare))
        if options.publish is not None:
            return publish(options.publish)
        devices = [*map(wz.device, options.device or wz.devices())]
    except (OSError, ValueError, wz.DeviceError) as error:
        parser.error(str(error))
    folder = _saved.FOLDER if options.save else options.save_to
    for device in devices:
        for results in measured(device, options.rows or names):
            if folder and results:  # At once, since a later row may never end.
                _saved.update(folder, label_of(device), results)
    return publish([]) if options.save else None


if __name__ == "__main__":
    keep_freed_memory()
    main()
