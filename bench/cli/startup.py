"""The command's process pauses the garbage collector, which would slow its imports by a fifth."""

import gc


def resume_collector() -> None:
    """Collect again, but never search the objects that the imports have made."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
