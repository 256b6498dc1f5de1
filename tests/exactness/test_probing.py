"""Lists with a `min_recall`, against brute force: their recall, their distances, and what they depend on."""

from functools import cache
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest

import dhub
from dhub.engine.probing import rounds, sizes
from dhub.engine.session import Session
from tests import reference
from tests.regions import clustered, curved, probing
from tests.support import KINDS, awkward

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
N, GOAL = 2400, 0.85


@pytest.fixture(autouse=True)
def _always():
    with probing():
        yield


@cache
def plain(metric):
    return reference.distances(curved(N), metric=metric)


def true_recall(graph, values):
    """Also checks that each list is in order, and holds different rows other than its own."""
    indices, values = graph.indices.compute(), values.copy()
    if graph.self_join:
        np.fill_diagonal(values, np.inf)
    listed = np.take_along_axis(values, indices, 1)
    assert indices.min() >= 0
    assert np.isfinite(listed).all()
    assert np.diff(np.sort(indices, axis=1), axis=1).all()
    assert (np.diff(graph.distances.compute(), axis=1) >= 0).all()
    return (listed <= np.sort(values, axis=1)[:, graph.k - 1, None] + 1e-12).mean()


def assert_measured(graph, values, goal=GOAL):
    found, (low, high) = true_recall(graph, values), graph.recall_interval
    assert not graph.exact
    assert found >= goal
    assert low - (high - low) <= found <= high + (high - low)
    return found


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot"])
@pytest.mark.parametrize("with_queries", [False, True])
def test_lists_reach_the_goal_with_canonical_distances(metric, with_queries):
    x, queries = curved(N), curved(1500, seed=1) if with_queries else None
    graph = dhub.knn(x, queries=queries, metric=metric, min_recall=GOAL)
    values = reference.distances(queries, x, metric) if with_queries else plain(metric)
    assert assert_measured(graph, values) < 1
    canonical = dhub.pairwise_distances(x if queries is None else queries, x, metric=metric).compute()
    np.testing.assert_array_equal(graph.distances.compute(), np.take_along_axis(canonical, graph.indices.compute(), 1))


@pytest.mark.parametrize("k", [1, 3, 60])
def test_short_and_long_lists(k):
    assert_measured(dhub.knn(curved(N), k, min_recall=GOAL), plain("euclidean"))


@pytest.mark.parametrize("shape", ["separate", "lattice", "line", "copies across", "nested"])
@pytest.mark.parametrize("ties", ["nearest", "hash"])
def test_rows_with_many_ties(shape, ties):
    x = clustered(shape, 1500, 8, 0)
    assert true_recall(dhub.knn(x, ties=ties, min_recall=GOAL), reference.distances(x)) >= GOAL


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_badly_scaled_rows(kind, metric):
    x = awkward(kind, 700, 24, 0)
    graph, values = dhub.knn(x, metric=metric, min_recall=GOAL), reference.distances(x, metric=metric)
    assert true_recall(graph, values) >= GOAL
    np.testing.assert_array_equal(graph.distances.compute(), np.take_along_axis(values, graph.indices.compute(), 1))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8])
def test_other_types(dtype):
    x = (curved(1500) * 100).astype(dtype)
    assert_measured(dhub.knn(x, min_recall=GOAL), reference.distances(x))


def test_rows_without_structure_still_reach_a_high_goal():
    x = np.random.default_rng(0).standard_normal((N, 60))
    assert true_recall(dhub.knn(x, min_recall=0.97), reference.distances(x)) >= 0.97


def test_the_goal_and_the_interval_hold_as_often_as_promised():
    graphs = [dhub.knn(curved(N), min_recall=GOAL, seed=seed) for seed in range(20)]
    found = np.array([true_recall(graph, plain("euclidean")) for graph in graphs])
    low, high = np.transpose([graph.recall_interval for graph in graphs])
    assert len(set(found)) > 10
    assert (found >= GOAL).sum() >= 19
    assert ((low <= found) & (found <= high)).sum() >= 17


@pytest.mark.parametrize("reduction", ["ls", "nicdm", "csls", "snn", "dsl", "mp"])
def test_a_reduction_stays_near_the_exact_one_and_says_what_was_measured(reduction):
    x = curved(900)
    graph = dhub.knn(x, reduction=reduction, min_recall=0.9)
    assert graph.to_dict()["approximate"]["of"] == ("plain" if reduction == "mp" else "search")
    assert true_recall(graph, reference.secondary(reduction, x)[0]) >= 0.8


def test_whitened_rows_are_measured_against_their_exact_lists():
    x, how = curved(N), {"metric": "cosine", "reduction": "whiten"}
    graph = dhub.knn(x, min_recall=GOAL, **how)
    assert graph.to_dict()["approximate"]["of"] == "lists"
    assert_measured(graph, dhub.pairwise_distances(x, **how).compute())


@pytest.mark.parametrize("how", [{}, {"metric": "cosine", "reduction": "csls"}, {"queries": curved(1500, seed=1)}])
def test_lists_do_not_depend_on_chunks_memory_threads_or_the_way_of_visitors(how):
    x = curved(N)
    x[::7] = x[1::7][: len(x[::7])]

    def lists(x, **run):
        graph = dhub.knn(x, min_recall=GOAL, **how, **run)
        return graph.indices.compute().tolist(), graph.distances.compute().tolist(), graph.recall

    expected = lists(x)
    with dask.config.set(num_workers=1):
        assert lists(da.from_array(x, (333, 24)), memory="50MB") == expected
    for sent in (False, True):
        with (
            mock.patch.object(sizes.RoundSizes, "of", lambda *given: sizes.RoundSizes(given[-1], 500, 200, 20_000)),
            mock.patch.object(rounds, "is_sent", return_value=sent),
        ):
            assert lists(x) == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_hub_that_is_listed_from_everywhere_keeps_its_count(seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(rng.standard_normal((150, 64)), 40, axis=0) + 0.4 * rng.standard_normal((6000, 64))
    x[::50] = rng.standard_normal((120, 64))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    x[7] = 0
    found, exact = (dhub.audit(x, min_recall=goal, seed=seed) for goal in (0.9, None))
    assert not found.graph.exact
    assert found.hubness.top_hubs[0]["row"] == 7
    assert found.hubness.top_hubs[0]["k_occurrence"] == pytest.approx(exact.hubness.top_hubs[0]["k_occurrence"], 0.1)
    assert not dhub.diff(exact, found).alarms


def test_few_pairs_are_compared():
    run, pairs = Session.run, []

    def counted(session, name, title, fold, space, rows, columns):
        pairs.append(rows.count * columns.count)
        return run(session, name, title, fold, space, rows, columns)

    with mock.patch.object(Session, "run", counted):
        graph = dhub.knn(curved(20_000), min_recall=GOAL)
    assert not graph.exact
    assert max(pairs) < 20_000**2 / 5
