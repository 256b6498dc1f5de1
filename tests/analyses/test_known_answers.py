"""Small inputs whose answers can be worked out by hand, or are known from other tools."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import ortho_group
from sklearn.datasets import load_digits

import dhub
from dhub.stats.significance import mcnemar

DIGITS = load_digits().data


def lists(*args, **options):
    graph = dhub.knn(*args, **options)
    return graph.indices.compute().tolist(), graph.distances.compute().tolist()


def assert_has(result, **expected):
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", [np.array, np.float64, csr_matrix])
def test_a_fractional_norm_changes_the_nearest(form):
    corpus, query = form([[1, 1], [3, 0]]), form([[0, 0]])
    assert lists(corpus, 2, queries=query, p=0.5) == ([[1, 0]], [pytest.approx([3, 4])])
    assert lists(corpus, 1, queries=query, p=2)[0] == [[0]]


def test_a_copy_is_a_neighbour_and_the_point_itself_is_not():
    assert lists([[2, 2], [2, 2], [8, 0]], 1)[0] == [[1], [0], [0]]


def test_points_far_from_the_origin():
    assert lists(np.array([0, 1, 3, 7]) + 1e9, 1) == ([[1], [0], [1], [2]], [[1], [1], [2], [4]])


@pytest.mark.parametrize(
    ("x", "p", "distance"),
    [(np.uint8([0, 255]), 2, 255), ([[0, 0, 0, 0], [1, 2, 3, 4]], 1000, 4), ([[0] * 1000, [1] * 1000], 0.05, 1e60)],
)
def test_nothing_wraps_or_overflows_on_the_way(x, p, distance):
    assert lists(x, 1, p=p)[1] == [[pytest.approx(distance, rel=1e-12)]] * 2


@pytest.mark.parametrize("chunks", [(1, -1), (7, -1), (20, -1), (-1, 9)])
def test_chunks_do_not_matter(chunks):
    assert lists(da.from_array(DIGITS[:300], chunks), 10) == lists(DIGITS[:300], 10)


def test_measures_of_five_lists():
    found = dhub.hubness([[1], [0], [1], [2], [3]])
    assert found.k_occurrence.compute().tolist() == [1, 2, 1, 1, 0]
    assert (found.hubs.compute().tolist(), found.antihubs.compute().tolist()) == ([1], [4])
    assert_has(found, antihub_occurrence=0.2, hub_occurrence=0.4, robin_hood=0.2, gini=0.32, skewness=0)
    assert_has(found, reciprocity=0.4, groupie_ratio=0.4, atkinson=1 - ((3 + 2**0.5) / 5) ** 2)


def test_fewer_or_more_queries_than_points():
    assert_has(dhub.hubness([[3], [4]], n_corpus=5), antihub_occurrence=0.6)
    assert_has(dhub.hubness([[0], [0], [0], [1]], n_corpus=2), antihub_occurrence=0, n_hubs=0, hub_threshold=4)


def test_minus_one_is_an_empty_slot():
    found = dhub.hubness([[1, -1], [0, -1], [0, 1]], labels=["a", "a", "b"])
    assert found.k_occurrence.compute().tolist() == [2, 2, 0]
    assert found.bad_occurrence.compute().tolist() == [1, 1, 0]
    assert found.reciprocity == 0.5


def test_own_indices_are_dropped_wherever_they_stand():
    x = np.vstack([DIGITS, DIGITS[:1]])
    with_own = np.array(lists(x, 11, queries=x)[0])
    assert with_own[-1, :2].tolist() == [0, len(DIGITS)]
    assert dhub.hubness(with_own, self_join=True) == dhub.hubness(dhub.knn(x, 10))
    with pytest.raises(dhub.DhubError, match="self_join"):
        dhub.hubness(with_own)


def test_few_random_lists_are_skewed_by_chance_alone():
    found = dhub.hubness(np.random.default_rng(0).integers(0, 10**6, (2000, 10)), n_corpus=10**6)
    assert (round(found.skewness), round(found.antihub_occurrence, 2), found.verdict) == (7, 0.98, "low")


def test_hubness_of_digits():
    found = dhub.audit(DIGITS, ties="nearest").hubness
    assert_has(found, skewness=0.792434, n_antihubs=16, hub_occurrence=0.171063, gini=0.324518)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [1, 1, 0, 0], ["b", "b", "a", "a"]])
def test_a_tied_vote_goes_to_the_nearer(labels):
    assert dhub.select_p([0, 1, 10, 11], ps=[2], labels=labels, vote_k=2).table["accuracy"].tolist() == [1]


def test_mcnemar():
    assert (round(mcnemar(2, 8, False), 4), round(mcnemar(2, 8, True), 4)) == (0.0578, 0.1094)
    same = dhub.compare([0, 1, 10, 11], [0, 0, 1, 1], vote_k=1, ps=[1], reductions=())
    assert same.p_value["best_lp"] == 1


def test_mutual_proximity_on_a_line():
    x, expected = [0, 1, 3, 7, 15], pytest.approx([0.4, 0.6, 0.8, 1])
    assert lists(x, 4, reduction="mp")[1][0] == expected
    assert dhub.pairwise_distances(x, reduction="mp").compute()[0, 1:] == expected


def test_local_scaling_among_copies():
    with pytest.warns(dhub.DhubWarning):
        indices, distances = lists([0, 0, 0, 5, 6], 2, reduction="ls", reduction_k=2)
    assert indices[:3] == [[1, 2], [0, 2], [0, 1]]
    assert np.isfinite(distances).all()


def test_distortion_of_three_points():
    found = dhub.distortion([0, 1, 2], [0, 1, 5], k=1, epsilon=0.4)
    assert_has(found, sigma=0.24, worst_case=4, average=2.5, normalized_average=2.5, lq=2.783882, epsilon=1.6)
    assert_has(dhub.distortion([0, 1, 2], [0, 1, 5], k=1, weights=[2, 1, 1]), sigma=0.216, lq=2.469818)


def test_skipped_and_collapsed_pairs():
    assert_has(dhub.distortion([0, 0, 1, 2], [0, 0, 1, 5], k=1), n_skipped_pairs=1, sigma=0.260331)
    assert_has(dhub.distortion([0, 1, 2], [0, 0, 2], k=1), n_collapsed_pairs=1, sigma=2 / 3, worst_case=np.inf)


def test_a_similarity_has_no_distortion():
    x = np.random.default_rng(0).standard_normal((600, 12))
    found = dhub.distortion(x, 1000 * x @ ortho_group.rvs(12, random_state=0) + 77)
    assert 0 <= found.sigma < 1e-12
    assert found.worst_case == pytest.approx(1, abs=1e-12)
