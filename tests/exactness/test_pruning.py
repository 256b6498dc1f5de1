"""Skipping the regions that a bound rules out changes no list."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.metrics.metric import resolve
from dhub.metrics.triangle import Triangle
from tests import reference
from tests.exactness.test_neighbors import COUNTING_AND_CENTRED, METRICS, assert_brute_force, tie_rules
from tests.exactness.test_reductions import assert_definition
from tests.regions import SHAPES, clustered, in_regions
from tests.support import KINDS, awkward, examples

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
BOUNDED = [how for how in METRICS + COUNTING_AND_CENTRED if how != {"metric": "dot"}]


def drawn(seed, kinds=KINDS):
    """Rows, and the arguments of `in_regions`. They come from a seed, because Hypothesis repeats itself."""
    rng = np.random.default_rng(seed)
    make, kind = (clustered, rng.choice(SHAPES)) if rng.random() < 0.75 else (awkward, rng.choice(kinds))
    n, d, dtype = int(rng.integers(120, 330)), int(rng.choice([1, 2, 3, 12])), [np.float32, np.float64][seed % 2]
    cutting = [int(rng.choice(each)) for each in ([1, 9, 40, 40], [45, 90, 200], [0, 1], [4, 32], [3000, 2**20])]
    return make(kind, n, d, seed, dtype), cutting


@pytest.mark.parametrize("how", [{}, {"p": 2}, *BOUNDED], ids=str)
@examples(3)
@given(seed=st.integers(0, 2**32), ties=tie_rules)
def test_lists_are_those_of_brute_force(how, seed, ties):
    seed += sum(map(ord, str(how)))
    (x, cutting), k, split = drawn(seed), [1, 5, 60][seed % 3], 50 * (seed % 5 == 0)
    queries, corpus = (x[:split], x[split - 9 :]) if split else (None, x)
    with in_regions(*cutting) as asked:
        graph = dhub.knn(corpus, k, queries=queries, ties=ties, seed=7, **how)
    assert asked.called
    assert_brute_force(graph, reference.distances(x[: split or None], corpus, **how), k, ties, not split)


@pytest.mark.parametrize("ties", ["nearest", "index", "random"])
@pytest.mark.parametrize("shape", ["touching", "lattice", "line", "copies across"])
def test_ties_on_a_bound(shape, ties):
    x = clustered(shape, 300, 2, len(ties))
    with in_regions(60, 12, fitted=False):
        graph = dhub.knn(x, 4, ties=ties, seed=7)
    assert_brute_force(graph, reference.distances(x), 4, ties, True)


@pytest.mark.parametrize("reduction", ["ls", "nicdm", "csls", "dsl", "mp_gauss", "snn"])
@examples(3)
@given(seed=st.integers(0, 2**32), ties=tie_rules)
def test_reductions_equal_their_definitions(reduction, seed, ties):
    seed += sum(map(ord, reduction))
    x, cutting = drawn(seed, [kind for kind in KINDS if kind != "wild rows"])
    how = {} if reduction == "dsl" else [{}, {"metric": "cosine"}, {"p": 0.5}][seed % 3]
    queries, corpus = (x[:50], x[40:]) if seed % 5 == 0 else (None, x)
    with in_regions(*cutting):
        graph = dhub.knn(corpus, 5, queries=queries, reduction=reduction, reduction_k=4, ties=ties, seed=3, **how)
    assert_definition(graph, reduction, corpus, 5, 4, how, queries, None, ties)


@pytest.mark.parametrize(
    "analysis",
    [
        lambda x: dhub.knn(x, 5, queries=x[:80] + 1, reduction="sinkhorn").indices.compute(),
        lambda x: dhub.audit(x, 5, sample=90).hubness.skewness,
        lambda x: dhub.distortion(x, x[:, :2], measures=["trustworthiness"]).to_dict()["trustworthiness"],
    ],
    ids=["a bias per row", "a sample", "a neighbourhood measure"],
)
def test_other_analyses_give_what_they_gave(analysis):
    x = clustered("separate", 300, 5, 0)
    with in_regions(20, 70) as asked:
        found = analysis(x)
    assert asked.called
    np.testing.assert_equal(found, analysis(x))


@pytest.mark.parametrize("how", [{}, {"metric": "cosine"}, {"p": 0.5}], ids=str)
@pytest.mark.parametrize("exponent", [-1060, 1000])
def test_scales_at_the_ends_of_float64(how, exponent):
    x = np.ldexp(clustered("separate", 200, 3, 1), exponent)
    with in_regions(20, 70) as asked:
        graph = dhub.knn(x, 4, **how)
    plain = dhub.knn(x, 4, **how)
    assert asked.called
    np.testing.assert_array_equal(graph.indices.compute(), plain.indices.compute())


@pytest.mark.parametrize("how", BOUNDED, ids=str)
@pytest.mark.parametrize("shape", ["line", "lattice", "nested"])
def test_no_floor_exceeds_a_distance(how, shape):
    x = clustered(shape, 60, 3, 0, clusters=14)
    d, triangle = reference.distances(x, **how), Triangle(resolve(how.get("metric"), how.get("p")), 3)
    lengths = triangle.lengths(d)
    # From row i to row j, which is the only one in the region of centre c.
    lower_bounds = triangle.lower_bounds(lengths[:, None, :], lengths[None, :, :], np.array(np.inf), np.zeros(1))
    assert (lower_bounds <= d[:, :, None]).all()
    assert lower_bounds.max() >= 0.999 * d.max()


def test_a_region_is_bounded_at_every_corner_of_its_statistics():
    """Under mp_gauss a larger deviation raises a near pair's value, so the upper corner is not always the least."""
    x = clustered("touching", 1500, 2, 0)
    with in_regions(60, 12) as asked:
        graph = dhub.knn(x, 5, reduction="mp_gauss", seed=3)
    assert asked.called
    assert_definition(graph, "mp_gauss", x, 5, 10, {}, None, None, "nearest")
