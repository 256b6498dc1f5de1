"""No headline, recommendation or alarm claims what the data does not hold more often than once in twenty."""

import numpy as np
import pytest

import dhub
from benchmarks.headlines import CLAIMS, a_best_p_for_random_labels, false_claims, verdicts


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.__name__)
def test_false_claims_are_rare(claim):
    # This test of significance errs in 3 draws of 100, which 20 draws cannot tell from 5.
    draws = 100 if claim is a_best_p_for_random_labels else 20
    assert false_claims(claim, draws) <= draws / 20


@pytest.mark.parametrize("features", [2, 10, 11, 30, 40, 300])
def test_a_verdict_is_the_streams_or_undetermined(features):
    """The crowding of most of these streams lies close to the edge of a band."""
    rng = np.random.default_rng(0)
    lists = np.asarray(dhub.knn(rng.normal(size=(2000, features)), queries=rng.normal(size=(5000, features))).indices)
    rates = [verdicts(lists, 2000, count, 200) for count in (5, 20, 50, 200, 2000)]
    assert max(wrong for wrong, _ in rates) <= 0.05
    assert features not in (2, 300) or rates[-1][1] < 0.5


@pytest.mark.parametrize("measure", ["stress", "worst_case", "imbalance", "k_local"])
def test_noise_is_not_the_best_embedding_by_any_measure(measure):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(300, 6)), rng.normal(size=(300, 200))
    assert dhub.distortion(X, {"noise": noise, "half": X[:, :3]}, measures=[measure]).best == "half"
    assert dhub.distortion(X, {"noise": noise}, measures=[measure]).best is None


def test_shared_ties_are_not_taken_for_shared_neighbours():
    X, noise = np.random.default_rng(0).integers(0, 3, (2, 800, 2))
    assert dhub.distortion(X, {"noise": noise}).best is None
    assert dhub.distortion(X, {"noise": noise, "same": X}).best == "same"
