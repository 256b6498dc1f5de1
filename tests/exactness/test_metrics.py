"""What the table of metrics promises its callers: memory, caveats, lean rows and rows that threads share."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.manifold import trustworthiness

import dhub
from dhub.kernels.forms import FORMS, Form
from dhub.metrics.base import Costs, Metric, Screens
from dhub.metrics.caveats import CONSTANT_ROWS, ZERO_ROWS
from dhub.metrics.frame import Frame
from dhub.metrics.metric import METRICS, minkowski
from dhub.metrics.screens import Pairing, choices, promising, tight_pairing
from tests import reference
from tests.exactness.test_neighbors import assert_brute_force
from tests.exactness.test_reductions import assert_definition
from tests.support import cut_into

COMPUTED = [*(metric for metric in METRICS.values() if not metric.precomputed), minkowski(0.5)]


def rows_of(kind, count, width):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        return scipy.sparse.random_array((count, 50 * width), density=0.02, format="csr", rng=rng)
    return rng.standard_normal((count, width)).astype(kind)


def frame_of(metric, x):
    return Frame.of(metric, abs(x).max(), x[:20].astype(float) if isinstance(x, np.ndarray) else np.empty((0, 0)))


@pytest.mark.parametrize("metric", COMPUTED, ids=lambda metric: metric.label)
@pytest.mark.parametrize("kind", ["float32", "float64", "sparse"])
@pytest.mark.parametrize(("count", "width", "lean"), [(130, 1000, False), (4000, 100, False), (130, 1000, True)])
def test_packing_stays_within_the_stated_memory(metric, kind, count, width, lean):
    x = rows_of(kind, count, width)
    x, how = x * 1e100 if kind == "float64" and metric.angular else x, {"sparse": kind == "sparse", "lean": lean}
    frame = frame_of(metric, x)

    def pack():
        points = metric.points(x, lean)
        for screen in choices(metric, points, tight=False):
            Pairing([metric], points, points, frame, screen)
            promising(metric, points, points, frame)
        tight_pairing(metric, points, points, frame)

    pack()  # Compiling takes memory too.
    tracemalloc.start()
    pack()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = x.dtype.itemsize
    assert peak <= count * metric.packed_bytes(width, size, **how) + metric.fixed_bytes(width, size, **how)


@pytest.mark.parametrize("kind", ["float32", "sparse"])
def test_threads_pack_shared_rows_once_and_share_no_scratch(kind):
    metric, x = METRICS["euclidean"], rows_of(kind, 3000, 40)
    points, frame = metric.points(x), frame_of(metric, x)
    screen = choices(metric, points, tight=False)[0]
    with ThreadPoolExecutor(4) as pool:
        pairings = list(pool.map(lambda _: Pairing([metric], points, points, frame, screen), range(8)))
    sides = [pairing.records["right"][0] for pairing in pairings]
    assert len({side["operand"] for side in sides}) == 1
    assert len({side["terms"] for side in sides}) == (8 if kind == "sparse" else 1)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_caveats_count_their_rows(form):
    rows = form(np.array([[0, 0, 0], [2, 2, 2], [0, 1, 0], [2, 0, 2], [-1, -1, -1], [0, 0, 0.0]]))
    assert (ZERO_ROWS.count(rows), CONSTANT_ROWS.count(rows)) == (2, 4)


def few_values(name, density):
    """Counts, and for Jaccard and half of Hamming's cases their presence, with no empty row."""
    rng = np.random.default_rng(1)
    x = rng.integers(1, 4, (150, 300)) * (rng.random((150, 300)) < density)
    x[np.arange(150), np.arange(150)] = 1
    return x > 0 if name == "jaccard" or density > 0.4 else x


