"""Metrics and the temperature fit, from arrays in memory, beside the peers' own functions.

A peer's time for the four metrics is the sum of the fastest library's for each, after one softmax
where that library needs probabilities.
"""

import functools
import json
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

SHAPES = ((10_000, 10), (50_000, 1_000), (200_000, 37))


def measure(peers: str, rounds: int) -> list:
    from commands import timed
    from harness import script, side_by_side

    ours = functools.partial(script, sys.executable, "scoring.py", "ours")
    theirs = {"the best for each": functools.partial(script, peers, "scoring.py", "peers")}
    lines = side_by_side(ours, theirs, rounds=min(rounds, 3))
    with tempfile.TemporaryDirectory() as folder:
        labels, logits, probs = draw(10_000, 10)
        np.savez(Path(folder, "p.npz"), labels=labels, logits=logits)
        header = ",".join(["label", *(f"prob_{k}" for k in range(10))])
        table = np.column_stack([labels, probs])
        np.savetxt(Path(folder, "p.csv"), table, "%g", ",", header=header, comments="")
        commands = ("p.npz", "p.csv", "p.npz --metric all", "p.npz --calibrator all")
        return lines + side_by_side(
            lambda: {
                f"score {x}, 10,000 × 10": timed(folder, "score", *x.split()) for x in commands
            },
            {},
            rounds=min(rounds, 3),
        )


def draw(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, float32 logits and probabilities of an overconfident classifier."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    logits = 3 * random.standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), labels] += 3 * np.sqrt(2 * np.log(classes)) + 1
    probs = np.exp(logits)
    return labels, logits, probs / probs.sum(axis=1, keepdims=True)


def seconds(work: Callable[[], object]) -> float:
    """The median of the calls that fit in half a second, after one to warm up."""
    work()
    times: list[float] = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ours(labels: np.ndarray, logits: np.ndarray, probs: np.ndarray) -> dict[str, float]:
    import shiftbench

    work = {
        "4 metrics of logits": lambda: shiftbench.score(labels=labels, logits=logits),
        "4 metrics of probs": lambda: shiftbench.score(labels=labels, probs=probs),
        "temperature fit": lambda: shiftbench.calibrate(
            "temperature", labels=labels, logits=logits
        ),
    }
    figures = {name: seconds(function) for name, function in work.items()}
    tracemalloc.start()
    for function in work.values():
        function()
    peak = logits.nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return figures | {"peak memory over the input's": peak / logits.nbytes}


def peers(labels: np.ndarray, logits: np.ndarray, probs: np.ndarray) -> dict[str, float]:
    import torch
    from sklearn import calibration, metrics
    from torch.nn import functional
    from torchmetrics.functional import classification

    y, z, p = map(torch.from_numpy, (labels, logits, probs))
    classes = z.shape[1]

    def fastest(*ways: Callable[[], object]) -> float:
        return min(map(seconds, ways))

    def fit_in_torch() -> None:
        log_t = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.LBFGS([log_t], line_search_fn="strong_wolfe", tolerance_change=1e-6)

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            value = functional.cross_entropy(z / log_t.exp(), y)
            value.backward()
            return value

        optimizer.step(loss)

    accuracy = fastest(
        lambda: classification.multiclass_accuracy(p, y, classes, average="micro"),
        lambda: metrics.accuracy_score(labels, probs.argmax(axis=1)),
    )
    ece = fastest(lambda: classification.multiclass_calibration_error(p, y, classes))
    brier = fastest(
        lambda: functional.mse_loss(p, functional.one_hot(y, classes).float(), reduction="sum"),
        lambda: metrics.brier_score_loss(labels, probs),
    )
    nll_of_probs = fastest(
        lambda: functional.nll_loss(p.log(), y), lambda: metrics.log_loss(labels, probs)
    )
    nll_of_logits = fastest(lambda: functional.cross_entropy(z, y))
    return {
        "4 metrics of logits": fastest(lambda: z.softmax(1))
        + accuracy
        + ece
        + nll_of_logits
        + brier,
        "4 metrics of probs": accuracy + ece + nll_of_probs + brier,
        "temperature fit": fastest(
            fit_in_torch, lambda: calibration._TemperatureScaling().fit(logits, labels)
        ),
    }


if __name__ == "__main__":
    side = {"ours": ours, "peers": peers}[sys.argv[1]]
    figures = {
        f"{work}, {rows:,} × {classes:,}": value
        for rows, classes in SHAPES
        for work, value in side(*draw(rows, classes)).items()
    }
    print(json.dumps(figures))
