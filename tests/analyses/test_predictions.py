"""The labels that neighbours vote for, and an audit's further columns."""

import re
import shlex
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score

import dhub
from dhub.analyses.audit import advice
from dhub.stats.significance import balancing_weights, paired_p_value, weighted_p_value
from dhub.storage import texts
from tests.pipelines.commands import run, run_json

RNG = np.random.default_rng(0)
CODES = RNG.choice(3, 260, p=[0.7, 0.2, 0.1])
ROWS = RNG.normal(size=(260, 8)) + 0.7 * CODES[:, None]
NAMES = np.array(["=t cell", "b cell", "nk"], object)[CODES]
X, QUERIES, LABELS = ROWS[:200], ROWS[200:], NAMES[:200]


def by_hand(nearest, labels):
    """Counter keeps tied classes in the order in which they came, so the nearest wins."""
    cast = [[labels[row] for row in rows[:5] if not pd.isna(labels[row])] for rows in nearest]
    won = [Counter(each).most_common(1)[0] if each else (None, np.nan) for each in cast]
    return [label for label, _ in won], [votes / (len(each) or 1) for (_, votes), each in zip(won, cast, strict=True)]


def own_distances(rows):
    return cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))


def test_the_table_has_each_rows_nearest_one_and_its_first_copy():
    rows, ids = np.vstack([X, X[[7, 3, 7]]]), [f"doc {row}" for row in range(203)]
    table, distances = dhub.audit(rows, ids=ids, ties="index").to_frame(), own_distances(rows)
    assert table["nearest"].tolist() == distances.argmin(axis=1).tolist()
    assert table["nearest_id"].tolist() == [ids[row] for row in table["nearest"]]
    np.testing.assert_allclose(table["nearest_distance"], distances.min(axis=1))
    assert table["copy_of"].tolist() == [-1] * 200 + [7, 3, 7]
    assert table["copy_of_id"].tolist() == [""] * 200 + ["doc 7", "doc 3", "doc 7"]
    with_queries = dhub.audit(rows, queries=QUERIES).to_frame()
    assert "nearest" not in with_queries
    assert with_queries["copy_of"].equals(table["copy_of"])


@pytest.mark.parametrize("labels", [LABELS, CODES[:200], CODES[:200] > 0], ids=["text", "numbers", "booleans"])
def test_each_row_gets_its_neighbours_vote_and_each_class_its_accuracy(labels):
    audit = dhub.audit(X, k=3, labels=labels)
    table, (predicted, shares) = audit.to_frame(), by_hand(own_distances(X).argsort(axis=1), labels)
    assert (table["predicted"].tolist(), table["vote_share"].tolist()) == (predicted, shares)
    assert table["predicted"].dtype == table["label"].dtype == pd.Series(labels).dtype
    assert audit.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, predicted))
    np.testing.assert_allclose(audit.classes["accuracy"], recall_score(labels, predicted, average=None))
    np.testing.assert_allclose(audit.classes["precision"], precision_score(labels, predicted, average=None))
    assert {each["label"]: each["size"] for each in audit.to_dict()["classes"]} == Counter(labels.tolist())

    wrong, listed = np.flatnonzero(labels != predicted), audit.disagreements
    assert sorted(listed["row"]) == wrong.tolist() == np.flatnonzero(table["disagrees"]).tolist()
    assert listed["vote_share"].is_monotonic_decreasing
    assert audit.n_disagreeing == len(wrong)
    assert [each["row"] for each in audit.most_disputed] == listed["row"].tolist()[:20]
    assert audit.predictions is None


@pytest.mark.parametrize(("labels", "gap"), [(LABELS, None), (CODES[:200], np.nan)], ids=["text", "numbers"])
def test_a_row_without_voters_has_no_prediction_and_one_without_a_label_cannot_disagree(labels, gap, tmp_path):
    labels = np.where(np.arange(200) % 4 == 0, labels, gap)
    with pytest.warns(dhub.DhubWarning, match="have no label"):
        audit = dhub.audit(X, labels=labels)
    table, (predicted, shares) = audit.to_frame(), by_hand(own_distances(X).argsort(axis=1), labels)
    assert None in predicted
    assert [None if each == "" or pd.isna(each) else each for each in table["predicted"]] == predicted
    np.testing.assert_array_equal(table["vote_share"], shares)
    wrong = [row for row in range(0, 200, 4) if predicted[row] not in (None, labels[row])]
    assert sorted(audit.disagreements["row"]) == wrong
    audit.write_table(tmp_path / "rows.csv")


@pytest.mark.parametrize("reduction", [None, "mp", "ls"])
@pytest.mark.parametrize("query_labels", [None, [None] * 60], ids=["none", "empty"])
def test_unlabelled_queries_get_predictions(reduction, query_labels):
    with warnings.catch_warnings(action="error", category=dhub.DhubWarning):
        audit = dhub.audit(X, 2, queries=QUERIES, labels=LABELS, query_labels=query_labels, reduction=reduction)
    nearest = cdist(QUERIES, X).argsort(axis=1)
    if reduction:
        nearest = dhub.knn(X, 5, queries=QUERIES, reduction=reduction).indices.compute()
    found = audit.predictions
    assert (found["predicted"].tolist(), found["vote_share"].tolist()) == by_hand(nearest, LABELS)
    assert found["nearest"].tolist() == nearest[:, 0].tolist()
    assert (audit.accuracy, audit.classes, audit.disagreements, audit.hubness.bad_hubness) == (None,) * 4
    assert "Predicted: 60 of 60 queries" in repr(audit)


