"""Why a hub is one: the figures against brute force, and the reasons on data whose cause is known."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import norm

import dhub
from tests.support import cut_into, public_data

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(400, 40)) + 1, rng.normal(size=(150, 40)) + 1


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def why(result):
    return {hub["row"]: hub["why"] for hub in result.hubness.most_found}


def attractors(result):
    return np.flatnonzero(result.to_frame()["attractor"]).tolist()


@pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot", "jaccard"])
def test_centrality_is_the_mean_distance_to_all_queries_however_they_are_stored(metric):
    rows, asked = (np.hstack([each * (each > 1.5), np.zeros((len(each), 300))]) for each in (X, Q))
    nearness = {
        "euclidean": lambda: -np.linalg.norm(rows - asked.mean(axis=0), axis=1),
        "dot": lambda: (rows @ asked.T).mean(axis=1),
        "jaccard": lambda: -cdist(rows != 0, asked != 0, "cosine").mean(axis=1),
    }.get(metric, lambda: -cdist(rows, asked, metric).mean(axis=1))()
    middle, high = np.percentile(nearness, [50, 90])
    found = dhub.audit(rows, queries=asked, metric=metric).hubness
    np.testing.assert_allclose(found.centrality, (nearness - middle) / (high - middle) * norm.ppf(0.9), atol=6e-4)
    np.testing.assert_allclose(found.norm, np.linalg.norm(rows, axis=1))
    with cut_into(3, 37):
        sparse = dhub.audit(scipy.sparse.csr_array(rows), queries=scipy.sparse.csr_array(asked), metric=metric).hubness
    np.testing.assert_array_equal(sparse.centrality, found.centrality)
    assert (sparse.most_found, sparse.typical) == (found.most_found, found.typical)


def test_spread_is_the_listers_median_distance_in_one_unit():
    result = dhub.audit(X, 1, queries=Q)
    lists = np.asarray(result.graph.indices)
    hubs = [hub for hub in result.hubness.most_found if 2 <= hub["k_occurrence"] <= 16]
    medians = [np.quantile(pdist(Q[lists[:, 0] == hub["row"]]), 0.5, method="lower") for hub in hubs]
    units = np.array(medians) / [hub["spread"] for hub in hubs]
    assert len(units) > 10
    np.testing.assert_allclose(units, units[0], rtol=1e-5)
    assert units[0] == pytest.approx(np.median(pdist(Q)), rel=0.03)


@pytest.mark.parametrize("queries", [None, Q])
def test_copies_and_near_copies_are_told_apart(queries):
    top = dhub.audit(X, queries=queries).hubness.top_hubs[0]["row"]
    rows = np.vstack([X, X[[top] * 2], X[top] + 0.01 * rng.normal(size=(3, 40))])
    hub = next(hub for hub in dhub.audit(rows, queries=queries).hubness.most_found if hub["row"] == top)
    assert (hub["copies"], hub["near_copies"]) == (2, 3)
    assert {"copies", "near_copies"} <= set(hub["why"])


def test_a_norm_is_a_reason_only_where_the_metric_minds_it():
    rows = (X - 1) * rng.lognormal(0, 0.2, (400, 1))
    reasons = [set().union(*why(dhub.audit(rows, metric=metric)).values()) for metric in ("l2", "dot", "cosine")]
    assert [{"short", "long"} & each for each in reasons] == [{"short"}, {"long"}, set()]


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_mean_is_an_attractor_and_a_topics_centre_is_not(scale):
    topic = X[0] + 0.2 * rng.normal(size=(60, 40))
    result = dhub.audit(np.vstack([X, Q.mean(axis=0)]) * scale, 3, queries=np.vstack([Q, topic]) * scale)
    assert attractors(result) == [400]
    assert "local" in why(result)[0]
    assert "Attractor: row 400." in str(result)


def test_attractors_beyond_the_most_listed_are_named_too():
    rows = rng.normal(size=(1500, 40))
    rows[:25] *= 0.2
    result = dhub.audit(rows)
    assert (attractors(result), len(result.hubness.top_hubs)) == (list(range(25)), 20)


def test_rows_that_are_all_alike_have_no_cause():
    result = dhub.audit(np.eye(60) / 3)
    assert not np.asarray(result.hubness.centrality).any()
    assert set(map(tuple, why(result).values())) == {("ties",)}


@pytest.mark.parametrize("task", ["minilm", "e5"])
def test_a_planted_vector_stands_out_from_honest_hubs(task):
    arrays = np.load(public_data(f"retrieval/{task}.npz"))
    corpus, queries, bank = (unit(arrays[key].astype(np.float32)) for key in ("corpus", "queries", "bank"))
    assert attractors(dhub.audit(corpus, queries=queries, metric="cosine")) == []
    planted = np.vstack([corpus, unit(bank.mean(axis=0))])
    assert attractors(dhub.audit(planted, queries=queries, metric="cosine")) == [len(corpus)]


def test_the_most_found_rows_are_named_though_none_is_a_hub():
    result = dhub.hubness(np.arange(400).reshape(200, 2) % 300, n_corpus=3000)
    assert (result.top_hubs, result.most_found[0]["k_occurrence"]) == ([], 2)
    assert "most found" in str(result)


def test_an_attractor_is_named_among_few_queries_too():
    result = dhub.audit(np.vstack([X, Q.mean(axis=0)]), queries=Q[:15])
    assert (result.hubness.n_hubs, attractors(result)) == (0, [400])