@pytest.mark.parametrize("name", ["correlation", "hamming", "jaccard"])
@pytest.mark.parametrize(("form", "density"), [(np.asarray, 0.5), (np.asarray, 0.2), (scipy.sparse.csr_array, 0.03)])
def test_every_analysis_takes_the_metric(name, form, density):
    x = few_values(name, density)
    exact = dhub.pairwise_distances(form(x), metric=name).compute()
    np.testing.assert_allclose(exact, cdist(x.astype(float), x.astype(float), name), atol=1e-14)
    with cut_into(2, 60):
        for reduction in ("mp", "ls", "nicdm", "csls", "snn", "mp_gauss"):
            graph = dhub.knn(form(x), 4, metric=name, reduction=reduction, seed=3)
            assert_definition(graph, reduction, x, 4, 10, {"metric": name})
    counts = np.bincount(reference.lists(exact, 5, self_join=True, ties="hash").ravel(), minlength=len(x))
    np.testing.assert_array_equal(dhub.audit(form(x), 5, metric=name).hubness.k_occurrence, counts)
    y = np.random.default_rng(0).standard_normal((len(x), 3))
    found = dhub.distortion(y, form(x), embedding_metric=name, measures=["sigma", "continuity"])
    ratios = exact[np.triu_indices(len(x), 1)] / pdist(y)
    assert found.sigma == pytest.approx(np.var(ratios / ratios.mean()), rel=1e-5)
    # A little more for each later column breaks ties as dhub does.
    ranked = exact + 1e-13 * np.arange(len(x))
    assert found.continuity == pytest.approx(trustworthiness(ranked, y, metric="precomputed"), abs=1e-4)


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1), (3, 7.5)])
def test_two_valued_rows_are_counted_as_bits_even_beside_a_stray_value(levels):
    x, metric = np.random.default_rng(0).choice(levels, (300, 1100)).astype(np.float32), METRICS["hamming"]
    x[200, :9], x[201] = 2, np.where(np.arange(1100) < 9, 5, x[200])
    points = metric.points(x)
    assert promising(metric, points, points, frame_of(metric, x))[0] == "bits"
    expected = np.sort(cdist(x, x, "hamming"), axis=1)[:, 1:4]
    np.testing.assert_array_equal(dhub.knn(x, 3, metric="hamming").distances.compute(), expected)


@pytest.mark.parametrize("name", ["correlation", "hamming", "jaccard"])
def test_packed_bits_give_the_lists_of_the_bits(name, tmp_path):
    bits = np.random.default_rng(0).random((400, 1032)) < 0.3
    np.save(tmp_path / "codes.npy", np.packbits(bits, axis=1))
    with cut_into(2, 150):
        graph = dhub.knn(dhub.load(tmp_path / "codes.npy", packed=True), 6, metric=name, seed=7)
    assert_brute_force(graph, reference.distances(bits, metric=name), 6, "nearest", True)


def test_a_metric_needs_only_its_form_and_its_row_in_the_table():
    form = Form(lambda total, x, y, p: total + abs(x - y).min(1), FORMS["l1"].finish)
    metric = Metric(
        "capped", None, "capped", Screens(*[("canonical",)] * 2, "canonical"), Costs(1, 1, 1), degree=0, triangle=1
    )
    x = rows_of("float32", 200, 12)
    with mock.patch.dict(FORMS, capped=form), mock.patch.dict(METRICS, capped=metric):
        graph = dhub.knn(x, 3, metric="capped", seed=7)
    expected = np.minimum(abs(x[:, None].astype(float) - x), 1).cumsum(axis=2)[..., -1]
    assert_brute_force(graph, expected, 3, "nearest", True)


def test_conventions_where_a_formula_has_no_value():
    with pytest.warns(dhub.DhubWarning, match="2 constant row"):
        found = dhub.pairwise_distances([[0.1] * 3, [0.1] * 3, [1, 2, 4], [3, 5, 9]], metric="correlation").compute()
    assert (found[:2] == 1).all()
    assert found[2, 3] < 1e-15
    found = dhub.pairwise_distances([[0, 0], [0, 0], [0, -2]], metric="jaccard").compute()
    assert found[0].tolist() == [0, 0, 1]
    assert dhub.knn([[1, 0], [1, 1], [0, 2]], 1, metric="Angular").metric == "cosine"


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fill", [9.96921e36, -9999])
def test_a_fill_value_is_named(form, fill):
    x = np.random.default_rng(0).standard_normal((500, 6)).astype(np.float32)
    x[[321, 400], [4, 2]] = fill
    with pytest.raises(dhub.DhubError, match=r"in row 321, column 4 .* fill value"):
        dhub.knn(form(x), 3)


def test_a_feature_in_larger_units_is_no_fill_value():
    x = np.random.default_rng(0).lognormal(0, 2, (500, 200))
    x[:, 3] *= 1e12
    with warnings.catch_warnings():
        warnings.simplefilter("error", dhub.DhubWarning)
        assert dhub.knn(x, 3).k == 3
