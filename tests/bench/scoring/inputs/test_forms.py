"""Each form of predictions gives scikit-learn's numbers, or a refusal that names the way out."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

import shiftbench
from shiftbench import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw(classes, seed=0, rows=120):
    random = np.random.default_rng(seed)
    labels = random.permutation(rows) % classes
    logits = random.normal(size=(rows, classes)) + 2 * np.eye(classes)[labels]
    return labels, logits, special.softmax(logits, axis=1)


Y, Z, P = draw(3)
B, ZB, PB = draw(2)
P1, TOP = PB[:, 1], PB.argmax(axis=1)
TREES, MAIL = np.array(["oak", "elm", "ash"]), np.array(["ham", "spam"])


def columns(names, values):
    return dict(zip(names.split(), values.T, strict=True))


def assert_scores(scores, labels, probs):
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, probs.argmax(axis=1)))
    assert scores["nll"] == pytest.approx(metrics.log_loss(labels, probs))
    if probs.shape[1] == 2:
        assert scores["auc"] == pytest.approx(metrics.roc_auc_score(labels, probs[:, 1]))


@pytest.fixture
def score(command):
    """Scores columns as a CSV file; gives the metrics, or None if refused, and the error output."""

    def score(table, flags=""):
        pd.DataFrame(table).to_csv("p.csv", index=False)
        status, output, errors = command("score", "p.csv", "--json", *flags.split())
        return None if status else json.loads(output), errors

    return score


BY_TREE = {"label": TREES[Y]} | columns("logit_oak logit_elm logit_ash", Z)
NUMBERED = {"label": Y} | columns("prob_0 prob_1 prob_2", P)
CODES = np.array(["1.1", "1.10", "007"])


@pytest.mark.parametrize(
    ("table", "flags", "note"),
    [
        ({"label": Y} | columns("prob_oak prob_elm prob_ash", P), "", "0 is prob_oak"),
        ({"label": Y + 1} | columns("prob_c_1 prob_c_2 prob_c_3", P), "", ""),
        ({"label": CODES[Y]} | columns("prob_1.1 prob_1.10 prob_007", P), "", ""),
        ({"y": TREES[Y]} | columns("P(oak) P(elm) P(ash)", P), "--label y --probs P(*", ""),
        (
            {"y": TREES[Y]} | columns("a b c", Z),
            "--label y --logits a,b,c --classes oak,elm,ash",
            "",
        ),
        (NUMBERED | {"prob_max": P.max(axis=1), "logit_max": Z.max(axis=1)}, "", "prob_max"),
        (NUMBERED | {"member_id": np.arange(120)}, "", "no ensemble"),
        (NUMBERED | {"member_id": np.arange(120) // 3}, "", "no ensemble"),
        (NUMBERED | {"member_id": Y, "example": np.arange(120)}, "", "no ensemble"),
        (NUMBERED | {"severity": "mild"}, "--ignore severity", ""),
        (BY_TREE | {"logit_margin": np.ptp(Z, axis=1)}, "--ignore logit_margin", ""),
        ({"label": Y} | columns("prob_0 prob_1 prob_2", 100 * P), "", "percentages"),
        ({"label": Y, "probs": P.tolist()}, "", ""),
        ({"label": B} | columns("prob_negative prob_positive", PB), "", "by meaning"),
        ({"label": B} | columns("prob_spam prob_not_spam", PB[:, ::-1]), "", "1 is prob_spam"),
        ({"y_true": B, "y_pred": TOP, "y_prob": P1}, "", "label 1"),
        ({"y_true": B, "y_pred": P1 > 0.1, "y_prob": P1}, "", "not the likeliest"),
        ({"label": 2 * B - 1, "logit": np.diff(ZB)[:, 0]}, "", "label 1"),
        ({"label": B, "prob_0": PB[:, 0]}, "", ""),
        ({"label": B, "prob_negative": PB[:, 0]}, "", "label 0"),
        ({"label": MAIL[B], "prob_ham": PB[:, 0]}, "", ""),
        ({"label": MAIL[B], "score": P1}, "--probs score --classes ham,spam", ""),
        ({"label": B, "prob": 100 * P1}, "--percent", "label 1"),
        ({"label": B, "prob": [f"{100 * p}%" for p in P1]}, "", "label 1"),
    ],
)
def test_tables_that_are_read(score, table, flags, note):
    scores, notes = score(table, flags)
    assert note in notes and bool(note) == bool(notes)
    assert_scores(scores, *((B, PB) if len(set(next(iter(table.values())))) == 2 else (Y, P)))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (BY_TREE | {"logit_margin": np.ptp(Z, axis=1)}, "--ignore logit_margin"),
        (BY_TREE | {"logit_whatever": Z.max(axis=1)}, "--ignore logit_whatever"),
        ({"label": Y} | columns("prob_c1 prob_c2 prob_c3", P), "--classes"),
        ({"label": B} | columns("prob_b prob_a", PB[:, ::-1]), "worse than chance"),
        (
            NUMBERED | {"pred_label": (P.argmax(axis=1) + 1) % 3},
            "'pred_label' is not the likeliest",
        ),
        (NUMBERED | {"label": np.array(["0", "1", "01"])[Y]}, "'01' is not among"),
        ({"label": MAIL[B], "prob": P1}, "--classes ham,spam"),
        ({"label": Y, "prob": P[:, 0]}, "alone gives two classes"),
        ({"label": B, "prob": 100 * P1}, "--percent"),
        ({"label": B, "y_pred": TOP, "prob": PB.max(axis=1)}, "--confidence prob"),
        ({"label": B, "pred_label": TOP, "confidence": P1}, "--probs confidence"),
        ({"label": MAIL[B], "pred_label": TREES[TOP], "confidence": 0.9}, "share no class"),
        ({"label": ["oak.", "oak"], "pred_label": "oak", "confidence": 0.9}, "one class or two"),
        ({"label": Y} | columns("prob_positive prob_negative prob_neutral", P), "run against"),
        (NUMBERED | {"label": P.argmax(axis=1), "y_true": Y}, "Choose one with --label"),
        ({"truth": B, "p": P1}, "'truth', 'p'. Name them with --label"),
        ({"target": P1, "mean": P1, "member": 0}, "no members differ"),
    ],
)
def test_tables_that_are_refused(score, table, words):
    scores, errors = score(table)
    assert scores is None and words in errors


@given(
    st.integers(0, 1000), st.sampled_from(["prob_class_{}", "p{}", "LABEL_{}_score", ".pred_{}"])
)
def test_numbered_columns_are_matched_in_any_order(seed, pattern):
    labels, _, probs = draw(12, seed)
    frame = (
        pd.DataFrame(probs).rename(columns=pattern.format).sample(frac=1, axis=1, random_state=seed)
    )
    scores = shiftbench.score(frame.assign(truth=labels), label="truth", probs=frame.columns)
    assert scores == pytest.approx(shiftbench.score(labels=labels, probs=frame))
    assert_scores(scores, labels, probs)


def test_top_label_forms_agree(score):
    predicted, confidence = P.argmax(axis=1), P.max(axis=1)
    full = shiftbench.score(labels=Y, probs=P)
    codes = np.array(["007", "7", "1.10"])
    summaries = {"prob_true": P[np.arange(120), Y], "prob_pred": confidence}
    for scores in (
        score({"correct": predicted == Y, "confidence": confidence})[0],
        score({"label": codes[Y], "pred_label": codes[predicted], "confidence": confidence})[0],
        score({"label": Y, "pred_label": predicted, "confidence": confidence} | summaries)[0],
        score({"a": Y, "b": predicted, "c": confidence}, "--label a --pred b --confidence c")[0],
        shiftbench.score(correct=predicted == Y, confidence=100 * confidence, percent=True),
    ):
        assert scores == pytest.approx({name: full[name] for name in scores})


@pytest.mark.parametrize(
    "arrays",
    [
        {"labels": np.eye(3)[Y], "probs": P},
        {"labels": np.sort(TREES)[Y], "logits": Z},
        {"labels": TREES[Y], "logits": Z, "classes": TREES},
        {"labels": Y + 1, "probs": 100 * P, "classes": [1, 2, 3]},
        {"labels": Y[:, None], "logits": Z[:, None]},
        {"labels": B, "probs": P1},
        {"y_true": B, "y_pred": TOP, "y_prob": P1[:, None]},
        {"labels": B, "logits": np.diff(ZB)[None].repeat(2, axis=0)},
    ],
)
def test_arrays_that_are_read(arrays, tmp_path):
    np.savez(tmp_path / "p.npz", **arrays)
    for scores in (shiftbench.score(**arrays), shiftbench.score(tmp_path / "p.npz")):
        assert_scores(scores, *((B, PB) if "auc" in scores else (Y, P)))


def test_python_says_how_labels_were_matched_and_refuses_a_wrong_order():
    with pytest.warns(UserWarning, match="sorted order: ash, elm, oak"):
        shiftbench.score(labels=np.sort(TREES)[Y], logits=Z)
    with pytest.raises(InputError, match="worse than chance"):
        shiftbench.score(labels=MAIL[1 - B], probs=PB)


def test_ignored_rows_are_counted_and_keep_the_others_places(score):
    labels = np.where(np.arange(120) < 20, -100, Y)
    from_table, notes = score(NUMBERED | {"label": labels})
    assert "20 rows" in notes
    for scores in (from_table, shiftbench.score(labels=labels, probs=P)):
        assert scores["ignored_rows"] == 20
        assert_scores(scores, Y[20:], P[20:])
    with pytest.raises(InputError, match="row 30 "):
        shiftbench.score(labels=labels, logits=np.where(np.arange(120)[:, None] == 30, np.nan, Z))


def test_npy_files_and_named_arrays(command):
    for name, array in {"probs": P, "labels": Y, "out": Z}.items():
        np.save(name, array)
    np.savez("p.npz", y=Y, out=Z)
    for line in (
        "labels.npy probs.npy",
        "out.npy labels.npy --logits out.npy",
        "p.npz --label y --logits out",
    ):
        assert_scores(json.loads(command("score", *line.split(), "--json")[1]), Y, P)
    assert "--logits" in command("score", "out.npy", "labels.npy")[2]


def test_cells_may_be_lists(tmp_path):
    frame = pd.DataFrame({"label": np.eye(3)[Y].tolist(), "probs": P.tolist()})
    frame.to_parquet(tmp_path / "p.parquet")
    frame.to_json(tmp_path / "p.jsonl", orient="records", lines=True)
    for source in (frame, tmp_path / "p.parquet", tmp_path / "p.jsonl"):
        assert_scores(shiftbench.score(source), Y, P)


def test_the_dialect_is_passed_on_and_a_guessed_encoding_is_named(command):
    frame = pd.DataFrame({"label": np.array(["Zürich", "Genève"])[B], "prob_Genève": P1})
    frame.to_csv("p.csv", sep=";", decimal=",", encoding="cp1252")
    assert "cp1252" in command("score", "p.csv")[1]
    assert "cp1252" not in command("score", "p.csv", "--encoding", "cp1252")[1]
    assert_scores(shiftbench.score("p.csv", encoding="cp1252", decimal="comma"), B, PB)


def test_regression_forms(score):
    targets, means = Z[:, 0], Z.T + 1
    mean, std = means.mean(axis=0), means.std(axis=0)
    members = {"member_id": np.repeat([0, 1, 2], 120), "target": np.tile(targets, 3)}
    for scores in (
        score({"y_true": targets, "y_pred": mean, "y_std": std})[0],
        score({"a": targets, "b": mean, "c": std}, "--label a --mean b --std c")[0],
        score(members | {"mean": means.ravel()})[0],
        shiftbench.score(targets=targets, mean=mean[:, None], std=std),
        shiftbench.score(targets=targets[:, None], mean=means[..., None]),
        shiftbench.score(targets=targets, mean=means, std=0 * means),
    ):
        assert scores["nll"] == pytest.approx(-stats.norm.logpdf(targets, mean, std).mean())


@pytest.mark.parametrize(
    "arrays", [{"labels": Y, "logits": np.stack([Z, Z], axis=1)}, {"targets": Y, "mean": Z}]
)
def test_members_on_the_second_axis_are_refused(arrays):
    with pytest.raises(InputError, match="swapaxes"):
        shiftbench.score(**arrays)


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"target": B, "Label": TOP, "prob": P1}, "'Label' and 'target' differ"),
        ({"label": B, "pred": TOP, "prob": PB.max(axis=1)}, "--confidence prob"),
        ({"label": B, "guess": TOP, "probability": PB.max(axis=1)}, "never below one half"),
    ],
)
def test_a_prediction_is_no_label_and_a_confidence_no_probability(named, message):
    with pytest.raises(InputError, match=message):
        shiftbench.score(pd.DataFrame(named))
