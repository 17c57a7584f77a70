"""The options of each config group. A file's first comment says what it is."""

from collections.abc import Sequence
from pathlib import Path

from shiftbench import configs

GROUPS = ("method", "dataset", "network", "calibrator", "shift")
BUILT_IN = Path(configs.__file__).parent


def options(group: str, config_dirs: Sequence[Path] = ()) -> dict[str, str]:
    """Each option's name and description, a user's own included."""
    files = [file for root in (*config_dirs, BUILT_IN) for file in (root / group).glob("*.yaml")]
    return {file.stem: _description(file) for file in sorted(files, key=lambda file: file.stem)}


def _description(file: Path) -> str:
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    comments = (line[1:].strip() for line in lines if line.startswith("#"))
    return next((comment for comment in comments if not comment.startswith("@package")), "")
