"""Why a job failed: a message for the summary, kept on file until the job succeeds.

The files are named by the job's labels, since mending its code gives it another run id.
"""

import dataclasses
import re
import traceback
from collections.abc import Sequence
from pathlib import Path

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.store.hashes import digest
from shiftbench.store.paths import Paths
from shiftbench.store.runs import Labels, run_id

NO_MEMORY = "RESOURCE_EXHAUSTED|[Oo]ut of memory"
"""What XLA says on an accelerator, and what it says on a CPU, as PyTorch does on a GPU."""


@dataclasses.dataclass(frozen=True)
class Failure:
    labels: Labels
    message: str


def keep(paths: Paths, labels: Labels, error: Exception, sizes: Sequence[str]) -> InputError:
    """Store `error` and return it as a message. `sizes` are the settings that take memory."""
    file = _file(paths, labels)
    trace = file.with_suffix(".txt")
    if isinstance(error, InputError):
        atomic.remove(trace)
    else:
        atomic.write_text(trace, "".join(traceback.format_exception(error)))
        cause, error = error, InputError(f"{_in_short(error, sizes)} Traceback: {trace}")
        error.__cause__ = cause
    atomic.write_json(file, dataclasses.asdict(Failure(labels, str(error))))
    return error


def forget(paths: Paths, labels: Labels) -> None:
    file = _file(paths, labels)
    atomic.remove(file.with_suffix(".txt"))
    atomic.remove(file)


def since(paths: Paths, labels: Labels, time: int) -> bool:
    """Whether the job has failed since `time`, by the clock of the file system."""
    try:
        return _file(paths, labels).stat().st_mtime_ns >= time
    except FileNotFoundError:
        return False


def read(file: Path) -> Failure:
    return atomic.read_json(file, lambda labels, message: Failure(Labels(**labels), message))


def _in_short(error: Exception, sizes: Sequence[str]) -> str:
    if isinstance(error, MemoryError) or re.search(NO_MEMORY, str(error)):
        advice = f"Lower {' or '.join(sizes)}" if sizes else "Take a lighter calibrator or metric"
        return f"Out of memory. {advice}."
    first_line = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}".rstrip(".: ") + "."


def _file(paths: Paths, labels: Labels) -> Path:
    return paths.failures / f"{run_id(labels.method, digest(vars(labels)))}.json"
