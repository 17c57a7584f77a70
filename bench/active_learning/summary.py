"""The results of active learning over seeds: as text, as CSV and as a figure."""

from pathlib import Path

import pandas as pd

from shiftbench.comparison.grid import CONTENDER, contender_name
from shiftbench.core import atomic, tables
from shiftbench.figures.acquisition import learning_curves
from shiftbench.store.results import spreadsheet_safe


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby(["dataset", *CONTENDER, "measure", "labels"], sort=False).accuracy
    return groups.agg(accuracy="mean", standard_error="sem", seeds="count").reset_index()


def text(rows: pd.DataFrame) -> str:
    blocks = []
    for title, table in _titled(summary(rows)).items():
        cells = table.accuracy.combine(table.standard_error, tables.plus_minus)
        columns = {x: cells[table.measure == x].tolist() for x in table.measure.unique()}
        labels = {"labels": [str(count) for count in table.labels.unique()]}
        heading = tables.paragraph("accuracy of " + title.replace("\n", ": "))
        blocks.append(f"{heading}\n{tables.text(labels | columns, labels=1)}")
    return "\n\n".join(blocks)


def write(rows: pd.DataFrame, folder: Path) -> None:
    means = summary(rows)
    for name, table in (("seeds.csv", rows), ("summary.csv", means)):
        atomic.write_text(folder / name, spreadsheet_safe(table).to_csv(index=False))
    with atomic.writing(folder / "accuracy.png") as file:
        learning_curves(_titled(means)).savefig(file, format="png", dpi=150)


def _titled(means: pd.DataFrame) -> dict[str, pd.DataFrame]:
    titled = {}
    for _, table in means.groupby(["dataset", *CONTENDER], sort=False):
        first = table.iloc[0]
        over = "one seed" if first.seeds == 1 else f"mean ± standard error over {first.seeds} seeds"
        titled[f"{contender_name(first)} on {first.dataset}, {first.network}\n{over}"] = table
    return titled
