"""Labels with gaps, and labels that are no classes."""

import warnings
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dhub
from dhub.storage import texts
from dhub.storage.inputs import read_vector

_rng = np.random.default_rng(0)
CLASSES = _rng.integers(0, 3, 200)
X = _rng.normal(size=(200, 6)) + CLASSES[:, None]
KNOWN = _rng.random(200) < 0.5
NAMES = np.array(["cat", "dog", "fox"], object)[CLASSES]


def by_hand(queries, corpus):
    """Accuracy of a vote among 5, and bad hubness at k = 10, over the labelled rows and pairs."""
    distances = cdist(X[queries], X[corpus])
    distances[queries[:, None] == corpus] = np.inf
    right, differ = [], []
    for row, nearest in zip(queries, corpus[np.argsort(distances)[:, :10]], strict=True):
        if KNOWN[row]:
            votes = Counter(CLASSES[other] for other in nearest[:5] if KNOWN[other]).most_common(1)
            right.append(bool(votes) and votes[0][0] == CLASSES[row])
            differ += [CLASSES[other] != CLASSES[row] for other in nearest if KNOWN[other]]
    return np.mean(right), np.mean(differ)


@pytest.mark.parametrize(
    "labels", [np.where(KNOWN, NAMES, None), np.where(KNOWN, CLASSES, np.nan)], ids=["text", "numbers"]
)
def test_rows_without_a_label_stay_in_the_search_and_out_of_the_votes(labels):
    rows = np.arange(200)
    with pytest.warns(dhub.DhubWarning, match=f"{(~KNOWN).sum()} of 200 rows have no label"):
        audit, apart, compared, lists = (
            dhub.audit(X, labels=labels),
            dhub.audit(X[:150], queries=X[150:], labels=labels[:150], query_labels=labels[150:]),
            dhub.compare(X, labels, ps=[2], reductions=[]),
            dhub.hubness(dhub.knn(X), labels=labels),
        )
    assert (audit.accuracy, audit.hubness.bad_hubness) == pytest.approx(by_hand(rows, rows))
    assert (apart.accuracy, apart.hubness.bad_hubness) == pytest.approx(by_hand(rows[150:], rows[:150]))
    assert (compared.accuracy["euclidean"], lists.bad_hubness) == pytest.approx(by_hand(rows, rows))
    assert audit.hubness.skewness == dhub.audit(X).hubness.skewness


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (np.arange(200), "100% occur only once"),
        ([f"doc {row}" for row in range(200)], "100% occur only once"),
        (X[:, 0].round(1), "they are measurements"),
        ([None] * 200, "all are missing"),
    ],
    ids=["numbers", "text", "continuous", "none"],
)
def test_labels_that_are_no_classes_give_a_warning_and_no_accuracy(labels, reason):
    with pytest.warns(dhub.DhubWarning, match=f"go unused, because {reason}"):
        audit = dhub.audit(X, labels=labels)
    assert (audit.accuracy, audit.hubness.bad_hubness) == (None, None)
    with pytest.raises(ValueError, match="needs labels that are classes"):
        dhub.compare(X, labels)


def test_ids_are_classes_where_queries_name_their_document():
    with warnings.catch_warnings(action="error", category=dhub.DhubWarning):
        audit = dhub.audit(X, queries=X[:50] + 0.01, labels=np.arange(200), query_labels=np.arange(50))
    assert audit.accuracy == 1


@pytest.mark.parametrize(
    ("first", "message"),
    [("Cat", "'Cat' and 'cat'"), ("cafe\u0301", r"'cafe\\u0301' and 'caf\\xe9'"), ("NA", "label 'NA' marks rows")],
)
def test_doubtful_spellings_stop(first, message):
    labels = [first, "café", *NAMES[2:]]
    with pytest.raises(dhub.DhubError, match=message):
        dhub.audit(X, labels=labels)
    assert dhub.audit(X, labels=labels, accept="labels").accuracy > 0.5


def test_labels_too_many_to_hold_stay_in_storage_and_vote_the_same(tmp_path, monkeypatch):
    names = np.where(KNOWN, [f"a class of two, number {row // 2}" for row in range(200)], "")
    pairs = X[np.arange(200) // 2] + 0.05 * X
    (tmp_path / "labels.txt").write_text("\n".join(["first", *names[1:-1], "last"]))
    with pytest.warns(dhub.DhubWarning, match="have no label"):
        held = dhub.audit(pairs, labels=tmp_path / "labels.txt")
    monkeypatch.setattr(texts, "HELD_BYTES", 1000)
    assert isinstance(read_vector(tmp_path / "labels.txt", "labels", rows=200), texts.Texts)
    with pytest.warns(dhub.DhubWarning, match="have no label"):
        stored = dhub.audit(pairs, labels=tmp_path / "labels.txt")
    assert 0 < held.accuracy == stored.accuracy
    assert 0 < held.hubness.bad_hubness == stored.hubness.bad_hubness
