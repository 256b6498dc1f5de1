"""Sieves, cut-off rows and far clusters only save time: their bounds hold, and the lists stay exact."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dhub
from dhub.folds import clusters, sweep
from dhub.kernels import sieve, tiles
from dhub.kernels.memory import aligned
from dhub.kernels.pair import TILE
from dhub.metrics import sieves
from dhub.metrics.frame import Frame
from dhub.metrics.metric import METRICS
from dhub.metrics.screens import Pairing
from tests import reference
from tests.exactness.test_neighbors import assert_brute_force, tie_rules
from tests.exactness.test_reductions import assert_definition
from tests.support import KINDS, awkward, cut_into, examples, layouts

pytestmark = pytest.mark.filterwarnings("ignore::dhub.DhubWarning")
needs_integers = pytest.mark.skipif(tiles.INTEGER is None, reason="this CPU has no integer screen")
FILL = 9.96921e36


def embedded(count, width, seed=0, last=0.01):
    """Rows whose spread falls from axis to axis, as that of sentence embeddings does."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
    return (rng.standard_normal((count, width)) * last ** np.linspace(0, 1, width) @ rotation).astype(np.float32)


@needs_integers
@pytest.mark.parametrize("name", ["euclidean", "cosine", "dot"])
@examples(20)
@given(seed=st.integers(0, 2**32))
def test_a_sieve_bounds_every_key_from_below(name, seed):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    width = int(rng.choice([48, 131, 256, 515]))
    x = awkward(rng.choice(KINDS), 200, width, seed, rng.choice([np.float32, np.float64]))
    # Rows that all but repeat each other give the largest sums.
    x[100:] = x[:100] * rng.choice([-1, 1, 1.001], (100, 1))
    frame, points = Frame.of(metric, abs(x).max(), x[::4].astype(float)), metric.points(x)
    pairing = Pairing([metric], points, points, frame, "integer")
    axes = np.linalg.svd(x[:100] / abs(x).max(), full_matrices=False)[2][: width // 8 * 4].astype(np.float32)
    keys = (pairing.matrix() * pairing.records["gain"][0]) ** pairing.records["power"][0]
    for prefix in (None, sieves.Prefix.of(axes)):
        stages, lower = sieves.Sieve(pairing, prefix), np.empty((200, 200), np.float32)
        sieve.fill(stages.records, aligned((TILE,), np.float32), lower)
        assert (lower <= keys).all()


@contextlib.contextmanager
def sifting(choice):
    """Every sweep takes this one of its sieves, whatever that costs."""

    def take(self):
        offered = sieves.candidates(self._pairing, self.thresholds) if self._pairing.screen == "integer" else []
        return sieves.Sieve(self._pairing, offered[min(choice, len(offered) - 1)]) if offered else None

    with (
        mock.patch.object(sweep.Sweep, "_best_sieve", take),
        mock.patch.object(sieves, "Sieve", wraps=sieves.Sieve) as used,
        mock.patch.object(sieves, "_ROWS_PER_FEATURE", 1),
    ):
        yield
    assert used.called


@needs_integers
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "correlation"])
@pytest.mark.parametrize(("choice", "layout", "k"), [(0, (1, 10**6), 5), (1, (2, 10**6), 30), (2, (1, 400, False), 5)])
def test_lists_behind_a_sieve(metric, choice, layout, k):
    x = embedded(700, 101)
    x[::9] = x[1::9]
    with cut_into(*layout), sifting(choice):
        graph = dhub.knn(x, k, metric=metric, ties="random", seed=7)
    assert_brute_force(graph, reference.distances(x, metric=metric), k, "random", True)


@needs_integers
@pytest.mark.parametrize("reduction", ["ls", "csls", "dsl"])
def test_rescaled_values_behind_a_sieve(reduction):
    x = embedded(600, 100)
    with cut_into(2, 10**6), sifting(1):
        graph = dhub.knn(x, 10, reduction=reduction, reduction_k=10, seed=3)
    assert_definition(graph, reduction, x, 10, 10, {})