def test_labels_that_stay_in_storage_are_predicted_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "HELD_BYTES", 1000)
    (tmp_path / "people.txt").write_text("\n".join(f"person{row}" for row in range(200)))
    found = dhub.audit(X, queries=X[:9] + 0.01, labels=tmp_path / "people.txt").predictions
    assert found["predicted"].tolist() == [f"person{row}" for row in range(9)]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": range(1000, 1200), "kind": LABELS, "vector": list(X)}).to_parquet("atlas.parquet")
    cells = {"cell": [f"new {row}" for row in range(60)], "kind": NAMES[200:], "vector": list(QUERIES)}
    pd.DataFrame(cells).to_parquet("cells.parquet")


def test_the_command_writes_the_predictions_and_a_stored_audit_has_them(files):
    words = "audit atlas.parquet --labels kind --queries cells.parquet --query-ids cell --reduction ls"
    run(*words.split(), "--predictions", "labels.csv", "--out", "audit")
    written, kept = pd.read_csv("labels.csv"), dhub.open_result("audit").predictions
    assert written["id"].tolist() == kept["id"].tolist() == [f"new {row}" for row in range(60)]
    assert written["predicted"].tolist() == [name.replace("=", "'=") for name in kept["predicted"]]
    assert written["nearest_id"].tolist() == (kept["nearest"] + 1000).tolist()
    scored = run_json(*words.split(), "--query-labels", "kind")
    assert scored["accuracy"] == np.mean(kept["predicted"] == NAMES[200:])
    assert scored["n_disagreeing"] == np.sum(kept["predicted"] != NAMES[200:])


@pytest.mark.parametrize(("flags", "needed"), [("--labels kind", "--queries"), ("--queries cells.parquet", "--labels")])
def test_predictions_that_cannot_be_made_are_refused_before_the_run(files, tmp_path, flags, needed):
    with pytest.raises(dhub.DhubError, match=f"--predictions needs {needed}"):
        run("audit", "atlas.parquet", *flags.split(), "--predictions", "labels.csv", "--out", "audit")
    assert not (tmp_path / "audit").exists()


def test_a_recommended_remedy_comes_with_the_command_that_writes_its_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = RNG.choice(2, 240, p=[0.7, 0.3])
    rows = (RNG.normal(size=(240, 40)) + np.outer(2 * codes - 1, np.ones(40)) * 0.3) * RNG.lognormal(0, 1, (240, 1))
    table = pd.DataFrame(rows).add_prefix("v").assign(kind=codes, price=np.arange(240) * 99.5)
    table[:120].to_parquet("atlas.parquet", index=False)
    table[120:].to_parquet("cells.parquet", index=False)
    words = "audit atlas.parquet --labels kind --show price --queries cells.parquet --query-labels kind --remedies"
    printed = run(*words.split(), "--out", "audit")
    for command in re.findall(r"^\s*dhub (.*)$", printed, re.MULTILINE):
        assert "120 rows × 40 features" in run(*shlex.split(command))
    remedies, predicted = dhub.open_result("audit").remedies, pd.read_csv("predictions.csv")["predicted"]
    chosen = remedies.table.set_index("name").loc[remedies.recommendation]
    assert chosen["accuracy"] == np.mean(predicted == codes[120:])
    assert chosen["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(codes[120:], predicted))


def remedy(name, accuracy, p, balanced, balanced_p):
    figures = {"accuracy": accuracy, "adjusted_p_value": p, "balanced_accuracy": balanced}
    return figures | {"name": name, "balanced_p_value": balanced_p, "robin_hood": 0.3, "skewness": 1}


@pytest.mark.parametrize(
    ("others", "best", "said"),
    [
        ([remedy("a", 0.9, 0.01, 0.55, 0.5)], None, "at the cost of small classes"),
        ([remedy("a", 0.79, 0.9, 0.75, 0.01)], "a", "raises balanced 5-NN accuracy"),
        ([remedy("a", 0.9, 0.01, 0.65, 0.5), remedy("b", 0.85, 0.01, 0.7, 0.5)], "b", "a has a higher pooled"),
        ([remedy("a", 0.9, 0.01, 0.6, 1)], "a", "raises 5-NN accuracy from 80.0% to 90.0%"),
        ([remedy("a", 0.81, 0.5, 0.7, 0.5)], None, "None of the 1 remedies"),
    ],
)
def test_balanced_accuracy_decides_where_the_two_disagree(others, best, said):
    chosen, evidence = advice._by_accuracy(remedy("own", 0.8, None, 0.6, None), others, 5)
    assert (chosen and chosen["name"]) == best
    assert said in evidence


def test_the_balanced_test_is_mcnemars_for_equal_classes_and_keeps_its_level_for_unequal_ones():
    base, other = RNG.random((2, 300)) < [[0.7], [0.8]]
    equal = balancing_weights(np.arange(300) % 3)
    assert weighted_p_value(base, other, equal) == pytest.approx(paired_p_value(base, other))
    unequal = balancing_weights(np.repeat([0, 1, 2], [260, 30, 10]))
    claims = [weighted_p_value(*(RNG.random((2, 300)) < 0.7), unequal) < 0.05 for _ in range(2000)]
    assert 0.02 < np.mean(claims) < 0.06


def test_queries_without_a_label_are_counted_among_the_queries():
    with pytest.warns(dhub.DhubWarning, match="^1 of 3 queries have no label"):
        dhub.audit([0, 1, 2, 7, 8, 9], k=2, labels=list("aaabbb"), queries=[1, 2, 8], query_labels=["a", None, "b"])
