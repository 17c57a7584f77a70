"""The report: one HTML file that needs nothing else, and its figures as PDF and PNG."""

import base64
import collections
import dataclasses
import io
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from shiftbench import __version__
from shiftbench.comparison.grid import CONTENDER
from shiftbench.core import atomic
from shiftbench.figures.gallery import Entry, gallery
from shiftbench.report import claims, findings, provenance
from shiftbench.report.explorer import explorer
from shiftbench.settings import studies
from shiftbench.store import outdated

DOTS_PER_INCH = 160
CREATOR = "shiftbench report"


@dataclasses.dataclass(frozen=True)
class Picture:
    entry: Entry
    png_base64: str
    inches_wide: float


def write(
    results: pd.DataFrame, output: Path, *, results_dir: Path | None = None, command: str = ""
) -> Path:
    """Write `output`/report.html and `output`/figures/, and return the former.

    `results_dir` has the run folders, which the settings and some of the figures come from.
    """
    entries = gallery(results, results_dir)
    _check_replaceable(output, entries)
    pictures = [_drawn(entry, output / "figures") for entry in entries]
    sections = [
        _section(rows, results_dir)
        | {"dataset": dataset, "pictures": [x for x in pictures if x.entry.dataset == dataset]}
        for dataset, rows in results.groupby("dataset")
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shiftbench.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("report.html").render(
        sections=sections,
        studies=studies.recorded(results_dir) if results_dir else [],
        command=command,
        version=__version__,
    )
    atomic.write_text(output / "report.html", html)
    return output / "report.html"


def _section(rows: pd.DataFrame, results_dir: Path | None) -> dict[str, Any]:
    summaries = findings.summaries(rows)
    judged = collections.defaultdict(list)
    for judgement in claims.judge(rows):
        judged[judgement.network].append(judgement)
    return {
        "networks": [name for name in rows.network.unique() if name],
        "seeds": rows.seed.nunique(),
        "fewest_seeds": int(rows.groupby(CONTENDER).seed.nunique().min()),
        "runs": rows.run.nunique(),
        "test_sets": len(rows[["shift", "severity"]].drop_duplicates()),
        "devices": [name for name in rows.device.unique() if name],
        "findings": [findings.of_summary(summary) for summary in summaries],
        "left_out": sorted({name for x in summaries for name in x.grid.incomplete}),
        "older": sorted({name for x in summaries for name in x.grid.older}),
        "renewals": outdated.renewals(rows, results_dir),
        "explorer": explorer(rows, summaries),
        "claims": judged,
        "provenance": provenance.read(rows, results_dir) if results_dir else None,
    }


def _check_replaceable(output: Path, entries: list[Entry]) -> None:
    """A figure is ours if it says so, or if our page beside it links to it."""
    page, advice = output / "report.html", "Move it, or name another folder with --output."
    atomic.check_replaceable(page, b"shiftbench report</title>", advice)
    links = page.read_bytes() if page.is_file() else b""
    for name in (f"figures/{x.name}.{form}" for x in entries for form in ("pdf", "png")):
        if name.encode() not in links:
            atomic.check_replaceable(output / name, CREATOR.encode(), advice)


def _drawn(entry: Entry, folder: Path) -> Picture:
    """Draw a figure, and save it in `folder` as PDF and PNG."""
    figure, files = entry.draw(), {"pdf": io.BytesIO(), "png": io.BytesIO()}
    for form, content in files.items():
        figure.savefig(content, format=form, dpi=DOTS_PER_INCH, metadata={"Creator": CREATOR})
        with atomic.writing(folder / f"{entry.name}.{form}") as file:
            file.write(content.getvalue())
    return Picture(entry, base64.b64encode(files["png"].getvalue()).decode(), figure.get_figwidth())
