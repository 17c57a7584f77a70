"""`shiftbench clean`."""

import argparse
import contextlib
import shutil
import uuid
from pathlib import Path

from rich.filesize import decimal

from shiftbench.cli import status
from shiftbench.store import disk_usage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    status.add_arguments(parser)
    add = parser.add_argument
    add("--dry-run", action="store_true", help="only say what would be freed")
    add("--data", action="store_true", help="also decoded data, which all results folders share")


def main(arguments: argparse.Namespace) -> None:

    status.check_folder(arguments.results)
    verb, total = "Would free" if arguments.dry_run else "Freed", 0
    for cache in disk_usage.cache_usages(arguments.results):
        if cache.name == disk_usage.DECODED and not arguments.data:
            if cache.entries:
                kept = decimal(disk_usage.size(cache.entries))
                print(f"Kept {kept} of {cache.name}; --data frees it.")
            continue
        if free := [entry for entry in cache.entries if entry not in cache.used]:
            total += (size := disk_usage.size(free))
            if not arguments.dry_run:
                _remove(free, cache.folder)
            print(f"{verb} {decimal(size)} of {cache.name} in {cache.folder}")
        if cache.used:
            print(f"Kept {decimal(disk_usage.size(cache.used))} of {cache.name} for {cache.user}.")
    print(f"{verb} {decimal(total)} in all.")


def _remove(entries: list[Path], root: Path) -> None:
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            # Half of a folder must never stand under the name of a whole one.
            shutil.rmtree(entry.rename(entry.with_name(f"tmp{uuid.uuid4().hex[:8]}.partial")))
        else:
            entry.unlink(missing_ok=True)
    for folder in {entry.parent for entry in entries if entry.parent.parent == root}:
        with contextlib.suppress(OSError):  # It holds something else.
            folder.rmdir()
