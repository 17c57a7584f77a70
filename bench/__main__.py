"""The process of the command line."""

import gc
import sys

from shiftbench.cli.main import main as run_command


def main() -> int:
    status = run_command()
    gc.freeze()  # Or Python would search all that is left for cycles before it exits.
    return status


if __name__ == "__main__":
    sys.exit(main())
