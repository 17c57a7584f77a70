"""Progress on standard error: bars in a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Yields a function to call after each of `total` steps, with a word on that step."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield _lines(title, total, done)
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(*columns, console=console, refresh_per_second=4) as display:
        task = display.add_task(title, total=total, completed=done, note="compiling")
        yield lambda note: display.update(task, advance=1, note=note)


def _lines(title: str, total: int, done: int) -> Callable[[str], None]:
    """A line at the start, at the end, and at most every five seconds between."""
    say(f"{title}: {done}/{total}")
    shown = time.monotonic()

    def advance(note: str) -> None:
        nonlocal done, shown
        done += 1
        if done == total or time.monotonic() - shown > 5:
            say(f"{title}: {done}/{total}, {note}")
            shown = time.monotonic()

    return advance
