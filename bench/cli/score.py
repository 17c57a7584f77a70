"""`shiftbench score`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from shiftbench.core.errors import InputError, check_choice, check_count
from shiftbench.settings.options import options_of, suiting

if TYPE_CHECKING:
    from shiftbench.scoring.ranking import CalibratorRanking

HELP = "score and calibrate any model's predictions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = "`shiftbench list calibrator` and `shiftbench list metric` show the names."
    add("files", nargs="+", type=Path, metavar="FILE", help="a table, an .npz, or .npy files")
    add("--calibrator", action="append", default=[], metavar="NAME", help="one, a,b or all")
    add("--metric", action="append", default=[], metavar="NAME", help="further ones: a,b or all")
    add("--coverage", type=float, metavar="P", help="add conformal sets that cover this share")
    add("--max-error", type=float, metavar="P", help="refer cases until this error rate is met")
    add("--json", action="store_true", help="print one flat object for each file")
    add("--plot", type=Path, metavar="FILE", help="draw reliability diagrams (.png, .pdf or .svg)")
    add("--save", type=Path, metavar="FILE", help="save the calibrator, or the best of several")

    add = parser.add_argument_group("to name the columns or arrays").add_argument
    add("--label", metavar="NAME", help="the true class, or the target of a regression")
    add("--probs", metavar="A,B", help="one for each class, or one of two; * is a wildcard")
    add("--logits", metavar="A,B", help="the same for logits")
    add("--pred", metavar="NAME", help="the predicted class")
    add("--confidence", metavar="NAME", help="the predicted class's probability")
    add("--correct", metavar="NAME", help="whether the prediction was right")
    add("--mean", metavar="NAME", help="a regression's prediction")
    add("--std", metavar="NAME", help="its standard deviation")
    add("--classes", metavar="A,B", help="the labels of the class columns, in their order")
    add("--ignore", metavar="A,B", help="columns that are not to be read")
    add("--percent", action="store_true", help="probabilities run from 0 to 100")

    add = parser.add_argument_group("to settle how a table is read").add_argument
    add("--encoding", metavar="NAME", help="such as cp1250; default: detected")
    add("--decimal", choices=("point", "comma"), help="the decimal mark")
    add("--quotes", choices=("csv", "none"), help="whether quotes enclose cells")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--missing", metavar="A,B", help="cells that stand for an empty one")

    add = parser.add_argument_group("to file the predictions as a run, for compare").add_argument
    add("--name", help="the method's name in tables")
    add("--results", type=Path, metavar="DIR", help="default: results")
    add("--dataset", default="own_data", metavar="NAME", help="default: %(default)s")
    add("--network", default="own", metavar="NAME", help="default: %(default)s")
    add("--seed", type=int, default=0, help="to file repeats under one name")


def main(arguments: argparse.Namespace) -> None:
    from shiftbench.scoring.inputs.read import inputs_among, read_files
    from shiftbench.scoring.ranking import rank_calibrators, to_json
    from shiftbench.scoring.scorer import Scorer, choose_metrics

    calibrators = _calibrators(arguments.calibrator)
    inputs = inputs_among(arguments.files)
    _check(arguments, calibrators, len(inputs))
    _keep_freed_memory()
    metrics = [name for names in arguments.metric for name in names.split(",")]
    objects = []
    for paths in inputs:
        raw = read_files(paths, vars(arguments))
        chosen = choose_metrics(
            raw, metrics, coverage=arguments.coverage, max_error=arguments.max_error
        )
        wanted = suiting("calibrator", raw.problem) if "all" in calibrators else calibrators
        result = rank_calibrators(", ".join(map(str, paths)), Scorer.of(raw, chosen), wanted)
        if arguments.json:
            objects.append(result.flat())
            for note in result.notes():
                print(note, file=sys.stderr)
        else:
            print(result.text(), end="\n" if paths is inputs[-1] else "\n\n")
        _write(result, arguments)
    if len(objects) > 1:
        pairs = zip(arguments.files, objects, strict=True)
        print(to_json([{"file": str(file), **flat} for file, flat in pairs]))
    elif objects:
        print(to_json(objects[0]))


def _keep_freed_memory() -> None:
    """Once glibc has freed a buffer this large, it stops returning smaller ones to the kernel.

    Blocks of rows then reuse their pages, which saves about a fifth of the time with ensembles or
    calibrators. The buffer is never touched, and the change lasts as long as the process.
    """
    import numpy as np

    np.empty(30 * 2**20, np.uint8)


def _calibrators(flags: list[str]) -> list[str]:
    options = options_of("calibrator")
    names = [name.strip() for flag in flags for name in flag.split(",")]
    for name in names:
        check_choice("calibrator", name, [*options, "all"])
    return [x for x in dict.fromkeys(names) if x != "none"]


def _check(arguments: argparse.Namespace, calibrators: list[str], inputs: int) -> None:
    for flag in ("name", "plot", "save"):
        value = getattr(arguments, flag)
        if value is not None and inputs > 1:
            raise InputError(f"--{flag} takes one file of predictions at a time.")
        if isinstance(value, Path) and value.resolve() in map(Path.resolve, arguments.files):
            raise InputError(f"--{flag} {value} would overwrite the predictions.")
    if arguments.save and not calibrators:
        raise InputError("--save needs a --calibrator.")
    if (arguments.results or arguments.name is not None) and not (arguments.name or "").strip():
        raise InputError("To file the predictions as a run, give them a --name.")
    if arguments.plot:
        check_choice("picture format", arguments.plot.suffix.lower(), (".png", ".pdf", ".svg"))
    check_count("--seed", arguments.seed, min_value=0, max_value=2**31 - 1)


def _write(result: "CalibratorRanking", arguments: argparse.Namespace) -> None:
    if arguments.save:
        result.calibration().save(arguments.save)
        print(f"Wrote {arguments.save} ({result.best_calibrator})", file=sys.stderr)
    if arguments.plot:
        from shiftbench.core import atomic
        from shiftbench.figures.quantiles import quantile_curves
        from shiftbench.figures.reliability import reliability

        draw = quantile_curves if result.scorer.raw.problem == "regression" else reliability
        figure = draw(result.panels())
        with atomic.writing(arguments.plot) as file:
            figure.savefig(file, format=arguments.plot.suffix[1:].lower(), dpi=150)
        print(f"Wrote {arguments.plot}", file=sys.stderr)
    if arguments.name:
        from shiftbench.scoring.save_run import save_run
        from shiftbench.store import results
        from shiftbench.store.runs import Labels

        folder = arguments.results or Path("results")
        for calibrator, scored in result.scored.items():
            names = arguments.dataset, arguments.network, arguments.name, calibrator
            labels = Labels(*names, variant="", seed=arguments.seed)
            save_run(result.scorer, scored.assessor, labels, folder)
        results.write_results(folder)
        print(f"Wrote {folder / 'results.csv'}", file=sys.stderr)
