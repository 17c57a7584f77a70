"""`make speed`: time shiftbench beside its peers. Run nothing else meanwhile."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

from harness import table

PARTS = ("networks", "loaders", "corruptions", "scoring", "commands", "tabulating")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, type=Path, help="the Python that has the peers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}")
    for part in arguments.only:
        print(f"Timing {part}", file=sys.stderr)
        measure = importlib.import_module(part).measure
        print(f"\n{table(measure(str(arguments.peers.absolute()), arguments.rounds))}", flush=True)


if __name__ == "__main__":
    main()
