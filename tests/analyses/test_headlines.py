"""First lines that once were wrong, and the figures behind the right ones."""

import shlex

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import dhub
from tests import reference
from tests.pipelines.commands import run, run_json
from tests.support import assert_same_result, cut_into, public_data

rng = np.random.default_rng(0)
RATINGS, IDS = rng.integers(1, 4, (300, 3)).astype(float), rng.choice(2**40, 300, replace=False)


def test_copies_and_ties_make_no_hubs():
    plane = rng.normal(size=(2000, 2))
    plane[-100:] = plane[0]
    for rows in (plane, rng.integers(1, 6, (5000, 4))):
        assert dhub.audit(rows).hubness.verdict == "low"
        assert dhub.audit(rows, ties="nearest").hubness.verdict != "low"
    assert "101 rows, all equal to row 0" in " ".join(str(dhub.audit(plane)).split())


@pytest.mark.parametrize("reduction", [None, "mp"])
def test_ties_go_by_the_primary_distance_and_then_a_hash_of_the_ids(reduction):
    primary = reference.distances(RATINGS)
    values = reference.mutual_proximity(primary, primary) if reduction else primary
    expected = reference.lists(values, 15, self_join=True, primary=primary, ties="hash", seed=3, ids=IDS)
    with cut_into(3, 37):
        found = dhub.audit(RATINGS, 15, ids=IDS, reduction=reduction, seed=3).graph.indices
    np.testing.assert_array_equal(found, expected)


def test_select_p_does_not_depend_on_the_order_of_named_rows():
    order, names = rng.permutation(300), IDS.astype(str)
    first, second = (dhub.select_p(RATINGS[at], ps=[1, 2], ids=names[at]).rows for at in (slice(None), order))
    assert first == second


def test_audit_and_knn_start_from_each_others_lists_despite_their_tie_rules():
    rows = np.vstack([rng.normal(size=(600, 3)) + 9, RATINGS[:40]])
    for first, second in ((dhub.audit, dhub.knn), (dhub.knn, dhub.audit)):
        found = second(rows, since=first(rows[1:]))
        assert found.provenance["since"]["searches"]
        assert_same_result(found, second(rows))


def test_crowding_is_the_mean_over_pairs_of_different_queries():
    corpus, queries = rng.normal(size=(200, 20)), rng.normal(size=(60, 20))
    result = dhub.audit(corpus, queries=np.vstack([queries, queries[[3] * 40]]))
    lists = [set(row) for row in np.asarray(result.graph.indices)[:60].tolist()]
    shared = np.mean([len(one & other) for at, one in enumerate(lists) for other in lists[:at]])
    for found in (result.hubness, dhub.hubness(result.graph)):
        assert (found.crowding, found.n_repeats) == (pytest.approx(shared / (100 / 200)), 40)
        assert found.crowding_interval == dhub.audit(corpus, queries=queries).hubness.crowding_interval


def test_real_queries_get_one_verdict_or_none():
    task = np.load(public_data("retrieval/e5.npz"))
    queries = np.random.default_rng(1).permutation(np.vstack([task["queries"], task["unseen"], task["bank"]]))
    found = [dhub.audit(task["corpus"], queries=queries[:count], metric="cosine").hubness for count in (50, 200, 4000)]
    assert {each.verdict for each in found} <= {"moderate", "undetermined"}
    assert (found[-1].verdict, round(found[-1].crowding, 2)) == ("moderate", 2.25)


def test_a_repeated_list_among_random_ones_is_no_hubness():
    lists = rng.integers(0, 5_000_000, (1000, 10))
    lists[:10] = lists[0]
    found = dhub.hubness(lists, n_corpus=5_000_000)
    assert (found.verdict, found.n_hubs, found.n_repeats) == ("undetermined", 0, 9)


