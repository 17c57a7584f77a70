"""The command's own process, and the settings for it that the library must not make."""

import gc
import os
import sys

import platformdirs

from shiftbench.cli.main import main as run_command


def main() -> int:
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("shiftbench"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    gc.disable()  # Until `startup.resume_collector`.
    status = run_command()
    gc.freeze()  # Or Python would search all that is left for cycles before it exits.
    return status


if __name__ == "__main__":
    sys.exit(main())
