"""Tries many random programs on a device, and prints the smallest form of each that fails.

PYTHONPATH=tests python -m programs.search typed 0 2000 --device metal4-air --jobs 8
"""

import argparse
import faulthandler
import functools
import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from conftest import DEVICES
from programs.shrinking import shrunk

import wootz as wz

FAMILIES = {
    "indices": "programs.indices.differential",
    "typed": "programs.typed.differential",
    "loops": "programs.loops",
    "neighbours": "programs.neighbours",
    "collisions": "programs.collisions",
    "scratch": "programs.scratch",
    "overlaps": "programs.overlaps",
    "tiles": "programs.tiles.differential",
    "programs": "programs.whole_programs",
    "formulas": "programs.formulas",
}
"""Each module has `source(seed, device)` and `disagreement(source, seed, device)`."""
_PATIENCE = 300
"""The seconds after which a program counts as hung."""


def report(family, device, seed, shrinking=_PATIENCE / 2):
    """What is wrong with the program of `seed`, if anything is."""

    def problem(source):
        try:
            return family.disagreement(source, seed, device) or ""
        except Exception as error:
            return f"{type(error).__name__} {str(error)[:600]}"

    source = family.source(seed, device)
    if not (first := problem(source)):
        return None
    # A cut that leaves a name undefined fails in CPython, and so in another way.
    end, word = time.monotonic() + shrinking, first.split()[0]
    source = shrunk(source, lambda text: time.monotonic() < end and problem(text).startswith(word))
    return f"seed {seed}: {problem(source)}\n{source}\n"


def _in_worker(family, device, shrinking, seed):
    name, options = DEVICES[device]
    faulthandler.enable()
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)
    module = importlib.import_module(FAMILIES[family])
    return report(module, wz.device(name, **options), seed, shrinking)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--shrink", type=float, default=_PATIENCE / 2, help="seconds for each")
    given = parser.parse_args()
    seeds, done, failed = range(given.first, given.first + given.count), 0, 0
    try:
        with ProcessPoolExecutor(given.jobs) as pool:
            search = functools.partial(_in_worker, given.family, given.device, given.shrink)
            for found in pool.map(search, seeds):
                done, failed = done + 1, failed + bool(found)
                if found:
                    print(found, flush=True)
    finally:
        print(f"{failed} of {done} programs failed, from seed {given.first}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
