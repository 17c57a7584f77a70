"""The claims of Ovadia et al. (2019, §4-5), each with the rule that judges it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from shiftbench.comparison.paired import direction
from shiftbench.report import verdicts
from shiftbench.report.gaps import Gap
from shiftbench.report.subjects import Subjects, Untestable
from shiftbench.report.verdicts import Judgement, Support

LOW_ECE = 0.02
CONFIDENT = 0.7
MNIST = ("mnist", "mnist_small")


@dataclasses.dataclass(frozen=True)
class Claim:
    """It needs all of its evidence, or `most` of it. Without `datasets` it is about any."""

    number: str
    statement: str
    rule: str
    evidence: Callable[[Subjects], Iterable[Support]]
    most: bool = False
    datasets: tuple[str, ...] = ()


def judge(results: pd.DataFrame) -> list[Judgement]:
    """Every claim, for each data set and network that has accuracies."""
    judgements = []
    for (dataset, network), rows in results.groupby(["dataset", "network"]):
        if rows.accuracy.notna().any():
            subjects = Subjects(rows)
            judgements += [_judged(claim, subjects, dataset, network) for claim in CLAIMS]
    return judgements


def _judged(claim: Claim, subjects: Subjects, dataset: str, network: str) -> Judgement:
    judgement = partial(Judgement, dataset, network, claim.number, claim.statement, claim.rule)
    try:
        if claim.datasets and dataset not in claim.datasets:
            raise Untestable("It is a claim about another data set.")
        with np.errstate(invalid="ignore"):
            evidence = verdicts.weakest_first(claim.evidence(subjects))
        if not any(item.gap.seeds for item in evidence):
            raise Untestable("The runs that it compares have no seed and test sets in common.")
    except Untestable as lack:
        return judgement(verdicts.NOT_TESTED, reason=str(lack))
    few = min(item.gap.seeds for item in evidence) < 2
    reason = "A figure with fewer than two seeds has no interval, and decides nothing." * few
    return judgement(verdicts.verdict(evidence, most=claim.most), evidence, reason)


def _worsens(metric: str, subjects: Subjects) -> Iterator[Support]:
    for name in map(subjects.name, subjects.methods):
        clean = subjects.on("clean", metric, name)
        for shift, ladder in subjects.ladders(metric, name).items():
            steps = np.append(0, ladder.index)
            centred = steps - steps.mean()
            slope = centred @ np.vstack([clean, ladder]) / (centred @ centred)
            label = f"fitted {'fall' if direction(metric) > 0 else 'rise'} for {name} under {shift}"
            yield Support(label, Gap.of(-direction(metric) * slope * steps.max()))


def _calibrated_when_clean(subjects: Subjects) -> Iterator[Support]:
    name = subjects.name("temperature")
    ece, floor = (subjects.on("clean", metric, name) for metric in ("ece", "ece_floor"))
    yield Support("the limit minus its ECE", Gap.between(floor + LOW_ECE, ece))


def _calibrated_when_mild(subjects: Subjects) -> Iterator[Support]:
    name = subjects.name("temperature")
    eces, floors = (subjects.ladders(metric, name) for metric in ("ece", "ece_floor"))
    if not (mild := [shift for shift in floors if 1 in floors[shift].index]):
        raise Untestable("It needs severity 1.")
    for shift in mild:
        room = (floors[shift] + LOW_ECE - eces[shift]).iloc[0].to_numpy()
        yield Support(f"the limit minus its ECE under {shift}", Gap.of(room))


def _temperature_loses(method: str, subjects: Subjects) -> Iterator[Support]:
    own, rival = subjects.name("temperature"), subjects.name(method)
    owns, rivals = subjects.ladders("ece", own), subjects.ladders("ece", rival)
    for shift, ladder in owns.items():
        gap = Gap.of((ladder - rivals[shift]).iloc[-1].to_numpy())
        yield Support(f"ece of {own} minus that of {rival}, strongest {shift}", gap)


def _exceeds(metric: str, shift: str, high: str, low: str, subjects: Subjects) -> list[Support]:
    names = subjects.name(high), subjects.name(low)
    gap = Gap.between(*(subjects.on(shift, metric, name) for name in names))
    return [Support(f"{shift} {metric} of {names[0]} minus that of {names[1]}", gap)]


def _extreme(metric: str, shift: str, method: str, sign: int, subjects: Subjects) -> list[Support]:
    """That `method` is above each of the others, or with `sign` -1 below."""
    subjects.name(method)
    pairs = [(method, rival)[::sign] for rival in subjects.methods if rival != method]
    if not pairs:
        raise Untestable(f"It needs others of the paper's methods beside {method}.")
    return [item for high, low in pairs for item in _exceeds(metric, shift, high, low, subjects)]


def _ensemble_leads(subjects: Subjects) -> Iterator[Support]:
    for metric in ("accuracy", "nll", "brier", "ece"):
        leads = _extreme(metric, "shifted", "ensemble", direction(metric), subjects)
        yield verdicts.weakest_first(leads)[0]


def _five_suffice(subjects: Subjects) -> Iterator[Support]:
    names = [
        subjects.name("deterministic"),
        *(subjects.name("ensemble", members=x) for x in (5, 10)),
    ]
    one, five, ten = (subjects.on("shifted", "brier", name) for name in names)
    yield Support("the gain of 10 members", Gap.between(one, ten))
    yield Support("the gain of 5 minus half that of 10", Gap.between(one - five, (one - ten) / 2))


def _confident_on_letters(subjects: Subjects) -> Iterator[Support]:
    if not (letters := subjects.ood_set("not.?mnist")):
        raise Untestable("It needs notMNIST as an OOD set.")
    for name in map(subjects.name, subjects.methods):
        confidence = subjects.on(letters, "confidence", name)
        yield Support(f"confidence of {name} minus {CONFIDENT}", Gap.of(confidence - CONFIDENT))


def _lacking(reason: str, subjects: Subjects) -> list[Support]:
    raise Untestable(reason)


_TREND = (
    "For each method and shift, a line is fitted to {} against severity, from clean data up to 90° "
    "or 14 pixels. Its change over that range must be a {}."
)
_STRONG = "Its ECE must be the higher at each shift's strongest severity up to 90° or 14 pixels."
_NO_BETTER = "Its Brier score over all shifted sets must be above that of deterministic."

CLAIMS = (
    Claim(
        "1a",
        "Accuracy falls with shift for every method.",
        _TREND.format("accuracy", "fall"),
        partial(_worsens, "accuracy"),
    ),
    Claim(
        "1b",
        "The Brier score worsens with shift for every method.",
        _TREND.format("the Brier score", "rise"),
        partial(_worsens, "brier"),
    ),
    Claim(
        "1c",
        "Calibration worsens with shift for every method.",
        _TREND.format("ECE", "rise"),
        partial(_worsens, "ece"),
    ),
    Claim(
        "2a",
        "Temperature scaling has low ECE on clean data.",
        f"Its ECE must be below a limit: the noise floor plus {LOW_ECE}.",
        _calibrated_when_clean,
    ),
    Claim(
        "2b",
        "Temperature scaling has low ECE under mild shift.",
        f"At severity 1 of each shift, its ECE must be below the noise floor plus {LOW_ECE}.",
        _calibrated_when_mild,
    ),
    Claim(
        "2c",
        "Temperature scaling loses to ensembles at strong shift.",
        _STRONG,
        partial(_temperature_loses, "ensemble"),
    ),
    Claim(
        "2d",
        "Temperature scaling loses to dropout at strong shift.",
        _STRONG,
        partial(_temperature_loses, "mc_dropout"),
    ),
    Claim(
        "2e",
        "On Criteo, temperature scaling has a worse Brier score than the plain network.",
        "",
        partial(_lacking, "No study has the Criteo data."),
    ),
    Claim(
        "3a",
        "Ensembles lead on most metrics.",
        "Over all shifted sets, the ensemble must beat each other method on three of accuracy, "
        "NLL, Brier score and ECE. Shown for each is its weakest lead.",
        _ensemble_leads,
        most=True,
    ),
    Claim(
        "3b",
        "Five members give most of an ensemble's gain.",
        "In Brier score over all shifted sets, 10 members must gain on one network, and 5 must "
        "gain more than half as much.",
        _five_suffice,
    ),
    Claim(
        "3c",
        "Doubling one network's width does not give that gain.",
        "",
        partial(_lacking, "No study trains a network of double width."),
    ),
    Claim(
        "4a",
        "Last-layer dropout is less uncertain than dropout under shift.",
        "Its entropy over all shifted sets must be the lower.",
        partial(_exceeds, "entropy", "shifted", "mc_dropout", "ll_dropout"),
    ),
    Claim(
        "4b",
        "Last-layer dropout does not beat the plain network.",
        _NO_BETTER,
        partial(_exceeds, "brier", "shifted", "ll_dropout", "deterministic"),
    ),
    Claim(
        "4c",
        "Last-layer SVI does not beat the plain network.",
        _NO_BETTER,
        partial(_exceeds, "brier", "shifted", "ll_svi", "deterministic"),
    ),
    Claim(
        "5a",
        "On MNIST, SVI has the worst clean accuracy.",
        "Its clean accuracy must be below that of each other method.",
        partial(_extreme, "accuracy", "clean", "svi", -1),
        datasets=MNIST,
    ),
    Claim(
        "5b",
        "On MNIST, SVI has the best Brier score under shift.",
        "Its Brier score over all shifted sets must be below that of each other method.",
        partial(_extreme, "brier", "shifted", "svi", -1),
        datasets=MNIST,
    ),
    Claim(
        "5c",
        "Most methods stay confident on notMNIST.",
        f"More than half of the methods must have a mean confidence above {CONFIDENT} there.",
        _confident_on_letters,
        most=True,
        datasets=MNIST,
    ),
)