def test_queries_from_one_small_region_are_called_alike():
    result = dhub.audit(rng.normal(size=(1000, 2)), queries=1 + 0.1 * rng.normal(size=(300, 2)))
    assert str(result).startswith("Hubness is undetermined at k = 10: the queries are alike.")


def test_an_audit_leads_with_few_measures_and_claims_no_harm():
    result = dhub.audit(rng.normal(size=(500, 100)))
    assert result.hubness.verdict in ("moderate", "strong")
    assert not [word for word in ("suffer", "Gini", "Atkinson", "Concentration") if word in str(result)]
    assert "Gini" in result._repr_html_()


def test_noise_of_many_columns_has_the_least_sigma_and_comes_last():
    x = rng.normal(size=(400, 5)) @ rng.normal(size=(5, 300)) * 0.3 + rng.normal(size=(400, 300))
    embeddings = {"noise": rng.normal(size=(400, 50)), "axes": np.linalg.svd(x, full_matrices=False)[0][:, :5]}
    for measures in (None, "sigma"):
        table = dhub.distortion(x, embeddings, measures=measures)
        assert table["noise"].sigma < table["axes"].sigma
        assert (table.best, table["noise"].beats_chance) == ("axes", False)
        assert "No better than chance: noise" in str(table)


def test_with_labels_the_best_p_is_the_most_accurate_or_2():
    labels = np.arange(400) % 2
    wild = rng.standard_cauchy((400, 30)) + labels[:, None] * 1.5
    found = dhub.select_p(wild, ps=[0.5, 4], labels=labels)
    assert (found.best_p, found.p_by_accuracy) == (0.5, 0.5)
    assert dhub.select_p(wild, ps=[3, 4], labels=labels).best_p == 2
    assert str(dhub.select_p(wild, ps=[0.5, 4])).startswith("The p of least hubness is")


@pytest.mark.parametrize(("metric", "weighted"), [("euclidean", False), ("euclidean", True), ("cosine", False)])
def test_a_sample_counts_a_near_copy_that_it_missed(metric, weighted):
    own = np.random.default_rng(2)
    x, weights = own.normal(size=(1001, 20)), own.uniform(1, 2, 1001) if weighted else np.ones(1001)
    x[-1] = x[0] + (5e-4 if metric == "euclidean" else 0.02) * own.normal(size=20)
    y = x[:, :2] + own.normal(size=(1001, 2))
    ratios = pdist(y) / pdist(x, metric)
    squares = (ratios / ratios.mean() - 1) ** 2
    sigma = np.average(squares, weights=np.outer(weights, weights)[np.triu_indices(1001, 1)])
    assert squares.max() > squares.sum() / 2
    for size in (100, 900):
        low, high = dhub.distortion(x, y, metric=metric, weights=weights, sample=size).sigma_interval
        assert 0.7 * sigma < low <= sigma <= high < 1.3 * sigma


def test_printed_commands_run_and_repeat_the_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", X=rng.integers(0, 3, (120, 200)), kind=np.arange(120) % 3, names=IDS[:120])
    words = ["audit", "x.npz", "--key", "X", "--groups", "kind", "--ids", "names", "--remedies", "--out", "audit"]
    said, result = run(*words), dhub.open_result("audit")
    assert "untested here: nicdm" in said
    run(*shlex.split(result.remedies.command)[1:])
    (row,) = (row for row in result.remedies.rows if row["name"] == result.remedies.recommendation)
    assert dhub.hubness("neighbors.zarr").skewness == row["skewness"]
    assert run_json(*shlex.split(result.provenance["command"])[1:]) == result.to_dict()


def test_the_remedies_take_reduction_k():
    x = rng.normal(size=(100, 150))
    found = dhub.audit(x, remedies=True, reduction_k=3).remedies
    (row,) = (row for row in found.rows if row["name"] == "ls")
    assert row["skewness"] == dhub.hubness(dhub.knn(x, reduction="ls", reduction_k=3)).skewness
    assert found.arguments["reduction_k"] == 3
