"""Estimates from a sample: the sampled rows' own values are exact, and every text says that the rest is estimated."""

import numpy as np
import pytest
from scipy.stats import binomtest

import dhub
from dhub.stats.sampling import draw
from tests import reference

rng = np.random.default_rng(0)
N = 400
LABELS = rng.integers(0, 2, N)
X = rng.normal(size=(N, 12)) + 0.6 * LABELS[:, None]


def lists_of(distances, k):
    return np.argsort(distances + np.diag(np.full(len(distances), np.inf)), axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize("k", [2, 10])
def test_accuracy_is_that_of_the_sampled_rows_among_all(k):
    found = dhub.audit(X, k, labels=LABELS, sample=80, seed=3)
    votes = LABELS[lists_of(reference.distances(X), 5)].sum(axis=1) >= 3
    correct = (votes == LABELS)[draw(N, 80, 3)]
    assert found.accuracy == correct.mean()
    ends = np.array(binomtest(correct.sum(), 80).proportion_ci())
    assert found.accuracy_interval == pytest.approx(found.accuracy + (ends - found.accuracy) * (1 - 80 / N) ** 0.5)
    assert "Accuracy: about" in str(found)
    assert found.hubness.skewness == dhub.audit(X, k, sample=80, seed=3).hubness.skewness


@pytest.mark.filterwarnings("ignore:.*rows have no label")
def test_rows_without_a_label_are_not_scored():
    some = np.where(np.arange(N) % 3, LABELS, np.nan)
    whole, exact = (dhub.audit(X, labels=some, sample=size) for size in (N, None))
    assert whole.accuracy_interval == [exact.accuracy] * 2
    some[draw(N, 20, 0)] = np.nan
    with pytest.warns(dhub.DhubWarning, match="No sampled row has a label"):
        assert dhub.audit(X, labels=some, sample=20).accuracy is None
