"""From files to arrays that a network or a metric can take, beside the usual packages.

Ours also checks the input, draws the splits and measures the channels. The files are in the
system's cache for both sides.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import inputs
import numpy as np
from case import Case, Side, Work, and_tenfold, new_folder


def data(path: Path, *, again: bool = False, **settings: str) -> Work:
    from shiftbench.datasets.sources.user_files import OwnData

    def first() -> None:
        os.environ["SHIFTBENCH_DATA_CACHE"] = str(new_folder())
        OwnData(str(path), **settings).load()

    if not again:
        return first
    first()
    return OwnData(str(path), **settings).load


def predictions(path: Path) -> Work:
    from shiftbench.scoring.inputs.read import read_predictions

    return functools.partial(read_predictions, path)


def numpy(path: Path) -> Work:
    return lambda: dict(np.load(path))


def pandas(path: Path) -> Work:
    return lambda: read_frame(path).to_numpy()


def read_frame(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet(path)


def encoded_table(path: Path) -> Work:
    import pandas as pd

    def work() -> np.ndarray:
        frame = read_frame(path).drop(columns="y")
        numbers = frame.select_dtypes("number")
        codes = [pd.factorize(frame[x])[0] for x in frame if x not in numbers]
        return np.column_stack([(numbers - numbers.mean()) / numbers.std(), *codes])

    return work


def torchvision(root: Path, workers: int = 0) -> Work:
    import torch
    from PIL import Image
    from torchvision import datasets, transforms

    def work() -> torch.Tensor:
        folder = datasets.ImageFolder(root, transforms.PILToTensor(), loader=Image.open)
        batches = torch.utils.data.DataLoader(folder, 500, num_workers=workers)
        return torch.cat([images for images, _ in batches])

    return work


def counted_words(root: Path) -> Work:
    """Counts of each text's words, where we keep their order."""
    from sklearn.datasets import load_files
    from sklearn.feature_extraction.text import CountVectorizer

    words = CountVectorizer(token_pattern=r"\w+", max_features=30_000)
    return lambda: words.fit_transform(load_files(root, encoding="utf-8").data)


def cases(
    work: str, unit: str, size: int, given: Callable, ours: Side, peers: dict[str, Side]
) -> list[Case]:
    def case(count: int) -> Case:
        return Case(
            f"load {work}", f"{count:,} {unit}", ours, peers, functools.partial(given, count)
        )

    return and_tenfold(case, size)


def prediction_cases(form: str, peers: dict[str, Side]) -> list[Case]:
    given = functools.partial(inputs.predictions, classes=10, form=form)
    return cases(f"predictions, .{form}", "× 10", 10_000, given, predictions, peers)


IMAGE_PEERS = {
    "torchvision, workers": functools.partial(torchvision, workers=os.cpu_count()),
    "torchvision": torchvision,
}
AGAIN, TABLE = functools.partial(data, again=True), functools.partial(data, target="y")
CASES = [
    *cases("images, .npz", "of 28×28", 10_000, inputs.image_archive, data, {"NumPy": numpy}),
    *cases("an image folder", "PNG files", 2_000, inputs.image_folder, data, IMAGE_PEERS),
    *cases("an image folder again", "PNG files", 2_000, inputs.image_folder, AGAIN, IMAGE_PEERS),
    *cases("a table, .csv", "× 16", 30_000, inputs.table, TABLE, {"pandas": encoded_table}),
    *cases(
        "a text folder", "texts", 2_000, inputs.text_folder, data, {"scikit-learn": counted_words}
    ),
    *prediction_cases("npz", {"NumPy": numpy}),
    *prediction_cases("csv", {"pandas": pandas}),
    *prediction_cases("parquet", {"pandas": pandas}),
]
