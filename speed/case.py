"""A row of the table, as a part declares it.

Both environments import the parts, so a part imports shiftbench or a peer only where it uses it.
"""

import dataclasses
import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

HERE = Path(__file__).absolute().parent

Work = Callable[[], object]
Side = Callable[..., Work]
"""Takes what `Case.given` returns and sets up, untimed, the work that is timed."""


@dataclasses.dataclass(frozen=True)
class Case:
    """`peers` should begin with the likely winner, since a far slower one is cut short.

    `given` writes the input that the sides share, and returns its path. The rounds after the first
    take up to `budget` seconds. `tenfold` says that the case before has a tenth of the input.

    A `steady` case never counts its first call, and waits for every peer to compile. Others count
    it if it is too long for warming up to matter, and compiles nothing or is tenfold, where the
    compilation is taken off. A `shell` case starts programs, and its memory is their whole.
    """

    work: str
    input: str
    ours: Side
    peers: Mapping[str, Side] = dataclasses.field(default_factory=dict)
    given: Callable[[], Path | None] = lambda: None
    budget: float = 1.5
    tenfold: bool = False
    steady: bool = False
    shell: bool = False


@dataclasses.dataclass(frozen=True)
class Told:
    """Work may return this: it did 1 / `scale` of the case, or used `memory` in other processes."""

    scale: float = 1.0
    memory: float = 0.0
    remark: str = ""


def and_tenfold(case: Callable[[int], Case], size: int, *, peers: bool = True) -> list[Case]:
    """The case at `size` and at ten times it, there without its peers if they take too long."""
    large = case(10 * size)
    return [
        case(size),
        dataclasses.replace(large, tenfold=True, peers=large.peers if peers else {}),
    ]


@functools.cache
def has_gpu() -> bool:
    """Known without starting CUDA, which a forked process could not use again."""
    program = shutil.which("nvidia-smi")
    return bool(program) and b"GPU 0" in subprocess.run([program, "-L"], capture_output=True).stdout


def new_folder() -> Path:
    """In the working directory, which is removed at the end."""
    return Path(tempfile.mkdtemp(dir=Path.cwd()))


def shell(*command: str | Path, folder: Path, compiled: Path | None = None) -> str:
    """What a program prints in `folder`, which by default also holds its compilation cache."""
    cache = {"JAX_COMPILATION_CACHE_DIR": str(compiled or folder / "compiled")}
    environment = os.environ | cache | {"JAX_ENABLE_COMPILATION_CACHE": "true"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)
