"""`shiftbench preview`."""

import argparse
from pathlib import Path

import numpy as np
from PIL import ImageOps

from shiftbench.api.corruption import corrupt, generated_shifts
from shiftbench.core import atomic, progress
from shiftbench.core.errors import InputError, check_choice, check_count
from shiftbench.datasets.dataset import to_unit_range
from shiftbench.datasets.images import convert
from shiftbench.datasets.readers import files
from shiftbench.figures.shifts import shift_sheet
from shiftbench.settings.compose import compose
from shiftbench.settings.instantiate import build
from shiftbench.settings.options import importable

OUTPUT, CREATOR = Path("shifts.png"), "shiftbench preview"
SHOWN_SEVERITIES = 5
LONGEST_SIDE = 224


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "examples: shiftbench preview dataset=mnist_small; shiftbench preview cat.jpg"
    parser.add_argument(
        "source",
        nargs="*",
        metavar="IMAGE | KEY=VALUE",
        help="an image file, or the settings that choose a data set",
    )
    parser.add_argument("--index", type=int, default=0, help="which of the data set's test images")
    parser.add_argument("--output", type=Path, metavar="FILE", help=f"default: {OUTPUT}")


def main(arguments: argparse.Namespace) -> None:

    output, source = arguments.output or OUTPUT, arguments.source
    if not arguments.output:
        atomic.check_replaceable(output, CREATOR.encode(), "Name the picture with --output.")
    check_choice("file ending", output.suffix.lower(), (".png", ".jpg", ".pdf", ".svg"))

    if len(source) == 1 and ("=" not in source[0] or Path(source[0]).is_file()):
        if Path(source[0]).resolve() == output.resolve():
            raise InputError(f"The picture would replace {output}. Name another with --output.")
        image = _file_image(Path(source[0]))
    else:
        image = _test_image(arguments)
    strips = {}
    for name, shift in generated_shifts().items():
        severities = np.linspace(1, shift.severities, SHOWN_SEVERITIES).round().astype(int)
        amounts = ", ".join(f"{shift.amounts[x - 1]:g}" for x in severities)
        title = f"{name}: {amounts} {shift.unit}" if shift.unit else name
        strips[title] = [corrupt(image, name, int(x)) for x in severities]
    form = output.suffix[1:].lower()
    with atomic.writing(output) as file:
        metadata = None if form == "jpg" else {"Creator": CREATOR}
        shift_sheet(image, strips).savefig(file, format=form, metadata=metadata)
    progress.say(f"Wrote {output}")


def _file_image(path: Path) -> np.ndarray:
    """Bytes [H, W, C], shrunk to ImageNet-C's size if larger."""

    with files.open_image(path) as picture:
        size = ImageOps.exif_transpose(picture).size[::-1]
        height, width = (max(1, x * LONGEST_SIDE // max(*size, LONGEST_SIDE)) for x in size)
        shape = height, width, 1 if convert.is_grey(picture) else 3
        return convert.from_picture(picture, shape, str(path))


def _test_image(arguments: argparse.Namespace) -> np.ndarray:

    [chosen] = compose(arguments.source, multirun=False, config_dirs=arguments.config_dir)
    with importable(arguments.config_dir):
        data = build(chosen.values["dataset"], "dataset").load()
    data.task.require("preview", "image")
    test = data.test
    check_count("--index", arguments.index, min_value=0, max_value=len(test) - 1)
    return np.round(255 * to_unit_range(test.inputs[arguments.index])).astype(np.uint8)
