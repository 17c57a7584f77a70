"""Repair JAX's cache of compiled programs, where a killed process can leave half a file."""

import contextlib
import glob
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COMPLAINT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


@contextlib.contextmanager
def mending() -> Iterator[None]:
    """Remove an entry that JAX cannot read, in place of its warning; JAX then stores it anew.

    The warning names only the function, so all of that function's entries go.
    """
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *rest: Any, **options: Any) -> None:
        if not (complaint := COMPLAINT.match(str(message))):
            show(message, *rest, **options)
        elif complaint[1] == "reading":
            import jax

            folder = Path(jax.config.values["jax_compilation_cache_dir"])
            with contextlib.suppress(OSError):
                for entry in folder.glob(f"{glob.escape(complaint[2])}-*-cache"):
                    entry.unlink(missing_ok=True)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", COMPLAINT.pattern)
        warnings.showwarning = mend_or_show
        yield