@needs_integers
@pytest.mark.parametrize("structured", [True, False])
def test_the_pilot_takes_a_prefix_only_where_rows_have_few_dimensions(structured):
    x = embedded(14_000, 384, last=1e-4) if structured else awkward("gaussian", 14_000, 384, 0, np.float32)
    watched = mock.patch.object(sweep.Sweep, "_columns", autospec=True, side_effect=sweep.Sweep._columns)
    with cut_into(2, 10**6), watched as columns:
        graph = dhub.knn(x, 3)
    assert any(call.args[1] and call.args[1].prefix for call in columns.call_args_list) == structured
    expected = reference.lists(reference.distances(x[:40], x), 3, self_join=True)
    np.testing.assert_array_equal(graph.indices[:40].compute(), expected)


def with_huge_cells(seed, dtype, sparse=False):
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal((200, 90)) * (rng.random((200, 90)) < (0.04 if sparse else 1))).astype(dtype)
    x[rng.integers(0, 200, 14), rng.integers(0, 2, 14)] = rng.choice([FILL, FILL, FILL, -1e30, 1e22], 14)
    return x


@pytest.mark.parametrize("how", [{}, {"metric": "dot"}, {"metric": "chebyshev"}, {"p": 0.5}, {"p": 5.5}], ids=str)
@examples(4)
@given(seed=st.integers(0, 999), ties=tie_rules, layout=layouts, sparse=st.booleans())
def test_lists_with_huge_cells(how, seed, ties, layout, sparse):
    x = with_huge_cells(seed, [np.float32, np.float64][seed % 2], sparse)
    with cut_into(*layout):
        graph = dhub.knn(scipy.sparse.csr_array(x) if sparse else x, 4, ties=ties, seed=7, accept="fill-value", **how)
    assert_brute_force(graph, reference.distances(x, **how), 4, ties, True)


@pytest.mark.parametrize("reduction", ["mp", "ls", "nicdm", "csls", "dsl", "snn"])
def test_reductions_with_huge_cells(reduction):
    x = with_huge_cells(1, np.float64)
    # These rows are near each other, but too few to fill a neighbourhood, so their scales are huge too.
    x[5::25, 2] = 1e70
    with cut_into(3, 10**6):
        graph = dhub.knn(x, 1, reduction=reduction, reduction_k=10, seed=3, accept="fill-value")
    assert_definition(graph, reduction, x, 1, 10, {})


def test_a_huge_cell_leaves_the_other_rows_their_bounds():
    x, metric = with_huge_cells(0, np.float32), METRICS["euclidean"]
    points, ordinary = metric.points(x), abs(x).max(axis=1) < 100
    pairing = Pairing([metric], points, points, Frame.of(metric, FILL, x.astype(float)), "float")
    lower = np.empty((200, 200), np.float32)
    sieve.fill(pairing.records, aligned((TILE,), np.float32), lower)
    pairs = np.outer(ordinary, ordinary) & ~np.eye(200, dtype=bool)
    np.testing.assert_allclose(lower[pairs], (pairing.matrix()[pairs] / pairing.unit) ** 2, rtol=1e-3)


@pytest.mark.parametrize("reduction", [None, "csls"])
@pytest.mark.parametrize("layout", [(1, 10**6), (2, 10**6), (1, 10**6, False)])
def test_far_clusters_get_origins_of_their_own(reduction, layout):
    rng = np.random.default_rng(0)
    # The last cluster is too small to hold its members' neighbours.
    members = np.append(rng.integers(0, 4, 597), [4, 4, 4])
    x = rng.standard_normal((600, 12)) + 1e9 * rng.standard_normal((5, 12))[members]
    with (
        cut_into(*layout),
        mock.patch.object(clusters, "_SETTING_UP", 1),
        mock.patch.object(Frame, "of", wraps=Frame.of) as frames,
    ):
        graph = dhub.knn(x, 5, reduction=reduction, seed=3)
    assert frames.call_count > 4
    if reduction:
        assert_definition(graph, reduction, x, 5, 10, {})
    else:
        assert_brute_force(graph, reference.distances(x), 5, "nearest", True)
