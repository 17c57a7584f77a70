"""Choose the rows to compare."""

from collections.abc import Sequence

import pandas as pd

from shiftbench.core.errors import InputError, check_choice
from shiftbench.core.set_kinds import SetKind
from shiftbench.store.outdated import OLDER
from shiftbench.store.runs import FAMILY


def filtered(results: pd.DataFrame, **wanted: Sequence[str]) -> pd.DataFrame:
    """Rows whose columns have one of the wanted values; none wanted means any.

    A shift may also be named by its suite, and `ood` stands for every OOD set.
    """
    for column, names in wanted.items():
        if not names:
            continue
        spellings = [results[column].astype(str)]
        if column == "shift":
            spellings += [results.suite, results["shift"].str.replace("/.*", "", regex=True)]
        choices = {name for spelling in spellings for name in spelling.unique() if name}
        for name in names:
            check_choice(column, name, choices)
        results = results[pd.concat([x.isin(names) for x in spellings], axis=1).any(axis=1)]
    return results


def best_variants(results: pd.DataFrame) -> pd.DataFrame:
    """Of each method's variants on the same data, the one with the lowest validation NLL.

    They are judged on the seeds that they all have, and never by a test figure.
    """
    runs = results[SetKind.CLEAN.mask(results)].drop_duplicates("run")
    runs = runs.assign(variant=runs.variant.str.replace(OLDER, "", regex=True))
    losers: list[str] = []
    for (_, _, method, *_), rivals in runs.groupby([*FAMILY, "inputs"], dropna=False):
        if rivals.variant.nunique() > 1:
            figures = rivals.pivot_table("val_nll", "seed", "variant", dropna=False).dropna()
            if figures.empty:
                raise InputError(
                    f"The variants of {method} have no seed with a val_nll in common, so the best "
                    "cannot be chosen."
                )
            losers += list(rivals.run[rivals.variant != figures.mean().idxmin()])
    return results[~results.run.isin(losers)]
