"""Mutual proximity from deep neighbour lists: exact whichever step settles a row."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.engine.session import Session
from dhub.search.reductions import mutual
from dhub.search.reductions.mutual import costs, exact
from tests import reference
from tests.exactness.test_mutual_ties import tied
from tests.exactness.test_reductions import assert_definition, metrics
from tests.support import cut_into, datasets, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


@contextlib.contextmanager
def from_depth(depth, refused=()):
    """Unions are counted without sketches, but in the stages whose names hold a `refused` word."""

    def counts(search, stage, pairs):
        return not any(word in stage for word in refused)

    with (
        mock.patch.object(exact, "best_depth", lambda search: min(depth, search.corpus.n - 2)),
        mock.patch.object(costs, "counts_beat_sketches", counts),
    ):
        yield


@contextlib.contextmanager
def passes():
    """The title of each pass, and its rows."""
    run, seen = Session.run, []

    def watched(session, name, title, fold, space, rows, columns):
        seen.append((title, rows.count))
        return run(session, name, title, fold, space, rows, columns)

    with mock.patch.object(Session, "run", watched):
        yield seen


def manifold(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, 5)) @ rng.standard_normal((5, 12))


@examples(40)
@given(
    x=datasets(200),
    how=metrics,
    layout=layouts,
    ties=st.sampled_from(["nearest", "index", "random", "hash"]),
    depth=st.sampled_from([6, 12, 30, 1000]),
    refused=st.sampled_from([(), (), ("doubts",), ("rivals",), ("open",), ("round",)]),
    with_queries=st.booleans(),
)
def test_equals_the_definition(x, how, layout, ties, depth, refused, with_queries):
    queries, x = (x[:15], x[10:]) if with_queries else (None, x)
    with cut_into(*layout), from_depth(depth, refused):
        graph = dhub.knn(x, 4, queries=queries, reduction="mp", ties=ties, seed=3, **how)
    assert_definition(graph, "mp", x, 4, 10, how, queries, ties=ties)


@pytest.mark.parametrize(("kind", "how"), [("texts", {"metric": "cosine"}), ("one-hot", {}), ("binary", {"p": 1})])
def test_sparse_rows_with_many_ties(kind, how):
    x = tied(kind, 130)
    with from_depth(20):
        assert_definition(dhub.knn(scipy.sparse.csr_array(x), 6, reduction="mp", **how), "mp", x, 6, 10, how)


def test_a_given_matrix_and_zero_rows():
    x = manifold(150)
    x[::20] = 0
    with from_depth(15):
        assert_definition(dhub.knn(x, 5, reduction="mp", metric="cosine"), "mp", x, 5, 10, {"metric": "cosine"})
        assert_definition(dhub.knn(reference.distances(x), 5, reduction="mp", metric="precomputed"), "mp", x, 5, 10, {})


def test_the_pilot_takes_lists_and_a_group_of_copies_costs_no_sketches():
    x = manifold(6000)
    x[:400] = x[0]
    with passes() as seen:
        graph = dhub.knn(x, 3, reduction="mp")
    assert ("Mutual proximity: unions from lists", 6000) in seen
    assert 0 < max(rows for title, rows in seen if title == "Rank sketches") < 100
    with mock.patch.object(exact, "best_depth", return_value=0):
        by_sketches = dhub.knn(x, 3, reduction="mp")
    np.testing.assert_array_equal(graph.indices, by_sketches.indices)
    np.testing.assert_array_equal(graph.distances, by_sketches.distances)


def test_the_pilot_gives_up_where_all_distances_tie():
    with passes() as seen:
        dhub.knn(scipy.sparse.csr_array(scipy.sparse.eye(3000)), 1, reduction="mp")
    titles = [title for title, _ in seen]
    assert "Mutual proximity: a sample" in titles
    assert not [title for title in titles if title.startswith("Neighbours")]


def test_a_dry_run_plans_the_lists_although_its_trials_are_small():
    titles = [each["title"] for each in dhub.knn(manifold(400_000), reduction="mp", dry_run=True).passes]
    assert "Mutual proximity: unions from lists" in titles


def test_lists_alone_are_exact_unless_open_and_else_close():
    x, found = manifold(600), {}

    def alone(session, name, space, queries, corpus, ranking, nearest, knots):
        table = mutual.from_lists(session, name, space, *[nearest(20, corpus)] * 2, ranking)
        found["open"] = table.read("open")
        return table

    with mock.patch.object(mutual, "search", alone):
        graph = dhub.knn(x, 5, reduction="mp")
    values = reference.mutual_proximity(*[reference.distances(x)] * 2)
    expected = reference.lists(values, 5, self_join=True, primary=reference.distances(x))
    indices, is_open = graph.indices.compute(), found["open"]
    assert 0.05 < is_open.mean() < 0.5
    np.testing.assert_array_equal(indices[~is_open], expected[~is_open])
    assert (indices[is_open, :, None] == expected[is_open, None]).any(axis=2).mean() > 0.85
