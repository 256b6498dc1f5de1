"""Guessed limits and the float recheck only save time: on panels long enough for both, every list is still exact."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.folds import guess, nearest
from tests import reference
from tests.exactness.test_neighbors import assert_brute_force, tie_rules
from tests.exactness.test_reductions import assert_definition
from tests.support import KINDS, awkward, cut_into, examples

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
#: The usual room, and so little that most guesses are too low.
margins = st.sampled_from([guess._MARGIN, -1.0])
long_layouts = st.sampled_from([(1, 10**6), (1, 1100), (2, 10**6), (2, 10**6, False)])


@st.composite
def long_datasets(draw):
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    kind, dtype = KINDS[rng.integers(len(KINDS))], [np.float32, np.float64][rng.integers(2)]
    return awkward(kind, int(rng.integers(1200, 2300)), int(rng.choice([7, 17, 33])), seed, dtype)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@examples(4)
@given(data=st.data(), k=st.sampled_from([5, 40, 150]), ties=tie_rules, margin=margins, split=st.sampled_from([0, 99]))
def test_long_panels(metric, data, k, ties, margin, split):
    x = data.draw(long_datasets())
    queries, corpus = (x[:split], x[split - 9 :]) if split else (None, x)
    with cut_into(*data.draw(long_layouts)), mock.patch.object(guess, "_MARGIN", margin):
        graph = dhub.knn(corpus, k, queries=queries, ties=ties, seed=7, metric=metric)
    assert_brute_force(graph, reference.distances(x[: split or None], corpus, metric), k, ties, not split)


@pytest.mark.parametrize("reduction", ["ls", "nicdm", "csls", "dsl"])
@examples(2)
@given(x=long_datasets(), margin=margins, layout=long_layouts)
def test_rescaled_values_on_long_panels(reduction, x, margin, layout):
    with cut_into(*layout), mock.patch.object(guess, "_MARGIN", margin):
        graph = dhub.knn(x, 10, reduction=reduction, reduction_k=10, seed=3)
    assert_definition(graph, reduction, x, 10, 10, {})


@pytest.mark.parametrize("kind", ["gaussian", "small integers", "copies"])
@pytest.mark.parametrize("guessed", [0, 0.05, 1])
def test_any_guess_is_repaired(kind, guessed):
    x, rng = awkward(kind, 3000 if kind == "copies" else 1300, 24, 5, np.float32), np.random.default_rng(0)

    def lowered(*arguments):
        thresholds = guess.guessed_thresholds(*arguments)
        return thresholds * rng.uniform(0, guessed, len(thresholds)).astype(np.float32)

    with cut_into(1, 10**6), mock.patch.object(nearest, "guessed_thresholds", side_effect=lowered) as guessing:
        graph = dhub.knn(x, 10, seed=7)
    assert guessing.called
    assert_brute_force(graph, reference.distances(x), 10, "nearest", True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("exponent", [-120, -70, 60, 120])
def test_float32_rows_whose_squares_leave_float32(metric, exponent):
    x = np.ldexp(awkward("gaussian", 1200, 20, 3, np.float32), exponent)
    with cut_into(1, 10**6):
        graph = dhub.knn(x, 10, metric=metric, seed=7)
    assert_brute_force(graph, reference.distances(x, metric=metric), 10, "nearest", True)
