"""Show or clear the cache of compiled code."""

from __future__ import annotations

import argparse

from wootz.native import disk_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def run(arguments: argparse.Namespace) -> int:
    if disk_cache.folder() is None:
        print("The cache is off, since WOOTZ_CACHE_DIR is empty.")
        return 0
    if arguments.clear:
        disk_cache.trim(0)
    sizes = [status.st_size for _, status in disk_cache.entries()]
    usage = f"{sum(sizes):,} of at most {disk_cache.limit():,} bytes"
    print(f"{disk_cache.folder()}: {len(sizes):,} entries, {usage}")
    return 0
