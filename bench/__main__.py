"""The process of the command line."""

import gc
import sys

from shiftbench import cli


def main() -> int:
    status = cli.main()
    gc.freeze()  # Or Python would search all that is left for cycles before it exits.
    return status


if __name__ == "__main__":
    sys.exit(main())
