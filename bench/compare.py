"""Methods side by side on each test set: the mean and its standard error over seeds."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shiftbench import tables
from shiftbench.datasets.errors import check_choice
from shiftbench.results import FIRST, LAST, in_set_order, spreadsheet_safe

DEFAULT_METRICS = ("accuracy", "nll", "ece", "ood_auroc")

CONTENDER = ["dataset", "network", "method", "calibrator", "variant"]
TEST_SET = ["shift", "severity", "amount", "unit", "inputs"]


def over_seeds(results: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """`mean`, `standard_error` and `seeds` for each metric, contender and test set."""
    numeric = results.select_dtypes("number").columns.difference(["seed", *TEST_SET])
    # Predictions that a user filed are taken to be of the inputs that go by that name.
    inputs = results.groupby(["dataset", "shift", "severity"]).inputs
    results = results.assign(inputs=results.inputs.fillna(inputs.transform("first")).fillna(""))
    parts = []
    for metric in dict.fromkeys(metrics):
        check_choice("metric", metric, numeric)
        groups = results.dropna(subset=metric).groupby(CONTENDER + TEST_SET, dropna=False)[metric]
        cells = groups.agg(mean="mean", standard_error="sem", seeds="count").reset_index()
        parts.append(in_set_order(cells).assign(metric=metric))
    columns = ["metric", *CONTENDER, *TEST_SET, "mean", "standard_error", "seeds"]
    return pd.concat(parts, ignore_index=True)[columns]


def comparison(results: pd.DataFrame, metrics: Sequence[str], form: str = "text") -> str:
    """A table for each data set and metric; as CSV, one long table of numbers."""
    cells = over_seeds(results, metrics)
    if form == "csv":
        return spreadsheet_safe(cells).to_csv(index=False).rstrip()
    render = {
        "text": lambda title, table: f"{tables.paragraph(title)}\n{tables.text(table, labels=1)}",
        "markdown": lambda title, table: (
            f"{tables.markdown_text(title)}\n\n{tables.markdown(table, labels=1)}"
        ),
        "latex": lambda title, table: (
            f"% {tables.latex_text(title)}\n{tables.latex(table, labels=1)}"
        ),
    }[form]
    return "\n\n".join(render(title, table) for title, table in _side_by_side(cells))


def one_run(rows: pd.DataFrame, *, every_metric: bool) -> str:
    """A single run on each of its test sets, with the headline metrics or with all."""
    others = rows.columns.difference([*FIRST, *LAST]) if every_metric else []
    first = rows.iloc[0]
    title = f"{contender_name(first)} on {first.dataset}, {first.network}, seed {first.seed}"
    parts = []
    for _, part in rows.groupby(rows.accuracy.isna()):
        metrics = part[[*tables.SHORT_NAMES, *others]].dropna(axis="columns", how="all")
        table = metrics.map(tables.number).rename(columns=tables.SHORT_NAMES)
        table.insert(0, "test set", _set_names(part))
        parts.append(tables.text(table, labels=1))
    cost = (
        f"Training took {first.train_seconds:.1f} s and prediction "
        f"{rows.predict_seconds.sum():.1f} s, without compilation."
    )
    return "\n\n".join([tables.paragraph(title), *parts, cost])


def contender_name(row: pd.Series) -> str:
    plain = row.calibrator in ("none", row.method)
    return f"{row.method}{'' if plain else f' +{row.calibrator}'} {row.variant}".strip()


def _side_by_side(cells: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for dataset, own in cells.groupby("dataset"):
        shared = own.network.nunique() == 1
        subject = f"{dataset}, {own.network.iloc[0]}" if shared else dataset
        for metric, group in own.groupby("metric", sort=False):
            seeds = group.seeds.max()
            title = f"{metric} on {subject}: " + (
                "one seed" if seeds == 1 else f"mean ± standard error over {seeds} seeds"
            )
            if (group.seeds < seeds).any():
                title += ", or as many as stand in brackets"
            named = pd.DataFrame(
                {
                    "test set": _set_names(group),
                    "contender": [
                        contender_name(row) + ("" if shared else f" ({row.network})")
                        for row in group.itertuples()
                    ],
                    "cell": [_cell(row, seeds) for row in group.itertuples()],
                }
            )
            table = named.pivot(index="test set", columns="contender", values="cell")
            yield title, table.loc[named["test set"].unique()].fillna("").reset_index()


def _cell(row: pd.Series, most_seeds: int) -> str:
    error = "" if pd.isna(row.standard_error) else f" ± {tables.number(row.standard_error)}"
    return tables.number(row.mean) + error + ("" if row.seeds == most_seeds else f" ({row.seeds})")


def _set_names(rows: pd.DataFrame) -> list[str]:
    """Such as `rotation 15°`, with the severity or the inputs' hash where sets differ in it."""
    amounts = [f" {x.amount:g}{x.unit}" if pd.notna(x.amount) else "" for x in rows.itertuples()]
    names = rows["shift"] + pd.Series(amounts, rows.index)
    for column in ("severity", "inputs"):
        unclear = rows[column].groupby(names).transform("nunique") > 1
        if column == "severity":
            unclear |= rows.amount.isna() & (rows.severity > 0)
        names = names.mask(unclear, names + f" ({column} " + rows[column].astype(str) + ")")
    return names.tolist()
