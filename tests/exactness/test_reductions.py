"""Every secondary distance equals its definition over the whole corpus."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st

import dhub
from tests import reference
from tests.support import KINDS, awkward, cut_into, datasets, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
REDUCTIONS = ("mp", "ls", "snn", "mp_gauss", "nicdm", "csls", "dsl")
metrics = st.sampled_from([{}, {}, {"metric": "cosine"}, {"p": 1}, {"p": 0.5}, {"p": 2.3}, {"p": np.inf}])


def assert_definition(graph, reduction, x, k, q, how, queries=None, bank=None, ties="nearest"):
    values, shown = reference.secondary(reduction, x, queries, bank, q, ties, 3, **how)
    primary = reference.distances(x if queries is None else queries, x, **how)
    expected = reference.lists(values, k, self_join=queries is None, primary=primary, ties=ties, seed=3)
    found = graph.indices.compute()
    if reduction == "mp_gauss":
        # Its means and tails round differently here, so near-ties may swap.
        np.testing.assert_allclose(*(np.take_along_axis(values, each, 1) for each in (found, expected)), 1e-6, 1e-300)
    else:
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(
        graph.distances.compute(),
        np.take_along_axis(shown, expected, 1),
        1e-6 if reduction == "mp_gauss" else 1e-14,
        1e-300,
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@examples(30)
@given(data=st.data(), how=metrics, layout=layouts, ties=st.sampled_from(["nearest", "index", "random"]))
def test_equals_brute_force(reduction, data, how, layout, ties):
    x = data.draw(datasets(300, [kind for kind in KINDS if reduction != "mp_gauss" or kind != "wild rows"]))
    k, q = data.draw(st.sampled_from([(1, 2), (5, 10), (12, 4)]))
    how = {} if reduction == "dsl" else {"metric": "dot"} if reduction == "csls" and how == {"p": 1} else how
    queries = x[:15] if data.draw(st.booleans()) else None
    x = x if queries is None else x[10:]
    bank = (
        x[::2] * 1.5
        if reduction in ("ls", "nicdm", "csls", "mp_gauss") and q < 10 and data.draw(st.booleans())
        else None
    )
    # A bank's repeats count once.
    distinct = None if bank is None else np.unique(bank, axis=0)
    assume(distinct is None or len(distinct) >= q)
    with cut_into(*layout):
        graph = dhub.knn(
            x, k, queries=queries, reduction=reduction, reduction_k=q, reference=bank, ties=ties, seed=3, **how
        )
    assert_definition(graph, reduction, x, k, q, how, queries, distinct, ties)


@pytest.mark.parametrize("layout", [(1, 10**6), (4, 211)])
def test_mp_finds_neighbours_far_down_the_primary_order(layout):
    x = awkward("log-normal rows", 900, 48, 0, np.float32)
    with cut_into(*layout):
        graph = dhub.knn(x, 10, reduction="mp")
    assert_definition(graph, "mp", x, 10, 10, {})
    places = np.argsort(reference.lists(reference.distances(x), 900, self_join=True), axis=1)
    assert np.mean(np.take_along_axis(places, graph.indices.compute(), 1).max(axis=1) > 50) > 0.5


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_sparse_and_precomputed(reduction):
    x = awkward("mostly zeros", 170, 120, 4)
    with cut_into(2, 60):
        assert_definition(dhub.knn(scipy.sparse.csr_array(x), 5, reduction=reduction), reduction, x, 5, 10, {})
        for queries in (None, x[:20] + 1) if reduction != "dsl" else ():
            given = None if queries is None else reference.distances(queries, x)
            graph = dhub.knn(reference.distances(x), 5, queries=given, metric="precomputed", reduction=reduction)
            assert_definition(graph, reduction, x, 5, 10, {}, queries)


@pytest.mark.parametrize("reduction", [None, *REDUCTIONS])
@pytest.mark.parametrize("split", [0, 20])
def test_the_full_matrix(reduction, split):
    x = awkward("small integers", 90, 6, 5)
    queries = x[:split] + 0.5 if split else None
    with cut_into(2, 32):
        matrix = dhub.pairwise_distances(*((x,) if queries is None else (queries, x)), reduction=reduction)
    expected = (
        reference.secondary(reduction, x, queries)[1] if reduction else reference.distances(queries if split else x, x)
    )
    assert matrix.numblocks[1] == 3
    np.testing.assert_allclose(matrix.compute(), expected, rtol=1e-9)


def test_mp_gauss_does_not_depend_on_the_layout():
    x, found = awkward("copies", 300, 20, 6), []
    for layout in [(1, 10**6), (4, 37), (3, 101)]:
        with cut_into(*layout):
            graph = dhub.knn(x, 8, reduction="mp_gauss")
        found.append(np.hstack([graph.indices.compute(), graph.distances.compute()]))
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])
