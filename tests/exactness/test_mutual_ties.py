"""Mutual proximity where bounds help little or not at all: exact, and without counting a union for every pair."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.engine import plan
from dhub.folds.balls import BallCounts
from dhub.search.reductions.mutual import sketches
from tests.exactness.test_reductions import assert_definition, metrics
from tests.support import awkward, cut_into, datasets, examples

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")


def tied(kind, n):
    rng = np.random.default_rng(0)
    if kind == "binary":
        return (rng.random((n, 24)) < 0.1).astype(np.float64)
    if kind == "one-hot":
        return np.eye(n // 2)[rng.integers(0, n // 2, n)]
    texts = np.zeros((n, 2 * n))
    np.put_along_axis(texts, rng.integers(0, 2 * n, (n, 3)), rng.uniform(1, 2, (n, 3)), axis=1)
    return texts / np.linalg.norm(texts, axis=1, keepdims=True)


@pytest.mark.parametrize("ties", ["nearest", "index", "random"])
@pytest.mark.parametrize(
    ("kind", "how"), [("texts", {}), ("texts", {"metric": "cosine"}), ("one-hot", {}), ("binary", {"p": 1})]
)
def test_equals_the_definition_over_several_rounds(kind, how, ties):
    x = tied(kind, 130)
    for queries, layout in ((None, (3, 50)), (x[:9] * 1.0, (1, 1000))):
        corpus = x if queries is None else x[4:]
        with cut_into(*layout), mock.patch.multiple(sketches, _WIDENING=3, _PAIRS_PER_SLOT=10**9):
            rows = corpus if kind == "binary" else scipy.sparse.csr_array(corpus)
            graph = dhub.knn(rows, 6, queries=queries, reduction="mp", ties=ties, seed=3, **how)
        assert_definition(graph, "mp", corpus, 6, 10, how, queries, ties=ties)


@pytest.mark.parametrize(("kind", "how"), [("texts", {"metric": "cosine"}), ("one-hot", {})])
def test_a_row_that_ties_with_all_counts_few_unions(kind, how):
    counted, start = [], BallCounts.start

    def watched(self, left):
        counted.append(np.count_nonzero(left.attached["partners"] >= 0))
        return start(self, left)

    with cut_into(1, 10**6), mock.patch.object(BallCounts, "start", watched):
        dhub.knn(scipy.sparse.csr_array(tied(kind, 800)), reduction="mp", **how)
    assert 0 < sum(counted) < 800 * 30


@examples(20)
@given(x=datasets(120), how=metrics, lean=st.lists(st.booleans(), min_size=3, max_size=3))
def test_passes_agree_whichever_of_them_has_no_room_for_a_screen(x, how, lean):
    """Sketches are made in one pass and used in others, and a small budget may leave only some without a screen."""
    chosen, titles = plan.plan, ("sketches", "candidates", "rivals")

    def forced(work, resources, fixed=None):
        found = chosen(work, resources, fixed)
        is_lean = dict(zip(titles, lean, strict=True)).get(work.title.split()[-1], lean[1])
        return replace(found, panel_cost=work.panel_costs[-1 if is_lean else 0])

    with mock.patch.object(plan, "plan", forced):
        assert_definition(dhub.knn(x, 4, reduction="mp", **how), "mp", x, 4, 10, how)


@pytest.mark.parametrize("how", [{}, {"metric": "cosine"}])
@pytest.mark.parametrize("kind", ["gaussian", "small integers", "clump and outlier feature", "wild rows"])
def test_wide_rows_whose_witnesses_are_rechecked(kind, how):
    x = awkward(kind, 300, 128, 0, np.float32)
    assert_definition(dhub.knn(x, 5, reduction="mp", **how), "mp", x, 5, 10, how)
