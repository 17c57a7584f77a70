"""Noise that more data cannot remove, and ignorance that it can: an ensemble in one dimension."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import shiftbench
from shiftbench.store.runs import run_folder


def curve(x):
    return np.sin(1.5 * x)


def noise(x):
    return 0.05 + 0.35 / (1 + np.exp(-4 * x))


random = np.random.default_rng(0)
x, grid = random.uniform(-3, 3, 600), np.linspace(-6, 6, 241)
y, y_grid = (random.normal(curve(at), noise(at)) for at in (x, grid))
np.savez("wave.npz", x_train=x[:, None], y_train=y, x_test=grid[:, None], y_test=y_grid)

(row,) = shiftbench.run(
    "dataset=file",
    "dataset.path=wave.npz",
    "dataset.task=regression",
    "method=ensemble",
    "network.widths=[50,50]",
    "train.epochs=150",
    "train.batch_size=32",
    "shift=none",
).itertuples()
seen = run_folder(Path("results"), row.run).examples(row.test_set)
mean, reach = seen["predicted"], 1.96 * seen["std"]

figure = Figure(figsize=(9, 3.2), layout="constrained")
left, right = figure.subplots(1, 2, sharex=True)
left.plot(x, y, ".", color="0.5", markersize=2, label="training data")
left.plot(grid, curve(grid), "k:", label="true mean")
left.plot(grid, mean, color="#009E73", label="predicted mean")
left.fill_between(
    grid, mean - reach, mean + reach, color="#009E73", alpha=0.2, label="95% interval"
)
left.set(xlabel="x", ylabel="y", xlim=(-6, 6))
right.axvspan(-3, 3, color="0.93", label="training range")
right.plot(grid, noise(grid), "k:", label="true noise")
for kind, colour in (("aleatoric", "#0072B2"), ("epistemic", "#D55E00")):
    right.plot(grid, np.sqrt(seen[f"{kind}_variance"]), color=colour, label=kind)
right.set(xlabel="x", ylabel="standard deviation", ylim=0)
for axes in (left, right):
    axes.legend(frameon=False, fontsize=8)
figure.savefig("aleatoric-epistemic.png", dpi=110)
