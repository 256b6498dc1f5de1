"""Lists and distances are those of brute force, however awkward the data and however the work is cut."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dhub
from tests import reference
from tests.support import awkward, cut_into, datasets, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
METRICS = [{"metric": name} for name in ("euclidean", "cosine", "dot", "manhattan", "chebyshev")]
METRICS += [{"p": p} for p in (0.25, 0.5, 0.7, 1.75, 3, 5.5, 0.1)]
COUNTING_AND_CENTRED = [{"metric": name} for name in ("correlation", "hamming", "jaccard")]
tie_rules = st.sampled_from(["nearest", "index", "random"])


def assert_brute_force(graph, d, k, ties, self_join):
    expected = reference.lists(d, k, self_join=self_join, ties=ties, seed=7)
    np.testing.assert_array_equal(graph.indices.compute(), expected)
    np.testing.assert_array_equal(graph.distances.compute(), np.take_along_axis(d, expected, 1))
    values = np.take_along_axis(d, reference.lists(d, k + 1, self_join=self_join), 1)
    assert graph.tie_share == np.mean(values[:, -1] == values[:, -2])


@pytest.mark.parametrize("how", METRICS + COUNTING_AND_CENTRED, ids=str)
@examples(20)
@given(x=datasets(), k=st.sampled_from([1, 5, 18]), ties=tie_rules, layout=layouts, split=st.sampled_from([0, 0, 9]))
def test_dense(how, x, k, ties, layout, split):
    queries, corpus = (x[:split], x[split - 3 :]) if split else (None, x)
    with cut_into(*layout):
        graph = dhub.knn(corpus, k, queries=queries, ties=ties, seed=7, **how)
    assert_brute_force(
        graph, reference.distances(corpus if queries is None else queries, corpus, **how), k, ties, not split
    )


@pytest.mark.parametrize("how", [*METRICS[:8], {"p": 30}, *COUNTING_AND_CENTRED], ids=str)
@examples(6)
@given(seed=st.integers(0, 999), ties=tie_rules, layout=layouts, whole=st.booleans())
def test_sparse_gives_the_dense_answer(how, seed, ties, layout, whole):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(200, 90)) * rng.choice([-1, 1], (200, 90)) * (rng.random((200, 90)) < 0.04)
    x = np.round(x) if whole else x
    with cut_into(*layout):
        graph = dhub.knn(scipy.sparse.csr_array(x), 4, ties=ties, seed=7, **how)
    assert_brute_force(graph, reference.distances(x, **how), 4, ties, True)


@examples(10)
@given(x=datasets(200), ties=tie_rules, layout=layouts)
def test_precomputed_may_be_asymmetric_and_signed(x, ties, layout):
    d = reference.distances(x) - np.arange(len(x)) % 3
    with cut_into(*layout):
        assert_brute_force(dhub.knn(d, 3, metric="precomputed", ties=ties, seed=7), d, 3, ties, True)
        assert_brute_force(
            dhub.knn(d, 3, queries=d[:9], metric="precomputed", ties=ties, seed=7), d[:9], 3, ties, False
        )


@examples(12)
@given(x=datasets(250), layout=layouts, ps=st.sampled_from([None, (0.5, 0.7, 1, 2, 3.25, np.inf)]))
def test_one_pass_over_many_norms(x, layout, ps):
    with cut_into(*layout):
        table = dhub.select_p(x, 3, ps=ps).table
    for p, skewness in zip(table.p, table.skewness, strict=True):
        lists = reference.lists(reference.distances(x, p=p), 3, self_join=True, ties="hash")
        counts = np.bincount(lists.ravel(), minlength=len(x))
        assert skewness == pytest.approx(np.mean((counts - 3) ** 3) / (counts.std() ** 3 or 1), abs=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("kind", ["gaussian", "far clusters", "mixed features", "near copies"])
def test_long_sweeps_that_fill_buffers_and_change_screens(kind, metric):
    x = awkward(kind, 3000, 40, 1, np.float32)
    with cut_into(1, 10**6):
        lists = dhub.knn(x, 10, metric=metric).indices.compute()
    d = reference.distances(x[:150], x, metric)
    np.testing.assert_array_equal(lists[:150], reference.lists(d, 10, self_join=True))
    d = reference.distances(x[-150:], x, metric)
    d[np.arange(150), np.arange(2850, 3000)] = np.inf
    np.testing.assert_array_equal(lists[-150:], reference.lists(d, 10, self_join=False))


@pytest.mark.parametrize("how", [{}, {"metric": "cosine"}, {"p": 0.5}, {"p": 3}, {"p": 0.7}, {"p": 50}], ids=str)
@pytest.mark.parametrize("exponent", [-1000, -540, 500, 1000])
def test_scales_at_the_ends_of_float64(how, exponent):
    x = awkward("gaussian", 200, 9, 2)
    graph, d = dhub.knn(np.ldexp(x, exponent), 4, **how), reference.distances(x, **how)
    expected = reference.lists(d, 4, self_join=True)
    np.testing.assert_array_equal(graph.indices.compute(), expected)
    found = np.ldexp(graph.distances.compute(), 0 if "metric" in how else -exponent)
    np.testing.assert_allclose(found, np.take_along_axis(d, expected, 1), rtol=1e-12)


@pytest.mark.parametrize("kind", ["gaussian", "small integers"])
@pytest.mark.parametrize(("k", "ties", "layout"), [(1290, "random", (1, 10**6)), (600, "index", (3, 150))])
def test_lists_of_most_of_the_corpus(kind, k, ties, layout):
    x = awkward(kind, 1300, 8, 0)
    with cut_into(*layout):
        graph = dhub.knn(x, k, queries=x[:30], ties=ties, seed=7)
    assert_brute_force(graph, reference.distances(x[:30], x), k, ties, False)
