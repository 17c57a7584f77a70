"""Random files for the sides to share, each written once into the working directory."""

import functools
from pathlib import Path

import numpy as np
from case import new_folder

Arrays = dict[str, np.ndarray]


def draw(rows: int, classes: int, seed: int) -> Arrays:
    """Labels and float32 logits of an overconfident classifier."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    logits = 3 * random.standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), labels] += 3 * np.sqrt(2 * np.log(classes)) + 1
    return {"labels": labels, "logits": logits}


def probabilities(logits: np.ndarray) -> np.ndarray:
    """In place, so as to leave the peak memory alone."""
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


def saved(**arrays: np.ndarray) -> Path:
    np.savez(path := new_folder() / "arrays.npz", **arrays)
    return path


@functools.cache
def predictions(rows: int, classes: int, form: str = "npz") -> Path:
    arrays = draw(rows, classes, 0)
    if form == "npz":
        return saved(**arrays)
    import pandas as pd

    table = pd.DataFrame(probabilities(arrays["logits"])).add_prefix("prob_")
    path = new_folder() / f"predictions.{form}"
    getattr(table.assign(label=arrays["labels"]), f"to_{form}")(path, index=False)
    return path


@functools.cache
def with_other_sets(rows: int, classes: int) -> Path:
    """Predictions with as many for validation, and for an OOD set."""
    validation = {f"val_{name}": x for name, x in draw(rows, classes, 1).items()}
    ood = draw(rows, classes, 2)["logits"] / 2
    return saved(**draw(rows, classes, 0), **validation, ood_logits=ood)


@functools.cache
def gaussians(rows: int) -> Path:
    mean, noise, spread = np.random.default_rng(0).standard_normal((3, rows))
    std = np.exp(spread / 3)
    return saved(targets=mean + 2 * std * noise, mean=mean, std=std)


def digits(count: int) -> Arrays:
    from shiftbench.datasets.sources.embedded import MnistSmall

    train = MnistSmall().load().train
    chosen = np.arange(count) % len(train)
    return {"x_train": train.inputs[chosen], "y_train": train.labels[chosen]}


def image_archive(count: int) -> Path:
    return saved(**digits(count))


def file_of(root: Path, label: int, name: str) -> Path:
    (folder := root / str(label)).mkdir(exist_ok=True)
    return folder / name


@functools.cache
def image_folder(count: int) -> Path:
    from PIL import Image

    root = new_folder()
    for index, (image, label) in enumerate(zip(*digits(count).values(), strict=True)):
        Image.fromarray(image[..., 0]).save(file_of(root, label, f"{index}.png"))
    return root


def text_folder(count: int) -> Path:
    """Texts of 200 words, drawn by Zipf's law."""
    root, words = new_folder(), np.array([f"w{x:x}" for x in range(50_000)], object)
    for index, text in enumerate(np.random.default_rng(0).zipf(1.2, (count, 200)) % len(words)):
        file_of(root, index % 10, f"{index}.txt").write_text(" ".join(words[text]), "utf-8")
    return root


def table(rows: int) -> Path:
    """Ten numeric columns, five categorical ones and the target `y`."""
    import pandas as pd

    random, values = np.random.default_rng(0), [f"kind_{x}" for x in range(20)]
    frame = pd.DataFrame(random.standard_normal((rows, 10)).round(4)).add_prefix("number_")
    frame = frame.assign(**{f"category_{x}": random.choice(values, rows) for x in range(5)})
    frame.assign(y=random.integers(2, size=rows)).to_csv(
        path := new_folder() / "t.csv", index=False
    )
    return path


@functools.cache
def results(runs: int) -> Path:
    """A folder whose `results` has runs of 20 methods, each of 10 shifts at 5 severities."""
    from shiftbench.metrics.table import LEADING_COLUMNS
    from shiftbench.store.results import write_results
    from shiftbench.store.runs import Labels, Run, run_folder

    folder, random = new_folder() / "results", np.random.default_rng(0)
    sets = [
        {"shift": f"shift_{shift}", "severity": x, "amount": x, "unit": "", "inputs": "#0"}
        for shift in range(10)
        for x in range(1, 6)
    ]
    for seed, method in (divmod(index, 20) for index in range(runs)):
        labels = Labels("random", "lenet", f"method_{method}", "none", "", seed)
        run = Run(f"{method}-{seed}", labels, {}, {}, {})
        figures = random.random((len(sets), len(LEADING_COLUMNS))).tolist()
        rows = [
            about
            | {"test_set": str(index)}
            | dict(zip(LEADING_COLUMNS, figures[index], strict=True))
            for index, about in enumerate(sets)
        ]
        run_folder(folder, run.id).record(run, rows)
    write_results(folder)
    return folder.parent
