"""Large libraries, loaded without the garbage collector searching them again and again."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def for_good() -> Iterator[None]:
    """For the command line alone: if the block imports, no object alive then is ever collected."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()
