"""Which stored rows are in the tables, and which of those were made with older code.

A run's `code` has a hash for each of its parts. It is older if, on its data set, a run that was
requested later has another hash for one of them.
"""

import json
import re
import shlex
from pathlib import Path

import pandas as pd

from shiftbench.store import migration
from shiftbench.store.hashes import digest
from shiftbench.store.runs import FAMILY, SETS, variant_label

OLDER = re.compile(r" ?\bcode=older\S*")
"""What a variant ends in where its other seeds have other code."""

NO_COMMAND = "the command or Python call that made it"
NO_RENEWAL = "delete these, whose files or defaults have changed since"


def current(rows: pd.DataFrame) -> pd.DataFrame:
    """Of runs with equal settings, data and seed, the one requested last, with its latest rows.

    Variants are made unambiguous, and `renew` holds the command that renews an older row.
    """
    rows = rows.sort_values("time", kind="stable")
    runs = rows.drop_duplicates("run", keep="last").set_index("run")
    runs = runs.assign(settings=_respelt(runs))
    runs = runs.drop_duplicates([*FAMILY, "seed", "settings"], keep="last")
    runs = runs.assign(older=_older(runs))
    rows = rows[rows.run.isin(runs.index)].drop_duplicates(["run", *SETS], keep="last")

    newest = rows.groupby(["dataset", "data", *SETS], dropna=False).inputs.transform("last")
    # Format 1 hashed other things into `inputs`, so it cannot be compared with today's.
    inputs = rows.inputs.mask(rows.code.str.contains(migration.FORMAT_1), newest)
    is_older = (rows.run.map(runs.older) != "") | (inputs.notna() & (inputs != newest))
    is_past = runs.duplicated([*FAMILY, "seed", "command"], keep="last") & (runs.command != "")
    renew = rows.command.replace("", NO_COMMAND).mask(rows.run.map(is_past), NO_RENEWAL)
    variant = rows.run.map(_variants(runs))
    rows = _one_kind_of_metric(
        rows.assign(variant=variant, inputs=inputs, renew=renew.where(is_older))
    )
    return rows.drop(columns=["settings", "data", "code", "command", "time", "stamp", "measured"])


def renewals(results: pd.DataFrame, results_dir: Path | None) -> list[str]:
    """The commands that renew the older rows of `results`."""
    if "renew" not in results:
        return []
    folder = f"results_dir={json.dumps(str(results_dir), ensure_ascii=False)}"
    elsewhere = [] if results_dir in (None, Path("results")) else [folder]
    commands = []
    for (command, method), rows in results.groupby(["renew", "method"]):
        seeds = "seed=" + ",".join(map(str, sorted(rows.seed.unique())))
        if command == NO_COMMAND:
            commands.append(f"repeat {command}: {method}, {seeds}")
        elif command == NO_RENEWAL:
            commands.append(f"{command}: runs/{', runs/'.join(rows.run.unique())}")
        else:
            commands.append(f"{command} {shlex.join([seeds, *elsewhere])}")
    return commands


def _one_kind_of_metric(rows: pd.DataFrame) -> pd.DataFrame:
    """Empty a metric's columns where a later seed measured it with other settings or code."""
    for _, seeds in rows[rows.measured != "{}"].groupby([*FAMILY, "variant"]):
        newest: dict[str, str] = {}
        for text in seeds.measured[::-1].unique():
            for name, (code, columns) in json.loads(text).items():
                if newest.setdefault(name, code) != code:
                    rows.loc[seeds.index[seeds.measured == text], columns] = float("nan")
    return rows


def _respelt(runs: pd.DataFrame) -> pd.Series:
    """Each run's settings; for one of format 1, as a later run of the same settings spells them."""
    settings = runs.settings.copy()
    is_old = runs.code.str.contains(migration.FORMAT_1)
    for (*family, old), group in runs[is_old].groupby([*FAMILY, "settings"]):
        for new in runs.settings[~is_old & (runs[FAMILY] == family).all(axis=1)].unique():
            if migration.same_settings(json.loads(old), json.loads(new)):
                settings[group.index] = new
    return settings


def _older(runs: pd.DataFrame) -> pd.Series:
    """For runs in the order of their requests, a hash of each one's older code; empty if none."""
    newest: dict[tuple[str, str], str] = {}
    marks = []
    for dataset, text in zip(runs.dataset[::-1], runs.code[::-1], strict=True):
        code = json.loads(text)
        older = {x: own for x, own in code.items() if newest.setdefault((dataset, x), own) != own}
        marks.append(digest(older)[:4] if older else "")
    return pd.Series(marks[::-1], runs.index)


def _variants(runs: pd.DataFrame) -> pd.Series:
    """Labels that are equal, within a method, exactly where the settings, data and code are.

    A run's own label lists its changes from the defaults. That is ambiguous once the defaults, the
    data or the code have changed between seeds, and then what differs is added.
    """
    seeds = runs.groupby([*FAMILY, "settings"])
    labels = seeds.variant.transform("first")
    rivals = [*(runs[name] for name in FAMILY), labels]
    unclear = runs.settings.groupby(rivals).transform("nunique") > 1
    for _, group in runs[unclear].groupby([x[unclear] for x in rivals]):
        settings = [json.loads(text) for text in group.settings]
        names = sorted({name for each in settings for name in each})
        differing = [x for x in names if any(y.get(x) != settings[0].get(x) for y in settings)]
        added = [variant_label({x: each.get(x) for x in differing}) for each in settings]
        labels[group.index] += " " + pd.Series(added, group.index)
    kinds = seeds.older.transform("nunique")
    several = kinds - (seeds.older.transform("min") == "") > 1
    marks = " code=older" + ("-" + runs.older).where(several, "")
    return (labels + marks.where((kinds > 1) & (runs.older != ""), "")).str.strip()
