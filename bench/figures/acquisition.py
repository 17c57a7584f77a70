"""Learning curves of active learning."""

import pandas as pd
from matplotlib.figure import Figure

COLOURS = {"random": "#808080", "entropy": "#E69F00", "mutual_information": "#0072B2"}
MARKERS = {"random": "s", "entropy": "^", "mutual_information": "o"}


def learning_curves(panels: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each named table of `measure`, `labels`, `accuracy` and `standard_error`."""
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(0.8 + 4.8 * columns, 4 * rows), layout="constrained")
    first = None
    for place, (title, table) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place, sharey=first)
        first = first or axes
        for measure, curve in table.groupby("measure", sort=False):
            colour, label = COLOURS[measure], measure.replace("_", " ")
            axes.plot(
                curve.labels, curve.accuracy, color=colour, marker=MARKERS[measure], label=label
            )
            low, high = curve.accuracy - curve.standard_error, curve.accuracy + curve.standard_error
            axes.fill_between(curve.labels, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.set_title(title, parse_math=False, fontsize="medium", wrap=True)
        axes.set(xlabel="labels", ylabel="clean test accuracy")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    return figure
