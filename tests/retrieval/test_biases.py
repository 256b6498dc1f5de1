"""The biases of a bank equal their definitions, whatever the layout, and lists are exact for them."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import logsumexp

import dhub
from dhub.folds import softmax
from dhub.kernels import exponentials
from dhub.kernels.compiler import LANES
from tests import reference
from tests.retrieval.tasks import hub_ridden
from tests.support import awkward, cut_into, datasets, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
BIASES = ("csls", "nnn", "inverted_softmax", "sinkhorn")
metrics = st.sampled_from([{}, {"metric": "cosine"}, {"metric": "cosine"}, {"metric": "dot"}, {"p": 1}, {"p": 0.5}])


def distinct(bank):
    return None if bank is None else np.unique(bank, axis=0)


def assert_lists(graph, d, bias, self_join):
    expected = reference.lists(d + bias, graph.k, self_join=self_join, primary=d)
    np.testing.assert_array_equal(graph.indices.compute(), expected)
    np.testing.assert_array_equal(graph.distances.compute(), np.take_along_axis(d + bias, expected, 1))


@pytest.mark.parametrize("reduction", BIASES[1:])
@examples(16)
@given(x=datasets(260), how=metrics, layout=layouts, own_bank=st.booleans(), self_join=st.booleans())
def test_equals_the_definition(reduction, x, how, layout, own_bank, self_join):
    bank, queries = None if own_bank else x[::2] * 1.25, None if self_join else x[:15] * 0.75
    assume(own_bank or len(distinct(bank)) >= 10)
    if not own_bank and how == {"metric": "cosine"} and x.shape[1] >= 64:  # where near-copies are repeats too
        assume(np.sort(reference.distances(distinct(bank), **how))[:, 1].min() > 2e-6)
    with cut_into(*layout):
        remedy = dhub.fit_remedy(x, reduction, reference=bank, **how)
        graph = dhub.knn(x, 5, queries=queries, reduction=remedy)
    expected, deviation = reference.bias(reduction, reference.distances(x, distinct(bank), **how), own_bank)
    bias = remedy.bias.compute()
    if deviation > 1e-9 * abs(expected).max() and deviation > 1e-12 * (how == {"metric": "cosine"}):
        np.testing.assert_allclose(bias, expected, rtol=0, atol=1e-3 * deviation)
    assert_lists(graph, reference.distances(x if self_join else queries, x, **how), bias, self_join)


@pytest.mark.parametrize("reduction", BIASES[2:])
@pytest.mark.parametrize(("kind", "metric"), [("gaussian", "cosine"), ("far clusters", "euclidean")])
def test_a_bias_is_the_same_to_the_bit_for_every_layout(reduction, kind, metric):
    x, bank = np.split(awkward(kind, 700, 40, 1, np.float32), [400])
    found = []
    for layout in [(1, 10**6), (4, 10**6), (3, 101)]:
        with cut_into(*layout):
            remedy = dhub.fit_remedy(x, reduction, reference=bank, metric=metric)
        found.append([remedy.temperature, *remedy.bias.compute()])
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("reduction", BIASES[2:])
@pytest.mark.parametrize("deviations", [1e-300, 1e-3, 0.05, 100])
def test_any_temperature(reduction, deviations):
    x, _, bank = hub_ridden(70)
    d = reference.distances(x, bank)
    remedy = dhub.fit_remedy(x, reduction, reference=bank, temperature=deviations * d.std())
    expected, _ = reference.bias(reduction, d, False, temperature=max(deviations, 1e-9) * d.std())
    np.testing.assert_allclose(remedy.bias.compute(), expected, rtol=0, atol=1e-3 * d.std())
    assert remedy.deviation == pytest.approx(d.std(), rel=1e-5)


def test_sparse_precomputed_and_constant_rows():
    x = awkward("mostly zeros", 150, 120, 4)
    d = reference.distances(x)
    expected, deviation = reference.bias("sinkhorn", d, True)
    with cut_into(2, 60):
        for rows, metric in ((scipy.sparse.csr_array(x), None), (d, "precomputed")):
            bias = dhub.fit_remedy(rows, "sinkhorn", metric=metric).bias.compute()
            np.testing.assert_allclose(bias, expected, rtol=0, atol=1e-3 * deviation)
    assert np.ptp(dhub.fit_remedy(np.ones((20, 3)), "sinkhorn").bias.compute()) == 0


@pytest.mark.parametrize("down", [False, True])
def test_sums_of_powers_are_exact_in_any_order(down):
    rng = np.random.default_rng(0)
    exponents = rng.normal(size=(40, 700)) * 10.0 ** rng.uniform(-2, 4, (40, 1))

    def total(columns):
        sums, count = softmax.no_sums(40, 1), len(columns)
        part = -exponents[:, columns].T if down else -exponents[:, columns]
        padded, weights = np.pad(part, [(0, 0), (0, LANES)]), np.full((1, count + -count % LANES), -np.inf)
        weights[:, :count] = 0
        add = exponentials.add_columns if down else exponentials.add_rows
        add(np.ascontiguousarray(padded), 0.0, np.ones(1), weights, np.empty(exponentials.SCRATCH), sums)
        return sums

    whole, (first, *others) = total(np.arange(700)), map(total, np.split(rng.permutation(700), [1, 300]))
    for other in others:
        softmax.add_sums(first, other)
    np.testing.assert_array_equal(first, whole)
    expected = logsumexp(exponents * np.log(2), axis=1) / np.log(2)
    np.testing.assert_allclose(softmax.logarithms(whole)[:, 0], expected, rtol=0, atol=5e-7)


@pytest.mark.parametrize("reduction", BIASES[1:])
def test_every_call_that_takes_a_reduction(reduction):
    x, queries, bank = hub_ridden(60)
    how = {"reduction": reduction, "reference": bank, "metric": "cosine"}
    bias, d = dhub.fit_remedy(x, **how).bias.compute(), reference.distances(queries, x, "cosine")
    assert_lists(dhub.knn(x, 4, queries=queries, **how), d, bias, False)
    audit = dhub.audit(x, 4, queries=queries, **how)
    assert_lists(audit.graph, d, bias, False)
    assert audit.reduction == reduction
    assert audit.hubness.skewness < dhub.audit(x, 4, queries=queries, metric="cosine").hubness.skewness
    np.testing.assert_array_equal(dhub.pairwise_distances(queries, x, **how).compute(), d + bias)
    assert reduction in dhub.compare(x, np.arange(60) % 2, ps=[2], reductions=[reduction]).accuracy


def test_a_poor_bank_is_warned_of():
    x, queries, bank = hub_ridden(40)
    for reduction in ("nnn", dhub.fit_remedy(x, "csls")):
        with pytest.warns(dhub.DhubWarning, match="its own bank, which usually harms retrieval"):
            dhub.knn(x, queries=queries, reduction=reduction)
    with pytest.warns(dhub.DhubWarning, match="30 of the bank's 70 rows repeat"):
        dhub.fit_remedy(x, "nnn", reference=np.vstack([bank, bank[[0] * 30]]))
    assert not dhub.knn(x, reduction="nnn").provenance["warnings"]
