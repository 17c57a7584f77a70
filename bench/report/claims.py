"""The claims of Ovadia et al. (2019, §4-5), each with the rule that judges it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from shiftbench.comparison.intervals import Estimate, over_seeds, paired
from shiftbench.core.set_kinds import CLEAN
from shiftbench.metrics.table import HIGHER, LOWER, METRICS
from shiftbench.report.subjects import Subjects, Untestable

HELD, NOT_HELD, UNDECIDED, NOT_TESTED = "held", "not held", "undecided", "not tested"
LOW_ECE = 0.02
CONFIDENT = 0.7
MNIST = ("mnist", "mnist_small")


@dataclasses.dataclass(frozen=True)
class Support:
    """An estimate that is above 0 if the claim is true."""

    label: str
    gap: Estimate


@dataclasses.dataclass(frozen=True)
class Judgement:
    """`evidence` is in order from the least favourable; `reason` says why there is no decision."""

    dataset: str
    network: str
    number: str
    statement: str
    rule: str
    verdict: str
    evidence: tuple[Support, ...] = ()
    reason: str = ""


@dataclasses.dataclass(frozen=True)
class Claim:
    """It holds if all of its evidence does, or a `majority`. Empty `datasets` means any."""

    number: str
    statement: str
    rule: str
    evidence: Callable[[Subjects], Iterable[Support]]
    majority: bool = False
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
            evidence = _weakest_first(claim.evidence(subjects))
        if not any(item.gap.seeds for item in evidence):
            raise Untestable("The runs that it compares have no seed and test sets in common.")
    except Untestable as lack:
        return judgement(NOT_TESTED, reason=str(lack))
    reason = ""
    if min(item.gap.seeds for item in evidence) < 2:
        reason = "A figure with fewer than two seeds has no interval, and decides nothing."
    return judgement(_verdict(evidence, majority=claim.majority), evidence, reason)


def _verdict(evidence: Sequence[Support], *, majority: bool) -> str:
    """Held if enough intervals are above 0; not held if so many are below that too few remain."""
    needed = len(evidence) // 2 + 1 if majority else len(evidence)
    signs = [item.gap.sign for item in evidence]
    if signs.count(1) >= needed:
        return HELD
    return NOT_HELD if len(signs) - signs.count(-1) < needed else UNDECIDED


def _weakest_first(evidence: Iterable[Support]) -> tuple[Support, ...]:
    """Sort by the side of 0, then by the mean. NaN comes first among the undecided."""
    return tuple(sorted(evidence, key=lambda x: (x.gap.sign, ~np.isnan(x.gap.mean), x.gap.mean)))


def _worsens(metric: str, subjects: Subjects) -> Iterator[Support]:
    direction = METRICS[metric].direction
    for name in map(subjects.name, subjects.methods):
        clean = subjects.on(CLEAN, metric, name)
        for shift, ladder in subjects.by_severity(metric, name).items():
            steps = np.append(0, ladder.index)
            centred = steps - steps.mean()
            slope = centred @ np.vstack([clean, ladder]) / (centred @ centred)
            label = f"fitted {'fall' if direction == HIGHER else 'rise'} for {name} under {shift}"
            yield Support(label, over_seeds(-direction * slope * steps.max()))


def _calibrated_when_clean(subjects: Subjects) -> Iterator[Support]:
    name = subjects.name("temperature")
    ece, floor = (subjects.on(CLEAN, metric, name) for metric in ("ece", "ece_floor"))
    yield Support("the limit minus its ECE", paired(floor + LOW_ECE, ece))


def _calibrated_when_mild(subjects: Subjects) -> Iterator[Support]:
    name = subjects.name("temperature")
    eces, floors = (subjects.by_severity(metric, name) for metric in ("ece", "ece_floor"))
    if not (mild := [shift for shift in floors if 1 in floors[shift].index]):
        raise Untestable("It needs severity 1.")
    for shift in mild:
        room = (floors[shift] + LOW_ECE - eces[shift]).iloc[0].to_numpy()
        yield Support(f"the limit minus its ECE under {shift}", over_seeds(room))


def _temperature_loses(method: str, subjects: Subjects) -> Iterator[Support]:
    own, rival = subjects.name("temperature"), subjects.name(method)
    owns, rivals = subjects.by_severity("ece", own), subjects.by_severity("ece", rival)
    for shift, ladder in owns.items():
        gap = over_seeds((ladder - rivals[shift]).iloc[-1].to_numpy())
        yield Support(f"ece of {own} minus that of {rival}, strongest {shift}", gap)


def _exceeds(metric: str, shift: str, high: str, low: str, subjects: Subjects) -> list[Support]:
    names = subjects.name(high), subjects.name(low)
    gap = paired(*(subjects.on(shift, metric, name) for name in names))
    return [Support(f"{shift} {metric} of {names[0]} minus that of {names[1]}", gap)]


def _extreme(metric: str, shift: str, method: str, side: int, subjects: Subjects) -> list[Support]:
    """That `method` is HIGHER than each of the others, or LOWER."""
    subjects.name(method)
    if not (rivals := [rival for rival in subjects.methods if rival != method]):
        raise Untestable(f"It needs others of the paper's methods beside {method}.")
    pairs = [(method, rival) if side == HIGHER else (rival, method) for rival in rivals]
    return [item for high, low in pairs for item in _exceeds(metric, shift, high, low, subjects)]


def _ensemble_leads(subjects: Subjects) -> Iterator[Support]:
    for metric in ("accuracy", "nll", "brier", "ece"):
        leads = _extreme(metric, "shifted", "ensemble", METRICS[metric].direction, subjects)
        yield _weakest_first(leads)[0]


def _five_suffice(subjects: Subjects) -> Iterator[Support]:
    names = [subjects.name("deterministic")]
    names += [subjects.name("ensemble", members=size) for size in (5, 10)]
    one, five, ten = (subjects.on("shifted", "brier", name) for name in names)
    yield Support("the gain of 10 members", paired(one, ten))
    yield Support("the gain of 5 minus half that of 10", paired(one - five, (one - ten) / 2))


def _confident_on_letters(subjects: Subjects) -> Iterator[Support]:
    if not (letters := subjects.ood_set("not.?mnist")):
        raise Untestable("It needs notMNIST as an OOD set.")
    for name in map(subjects.name, subjects.methods):
        confidence = subjects.on(letters, "confidence", name)
        yield Support(f"confidence of {name} minus {CONFIDENT}", over_seeds(confidence - CONFIDENT))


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
        majority=True,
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
        partial(_extreme, "accuracy", CLEAN, "svi", LOWER),
        datasets=MNIST,
    ),
    Claim(
        "5b",
        "On MNIST, SVI has the best Brier score under shift.",
        "Its Brier score over all shifted sets must be below that of each other method.",
        partial(_extreme, "brier", "shifted", "svi", LOWER),
        datasets=MNIST,
    ),
    Claim(
        "5c",
        "Most methods stay confident on notMNIST.",
        f"More than half of the methods must have a mean confidence above {CONFIDENT} there.",
        _confident_on_letters,
        majority=True,
        datasets=MNIST,
    ),
)
