"""`shiftbench clean`."""

import argparse
import contextlib
import shutil
import uuid
from pathlib import Path

from shiftbench.cli import status

HELP = "free the caches, and never a result"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    status.add_arguments(parser)
    add = parser.add_argument
    add("--dry-run", action="store_true", help="only say what would be freed")
    add("--data", action="store_true", help="also decoded data, which all results folders share")


def main(arguments: argparse.Namespace) -> None:
    from rich.filesize import decimal

    from shiftbench.store import disk_usage

    status.check_folder(arguments.results)
    verb, total = "Would free" if arguments.dry_run else "Freed", 0
    for stock in disk_usage.cache_usages(arguments.results):
        if stock.name == disk_usage.DECODED and not arguments.data:
            if stock.entries:
                kept = decimal(disk_usage.size(stock.entries))
                print(f"Kept {kept} of {stock.name}; --data frees it.")
            continue
        if free := [entry for entry in stock.entries if entry not in stock.used]:
            total += (size := disk_usage.size(free))
            if not arguments.dry_run:
                _remove(free, stock.folder)
            print(f"{verb} {decimal(size)} of {stock.name} in {stock.folder}")
        if stock.used:
            print(f"Kept {decimal(disk_usage.size(stock.used))} of {stock.name} for {stock.user}.")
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
