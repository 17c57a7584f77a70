"""Out-of-distribution sets, by the names and paths that `ood=` takes."""

from collections.abc import Sequence
from pathlib import Path

from shiftbench.core import progress
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Shape, Split
from shiftbench.datasets.images.convert import all_matched
from shiftbench.datasets.sources import tfds, user_files
from shiftbench.datasets.sources.embedded import MnistSmall, fashion_mnist_small
from shiftbench.datasets.sources.tfds_process import Unreachable

EMBEDDED = {
    "fashion_mnist_small": fashion_mnist_small,
    "mnist_small": lambda: Split(MnistSmall().load().test.inputs),
}


def load_ood(given: Sequence[str], shape: Shape, *, optional: bool = False) -> dict[str, Split]:
    """Each set under its name in tables, unlabelled, resized and converted to `shape`.

    If they are `optional`, one that cannot be downloaded is left out with a note.
    """
    if given and len(shape) != 3:
        raise InputError(
            f"ood={given[0]} needs a data set of images. "
            "For a table or text, hold_out=[CLASS] makes an OOD set."
        )
    paths = {x for x in given if x not in EMBEDDED and _is_path(x)}
    public = [x for x in given if x not in paths and x not in EMBEDDED]
    for name in public:
        tfds.check_name("OOD set", name, beside=EMBEDDED)
    named: dict[str, str] = {}
    for x in given:
        name = user_files.name_of(x) if x in paths else x
        if named.setdefault(name, x) != x:
            raise InputError(f"The OOD sets {named[name]} and {x} are both '{name}'; rename one.")

    sets = {x: user_files.read_ood(x, shape) for x in given if x in paths}
    sets |= {x: EMBEDDED[x]() for x in given if x in EMBEDDED}
    for x in public:
        try:
            sets[x] = tfds.test_splits([x])[0].inputs
        except Unreachable as error:
            if not optional:
                raise
            progress.say(
                f"Going on without the default OOD set {x}. {error}\n"
                "Every run tries it again, unless ood= names the sets to use."
            )
    return {name: all_matched(sets[x], shape) for name, x in named.items() if x in sets}


def _is_path(given: str) -> bool:
    """Whether `given` is a path. A bare TFDS name never is, so no folder shadows a default."""
    exists = Path(given).expanduser().exists()
    if tfds.is_name(given):
        return exists and "/" in given
    return exists or "/" in given or "." in given
